#!/usr/bin/env bash
# Links an app with the packages that ios/build.sh last wrote, and with a second Rust library, for each architecture.
# It uses LLVM's linker on Linux. Apple's own libraries are absent, so their symbols stay open.
#
# Usage: ios/link.sh
# SERIN_PLATFORMS is as for ios/build.sh.
set -euo pipefail
# shellcheck source=scripts/toolchains.sh
source "$(dirname "$0")/../scripts/toolchains.sh"
# shellcheck source=ios/toolchain.sh
source "$ROOT/ios/toolchain.sh"

read -ra PLATFORMS <<<"${SERIN_PLATFORMS:-ios ios-simulator macos}"
PACKAGE=$TARGET_DIR/ios/Serin
POD=$TARGET_DIR/ios/TensorFlowLiteC
OUT=$TARGET_DIR/ios/link
# The functions for which Apple wants a reason, other than those of file times, which the privacy manifest declares.
UNDECLARED_IMPORTS='^_(mach_absolute_time|f?statv?fs)(\$.*)?$'

# link_app PLATFORM TRIPLE
link_app() {
  local platform=$1 triple=$2 slice module imports
  slice=$(slice_name "$platform")
  local serin=$PACKAGE/CSerin.xcframework/$slice
  local clang=(clang "--target=$(clang_triple "$triple")")
  local options=(-I"$serin/Headers") libraries=("$serin/libserin.a")
  rm -rf "$OUT"
  mkdir -p "$OUT"

  grep -rhoE '\bserin_[a-z0-9_]+' "$PACKAGE/Sources" --include '*.swift' | sort -u >"$OUT/functions"
  if [[ $platform != macos ]]; then
    cat "$POD/functions.txt" >>"$OUT/functions"
    options+=(-DWITH_DROP_IN)
    for module in TensorFlowLiteC{,CoreML,Metal}; do
      options+=(-F"$POD/$module.xcframework/$slice")
      libraries+=(-F"$POD/$module.xcframework/$slice" -framework "$module")
    done
  fi
  sed 's/$/,/' "$OUT/functions" >"$OUT/functions.inc"

  rustc --edition 2024 --crate-type staticlib --target "$triple" "$ROOT/ios/link/other.rs" -o "$OUT/libother.a"
  "${clang[@]}" -ffreestanding -fmodules "-fmodules-cache-path=$OUT/modules" -Wall -Werror -I"$OUT" "${options[@]}" \
    -c "$ROOT/ios/link/main.m" -o "$OUT/main.o"
  "${clang[@]}" -c "$ROOT/ios/link/catch.cpp" -o "$OUT/catch.o"
  local link=("${clang[@]}" -fuse-ld=lld -nostdlib "-Wl,-dead_strip,-undefined,dynamic_lookup" "$OUT"/{main,catch}.o
    "${libraries[@]}" "$OUT/libother.a" -o "$OUT/app")
  # Loading every member shows each duplicate, whichever of them an app would reach.
  "${link[@]}" -Wl,-all_load
  "${link[@]}"

  imports=$(llvm-nm --undefined-only "$OUT/app")
  grep -q '^_malloc$' <<<"$imports" || fail "found no import in the app for $triple"
  ! grep -E '^_(serin_|TfLite|TFLGpu|_?rust|_R|_ZN)|\.' <<<"$imports" || fail "the libraries for $triple lack these symbols"
  ! grep -E "$UNDECLARED_IMPORTS" <<<"$imports" || fail "ios/package/PrivacyInfo.xcprivacy gives no reason for these"
  echo "$triple: linked $(wc -l <"$OUT/functions") functions"
}

[[ -d $PACKAGE ]] || fail "run ios/build.sh first"
need_apple "${PLATFORMS[@]}"
for platform in "${PLATFORMS[@]}"; do
  for triple in $(rust_triples "$platform"); do link_app "$platform" "$triple"; done
done
