"""Holds networks of keras.applications against Keras, and their speed against their own .tflite conversions.

Usage: applications.py SERIN FOLDER [NETWORK]...
The folder keeps the files, so that a second run needs no TensorFlow.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

NETWORKS = ["MobileNetV2", "MobileNetV3Small", "MobileNetV3Large", "EfficientNetB0", "ResNet50", "ConvNeXtTiny"]
ROUNDS = 5


def write(name: str, folder: Path) -> None:
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=(224, 224, 3), classifier_activation=None)
    random = np.random.default_rng(0)
    images = random.uniform(0, 255, (2, 224, 224, 3)).astype(np.float32)
    for weight in model.weights:
        if len(weight.shape) == 1:
            is_scale = weight.name == "gamma" or "variance" in weight.name
            weight.assign(random.uniform(0.5, 1.5, weight.shape) if is_scale else random.normal(0, 0.1, weight.shape))
    # With statistics that do not suit the weights, the signal dies out, and any input gives the same output.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
        if isinstance(layer, keras.layers.Normalization):
            # It computes with copies of its weights, which loading the file would refresh.
            layer.finalize_state()
    model(images, training=True)
    model.save(folder / f"{name}.keras")
    function = tf.function(lambda x: model(x, training=False)).get_concrete_function(tf.TensorSpec((1, 224, 224, 3)))
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    converter = tf.lite.TFLiteConverter.from_concrete_functions([convert_variables_to_constants_v2(function)])
    (folder / f"{name}.tflite").write_bytes(converter.convert())
    inputs: dict[str, Any] = {"0": images}
    np.savez(folder / f"{name}.npz", **inputs)
    np.save(folder / f"{name}.npy", model(images, training=False))


def milliseconds(serin: str, model: Path) -> float:
    report = json.loads(subprocess.check_output([serin, "bench", "--json", model]))
    return float(report["invoke_ms"]["least"])


def main() -> int:
    serin, folder, is_good = sys.argv[1], Path(sys.argv[2]), True
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[3:] or NETWORKS:
        if not (folder / f"{name}.npy").exists():
            write(name, folder)
        keras_file, saved = folder / f"{name}.keras", folder / "out.npz"
        subprocess.run([serin, "run", keras_file, "--inputs", folder / f"{name}.npz", "--save", saved], check=True)
        expected = np.load(folder / f"{name}.npy")
        error = np.abs(next(iter(np.load(saved).values())) - expected).max() / np.abs(expected).max()
        files = [keras_file, folder / f"{name}.tflite"]
        direct, converted = np.min([[milliseconds(serin, file) for file in files] for _ in range(ROUNDS)], axis=0)
        print(
            f"{name:17} error {error:.1e}  .keras {direct:7.2f} ms  .tflite {converted:7.2f} ms  ratio {direct / converted:.2f}"
        )
        is_good &= bool(error < 1e-3)
    return int(not is_good)


if __name__ == "__main__":
    sys.exit(main())
