import gc
import logging
import sys
import weakref

import ml_dtypes
import numpy as np
import pytest
import serin
from numpy.testing import assert_array_equal
from support import SEVEN, echo, edited, floats, load, path, start


def echoing(element_type, shape):
    return serin.Interpreter(serin.Model.from_bytes(echo(element_type, shape)))


def test_predicts_by_position_and_by_name():
    digits = start("digits", threads=2)
    (probabilities,) = digits.predict(SEVEN.reshape(1, 8, 8, 1))
    assert probabilities.argmax() == 7
    assert digits.threads == 2
    named = start("arithmetic", signature="serving_default").predict_named({"a": [[1, 2], [3, 4]]})
    assert {name: value.tolist() for name, value in named.items()} == {"result": [[20, 40], [40, 60]]}


def test_a_model_describes_itself():
    model = load("arithmetic", limits={"nodes": 50})
    assert [(it.name, it.dtype, it.shape, it.initial_shape) for it in model.inputs] == [("x", "f4", (None, 2), (1, 2))]
    assert model.signatures["serving_default"].outputs[0].tensor_name == "product"
    assert [it.name for it in model.tensors] == ["x", "bias", "sum", "ten", "product"]
    assert model.metadata == {"note": b"hello"}
    assert model.constant("bias").tolist() == [1, 2]
    assert model.limit("nodes") == 50
    assert repr(model) == "<Model float32 [?,2] -> float32 [?,2]>"


@pytest.mark.parametrize(
    "name",
    [
        "bool",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "uint64",
        "float16",
        "float32",
        "float64",
        "complex64",
        "complex128",
    ],
)
def test_every_type_passes_in_every_layout(name):
    interpreter = echoing(name, [2, 3])
    values = np.arange(6).reshape(2, 3).astype(name)
    misaligned = np.frombuffer(b"\0" + values.tobytes(), name, offset=1).reshape(2, 3)
    swapped = values.astype(values.dtype.newbyteorder())
    strided = np.repeat(values, 2, axis=1)[:, ::2]
    for given in values, np.asfortranarray(values), strided, misaligned, swapped, values.tolist():
        interpreter.set_input(0, np.zeros_like(values))
        assert_array_equal(interpreter.predict(given)[0], values, strict=True)
    assert interpreter.predict(values[:0])[0].shape == (0, 3)


def test_types_that_numpy_lacks():
    halves = np.array([1.5, -3], ml_dtypes.bfloat16)
    assert_array_equal(echoing("bfloat16", [2]).predict(halves)[0], halves, strict=True)
    for name, values in ("int4", [-8, 7, -1]), ("uint4", [15, 0, 9]), ("int2", [-2, 1, 0, -1, 1]):
        interpreter = echoing(name, [len(values)])
        assert interpreter.predict(values)[0].tolist() == values
        with pytest.raises(serin.InvalidValueError, match="bits cannot hold 16"):
            interpreter.set_input(0, [16] * len(values))
    with pytest.raises(serin.TypeMismatchError, match="float8"):
        echoing("int8", [1]).set_input(0, np.zeros(1, ml_dtypes.float8_e5m2))


def test_strings_keep_every_byte():
    strings = start("strings")
    assert strings.predict(["é", b"\xff\0", ""], [1, 0, 2])[0].tolist() == [b"\xff\0", "é".encode(), b""]
    assert strings.predict(np.array(["a", "bc"]), [1])[0].tolist() == [b"bc"]
    with pytest.raises(serin.TypeMismatchError, match="holds int"):
        strings.set_input("words", np.array([1], object))


def test_numbers_are_converted_only_if_they_fit():
    scalars = start("scalars")
    assert [it.item() for it in scalars.predict(0.5, 2, 255, -(2**62), True, 3.0, np.int8(4))] == [
        *(0.5, 2, 255, -(2**62), True, 3, 4)
    ]
    for key, value in ("uint8", 256), ("int32", 0.5), ("float32", 1e300):
        with pytest.raises(serin.InvalidValueError):
            scalars.set_input(key, value)
    for name, values in ("uint8", [-1]), ("int32", [0.5]), ("float32", [1e300]), ("bool", [2]):
        with pytest.raises(serin.InvalidValueError, match="cannot hold"):
            echoing(name, [1]).set_input(0, values)


