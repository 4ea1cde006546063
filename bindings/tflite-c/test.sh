#!/usr/bin/env bash
# Tests the drop-in with a C client under Valgrind, and with two published bindings, unmodified.
#
# Usage: bindings/tflite-c/test.sh [client | wakeword | tflitec]...
set -euo pipefail
# shellcheck source=scripts/testing.sh
source "$(dirname "$0")/../../scripts/testing.sh"

HERE=$ROOT/bindings/tflite-c
OUT=$TARGET_DIR/tflite-c
build_test_inputs
LIBRARY=$LIBRARIES/libtensorflowlite_c.so
mkdir -p "$OUT"

client() {
  need_command valgrind
  cc -std=gnu11 -g -Wall -Wextra -Werror -pthread -I"$HERE/include" "$HERE"/tests/*.c "$LIBRARY" -o "$OUT/client"
  (cd "$SERIN_TEST_MODELS" && valgrind -q --fair-sched=yes --error-exitcode=1 --leak-check=full \
    --show-leak-kinds=definite --errors-for-leak-kinds=definite "$OUT/client")
  local symbols
  symbols=$(nm -D --defined-only "$LIBRARY")
  ! grep -v ' TfLite' <<<"$symbols" || fail "the drop-in exports more than its API"
}

install_wakeword() {
  python3 -m venv "$TOOLS/wakeword"
  "$TOOLS/wakeword/bin/pip" install -q pymicro-wakeword==2.5.0
}

wakeword() {
  need_command espeak-ng
  once wakeword install_wakeword
  "$TOOLS/wakeword/bin/python" "$HERE/tests/wakeword.py" "$LIBRARY"
}

# Cargo fetches the crate's source only for a package that depends on it.
install_tflitec() {
  local manifest=$TOOLS/tflitec/fetch/Cargo.toml source
  cargo new -q --vcs none --lib "$TOOLS/tflitec/fetch"
  cargo add -q --manifest-path "$manifest" tflitec@=0.7.0
  source=$(cargo metadata -q --format-version 1 --manifest-path "$manifest" | grep -o '[^"]*/tflitec-0.7.0/' | sed -n 1p)
  cp -R "$source" "$TOOLS/tflitec/crate"
}

tflitec() {
  local header
  need_packages libclang-dev libssl-dev pkg-config
  once tflitec install_tflitec
  # Its build script copies these, and reads only c_api.h and xnnpack_delegate.h.
  for header in lite/{core/c/{c_api,c_api_types,operator,common},core/async/c/types,builtin_ops} \
    lite/delegates/xnnpack/xnnpack_delegate compiler/mlir/lite/core/c/tflite_types; do
    install -D /dev/null "$OUT/headers/tensorflow/$header.h"
  done
  cp -R "$HERE/include/tensorflow" "$OUT/headers"
  local cargo=(--manifest-path "$TOOLS/tflitec/crate/Cargo.toml" --target-dir "$TOOLS/tflitec/target")
  # The script keeps the first library that it is given.
  cargo clean -q "${cargo[@]}" --package tflitec
  TFLITEC_PREBUILT_PATH=$LIBRARY TFLITEC_HEADER_DIR=$OUT/headers cargo test -q "${cargo[@]}" --features xnnpack
}

(($#)) || set -- client wakeword tflitec
for check; do
  case $check in
    client | wakeword | tflitec) "$check" ;;
    *) fail "unknown check '$check': choose from client, wakeword and tflitec" ;;
  esac
done
