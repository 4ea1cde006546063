#!/usr/bin/env bash
# Rewrites the files that are made from the source. The tests that write them here otherwise fail when they drift.
set -euo pipefail
cd "$(dirname "$0")/.."
export SERIN_GENERATE=1
cargo test --quiet -p serin-c --test header
cargo test --quiet --lib -p serin the_page_of_operators
