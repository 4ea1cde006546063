"""Small TensorFlow programs. Each gives its inputs, and a function from them to its outputs."""

import numpy as np
import tensorflow as tf

raw, v1 = tf.raw_ops, tf.compat.v1


class Inputs:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def floats(self, *shape):
        return np.asarray(self.random.standard_normal(shape), np.float32)

    def units(self, *shape):
        return np.asarray(self.random.uniform(0.05, 0.95, shape), np.float32)

    def ints(self, low, high, *shape):
        return np.asarray(self.random.integers(low, high, shape), np.int32)


def unary(r):
    names = """Abs Acos Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Inv IsFinite IsInf IsNan Log
        Log1p Neg OnesLike Reciprocal Rint Round Rsqrt Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh ZerosLike"""
    activations = [tf.nn.relu, tf.nn.relu6, tf.nn.selu, tf.nn.softplus, tf.nn.softsign, tf.nn.leaky_relu, tf.nn.softmax]

    def function(x, y):
        plain = [getattr(raw, name)(**{"features" if name == "Elu" else "x": x}) for name in names.split()]
        fake = tf.quantization.fake_quant_with_min_max_vars(y, -1.1, 0.9, 6, True)
        return plain, [f(y * 4) for f in activations], tf.acosh(x + 1), fake, tf.clip_by_value(y, -0.3, x)

    return [r.units(3, 5), r.floats(3, 5)], function


def binary(r):
    names = "Add Sub Mul Div FloorDiv FloorMod Mod Maximum Minimum SquaredDifference Less GreaterEqual NotEqual"

    def function(x, y, i, j):
        both = [getattr(raw, name)(x=a, y=b) for name in names.split() for a, b in [(x, y), (i, j)]]
        bits = [tf.bitwise.bitwise_and(i, j), tf.bitwise.invert(i), tf.bitwise.left_shift(i, j)]
        return both, bits, tf.atan2(x, y), tf.pow(tf.abs(x), y), tf.math.xlogy(tf.floor(x), tf.abs(y))

    return [r.floats(2, 1, 4), r.floats(3, 4), r.ints(-9, 9, 6), r.ints(1, 5, 6)], function


def reductions(r):
    def function(x, i):
        kinds = [tf.reduce_sum, tf.reduce_mean, tf.reduce_prod, tf.reduce_max, tf.math.reduce_euclidean_norm]
        counts = [
            raw.Bincount(arr=i, size=4, weights=tf.zeros([0], tf.int32)),
            raw.DenseBincount(input=i, size=7, weights=x[0]),
            raw.DenseBincount(input=i, size=7, weights=tf.zeros([0]), binary_output=True),
        ]
        places = [tf.searchsorted(tf.sort(i), i, side) for side in ["left", "right"]]
        scans = [
            tf.math.cumprod(x, 1, True, True),
            tf.cumsum(tf.cast(i, tf.int64), -1),
            raw.LinSpace(start=x[0, 0, 0], stop=3.0, num=5),
        ]
        return [f(x, [0, -1]) for f in kinds], counts, places, scans, tf.argmax(x, 1), tf.math.top_k(x, 2)

    return [r.floats(2, 3, 4), r.ints(0, 6, 3, 4)], function


def movement(r):
    def function(x, i, axis):
        places = tf.stack([i % 2, i % 3], 1)
        return [
            raw.ConcatV2(values=[x, x * 2], axis=axis),
            raw.Concat(concat_dim=-1, values=[x, x]),
            raw.GatherV2(params=x, indices=i % 2, axis=axis),
            tf.gather(x, tf.reshape(i, [2, 3]) % 3, batch_dims=1),
            raw.Reverse(tensor=x, dims=[True, False, True]),
            tf.pad(x, [[0, 1], [2, 0], [1, 1]], constant_values=7),
            tf.scatter_nd(places, tf.ones([6, 4]), [2, 3, 4]),
            tf.tensor_scatter_nd_update(x, [[1, 2], [0, 0]], x[0, :2]),
            tf.linalg.band_part(x, 1, -1),
            tf.linalg.band_part(x, 0, 1),
            raw.ListDiff(x=i, y=i[:2]),
            raw.UniqueV2(x=i, axis=tf.zeros([0], tf.int64)),
            tf.shape_n([x, x[0]]),
            tf.broadcast_dynamic_shape(tf.shape(x), [3, 1]),
            tf.math.invert_permutation(tf.argsort(x[0, 0])),
            tf.ensure_shape(x, [None, 3, 4]),
            tf.reverse_sequence(x, [2, 3], 1),
            raw.SparseToDense(
                sparse_indices=[[0, 1], [1, 2]], output_shape=[2, 3], sparse_values=i[:2], default_value=9
            ),
        ]

    return [r.floats(2, 3, 4), r.ints(0, 5, 6), np.array(1, np.int32)], function


