#!/usr/bin/env bash
# Compares Serin with LiteRT on .tflite files or folders of them. Needs Linux; see docs/performance.md.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
pushd "$root" >/dev/null
source scripts/toolchains.sh
source scripts/python.sh
need_python numpy ai-edge-litert==2.4.1
cargo build --quiet --release -p serin-c
popd >/dev/null
exec python "$root/benches/compare.py" --library "$TARGET_DIR/release/libserin.so" "$@"
