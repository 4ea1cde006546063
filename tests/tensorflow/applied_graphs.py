"""Programs in the form of `graphs.py`, for what vision, text, sound and quantised models use."""

import itertools
import struct
import zlib

import numpy as np
import tensorflow as tf

raw, v1 = tf.raw_ops, tf.compat.v1
BOTH = [False, True]


def within(tolerance):
    """For a case whose arithmetic Serin does not follow to the bit, as docs/tensorflow.md says."""

    def mark(case):
        case.tolerance = tolerance
        return case

    return mark


def combined_suppression(r):
    def function(boxes, scores):
        return [
            tf.image.combined_non_max_suppression(boxes[:, :, :forms], scores, *limits, pad_per_class, clip_boxes)
            for forms in [1, 3]
            for limits in [(4, 9, 0.3, 0.2), (2, 50, 0.0, float("-inf")), (99, 70, 1.0, 0.8), (3, 3, 0.5, 2.0)]
            for pad_per_class, clip_boxes in [(False, True), (True, False)]
        ]

    return [r.units(2, 40, 3, 4) * np.float32(1.4) - np.float32(0.2), r.units(2, 40, 3)], function


def patches(r):
    def function(x, i):
        windows = [
            ([3, 2], [2, 1], [1, 1]),
            ([2, 3], [1, 3], [3, 2]),
            ([4, 4], [4, 4], [1, 1]),
            ([7, 1], [9, 2], [1, 1]),
        ]
        return [
            tf.image.extract_patches(image, *[[1, *pair, 1] for pair in window], padding)
            for image in [x, tf.cast(i, tf.uint8)]
            for window in windows
            for padding in ["SAME", "VALID"]
        ]

    return [r.floats(2, 7, 8, 3), r.ints(0, 255, 1, 9, 6, 1)], function


