"""Small random networks, in which the optimiser finds nodes to fuse, fold and reorder."""

from __future__ import annotations

import math
from dataclasses import dataclass

from builder import Builder
from elements import F32, I8, I32, Q8, Type

from .elementwise import activation
from .layers import bias, weights
from .registry import family


@dataclass(frozen=True)
class Image:
    """A tensor of four dimensions."""

    number: int
    kind: Type
    shape: tuple[int, ...]
    channel_axis: int


class Network:
    def __init__(self, b: Builder, kind: Type) -> None:
        self.b, self.kind = b, kind
        shape = (b.pick(1, 1, 2), b.between(3, 12), b.between(3, 12), b.size(24))
        given = b.ranged(kind, -2, 2)
        self.images = [Image(b.data(given, shape, -2, 2), given, shape, 3)]

    def add(self, op: str, inputs: list[int], like: Image, table: str = "", /, **options: object) -> Image:
        [number] = self.b.node(op, inputs, [self.b.tensor(like.kind, like.shape)], table, **options)
        return Image(number, like.kind, like.shape, like.channel_axis)

    def computed(self, x: Image, shape: tuple[int, ...] | None = None) -> Image:
        """What a result of `x` looks like, with a quantisation of its own."""
        return Image(-1, self.b.ranged(self.kind), shape or x.shape, x.channel_axis)

    def with_channels_at(self, x: Image, axis: int) -> Image:
        if x.channel_axis == axis:
            return x
        order = [0, 3, 1, 2] if axis == 1 else [0, 2, 3, 1]
        like = Image(-1, x.kind, tuple(x.shape[at] for at in order), axis)
        return self.add("TRANSPOSE", [x.number, self.b.constant(I32, order)], like)

    def convolve(self, given: Image) -> Image:
        b, x = self.b, self.with_channels_at(given, 3)
        batch, height, width, depth = x.shape
        size, stride, is_depthwise = b.pick(1, 3), b.pick(1, 1, 1, 2), b.flip(0.35)
        is_valid = min(height, width) >= size and b.flip(0.3)
        units = depth if is_depthwise or b.flip() else b.size(24)
        stored = I8 if self.kind.quantized else F32
        if is_depthwise:
            w, w_type = weights(b, stored, [1, size, size, depth], size * size, 3)
        else:
            w, w_type = weights(b, stored, [units, size, size, depth], size * size * depth, 0)
        sizes = [(side - is_valid * (size - 1) - 1) // stride + 1 for side in (height, width)]
        op, table = ("DEPTHWISE_CONV_2D", "DepthwiseConv2D") if is_depthwise else ("CONV_2D", "Conv2D")
        options = {"padding": int(is_valid), "strideH": stride, "strideW": stride}
        options |= {"fusedActivationFunction": activation(b)} | ({"depthMultiplier": 1} if is_depthwise else {})
        inputs, like = [x.number, w, bias(b, x.kind, w_type, units)], self.computed(x, (batch, *sizes, units))
        return self.with_channels_at(self.add(op, inputs, like, table, **options), given.channel_axis)

    def activate(self, x: Image) -> Image:
        op = self.b.pick("RELU", "RELU6", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "swish", "ABS")
        if op == "LEAKY_RELU":
            return self.add(op, [x.number], self.computed(x), "LeakyRelu", alpha=0.2)
        if op not in ("LOGISTIC", "swish"):
            return self.add(op, [x.number], self.computed(x))
        kind = self.kind.scaled(1 / 256, -128) if self.kind.quantized else F32
        gate = self.add("LOGISTIC", [x.number], Image(-1, kind, x.shape, x.channel_axis))
        return self.add("MUL", [x.number, gate.number], self.computed(x), "Mul") if op == "swish" else gate

    def combine(self, x: Image) -> Image:
        """With a constant for each channel, the mean of each channel, or an earlier image."""
        b, op = self.b, self.b.pick("ADD", "ADD", "MUL", "SUB")
        earlier = [image for image in self.images if (image.shape, image.channel_axis) == (x.shape, x.channel_axis)]
        per_channel = [size if axis == x.channel_axis else 1 for axis, size in enumerate(x.shape)]
        if b.flip(0.4):
            shape = b.pick(per_channel, per_channel[x.channel_axis :], [])
            other = b.data(b.ranged(self.kind, -1, 1), shape, -1, 1, constant=1)
        elif b.flip(0.2):
            axes = b.constant(I32, [axis for axis in (1, 2, 3) if axis != x.channel_axis])
            like = self.computed(x, (x.shape[0], *per_channel[1:]))
            other = self.add("MEAN", [x.number, axes], like, "Reducer", keepDims=True).number
        else:
            other = b.pick(*earlier).number
        inputs = [x.number, other][:: b.pick(1, -1)]
        return self.add(op, inputs, self.computed(x), op.title(), fusedActivationFunction=activation(b))

    def rearrange(self, x: Image) -> Image:
        b, op, shape = self.b, self.b.pick("PAD", "PAD", "SLICE", "CONCATENATION", "TRANSPOSE"), list(x.shape)
        inputs, options = [x.number], {}
        if op == "TRANSPOSE":
            return self.with_channels_at(x, 4 - x.channel_axis)
        if op == "PAD":
            spatial = b.flip(0.8)
            padded = [axis > 0 and spatial == (axis != x.channel_axis) for axis in range(4)]
            margins = [[b.between(0, 2) * is_padded for _ in range(2)] for is_padded in padded]
            inputs, shape = [*inputs, b.constant(I32, margins)], [size + sum(by) for size, by in zip(shape, margins)]
        elif op == "SLICE":
            begin = [b.pick(0, 0, size // 2) for size in shape]
            shape = [size - start for size, start in zip(shape, begin)]
            inputs += [b.constant(I32, begin), b.constant(I32, shape)]
        else:
            inputs, options["axis"] = inputs * 2, x.channel_axis
            shape[x.channel_axis] *= 2
        like = Image(-1, x.kind, tuple(shape), x.channel_axis)
        return self.add(op, inputs, like, "Concatenation" if options else "", **options)

    def classify(self, x: Image) -> None:
        b, depth, units = self.b, math.prod(x.shape[1:]), self.b.size(20)
        flat = b.node("RESHAPE", [x.number, b.constant(I32, [-1, depth])], [b.tensor(x.kind, [x.shape[0], depth])])
        w, w_type = weights(b, I8 if self.kind.quantized else F32, [units, depth], depth, None)
        b.apply("FULLY_CONNECTED", [*flat, w, bias(b, x.kind, w_type, units)], b.ranged(self.kind), "FullyConnected")


@family("CONV_2D", [F32, Q8], "network", weight=30)
def network(b: Builder, _: str, kind: Type) -> None:
    # Rounding adds up from layer to layer.
    net, b.file.slack = Network(b, kind), 6
    x = net.with_channels_at(net.images[0], b.pick(1, 3))
    for _step in range(b.between(2, 6 if kind.quantized else 12)):
        net.images.append(x)
        x = b.pick(net.convolve, net.convolve, net.activate, net.combine, net.combine, net.rearrange)(x)
    if b.flip(0.3):
        net.classify(x)
    else:
        b.output(x.number, x.kind)
    if b.flip(0.3) and len(net.images) > 2:
        tapped = b.pick(*net.images[2:])
        b.output(tapped.number, tapped.kind)
