#!/usr/bin/env bash
# Builds the packages for Apple's systems in target/ios/. It needs no Xcode.
#
#   CSerin.xcframework            the library that the Swift package wraps, for iOS and macOS
#   Serin/                        the Swift package with the library inside it, ready to add to an app
#   TensorFlowLiteC.xcframework   the drop-in for the TensorFlow Lite C API, for iOS
#   TensorFlowLiteC/              the drop-in as a pod, with the frameworks of the Metal and Core ML delegates
#
# Usage: ios/build.sh [serin | serin-lite | tflite-c]...
# serin-lite builds CSerin for .tflite models only. SERIN_PLATFORMS chooses from ios, ios-simulator and macos, and
# SERIN_PROFILE the Cargo profile.
set -euo pipefail
# shellcheck source=scripts/toolchains.sh
source "$(dirname "$0")/../scripts/toolchains.sh"
# shellcheck source=ios/toolchain.sh
source "$ROOT/ios/toolchain.sh"
# shellcheck source=bindings/tflite-c/packaging.sh
source "$ROOT/bindings/tflite-c/packaging.sh"

read -ra PLATFORMS <<<"${SERIN_PLATFORMS:-ios ios-simulator macos}"
OUT=$TARGET_DIR/ios
STAGE=$OUT/stage
TEMPLATES=$ROOT/ios/package

# join_architectures PLATFORM OUTPUT COMMAND...: `COMMAND... TRIPLE FILE` writes the archive of one architecture.
join_architectures() {
  local platform=$1 output=$2 triple
  shift 2
  rm -rf "$STAGE"
  mkdir -p "$STAGE" "$(dirname "$output")"
  for triple in $(rust_triples "$platform"); do "$@" "$triple" "$STAGE/$triple.a"; done
  "$LIPO" -create "$STAGE"/*.a -output "$output"
  rm -rf "$STAGE"
}

# add_paperwork XCFRAMEWORK PACKAGE OPTION PLATFORM...: adds the privacy manifest and the licence notices.
add_paperwork() {
  local xcframework=$1 package=$2 option=$3 platform triple targets=()
  shift 3
  for platform; do
    for triple in $(rust_triples "$platform"); do targets+=("--target=$triple"); done
  done
  "$ROOT/scripts/notices.py" "$package" "$option" "${targets[@]}" --output "$xcframework/THIRD_PARTY_NOTICES.txt"
  cp "$TEMPLATES/PrivacyInfo.xcprivacy" "$xcframework"
}

# serin_archive OPTION TRIPLE OUTPUT
serin_archive() {
  build_archive serin-c "$2" "$1"
  isolate_archive "$(built "$2")/libserin.a" "$3" CSerin serin_
}

# build_swift_package OPTION: the option chooses the Cargo features.
build_swift_package() {
  local option=$1 xcframework=$OUT/CSerin.xcframework package=$OUT/Serin platform slice
  need_apple "${PLATFORMS[@]}"
  rm -rf "$xcframework" "$package"
  for platform in "${PLATFORMS[@]}"; do
    slice=$xcframework/$(slice_name "$platform")
    join_architectures "$platform" "$slice/libserin.a" serin_archive "$option"
    # Xcode copies all packages' headers into one folder, where each module map needs a subfolder of its own.
    mkdir -p "$slice/Headers/CSerin"
    cp "$ROOT/include/serin.h" "$slice/Headers"
    cp "$TEMPLATES/CSerin.modulemap" "$slice/Headers/CSerin/module.modulemap"
  done
  describe_xcframework "$xcframework" libserin.a "${PLATFORMS[@]}"
  add_paperwork "$xcframework" serin-c "$option" "${PLATFORMS[@]}"

  mkdir -p "$package/Sources"
  cp -R "$ROOT/ios/Package.swift" "$xcframework" "$xcframework/THIRD_PARTY_NOTICES.txt" "$package"
  cp -R "$ROOT/ios/Sources/Serin" "$package/Sources"
  cp "$TEMPLATES/PrivacyInfo.xcprivacy" "$package/Sources/Serin"
  echo "$package"
}

# drop_in_archive TRIPLE OUTPUT
drop_in_archive() {
  build_archive serin-tflite-c "$1"
  isolate_archive "$(built "$1")/libtensorflowlite_c.a" "$2" TensorFlowLiteC 'TfLite|TFLGpu'
}

# marker_archive MODULE TRIPLE OUTPUT: a framework must have a library, even if its functions are in another's.
marker_archive() {
  echo "const char $1_marker = 0;" | clang "--target=$(clang_triple "$2")" -xc -c - -o "$3.o"
  llvm-ar --format=darwin rcs "$3" "$3.o"
}

# add_module FRAMEWORK HEADER...: gives a framework these of the drop-in's headers, and all that makes it a module.
add_module() {
  local framework=$1 module header
  shift
  module=$(basename "$framework" .framework)
  mkdir -p "$framework/Headers" "$framework/Modules"
  for header; do
    # A framework's headers lie in one folder. Those that others include are all in the main framework.
    sed -E 's|^#include "(.*/)?([^/]*)"|#include <TensorFlowLiteC/\2>|' "$OUT/include/tensorflow/lite/$header" \
      >"$framework/Headers/${header##*/}"
    echo "#include <$module/${header##*/}>"
  done >"$framework/Headers/$module.h"
  fill framework.modulemap "$module" >"$framework/Modules/module.modulemap"
  fill Framework.plist "$module" >"$framework/Info.plist"
}