def convolutions(r):
    kernel, depthwise, cube, channel = r.floats(3, 2, 4, 6), r.floats(3, 3, 4, 2), r.floats(2, 2, 3, 4, 3), r.units(4)

    def function(x, volume):
        first = tf.transpose(x, [0, 3, 1, 2])
        return [
            tf.nn.conv2d(x, kernel, [2, 1], "SAME"),
            tf.nn.conv2d(x, kernel[:, :, :2], 1, "VALID", dilations=[2, 3]),
            tf.nn.conv2d(x, kernel, 1, [[0, 0], [1, 2], [0, 3], [0, 0]]),
            tf.nn.conv1d(x[:, 0], kernel[0], 2, "SAME"),
            tf.nn.depthwise_conv2d(x, depthwise, [1, 2, 2, 1], "SAME"),
            tf.nn.depthwise_conv2d(x, depthwise, [1, 1, 1, 1], "SAME", dilations=[2, 2]),
            tf.nn.conv2d_transpose(x, np.swapaxes(kernel, 2, 3), [2, 13, 16, 6], 2, "SAME"),
            tf.nn.conv2d_transpose(x, np.swapaxes(kernel, 2, 3), [2, 16, 16, 6], 2, "VALID"),
            tf.nn.conv3d(volume, cube, [1, 1, 2, 1, 1], "SAME"),
            tf.nn.max_pool3d(volume, 2, 1, "VALID"),
            tf.nn.avg_pool3d(volume, 3, 2, "SAME"),
            tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 1], [1, 0], [0, 0]]),
            tf.nn.max_pool_with_argmax(x, 3, 2, "SAME"),
            tf.nn.max_pool_with_argmax(x, 2, 2, "VALID", include_batch_in_index=True),
            tf.nn.dilation2d(x, depthwise[..., 0], [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1]),
            tf.nn.bias_add(first, channel, "NCHW"),
            v1.nn.fused_batch_norm(first, channel, channel, channel, channel, data_format="NCHW", is_training=False)[0],
            v1.nn.fused_batch_norm(x, channel, channel)[0],
            tf.nn.space_to_depth(x[:, :6], 2),
        ]

    return [r.floats(2, 7, 8, 4), r.floats(1, 4, 5, 4, 4)], function


def products(r):
    weights = r.floats(4, 2, 5)

    def function(x, y):
        rows = tf.boolean_mask(x[0], x[0, :, 0] > -9)
        return [
            tf.einsum("abc,cde->abde", x, weights),
            tf.einsum("...qd,...kd->...qk", x, y),
            tf.einsum("bij,bik->kj", x, x),
            tf.einsum("bii->b", x[..., :3]),
            tf.einsum("ij,kj->ki", rows, rows),
            tf.matmul(x, y, adjoint_b=True),
            tf.matmul(x[0], x[1], transpose_a=True),
            tf.matmul(tf.cast(x[0] * 5, tf.int32), tf.cast(y[0] * 5, tf.int32), transpose_b=True),
            tf.matmul(tf.cast(x[0], tf.float64), tf.cast(y[0], tf.float64), transpose_b=True),
        ]

    return [r.floats(2, 3, 4), r.floats(1, 5, 4)], function


def images(r):
    def function(x, boxes, maps):
        crops = [
            tf.image.crop_and_resize(x, boxes, [1, 0, 1], size, how, 0.5)
            for size, how in [([3, 4], "bilinear"), ([1, 5], "nearest")]
        ]
        warps = [
            raw.ImageProjectiveTransformV3(
                images=x, transforms=maps, output_shape=[6, 9], fill_value=2.0, interpolation=how, fill_mode=border
            )
            for how in ["NEAREST", "BILINEAR"]
            for border in ["CONSTANT", "REFLECT", "WRAP", "NEAREST"]
        ]
        bytes_ = tf.cast(tf.abs(x) * 50, tf.uint8)
        resized = [tf.image.resize(bytes_, [9, 4], how) for how in ["bilinear", "nearest"]]
        return crops, warps, resized, raw.ResizeNearestNeighbor(images=x, size=[11, 3], align_corners=True)

    maps = r.floats(2, 8) * np.array([2, 1, 4, 1, 2, 4, 0.01, 0.01], np.float32)
    return [r.floats(2, 5, 7, 3), r.units(3, 4) * np.float32(1.3) - np.float32(0.1), maps], function


