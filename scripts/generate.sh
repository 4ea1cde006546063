#!/usr/bin/env bash
# Rewrites the files that are made from the source. The tests that write them here otherwise fail when they drift.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/testing.sh
source scripts/checks.sh
export SERIN_GENERATE=1
run_some_tests "${TEST_PACKAGES[@]}" --test header
run_some_tests "${TEST_PACKAGES[@]}" --lib the_page_of_operators
