"""The StableHLO operators that LiteRT runs."""

from __future__ import annotations

import math

import numpy as np
from builder import Builder, Shape
from elements import BOOL, I8, I16, I32, I64, PLAIN, U32, U64, Type

from .movement import exact
from .registry import family


def scalar_body(b: Builder, op: str | None, kind: Type) -> int:
    """A subgraph that combines two scalars with `op`, or returns the second."""
    body = Builder(b.file)
    pair = [body.parameter(kind, []) for _ in range(2)]
    body.graph.outputs = body.node(op, pair, [body.tensor(kind, [])]) if op else pair[1:]
    return body.index


def subset(b: Builder, rank: int, count: int) -> list[int]:
    return sorted(map(int, b.rng.permutation(rank)[:count]))


def interleave(axes: list[int], chosen: Shape, others: Shape) -> list[int]:
    sizes = list(others)
    for axis, size in zip(axes, chosen):
        sizes.insert(axis, size)
    return sizes


@family("STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_AND", PLAIN)
def binary(b: Builder, op: str, kind: Type) -> None:
    shape = b.shape()
    b.apply(op, [b.data(kind, shape), b.data(kind, shape, constant=0.3)], kind)


@family("STABLEHLO_SHIFT_LEFT", [I8, I16, I32, I64, U32])
def shift_left(b: Builder, op: str, kind: Type) -> None:
    shape, bits = b.shape(), 8 * np.dtype(kind.dtype).itemsize
    b.apply(op, [b.data(kind, shape), b.data(kind, shape, 0, bits - 1)], kind)


@family("STABLEHLO_PAD", PLAIN)
def pad(b: Builder, op: str, kind: Type) -> None:
    shape = b.shape(1, 4)
    low, high = ([b.between(-((size - 1) // 3), 3) for size in shape] for _ in range(2))
    inputs, gaps = [b.data(exact(b, kind), shape), b.data(kind, [], constant=0.5)], [b.pick(0, 0, 1, 2) for _ in shape]
    b.apply(op, inputs, kind, "StablehloPad", edgePaddingLow=low, edgePaddingHigh=high, interiorPadding=gaps)


@family("STABLEHLO_GATHER STABLEHLO_SCATTER", PLAIN)
def windows(b: Builder, op: str, kind: Type) -> None:
    shape, count = [b.size(9) for _ in range(b.between(1, 4))], [b.size(4) for _ in range(b.between(1, 2))]
    rank, is_gather = len(shape), op == "STABLEHLO_GATHER"
    collapsed = subset(b, rank, b.between(0, rank))
    corner = [int(axis) for axis in b.rng.permutation(rank)[: b.between(1, rank)]]
    sizes = [1 if axis in collapsed else b.between(1, size) for axis, size in enumerate(shape)]
    window = [size for axis, size in enumerate(sizes) if axis not in collapsed]
    axes = subset(b, len(count) + len(window), len(window))
    vector_axis = b.between(0, len(count))
    corners = b.data(b.pick(I32, I64), interleave([vector_axis], [len(corner)], count), -1, max(shape) - 1)
    boxes, x = interleave(axes, window, count), b.data(kind, shape, -3, 3)
    if is_gather:
        options = {"offsetDims": axes, "collapsedSliceDims": collapsed, "startIndexMap": corner, "sliceSizes": sizes}
        [y] = b.apply(op, [x, corners], exact(b, kind), "StablehloGather", indexVectorDim=vector_axis, **options)
        b.declare(y, boxes)
    else:
        combine = b.pick(None, "STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM")
        options = {"updateWindowDims": axes, "insertedWindowDims": collapsed, "scatterDimsToOperandDims": corner}
        numbers = {"indexVectorDim": vector_axis, "updateComputationSubgraphIndex": scalar_body(b, combine, kind)}
        b.apply(op, [x, corners, b.data(kind, boxes, -3, 3)], kind, "StablehloScatter", **options, **numbers)


@family("REDUCE_WINDOW STABLEHLO_REDUCE_WINDOW", PLAIN)
def reduce_window(b: Builder, op: str, kind: Type) -> None:
    window = [b.between(1, 3) for _ in range(b.between(1, 4))]
    steps, dilations, spacings = ([b.pick(1, 1, 2) for _ in window] for _ in range(3))
    shape = [size * dilation + b.between(1, 5) for size, dilation in zip(window, dilations)]
    inputs = [b.data(kind, shape, -2, 2), b.data(kind, [], -2, 2, constant=0.5)]
    function = b.between(5, 6) if kind == BOOL else b.pick(1, 3, 4, 2 if math.prod(window) < 20 else 1)
    if op == "REDUCE_WINDOW":
        inputs += [b.constant(I64, values) for values in (window, steps, dilations)]
        b.apply(op, inputs, kind, "ReduceWindow", reduceFunction=function)
        return
    names = [
        "STABLEHLO_ADD",
        "STABLEHLO_MULTIPLY",
        "STABLEHLO_MINIMUM",
        "STABLEHLO_MAXIMUM",
        "LOGICAL_AND",
        "LOGICAL_OR",
    ]
    options = {
        "windowDimensions": window,
        "windowStrides": steps,
        "windowDilations": dilations,
        "baseDilations": spacings,
    }
    padding, body = [b.between(-1, 2) for _ in window * 2], scalar_body(b, names[function - 1], kind)
    b.apply(op, inputs, kind, "StablehloReduceWindow", padding=padding, bodySubgraphIndex=body, **options)


@family("STABLEHLO_RNG_BIT_GENERATOR", [I32, U32, I64, U64])
def rng_bit_generator(b: Builder, op: str, kind: Type) -> None:
    algorithm = b.between(0, 2)
    words = 2 if algorithm == 2 else b.between(2, 3)
    state, bits = b.apply(op, [b.data(U64, [words])], [U64, kind], "StablehloRngBitGenerator", algorithm=algorithm)
    b.declare(state, [words])
    b.declare(bits, b.shape())
