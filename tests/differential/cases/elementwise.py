"""Operators that compute each element from those at its position."""

from __future__ import annotations

import numpy as np
from builder import Builder
from elements import (
    BOOL,
    C64,
    C128,
    EVERY,
    F16,
    F32,
    F64,
    FLOATS,
    I2,
    I4,
    I8,
    I16,
    I32,
    I64,
    NARROW,
    PLAIN,
    Q8,
    Q16,
    QU8,
    QUANTIZED,
    REALS,
    STRING,
    U4,
    U8,
    WIDE,
    Array,
    Type,
)

from .registry import family

# The range of an operator's inputs, and of its outputs.
UNARY = {
    "ABS": (-4, 4, 0, 4),
    "CEIL": (-9, 9, -9, 9),
    "COS": (-9, 9, -1, 1),
    "ELU": (-4, 4, -1, 4),
    "EXP": (-4, 3, 0, 20),
    "FLOOR": (-9, 9, -9, 9),
    "GELU": (-4, 4, -1, 4),
    "HARD_SWISH": (-5, 5, -1, 5),
    "LEAKY_RELU": (-4, 4, -2, 4),
    "LOG": (0.1, 9, -3, 3),
    "LOGISTIC": (-8, 8, 0, 1),
    "NEG": (-4, 4, -4, 4),
    "RELU": (-4, 4, 0, 4),
    "RELU6": (-4, 9, 0, 6),
    "RELU_0_TO_1": (-2, 2, 0, 1),
    "RELU_N1_TO_1": (-2, 2, -1, 1),
    "ROUND": (-9, 9, -9, 9),
    "RSQRT": (0.2, 9, 0, 3),
    "SIGN": (-4, 4, -1, 1),
    "SIN": (-9, 9, -1, 1),
    "SQRT": (0, 9, 0, 3),
    "SQUARE": (-4, 4, 0, 16),
    "TANH": (-4, 4, -1, 1),
}
# The scale and the zero point that LiteRT demands of an output.
FIXED = {
    "LOGISTIC": {Q8: (1 / 256, -128), QU8: (1 / 256, 0), Q16: (1 / 32768, 0)},
    "TANH": {Q8: (1 / 128, 0), QU8: (1 / 128, 128), Q16: (1 / 32768, 0)},
}


def broadcast_pair(b: Builder, most_rank: int = 5) -> tuple[list[int], list[int]]:
    shape = b.shape(0, most_rank, empty=0.02)

    def part() -> list[int]:
        return [b.pick(1, size, size) for size in shape[b.between(0, len(shape)) :]]

    return b.pick((shape, shape), (shape, part()), (part(), shape), (part(), part()))


def activation(b: Builder) -> int:
    return b.pick(0, 0, 1, 2, 3)


@family(" ".join(op for op in UNARY if op != "NEG"), REALS)
# LiteRT negates stored values, whatever their quantisation.
@family("NEG", [*FLOATS, *WIDE])
@family("ABS NEG SIGN", [I8, I16])
def unary(b: Builder, op: str, kind: Type) -> None:
    low, high, *results = UNARY[op]
    fixed = FIXED.get(op, {}).get(kind)
    x = b.data(b.ranged(kind, low, high), b.shape(empty=0.02), low, high)
    y = kind.scaled(*fixed) if fixed else b.ranged(kind, *results)
    if op == "GELU":
        b.apply(op, [x], y, "Gelu", approximate=b.flip())
    elif op == "LEAKY_RELU":
        b.apply(op, [x], y, "LeakyRelu", alpha=b.uniform(0.01, 1.5))
    else:
        b.apply(op, [x], y)


@family("LOGICAL_NOT", [BOOL])
@family("REAL IMAG COMPLEX_ABS", [C64, C128])
def projection(b: Builder, op: str, kind: Type) -> None:
    b.apply(op, [b.data(kind, b.shape())], {C64: F32, C128: F64}.get(kind, kind))


@family("FAKE_QUANT", [F32])
def fake_quant(b: Builder, op: str, kind: Type) -> None:
    options = {"min": b.uniform(-4, 0.5), "max": b.uniform(1, 4), "numBits": b.pick(4, 8, 16)}
    b.apply(op, [b.data(kind, b.shape())], kind, "FakeQuant", **options)


