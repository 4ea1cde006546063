"""Runs a model on Serin, through its C API, and on LiteRT. Each gives the outputs of every invoke in one list."""

from __future__ import annotations

import ctypes
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_void_p
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from elements import Array

# LiteRT's three sets of kernels, which may round differently and do not all take the same types.
KERNELS = {
    "reference": OpResolverType.BUILTIN_REF,
    "optimised": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "XNNPACK": OpResolverType.AUTO,
}
SERIN_OK = 0
SERIN_INTERNAL = 17
# By `TfLiteType` number.
DTYPES = [
    *("", "float32", "int32", "uint8", "int64", "S", "bool", "int16", "complex64", "int8", "float16", "float64"),
    *("complex128", "uint64", "", "", "uint32", "uint16"),
]


class Refused(Exception):
    """A runtime reported an error."""


class Faulted(Exception):
    """Serin owned up to a fault of its own, such as a panic, which no model excuses."""


def open_litert(model: bytes, kernels: str, threads: int | None = None) -> Interpreter:
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=KERNELS[kernels], num_threads=threads)
    interpreter.allocate_tensors()
    return interpreter


def fill_litert(interpreter: Interpreter, inputs: list[Array]) -> None:
    for detail, array in zip(interpreter.get_input_details(), inputs):
        # The wrapper keeps the padding of NumPy's strings, and misreads a scalar object.
        is_padded = array.dtype.kind == "S" and array.ndim > 0
        interpreter.set_tensor(detail["index"], array.astype(object) if is_padded else array)


def run_litert(model: bytes, invokes: list[list[Array]], kernels: str) -> list[Array]:
    outputs = []
    try:
        interpreter = open_litert(model, kernels)
        for inputs in invokes:
            fill_litert(interpreter, inputs)
            interpreter.invoke()
            for detail in interpreter.get_output_details():
                # The wrapper cannot fetch an empty tensor.
                empty = np.zeros(detail["shape"], detail["dtype"]) if 0 in detail["shape"] else None
                outputs.append(np.array(interpreter.get_tensor(detail["index"])) if empty is None else empty)
    except (RuntimeError, ValueError) as error:
        raise Refused(str(error)) from error
    return [array.astype("S") if array.dtype == object else array for array in outputs]


class _View(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("byte_size", c_size_t),
        ("shape", POINTER(c_int64)),
        ("rank", c_size_t),
        ("dtype", c_int32),
    )


class Serin:
    def __init__(self, library: Path, half_precision: bool = False) -> None:
        self._half_precision = half_precision
        self._library = ctypes.CDLL(str(library.resolve()))
        self._library.serin_last_error.restype = ctypes.c_char_p
        self._library.serin_interpreter_output_count.restype = c_size_t

    def run(self, model: bytes, invokes: list[list[Array]], threads: int) -> list[Array]:
        outputs = []
        with self.open(model, threads) as interpreter:
            for inputs in invokes:
                self.fill(interpreter, inputs)
                self.invoke(interpreter)
                count = self._library.serin_interpreter_output_count(interpreter)
                outputs += [self._output(interpreter, index) for index in range(count)]
        return outputs

    @contextmanager
    def open(self, model: bytes, threads: int) -> Iterator[c_void_p]:
        """An interpreter of the model."""
        with ExitStack() as stack:

            def create(kind: str, function: str, *arguments: object) -> c_void_p:
                handle = c_void_p()
                self._call(f"{kind}_{function}", *arguments, byref(handle))
                stack.callback(getattr(self._library, f"serin_{kind}_free"), handle)
                return handle

            file = stack.enter_context(tempfile.NamedTemporaryFile(suffix=".tflite", buffering=0))
            file.write(model)
            options = create("interpreter_options", "create")
            self._call("interpreter_options_set_threads", options, threads)
            self._call("interpreter_options_set_half_precision", options, ctypes.c_bool(self._half_precision))
            loaded = create("model", "create_from_file", file.name.encode(), None)
            yield create("interpreter", "create", loaded, options)

    def fill(self, interpreter: c_void_p, inputs: list[Array]) -> None:
        for index, array in enumerate(inputs):
            self._set_input(interpreter, index, array)

    def invoke(self, interpreter: c_void_p) -> None:
        self._check(self._library.serin_interpreter_invoke(interpreter))

    def native_invoke(self, interpreter: c_void_p) -> Callable[[], object]:
        """The library's own call, with no wrapper around it."""
        return partial(self._library.serin_interpreter_invoke, interpreter)

    def _call(self, function: str, *arguments: object) -> None:
        self._check(getattr(self._library, f"serin_{function}")(*arguments))

    def _check(self, status: int) -> None:
        if status != SERIN_OK:
            message = self._library.serin_last_error().decode(errors="replace")
            raise Faulted(message) if status == SERIN_INTERNAL else Refused(message)

    def _set_input(self, interpreter: c_void_p, index: int, array: Array) -> None:
        dense = data = array.copy(order="C")
        is_text = array.dtype.kind == "S"
        if is_text:
            starts = dense.ctypes.data + dense.itemsize * np.arange(dense.size)
            data = np.stack([starts, np.char.str_len(dense.ravel())], axis=1).astype(np.uintp)
        shape = (c_int64 * array.ndim)(*array.shape)
        view = _View(
            data.ctypes.data, data.nbytes, shape, array.ndim, DTYPES.index("S" if is_text else array.dtype.name)
        )
        self._call("interpreter_resize_input", interpreter, c_size_t(index), shape, c_size_t(array.ndim))
        self._call("interpreter_set_input", interpreter, c_size_t(index), byref(view))

    def _output(self, interpreter: c_void_p, index: int) -> Array:
        view = _View()
        self._call("interpreter_output_view", interpreter, c_size_t(index), byref(view))
        data, shape = ctypes.string_at(view.data, view.byte_size), view.shape[: view.rank]
        if DTYPES[view.dtype] == "S":
            spans = np.frombuffer(data, np.uintp).reshape(-1, 2).tolist()
            return np.array([ctypes.string_at(start, size) for start, size in spans], "S").reshape(shape)
        return np.frombuffer(data, DTYPES[view.dtype]).reshape(shape)
