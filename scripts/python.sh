# shellcheck shell=bash
# Source this after toolchains.sh.

install_python() {
  if [[ ! -x $1/bin/pip ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
    python3 -m venv "$1"
  fi
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

# need_python REQUIREMENT...: puts an environment that has these packages first on PATH. It is target/venv, unless VENV
# gives another name.
need_python() {
  local venv=$TARGET_DIR/${VENV:-venv}
  alone python install_python "$venv" "$@"
  export PATH=$venv/bin:$PATH
}