@family("ADD SUB MUL", [*REALS, I16, C64], weight=2)
@family("SQUARED_DIFFERENCE", REALS)
def arithmetic(b: Builder, op: str, kind: Type) -> None:
    reach = {"MUL": 12, "SQUARED_DIFFERENCE": 40}.get(op, 7)
    bound = 100 if kind.is_integer and not kind.quantized else 4
    left, right = broadcast_pair(b)
    inputs = [b.data(b.ranged(kind), left, -bound, bound), b.data(b.ranged(kind), right, -bound, bound, constant=0.3)]
    options: dict[str, object] = {"fusedActivationFunction": activation(b)}
    if kind.dtype == "uint32" and options["fusedActivationFunction"] == 2:
        # LiteRT takes the lower bound of -1 for an unsigned one.
        options["fusedActivationFunction"] = 0
    if op in ("ADD", "SUB"):
        options["potScaleInt16"] = False
    if op == "SQUARED_DIFFERENCE":
        b.apply(op, inputs, b.ranged(kind, 0, reach))
    else:
        b.apply(op, inputs[:: b.pick(1, -1)], b.ranged(kind, -reach, reach), op.title(), **options)


@family("DIV", REALS)
@family("FLOOR_DIV FLOOR_MOD", [*REALS, I8, I16])
def division(b: Builder, op: str, kind: Type) -> None:
    (left, right), whole = broadcast_pair(b), kind.is_integer and not kind.quantized
    by, bound = b.ranged(kind), 100 if whole else 4
    signs = [1] if kind.dtype.startswith("u") and whole else [1, -1]

    def divisors() -> Array:
        return by.stored(np.asarray(b.rng.uniform(1, 9 if whole else 2.5, right) * b.rng.choice(signs, right)))

    def dividends() -> Array:
        # LiteRT shifts by more than 31 bits where a quantised quotient is near zero.
        return of.stored(np.asarray(b.rng.uniform(0.25, bound, left) * b.rng.choice(signs, left)))

    of = b.ranged(kind)
    x = b.drawn(of, dividends) if kind.quantized else b.data(of, left, -bound, bound)
    inputs = [x, b.drawn(by, divisors, constant=0.3)]
    if op == "DIV":
        b.apply(op, inputs, b.ranged(kind), "Div", fusedActivationFunction=activation(b))
    else:
        b.apply(op, inputs, b.ranged(kind))


@family("POW", REALS)
def power(b: Builder, op: str, kind: Type) -> None:
    left, right = broadcast_pair(b)
    low = (-4, 0) if kind.is_integer else (0.1, -2)
    kind = b.ranged(kind)
    b.apply(op, [b.data(kind, left, low[0], 4), b.data(kind, right, low[1], 4, constant=0.3)], kind)


@family("ATAN2", REALS)
@family("ADD_N", REALS)
def same_shapes(b: Builder, op: str, kind: Type) -> None:
    kind, shape = b.ranged(kind), b.shape()
    b.apply(op, [b.data(kind, shape, -4, 4) for _ in range(2 if op == "ATAN2" else b.between(2, 5))], kind)


@family("MAXIMUM MINIMUM", [*REALS, *NARROW])
@family("LOGICAL_AND LOGICAL_OR", [BOOL])
@family("BITWISE_XOR", [*NARROW, *WIDE])
def exact_binary(b: Builder, op: str, kind: Type) -> None:
    kind, (left, right), b.file.slack = b.ranged(kind), broadcast_pair(b), 0
    b.apply(op, [b.data(kind, left), b.data(kind, right, constant=0.3)], kind)


@family("RIGHT_SHIFT", [*NARROW, *WIDE])
def right_shift(b: Builder, op: str, kind: Type) -> None:
    left, right = broadcast_pair(b, 4)
    b.apply(op, [b.data(kind, left), b.data(kind, right, -2, 8 * np.dtype(kind.dtype).itemsize + 2)], kind)


