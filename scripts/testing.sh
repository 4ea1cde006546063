# shellcheck shell=bash
# What the test scripts of every language share. They test an unoptimised build unless SERIN_PROFILE names another.

SERIN_PROFILE=${SERIN_PROFILE:-dev}
# shellcheck source=scripts/toolchains.sh
source "$(dirname "${BASH_SOURCE[0]}")/toolchains.sh"

# Other packages or features would give the dependencies other features, and Cargo would compile the engine again.
TEST_PACKAGES=(--workspace --features serin-c/jni)
# With an example in it, a build has the features of `cargo test`.
TEST_BUILD=("${TEST_PACKAGES[@]}" --lib --example test_models)

# Builds every library for the host into $LIBRARIES, and writes the test models into $SERIN_TEST_MODELS.
build_test_inputs() {
  cargo_build "${TEST_BUILD[@]}"
  LIBRARIES=$(built "")
  export SERIN_TEST_MODELS=$TARGET_DIR/test-models
  "$LIBRARIES/examples/test_models" "$SERIN_TEST_MODELS"
}

# After build_test_inputs: lays the Python package out as a wheel does, where `import serin` finds it. Building a real
# wheel would compile the engine again.
stage_python_package() {
  export PYTHONPATH=$TARGET_DIR/python
  rm -rf "$PYTHONPATH"
  mkdir -p "$PYTHONPATH"
  cp -R "$ROOT/bindings/python/serin" "$PYTHONPATH"
  cp "$LIBRARIES/libserin_python.so" "$PYTHONPATH/serin/_native.abi3.so"
}

# guide_code PAGE LANGUAGE: prints the page's code blocks in that language, so that the tests compile what readers copy.
guide_code() { sed -n "/^\`\`\`$2\$/,/^\`\`\`\$/{/^\`\`\`/!p;}" "$ROOT/docs/$1"; }
