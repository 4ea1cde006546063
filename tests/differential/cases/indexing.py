"""Operators that read or write by index, and sparse constants."""

from __future__ import annotations

import itertools
import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from builder import Builder, Shape
from elements import EVERY, F16, F32, I2, I4, I8, I16, I32, I64, PLAIN, U8, Array, Type

from .movement import exact
from .registry import family


def places(b: Builder, count: Shape, sizes: Shape) -> Array:
    """Index tuples into `sizes`, in a tensor of shape `count`."""
    return b.rng.integers(0, sizes, (*count, len(sizes)))


def distinct_places(b: Builder, count: int, sizes: Shape) -> Array:
    """As `places`, and in row-major order."""
    return np.transpose(np.unravel_index(np.sort(b.rng.permutation(math.prod(sizes))[:count]), sizes))


@family("GATHER", EVERY)
def gather(b: Builder, op: str, kind: Type) -> None:
    kind, shape = exact(b, kind), b.shape(1, 1 if kind.dtype == "S" else 4)
    if kind.packed_bits:
        shape = [*shape, 2 * b.size(9)]
    axis = b.between(0, len(shape) - 1 - bool(kind.packed_bits))
    shared = b.pick(0, b.between(0, axis))
    picks = shape[:shared] + [b.size(9) for _ in range(b.between(0, 2))]
    indices = b.data(b.pick(I32, I64, I16), picks, 0, shape[axis] - 1, constant=0.3)
    b.apply(
        op,
        [b.data(kind, shape, constant=0.3), indices],
        kind,
        "Gather",
        axis=b.signed(axis, len(shape)),
        batchDims=shared,
    )


@family("GATHER_ND", EVERY)
def gather_nd(b: Builder, op: str, kind: Type) -> None:
    kind, shape, count = exact(b, kind), b.shape(1, 4), [b.size(9) for _ in range(b.between(0, 2))]
    depth = b.between(1, len(shape))
    indices = b.drawn(b.pick(I32, I64, I16), lambda: places(b, count, shape[:depth]), constant=0.3)
    b.apply(op, [b.data(kind, shape, constant=0.3), indices], kind)


@family("SCATTER_ND", PLAIN)
def scatter_nd(b: Builder, op: str, kind: Type) -> None:
    shape, count = b.shape(1, 4), [b.size(9) for _ in range(b.between(1, 2))]
    depth = b.between(1, len(shape))
    indices = b.drawn(I32, lambda: places(b, count, shape[:depth]), constant=0.3)
    b.apply(op, [indices, b.data(kind, count + shape[depth:], -9, 9), b.setting(shape)], kind)


@family("ONE_HOT", EVERY)
def one_hot(b: Builder, op: str, kind: Type) -> None:
    kind, shape, depth = exact(b, kind), b.shape(0, 3), b.size(20)
    inputs = [b.data(b.pick(I32, I64), shape, -1, depth), b.setting(depth)]
    inputs += [b.data(kind, [], constant=0.5) for _ in range(2)]
    b.apply(op, inputs, kind, "OneHot", axis=b.between(-1, len(shape)))


@family("SPARSE_TO_DENSE", EVERY)
def sparse_to_dense(b: Builder, op: str, kind: Type) -> None:
    kind, shape, index = exact(b, kind), b.shape(1, 4), b.pick(I32, I64)
    count = b.between(1, min(20, math.prod(shape)))
    layout = (count,) if len(shape) == 1 and b.flip() else (count, len(shape))
    indices = b.drawn(index, lambda: distinct_places(b, count, shape).reshape(layout))
    values = b.data(kind, b.pick([count], [count], []))
    b.apply(op, [indices, b.setting(shape, index), values, b.data(kind, [], constant=0.5)], kind, "SparseToDense")


@family("WHERE", PLAIN)
def where(b: Builder, op: str, kind: Type) -> None:
    shape = b.shape(1, 4)
    b.apply(op, [b.drawn(kind, lambda: b.values(kind, shape) * (b.rng.random(shape) < 0.4), constant=0.1)], I64)


@family("UNIQUE", PLAIN)
def unique(b: Builder, op: str, kind: Type) -> None:
    pool, count, wide = b.values(kind, [b.size()]), b.size(), b.flip()
    x = b.drawn(kind, lambda: b.rng.choice(pool, count))
    b.apply(op, [x], [exact(b, kind), I64 if wide else I32], "Unique", idxOutType=4 if wide else 2)


@family("HASHTABLE_LOOKUP", [kind for kind in EVERY if kind != I4])
def hashtable_lookup(b: Builder, op: str, kind: Type) -> None:
    kind, shape = exact(b, kind), b.shape(1, 1 if kind.dtype == "S" else 3)
    keys = b.constant(I32, np.sort(b.rng.permutation(2 * shape[0])[: shape[0]]) - 3)
    b.apply(op, [b.data(I32, [b.size()], -4, 2 * shape[0]), keys, b.data(kind, shape, constant=0.7)], [kind, U8])


