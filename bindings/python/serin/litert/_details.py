"""The dictionaries in which LiteRT describes tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._native import TensorInfo

Details = dict[str, Any]

_FREE = -1


def scalar_type(info: TensorInfo) -> Any:
    return np.bytes_ if info.element_type == "string" else info.dtype.type


def describe(info: TensorInfo, shape: tuple[int, ...]) -> Details:
    """For a tensor that has `shape` now."""
    declared = info.shape or ()
    # A file has a signature only for a shape with free dimensions. Any other follows the tensor.
    signature = [_FREE if size is None else size for size in declared] if None in declared else shape
    parameters = _quantization_parameters(info)
    is_uniform = len(parameters["scales"]) == 1
    return {
        "name": info.tensor_name,
        "index": info._number,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(signature, np.int32),
        "dtype": scalar_type(info),
        "quantization": (float(parameters["scales"][0]), int(parameters["zero_points"][0])) if is_uniform else (0.0, 0),
        "quantization_parameters": parameters,
        # Sparse weights are made dense as they are loaded.
        "sparsity_parameters": {},
    }


def _quantization_parameters(info: TensorInfo) -> Details:
    known = info.quantization
    return {
        "scales": known.scales if known else np.empty(0, np.float32),
        "zero_points": known.zero_points if known else np.empty(0, np.int32),
        "quantized_dimension": known.axis if known else 0,
        "block_size": known.block_size if known else 0,
    }
