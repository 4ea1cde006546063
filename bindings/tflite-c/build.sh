#!/usr/bin/env bash
# Builds the drop-in for Linux in target/tflite-c/, with its headers and its licence notices.
#
# Usage: bindings/tflite-c/build.sh [--features FEATURE]
# SERIN_PROFILE chooses the Cargo profile.
set -euo pipefail
# shellcheck source=scripts/toolchains.sh
source "$(dirname "$0")/../../scripts/toolchains.sh"
# shellcheck source=bindings/tflite-c/packaging.sh
source "$ROOT/bindings/tflite-c/packaging.sh"

[[ $(uname) == Linux ]] || fail "this script builds for Linux only; here, run: cargo build --release -p serin-tflite-c"
OUT=$TARGET_DIR/tflite-c
HOST=$(rustc --print host-tuple)

build_archive serin-tflite-c "$HOST" "$@"
package_for_linux "$(built "$HOST")/libtensorflowlite_c.a" "$OUT"
"$ROOT/scripts/notices.py" serin-tflite-c "$@" --output "$OUT/THIRD_PARTY_NOTICES.txt"
echo "$OUT"
