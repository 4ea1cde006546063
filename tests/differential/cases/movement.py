"""Operators that rearrange elements, which must come out exact."""

from __future__ import annotations

import math

import numpy as np
from builder import Builder
from elements import EVERY, F32, I32, I64, PLAIN, QU8, QUANTIZED, Type

from .registry import family

EMPTY = 0.04
# LiteRT takes any other type for float32 in a diagonal.
DIAGONAL = (F32, *QUANTIZED, I32, I64)


def exact(b: Builder, kind: Type) -> Type:
    b.file.slack = 0
    return b.ranged(kind)


def source(b: Builder, kind: Type, least_rank: int = 1, most_rank: int = 5) -> tuple[Type, list[int], int]:
    """A type, a shape and an input that has them."""
    kind, shape = exact(b, kind), b.shape(least_rank, most_rank, EMPTY)
    return kind, shape, b.data(kind, shape)


@family("RESHAPE", EVERY)
def reshape(b: Builder, op: str, kind: Type) -> None:
    kind, shape, x = source(b, kind, 0)
    cut = b.between(0, len(shape))
    new = b.pick([math.prod(shape[:cut]), math.prod(shape[cut:])], [*shape[::-1], 1], shape)
    if new and 0 not in new and b.flip():
        new = [-1, *new[1:]]
    if b.flip(0.7):
        b.apply(op, [x, b.setting(new)], kind)
    else:
        b.apply(op, [x], kind, "Reshape", newShape=new)


@family("SQUEEZE", EVERY)
def squeeze(b: Builder, op: str, kind: Type) -> None:
    kind, shape = exact(b, kind), [b.pick(1, size) for size in b.shape()]
    axes = [b.signed(axis, len(shape)) for axis, size in enumerate(shape) if size == 1 and b.flip()]
    b.apply(op, [b.data(kind, shape)], kind, "Squeeze", squeezeDims=axes)


@family("EXPAND_DIMS", EVERY)
def expand_dims(b: Builder, op: str, kind: Type) -> None:
    kind, shape, x = source(b, kind, 0)
    axis = b.between(-len(shape) - 1, len(shape))
    b.apply(op, [x, b.setting(np.full(b.pick((), (1,)), axis), b.pick(I32, I64))], kind)


@family("BITCAST", [kind for kind in PLAIN if kind.is_native and kind.dtype != "bool"])
def bitcast(b: Builder, op: str, kind: Type) -> None:
    to = b.pick(*[other for other in PLAIN if other.is_integer])
    ratio = np.dtype(to.dtype).itemsize // np.dtype(kind.dtype).itemsize
    b.apply(op, [b.data(kind, b.shape(0, 3) + [ratio] * (ratio > 1))], to)


@family("SHAPE RANK", EVERY)
def measure(b: Builder, op: str, kind: Type) -> None:
    _, _, x = source(b, kind, 0)
    if op == "RANK":
        b.apply(op, [x], I32)
    else:
        wide = b.flip()
        b.apply(op, [x], I64 if wide else I32, "Shape", outType=4 if wide else 2)


@family("BROADCAST_ARGS", [I32, I64])
def broadcast_args(b: Builder, op: str, kind: Type) -> None:
    shape = b.shape(1)
    shapes = [[b.pick(1, size) for size in shape[b.between(0, len(shape) - 1) :]] for _ in range(2)]
    b.apply(op, [b.setting(sizes, kind) for sizes in shapes], kind)


@family("CONCATENATION", EVERY)
def concatenation(b: Builder, op: str, kind: Type) -> None:
    joined, shape = exact(b, kind), b.shape(1, 5, EMPTY)
    axis, parts = b.between(0, len(shape) - 1), []
    for index in range(b.between(1, 4)):
        part = joined
        if kind == QU8 and b.flip():
            part, b.file.slack = b.ranged(kind), 1
        shape[axis] = 0 if b.flip(EMPTY) else b.size(20)
        parts.append(b.data(part, list(shape), constant=0.2 * (index > 0)))
    b.apply(op, parts, joined, "Concatenation", axis=b.signed(axis, len(shape)))


@family("PACK", EVERY)
def pack(b: Builder, op: str, kind: Type) -> None:
    kind, shape, x = source(b, kind, 0, 4)
    parts = [x] + [b.data(kind, shape, constant=0.2) for _ in range(b.between(0, 4))]
    b.apply(op, parts, kind, "Pack", valuesCount=len(parts), axis=b.between(-len(shape) - 1, len(shape)))


