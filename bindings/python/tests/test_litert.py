"""A test that takes `api` runs on LiteRT too, which holds it to LiteRT's true behaviour."""

import gc
import inspect

import numpy as np
import pytest
from ai_edge_litert import interpreter as theirs
from numpy.testing import assert_equal
from serin import litert
from support import SEVEN, echo, edited, floats, path


@pytest.fixture(params=[litert, theirs], ids=["serin", "litert"])
def api(request):
    return request.param


def allocated(api, name, **options):
    interpreter = api.Interpreter(path(name), **options)
    interpreter.allocate_tensors()
    return interpreter


def forms(value):
    """With the types of the arrays and numbers, which equality overlooks."""
    if isinstance(value, dict):
        return [(key, forms(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [forms(item) for item in value]
    return (value.dtype, value.tolist()) if isinstance(value, np.ndarray) else (type(value), value)


@pytest.mark.parametrize("name", ["Interpreter", "SignatureRunner", "InterpreterWithCustomOps"])
def test_every_method_takes_literts_arguments(name):
    for method, function in inspect.getmembers(getattr(theirs, name), inspect.isfunction):
        if method in ("__init__", "__call__") or not method.startswith("_"):
            ours = getattr(getattr(litert, name), method)
            wanted, got = (inspect.signature(it).parameters.values() for it in (function, ours))
            assert [(it.name, str(it.default)) for it in got] == [(it.name, str(it.default)) for it in wanted]


@pytest.mark.parametrize(
    "name", ["arithmetic", "digits", "fixed", "leaky_sum", "missing", "quantized", "running_sum", "scalars", "strings"]
)
def test_details_are_literts(name):
    def details(api):
        it = api.Interpreter(path(name))
        runners = [it.get_signature_runner(key) for key in it.get_signature_list()]
        return [
            *(it.get_input_details(), it.get_output_details(), it.get_signature_list(), it._get_ops_details()),
            [it.get_tensor_details(subgraph) for subgraph in range(it.num_subgraphs())],
            [(runner.get_input_details(), runner.get_output_details()) for runner in runners],
        ]

    assert forms(details(litert)) == forms(details(theirs))


def test_runs_after_a_resize(api):
    digits = allocated(api, "digits", num_threads=2)
    image = digits.get_input_details()[0]["index"]
    digits.resize_tensor_input(image, [3, 8, 8, 1], strict=True)
    with pytest.raises(RuntimeError, match="not ready"):
        digits.invoke()
    digits.allocate_tensors()
    digits.set_tensor(np.int32(image), np.tile(SEVEN.reshape(1, 8, 8, 1), (3, 1, 1, 1)))
    digits.invoke()
    output = digits.get_output_details()[0]
    assert (output["shape"].tolist(), output["shape_signature"].tolist()) == ([3, 10], [-1, 10])
    assert digits.get_tensor(output["index"]).argmax(1).tolist() == [7, 7, 7]


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda it: it.set_tensor(0, np.zeros((1, 2)))),
        (ValueError, lambda it: it.set_tensor(0, [[1.0, 2.0]])),
        (ValueError, lambda it: it.set_tensor(0, np.zeros((2, 2), "f4"))),
        (ValueError, lambda it: it.set_tensor(99, floats(1))),
        (ValueError, lambda it: it.get_tensor(99)),
        (ValueError, lambda it: it.get_tensor(-1)),
        (ValueError, lambda it: it.get_tensor(0, 5)),
        (ValueError, lambda it: it.get_tensor_details(1)),
        (ValueError, lambda it: it.resize_tensor_input(0, [[1, 2]])),
        (RuntimeError, lambda it: it.resize_tensor_input(0, [1, 3], strict=True)),
        (RuntimeError, lambda it: (it.resize_tensor_input(0, [1, 3]), it.allocate_tensors())),
        (ValueError, lambda it: it.get_signature_runner("other")),
        (ValueError, lambda it: it.get_signature_runner()()),
        (ValueError, lambda it: it.get_signature_runner()(b=floats([1, 2]))),
        (ValueError, lambda it: it.get_signature_runner()(a=np.zeros((1, 2)))),
    ],
)
def test_misuse_raises_literts_exception(api, error, call):
    with pytest.raises(error) as failure:
        call(allocated(api, "arithmetic"))
    assert failure.type is error


def test_failures_to_start_raise_literts_exception(api):
    fixed = path("fixed")
    for arguments in (
        {},
        {"model_path": "absent"},
        {"model_content": b"no model at all"},
        {"model_path": fixed, "model_content": fixed.read_bytes()},
        {"model_path": fixed, "num_threads": 0},
        {"model_path": fixed, "experimental_op_resolver_type": 1},
    ):
        with pytest.raises(ValueError):
            api.Interpreter(**arguments)
    with pytest.raises(ValueError, match="allocate_tensors"):
        api.Interpreter(fixed).set_tensor(0, floats([1, 2, 3, 4]))
    with pytest.raises(RuntimeError, match="Unheard"):
        allocated(api, "missing")