def suppression(r):
    def function(boxes, scores):
        ties = tf.constant([[0, 0, 1, 2], [0, 0, 1, 1], [5, 5, 6, 6]], tf.float32)
        return [
            tf.image.non_max_suppression(ties, scores[:3], 2**30, 0.5),
            tf.image.non_max_suppression(boxes, scores, 9, 0.0),
            tf.image.non_max_suppression_with_scores(boxes, scores, 12, 0.3, 0.1, 0.0),
            raw.NonMaxSuppressionV5(
                boxes=boxes,
                scores=scores,
                max_output_size=25,
                iou_threshold=0.2,
                score_threshold=0.2,
                soft_nms_sigma=0.4,
            ),
        ]

    return [r.units(30, 4), r.units(30)], function


def fourier(r):
    def function(x, y):
        z = tf.complex(x, y)
        plain = [
            tf.signal.fft(z),
            tf.signal.ifft(z),
            tf.signal.fft(z[:, :8]),
            tf.abs(z),
            tf.math.imag(z),
            tf.math.real(z),
        ]
        real = [tf.signal.rfft(x, [length]) for length in [7, 8, 20]] + [
            tf.signal.irfft(z, [length]) for length in [16, 21]
        ]
        return plain, real, tf.abs(tf.signal.stft(tf.reshape(x, [-1]), 16, 4))

    return [r.floats(19, 12), r.floats(12)], function


def sparse(r):
    def function(x, i):
        positions = tf.cast(tf.stack([i % 4 * 2, tf.range(6)], 1), tf.int64)
        picked = {"data": x, "indices": i % 5, "segment_ids": [0, 0, 2, 2, 2, 3]}
        return [
            raw.SparseFillEmptyRows(indices=positions, values=i, dense_shape=[8, 6], default_value=-1),
            raw.SparseReshape(input_indices=positions, input_shape=[8, 6], new_shape=[2, -1, 3]),
            [f(**picked) for f in [raw.SparseSegmentSum, raw.SparseSegmentMean, raw.SparseSegmentSqrtN]],
            tf.math.segment_mean(x, [0, 0, 1, 3, 3]),
            tf.math.unsorted_segment_sum(x, i[:5] % 3, 4),
        ]

    return [r.floats(5, 3), r.ints(0, 9, 6)], function


def ragged(r):
    def function(x, i):
        inner = tf.RaggedTensor.from_row_splits(x, tf.constant([0, 2, 2, 3, 7], tf.int64), validate=False)
        nested = tf.RaggedTensor.from_row_splits(inner, tf.constant([0, 3, 3, 4], tf.int64), validate=False)
        by_rows = tf.RaggedTensor.from_value_rowids(x[:, 0], [0, 0, 1, 3, 3, 3, 4], 6, validate=False)
        picked, ranges = tf.gather(nested, tf.reshape(i % 3, [2, 2])), tf.ragged.range(i, 7, 2)
        dense = [nested.to_tensor(), inner.to_tensor(x[0], shape=[5, 3, 2]), by_rows.to_tensor(9.0)]
        return dense, picked.flat_values, picked.nested_row_splits, ranges.values, ranges.row_splits

    return [r.floats(7, 2), r.ints(0, 9, 4)], function


def strings(r):
    def function(text):
        words = raw.StringSplitV2(input=text, sep="")
        grams = {"data": words.values, "data_splits": [0, 0, 1, 7], "separator": "+", "left_pad": "<", "right_pad": ">"}
        patterns = [
            ("[aeiou]+", "_"),
            (r"(\w)(\w*)", r"\2\1$"),
            (r'[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']', ""),
            ("[[:upper:][]", "^"),
        ]
        return [
            words,
            raw.StringSplitV2(input=text, sep=", ", maxsplit=1),
            [raw.StringSplit(input=text, delimiter=at, skip_empty=skip) for at in ["", " ,"] for skip in [True, False]],
            [
                raw.StringNGrams(**grams, ngram_widths=[2, 5], pad_width=pads, preserve_short_sequences=True)
                for pads in [-1, 0, 1]
            ],
            [tf.strings.regex_replace(text, *pattern) for pattern in patterns],
            tf.strings.regex_replace(text, "o", "0", replace_global=False),
            tf.strings.to_hash_bucket_fast(text, 1000003),
            tf.strings.lower(text),
            tf.strings.upper(text, "utf-8"),
            tf.strings.strip(text),
        ]

    return [np.array([b"One, two,  [three], 4!", b"", " Déjà vu\t".encode(), b"x" * 70])], function


