#!/usr/bin/env bash
# Runs the tests of the Rust library, the command and the C API. It needs Rust and a C compiler.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/testing.sh
cargo test --no-fail-fast --profile "$SERIN_PROFILE" "${TEST_PACKAGES[@]}"
scripts/test-c.sh
