#!/usr/bin/env bash
# Tests the Python package on the build that the other tests use. The arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/testing.sh
source scripts/python.sh
need_python numpy pytest==9.2.0 mypy==2.5.0 ai-edge-litert==2.4.1
build_test_inputs
stage_python_package

(cd "$PYTHONPATH" && python -m mypy.stubtest --concise serin._native)
python -m pytest --quiet -p no:cacheprovider bindings/python/tests "$@"