@family("UNPACK SPLIT SPLIT_V", EVERY)
def split(b: Builder, op: str, kind: Type) -> None:
    kind, shape, count = exact(b, kind), b.shape(1), b.between(1, 4)
    axis = b.between(-len(shape), len(shape) - 1)
    sizes = {"UNPACK": [1] * count, "SPLIT": [b.size(20)] * count}.get(op) or [b.between(0, 9) for _ in range(count)]
    shape[axis] = sum(sizes)
    x, parts = b.data(kind, shape), [kind] * count
    if op == "UNPACK":
        b.apply(op, [x], parts, "Unpack", num=count, axis=axis)
    elif op == "SPLIT":
        b.apply(op, [b.setting(axis), x], parts, "Split", numSplits=count)
    else:
        if b.flip():
            sizes[b.between(0, count - 1)] = -1
        b.apply(op, [x, b.setting(sizes, b.pick(I32, I64)), b.setting(axis)], parts, "SplitV", numSplits=count)


@family("SLICE", EVERY)
def slice_(b: Builder, op: str, kind: Type) -> None:
    (kind, shape, x), index, to_end = source(b, kind), b.pick(I32, I64), b.flip(0.3)
    sizes = [b.pick(size, b.between(min(size, 1), size)) for size in shape]
    begin = b.drawn(index, lambda: [b.between(0, size - part) for size, part in zip(shape, sizes)], constant=0.5)
    b.apply(op, [x, begin, b.setting([-1 if to_end and b.flip() else size for size in sizes], index)], kind)


@family("STRIDED_SLICE", EVERY)
@family("STRIDED_SLICE", [F32], "more", weight=10)
def strided_slice(b: Builder, op: str, kind: Type) -> None:
    kind, shape = exact(b, kind), b.shape(1, 4)
    # The size of the dimension that each index takes from.
    indices: list[int | str] = list(shape)
    if b.flip(0.3):
        # LiteRT misreads an ellipsis that stands for no dimension.
        start = b.between(0, len(shape) - 1)
        indices[start : b.between(start + 1, len(shape))] = ["ellipsis"]
    elif b.flip(0.3):
        indices = indices[: b.between(1, len(shape))]
    if b.flip(0.3):
        indices.insert(b.between(0, len(indices)), "newAxis")
    masks = dict.fromkeys(["beginMask", "endMask", "ellipsisMask", "newAxisMask", "shrinkAxisMask"], 0)
    rows = []
    for bit, size in enumerate(indices):
        if isinstance(size, str):
            row, marks = (0, 0, 1), [size]
        elif b.flip(0.2):
            row, marks = (at := b.between(-size, size - 1), at + 1, 1), ["shrinkAxis"]
        else:
            step = b.pick(1, 1, 1, 2, 3, -1, -2)
            ends = sorted([b.between(0, size + 1), b.between(0, size + 1)], reverse=step < 0)
            row = (b.signed(ends[0], size), b.signed(ends[1], size), step)
            marks = [mark for mark in ("begin", "end") if b.flip(0.4)]
        rows.append(row)
        for mark in marks:
            masks[f"{mark}Mask"] |= 1 << bit
    b.apply(op, [b.data(kind, shape), *map(b.setting, np.transpose(rows))], kind, "StridedSlice", **masks)


@family("STRIDED_SLICE", [F32], "offset", weight=2)
def strided_slice_offset(b: Builder, op: str, kind: Type) -> None:
    kind, shape = exact(b, kind), b.shape(1, 4)
    lengths = [b.between(1, size) for size in shape]
    begin = b.drawn(I32, lambda: [b.between(0, size - part) for size, part in zip(shape, lengths)], constant=0.3)
    steps = b.constant(I32, [b.between(1, 3) for _ in shape])
    b.apply(op, [b.data(kind, shape), begin, b.constant(I32, lengths), steps], kind, "StridedSlice", offset=True)


@family("DYNAMIC_UPDATE_SLICE", EVERY)
def dynamic_update_slice(b: Builder, op: str, kind: Type) -> None:
    kind, shape = exact(b, kind), b.shape(1)
    update = b.data(kind, [b.pick(size, b.between(1, size)) for size in shape], constant=0.2)
    begin = b.drawn(b.pick(I32, I64), lambda: [b.between(-1, size) for size in shape], constant=0.2)
    b.apply(op, [b.data(kind, shape), update, begin], kind)


@family("TRANSPOSE", EVERY, weight=2)
def transpose(b: Builder, op: str, kind: Type) -> None:
    kind, shape, x = source(b, kind, 1, 6)
    b.apply(op, [x, b.setting([b.signed(int(axis), len(shape)) for axis in b.rng.permutation(len(shape))])], kind)


@family("PAD PADV2 MIRROR_PAD", EVERY)
def pad(b: Builder, op: str, kind: Type) -> None:
    kind, shape, symmetric = exact(b, kind), b.shape(1), b.flip()
    most = [min(3, size - (not symmetric)) if op == "MIRROR_PAD" else 3 for size in shape]
    paddings = [[b.pick(0, b.between(0, limit)) for _ in range(2)] for limit in most]
    inputs = [b.data(kind, shape), b.setting(paddings, b.pick(I32, I64))]
    if op == "MIRROR_PAD":
        b.apply(op, inputs, kind, "MirrorPad", mode=int(symmetric))
    else:
        b.apply(op, inputs + ([b.data(kind, [], constant=0.5)] if op == "PADV2" else []), kind)


