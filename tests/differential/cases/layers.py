"""Convolutions, matrix products, pools and resizes."""

from __future__ import annotations

import math

import numpy as np
from builder import ABSENT, Builder, Shape
from elements import F16, F32, I2, I4, I8, I16, I32, I64, Q8, Q16, QU8, QUANTIZED, Type

from .elementwise import activation
from .indexing import blockwise, sparse
from .registry import family

ACTIVATIONS = [F32, F16, *QUANTIZED]


def weights(
    b: Builder, kind: Type, shape: Shape, fan_in: int, axis: int | None, constant: float = 1
) -> tuple[int, Type]:
    """Weights that keep a sum of `fan_in` products near the size of its inputs, with scales along `axis` or just one."""
    reach = math.sqrt(3 / fan_in)
    if not kind.is_integer:
        return b.data(kind, shape, -reach, reach, constant), kind
    if kind == QU8:
        kind = b.ranged(kind, -reach, reach)
        return b.data(kind, shape, constant=constant), kind
    most, channels = kind.limits[1], shape[axis] if axis is not None and b.flip(0.7) else 1
    plain, kind = kind, kind.scaled(b.rng.uniform(0.5, 1, channels) * reach / most, 0, axis or 0)
    draw = lambda: b.values(plain, shape, -most, most)
    return b.drawn(kind, draw, 1 if kind.packed_bits else constant), kind


def bias(b: Builder, given: Type, kernel: Type, count: int, absent: float = 0) -> int:
    if b.flip(absent):
        return ABSENT
    if not given.quantized:
        return b.data(given, [count], -1, 1, constant=0.9)
    scales = np.multiply(kernel.scales, given.scale)
    kind = b.pick(I64, I32) if given.dtype == "int16" else I32
    return b.constant(kind.scaled(scales), np.round(b.rng.uniform(-1, 1, count) / scales))


