"""Writes small random graphs, with ONNX Runtime's outputs, as a corpus: make_cases.py FOLDER [SEED]

They cover what the standard's own cases leave out: constant weights, chains of layers that the passes rewrite, older
opsets, quantised graphs, and ONNX Runtime's own operators.
"""

from __future__ import annotations

import json
import sys
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"
# The largest difference, as a share of an output's peak.
TOLERANCE = 2e-4
FAMILIES = []


class Graph:
    def __init__(self, rng):
        self.rng, self.opset = rng, int(rng.choice([13, 17, 18, 21]))
        self.nodes, self.constants, self.inputs = [], [], {}
        # If results are rounded, the size of a step, by which two runtimes may differ.
        self.step = 0.0

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sizes(self, count, least, most):
        return self.rng.integers(least, most + 1, count).tolist()

    def floats(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def bytes(self, dtype, *shape):
        """Signed ones have seven bits, since ONNX Runtime's sums of eight saturate on some CPUs."""
        return self.rng.integers(*((-64, 64) if dtype == np.int8 else (0, 256)), shape).astype(dtype)

    def input(self, values):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.asarray(values)
        return name

    def name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        values = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, operator, *operands, outputs=1, **attributes):
        domain, _, operator = operator.rpartition(".")
        names = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        inputs = list(map(self.name, operands))
        self.nodes.append(helper.make_node(operator, inputs, names, domain=domain and MICROSOFT, **attributes))
        return names if outputs > 1 else names[0]

    def model(self, outputs):
        def declared(name, x):
            shape = [self.pick(size, size, f"{name}_{axis}") for axis, size in enumerate(x.shape)]
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)

        inputs = [declared(name, x) for name, x in self.inputs.items()]
        ends = [onnx.ValueInfoProto(name=name) for name in outputs]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        graph = helper.make_graph(self.nodes, "case", inputs, ends, self.constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()

    def run(self, outputs):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(self.model(outputs), options).run(None, self.inputs)

    def shape(self, name):
        return list(self.run([name])[0].shape)


def family(count):
    return lambda build: FAMILIES.append((build, count))


def window(g, axes, kernel, dilates=True):
    if g.pick(True, False, False):
        return {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID"), "strides": g.sizes(axes, 1, min(2, *kernel))}
    pads = [int(g.rng.integers(size)) for size in kernel * 2]
    return {"pads": pads, "strides": g.sizes(axes, 1, 3)} | ({"dilations": g.sizes(axes, 1, 2)} if dilates else {})


@family(60)
def convolution(g):
    axes, groups = g.pick(1, 2, 2, 3), g.pick(1, 1, 2, 5)
    kernel, (ins, outs) = g.sizes(axes, 1, 3), g.sizes(2, 1, 3)
    x = g.input(g.floats(g.pick(1, 2), groups * ins, *g.sizes(axes, 5, 8)))
    bias, options = g.pick(None, g.floats(groups * outs)), window(g, axes, kernel) | {"group": groups}
    if g.pick(True, False):
        return g("Conv", x, g.floats(groups * outs, ins, *kernel), bias, **options)
    if "pads" in options:
        options["output_padding"] = [int(g.rng.integers(stride)) for stride in options["strides"]]
    return g("ConvTranspose", x, g.floats(groups * ins, outs, *kernel), bias, **options)


@family(60)
def pool(g):
    g.opset, axes = 19, g.pick(1, 2, 2, 3)
    kernel = g.sizes(axes, 1, 3)
    options = window(g, axes, kernel) | {"kernel_shape": kernel}
    options["ceil_mode"] = g.pick(0, 1) if "pads" in options else 0
    x = g.input(g.floats(2, 3, *g.sizes(axes, 5, 9)))
    if g.pick(True, False):
        return g("MaxPool", x, **options)
    return g("AveragePool", x, count_include_pad=g.pick(0, 1), **options)


@family(60)
def resize(g):
    g.opset, mode = g.pick(11, 13, 19), g.pick("nearest", "linear", "cubic")
    options = {
        "mode": mode,
        "coordinate_transformation_mode": g.pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"),
        "nearest_mode": g.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    }
    x = g("Conv", g.input(g.floats(1, 2, *g.sizes(2, 3, 9))), g.floats(3, 2, 1, 1))
    nothing = np.float32([])
    if g.pick(True, False):
        return g("Resize", x, nothing, nothing, [1, 3, *g.sizes(2, 1, 14)], **options)
    return g("Resize", x, nothing, np.float32([1, 1, g.pick(0.5, 1, 2, 2.5), g.pick(0.75, 2, 3)]), **options)


def next_layer(g, x, earlier):
    """One of the steps that networks have between their convolutions."""
    shape = g.shape(x)
    batch, channels, *spatial = shape
    ones, rank = [1] * len(spatial), len(shape)
    alike = g.pick(*[other for other in earlier if earlier[other] == shape], x)
    axis = g.pick(1, 1, 2, -1)
    positive = np.abs(g.floats(channels)) + 0.5
    margins = [0, 0, *g.sizes(rank - 2, 0, min(1, min(spatial) - 1))]
    steps = [
        lambda: g("Conv", x, g.floats(4, channels, *[3] * len(spatial)), g.floats(4), pads=ones * 2),
        lambda: g("Conv", x, g.floats(channels, channels, *ones)),
        lambda: g("Conv", x, g.floats(channels, 1, *[3] * len(spatial)), pads=ones * 2, group=channels),
        lambda: g("BatchNormalization", x, *[g.floats(channels) for _ in range(3)], positive),
        lambda: g("InstanceNormalization", x, g.floats(channels), g.floats(channels), epsilon=0.1),
        lambda: g(g.pick("Relu", "Sigmoid", "Tanh", "HardSigmoid", "LeakyRelu", "Softplus"), x),
        lambda: g("Clip", x, -0.5, 2.0),
        lambda: g("PRelu", x, g.floats(channels, *ones)),
        lambda: g(g.pick("Add", "Mul", "Sub", "Max"), x, alike),
        lambda: g(g.pick("Add", "Mul"), x, g.floats(*[g.pick(1, size) for size in shape[g.pick(0, 1, 2) :]])),
        lambda: g("Add", g.input(g.floats(*shape[g.pick(0, 0, 1) :])), x),
        lambda: g("Mul", x, g("Sigmoid", g("GlobalAveragePool", x))),
        lambda: g("Concat", x, alike, axis=axis),
        lambda: g("Split", g("Concat", x, alike, axis=axis), [shape[axis] + 1, shape[axis] - 1], axis=axis, outputs=2)[
            0
        ],
        lambda: g("Slice", x, [-1], [-99], [axis], [g.pick(-1, -2)]),
        lambda: g("Pad", x, margins * 2, mode=g.pick("constant", "reflect", "edge")),
        lambda: g("MaxPool", x, kernel_shape=[3] * len(spatial), pads=ones * 2, strides=g.sizes(rank - 2, 1, 2)),
        lambda: g("Resize", x, None, np.float32([1, 1, *[2] * len(spatial)]), mode=g.pick("nearest", "linear")),
        lambda: g("Softmax", x, axis=axis),
        lambda: g("Sub", x, g("ReduceSum", x, [axis])),
        lambda: g("Where", g("Greater", x, 0.1), x, alike),
        lambda: g("Transpose", x, perm=[0, *(1 + g.rng.permutation(rank - 1)).tolist()]),
        lambda: g("Reshape", g("Reshape", x, [0, 0, -1]), g("Shape", x)),
        lambda: g("Reshape", g("MatMul", g("Flatten", x, axis=rank - 1), g.floats(shape[-1], shape[-1])), shape),
        lambda: g("Gather", x, [batch - 1, -1], axis=0),
    ]
    earlier[x] = shape
    return g.pick(*steps[:3], *steps)()


@family(200)
def network(g):
    spatial = g.sizes(g.pick(1, 2, 2), 3, 5)
    x = g("Conv", g.input(g.floats(g.pick(1, 2), 3, *spatial)), g.floats(4, 3, *[1] * len(spatial)))
    earlier = {}
    for _ in range(7):
        x = next_layer(g, x, earlier)
    return [x, g.pick(*earlier)][: g.pick(1, 1, 2)]


@family(40)
def recurrent(g):
    g.opset = g.pick(11, 14)
    operator, gates, states = g.pick(("LSTM", 4, 2), ("LSTM", 4, 2), ("GRU", 3, 1), ("RNN", 1, 1))
    direction, count = g.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    steps, batch, features, hidden = g.sizes(4, 1, 5)
    rows = gates * hidden
    operands = [g.floats(count, rows, features), g.floats(count, rows, hidden), g.pick(None, g.floats(count, 2 * rows))]
    x = g.input(g.floats(steps, batch, features))
    operands.append(g.input(np.int32(g.sizes(batch, 1, steps))) if g.pick(True, False, False) else None)
    operands += [g.input(g.floats(count, batch, hidden)) for _ in range(g.pick(0, states))]
    options = {"linear_before_reset": g.pick(0, 1)} if operator == "GRU" else {}
    return g(operator, x, *operands, outputs=1 + states, hidden_size=hidden, direction=direction, **options)


def scaling(g, dtype, scale=0.02):
    """A scale that makes ties rare, and a zero point."""
    return float(np.float32(scale * g.rng.uniform(0.9, 1.1))), dtype(g.rng.integers(-9, 9) + 128 * (dtype == np.uint8))


def weights_with_scales(g, shape, axis):
    dtype, count = g.pick(np.int8, np.int8, np.uint8), g.pick((), (shape[axis],))
    zero_points = np.full(count, 0 if dtype == np.int8 else g.pick(128, 120), dtype)
    return g.bytes(dtype, *shape), (np.abs(g.floats(*count)) / 200 + 0.001).astype(np.float32), zero_points


@family(120)
def quantize_pairs(g):
    dtype = g.pick(np.uint8, np.int8)
    shared = scaling(g, dtype)

    def rounded(x, own):
        return g("DequantizeLinear", g("QuantizeLinear", x, *own), *own)

    def weights(shape, axis):
        return g("DequantizeLinear", *weights_with_scales(g, shape, axis), axis=axis)

    x = rounded(g.input(g.floats(2, 4, 5, 6)), shared)
    other = rounded(g.input(g.floats(2, 4, 5, 6)), scaling(g, dtype))
    steps = [
        lambda: g("Conv", x, weights([3, 4, 3, 3], 0), g.floats(3), pads=[1] * 4),
        lambda: g("Relu", g("Conv", x, weights([6, 2, 1, 3], 0), group=2)),
        lambda: g("Conv", x, weights([8, 1, 3, 3], 0), group=4, strides=[2, 2]),
        lambda: g("Conv", g("Reshape", x, [0, 0, -1]), weights([3, 4, 3], 0)),
        lambda: g("ConvTranspose", x, weights([4, 3, 2, 2], 1), strides=[2, 2]),
        lambda: g("MatMul", x, weights([6, 3], 1)),
        lambda: g("Gemm", g("Flatten", x), weights([3, 120], 0), g.floats(3), transB=1),
        lambda: g("MatMul", x, g("Transpose", other, perm=[0, 1, 3, 2])),
        lambda: g(g.pick("Add", "Sub", "Mul"), x, other),
        lambda: g("Concat", x, other, axis=1),
        lambda: g(g.pick("MaxPool", "AveragePool"), x, kernel_shape=[3, 3], pads=[1] * 4),
        lambda: g(g.pick("GlobalAveragePool", "Sigmoid", "Softmax", "Relu"), x),
        lambda: g("Clip", x, -0.3, 0.5),
        lambda: g("Resize", x, None, np.float32([1, 1, 2, 2]), mode=g.pick("nearest", "linear")),
        lambda: g("Split", x, [1, 3], axis=1, outputs=2)[1],
        lambda: g("Gather", weights([7, 3], 0), g.input(np.int64([6, -1, 2]))),
    ]
    own = g.pick(shared, scaling(g, dtype, 0.03))
    g.step = own[0]
    return rounded(g.pick(*steps)(), own)


@family(60)
def quantized_operators(g):
    g.step, (a, b, result) = 1, [scaling(g, np.uint8) for _ in range(3)]
    x, other = [g.input(g.bytes(np.uint8, 2, 4, 5, 6)) for _ in range(2)]
    bias = np.int32(g.sizes(4, -999, 999))
    steps = [
        lambda: g("QLinearConv", x, *a, *weights_with_scales(g, [4, 2, 3, 3], 0), *result, bias, group=2, pads=[1] * 4),
        lambda: g("QLinearMatMul", x, *a, *weights_with_scales(g, [6, 3], 1), *result),
        lambda: g("ms.QGemm", g("Flatten", x), *a, *weights_with_scales(g, [4, 120], 0), bias, *result, transB=1),
        lambda: g(g.pick("ms.QLinearAdd", "ms.QLinearMul"), x, *a, other, *b, *result),
        lambda: g(g.pick("ms.QLinearSigmoid", "ms.QLinearLeakyRelu", "ms.QLinearGlobalAveragePool"), x, *a, *result),
        lambda: g("ms.QLinearAveragePool", x, *a, *result, kernel_shape=[2, 2]),
        lambda: g("ms.QLinearConcat", *result, x, *a, other, *b, axis=1),
        lambda: g("ms.QLinearSoftmax", x, *a, 1 / 256, np.uint8(0), axis=-1, opset=13),
    ]
    return g.pick(*steps)()


@family(40)
def dynamic_range(g):
    x = g.input(g.floats(2, 4, 5, 6))
    is_convolution = g.pick(True, False, False)
    weights, scales, zero_points = weights_with_scales(
        g, [6, 4, 3, 3] if is_convolution else [6, 3], 1 - is_convolution
    )
    if not is_convolution and g.pick(True, False, False):
        return g("ms.DynamicQuantizeMatMul", x, weights, scales, zero_points, g.floats(3))
    stored, scale, zero_point = g("DynamicQuantizeLinear", x, outputs=3)
    if is_convolution:
        sums = g("ConvInteger", stored, weights, zero_point, zero_points.flat[0], pads=[1] * 4)
        scales = scales.flat[0]
    else:
        sums = g("MatMulInteger", stored, weights, zero_point, zero_points)
    return g("Mul", g("Cast", sums, to=onnx.TensorProto.FLOAT), g("Mul", scale, scales))


@family(24)
def narrow_weights(g):
    bits, block, depth, channels = g.pick(4, 4, 8), g.pick(16, 32), g.pick(64, 96, 72), 5
    blocks = -(-depth // block)
    packed = g.bytes(np.uint8, channels, blocks, block * bits // 8)
    zero_points = g.pick(None, None, g.bytes(np.uint8, channels, -(-blocks * bits // 8)))
    scales, level = np.abs(g.floats(channels, blocks)) / 2**bits, g.pick(0, 4)
    # At this level each runtime rounds the input to bytes in its own way.
    g.step = 0.03 if level else 0
    options = {"K": depth, "N": channels, "bits": bits, "block_size": block, "accuracy_level": level}
    return g("ms.MatMulNBits", g.input(g.floats(1, g.pick(1, 7), depth)), packed, scales, zero_points, **options)


@family(24)
def narrow_tables(g):
    g.opset, dtype = 21, g.pick(onnx.TensorProto.INT4, onnx.TensorProto.UINT4, None)

    def numbers(rows, columns):
        if dtype is None:
            return g.bytes(np.uint8, rows, -(-columns // 2))
        return np.array(g.sizes((rows, columns), 0, 15)).astype(helper.tensor_dtype_to_np_dtype(dtype))

    table, scales, zero_points = numbers(6, 48), g.floats(6, 3), g.pick(None, numbers(6, 3))
    if dtype and g.pick(True, False):
        weights = g("DequantizeLinear", table, scales, zero_points, axis=1, block_size=16)
        return g("MatMul", g.input(g.floats(2, 6)), weights)
    return g("ms.GatherBlockQuantized", table, g.input(np.int64([[5, 0, -2]])), scales, zero_points, block_size=16)


@family(30)
def fused_layers(g):
    x, other, vector = g.input(g.floats(2, 3, 8)), g.input(g.floats(2, 3, 8)), lambda: g.floats(8)
    tokens = np.int32(g.sizes((2, 3), 0, 1))
    tables = [g.floats(4, 8) for _ in range(3)]
    steps = [
        lambda: g(g.pick("ms.Gelu", "ms.QuickGelu", "ms.FastGelu"), x),
        lambda: g(g.pick("ms.BiasGelu", "ms.FastGelu"), x, vector()),
        lambda: g("ms.SkipLayerNormalization", x, other, vector(), vector(), vector(), outputs=4)[::3],
        lambda: g("ms.SkipSimplifiedLayerNormalization", x, other, vector(), outputs=4)[::3],
        lambda: g("SimplifiedLayerNormalization", x, vector()),
        lambda: g("ms.FusedMatMul", x, other, transB=1, alpha=0.3),
        lambda: g(
            "ms.EmbedLayerNormalization", g.input(tokens), g.input(1 - tokens), *tables, vector(), vector(), outputs=2
        ),
        lambda: g("ms.RotaryEmbedding", x, g.pick([1], tokens.astype(np.int64)), g.floats(5, 2), g.floats(5, 2)),
    ]
    return g.pick(*steps)()


@family(40)
def attention(g):
    x, keys, values = [g.input(g.floats(2, 3, 32)) for _ in range(3)]
    mask = g.pick(None, np.int32([3, 2]), np.int32([[1, 1, 0], [1, 1, 1]]))
    mask = None if mask is None else g.input(mask)
    options = {"num_heads": 2, "unidirectional": g.pick(0, 1)}
    if g.pick(True, False, False):
        stored, scale, zero_point = g("DynamicQuantizeLinear", x, outputs=3)
        weights, scales, zero_points = weights_with_scales(g, [32, 96], 1)
        return g(
            "ms.QAttention", stored, weights, g.floats(96), scale, scales, mask, zero_point, zero_points, **options
        )
    if g.pick(True, False):
        return g("ms.Attention", x, g.floats(32, 96) / 4, g.floats(96), mask, **options)
    return g("ms.MultiHeadAttention", x, keys, values, g.pick(None, g.floats(96)), mask, **options)


@family(12)
def guarded_attention(g):
    """As PyTorch exports it. Some queries see no key."""
    queries, keys, values = [g.input(g.floats(2, 2, 5, 5)) for _ in range(3)]
    counts = np.tri(5, k=g.pick(0, -1, -2), dtype=bool)
    weights = g("Softmax", g("Add", g("MatMul", queries, keys), g("Where", g.input(counts), 0.0, -np.inf)))
    blended = g("MatMul", g("Where", g("IsNaN", weights), 0.0, weights), values)
    return [g("Reshape", g("Transpose", blended, perm=[0, 2, 1, 3]), [2, 5, 10]), weights][: g.pick(1, 2)]


@family(24)
def grouped_attention(g):
    (new, old), rotates = g.pick((4, 0), (1, 3), (3, 2)), g.pick(0, 1)
    operands = [g.input(g.floats(1, new, width)) for width in (64, 32, 32)]
    operands += [g.input(g.floats(1, 2, old, 16)) for _ in range(2)]
    operands += [g.input(np.int32([old + new - 1])), g.input(np.int32(old + new))]
    operands += [g.floats(8, 8), g.floats(8, 8)] * rotates
    options = {"do_rotary": rotates, "rotary_interleaved": g.pick(0, 1), "local_window_size": g.pick(-1, 2)}
    return g("ms.GroupQueryAttention", *operands, num_heads=4, kv_num_heads=2, outputs=3, **options)


@family(24)
def sequences(g):
    x, axis = g.input(g.floats(4, 4, 4)), g.pick(0, 1, -1)
    if g.pick(True, False):
        parts = g("SplitToSequence", x, g.pick(3, [1, 0, 3]), axis=axis)
        return g("ConcatFromSequence", g("SequenceInsert", parts, x, 1), axis=axis)
    parts = g("SplitToSequence", x, axis=axis, keepdims=g.pick(0, 1))
    return g("ConcatFromSequence", parts, axis=g.pick(0, 1, -1), new_axis=g.pick(0, 1))


@family(40)
def older_opsets(g):
    g.opset, x = g.pick(9, 10, 11, 12), g.input(g.floats(2, 3, 1, 4))
    is_old = g.opset < 11
    steps = [
        lambda: g(g.pick("Softmax", "LogSoftmax", "Hardmax"), x, axis=g.pick(0, 1, 3)),
        lambda: g("Unsqueeze", g("Squeeze", x, axes=[2]), axes=[0, 4]),
        lambda: g(g.pick("ReduceSum", "ReduceMean", "ReduceL2"), x, axes=[1, 3], keepdims=g.pick(0, 1)),
        lambda: g("Split", x, split=[1, 2], axis=1, outputs=2),
        lambda: g("Clip", x, min=0.1) if is_old else g("Clip", x, None, 0.1),
        lambda: g("Pad", x, pads=[0, 1] * 4, value=2.0) if is_old else g("Pad", x, [0, -1] * 4, 2.0),
        lambda: g("Slice", x, starts=[1], ends=[9], axes=[3]) if g.opset < 10 else g("Dropout", x),
    ]
    return g.pick(*steps)()


def main(folder, seed):
    manifest = {}
    for build, count in FAMILIES:
        for name in (f"{build.__name__}_{index}" for index in range(count)):
            g = Graph(np.random.default_rng([seed, zlib.crc32(name.encode())]))
            names = build(g)
            names = [names] if isinstance(names, str) else names
            outputs = g.run(names)
            (folder / name).mkdir(parents=True, exist_ok=True)
            (folder / name / "model.onnx").write_bytes(g.model(names))
            arrays = {f"in:{index}": x for index, x in enumerate(g.inputs.values())}
            np.savez(folder / name / "case.npz", **arrays, **{f"out:{index}": x for index, x in enumerate(outputs)})
            rounding = [TOLERANCE * float(np.abs(np.nan_to_num(x)).max(initial=0.01)) for x in outputs]
            uses = sorted({node.op_type for node in g.nodes})
            manifest[name] = {"model": "model.onnx", "uses": uses, "atol": [g.step + error for error in rounding]}
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=1))


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(3)
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0)
