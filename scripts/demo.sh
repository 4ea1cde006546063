#!/usr/bin/env bash
# Builds Serin, and runs the example's model: on a picture with the command, and from a C program.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-$PWD/target}
cargo build --release
"$target/release/serin" run examples/digits/digits.tflite \
  --pipeline examples/digits/pipeline.json examples/digits/seven.png
"${CC:-cc}" examples/digits/digits.c -Iinclude -L"$target/release" -Wl,-rpath,"$target/release" -lserin -o "$target/digits"
"$target/digits"
