#!/usr/bin/env bash
# Builds the C client and the code of docs/c.md against the debug library. It runs them under the command in the
# arguments, if there is one.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/testing.sh
build_test_inputs
"${CC:-cc}" -std=c99 -g -Wall -Wextra -Wpedantic -Werror -pthread -Iinclude bindings/c/tests/client/*.c \
  -L"$LIBRARIES" -Wl,-rpath,"$LIBRARIES" -lserin -o "$LIBRARIES/c-client"
"$@" "$LIBRARIES/c-client" "$SERIN_TEST_MODELS"

guide_code c.md c >"$LIBRARIES/guide_code.h"
"${CC:-cc}" -std=c99 -g -Wall -Wextra -Wpedantic -Werror -Iinclude -I"$LIBRARIES" bindings/c/tests/guide.c \
  -L"$LIBRARIES" -Wl,-rpath,"$LIBRARIES" -lserin -o "$LIBRARIES/c-guide"
"$@" "$LIBRARIES/c-guide" "$SERIN_TEST_MODELS/digits.tflite"
