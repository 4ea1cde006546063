#!/usr/bin/env python3
"""Times TensorFlow models on one thread, in rounds that alternate with a peer, and keeps each side's best median.

race.py tfjs SERIN CORPUS      the published vision models, against TF.js's WebAssembly back end
race.py tflite SERIN FOLDER    MobileNetV2 as a frozen graph, against its own .tflite conversion on Serin
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

VISION = ["age_ssrnet", "blazeface", "faceboxes_control_flow", "facemesh_float16", "handtrack_uint8"]
VISION += ["movenet_float16", "selfie_float16"]
ROUNDS, RUNS = 3, 15


def output_of(*call: str | Path) -> str:
    return subprocess.run(call, check=True, stdout=subprocess.PIPE, text=True).stdout


def time_serin(serin: str, model: Path, *options: str | Path) -> float:
    report = json.loads(output_of(serin, "bench", model, "--json", "--threads=1", f"--runs={RUNS}", *options))
    return float(report["invoke_ms"]["median"])


def time_tfjs(folder: Path, request: Path) -> float:
    return float(output_of("node", Path(__file__).with_name("tfjs.cjs"), folder, request).split()[-1])


def race(name: str, own: Callable[[], float], peer: Callable[[], float]) -> float:
    """Prints both times, and gives the peer's over ours."""
    ours, theirs = map(min, zip(*[(own(), peer()) for _ in range(ROUNDS)]))
    print(f"{name:24} {ours:8.2f} ms, peer {theirs:8.2f} ms: {theirs / ours:.2f}x", flush=True)
    return theirs / ours


def against_tfjs(serin: str, corpus: Path, scratch: Path) -> bool:
    ratios = []
    for name in VISION:
        folder, arrays, request = corpus / "graph" / f"tfjs_{name}", scratch / "in.npz", scratch / "request.json"
        case = np.load(folder / "case.npz")
        inputs = {key[3:]: case[key] for key in case if key.startswith("in:")}
        outputs = [key[4:] for key in case if key.startswith("out:")]
        np.savez(arrays, **inputs)
        feeds = [
            {
                "name": key,
                "values": x.ravel().tolist(),
                "shape": x.shape,
                "dtype": "float32" if x.dtype.kind == "f" else "int32",
            }
            for key, x in inputs.items()
        ]
        request.write_text(json.dumps({"inputs": feeds, "outputs": outputs, "runs": RUNS}))
        own = partial(
            time_serin, serin, folder / "model.json", "--inputs", arrays, *[f"--fetch={key}" for key in outputs]
        )
        ratios.append(race(name, own, partial(time_tfjs, folder, request)))
    return min(ratios) >= 2


def against_tflite(serin: str, folder: Path) -> bool:
    frozen, converted = folder / "mobilenet_v2.pb", folder / "mobilenet_v2.tflite"
    if not converted.exists():
        import tensorflow as tf
        from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

        network = tf.keras.applications.MobileNetV2(weights=None)
        # Batch norms that start as the identity would be dropped by the converter, and not folded.
        network.set_weights([np.random.default_rng(0).uniform(0.01, 0.1, w.shape) for w in network.get_weights()])
        traced = tf.function(lambda x: network(x, training=False)).get_concrete_function(
            tf.TensorSpec([1, 224, 224, 3])
        )
        function = convert_variables_to_constants_v2(traced)
        folder.mkdir(parents=True, exist_ok=True)
        frozen.write_bytes(function.graph.as_graph_def().SerializeToString())
        converted.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([function]).convert())
    return race("mobilenet_v2", partial(time_serin, serin, frozen), partial(time_serin, serin, converted)) >= 1 / 1.1


def main() -> int:
    peer, serin, folder = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        is_met = (
            against_tfjs(serin, Path(folder), Path(scratch)) if peer == "tfjs" else against_tflite(serin, Path(folder))
        )
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
