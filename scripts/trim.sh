#!/usr/bin/env bash
# Builds Serin with only the operators and the arithmetic that some .tflite models need, in target/trimmed/.
#
# Usage: scripts/trim.sh MODEL... [-- COMMAND...]
#
#   scripts/trim.sh model.tflite                                            libserin and the drop-in, for this machine
#   scripts/trim.sh model.tflite -- android/build.sh serin-lite tflite-c
#   scripts/trim.sh a.tflite b.tflite -- ios/build.sh serin-lite tflite-c
set -euo pipefail
# shellcheck source=scripts/toolchains.sh
source "$(dirname "$0")/toolchains.sh"

models=()
while (($#)) && [[ $1 != -- ]]; do
  models+=("$1")
  shift
done
((${#models[@]})) || fail "usage: $0 MODEL... [-- COMMAND...]"
(($# == 0)) || shift

# A folder of its own, so that no trimmed library is taken for an ordinary one.
export CARGO_TARGET_DIR=$TARGET_DIR/trimmed

# The command that reads the models is not trimmed, and has the lite build's operators, so that it warns of any others.
SERIN_KEEP=$(env -u SERIN_KEEP cargo run --quiet --manifest-path "$ROOT/Cargo.toml" \
  --package serin --bin serin --no-default-features --features cli -- needs -- "${models[@]}")
echo "Keeping ${SERIN_KEEP//$'\n'/ }" >&2
export SERIN_KEEP

(($# == 0)) || exec "$@"
cargo_build --package serin-c --package serin-tflite-c --no-default-features
