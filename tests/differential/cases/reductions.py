"""Operators that combine, order or transform the elements along an axis."""

from __future__ import annotations

import math

import numpy as np
from builder import WORDS, Builder
from elements import BOOL, C64, F16, F32, F64, I32, I64, NARROW, Q8, Q16, QU8, QUANTIZED, REALS, STRING, Array, Type

from .registry import family


@family("SUM MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD", REALS, weight=2)
@family("REDUCE_ANY REDUCE_ALL", [BOOL], weight=2)
def reduce(b: Builder, op: str, kind: Type) -> None:
    shape = [b.size(3) for _ in range(b.between(1, 3))] if op == "REDUCE_PROD" else b.shape(1, 5, empty=0.02)
    axes = [b.between(-len(shape), len(shape) - 1) for _ in range(b.pick(0, 1, 1, 1, 2, 2, 3))]
    count = math.prod(shape[axis] for axis in {axis % len(shape) for axis in axes})
    given = b.ranged(kind, -2, 2)
    reach = {"SUM": 3 * math.sqrt(count + 1), "MEAN": 2, "REDUCE_PROD": 4}.get(op)
    result = b.ranged(kind, -reach, reach) if reach and b.flip(0.7) else given
    if kind == BOOL:
        x = b.drawn(kind, lambda: (b.rng.random(shape) < 0.7 / max(count, 1)) ^ (op == "REDUCE_ALL"))
    else:
        x = b.data(given, shape, -2, 2)
    b.apply(op, [x, b.setting(axes[0] if len(axes) == 1 and b.flip() else axes)], result, "Reducer", keepDims=b.flip())


@family("ARG_MAX ARG_MIN", [*REALS, BOOL])
def arg_extreme(b: Builder, op: str, kind: Type) -> None:
    shape, wide = b.shape(1), b.flip()
    axis = b.setting(np.full(b.pick((), (1,)), b.between(-len(shape), len(shape) - 1)), b.pick(I32, I64))
    table = op.title().replace("_", "")
    b.apply(op, [b.data(b.ranged(kind), shape, -4, 4), axis], I64 if wide else I32, table, outputType=4 if wide else 2)


@family("TOPK_V2", [*REALS, *NARROW])
def top_k(b: Builder, op: str, kind: Type) -> None:
    kind, shape, b.file.slack = b.ranged(kind), b.shape(1, 4), 0
    index = b.pick(I32, I32, NARROW[2])
    b.apply(op, [b.data(kind, shape, -9, 9), b.setting(b.between(1, shape[-1]), b.pick(I32, index))], [kind, index])


@family("CUMSUM", REALS)
def cumsum(b: Builder, op: str, kind: Type) -> None:
    kind, shape = b.ranged(kind), b.shape(1, 4)
    inputs = [b.data(kind, shape, -4, 4), b.setting(b.between(-len(shape), len(shape) - 1))]
    b.apply(op, inputs, kind, "Cumsum", exclusive=b.flip(), reverse=b.flip())


@family("SEGMENT_SUM", REALS)
def segment_sum(b: Builder, op: str, kind: Type) -> None:
    kind, shape = b.ranged(kind), b.shape(1, 4)
    ids = b.drawn(I32, lambda: np.cumsum([0, *b.rng.integers(0, 2, shape[0] - 1)]), constant=0.5)
    b.apply(op, [b.data(kind, shape, -4, 4), ids], kind)


@family(
    "UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN", [F32, F16, F64, I32, I64]
)
def unsorted_segments(b: Builder, op: str, kind: Type) -> None:
    shape, count, b.file.slack = [b.size(6) for _ in range(b.between(1, 3))], b.size(9), op.endswith(("SUM", "PROD"))
    ids = b.data(I32, shape[: b.between(1, len(shape))], -1, count - 1, constant=0.3)
    b.apply(op, [b.data(kind, shape, -2, 2), ids, b.setting(np.full(b.pick((), (1,)), count))], kind)


