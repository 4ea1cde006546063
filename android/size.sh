#!/usr/bin/env bash
# Holds the arm64 libserin.so of serin-lite.aar to its size limit.
#
# Usage: android/size.sh [FEATURE | default]...
# It also prints what each feature adds. `default` stands for serin.aar, which has a limit of its own.
set -euo pipefail
SERIN_PROFILE=release
# shellcheck source=scripts/toolchains.sh
source "$(dirname "$0")/../scripts/toolchains.sh"
# shellcheck source=android/toolchain.sh
source "$ROOT/android/toolchain.sh"

LITE_LIMIT=2300000
FULL_LIMIT=6500000
TRIPLE=aarch64-linux-android
LIBRARY=$TARGET_DIR/android/size/libserin.so

# measure FEATURES: sets SIZE.
measure() {
  build_android_archive serin-c $TRIPLE --no-default-features --features "$1"
  link_library "$(built $TRIPLE)/libserin.a" "$LIBRARY" "${SERIN_EXPORTS[@]}"
  llvm-strip --strip-all "$LIBRARY"
  check_library "$LIBRARY"
  # A standard library that is built without its default features reports no CPU features, and the slowest kernels run.
  grep -qw getauxval <<<"$(llvm-nm -Du "$LIBRARY")" || fail "the library never asks which instructions the CPU has"
  SIZE=$(wc -c <"$LIBRARY")
}

need_android $TRIPLE
measure jni
lite=$SIZE
echo "serin-lite: $lite bytes"
((lite <= LITE_LIMIT)) || fail "serin-lite is past its limit of $LITE_LIMIT bytes"
for feature; do
  measure "jni,$feature"
  echo "with $feature: $SIZE bytes, which is $((SIZE - lite)) more"
  ((SIZE <= FULL_LIMIT)) || fail "that is past the limit of $FULL_LIMIT bytes"
done