def lists(r):
    def function(x, n):
        kind, shape = {"element_dtype": tf.float32}, tf.constant([3])
        rows = raw.TensorListFromTensor(tensor=x, element_shape=shape)
        pushed = raw.TensorListPushBack(input_handle=rows, tensor=x[0] * 2)
        popped, last = raw.TensorListPopBack(input_handle=rows, element_shape=shape, **kind)
        scattered = raw.TensorListScatterV2(tensor=x, indices=[5, 0, 2, 1], element_shape=shape, num_elements=-1)
        parts = raw.TensorListSplit(tensor=x, element_shape=[-1, 3], lengths=tf.constant([1, 0, 3], tf.int64))
        empty = raw.EmptyTensorList(element_shape=shape, max_num_elements=-1, **kind)
        every = [rows, pushed, popped, scattered, empty, raw.TensorListResize(input_handle=rows, size=n)]
        return [
            [raw.TensorListStack(input_handle=handle, element_shape=shape, **kind) for handle in every],
            raw.TensorListGather(input_handle=pushed, indices=[4, 1], element_shape=shape, **kind),
            raw.TensorListConcat(input_handle=parts, **kind),
            last,
        ]

    return [r.floats(4, 3), np.array(6, np.int32)], function


def loops(r):
    weights = r.floats(3, 3)

    def function(x, n):
        def body(i, state, history):
            inner = tf.while_loop(lambda j, y: j < i, lambda j, y: (j + 1, tf.tanh(y @ weights)), (0, state))[1]
            state = tf.cond(tf.equal(i % 2, 0), lambda: inner + x, lambda: inner * 0.5)
            return i + 1, state, history.write(i, state)

        _, last, history = tf.while_loop(lambda i, *_: i < n, body, (0, x, tf.TensorArray(tf.float32, 0, True)))
        never = tf.while_loop(lambda y: n < 0, lambda y: [y + 1], [x])
        return last, history.stack(), never, tf.scan(lambda a, b: a * 0.5 + b, x), tf.map_fn(tf.reduce_sum, x)

    return [r.floats(2, 3), np.array(5, np.int32)], function


def branches(r):
    def function(x, k):
        flag, y = k > 0, x
        for _ in range(3):
            y, other = tf.cond(flag, lambda y=y: (y * 2, y + 1), lambda y=y: (y - 1, y))
            y = tf.cond(tf.logical_not(flag), lambda y=y: tf.exp(y), lambda y=y, other=other: y * other * 0.1)
        nested = tf.cond(flag, lambda: tf.cond(flag, lambda: x, lambda: -x), lambda: x * 3)
        looping = tf.cond(
            flag, lambda: tf.while_loop(lambda i, z: i < k, lambda i, z: (i + 1, z * z), (0, x))[1], lambda: x
        )
        cases = [tf.switch_case(k + shift, [lambda: x, lambda: x[:1], lambda: x * x]) for shift in [-9, -2, -1, 7]]
        with tf.control_dependencies([tf.debugging.assert_greater(k, 0)]):
            return y, nested, looping, cases, tf.identity(x)

    return [r.floats(2, 3), np.array(2, np.int32)], function


def learning_phase(r):
    kernel = r.floats(1, 1, 2, 2)

    def function(x):
        training, y = v1.placeholder_with_default(False, []), x
        for _ in range(2):
            y = tf.nn.conv2d(y, kernel, 1, "SAME")
            y = tf.cond(training, lambda y=y: y * tf.math.lgamma(tf.random.uniform([])), lambda y=y: tf.nn.relu(y))
        return y

    return [r.floats(1, 3, 3, 2)], function


def tables(r):
    def function(words):
        numbers = tf.constant([4, 5, 6], tf.int64)
        forth = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b", "c"], numbers), -1)
        back = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(numbers, ["x", "yy", "z"]), "?")
        return (
            back.lookup(forth.lookup(words)),
            tf.map_fn(forth.lookup, words, fn_output_signature=tf.int64),
            forth.size(),
        )

    return [np.array([b"c", b"q", b"b"])], function


def arrays(r):
    def function(x):
        parts = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x, [3, 1])
        sparse = tf.TensorArray(tf.float32, 6, element_shape=[3]).scatter([4, 0, 1, 2], x)
        return parts.read(1), parts.size(), sparse.gather([4, 3])

    return [r.floats(4, 3)], function


def flexible(r):
    def function(x, text):
        words = raw.StringSplitV2(input=tf.strings.regex_replace(tf.strings.lower(text), "[,!]", ""), sep="").values
        return tf.math.erf(x) * 2, tf.linalg.band_part(x, 1, 0), words, tf.strings.to_hash_bucket_fast(words, 97)

    return [r.floats(3, 3), np.array([b"One, two!", b"Three"])], function


def seeded(r):
    def function(x):
        seeds = {"shape": [2, 5], "dtype": tf.float32, "seed": 3, "seed2": 4}
        return raw.RandomUniform(**seeds) + x, raw.RandomStandardNormal(**seeds)

    return [r.floats(5)], function


FUNCTIONS = [unary, binary, reductions, movement, convolutions, products, images, suppression, fourier, sparse, ragged]
FUNCTIONS += [strings, lists, loops, branches]
SESSIONS = [loops, branches, learning_phase, tables, arrays, seeded]
FLEX = [flexible, images, sparse, ragged, lists, loops]
