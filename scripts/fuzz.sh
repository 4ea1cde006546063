#!/usr/bin/env bash
# Fuzzes every target, guided by coverage. Arguments go to the fuzzer: see --help, and docs/testing.md.
# SANITIZER=address also checks each access to memory.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/toolchains.sh
source scripts/python.sh

folder=$TARGET_DIR/fuzzing
if [[ ! -d $folder/seeds ]]; then
  need_python numpy scipy ai-edge-litert==2.4.1 tensorflow-cpu==2.22.0 tf-keras==2.22.0 keras==3.16.0
  python -B fuzz/seeds.py "$folder/new-seeds" litert tensorflow keras corpus
  mv "$folder/new-seeds" "$folder/seeds"
fi

RUSTFLAGS="-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3"
RUSTFLAGS+=" -Cllvm-args=-sanitizer-coverage-inline-8bit-counters"
if [[ -n ${SANITIZER:-} ]]; then
  RUSTFLAGS+=" -Zsanitizer=$SANITIZER"
  export RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR=$TARGET_DIR/$SANITIZER
fi
export RUSTFLAGS
# Naming the target keeps the flags away from build scripts.
exec cargo run --quiet --profile fuzz --target "$(rustc --print host-tuple)" -p serin-fuzz -- "$folder" "$@"
