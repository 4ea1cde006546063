#!/usr/bin/env bash
# Builds the Android packages in target/android/:
#
#   serin.aar, serin-lite.aar   every feature, and .tflite only; also in maven/, a repository that Gradle reads
#   serin-litert.aar            serin-lite with LiteRT's Java API; also in maven/
#   tflite-c/                   the drop-in for the TensorFlow Lite C API: its libraries for each ABI, and its headers
#   symbols/                    the same libraries before stripping, to read crash reports with
#
# Usage: android/build.sh [serin | serin-lite | serin-litert | tflite-c]...
# SERIN_ABIS chooses the ABIs, and SERIN_PROFILE the Cargo profile. SERIN_LITERT_FEATURES adds Cargo features to
# serin-litert, such as graphdef for Flex operators.
set -euo pipefail
# shellcheck source=scripts/toolchains.sh
source "$(dirname "$0")/../scripts/toolchains.sh"
# shellcheck source=android/toolchain.sh
source "$ROOT/android/toolchain.sh"
# shellcheck source=bindings/tflite-c/packaging.sh
source "$ROOT/bindings/tflite-c/packaging.sh"

read -ra ABIS <<<"${SERIN_ABIS:-arm64-v8a armeabi-v7a x86_64}"
OUT=$TARGET_DIR/android
VERSION=$(serin_version)

# build_library PRODUCT ABI ARCHIVE OUTPUT PATTERN...
build_library() {
  local product=$1 abi=$2 archive=$3 output=$4
  shift 4
  local unstripped
  unstripped=$OUT/symbols/$product/$abi/$(basename "$output")
  link_library "$archive" "$unstripped" "$@"
  mkdir -p "$(dirname "$output")"
  llvm-strip --strip-all -o "$output" "$unstripped"
  check_library "$output"
  echo "$product $abi $(basename "$output"): $(wc -c <"$output") bytes"
}

# fill TEMPLATE NAME
fill() { sed -e "s/@NAME@/$2/" -e "s/@VERSION@/$VERSION/" -e "s/@MIN_SDK@/$MIN_SDK/" "$ROOT/android/package/$1"; }

# write_notices FOLDER PACKAGE CARGO_ARGUMENT...
write_notices() {
  local abi targets=()
  for abi in "${ABIS[@]}"; do targets+=(--target "$(rust_triple "$abi")"); done
  need_command python3
  "$ROOT/scripts/notices.py" "${@:2}" "${targets[@]}" --output "$1/THIRD_PARTY_NOTICES.txt"
}

# build_aar NAME CARGO_ARGUMENT...
build_aar() {
  local name=$1 stage=$OUT/stage/$1 abi triple
  shift
  local module=$stage/prefab/modules/serin release=$OUT/maven/dev/serin/$name/$VERSION
  rm -rf "$stage" "$OUT/$name.aar"
  mkdir -p "$module/include" "$stage/META-INF/maven/dev.serin/$name" "$release"

  for abi in "${ABIS[@]}"; do
    triple=$(rust_triple "$abi")
    need_android "$triple"
    build_android_archive serin-c "$triple" "$@"
    build_library "$name" "$abi" "$(built "$triple")/libserin.a" "$stage/jni/$abi/libserin.so" "${SERIN_EXPORTS[@]}"
    mkdir -p "$module/libs/android.$abi"
    cp "$stage/jni/$abi/libserin.so" "$module/libs/android.$abi"
    fill abi.json "$abi" >"$module/libs/android.$abi/abi.json"
  done

  compile_java "$OUT/stage/classes" "$name"
  for abi in "${ABIS[@]}"; do check_natives "$OUT/stage/classes" "$stage/jni/$abi/libserin.so"; done
  jar --create --file "$stage/classes.jar" -C "$OUT/stage/classes" .
  : >"$stage/R.txt"
  fill AndroidManifest.xml "$name" >"$stage/AndroidManifest.xml"
  fill prefab.json "$name" >"$stage/prefab/prefab.json"
  fill pom.xml "$name" | tee "$OUT/$name.pom" "$release/$name-$VERSION.pom" \
    >"$stage/META-INF/maven/dev.serin/$name/pom.xml"
  shrinker_rules "$name" >"$stage/proguard.txt"
  write_notices "$stage" serin-c "$@"
  cp "$ROOT"/include/*.h "$ROOT"/bindings/cpp/include/*.hpp "$module/include"
  jar --create --no-manifest --file "$OUT/$name.aar" -C "$stage" .
  cp "$OUT/$name.aar" "$release/$name-$VERSION.aar"
}

build_drop_in() {
  local folder=$OUT/tflite-c abi triple name
  for abi in "${ABIS[@]}"; do
    triple=$(rust_triple "$abi")
    need_android "$triple"
    build_android_archive serin-tflite-c "$triple"
    # The Flutter and React Native bindings open the second name.
    for name in libtensorflowlite_c.so libtensorflowlite_jni.so; do
      build_library tflite-c "$abi" "$(built "$triple")/libtensorflowlite_c.a" "$folder/$abi/$name" "${DROP_IN_EXPORTS[@]}"
    done
    # The GPU delegates' libraries are empty. A look-up in one goes on to the library that it depends on.
    for name in libtensorflowlite_gpu_{jni,gl}.so; do
      "${LINKER[@]}" -shared "-Wl,-soname,$name,-z,max-page-size=16384,--no-as-needed" -xc /dev/null -xnone \
        "$folder/$abi/libtensorflowlite_jni.so" -o "$folder/$abi/$name"
    done
  done
  rm -rf "${folder:?}/include"
  copy_drop_in_headers "$folder/include"
  write_notices "$folder" serin-tflite-c
}

(($#)) || set -- serin serin-lite serin-litert tflite-c
for product; do
  case $product in
    serin) build_aar serin --features jni ;;
    serin-lite) build_aar serin-lite --no-default-features --features jni ;;
    serin-litert) build_aar serin-litert --no-default-features --features "jni,${SERIN_LITERT_FEATURES:-}" ;;
    tflite-c) build_drop_in ;;
    *) fail "unknown product '$product': choose from serin, serin-lite, serin-litert and tflite-c" ;;
  esac
done
