#!/usr/bin/env bash
# Builds the library, compiles the C example against it, and runs the example's model.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-$PWD/target}
cargo build --release
"${CC:-cc}" examples/digits/digits.c -Iinclude -L"$target/release" -Wl,-rpath,"$target/release" -lserin -o "$target/digits"
"$target/digits"
