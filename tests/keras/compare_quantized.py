"""Holds Serin against quantised Keras models, and against Lambda layers that name a function of Keras's.

Usage: compare_quantized.py FOLDER [PATTERN], where the folder holds `serin`.
"""

import re
import sys
import tempfile
import warnings
from pathlib import Path

import keras
import numpy as np
import tf_keras
from compare import build, expect_equal, predict, run_serin
from models import TOKENS, chain, each, floats


def int8_models():
    L = keras.layers
    functions = {
        "dense": chain(L.Dense(9, "gelu"), L.Dense(3, use_bias=False)),
        "einsum": each(
            L.EinsumDense("abc,cde->abde", (3, 2, 5), bias_axes="e"),
            L.EinsumDense("abc,dcb->ad", (2,)),
            L.EinsumDense("abc,bcd->abd", (3, 2)),
            L.EinsumDense("...c,cd->...d", (6,)),
        ),
        "attention": lambda x: [L.MultiHeadAttention(2, 3)(x, x), L.GroupQueryAttention(3, 4, 2)(x, x)],
    }
    cases = [(name, function, [floats(2, 3, 4)]) for name, function in functions.items()]
    cases.append(("embedding", L.Embedding(7, 4), [TOKENS]))
    for is_tied in (False, True):
        table = L.ReversibleEmbedding(7, 4, tie_weights=is_tied)
        cases.append((f"reversible_{is_tied}", lambda x, table=table: table(table(x), reverse=True), [TOKENS]))
    for name, function, inputs in cases:
        model = build(keras, function, inputs)
        model.quantize("int8")
        yield f"int8_{name}.keras", model, inputs

    inputs = [floats(2, 4)]
    model = build(keras, L.Dense(3), inputs)
    model.quantize(config=keras.quantizers.Int8QuantizationConfig(activation_quantizer=None))
    yield "int8_weights_only.keras", model, inputs


def lambda_models():
    A, O, P = keras.activations, keras.ops, keras.applications
    plain = [A.relu, A.gelu, A.softmax, A.silu, A.hard_sigmoid, A.leaky_relu, A.mish, A.glu, A.linear]
    plain += [O.gelu, O.softmax, O.tanh, O.abs, O.square, O.normalize, O.leaky_relu, O.log_softmax, O.elu]
    with_arguments = [
        (A.relu, {"negative_slope": 0.1, "max_value": 1.0, "threshold": 0.2}),
        (A.softmax, {"axis": 1}),
        (A.gelu, {"approximate": True}),
        (O.mean, {"axis": (1, 2), "keepdims": True}),
        (O.transpose, {"axes": [0, 2, 1, 3]}),
        (O.expand_dims, {"axis": -1}),
        (O.clip, {"x_min": -0.5, "x_max": 0.5}),
        (O.argmax, {"axis": -1}),
        (O.image.resize, {"size": (5, 3)}),
    ]
    preparing = [module.preprocess_input for module in (P.resnet, P.vgg16, P.mobilenet_v2, P.densenet, P.efficientnet)]
    groups = {
        "plain": ([(function, None) for function in plain], floats(2, 3, 4)),
        "arguments": (with_arguments, floats(2, 3, 4, 2)),
        "preprocessing": ([(function, None) for function in preparing], floats(2, 3, 4, 3) * 50 + 128),
    }
    for name, (functions, example) in groups.items():
        layers = [keras.layers.Lambda(function, arguments=arguments) for function, arguments in functions]
        yield f"lambda_{name}.keras", build(keras, each(*layers), [example]), [example]


def aware_models():
    import tensorflow_model_optimization as tfmot

    L, Q = tf_keras.layers, tfmot.quantization.keras

    def convolutions(x):
        x = chain(L.Conv2D(4, 3, padding="same"), L.BatchNormalization(), L.ReLU(6))(x)
        x = L.Add()([x, chain(L.DepthwiseConv2D(3, padding="same"), L.BatchNormalization())(x)])
        x = chain(L.SeparableConv2D(3, 2, activation="relu"), L.Conv2DTranspose(2, 2, 2), L.Activation("swish"))(x)
        x = L.Concatenate()([L.MaxPool2D()(x), L.AveragePooling2D()(x)])
        return chain(L.GlobalAveragePooling2D(), L.Dropout(0.1), L.Dense(5, "softmax"))(x)

    def dense(x):
        return [L.Dense(3, activation)(x) for activation in ("linear", "relu", "tanh", "sigmoid", "gelu", "swish")]

    def partly(scheme):
        def quantize(model):
            return Q.quantize_apply(model, scheme) if scheme else Q.quantize_apply(model)

        return lambda x: chain(L.Dense(5), Q.quantize_annotate_layer(L.Dense(3, "relu")), L.Dense(2))(x), quantize

    def fix_range(model):
        with Q.quantize_scope():
            return Q.fix_input_output_range(model, input_min=-1.0, output_min=-0.5)

    four_bits = Q.experimental.default_n_bit.DefaultNBitQuantizeScheme(num_bits_weight=4, num_bits_activation=5)
    cases = {
        "convolutions": (convolutions, Q.quantize_model, floats(2, 6, 6, 3)),
        "dense": (dense, Q.quantize_model, floats(8, 4)),
        "frozen": (lambda x: L.Dense(2)(L.Dense(3, trainable=False)(x)), Q.quantize_model, floats(8, 4)),
        "fixed": (chain(L.Dense(3), L.Dense(2)), lambda model: fix_range(Q.quantize_model(model)), floats(8, 4)),
        "partly": (*partly(None), floats(8, 4)),
        "four_bits": (*partly(four_bits), floats(8, 4)),
    }
    for name, (function, quantize, example) in cases.items():
        model = quantize(build(tf_keras, function, [example]))
        # Each training call moves the ranges.
        for _ in range(2):
            model(example, training=True)
        yield f"aware_{name}.h5", model, [example]


def main() -> int:
    built, pattern = Path(sys.argv[1]).resolve(), "".join(sys.argv[2:3])
    warnings.simplefilter("ignore")
    outcomes = []
    for family in (int8_models, lambda_models, aware_models):
        for name, model, inputs in family() if re.search(pattern, family.__name__) else []:
            with tempfile.TemporaryDirectory() as folder:
                model.save(Path(folder, name))
                try:
                    expect_equal(run_serin(built, Path(folder, name), inputs), predict(model, inputs))
                    outcomes.append(True)
                except AssertionError as error:
                    print(f"FAILED {name}: {' '.join(str(error).split())[:600]}", flush=True)
                    outcomes.append(False)
    print(f"{np.sum(outcomes)} of {len(outcomes)} are the same")
    return int(not (outcomes and all(outcomes)))


if __name__ == "__main__":
    sys.exit(main())
