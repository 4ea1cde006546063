# shellcheck shell=bash
# Source this after toolchains.sh.

# need_python REQUIREMENT...: puts an environment in target/venv that has these packages first on PATH.
need_python() {
  local venv=$TARGET_DIR/venv
  if [[ ! -x $venv/bin/pip ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
    python3 -m venv "$venv"
  fi
  "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
  export PATH=$venv/bin:$PATH
}
