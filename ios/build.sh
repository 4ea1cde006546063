#!/usr/bin/env bash
# Builds the iOS packages in target/ios/, for devices and simulators. It needs no Xcode.
#
#   CSerin.xcframework            the library that the Swift package wraps
#   TensorFlowLiteC.xcframework   the drop-in for the TensorFlow Lite C API
#   Serin/                        the Swift package with the library inside it, ready to add to an app
#
# Usage: ios/build.sh [serin | serin-lite | tflite-c]...
# serin-lite builds CSerin for .tflite models only. SERIN_PROFILE chooses the Cargo profile.
set -euo pipefail
# shellcheck source=scripts/toolchains.sh
source "$(dirname "$0")/../scripts/toolchains.sh"

DEVICE=aarch64-apple-ios
SIMULATORS=(aarch64-apple-ios-sim x86_64-apple-ios)
OUT=$TARGET_DIR/ios
export IPHONEOS_DEPLOYMENT_TARGET=13.0

# build_xcframework MODULE PACKAGE LIBRARY HEADER CARGO_ARGUMENT...
build_xcframework() {
  local module=$1 package=$2 library=$3 header=$4 triple slice simulators=()
  shift 4
  local framework=$OUT/$module.xcframework
  for triple in $DEVICE "${SIMULATORS[@]}"; do
    build_archive "$package" "$triple" "$@"
    [[ $triple == "$DEVICE" ]] || simulators+=("$(built "$triple")/$library")
  done

  rm -rf "$framework"
  for slice in ios-arm64 ios-arm64_x86_64-simulator; do
    mkdir -p "$framework/$slice/Headers"
    cp "$header" "$framework/$slice/Headers"
    printf 'module %s {\n  header "%s"\n  export *\n}\n' "$module" "$(basename "$header")" \
      >"$framework/$slice/Headers/module.modulemap"
  done
  cp "$(built $DEVICE)/$library" "$framework/ios-arm64"
  "$LIPO" -create "${simulators[@]}" -output "$framework/ios-arm64_x86_64-simulator/$library"
  sed "s/@LIBRARY@/$library/" "$ROOT/ios/XCFramework.plist" >"$framework/Info.plist"
  echo "$framework"
}

build_package() {
  build_xcframework CSerin serin-c libserin.a "$ROOT/include/serin.h" "$@"
  rm -rf "$OUT/Serin"
  mkdir -p "$OUT/Serin/Sources"
  cp -R "$ROOT/ios/Package.swift" "$OUT/CSerin.xcframework" "$OUT/Serin"
  cp -R "$ROOT/ios/Sources/Serin" "$OUT/Serin/Sources"
}

need_rust_targets $DEVICE "${SIMULATORS[@]}"
LIPO=lipo
has lipo || { need_llvm && LIPO=llvm-lipo; }

(($#)) || set -- serin tflite-c
for product; do
  case $product in
    serin) build_package ;;
    serin-lite)
      build_package --no-default-features
      # Each subfolder wraps a feature, whose functions this library lacks.
      rm -rf "$OUT"/Serin/Sources/Serin/*/
      ;;
    tflite-c)
      build_xcframework TensorFlowLiteC serin-tflite-c libtensorflowlite_c.a \
        "$ROOT/bindings/tflite-c/include/tensorflow/lite/c/c_api.h"
      ;;
    *) fail "unknown product '$product': choose from serin, serin-lite and tflite-c" ;;
  esac
done
