"""Element types, with and without quantisation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Type:
    """A tensor's type. NumPy lacks bfloat16 and the packed integers, so `dtype` is then a wider one."""

    name: str
    schema_name: str
    dtype: str
    quantized: bool = False
    packed_bits: int = 0
    scales: tuple[float, ...] = ()
    zero_point: int = 0
    axis: int = 0

    @property
    def is_integer(self) -> bool:
        return np.dtype(self.dtype).kind in "iu"

    @property
    def is_native(self) -> bool:
        """Whether NumPy has the type, so that it can be a model's input or output."""
        return not self.packed_bits and self.schema_name != "BFLOAT16"

    @property
    def limits(self) -> tuple[int, int]:
        if self.packed_bits:
            low = 0 if self.dtype == "uint8" else -(1 << self.packed_bits - 1)
            return low, low + (1 << self.packed_bits) - 1
        return int(np.iinfo(self.dtype).min), int(np.iinfo(self.dtype).max)

    @property
    def scale(self) -> float:
        return self.scales[0]

    def scaled(self, scales: ArrayLike, zero_point: int = 0, axis: int = 0) -> Type:
        rounded = np.atleast_1d(np.asarray(scales, np.float32))
        return replace(self, quantized=True, scales=tuple(map(float, rounded)), zero_point=zero_point, axis=axis)

    def covering(self, low: float, high: float) -> Type:
        """This type, quantised to a range of real values if it is a quantised one."""
        if not self.quantized:
            return self
        (least, most), low, high = self.limits, min(low, 0), max(high, 0)
        if self.dtype == "int16":
            return self.scaled(max(-low, high) / most)
        scale = (high - low) / (most - least)
        return self.scaled(scale, least + round(-low / scale))

    def stored(self, real: Array) -> Array:
        """Real values in this type, which has at most one scale."""
        if self.is_integer and self.scales:
            real = np.clip(np.round(real / self.scale) + self.zero_point, *self.limits)
        return np.asarray(real).astype(self.dtype)

    def encode(self, values: Array) -> bytes:
        """The bytes of a constant."""
        flat = values.ravel()
        if self.schema_name == "STRING":
            offsets = 4 * (flat.size + 2) + np.cumsum([0, *map(len, flat)])
            return np.array([flat.size, *offsets], np.int32).tobytes() + b"".join(flat)
        if self.schema_name == "BFLOAT16":
            return (flat.view(np.uint32) >> 16).astype(np.uint16).tobytes()
        if self.packed_bits:
            bits = np.unpackbits(flat.view(np.uint8)[:, None], axis=1, count=self.packed_bits, bitorder="little")
            return np.packbits(bits.ravel(), bitorder="little").tobytes()
        return flat.tobytes()


def _plain(dtype: str) -> Type:
    return Type(dtype, dtype.upper(), dtype)


F16, F32, F64, C64, C128, BOOL = map(_plain, ["float16", "float32", "float64", "complex64", "complex128", "bool"])
I8, I16, I32, I64 = map(_plain, ["int8", "int16", "int32", "int64"])
U8, U16, U32, U64 = map(_plain, ["uint8", "uint16", "uint32", "uint64"])
BF16 = Type("bfloat16", "BFLOAT16", "float32")
I4, I2 = Type("int4", "INT4", "int8", packed_bits=4), Type("int2", "INT2", "int8", packed_bits=2)
U4 = Type("uint4", "UINT4", "uint8", packed_bits=4)
STRING, RESOURCE = Type("string", "STRING", "S"), Type("resource", "RESOURCE", "int32")
Q8, QU8, Q16 = (replace(plain, name=f"q{plain.name}", quantized=True) for plain in (I8, U8, I16))

FLOATS = (F32, F16, BF16, F64)
QUANTIZED = (Q8, QU8, Q16)
NARROW = (I8, U8, I16, U16)
WIDE = (I32, I64, U32, U64)
REALS = (*FLOATS, *QUANTIZED, *WIDE)
PLAIN = (*FLOATS, *NARROW, *WIDE, BOOL)
EVERY = (*REALS, U16, BOOL, C64, C128, STRING, I4)
