"""The arrays that both runtimes are given."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import Model, TensorInfo
from ..errors import Error
from .runtimes import Arrays, CompareError

_WORDS = b"a small bird sings in the morning"


def noise(model: Path) -> Arrays:
    random = np.random.default_rng(0)
    return [_noise(info, random) for info in _load(model).inputs]


def _noise(info: TensorInfo, random: np.random.Generator) -> NDArray[Any]:
    shape = info.initial_shape
    if info.element_type == "string":
        return np.full(shape, _WORDS)
    if info.dtype.kind not in "iub":
        return np.array(random.random(shape), info.dtype)
    if info.element_type in ("int8", "uint8") or (info.element_type == "int16" and info.quantization):
        bounds = np.iinfo(info.dtype)
        return np.array(random.integers(bounds.min, bounds.max, shape, endpoint=True), info.dtype)
    # Other integers are mostly indices, for which zero is the one safe value.
    return np.zeros(shape, info.dtype)


def from_file(model: Path, path: Path) -> Arrays:
    """A key is an input's name, its name in a signature, or its position."""
    try:
        with zipfile.ZipFile(path), np.load(path) as file:
            arrays: dict[str, NDArray[Any]] = dict(file)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise CompareError(f"cannot read {path} as an .npz file: {error}") from None
    loaded = _load(model)
    aliases = [info for signature in loaded.signatures.values() for info in signature.inputs]
    inputs = []
    for position, info in enumerate(loaded.inputs):
        names = [info.name, *(alias.name for alias in aliases if alias.tensor_name == info.tensor_name)]
        keys = [key for key in dict.fromkeys([*names, str(position), f"arr_{position}"]) if key in arrays]
        if len(keys) != 1:
            wanted = f"one array for input {position}, {info.name!r}"
            raise CompareError(f"{path} must have {wanted}, and its keys are {list(arrays)}")
        inputs.append(arrays[keys[0]])
    return inputs


def _load(model: Path) -> Model:
    try:
        return Model.from_file(model)
    except Error as error:
        raise CompareError(f"Serin cannot load it: {error}") from None
