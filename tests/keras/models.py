"""Small Keras models that between them use the options and layers that published models seldom do."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

# What a case gives: its name, a function from input tensors to outputs, and an example of each input.
Case = tuple[str, Callable[..., Any], list[np.ndarray]]

random = np.random.default_rng(0)
TOKENS = np.array([[3, 1, 4, 0, 0], [0, 2, 0, 5, 1], [0, 0, 0, 0, 6]], np.int32)
TEXTS = np.array([["The cat, the HAT!"], ["  a dog\tand émigré's cat "], [""]], object)


def floats(*shape: int) -> np.ndarray:
    return random.normal(size=shape).astype(np.float32)


def each(*layers: Any) -> Callable[..., Any]:
    return lambda x: [layer(x) for layer in layers]


def chain(*layers: Any) -> Callable[..., Any]:
    def run(x: Any) -> Any:
        for layer in layers:
            x = layer(x)
        return x

    return run


def adapted(layer: Any, data: Any) -> Any:
    layer.adapt(data)
    return layer


def convolutions(K: Any, is_keras3: bool) -> Iterator[Case]:
    L = K.layers
    for padding in ("same", "valid"):
        yield (
            f"transposed_{padding}",
            each(
                L.Conv2DTranspose(2, (2, 5), (3, 2), padding),
                L.Conv2DTranspose(2, (4, 3), 3, padding, output_padding=(2, 1)),
                L.Conv2DTranspose(2, (2, 3), 1, padding, dilation_rate=2),
            ),
            [floats(2, 4, 3, 3)],
        )
        yield f"transposed_3d_{padding}", L.Conv3DTranspose(2, (1, 4, 3), (2, 3, 2), padding), [floats(1, 2, 3, 2, 2)]
    yield (
        "depthwise",
        each(
            L.DepthwiseConv2D(3, dilation_rate=2, padding="same", depth_multiplier=2),
            L.SeparableConv2D(3, (2, 3), 2, "same"),
        ),
        [floats(2, 6, 7, 4)],
    )
    first = {"data_format": "channels_first"}
    yield (
        "channels_first_moves",
        each(
            L.ZeroPadding2D(((1, 0), (2, 1)), **first),
            L.Cropping2D(((1, 0), (0, 2)), **first),
            L.UpSampling2D((2, 3), interpolation="bicubic", **first),
            L.GlobalAveragePooling2D(keepdims=True, **first),
        ),
        [floats(2, 3, 4, 5)],
    )
    if is_keras3:
        yield (
            "channels_first_network",
            chain(
                L.Conv2D(4, 3, padding="same", **first),
                L.BatchNormalization(axis=1),
                L.PReLU(),
                lambda x: L.Concatenate(1)([x, L.Add()([x, L.DepthwiseConv2D(3, padding="same", **first)(x)])]),
                L.MaxPooling2D(**first),
                L.Conv2DTranspose(2, 3, 2, activation="softmax", **first),
                L.Flatten(**first),
            ),
            [floats(2, 3, 6, 5)],
        )
        yield (
            "adaptive_pools",
            each(L.AdaptiveAveragePooling2D((3, 2)), L.AdaptiveMaxPooling2D(4)),
            [floats(2, 7, 5, 3)],
        )
    else:
        for mode in (1, 2, 3):
            padding = "same" if mode == 2 else "valid"
            local = L.LocallyConnected2D(2, (3, 2), (2, 1), padding, implementation=mode, **first)
            yield f"locally_connected_{mode}", local, [floats(2, 3, 5, 4)]


def recurrences(K: Any, is_keras3: bool) -> Iterator[Case]:
    L = K.layers

    def embedded() -> Any:
        return L.Embedding(7, 3, mask_zero=True)

    yield (
        "masked_stack",
        chain(
            embedded(),
            L.LSTM(3, return_sequences=True),
            L.GRU(2, return_sequences=True, go_backwards=True),
            L.SimpleRNN(2),
        ),
        [TOKENS],
    )
    yield (
        "masked_wrappers",
        chain(
            embedded(),
            L.Bidirectional(L.GRU(2, return_sequences=True), "ave"),
            L.TimeDistributed(L.Dense(3)),
            L.LSTM(2),
        ),
        [TOKENS],
    )
    yield (
        "masked_with_state",
        lambda x, h: L.GRU(2, return_sequences=True)(embedded()(x), initial_state=[h]),
        [TOKENS, floats(3, 2)],
    )
    yield (
        "bidirectional_states",
        lambda x, h, g: L.Bidirectional(L.GRU(2, reset_after=False))(x, initial_state=[h, g]),
        [floats(3, 4, 3), floats(3, 2), floats(3, 2)],
    )
    yield "stacked_cells", L.RNN([L.GRUCell(3), L.SimpleRNNCell(2)], return_state=True), [floats(2, 4, 3)]
    yield (
        "bidirectional_conv_lstm",
        L.Bidirectional(L.ConvLSTM1D(2, 3, padding="same", return_sequences=True)),
        [floats(2, 3, 5, 2)],
    )
    inner = K.Sequential([K.Input((5, 5, 2)), L.Conv2D(2, 3), L.BatchNormalization(), L.Flatten(), L.Dense(2)])
    yield "time_distributed_model", L.TimeDistributed(inner), [floats(2, 3, 5, 5, 2)]
    for merge in (L.Add, L.Multiply, L.Maximum, L.Concatenate):

        def merged(x: Any, y: Any, merge: Any = merge) -> Any:
            output = merge()([embedded()(x), embedded()(y)])
            return [output, L.LSTM(2)(output)]

        yield f"masked_{merge.__name__}", merged, [TOKENS, TOKENS[::-1].copy()]


def attentions(K: Any, is_keras3: bool) -> Iterator[Case]:
    L = K.layers

    def on_itself(layer: Any, **arguments: Any) -> Callable[..., Any]:
        return lambda x: layer(x, x, **arguments)

    yield (
        "attention_axes",
        each(
            on_itself(L.MultiHeadAttention(2, 3), return_attention_scores=True),
            on_itself(L.MultiHeadAttention(2, 3, attention_axes=2, output_shape=(2, 3), use_bias=False)),
        ),
        [floats(2, 3, 4, 5)],
    )

    def masked(*layers: Any) -> Callable[..., Any]:
        return chain(L.Embedding(7, 4, mask_zero=True), *layers)

    def residual(x: Any) -> Any:
        return L.Add()([x, L.MultiHeadAttention(2, 3)(x, x)])

    yield (
        "attention_masks",
        each(
            masked(on_itself(L.MultiHeadAttention(2, 3), use_causal_mask=True)),
            masked(on_itself(L.MultiHeadAttention(2, 3, dropout=0.1))),
            masked(lambda x: L.Attention(use_scale=True)([x, x], use_causal_mask=True, return_attention_scores=True)),
            masked(lambda x: L.AdditiveAttention()([x, x, x])),
        ),
        [TOKENS],
    )
    yield "masked_blocks", each(masked(residual, residual), masked(residual, L.GlobalAveragePooling1D())), [TOKENS]

    def mean_before_attention(x: Any) -> Any:
        mean = L.Dense(2)(L.Dense(2)(L.GlobalAveragePooling1D()(x)))
        return [L.MultiHeadAttention(2, 3)(x, x), mean]

    def mean_after_attention(x: Any) -> Any:
        mean = L.GlobalAveragePooling1D()(x)
        return [mean, L.Dense(2)(L.MultiHeadAttention(2, 3)(x, x))]

    def two_attentions(x: Any) -> Any:
        return L.Concatenate()([L.MultiHeadAttention(2, 3)(x, x), L.MultiHeadAttention(1, 2)(x, x)])

    for sharing in mean_before_attention, mean_after_attention, two_attentions:
        yield sharing.__name__, masked(sharing), [TOKENS]
    if is_keras3:
        yield (
            "grouped_attention",
            on_itself(L.GroupQueryAttention(3, 4, 2, use_gate=True, sliding_window=2)),
            [floats(2, 5, 4)],
        )


def containers(K: Any, is_keras3: bool) -> Iterator[Case]:
    L = K.layers
    shared = L.Dense(3)
    towers = [K.Sequential([K.Input((3,)), L.Dense(3), shared, L.BatchNormalization(), L.Dense(3)]) for _ in range(2)]
    towers[0].layers[0].trainable = False
    yield "layer_shared_by_models", each(*towers, chain(shared, L.Dense(2))), [floats(2, 3)]
    yield (
        "normalizations",
        each(
            L.GroupNormalization(2, axis=1),
            L.GroupNormalization(-1),
            L.LayerNormalization([1, 3]),
            adapted(L.Normalization(axis=(1, 3)), floats(9, 4, 2, 3)),
            adapted(L.Normalization(axis=None), floats(9, 4, 2, 3)),
        ),
        [floats(2, 4, 2, 3)],
    )
    yield (
        "products",
        lambda x, y: [L.Dot((1, 2))([x, y]), L.EinsumDense("abc,cbd->adb", (4, 3), bias_axes="d")(x)],
        [floats(2, 3, 4), floats(2, 5, 3)],
    )
    yield "buckets", L.Discretization([-0.5, 0.5]), [floats(2, 3)]
    yield "layer_as_activation", L.Dense(3, activation=L.LeakyReLU(0.1)), [floats(2, 3)]
    if is_keras3:
        yield "spectral", L.SpectralNormalization(L.Conv1D(2, 2)), [floats(2, 4, 3)]
        yield "pipeline", L.Pipeline([L.Rescaling(0.5, 1), L.RandomFlip(), L.Dense(2)]), [floats(2, 4, 4, 3)]
        yield "root_mean_square", each(L.RMSNormalization(), L.LayerNormalization(rms_scaling=True)), [floats(2, 5)]
        names = "celu glu hard_shrink hard_tanh log_sigmoid soft_shrink sparse_plus sparse_sigmoid sparsemax squareplus tanh_shrink"
        yield "activations", each(*map(L.Activation, names.split())), [floats(3, 6) * 2]
    else:
        wide_deep = K.experimental.WideDeepModel(
            K.experimental.LinearModel(2), K.Sequential([K.Input((3,)), L.Dense(2)])
        )
        yield "wide_deep", wide_deep, [floats(2, 3)]


def preprocessing(K: Any, is_keras3: bool) -> Iterator[Case]:
    L = K.layers
    methods = ["nearest", "area", "bicubic", "lanczos5", "gaussian", "mitchellcubic"]
    if is_keras3:
        yield (
            "resizing",
            each(
                *(L.Resizing(4, 13, method, antialias=True) for method in ("bilinear", "bicubic", "lanczos3")),
                L.Resizing(6, 11, pad_to_aspect_ratio=True, fill_value=2.0),
                L.AutoContrast(),
            ),
            [floats(2, 9, 7, 3)],
        )
        yield "mel", L.MelSpectrogram(64, 16, 49, num_mel_bins=8), [floats(2, 200)]
        modes = ("log", "psd", "stft")
        yield (
            "stft",
            each(*(L.STFTSpectrogram(mode, 12, 5, expand_dims=mode == "psd") for mode in modes)),
            [floats(2, 40, 2)],
        )
    else:
        yield (
            "resizing",
            each(*(L.Resizing(4, 13, method) for method in methods), L.CenterCrop(11, 4)),
            [floats(2, 9, 7, 3)],
        )
    yield (
        "text_numbers",
        each(
            adapted(L.TextVectorization(ngrams=(1, 3)), TEXTS[:2]),
            adapted(L.TextVectorization(standardize="lower", split="character", output_sequence_length=7), TEXTS[:1]),
        ),
        [TEXTS],
    )
    yield (
        "text_vectors",
        each(
            adapted(L.TextVectorization(output_mode="tf_idf"), TEXTS[:2]),
            L.TextVectorization(12, output_mode="multi_hot", pad_to_max_tokens=True, vocabulary=["cat", "the"]),
            L.TextVectorization(output_mode="tf_idf", vocabulary=["cat", "the"], idf_weights=[0.5, 2.0]),
        ),
        [TEXTS],
    )
    yield (
        "lookups",
        each(
            L.IntegerLookup(vocabulary=[4, 2], mask_token=0, num_oov_indices=2, output_mode="count"),
            L.IntegerLookup(vocabulary=[40, 20], invert=True),
            L.Hashing(5, mask_value=0),
        ),
        [TOKENS.astype(np.int64) - 1],
    )


def operations(K: Any, is_keras3: bool) -> Iterator[Case]:
    def in_keras3(x: Any) -> list[Any]:
        o = K.ops
        return [
            o.einsum("bij,bkj->bik", x, x),
            o.einsum("...ij,...kj,...kl->...li", x, x, x),
            o.matmul(x, o.swapaxes(x, 1, 2)),
            o.clip(x, -0.5, 1),
            o.argmax(x, 1),
            *o.split(x, [1, 3], 2),
            o.where(x > 0, x, 0.5),
            o.std(x, 1),
            o.logsumexp(x, -1),
            o.gelu(x),
            o.softmax(x, 1),
            o.pad(x, [[0, 0], [1, 2], [2, 0]], "reflect"),
            o.tile(x, [1, 2, 1]),
            o.repeat(x, 2, 1),
            o.roll(x, 1, 2),
            o.cast(x * 3, "int32"),
            o.stack([x, -x], -1),
            o.expand_dims(x, -1),
            o.take(x, [2, -1], 2),
            o.cumsum(x, 1),
            o.normalize(x),
            o.flip(x, 1),
            x[..., None, ::-2],
            o.top_k(x, 2)[0],
            1 - x**2,
            o.leaky_relu(x),
            o.silu(x),
        ]

    def in_keras2(x: Any) -> list[Any]:
        return [
            tf.einsum("bij,bkj->bik", x, x),
            tf.matmul(x, x, transpose_b=True),
            tf.clip_by_value(x, -0.5, 1),
            tf.argmax(x, 1),
            *tf.split(x, [1, -1, 2], 2),
            tf.where(x > 0, x, 0.5),
            tf.math.reduce_std(x, 1),
            tf.nn.gelu(x),
            tf.nn.softmax(x, 1),
            tf.pad(x, [[0, 0], [1, 2], [2, 0]], "REFLECT"),
            tf.tile(x, [1, 2, 1]),
            tf.cast(x * 3, tf.int32),
            tf.stack([x, -x], -1),
            tf.gather(x, [2, 0], axis=2),
            tf.math.l2_normalize(x, -1),
            tf.reshape(x, [tf.shape(x)[0], -1, 2]),
            1 - x**2,
            *tf.unstack(x, axis=1),
            tf.norm(x, axis=-1),
            x[:, : tf.shape(x)[1] - 1],
            tf.one_hot(tf.argmax(x, 2), 4),
            tf.nn.depth_to_space(x[:, None], 2),
            tf.image.resize(x[..., None], (5, 6)),
        ]

    yield "operations", in_keras3 if is_keras3 else in_keras2, [floats(2, 3, 4)]
    ops = K.ops if is_keras3 else tf
    mean = K.ops.mean if is_keras3 else tf.reduce_mean
    yield (
        "translated_operations",
        lambda x: [mean(ops.tanh(x * 2 + 1), axis=1), ops.reshape(x[:, 1:, ...], (-1, 8))],
        [floats(2, 3, 4)],
    )


def feature_columns(K: Any, is_keras3: bool) -> Iterator[Case]:
    if is_keras3:
        return
    F = tf.feature_column
    words = F.categorical_column_with_vocabulary_list("w", ["cat", "dog"], num_oov_buckets=2)
    buckets = F.bucketized_column(F.numeric_column("n"), [-0.5, 0.5])
    columns = [
        F.indicator_column(words),
        F.embedding_column(F.categorical_column_with_hash_bucket("w", 7), 2, "sqrtn"),
        F.indicator_column(F.crossed_column([buckets, "v"], 11)),
    ]
    yield (
        "feature_columns",
        lambda w, v, n: K.layers.DenseFeatures(columns)({"w": w, "v": v, "n": n}),
        [np.array([["cat", "emu"], ["", "dog"]], object), np.array([["a"], ["b"]], object), floats(2, 1)],
    )


FAMILIES = [convolutions, recurrences, attentions, containers, preprocessing, operations, feature_columns]