# fill TEMPLATE MODULE
fill() {
  sed -e "s/@MODULE@/$2/" -e "s/@VERSION@/$(serin_version)/" -e "s/@MIN_IOS@/$IPHONEOS_DEPLOYMENT_TARGET/" "$TEMPLATES/$1"
}

# build_delegate_framework MODULE HEADER PLATFORM
build_delegate_framework() {
  local framework
  framework=$OUT/TensorFlowLiteC/$1.xcframework/$(slice_name "$3")/$1.framework
  join_architectures "$3" "$framework/$1" marker_archive "$1"
  add_module "$framework" "$2"
}

build_drop_in() {
  local xcframework=$OUT/TensorFlowLiteC.xcframework pod=$OUT/TensorFlowLiteC platforms platform framework module
  read -ra platforms <<<"${PLATFORMS[*]/macos/}"
  ((${#platforms[@]})) || fail "the drop-in's framework is for iOS only"
  need_apple "${platforms[@]}"
  rm -rf "$xcframework" "$pod" "${OUT:?}/include"
  copy_drop_in_headers "$OUT/include"
  for platform in "${platforms[@]}"; do
    framework=$xcframework/$(slice_name "$platform")/TensorFlowLiteC.framework
    join_architectures "$platform" "$framework/TensorFlowLiteC" drop_in_archive
    add_module "$framework" core/c/c_api_types.h c/{c_api,c_api_experimental,common}.h builtin_ops.h \
      delegates/xnnpack/xnnpack_delegate.h
    cp "$TEMPLATES/PrivacyInfo.xcprivacy" "$framework"
    build_delegate_framework TensorFlowLiteCMetal delegates/gpu/metal_delegate.h "$platform"
    build_delegate_framework TensorFlowLiteCCoreML delegates/coreml/coreml_delegate.h "$platform"
  done
  rm -rf "${OUT:?}/include"
  describe_xcframework "$xcframework" TensorFlowLiteC.framework "${platforms[@]}"
  add_paperwork "$xcframework" serin-tflite-c --no-default-features "${platforms[@]}"

  for module in TensorFlowLiteC{Metal,CoreML}; do
    describe_xcframework "$pod/$module.xcframework" "$module.framework" "${platforms[@]}"
  done
  cp -R "$xcframework" "$xcframework"/{THIRD_PARTY_NOTICES.txt,PrivacyInfo.xcprivacy} "$pod"
  functions_declared "$pod" >"$pod/functions.txt"
  fill TensorFlowLiteC.podspec TensorFlowLiteC >"$pod/TensorFlowLiteC.podspec"
  echo "$pod"
}

(($#)) || set -- serin tflite-c
for product; do
  case $product in
    serin) build_swift_package --features=default ;;
    serin-lite)
      build_swift_package --no-default-features
      # Each subfolder wraps a feature, whose functions this library lacks.
      rm -rf "$OUT"/Serin/Sources/Serin/*/
      ;;
    tflite-c) build_drop_in ;;
    *) fail "unknown product '$product': choose from serin, serin-lite and tflite-c" ;;
  esac
done