@family("EMBEDDING_LOOKUP", [kind for kind in EVERY if kind.dtype != "S" and kind != I4])
def embedding_lookup(b: Builder, op: str, kind: Type) -> None:
    kind, shape = exact(b, kind), b.shape(2, 4)
    b.apply(op, [b.data(I32, [b.size()], 0, shape[0] - 1), b.data(kind, shape, constant=0.7)], kind)


@family("EMBEDDING_LOOKUP", [I8, U8, I4, I2], "hybrid")
def embedding_lookup_hybrid(b: Builder, op: str, kind: Type) -> None:
    shape = [*b.shape(1, 2), b.size() * 8 // (kind.packed_bits or 8)]
    table = b.constant(kind.scaled(b.rng.uniform(0.01, 0.1, b.pick(1, shape[0]))), b.values(kind, shape))
    b.apply(op, [b.data(I32, [b.size()], 0, shape[0] - 1), table], b.pick(F32, F16))


def blockwise(b: Builder, kind: Type, rows: int, blocks: int, block: int) -> int:
    """A constant matrix with a scale for each block of a row."""
    # XNNPACK rounds scales to bfloat16, which holds these exactly.
    scales = b.constant(F16, b.rng.integers(40, 200, (rows, blocks)) / 4096)
    number = b.constant(kind, b.values(kind, [rows, blocks * block]))
    b.graph.tensors[number].quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales, -1, block),
    )
    return number


@family("EMBEDDING_LOOKUP", [I4, I2], "blockwise")
def embedding_lookup_blockwise(b: Builder, op: str, kind: Type) -> None:
    table = blockwise(b, kind, rows := b.size(), b.between(1, 4), b.pick(8, 32, 128))
    b.apply(op, [b.data(I32, [b.size()], 0, rows - 1), table], b.pick(F32, F16))


@family("EMBEDDING_LOOKUP_SPARSE", [F32], weight=2)
def embedding_lookup_sparse(b: Builder, op: str, kind: Type) -> None:
    table, dense = b.shape(2, 3), [b.size(6) for _ in range(b.between(2, 3))]
    count = b.between(1, math.prod(dense))
    inputs = [b.data(I32, [count], 0, table[0] - 1), b.drawn(I32, lambda: distinct_places(b, count, dense))]
    inputs += [b.setting(dense), b.data(F32, [count], 0.1, 2), b.data(kind, table, constant=0.7)]
    b.apply(op, inputs, kind, "EmbeddingLookupSparse", combiner=b.between(0, 2))


def sparse(b: Builder, kind: Type, values: Array, blocks: dict[int, int], compressed: set[int]) -> int:
    """A constant with some axes cut into `blocks`, and some `compressed`. Most of its blocks are dropped."""
    outer = [size // blocks.get(axis, 1) for axis, size in enumerate(values.shape)]
    split = values.reshape([size for axis, count in enumerate(outer) for size in (count, blocks.get(axis, 1))])
    tiles = split.transpose([*range(0, split.ndim, 2), *range(1, split.ndim, 2)])
    present = b.rng.random(outer) < 0.4
    present.flat[b.between(0, present.size - 1)] = True
    width, vector = b.pick((1, schema.Int32VectorT), (2, schema.Uint16VectorT))
    levels, prefixes = [], [tuple[int, ...]()]
    for axis, count in enumerate(outer):
        kept = [
            [at for at in range(count) if axis not in compressed or present[(*above, at)].any()] for above in prefixes
        ]
        starts = [0, *itertools.accumulate(map(len, kept))]
        lists = (width, vector(starts), width, vector(list(itertools.chain(*kept))))
        levels.append(
            schema.DimensionMetadataT(1, 0, *lists) if axis in compressed else schema.DimensionMetadataT(0, count)
        )
        prefixes = [(*above, at) for above, row in zip(prefixes, kept) for at in row]
    levels += [schema.DimensionMetadataT(0, size) for size in blocks.values()]
    number = b.tensor(kind, values.shape, kind.encode(np.array([tiles[prefix] for prefix in prefixes])))
    b.graph.tensors[number].sparsity = schema.SparsityParametersT(list(range(len(levels))), list(blocks), levels)
    return number


@family("DENSIFY", [F32, F16, I8], weight=2)
def densify(b: Builder, op: str, kind: Type) -> None:
    shape = [b.size(6) for _ in range(b.between(2, 4))]
    blocks = {axis: b.between(2, 4) for axis in range(len(shape)) if b.flip(0.3)}
    values = b.values(kind, [size * blocks.get(axis, 1) for axis, size in enumerate(shape)])
    compressed = {len(shape) - 1, b.between(0, len(shape) - 1)}
    b.apply(op, [sparse(b, exact(b, kind), values, blocks, compressed)], kind)
