#!/usr/bin/env bash
# Installs this checkout's Python package and LiteRT, and runs `python -m serin compare`. See docs/performance.md.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/scripts/toolchains.sh"
source "$root/scripts/python.sh"
VENV=venv-compare need_python "$root" ai-edge-litert==2.4.1
exec python -m serin compare "$@"