# LiteRT takes int4, copies it as whole bytes and writes past the output, so it either crashes or gives any value.
@family("DILATE", [kind for kind in EVERY if not kind.packed_bits])
def dilate(b: Builder, op: str, kind: Type) -> None:
    kind, shape = exact(b, kind), b.shape(1, 4)
    steps = b.setting([b.between(1, 3) for _ in shape])
    b.apply(op, [b.data(kind, shape), steps, b.data(kind, [], constant=0.5)], kind)


@family("TILE", EVERY)
def tile(b: Builder, op: str, kind: Type) -> None:
    kind, shape, x = source(b, kind, 1, 4)
    b.apply(op, [x, b.setting([b.between(1, 3) for _ in shape], b.pick(I32, I64))], kind)


# LiteRT takes int4, and copies it as whole bytes.
@family("BROADCAST_TO", [kind for kind in EVERY if not kind.packed_bits])
def broadcast_to(b: Builder, op: str, kind: Type) -> None:
    kind, shape = exact(b, kind), b.shape(1, 6)
    x = b.data(kind, [b.pick(1, size) for size in shape[b.between(0, len(shape)) :]])
    b.apply(op, [x, b.setting(shape, b.pick(I32, I64))], kind)


@family("REVERSE_V2", EVERY)
def reverse(b: Builder, op: str, kind: Type) -> None:
    kind, shape, x = source(b, kind)
    first = b.between(0, len(shape) - 1)
    axes = [b.signed(axis, len(shape)) for axis in range(first, b.between(first + 1, len(shape)))]
    b.apply(op, [x, b.setting(axes)], kind)


@family("REVERSE_SEQUENCE", EVERY)
def reverse_sequence(b: Builder, op: str, kind: Type) -> None:
    kind, shape = exact(b, kind), b.shape(2)
    time, batch = map(int, b.rng.permutation(len(shape))[:2])
    lengths = b.data(b.pick(I32, I64), [shape[batch]], 0, shape[time], constant=0.3)
    b.apply(op, [b.data(kind, shape), lengths], kind, "ReverseSequence", seqDim=time, batchDim=batch)


@family("DEPTH_TO_SPACE SPACE_TO_DEPTH", EVERY)
def depth_and_space(b: Builder, op: str, kind: Type) -> None:
    kind, block = exact(b, kind), b.between(1, 4)
    factors = [1, 1, 1, block * block] if op == "DEPTH_TO_SPACE" else [1, block, block, 1]
    x = b.data(kind, [size * factor for size, factor in zip(b.shape(4, 4), factors)])
    b.apply(op, [x], kind, op.title().replace("_", ""), blockSize=block)


@family("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", EVERY)
def batch_and_space(b: Builder, op: str, kind: Type) -> None:
    kind, shape = exact(b, kind), b.shape(3, 4)
    blocks, margins = [b.between(1, 3) for _ in shape[1:-1]], []
    for axis, block in enumerate(blocks, 1):
        whole = shape[axis] * block
        before = b.between(0, min(4, whole - 1))
        margins.append([before, b.between(0, min(4, whole - 1 - before))])
        if op == "SPACE_TO_BATCH_ND":
            shape[axis] = whole - sum(margins[-1])
        else:
            shape[0] *= block
    b.apply(op, [b.data(kind, shape), b.setting(blocks), b.setting(margins)], kind)


@family("FILL", EVERY)
def fill(b: Builder, op: str, kind: Type) -> None:
    kind = exact(b, kind)
    b.apply(op, [b.setting(b.shape(0, 5, EMPTY), b.pick(I32, I64)), b.data(kind, [], constant=0.3)], kind)


@family("ZEROS_LIKE", EVERY)
@family("MATRIX_DIAG", DIAGONAL)
def from_one_input(b: Builder, op: str, kind: Type) -> None:
    kind, _, x = source(b, kind, 1, 3)
    b.apply(op, [x], kind)


@family("MATRIX_SET_DIAG", DIAGONAL)
def matrix_set_diag(b: Builder, op: str, kind: Type) -> None:
    kind, shape, x = source(b, kind, 2, 4)
    b.apply(op, [x, b.data(kind, [*shape[:-2], min(shape[-2:])], constant=0.3)], kind)


@family("RANGE", [F32, I32, I64], weight=2)
def range_(b: Builder, op: str, kind: Type) -> None:
    start, step = b.uniform(-50, 50), b.pick(-1, 1) * (b.between(1, 7) if kind.is_integer else b.uniform(0.05, 3))
    b.apply(op, [b.setting(value, kind) for value in (start, start + step * b.uniform(0, 60), step)], kind)
