#!/usr/bin/env bash
# Builds the C client against the debug library and runs it, under the command in the arguments if there is one.
set -euo pipefail
cd "$(dirname "$0")/.."
debug=${CARGO_TARGET_DIR:-$PWD/target}/debug
cargo build --quiet --lib --example test_models
"$debug/examples/test_models" "$debug/test-models"
"${CC:-cc}" -std=c99 -g -Wall -Wextra -Wpedantic -Werror -pthread -Iinclude bindings/c/tests/client/*.c \
  -L"$debug" -Wl,-rpath,"$debug" -lserin -o "$debug/c-client"
"$@" "$debug/c-client" "$debug/test-models"
