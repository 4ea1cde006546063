#!/usr/bin/env bash
# Writes real ONNX models, with ONNX Runtime's outputs: make_models.sh FOLDER. The first run takes ten minutes and 6 GB.
set -euo pipefail
script=$(dirname "$(realpath "$0")")/make_models.py
mkdir -p "$1" && cd "$1"
[[ ! -e ready ]] || exit 0

if [[ ! -e env/ready ]]; then
  micromamba create -q -y -p "$PWD/env" -c conda-forge python=3.11 pip pytorch-cpu=2.13.0 'torchvision=0.28.0=cpu*'
  env/bin/python -m pip install -q transformers==5.17.0 ultralytics==8.4.190 onnx==1.24.0 onnxruntime==1.32.0 onnxscript
  # Ultralytics' OpenCV needs a display library.
  env/bin/python -m pip uninstall -q -y opencv-python
  env/bin/python -m pip install -q --force-reinstall --no-deps opencv-python-headless
  touch env/ready
fi

export PYTHONDONTWRITEBYTECODE=1 YOLO_OFFLINE=1 YOLO_AUTOINSTALL=false YOLO_CONFIG_DIR=$PWD
env/bin/python "$script" . download
# Some of these packages report home, so they get no network.
HF_HUB_OFFLINE=1 unshare -n env/bin/python "$script" . minilm piper whisper resnet vit distilbert yolo
touch ready
