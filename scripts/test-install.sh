#!/usr/bin/env bash
# Runs a model outside the checkout, by each way of installing Serin.
#
# Usage: scripts/test-install.sh [prefix | crate | git | pip]...
#   prefix   CMake and pkg-config projects against scripts/install.sh
#   crate    `cargo install` from the packaged crate
#   git      a crate that depends on this repository's last commit by URL
#   pip      the Python package from the checkout, from a wheel, and from the last commit by URL
set -euo pipefail
# shellcheck source=scripts/testing.sh
source "$(dirname "$0")/testing.sh"

AWAY=$(mktemp -d)
trap 'rm -rf "$AWAY"' EXIT
cp "$ROOT/examples/digits/digits.tflite" "$AWAY"
cd "$AWAY"

reads_seven() { [[ $("$@" "$AWAY/digits.tflite") == *"This is a 7"* ]] || fail "$* did not read the digit"; }

check_prefix() {
  need_command cmake
  need_command pkg-config
  # With the features of the other tests, whose build it then shares.
  SERIN_PROFILE=$SERIN_PROFILE "$ROOT/scripts/install.sh" first "${TEST_BUILD[@]}"
  mv first prefix
  [[ $(readelf -d prefix/lib/libserin.so) == *"[libserin.so.0]"* ]] || fail "the library has no versioned soname"
  local symbols
  symbols=$(nm -D --defined-only prefix/lib/libserin.so && nm -Ag --defined-only prefix/lib/libserin.a)
  ! grep -v ' serin_' <<<"$symbols" || fail "the libraries export more than the C API"

  cp -R "$ROOT/bindings/cpp/tests/installed" app
  cp "$ROOT/examples/digits/digits.c" app
  cmake -S app -B build --log-level=WARNING "-DCMAKE_PREFIX_PATH=$AWAY/prefix" >/dev/null
  cmake --build build >/dev/null
  local program flags
  for program in c-serin c-static cpp; do reads_seven "build/$program"; done

  read -ra flags < <(PKG_CONFIG_PATH=$AWAY/prefix/lib/pkgconfig pkg-config --cflags --libs serin)
  cc app/digits.c "${flags[@]}" -o by-pkg-config
  reads_seven env LD_LIBRARY_PATH=prefix/lib ./by-pkg-config
}

check_crate() {
  cargo package -q --manifest-path "$ROOT/Cargo.toml" --package serin --allow-dirty --no-verify
  tar -xf "$TARGET_DIR/package/serin-$(serin_version).crate"
  cargo install -q --debug --locked --path "serin-$(serin_version)" --root installed --target-dir "$TARGET_DIR/away"
  [[ $(installed/bin/serin bench digits.tflite) == *median* ]] || fail "the installed command did not run the model"
}

check_git() {
  cargo new -q --vcs none dependent
  cargo add -q --manifest-path dependent/Cargo.toml --git "file://$ROOT" --no-default-features serin
  cp "$ROOT/examples/digits/"{main.rs,digits.tflite} dependent/src
  reads_seven cargo run -q --manifest-path dependent/Cargo.toml --target-dir "$TARGET_DIR/away"
}

# pip_installs NAME SOURCE: into a fresh environment, where the package must run and carry its types and notices.
pip_installs() {
  install_python "$AWAY/$1" "$2"
  "$1/bin/python" - <<'PYTHON'
import importlib.metadata
import numpy
import serin.litert

runner = serin.litert.Interpreter("digits.tflite").get_signature_runner()
assert runner(image=numpy.zeros((3, 8, 8, 1), "float32"))["probabilities"].shape == (3, 10)
assert serin.__version__ == importlib.metadata.version("serin")
files = {file.name: file for file in importlib.metadata.files("serin")}
assert {"py.typed", "_native.pyi", "digits.tflite"} <= files.keys()
assert "pyo3" in files["THIRD_PARTY_NOTICES.txt"].read_text("utf-8")
PYTHON
}

check_pip() {
  # shellcheck source=scripts/python.sh
  source "$ROOT/scripts/python.sh"
  export MATURIN_PEP517_ARGS="--profile $SERIN_PROFILE" CARGO_TARGET_DIR=$TARGET_DIR
  pip_installs checkout "$ROOT"
  checkout/bin/pip wheel --quiet --disable-pip-version-check --no-deps "$ROOT"
  pip_installs wheel serin-*.whl
  pip_installs url "git+file://$ROOT"
}

(($#)) || set -- prefix crate git pip
for way; do
  [[ $way =~ ^(prefix|crate|git|pip)$ ]] || fail "unknown way '$way': choose from prefix, crate, git and pip"
  "check_$way"
  echo "$way: ran the model"
done
