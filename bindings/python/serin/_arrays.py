"""The conversions that the native module leaves to NumPy. A dense array of numbers needs none."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InvalidValueError, TypeMismatchError


def dense(value: Any, wanted: np.dtype[Any] | None) -> NDArray[Any]:
    """An aligned row-major array in the machine's byte order. Only a value with no type of its own takes `wanted`."""
    array = np.asarray(value) if hasattr(value, "__array__") else _of_python_values(value, wanted)
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _of_python_values(value: Any, wanted: np.dtype[Any] | None) -> NDArray[Any]:
    # NumPy's own string types would drop the zeros at the end of a string.
    if wanted is not None and wanted.kind == "O":
        return np.array(value, object)
    array = np.asarray(value)
    if array.dtype.kind in "SU":
        return np.array(value, object)
    if wanted is None:
        return array
    if array.size == 0:
        return array.astype(wanted)
    is_convertible = array.dtype.kind in ("biufc" if wanted.kind == "c" else "biuf")
    if not is_convertible:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(wanted)
    is_lost = converted != array if wanted.kind in "biu" else np.isfinite(converted) != np.isfinite(array)
    if np.any(is_lost):
        raise InvalidValueError(f"{wanted} cannot hold {array[is_lost][0]}")
    return converted


def encoded(strings: NDArray[Any]) -> list[bytes]:
    """The elements in row-major order, with text as UTF-8."""
    return [_encoded(string) for string in strings.ravel().tolist()]


def _encoded(string: object) -> bytes:
    if isinstance(string, str):
        return string.encode()
    if isinstance(string, bytes):
        return string
    raise TypeMismatchError(f"an array of objects must hold str or bytes, and this one holds {type(string).__name__}")


def of_strings(strings: list[bytes], shape: Sequence[int]) -> NDArray[np.object_]:
    return np.array(strings, object).reshape(shape)


def packed(array: NDArray[Any], bits: int) -> bytes:
    """Bytes as numbers of fewer bits, several to a byte, the low bits first."""
    values = array.ravel()
    spare_bits = 8 - bits
    is_lost = values << spare_bits >> spare_bits != values
    if np.any(is_lost):
        raise InvalidValueError(f"{bits} bits cannot hold {values[is_lost][0]}")
    low_bits = np.unpackbits(values.view(np.uint8)[:, np.newaxis], axis=1, count=bits, bitorder="little")
    return np.packbits(low_bits, bitorder="little").tobytes()


def unpacked(data: bytes, bits: int, dtype: np.dtype[Any], shape: Sequence[int]) -> NDArray[Any]:
    """The reverse of `packed`."""
    spare_bits = 8 - bits
    to_top = np.arange(spare_bits, -1, -bits, dtype=np.uint8)
    at_top = np.frombuffer(data, np.uint8)[:, np.newaxis] << to_top
    # Shifting down in the element's own type restores its sign.
    values: NDArray[Any] = at_top.view(dtype) >> spare_bits
    return values.ravel()[: math.prod(shape)].reshape(shape)
