# shellcheck shell=bash
# What the test scripts of the Java, Swift, C++ and drop-in APIs share. They test an unoptimised build unless
# SERIN_PROFILE names another.

SERIN_PROFILE=${SERIN_PROFILE:-dev}
# shellcheck source=scripts/toolchains.sh
source "$(dirname "${BASH_SOURCE[0]}")/toolchains.sh"

# All the scripts ask Cargo for the same build, so only the first one waits for it.
TEST_BUILD=(--workspace --exclude serin-fuzz --features serin-c/jni --lib --example test_models)

# Builds every library for the host into $LIBRARIES, and writes the test models into $SERIN_TEST_MODELS.
build_test_inputs() {
  cargo_build "${TEST_BUILD[@]}"
  LIBRARIES=$(built "")
  export SERIN_TEST_MODELS=$TARGET_DIR/test-models
  "$LIBRARIES/examples/test_models" "$SERIN_TEST_MODELS"
}

# guide_code PAGE LANGUAGE: prints the page's code blocks in that language, so that the tests compile what readers copy.
guide_code() { sed -n "/^\`\`\`$2\$/,/^\`\`\`\$/{/^\`\`\`/!p;}" "$ROOT/docs/$1"; }
