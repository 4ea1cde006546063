#!/usr/bin/env bash
# Builds the Android libraries, and runs the C clients on them under QEMU, with Android's own loader and C library.
#
# Usage: android/qemu/run.sh SYSTEM [serin | serin-lite | tflite-c]...
# SYSTEM is a copy of the /system folder of Android 6 or later, with the loader in bin, and libc, libdl, libm, liblog and
# their dependencies in lib or lib64. SERIN_ABIS chooses from the Arm ABIs, and SERIN_PROFILE the libraries' profile.
set -euo pipefail
# shellcheck source=scripts/testing.sh
source "$(dirname "$0")/../../scripts/testing.sh"
# shellcheck source=android/toolchain.sh
source "$ROOT/android/toolchain.sh"
# shellcheck source=bindings/tflite-c/packaging.sh
source "$ROOT/bindings/tflite-c/packaging.sh"

[[ -d ${1:-}/bin ]] || fail "usage: $0 SYSTEM [serin | serin-lite | tflite-c]..., where SYSTEM has Android's bin and lib"
SYSTEM=$(realpath "$1")
shift
(($#)) || set -- serin serin-lite tflite-c
export SERIN_ABIS=${SERIN_ABIS:-arm64-v8a armeabi-v7a}
HERE=$ROOT/android/qemu
BUILT=$TARGET_DIR/android
OUT=$BUILT/qemu

# choose_abi ABI: sets what `compile` and `emulate` need. Without the NDK there are only glibc's headers.
choose_abi() {
  case $1 in
    arm64-v8a) QEMU=qemu-aarch64 LOADER=bin/linker64 SYSTEM_LIBRARIES=lib64 GLIBC=arm64 HEADERS=aarch64-linux-gnu ;;
    armeabi-v7a) QEMU=qemu-arm LOADER=bin/linker SYSTEM_LIBRARIES=lib GLIBC=armel HEADERS=arm-linux-gnueabi ;;
    *) fail "unknown ABI '$1': choose from arm64-v8a and armeabi-v7a" ;;
  esac
  CLANG=(clang "--target=$(clang_triple "$(rust_triple "$1")")")
  [[ $1 != armeabi-v7a ]] || CLANG+=(-mfloat-abi=softfp -mfpu=neon)
  local file
  for file in $LOADER $SYSTEM_LIBRARIES/lib{c,dl,m,log}.so; do
    [[ -e $SYSTEM/$file ]] || fail "$1 needs $SYSTEM/$file"
  done
  need_packages "libc6-dev-$GLIBC-cross"
}

# compile PROGRAM ARGUMENT...
compile() {
  local library
  # lld refuses the symbol tables of old Android's libraries, so it gets stubs with the same names.
  for library in lib{c,dl}.so; do llvm-ifs "$SYSTEM/$SYSTEM_LIBRARIES/$library" "--output-elf=$OUT/$library"; done
  "${CLANG[@]}" -nostdlibinc -isystem "/usr/$HEADERS/include" -fPIC -pie -fuse-ld=lld -nostdlib \
    "$HERE/start.c" "${@:2}" -L"$OUT/lib" "$OUT"/lib{c,dl}.so -Wl,--allow-shlib-undefined -o "$OUT/$1"
}

# emulate PROGRAM ARGUMENT...: runs it in the folder of the test models.
#
# 32-bit Bionic refuses a process id above 65535, so the program gets a namespace with small ones.
emulate() (
  cd "$SERIN_TEST_MODELS"
  unshare --map-root-user --pid --fork "$QEMU" -L "$OUT/root" -E "LD_LIBRARY_PATH=$OUT/lib" "$OUT/$1" "${@:2}"
)

# test_aar NAME ABI OPTION of clang...
test_aar() {
  unzip -qj "$BUILT/$1.aar" "jni/$2/libserin.so" -d "$OUT/lib"
  # The linker drops the tests that a lite client does not call, and with them the functions that they need.
  compile client -I"$ROOT/include" "${@:3}" "$ROOT"/bindings/c/tests/client/*.c -lserin \
    -ffunction-sections -Wl,--gc-sections
  emulate client .
}

# test_drop_in ABI
test_drop_in() {
  local functions library
  cp "$BUILT/tflite-c/$1"/*.so "$OUT/lib"
  compile client -I"$BUILT/tflite-c/include" "$ROOT"/bindings/tflite-c/tests/*.c -ltensorflowlite_{,gpu_}jni
  emulate client
  compile lookup "$HERE/lookup.c"
  mapfile -t functions < <(drop_in_functions)
  for library in "$OUT"/lib/*.so; do emulate lookup "${library##*/}" "${functions[@]}"; done
}

need_llvm
need_command unzip
need_command qemu-arm qemu-user
for abi in $SERIN_ABIS; do choose_abi "$abi"; done
# The host's build only writes the models.
SERIN_PROFILE=dev build_test_inputs
"$ROOT/android/build.sh" "$@"

for abi in $SERIN_ABIS; do
  choose_abi "$abi"
  for product; do
    echo "== $product on $abi"
    rm -rf "$OUT"
    mkdir -p "$OUT"/{lib,root}
    ln -s "$SYSTEM" "$OUT/root/system"
    case $product in
      serin) test_aar serin "$abi" ;;
      serin-lite) test_aar serin-lite "$abi" -DLITE ;;
      tflite-c) test_drop_in "$abi" ;;
    esac
  done
done
