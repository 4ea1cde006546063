#!/usr/bin/env bash
# Tests the C++ API: with exceptions off, then with them on and under sanitizers. Then runs the code of docs/cpp.md.
#
# Usage: bindings/cpp/test.sh [TEST_FILE]...
# Given files, it runs only those, and only with exceptions off.
set -euo pipefail
# shellcheck source=scripts/testing.sh
source "$(dirname "$0")/../../scripts/testing.sh"

OUT=$TARGET_DIR/cpp
need_command c++ g++
build_test_inputs
mkdir -p "$OUT"

# run ARGUMENT...: compiles a program and runs it among the test models.
run() {
  c++ -std=c++17 -Wall -Wextra -Wpedantic -Wshadow -Werror -pthread -I"$ROOT/include" -I"$ROOT/bindings/cpp/include" \
    "$@" -L"$LIBRARIES" -lserin "-Wl,-rpath,$LIBRARIES" -o "$OUT/program"
  (cd "$SERIN_TEST_MODELS" && "$OUT/program")
}

tests=$ROOT/bindings/cpp/tests
files=("$@")
(($#)) || files=("$tests"/*_test.cpp)
run -fno-exceptions -fno-rtti "$tests/main.cpp" "${files[@]}"
((!$#)) || exit 0
run -g -fsanitize=address,undefined -fno-sanitize-recover=all "$tests/main.cpp" "${files[@]}"

guide_code cpp.md cpp >"$OUT/guide_code.hpp"
run -I"$OUT" -I"$ROOT/bindings/c/tests" "$tests/guide.cpp"
