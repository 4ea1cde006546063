#!/usr/bin/env bash
# The checks that take too long for CI: each program in .ci/slow, or those that the arguments match.
CHECKS=.ci/slow exec "$(dirname "$0")/../.ci/run" "$@"
