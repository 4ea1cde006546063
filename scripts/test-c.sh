#!/usr/bin/env bash
# Builds the C client against the debug library and runs it, under the command in the arguments if there is one.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/testing.sh
build_test_inputs
"${CC:-cc}" -std=c99 -g -Wall -Wextra -Wpedantic -Werror -pthread -Iinclude bindings/c/tests/client/*.c \
  -L"$LIBRARIES" -Wl,-rpath,"$LIBRARIES" -lserin -o "$LIBRARIES/c-client"
"$@" "$LIBRARIES/c-client" "$SERIN_TEST_MODELS"
