"""Holds Serin against Keras 2 and Keras 3 themselves.

Each model of models.py is saved in every format that its Keras can load again, and run by `serin run`. Then Serin
writes its config in both forms, and each Keras must load that and give the same outputs, unless Serin refuses.

Usage: compare.py FOLDER [PATTERN], where the folder holds `serin` and `libserin.so`.
"""

import ctypes
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from models import FAMILIES, random

KERAS = {2: tf_keras, 3: keras}
UNSUPPORTED = 5


def predict(model: Any, inputs: list[np.ndarray]) -> list[np.ndarray]:
    tensors = [tf.constant(array) for array in inputs]
    return [
        np.asarray(output)
        for output in tf.nest.flatten(model(tensors if len(tensors) > 1 else tensors[0], training=False))
    ]


def run_serin(built: Path, model: Path, inputs: list[np.ndarray]) -> list[np.ndarray]:
    given, saved = model.with_name("in.npz"), model.with_name("out.npz")
    arrays: dict[str, Any] = {
        str(index): np.char.encode(array.astype(str)) if array.dtype == object else array
        for index, array in enumerate(inputs)
    }
    np.savez(given, **arrays)
    done = subprocess.run(
        [built / "serin", "run", model, "--inputs", given, "--save", saved], capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise AssertionError(done.stderr)
    with np.load(saved) as outputs:
        return [outputs[key] for key in outputs.files]


def expect_equal(actual: list[np.ndarray], expected: list[np.ndarray]) -> None:
    assert len(actual) == len(expected), f"{len(actual)} outputs, not {len(expected)}"
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), (
            f"output {index}: {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
        )
        tolerance = 1e-4 * max(float(np.abs(wanted).max(initial=0)), 1e-2)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance, err_msg=f"output {index}")


def serialize(library: ctypes.CDLL, path: Path, version: int) -> str | None:
    """The config as Serin writes it for that Keras, or None if it says that it cannot."""
    layer, text = ctypes.c_void_p(), ctypes.c_char_p()
    status = library.serin_keras_layer_create_from_file(bytes(path), None, ctypes.byref(layer))
    status = status or library.serin_keras_layer_to_json(layer, version, ctypes.byref(text))
    config = text.value and text.value.decode()
    library.serin_keras_layer_free(layer)
    assert status in (0, UNSUPPORTED), ctypes.cast(library.serin_last_error(), ctypes.c_char_p).value
    return config or None


def build(K: Any, function: Callable[..., Any], inputs: list[np.ndarray]) -> Any:
    symbols = [
        K.Input(array.shape[1:], dtype="string" if array.dtype == object else array.dtype.name) for array in inputs
    ]
    model = K.Model(symbols if len(symbols) > 1 else symbols[0], tf.nest.flatten(function(*symbols)))
    for layer in model.layers:
        for weight in [] if hasattr(layer, "adapt") else layer.weights:
            weight.assign(random.uniform(0.1 if "variance" in weight.name else -0.7, 0.7, tuple(weight.shape)))
    return model


def check(built: Path, version: int, model: Any, inputs: list[np.ndarray], folder: Path) -> Iterator[tuple[str, str]]:
    """The name and the outcome of each check of one model."""
    library, expected = ctypes.CDLL(str(built / "libserin.so")), predict(model, inputs)
    library.serin_last_error.restype = ctypes.c_void_p

    def runs(path: Path) -> str:
        try:
            model.save(path)
            expect_equal(predict(KERAS[version].models.load_model(path), inputs), expected)
        except Exception as error:  # noqa: BLE001
            path.unlink(missing_ok=True)
            return f"not kept by Keras: {' '.join(str(error).split())[:100]}"
        expect_equal(run_serin(built, path, inputs), expected)
        return "same"

    def loads(form: int) -> str:
        saved = sorted(folder.glob("model.*"))
        config = saved and serialize(library, saved[-1], form)
        if not config:
            assert form != version or not saved, "refused in its own form"
            return "not written"
        twin = KERAS[form].models.model_from_json(config)
        # This is the one order of weights on which both generations agree.
        for layer in (layer for layer in model.layers if layer.weights):
            lists = [
                each.trainable_weights + each.non_trainable_weights for each in (twin.get_layer(layer.name), layer)
            ]
            for copy, weight in zip(*lists, strict=False):
                if hasattr(copy, "assign") and hasattr(weight, "numpy") and "idf" not in weight.name:
                    copy.assign(weight.numpy())
            if isinstance(layer, KERAS[version].layers.Normalization):
                twin.get_layer(layer.name).finalize_state()
        expect_equal(predict(twin, inputs), expected)
        return "loaded by Keras"

    steps: list[tuple[str, Callable[[Any], str], Any]] = [
        (f".{kind}", runs, folder / f"model.{kind}") for kind in ("keras", "h5")
    ]
    for name, step, argument in steps + [(f"as Keras {form}", loads, form) for form in KERAS]:
        try:
            yield name, step(argument)
        except Exception as error:  # noqa: BLE001
            message = " ".join(str(error).split())
            yield name, f"FAILED: {message[:300]} {message[300:][-300:]}"


def main() -> int:
    built, pattern = Path(sys.argv[1]).resolve(), "".join(sys.argv[2:3])
    warnings.simplefilter("ignore")
    outcomes: Counter[str] = Counter()
    for version, K in reversed(KERAS.items()):
        for name, function, inputs in (case for family in FAMILIES for case in family(K, version == 3)):
            if not re.search(pattern, f"{version} {name}"):
                continue
            with tempfile.TemporaryDirectory() as folder:
                for step, outcome in check(built, version, build(K, function, inputs), inputs, Path(folder)):
                    outcomes[outcome.split(":")[0]] += 1
                    if outcome.startswith(("FAILED", "not kept")):
                        print(f"Keras {version} {name} {step}: {outcome}", flush=True)
    print(dict(outcomes))
    return int(bool(outcomes["FAILED"] or not outcomes["same"]))


if __name__ == "__main__":
    sys.exit(main())