def test_signature_runners_resize_and_share_state(api):
    arithmetic = api.Interpreter(path("arithmetic"))
    assert arithmetic.get_signature_runner()(a=floats([1, 2], [3, 4]))["result"].tolist() == [[20, 40], [40, 60]]
    assert arithmetic.get_tensor(0).tolist() == [[1, 2], [3, 4]]
    assert arithmetic.get_tensor(1).tolist() == [1, 2]

    sums = api.Interpreter(path("running_sum"))
    double = sums.get_signature_runner("double")
    assert double(sum=floats(1, 2, 3))["doubled"].tolist() == [2, 4, 6]
    assert sums.get_signature_runner("add")(sum=floats(1, 1), amount=floats(2, 3))["total"].tolist() == [3, 4]
    assert sums.get_tensor(double.get_output_details()["doubled"]["index"], 1).tolist() == [2, 4, 6]
    with pytest.raises(ValueError):
        sums.get_signature_runner()


def test_strings(api):
    strings = api.Interpreter(path("strings"))
    strings.resize_tensor_input(0, [2])
    strings.allocate_tensors()
    strings.set_tensor(0, np.array(["a", "é"]))
    strings.set_tensor(1, np.array([1], np.int32))
    strings.invoke()
    assert forms(strings.get_tensor(2)) == forms(np.array(["é".encode()], object))

    lone = api.Interpreter(model_content=echo("string", []))
    lone.set_tensor(0, np.array(b"ab\0\0"))
    assert lone.get_tensor(0).item() == b"ab\0\0"


def test_tensor_writes_through_and_refuses_a_held_array(api):
    arithmetic = allocated(api, "arithmetic")
    x = arithmetic.tensor(0)
    product = arithmetic.tensor(4)
    x()[0] = [1, 2]
    arithmetic.invoke()
    assert product().tolist() == [[20, 40]]
    for lend in x, product:
        held = lend()[0, 1:]
        for call in arithmetic.invoke, arithmetic.allocate_tensors, lambda: arithmetic.resize_tensor_input(0, [2, 2]):
            with pytest.raises(RuntimeError, match="at least 1 reference"):
                call()
        del held
    held = x()
    arithmetic.set_tensor(0, floats([3, 4]))
    held[0, 0] += 1
    del held
    arithmetic.invoke()
    assert product().tolist() == [[50, 60]]


def test_a_lent_array_outlives_a_resize_and_its_interpreter():
    arithmetic = allocated(litert, "arithmetic")
    arithmetic.set_tensor(0, floats([1, 2]))
    arithmetic.invoke()
    held = [arithmetic.tensor(number)() for number in (0, 4)]
    arithmetic.get_signature_runner()(a=np.full((1000, 2), 9, np.float32))
    del arithmetic
    gc.collect()
    assert_equal(held, [[[1, 2]], [[20, 40]]])


def variable_as_input(graph):
    graph.inputs = [*graph.inputs, 1]


@pytest.mark.parametrize("preserve", [False, True])
@pytest.mark.parametrize("edit", [lambda graph: None, variable_as_input])
def test_recurrent_state_lasts_until_it_is_reset(edit, preserve):
    leaky = litert.Interpreter(model_content=edited("leaky_sum", edit), experimental_preserve_all_tensors=preserve)
    leaky.allocate_tensors()

    def step():
        leaky.set_tensor(0, floats([8]))
        leaky.invoke()
        return leaky.get_tensor(leaky.get_output_details()[1]["index"]).item()

    assert [step(), step()] == [12, 15]
    if edit is not variable_as_input:
        leaky.reset_all_variables()
        assert step() == 12


def test_an_intermediate_tensor_is_right_or_refused():
    for preserve in False, True:
        arithmetic = allocated(litert, "arithmetic", experimental_preserve_all_tensors=preserve)
        arithmetic.set_tensor(0, floats([1, 2]))
        arithmetic.invoke()
        assert arithmetic.get_tensor(4).tolist() == [[20, 40]]
        if preserve:
            assert arithmetic.get_tensor(2).tolist() == [[2, 4]]
        else:
            with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
                arithmetic.get_tensor(2)


def test_a_delegate_says_that_the_model_stays_on_the_cpu():
    with pytest.warns(RuntimeWarning, match="'libedgetpu.so.1' is not loaded, and the model runs on the CPU"):
        delegate = litert.load_delegate("libedgetpu.so.1", {"device": "usb"})
    arithmetic = litert.Interpreter(path("arithmetic"), experimental_delegates=[delegate])
    assert arithmetic.get_signature_runner()(a=floats([0, 0]))["result"].tolist() == [[10, 20]]
    with pytest.raises(ValueError, match="registerers"):
        litert.InterpreterWithCustomOps(["Register"], model_path=path("custom"))