@family("PRELU", [F32, F16, *QUANTIZED], weight=2)
def prelu(b: Builder, op: str, kind: Type) -> None:
    shape = b.shape(1, 4)
    slopes = b.pick(shape[-1:], [b.pick(1, size) for size in shape[1:]], shape)
    alpha = b.data(b.ranged(Q8 if kind == Q16 else kind, -1, 1), slopes, -1, 1, constant=0.8)
    b.apply(op, [b.data(b.ranged(kind), shape), alpha], b.ranged(kind))


@family("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", [*REALS, BOOL, STRING])
def comparison(b: Builder, op: str, kind: Type) -> None:
    (left, right), shared = broadcast_pair(b, 4), b.ranged(kind)
    if kind == STRING:
        # A scalar string reaches LiteRT with its padding.
        left, right = left or [1], right or [1]
    # LiteRT compares 16-bit values as they are stored.
    other = b.ranged(kind) if kind != Q16 and b.flip(0.3) else shared
    # Few values, so that some are equal.
    pool = b.values(shared, [5])
    x = b.drawn(shared, lambda: b.rng.choice(pool, left))
    b.apply(op, [x, b.drawn(other, lambda: b.rng.choice(pool, right), constant=0.3)], BOOL)


@family("SELECT SELECT_V2", EVERY)
def select(b: Builder, op: str, kind: Type) -> None:
    kind, (left, right), b.file.slack = b.ranged(kind), broadcast_pair(b), 0
    if op == "SELECT":
        right, mask = left, b.pick(left, left[:1], [])
    else:
        mask = [b.pick(1, size) for size in np.broadcast_shapes(left, right)[b.pick(0, 1) :]]
    [y] = b.apply(op, [b.data(BOOL, mask), b.data(kind, left), b.data(kind, right, constant=0.3)], kind)
    # Where every input has one element, LiteRT keeps the declared shape.
    b.declare(y, left if op == "SELECT" else np.broadcast_shapes(mask, left, right))


@family("CAST", [*PLAIN, C64, I4, I2, U4], weight=4)
def cast(b: Builder, op: str, kind: Type) -> None:
    to, shape = b.pick(*PLAIN, C64, I4), b.shape()
    if kind.packed_bits:
        to = b.pick(F32, to)
    # A float outside an integer's range has no defined result.
    low, high = (max(to.limits[0], -100), min(to.limits[1], 100)) if to.is_integer else (-100, 100)
    wraps = kind.is_integer and to.is_integer and to.is_native
    x = b.data(kind, shape, None if wraps else low, high, constant=1 if kind.packed_bits else 0.1)
    b.file.slack = 0
    b.apply(op, [x], to)


def per_axis(b: Builder, kind: Type, shape: list[int]) -> Type:
    axis = b.between(0, len(shape) - 1)
    return kind.scaled(b.rng.uniform(4, 8, shape[axis]) / kind.limits[1], b.between(0, 1) * (kind != I16), axis)


@family("DEQUANTIZE", [*QUANTIZED, F16, I4, I2, U4], weight=2)
def dequantize(b: Builder, op: str, kind: Type) -> None:
    shape = b.shape(1)
    if kind.is_integer:
        kind = per_axis(b, I16 if kind == Q16 else kind, shape) if b.flip(0.3) else b.ranged(kind.scaled(1))
    b.apply(op, [b.data(kind, shape, constant=1 if kind.packed_bits else 0.3)], F32)


@family("QUANTIZE", [F32, *QUANTIZED, I32], weight=4)
def quantize(b: Builder, op: str, kind: Type) -> None:
    shape = b.shape(1)
    to = b.ranged(b.pick(*QUANTIZED))
    if kind == F32 and b.flip(0.3):
        to = per_axis(b, b.pick(I8, U8, I16), shape)
    elif kind == Q16 and b.flip(0.2):
        to = I32.scaled(b.uniform(1e-5, 1e-3))
    x = b.data(I32.scaled(b.uniform(1e-5, 1e-3)) if kind == I32 else b.ranged(kind), shape, -5, 5)
    b.apply(op, [x], to)


@family("BUCKETIZE", [F32, F64, I32, I64])
def bucketize(b: Builder, op: str, kind: Type) -> None:
    boundaries = np.sort(np.round(b.rng.uniform(-8, 8, b.size(20))) / 2)
    b.apply(op, [b.data(kind, b.shape(), -5, 5)], I32, "Bucketize", boundaries=list(boundaries))
