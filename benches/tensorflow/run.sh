#!/usr/bin/env bash
# Times TensorFlow models against TF.js and against their .tflite conversions. It fails if a target is missed.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/toolchains.sh
source scripts/python.sh
need_command node nodejs
need_command npm
need_python numpy tensorflow-cpu
npm install --silent --prefix "$TARGET_DIR/tfjs" @tensorflow/tfjs-{core,converter,backend-wasm}@4.22.0
cargo build --quiet --release
export NODE_PATH=$TARGET_DIR/tfjs/node_modules
status=0
python benches/tensorflow/race.py tfjs "$TARGET_DIR/release/serin" ../shared/corpus/formats || status=1
python benches/tensorflow/race.py tflite "$TARGET_DIR/release/serin" "$TARGET_DIR/converted" || status=1
exit $status