def resizes(r):
    def function(x, shift):
        results = []
        for size in [[11, 4], [1, 19], [7, 9], [3, 1]]:
            results += [
                raw.ResizeBicubic(images=x, size=size, align_corners=corners, half_pixel_centers=half)
                for corners, half in [(False, False), (True, False), (False, True)]
            ]
            results += [raw.ResizeArea(images=x, size=size, align_corners=corners) for corners in BOTH]
            methods = ["bilinear", "bicubic", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"]
            results += [tf.image.resize(x, size, method, antialias=wide) for method in methods for wide in BOTH]
        moved = {"images": x, "size": [8, 6], "scale": [1.3, 0.45], "translation": shift}
        results += [raw.ScaleAndTranslate(**moved, kernel_type=kind) for kind in ["box", "lanczos1", "triangle"]]
        return results, tf.image.resize(tf.cast(tf.abs(x), tf.uint8), [3, 12], "area")

    return [r.floats(2, 7, 9, 2), np.array([-2.2, 1.4], np.float32)], function


def photo(r):
    rows, columns = np.mgrid[:37, :50]
    waves = [np.sin(rows / 9 + phase) * np.cos(columns / 11 - phase) for phase in r.floats(4)]
    return (np.stack(waves, -1) * 110 + 128).astype(np.uint8)


def png_file(colour_type, depth, rows, *chunks):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", 2, len(rows), depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    parts = [(b"IHDR", header), *chunks, (b"IDAT", pixels), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts)


def pngs(r):
    image = photo(r)[:5, :7]
    deep = image.astype(np.uint16) * 251
    files = [tf.io.encode_png(pixels[..., :channels]).numpy() for pixels in [image, deep] for channels in [1, 2, 3, 4]]
    palette = (b"PLTE", bytes(range(10, 130, 10)))
    files += [
        png_file(3, 8, [b"\0\1", b"\2\3"], palette, (b"tRNS", b"\x00\x80")),
        png_file(2, 8, [b"\1\2\3\x70\x50\x60"], (b"tRNS", b"\0\1\0\2\0\3")),
    ]
    # With under 8 bits, the alpha that TensorFlow adds is nearly transparent. Serin's is opaque.
    shallow = [png_file(3, 2, [b"\x10", b"\xb0"], palette), png_file(0, 1, [b"\x80", b"\x40"])]

    def function(files):
        return (
            [
                raw.DecodeImage(contents=file, channels=channels, dtype=dtype)
                for file in tf.unstack(files)
                for channels in [0, 1, 3, 4]
                for dtype in [tf.uint8, tf.uint16, tf.float32]
            ],
            [tf.io.decode_jpeg(files[2], ratio=2), tf.io.decode_gif(files[0]), tf.io.decode_png(files[3])],
            [tf.io.decode_png(file, channels) for file in shallow for channels in [0, 1, 3]],
        )

    return [np.array(files)], function


@within(5)
def jpegs(r):
    image = photo(r)
    options = [{}, {"progressive": True}, {"chroma_downsampling": False}]
    files = [tf.io.encode_jpeg(image[..., :3], quality=90, **chosen).numpy() for chosen in options]
    files.append(tf.io.encode_jpeg(image[..., :1]).numpy())

    def function(files):
        return [
            [tf.io.decode_jpeg(file, channels) for file in tf.unstack(files) for channels in [0, 1, 3]],
            [tf.io.decode_jpeg(files[2], ratio=ratio, dct_method="INTEGER_ACCURATE") for ratio in [2, 4, 8]],
            tf.io.decode_and_crop_jpeg(files[2], [3, 17, 20, 9]),
            tf.io.decode_image(tf.io.decode_base64(encoded), dtype=tf.float32) * 255,
            tf.io.decode_png(files[0]),
        ]

    encoded = tf.io.encode_base64(files[0]).numpy()
    return [np.array(files)], function


def ctc(r):
    def function(x, sharp, lengths):
        greedy = [
            raw.CTCGreedyDecoder(inputs=x, sequence_length=lengths, merge_repeated=merges, blank_index=blank)
            for merges in BOTH
            for blank in [-1, 0, 2, -2]
        ]
        beams = [
            raw.CTCBeamSearchDecoder(
                inputs=scores, sequence_length=lengths + 2, beam_width=width, top_paths=paths, merge_repeated=merges
            )
            for scores in [x, sharp]
            for width, paths, merges in [(1, 1, False), (2, 2, True), (3, 3, False), (7, 4, False), (100, 5, True)]
        ]
        decoded, _ = tf.nn.ctc_beam_search_decoder(x, lengths, 5)
        letters = tf.gather(list("abcde") + [""], tf.sparse.to_dense(decoded[0], 5))
        return greedy, beams, tf.strings.reduce_join(letters, -1)

    return [r.floats(22, 12, 5), r.floats(22, 12, 9) * 4, np.append(r.ints(0, 21, 10), np.int32([0, 20]))], function


def counts(r):
    def function(i, x):
        splits = tf.constant([0, 3, 3, 8, 12], tf.int64)
        sparse = tf.RaggedTensor.from_row_splits(i, splits, validate=False).to_sparse()
        nested = tf.RaggedTensor.from_nested_row_splits(
            tf.reshape(x, [6, 2]), [[0, 2, 2, 3], [0, 1, 4, 6]], validate=False
        )
        spread = nested.to_sparse()
        listed = {"indices": sparse.indices, "values": sparse.values, "dense_shape": sparse.dense_shape}
        line = {
            "indices": tf.range(12, dtype=tf.int64)[:, None],
            "values": i,
            "dense_shape": tf.constant([12], tf.int64),
        }
        results = [spread.indices, spread.values, spread.dense_shape]
        for weights, binary in [(x, False), (tf.zeros([0], tf.int64), False), (tf.zeros([0]), True)]:
            how = {"weights": weights, "binary_output": binary}
            results += [raw.RaggedBincount(splits=splits, values=i, size=5, **how)]
            results += [raw.SparseBincount(**form, size=7, **how) for form in [listed, line]]
            for bins in [{}, {"minlength": 9}, {"maxlength": 3}]:
                results += [raw.RaggedCountSparseOutput(splits=splits, values=i, **how, **bins)]
                results += [raw.SparseCountSparseOutput(**form, **how, **bins) for form in [listed, line]]
                results += [raw.DenseCountSparseOutput(values=i, **how, **bins)]
        return results, raw.DenseCountSparseOutput(values=tf.reshape(i, [3, 4]), weights=x[:0], binary_output=False)

    return [r.ints(0, 6, 12), r.floats(12)], function


def unicode(r):
    text = "aé\t€😊\ufffd"
    broken = [b"\xff\xc3", b"a\xe2\x82b", b"\xed\xa0\x80", b"\xf0\x9f\x98", b"\xc0\x80\xf4\x90\x80\x80"]
    others = {
        name: [text.encode(name), text.encode(name)[:-1]] for name in ["UTF-16-BE", "utf-16le", "UTF-32-BE", "UTF-32LE"]
    }
    others["UTF-16-BE"] += [b"\xd8\x00\x00a\xdc\x00\xd8\x00", b"\xd8\x00\xdc"]
    others["UTF-32-BE"] += [b"\0\x11\0\0\0\0\xd8\0"]
    others |= {"ISO-8859-1": [b"caf\xe9"], "US-ASCII": [b"caf\xe9s"]}

    def function(texts, points):
        results = [raw.UnicodeDecodeWithOffsets(input=given, input_encoding=name) for name, given in others.items()]
        for errors, controls in itertools.product(["replace", "ignore"], BOTH):
            how = {"input_encoding": "UTF-8", "errors": errors, "replace_control_characters": controls}
            results += [raw.UnicodeDecodeWithOffsets(input=texts, **how, replacement_char=63, Tsplits=tf.int32)]
            results += [raw.UnicodeTranscode(input=texts[:, None], output_encoding="UTF-16-BE", **how)]
        for errors, name in itertools.product(["replace", "ignore"], ["UTF-8", "UTF-16-BE", "UTF-32-BE"]):
            results += [
                raw.UnicodeEncode(input_values=points, input_splits=[0, 2, 2, 7], output_encoding=name, errors=errors)
            ]
        return (
            results,
            tf.strings.unicode_split(texts, "UTF-8").to_tensor(),
            tf.strings.unicode_decode(texts[0], "utf8"),
        )

    points = np.array([72, 0x1F60A, -1, 0xD800, 0x110000, 0xFFFF, 233], np.int32)
    return [np.array([text.encode(), b"", *broken]), points], function


def string_parts(r):
    def function(texts):
        joined = [
            raw.ReduceJoin(inputs=texts, reduction_indices=tf.constant(axes, tf.int32), separator="+", keep_dims=keeps)
            for axes in [[0], [-1], [0, 1], [1, 0], []]
            for keeps in BOTH
        ]
        parts = [
            [tf.strings.length(texts, unit=unit)]
            + [
                tf.strings.substr(texts, *at, unit=unit)
                for at in [(1, 2), (-2, 9), (3, 1), (1, -1), ([0, 1, -3], [2, 0, 2])]
            ]
            for unit in ["BYTE", "UTF8_CHAR"]
        ]
        return joined, parts, tf.strings.join([texts, "-", texts], " "), tf.strings.reduce_join(texts[:, :0], 1)

    return [np.char.encode([["one", "déjà", "€€€"], ["four", "a😊b", "sixty"]])], function


def complex_arithmetic(r):
    def function(x, y):
        z, w = tf.complex(x, y), tf.complex(y[0], tf.nn.relu(x[0]))
        sparse = w * tf.cast(x[0] > 0, tf.complex64)
        names = "Angle Conj Exp Log Neg Reciprocal Rsqrt Sign Sqrt Square"
        functions = [getattr(raw, name)(**{"input" if name in "Angle Conj" else "x": z}) for name in names.split()]
        return functions, [
            tf.math.angle(tf.complex(-tf.abs(x), -tf.nn.relu(-tf.abs(x)))),
            tf.exp(tf.cast(z, tf.complex128)),
            tf.pow(z, w),
            tf.pow(sparse, 2),
            tf.sign(sparse),
            tf.math.divide_no_nan(z, sparse),
            tf.equal(w, sparse),
            tf.not_equal(w, sparse),
            tf.add_n([z, z, z * w]),
            tf.reduce_sum(z, 0),
            tf.reduce_mean(z, keepdims=True),
            tf.cumsum(z, 1, reverse=True),
            tf.transpose(z, conjugate=True),
            tf.matmul(z, z, transpose_b=True),
            tf.matmul(z[None], z[None], adjoint_a=True),
            tf.where(x > 0, z, w),
            tf.pad(z, [[1, 0], [0, 2]]),
        ]

    return [r.floats(3, 5), r.floats(3, 5)], function


def signals(r):
    def function(x, volume):
        S = tf.signal
        spectra = S.stft(x, 24, 8)
        masked = tf.cast(tf.abs(spectra) * 0.5, tf.complex64) * tf.exp(
            1j * tf.cast(tf.math.angle(spectra), tf.complex64)
        )
        mel = tf.abs(spectra) @ S.linear_to_mel_weight_matrix(6, 17, 8000, 80, 3800)
        z = tf.complex(volume, volume[::-1])
        return [
            S.inverse_stft(masked, 24, 8, window_fn=S.inverse_stft_window_fn(8)),
            S.mfccs_from_log_mel_spectrograms(tf.math.log(mel + 1)),
            [S.dct(x[:, :8], kind, norm=norm) for kind in [2, 3, 4] for norm in [None, "ortho"]],
            S.dct(x[:, :9], 1),
            S.inverse_mdct(S.mdct(x, 16)),
            [f(z) for f in [S.fft2d, S.ifft2d, S.fft3d, S.ifft3d, S.fftshift, S.ifftshift]],
            [S.rfft2d(volume, [4, 8]), S.rfft3d(volume, [2, 6, 5])],
            [S.irfft2d(z), S.irfft2d(z, [3, 7]), S.irfft3d(z, [4, 2, 6])],
            tf.roll(volume, [1, -7, 2], [1, -1, 1]),
            S.fftshift(x, -1),
        ]

    return [r.floats(2, 96) / 4, r.floats(2, 3, 5, 6) / 4], function


def any_lengths(r):
    def function(x):
        return tf.signal.rfft2d(x), tf.signal.rfft2d(x, [7, 3]), [tf.signal.dct(x, kind) for kind in [1, 2, 3, 4]]

    return [r.floats(2, 5, 6) / 4], function


def as_integers(results):
    plain = {tf.quint8: tf.uint8, tf.qint8: tf.int8, tf.quint16: tf.uint16, tf.qint16: tf.int16, tf.qint32: tf.int32}
    return [tf.bitcast(x, plain[x.dtype]) if x.dtype in plain else x for x in tf.nest.flatten(results)]


def quantization(r):
    def function(x, low, high):
        Q = tf.quantization
        results = []
        for dtype, mode in itertools.product([tf.quint8, tf.qint8], ["MIN_COMBINED", "MIN_FIRST", "SCALED"]):
            forms = [(low[0], high[0], {}), (0.3, 0.301, {}), (-2.0, -1.0, {}), (-2.0, 1.0, {"narrow_range": True})]
            forms += [(low, high, {"axis": 1})] if mode != "MIN_FIRST" else []
            for least, most, options in forms:
                quantized = Q.quantize(x, least, most, dtype, mode, **options)
                results += [quantized, Q.dequantize(*quantized, mode, **options)]
        for dtype in [tf.quint16, tf.qint16]:
            results += [Q.dequantize(*Q.quantize(x / 64, -0.1, 0.1, dtype, "SCALED"), "SCALED")]
        halves = tf.range(-4.0, 4.0, 0.5)
        results += [
            Q.quantize(halves, -128.0, 127.0, tf.qint8, "SCALED", how)
            for how in ["HALF_TO_EVEN", "HALF_AWAY_FROM_ZERO"]
        ]
        for signed, given, narrow in itertools.product(BOTH, BOTH, BOTH):
            how = {"signed_input": signed, "range_given": given, "narrow_range": narrow}
            results += [raw.QuantizeAndDequantizeV2(input=x, input_min=low[0], input_max=high[0], num_bits=5, **how)]
            results += [raw.QuantizeAndDequantizeV3(input=x, input_min=low, input_max=high, num_bits=8, axis=1, **how)]
        results += [Q.quantize_and_dequantize_v2(halves, -128.0, 127.0, range_given=True, round_mode="HALF_UP")]
        some_empty = tf.constant([1.0, 0.0, 1.0])
        for bits, narrow in [(8, False), (3, True)]:
            last = tf.transpose(x, [0, 2, 1])
            results += [
                Q.fake_quant_with_min_max_vars_per_channel(last, low * some_empty, high * some_empty, bits, narrow)
            ]
            results += [Q.fake_quant_with_min_max_vars(x, least, high[1] + 1, bits, narrow) for least in [low[1], 0.5]]
        return as_integers(results)

    return [r.floats(2, 3, 4), -r.units(3) * 2, r.units(3) * 2], function


def eight_bit_operands(r):
    def quantized(x):
        return tf.quantization.quantize(x, tf.reduce_min(x), tf.reduce_max(x), tf.quint8, "MIN_FIRST")

    def pair(names, a, b):
        return dict(zip(names.split(), [a[0], b[0], *a[1:], *b[1:]]))

    return quantized, pair, [r.floats(1, 6, 7, 3) * 3, r.floats(3, 2, 3, 4)]


def eight_bits(r):
    """The operators whose integers are exact."""
    quantized, pair, inputs = eight_bit_operands(r)

    def function(x, w):
        image, kernel = quantized(x), quantized(w)
        named = dict(zip(["input", "min_input", "max_input"], image))
        features = dict(zip(["features", "min_features", "max_features"], image))
        window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
        operands = pair("input filter min_input max_input min_filter max_filter", image, kernel)
        sums = raw.QuantizedConv2D(**operands, strides=[1, 2, 2, 1], padding="SAME")
        matrices = pair("a b min_a max_a min_b max_b", quantized(x[0, 0]), quantized(w[0, 0]))
        factors = pair("x y min_x max_x min_y max_y", image, quantized(w[0, 0, :, 0]))
        results = [
            sums,
            raw.QuantizedMatMul(**matrices),
            raw.QuantizedMul(**factors),
            raw.RequantizationRange(input=sums[0], input_min=sums[1], input_max=sums[2]),
            raw.QuantizedRelu(**features),
            raw.QuantizedRelu6(**features),
            raw.QuantizedMaxPool(**named, **window),
            raw.QuantizedAvgPool(**named, **window),
            raw.QuantizedReshape(tensor=image[0], shape=[-1, 9], input_min=image[1], input_max=image[2]),
        ]
        return as_integers(results)

    return inputs, function


@within(1.01)
def eight_bit_ranges(r):
    """Those that change the range, which TensorFlow does in fixed point. Each result is in steps of a byte."""
    quantized, pair, inputs = eight_bit_operands(r)

    def function(x, w):
        image, bias = quantized(x), quantized(w[0, 0, :, 0])
        sums = [
            raw.QuantizedBiasAdd(
                **pair("input bias min_input max_input min_bias max_bias", image, bias),
                out_type=tf.qint32,
            ),
            raw.QuantizedAdd(**pair("x y min_x max_x min_y max_y", image, bias)),
        ]
        results = []
        for integers, least, most in sums:
            wide = {"input": integers, "input_min": least, "input_max": most, "out_type": tf.quint8}
            results += [raw.Requantize(**wide, requested_output_min=-5.0, requested_output_max=9.0)]
            results += [raw.QuantizeDownAndShrinkRange(**wide), tf.math.log(most) * 100]
        parts = list(zip(image, quantized(x + 9)))
        results += [raw.QuantizedConcat(concat_dim=3, values=parts[0], input_mins=parts[1], input_maxes=parts[2])]
        return as_integers(results)

    return inputs, function


@within(0.02)
def halves(r):
    """Sums of halves round differently in each order of adding."""
    kernel, depthwise, channel = (r.floats(*shape) / 4 for shape in [(3, 3, 4, 4), (3, 3, 4, 1), (4,)])

    def function(x):
        h = tf.cast(x, tf.float16)
        k, d, c = (tf.constant(weights, tf.float16) for weights in [kernel, depthwise, channel])
        matrix = h[0, 0]
        results = [
            tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(h, k, 2, "SAME"), c)),
            tf.nn.depthwise_conv2d(h, d, [1, 1, 1, 1], "VALID"),
            tf.nn.conv2d_transpose(h, k, [1, 10, 12, 4], 2, "SAME"),
            tf.nn.conv3d(h[None], k[None], [1] * 5, "SAME"),
            tf.nn.max_pool2d(h, 2, 2, "SAME"),
            tf.nn.avg_pool2d(h, 2, 2, "SAME"),
            v1.nn.fused_batch_norm(h, channel, channel, channel, channel**2 + 1, is_training=False)[0],
            matrix @ k[0, 0],
            tf.matmul(h, h, transpose_b=True) / 4,
            tf.einsum("abcd,de->abce", h, k[0, 0]),
            [f(h) for f in [tf.nn.softmax, tf.nn.log_softmax, tf.sigmoid, tf.tanh, tf.nn.silu, tf.nn.elu]],
            tf.nn.gelu(h, approximate=True),
            [f(h, 1) for f in [tf.reduce_mean, tf.reduce_max, tf.cumsum, tf.argmax, tf.math.reduce_variance]],
            [tf.add_n([h, h, h]), tf.math.top_k(matrix, 2), tf.where(h > 0, h, c), tf.pad(matrix, [[1, 1], [0, 1]])],
            [tf.image.resize(h, [7, 3], how) for how in ["nearest", "bilinear", "bicubic"]],
            [tf.math.rsqrt(h * h + 1), tf.clip_by_value(h, -0.5, 0.5), tf.gather(matrix, [2, 0]), tf.nn.leaky_relu(h)],
            tf.math.unsorted_segment_sum(matrix, [0, 1, 0, 2, 1, 1], 3),
        ]
        return [tf.cast(result, tf.float32) for result in tf.nest.flatten(results)]

    return [r.floats(1, 5, 6, 4)], function


def array_loops(r):
    def function(x, n):
        def body(i, history):
            squares = tf.map_fn(tf.square, x * tf.cast(i, tf.float32))
            return i + 1, history.write(i, tf.reduce_sum(squares, 0))

        _, history = tf.while_loop(lambda i, _: i < n, body, (0, tf.TensorArray(tf.float32, 0, True)))
        parts = tf.TensorArray(tf.float32, 2, infer_shape=False, clear_after_read=False).split(x, [3, 1])
        return history.stack(), history.size(), parts.concat(), parts.read(1), tf.scan(lambda a, b: a * 0.5 + b, x)

    return [r.floats(4, 3), np.array(3, np.int32)], function


FUNCTIONS = [combined_suppression, patches, resizes, pngs, jpegs, ctc, counts, unicode, string_parts]
FUNCTIONS += [complex_arithmetic, signals, any_lengths, quantization, eight_bits, eight_bit_ranges, halves]
FLEX = [combined_suppression, ctc, unicode, complex_arithmetic, signals, any_lengths, halves]
FLEX_SESSIONS = [array_loops]
