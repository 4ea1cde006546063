#!/usr/bin/env bash
# Builds the serin command for an attached arm64 Android phone, and runs `serin bench` there.
#
# Usage: scripts/bench-phone.sh MODEL [OPTION of serin bench]...
# Turn on USB debugging first. ANDROID_SERIAL chooses among several phones.
set -euo pipefail
# shellcheck source=scripts/toolchains.sh
source "$(dirname "$0")/toolchains.sh"
# shellcheck source=android/toolchain.sh
source "$ROOT/android/toolchain.sh"

[[ -f ${1:-} ]] || fail "usage: $0 MODEL [OPTION of serin bench]..."
model=$1
shift
need_command adb
abis=$(adb shell getprop ro.product.cpu.abilist) || fail "attach a phone that has USB debugging turned on"
[[ $abis == *arm64-v8a* ]] || fail "the phone does not run arm64 programs, only $abis"

ndk=$(ndk_bin)
if [[ $ndk ]]; then
  triple=aarch64-linux-android
  need_rust_targets $triple
  CARGO_TARGET_AARCH64_LINUX_ANDROID_LINKER=$ndk/$(clang_triple $triple)-clang cargo_build --target $triple --bin serin
else
  # A static Linux program needs only the kernel, so it runs in Android's shell too.
  triple=aarch64-unknown-linux-gnu
  need_arm64_linux
  TARGET_DIR=$TARGET_DIR/static
  CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTFLAGS="-C target-feature=+crt-static" \
    cargo_build --target $triple --target-dir "$TARGET_DIR" --bin serin
fi

folder=/data/local/tmp/serin-bench
adb shell mkdir -p $folder
trap 'adb shell rm -r $folder' EXIT
adb push "$(built $triple)/serin" "$model" $folder >&2
adb shell "cd $folder && chmod +x serin && ./serin bench $(printf '%q ' "./$(basename "$model")" "$@")"
