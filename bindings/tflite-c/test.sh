#!/usr/bin/env bash
# Tests the drop-in as it is packaged for Linux: its headers, a C client under Valgrind, and two published bindings, unmodified.
#
# Usage: bindings/tflite-c/test.sh [headers | client | wakeword | tflitec]...
set -euo pipefail
# shellcheck source=scripts/testing.sh
source "$(dirname "$0")/../../scripts/testing.sh"
# shellcheck source=bindings/tflite-c/packaging.sh
source "$ROOT/bindings/tflite-c/packaging.sh"

HERE=$ROOT/bindings/tflite-c
OUT=$TARGET_DIR/tflite-c-test
LIBRARY=$OUT/lib/libtensorflowlite_c.so
build_test_inputs
package_for_linux "$LIBRARIES/libtensorflowlite_c.a" "$OUT"

# Each header stands alone in C and in C++, and together they declare exactly what the library exports.
headers() {
  need_command c++ g++
  local language
  for language in c c++; do
    find "$OUT/include" -name '*.h' -exec cc -fsyntax-only -Wall -Wextra -Werror -x $language {} +
  done
  diff <(drop_in_functions | sed 's/$/@@VERS_1.0/' | sort) \
    <(nm -D --defined-only "$LIBRARY" | awk '$2 != "A" { print $3 }' | sort) ||
    fail "the headers (<) and the drop-in's symbols (>) differ"
  diff <(drop_in_functions) <(nm -D --defined-only "$LIBRARIES/libtensorflowlite_c.so" | awk '{ print $3 }' | sort) ||
    fail "the headers (<) and the symbols of Cargo's library (>) differ"
}

client() {
  need_command valgrind
  cc -std=gnu11 -g -Wall -Wextra -Werror -pthread -I"$OUT/include" "$HERE"/tests/*.c "$LIBRARY" \
    -Wl,-rpath,"$OUT/lib" -o "$OUT/client"
  (cd "$SERIN_TEST_MODELS" && valgrind -q --fair-sched=yes --error-exitcode=1 --leak-check=full \
    --show-leak-kinds=definite --errors-for-leak-kinds=definite "$OUT/client")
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
  # Its build script copies these too, and does not read them.
  for header in lite/core/{c/operator,async/c/types} compiler/mlir/lite/core/c/tflite_types; do
    install -D /dev/null "$OUT/include/tensorflow/$header.h"
  done
  local cargo=(--manifest-path "$TOOLS/tflitec/crate/Cargo.toml" --target-dir "$TOOLS/tflitec/target")
  # The script keeps the first library that it is given.
  cargo clean -q "${cargo[@]}" --package tflitec
  TFLITEC_PREBUILT_PATH=$LIBRARY TFLITEC_HEADER_DIR=$OUT/include cargo test -q "${cargo[@]}" --features xnnpack
}

(($#)) || set -- headers client wakeword tflitec
for check; do
  case $check in
    headers | client | wakeword | tflitec) "$check" ;;
    *) fail "unknown check '$check': choose from headers, client, wakeword and tflitec" ;;
  esac
done