def linear(b: Builder, op: str, given: Type, stored: Type) -> None:
    """One of the four operators with weights, on activations of type `given`."""
    x_type, y_type, fused = b.ranged(given), b.ranged(given, -6, 6), activation(b)
    constant = 0.85 if given == stored or given.quantized else 1
    options: dict[str, object] = {"fusedActivationFunction": fused}
    if op == "FULLY_CONNECTED":
        depth, units, keep = b.size(200), b.size(), b.flip()
        depth += -depth % (8 // (stored.packed_bits or 8))
        shape = [b.size(20) for _ in range(b.between(1, 2))] + [depth]
        w, w_type = weights(b, stored, [units, depth], depth, 0, constant)
        inputs = [b.data(x_type, shape), w, bias(b, x_type, w_type, units, absent=0.3)]
        b.apply(op, inputs, y_type, "FullyConnected", keepNumDims=keep, asymmetricQuantizeInputs=b.flip(), **options)
        return
    window = b.pick([1, 1], [3, 3], [3, 3], [5, 5], [b.between(1, 4), b.between(1, 4)])
    strides = b.pick([1, 1], [2, 2], [b.between(1, 3), b.between(1, 3)])
    dilations = [b.between(1, 3), b.between(1, 3)] if op != "TRANSPOSE_CONV" and b.flip(0.2) else [1, 1]
    image = [(size - 1) * dilation + b.size(20) for size, dilation in zip(window, dilations)]
    batch, depth, units, area, is_valid = b.pick(1, 1, 2), b.size(40), b.size(40), math.prod(window), b.flip()
    options |= {"padding": int(is_valid), "strideH": strides[0], "strideW": strides[1]}
    if op == "TRANSPOSE_CONV":
        image = [b.size(9), b.size(9)]
        grown = [size * step + is_valid * max(taps - step, 0) for size, step, taps in zip(image, strides, window)]
        w, w_type = weights(b, stored, [units, *window, depth], area * depth, 0, constant)
        inputs = [b.setting([batch, *grown, units]), w, b.data(x_type, [batch, *image, depth])]
        [y] = b.apply(op, inputs + [bias(b, x_type, w_type, units)] * b.flip(), y_type, "TransposeConv", **options)
        b.declare(y, [batch, *grown, units])
        return
    options |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
    if op == "CONV_2D":
        groups, table = b.pick(1, 1, 1, 1, 2, 3), "Conv2D"
        units *= groups
        w, w_type = weights(b, stored, [units, *window, depth], area * depth, 0, constant)
        depth *= groups
    else:
        options["depthMultiplier"] = multiplier = b.pick(1, 1, 2, 3)
        units, table = depth * multiplier, "DepthwiseConv2D"
        w, w_type = weights(b, stored, [1, *window, units], area, 3, constant)
    inputs = [b.data(x_type, [batch, *image, depth]), w, bias(b, x_type, w_type, units)]
    [y] = b.apply(op, inputs, y_type, table, **options)
    # XNNPACK takes a convolution only if the file states the shape of its output.
    lost = [is_valid * (size - 1) * dilation for size, dilation in zip(window, dilations)]
    b.declare(y, [batch, *((size - less - 1) // step + 1 for size, less, step in zip(image, lost, strides)), units])


LINEAR = "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED"


@family(LINEAR, ACTIVATIONS, weight=4)
def uniform(b: Builder, op: str, kind: Type) -> None:
    linear(b, op, kind, I8 if kind in (Q8, Q16) else kind)


# LiteRT reads int2 filters as int8, and int4 ones too in a 16-bit depthwise convolution.
@family(LINEAR, [I8, I4], "hybrid", weight=3)
@family("FULLY_CONNECTED", [I2], "hybrid", weight=3)
def hybrid(b: Builder, op: str, kind: Type) -> None:
    linear(b, op, F32, kind)


@family(LINEAR, [Q8], "int4", weight=2)
@family("CONV_2D TRANSPOSE_CONV FULLY_CONNECTED", [Q16], "int4", weight=2)
def four_bits(b: Builder, op: str, kind: Type) -> None:
    linear(b, op, kind, I4)


@family("FULLY_CONNECTED", [Q8, Q16], "int2")
def two_bits(b: Builder, op: str, kind: Type) -> None:
    linear(b, op, kind, I2)


@family("FULLY_CONNECTED", [Q16], "int16")
def sixteen_bits(b: Builder, op: str, kind: Type) -> None:
    linear(b, op, kind, I16)


@family("FULLY_CONNECTED", [I4, I2], "blockwise")
def fully_connected_blockwise(b: Builder, op: str, kind: Type) -> None:
    units, blocks, block = b.size(), b.between(1, 4), b.pick(32, 64, 128)
    inputs = [
        b.data(F32, [b.size(9), blocks * block]),
        blockwise(b, kind, units, blocks, block),
        bias(b, F32, F32, units),
    ]
    b.apply(op, inputs, F32, "FullyConnected", asymmetricQuantizeInputs=True)


@family("FULLY_CONNECTED", [F32, Q8], "sparse")
def fully_connected_sparse(b: Builder, op: str, kind: Type) -> None:
    block, units = 16 if kind == Q8 else b.pick(1, 4), b.size()
    depth, x_type = block * b.between(2, 6), b.ranged(kind)
    w_type = I8.scaled(1 / 400) if kind == Q8 else kind
    w = sparse(b, w_type, b.values(w_type, [units, depth], -0.3, 0.3), {1: block} if block > 1 else {}, {1})
    inputs = [b.data(x_type, [b.size(9), depth]), w, bias(b, x_type, w_type, units)]
    b.apply(op, inputs, b.ranged(kind), "FullyConnected", fusedActivationFunction=activation(b))


@family("BATCH_MATMUL", ACTIVATIONS, weight=3)
@family("BATCH_MATMUL", [I8], "hybrid", weight=3)
def batch_matmul(b: Builder, op: str, kind: Type) -> None:
    rows, depth, columns, batch = b.size(), b.size(), b.size(), [b.size(3) for _ in range(b.between(0, 3))]
    flips, given = {"adjX": b.flip(), "adjY": b.flip()}, F32 if kind == I8 else kind
    left, right = (
        [b.pick(1, size, size) for size in batch[b.pick(0, b.between(0, len(batch))) :]] + sizes[:: -1 if flip else 1]
        for sizes, flip in zip([[rows, depth], [depth, columns]], flips.values())
    )
    y = weights(b, kind, right, depth, None)[0] if kind == I8 else b.data(b.ranged(kind, -1, 1), right, -1, 1, 0.4)
    result = b.ranged(given, -3 * math.sqrt(depth), 3 * math.sqrt(depth))
    if kind == Q8 and b.flip(0.2):
        result = I32
    b.apply(op, [b.data(b.ranged(given), left), y], result, "BatchMatMul", asymmetricQuantizeInputs=b.flip(), **flips)


@family("CONV_3D CONV_3D_TRANSPOSE", [F32], weight=4)
def conv_3d(b: Builder, op: str, kind: Type) -> None:
    window, strides, dilations = ([b.pick(*sizes) for _ in range(3)] for sizes in [(1, 2, 3), (1, 1, 2), (1, 1, 1, 2)])
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations)]
    batch, depth, units, is_valid = b.pick(1, 2), b.size(20), b.size(20), b.flip()
    large = [span + b.between(0, 4) for span in spans]
    small = [(size - is_valid * (span - 1) - 1) // step + 1 for size, span, step in zip(large, spans, strides)]
    options = {"padding": int(is_valid), "fusedActivationFunction": activation(b)}
    for letter, step, dilation in zip("DHW", strides, dilations):
        options |= {f"stride{letter}": step, f"dilation{letter}Factor": dilation}
    w, _ = weights(b, kind, [*window, depth, units], math.prod(window) * depth, None, 0.8)
    if op == "CONV_3D":
        inputs = [b.data(kind, [batch, *large, depth]), w]
    else:
        inputs, units = [b.setting([batch, *large, depth]), w, b.data(kind, [batch, *small, units])], depth
    b.apply(op, inputs + [bias(b, kind, kind, units)] * b.flip(), kind, "Conv3D", **options)


@family("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", ACTIVATIONS, weight=2)
def pool(b: Builder, op: str, kind: Type) -> None:
    kind, window = b.ranged(kind), [b.size(9), b.size(9)]
    shape = [b.pick(1, 2), *[size + b.pick(0, b.size(20)) for size in window], b.size()]
    options = {
        "filterHeight": window[0],
        "filterWidth": window[1],
        "strideH": b.between(1, 3),
        "strideW": b.between(1, 3),
    }
    b.apply(
        op,
        [b.data(kind, shape)],
        kind,
        "Pool2D",
        padding=b.pick(0, 1),
        fusedActivationFunction=activation(b),
        **options,
    )


@family("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", ACTIVATIONS, weight=2)
def resize(b: Builder, op: str, kind: Type) -> None:
    kind, shape = b.ranged(kind), [b.pick(1, 2), b.size(20), b.size(20), b.size(40)]
    size = b.pick([b.size(40), b.size(40)], [2 * shape[1], 2 * shape[2]])
    corners, centres = b.pick((False, False), (True, False), (False, True))
    table = op.title().replace("_", "")
    b.apply(op, [b.data(kind, shape), b.setting(size)], kind, table, alignCorners=corners, halfPixelCenters=centres)