@family("SOFTMAX", [F32, F16, *QUANTIZED], weight=2)
def softmax(b: Builder, op: str, kind: Type) -> None:
    results = {
        Q8: [Q8.scaled(1 / 256, -128), Q16.scaled(1 / 65536, -32768)],
        QU8: [QU8.scaled(1 / 256)],
        Q16: [Q16.scaled(1 / 32768)],
    }
    x = b.data(b.ranged(kind, -6, 6), b.shape(1, 4), -6, 6)
    b.apply(op, [x], b.pick(*results.get(kind, [kind])), "Softmax", beta=b.pick(1, b.uniform(0.3, 2)))


@family("LOG_SOFTMAX", [F32, F16, *QUANTIZED])
def log_softmax(b: Builder, op: str, kind: Type) -> None:
    result = kind.scaled(16 / 256, kind.limits[1]) if kind.quantized else kind
    b.apply(op, [b.data(b.ranged(kind, -6, 6), b.shape(1, 4), -6, 6)], result)


@family("L2_NORMALIZATION", [F32, F16, Q8, QU8])
def l2_normalization(b: Builder, op: str, kind: Type) -> None:
    result = kind.scaled(1 / 128, 128 * (kind == QU8)) if kind.quantized else kind
    b.apply(op, [b.data(b.ranged(kind), b.shape(1, 4))], result, "L2Norm")


@family("LOCAL_RESPONSE_NORMALIZATION", [F32], weight=2)
def local_response_normalization(b: Builder, op: str, kind: Type) -> None:
    options = {"bias": b.uniform(0.5, 2), "alpha": b.uniform(0.01, 1), "beta": b.pick(0.5, 0.75, 1, b.uniform(0.2, 1))}
    b.apply(op, [b.data(kind, b.shape(4, 4))], kind, "LocalResponseNormalization", radius=b.between(0, 5), **options)


@family("RFFT2D", [F32], weight=3)
def rfft2d(b: Builder, op: str, kind: Type) -> None:
    lengths = [2 ** b.between(0, 5), 2 ** b.between(1, 7)]
    shape = b.shape(0, 1) + [b.pick(length, b.size(2 * length)) for length in lengths]
    b.apply(op, [b.data(kind, shape), b.setting(lengths)], C64)


@family("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", [F32], weight=3)
def non_max_suppression(b: Builder, op: str, kind: Type) -> None:
    count = b.size()
    inputs = [b.data(kind, [count, 4], 0, 1), b.data(kind, [count], 0, 1), b.setting(b.between(1, 20))]
    inputs += [b.setting(b.uniform(0.1, 0.8), kind), b.setting(b.uniform(0, 0.5), kind)]
    if op.endswith("4"):
        b.apply(op, inputs, [I32, I32])
    else:
        b.apply(op, [*inputs, b.setting(b.pick(0, b.uniform(0.1, 1)), kind)], [I32, kind, I32])


@family("LSH_PROJECTION", [F32, I32], weight=2)
def lsh_projection(b: Builder, op: str, kind: Type) -> None:
    shape = [b.size(9) for _ in range(b.between(1, 3))]
    inputs = [b.data(F32, [b.size(6), b.size(12)], -1, 1, constant=0.7), b.data(kind, shape)]
    inputs += [b.data(F32, shape[:1], 0, 1)] if b.flip() else []
    b.apply(op, inputs, I32, "LSHProjection", type=b.between(1, 2))


@family("SKIP_GRAM", [STRING], weight=3)
def skip_gram(b: Builder, op: str, kind: Type) -> None:
    def sentence() -> Array:
        return np.array(
            [b"".join(word + b.pick(b" ", b"  ", b"\t") for word in b.rng.choice(WORDS[1:], b.between(4, 9)))]
        )

    options = {"ngramSize": b.between(1, 3), "maxSkipSize": b.between(0, 2), "includeAllNgrams": b.flip()}
    b.apply(op, [b.drawn(kind, sentence)], kind, "SkipGram", **options)