def test_floats_are_quantised_and_dequantised():
    quantized = start("quantized")
    assert quantized.inputs[0].quantization.scales.tolist() == [0.5]
    quantized.set_input_floats(0, [0, 1, -1, 1000, 0.5])
    quantized.invoke()
    assert quantized.output(0).tolist() == [1, 3, -1, 127, 2]
    assert_array_equal(quantized.output_floats(0), floats(0, 1, -1, 63, 0.5), strict=True)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (serin.NotReadyError, "output 'square'", lambda it: it.output(0)),
        (serin.TypeMismatchError, "wants float32", lambda it: it.set_input(0, np.zeros((1, 4)))),
        (serin.ShapeMismatchError, "input 'image'", lambda it: it.set_input(0, np.zeros((1, 5), "f4"))),
        (serin.NotFoundError, "has 'image'", lambda it: it.set_input("other", 1)),
        (serin.IndexOutOfRangeError, "no input 1", lambda it: it.input(1)),
        (serin.IndexOutOfRangeError, "-1", lambda it: it.input(-1)),
        (serin.InvalidArgumentError, "missing", lambda it: it.predict()),
        (serin.InvalidArgumentError, "negative", lambda it: it.resize_input(0, [-1, 4])),
        (serin.LimitExceededError, "limit", lambda it: it.resize_input(0, [2**40, 2**40])),
        (serin.ShapeMismatchError, "RESHAPE", lambda it: it.predict(np.zeros((2, 4), "f4"))),
    ],
)
def test_an_error_names_its_cause_and_leaves_the_interpreter_usable(error, message, call):
    fixed = start("fixed")
    with pytest.raises(error, match=message):
        call(fixed)
    assert fixed.predict([[1, 2, 3, 4]])[0].tolist() == [[1, 2], [3, 4]]


def test_bad_options_are_refused():
    with pytest.raises(TypeError, match="unexpected keyword argument 'thread'"):
        start("fixed", thread=2)
    with pytest.raises(TypeError, match="argument 'threads'"):
        start("fixed", threads="2")
    with pytest.raises(serin.UnsupportedError, match="Unheard"):
        start("missing")
    assert start("fixed", isa="scalar", threads=None).isa == "scalar"


def test_outputs_that_share_a_name_are_not_merged():
    def rename(graph):
        for tensor in graph.tensors:
            tensor.name = "x" if tensor.name == b"x" else "same"

    interpreter = serin.Interpreter(serin.Model.from_bytes(edited("leaky_sum", rename)))
    with pytest.raises(serin.InvalidArgumentError, match="several outputs"):
        interpreter.predict_named({"x": [[1]]})


def test_arrays_belong_to_python():
    arithmetic = start("arithmetic")
    given = floats([1, 2])
    (first,) = arithmetic.predict(given)
    given[:] = 0
    assert arithmetic.input(0).tolist() == [[1, 2]]
    arithmetic.predict(np.zeros((1000, 2), "f4"))
    del arithmetic
    assert first.flags.owndata
    assert first.tolist() == [[20, 40]]


def test_feeds_fetches_and_planning():
    cut = start("arithmetic", feeds=["sum"])
    assert cut.predict([[1, 2]])[0].tolist() == [[10, 20]]
    early = start("missing", fetches=["doubled"])
    early.resize_input("x", (3,))
    early.prepare()
    assert (early.input_shape(0), early.output_shape(early.output_index("doubled"))) == ((3,), (3,))
    (node,) = early.profile(runs=2)
    assert (node.operator, len(node.seconds)) == ("ADD", 2)


