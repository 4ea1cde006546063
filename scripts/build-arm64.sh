#!/usr/bin/env bash
# Builds libserin.so and the serin command for arm64 Linux, in target/aarch64-unknown-linux-gnu/release/.
# SERIN_PROFILE names another Cargo profile. Further arguments go to `cargo build`.
set -euo pipefail
# shellcheck source=scripts/toolchains.sh
source "$(dirname "$0")/toolchains.sh"

need_arm64_linux
# As for Android, so that what is measured here is what ships there.
RUSTFLAGS="${RUSTFLAGS:-} $SMALL_CODE" cargo_build --target aarch64-unknown-linux-gnu "$@"
