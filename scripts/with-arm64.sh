#!/usr/bin/env bash
# Runs a command with Cargo set up to build for arm64 Linux and to run the result under QEMU:
#
#   QEMU_CPU=cortex-a76 scripts/with-arm64.sh cargo test --target aarch64-unknown-linux-gnu --lib kernels
#
# cortex-a53 has plain NEON, cortex-a76 adds dot products and half precision, and max (the default) adds i8mm.
set -euo pipefail
# shellcheck source=scripts/toolchains.sh
source "$(dirname "$0")/toolchains.sh"

need_arm64_linux
[[ $(uname -m) == aarch64 ]] || need_qemu
exec "$@"