def test_signatures_share_variables_and_carried_inputs():
    counter = start("counter")
    counter.predict([2])
    counter.select_signature("read")
    assert (counter.signature, counter.predict()[0].tolist()) == ("read", [2])

    sums = start("running_sum", signature="add")
    sums.carry("total", "sum")
    sums.carry_to("total", "double", "sum")
    sums.set_input("amount", [1, 2])
    sums.invoke()
    sums.invoke()
    sums.select_signature("double")
    sums.invoke()
    assert sums.output("doubled").tolist() == [4, 8]
    sums.reset_state()
    assert sums.input("sum").tolist() == [0, 0]


def test_the_log_goes_to_logging(caplog):
    with caplog.at_level(logging.DEBUG, "serin"):
        start("fixed", threads=3)
    assert [(it.name, it.levelname) for it in caplog.records if "3 threads" in it.message] == [("serin", "DEBUG")]


def scale(node):
    factor = np.frombuffer(node.options, "<f4")[0]
    return lambda x: x * factor


def test_a_custom_operator_reads_its_options():
    assert start("custom", operators={"Scale": scale}).predict([1, 2])[0].tolist() == [3, 6]


def test_an_override_of_a_builtin_tells_its_shapes():
    nodes = []

    class Steep:
        def __init__(self, node):
            nodes.append(node)
            self.alpha = node.builtin_option(0, np.float32)
            assert (node.name, node.inputs[0].name, node.outputs[0].dtype) == ("0", "x", np.float32)

        def output_shapes(self, x):
            return [x]

        def __call__(self, x):
            return x / self.alpha

    leaky = start("leaky", operators={"LEAKY_RELU": Steep})
    leaky.set_input(0, [1, 2, 3])
    leaky.prepare()
    assert leaky.output_shape(0) == (3,)
    assert leaky.predict([1, 2])[0].tolist() == [2, 4]
    with pytest.raises(serin.NotReadyError, match="only in the call"):
        nodes[0].builtin_option(0, np.float32)


def test_an_operators_failure_reaches_the_caller():
    def running(function):
        return start("custom", operators={"Scale": lambda node: function})

    with pytest.raises(serin.CallbackError, match=r"Scale.*ZeroDivisionError") as failure:
        running(lambda x: 1 // 0).invoke()
    assert isinstance(failure.value.__cause__, ZeroDivisionError)
    with pytest.raises(serin.CallbackError, match="has 1 outputs, and its operator gave 2"):
        running(lambda x: (x, x)).invoke()
    with pytest.raises(serin.TypeMismatchError, match="wants float32"):
        running(lambda x: x.astype("f8")).invoke()
    with pytest.raises(SystemExit):
        running(lambda x: sys.exit(3)).invoke()
    reentrant = running(lambda x: reentrant.input(0))
    with pytest.raises(serin.BusyError):
        reentrant.invoke()


def test_a_cycle_through_an_operator_is_collected():
    class Owner:
        def __init__(self):
            self.interpreter = start("custom", operators={"Scale": self.create})

        def create(self, node):
            return self.compute

        def compute(self, x):
            return x

    owner = Owner()
    gc.collect()
    assert owner.interpreter.predict([5])[0].tolist() == [5]
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


def test_a_model_loads_from_any_buffer_or_a_part_of_a_file(tmp_path):
    data = path("arithmetic").read_bytes()
    (tmp_path / "pack").write_bytes(b"abc" + data + b"def")
    changing = bytearray(data)
    models = [serin.Model.from_bytes(it) for it in (data, changing, np.frombuffer(data, "u1"))]
    models.append(serin.Model.from_file(tmp_path / "pack", offset=3, size=len(data)))
    changing[:] = b""
    for model in models:
        assert serin.Interpreter(model).predict([[0, 0]])[0].tolist() == [[10, 20]]
    with pytest.raises(OSError, match="absent"):
        serin.Model.from_file(tmp_path / "absent")
    with pytest.raises(serin.UnknownFormatError):
        serin.Model.from_bytes(b"no model at all")
    with pytest.raises(serin.LimitExceededError, match="FileBytes"):
        serin.Model.from_bytes(data, limits={"file_bytes": 10})
