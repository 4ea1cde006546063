#!/usr/bin/env python3
"""Writes fresh frozen graphs and Flex models, with the outputs that TensorFlow gives for them.

  make_cases.py FOLDER [--only REGEX] [--seed N]

Each case is a folder with `model.pb` or `model.tflite`, `in.npz` and `expected.npz`, and a `tolerance` if it has its
own. `check_cases.py` runs them.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import applied_graphs as applied
import numpy as np
import tensorflow as tf
from graphs import FLEX, FUNCTIONS, SESSIONS, Inputs
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

Arrays = dict[str, np.ndarray]


def as_array(value: Any) -> np.ndarray:
    array = np.asarray(value)
    return array.astype("S") if array.dtype == object else array


def trace(function: Callable[..., Any], inputs: Arrays) -> Any:
    specs = [tf.TensorSpec(array.shape, tf.as_dtype(array.dtype), name) for name, array in inputs.items()]
    return tf.function(lambda *args: tf.nest.flatten(function(*args)), autograph=False).get_concrete_function(*specs)


def from_function(function: Callable[..., Any], inputs: Arrays, lowered: bool) -> tuple[bytes, Arrays]:
    concrete = trace(function, inputs)
    expected = concrete(*map(tf.constant, inputs.values()))
    frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=True) if lowered else concrete
    outputs = {tensor.name: as_array(value.numpy()) for tensor, value in zip(frozen.outputs, expected)}
    return frozen.graph.as_graph_def().SerializeToString(), outputs


def from_call(function: Callable[..., Any], inputs: Arrays) -> tuple[bytes, Arrays]:
    """Inside a function's body, outputs go by their names, not by their numbers."""
    return from_function(tf.function(function, autograph=False), inputs, False)


def from_session(function: Callable[..., Any], inputs: Arrays, flex: bool = False) -> tuple[bytes, Arrays]:
    tf.compat.v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        feeds = [tf.compat.v1.placeholder(array.dtype, array.shape, name) for name, array in inputs.items()]
        fetches = [tf.identity(output) for output in tf.nest.flatten(function(*feeds))]
        session.run(tf.compat.v1.tables_initializer())
        expected = session.run(fetches, dict(zip(feeds, inputs.values())))
        converted = with_flex(tf.compat.v1.lite.TFLiteConverter.from_session(session, feeds, fetches)) if flex else None
    tf.compat.v1.enable_control_flow_v2()
    if converted:
        return converted, {str(index): as_array(value) for index, value in enumerate(expected)}
    outputs = {tensor.name: as_array(value) for tensor, value in zip(fetches, expected)}
    return graph.as_graph_def().SerializeToString(), outputs


def with_flex(converter: Any) -> bytes:
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    converter._experimental_lower_tensor_list_ops = False
    model: bytes = converter.convert()
    assert b"Flex" in model
    return model


def as_flex(function: Callable[..., Any], inputs: Arrays) -> tuple[bytes, Arrays]:
    concrete = trace(function, inputs)
    model = with_flex(tf.lite.TFLiteConverter.from_concrete_functions([concrete]))
    expected = concrete(*map(tf.constant, inputs.values()))
    return model, {str(index): as_array(value.numpy()) for index, value in enumerate(expected)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    writers: list[tuple[str, str, Any, Callable[[Any, Arrays], tuple[bytes, Arrays]]]] = [
        ("function", "pb", FUNCTIONS + applied.FUNCTIONS, partial(from_function, lowered=False)),
        ("lowered", "pb", FUNCTIONS, partial(from_function, lowered=True)),
        ("called", "pb", applied.FUNCTIONS, from_call),
        ("session", "pb", SESSIONS, from_session),
        ("flex", "tflite", FLEX + applied.FLEX, as_flex),
        ("flex", "tflite", applied.FLEX_SESSIONS, partial(from_session, flex=True)),
    ]
    for kind, suffix, cases, write in writers:
        for case in cases:
            name = f"{kind}_{case.__name__}"
            if not re.search(args.only, name):
                continue
            arrays, function = case(Inputs(args.seed))
            inputs = {f"input{index}": array for index, array in enumerate(arrays)}
            model, expected = write(function, inputs)
            folder = args.folder / name
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"model.{suffix}").write_bytes(model)
            np.savez(folder / "in.npz", **inputs)  # type: ignore[arg-type]
            np.savez(folder / "expected.npz", **expected)  # type: ignore[arg-type]
            if hasattr(case, "tolerance"):
                (folder / "tolerance").write_text(str(case.tolerance))


if __name__ == "__main__":
    main()
