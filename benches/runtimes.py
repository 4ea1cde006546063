"""Serin and LiteRT behind one interface, each called the way that an app would."""

from __future__ import annotations

import ctypes
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

Arrays = list[NDArray[Any]]

# Element types by their `TfLiteType` numbers.
DTYPES = {"float32": 1, "int32": 2, "uint8": 3, "int64": 4, "bool": 6, "int16": 7, "int8": 9, "float16": 10}


class Runtime(Protocol):
    def fill(self, inputs: Arrays) -> None: ...
    def invoke(self) -> None: ...
    def close(self) -> None: ...


class LiteRT:
    """With its default delegate, XNNPACK."""

    def __init__(self, model: Path, threads: int) -> None:
        self.interpreter = Interpreter(model_path=str(model), num_threads=threads)
        self.interpreter.allocate_tensors()
        self.details = self.interpreter.get_input_details()

    def fill(self, inputs: Arrays) -> None:
        for detail, array in zip(self.details, inputs, strict=True):
            self.interpreter.set_tensor(detail["index"], array)

    def invoke(self) -> None:
        self.interpreter.invoke()

    def close(self) -> None:
        del self.interpreter


class TensorView(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("byte_size", ctypes.c_size_t),
        ("shape", ctypes.c_void_p),
        ("rank", ctypes.c_size_t),
        ("dtype", ctypes.c_int32),
    )


class Serin:
    def __init__(self, library: ctypes.CDLL, model: Path | Serin, threads: int) -> None:
        """Given another runtime, it shares that one's model."""
        self.library, self.interpreter, options = library, ctypes.c_void_p(), ctypes.c_void_p()
        self.owned = ctypes.c_void_p()
        if isinstance(model, Path):
            self.check(library.serin_model_create_from_file(bytes(model), None, ctypes.byref(self.owned)))
        loaded = self.owned if isinstance(model, Path) else model.owned
        self.check(library.serin_interpreter_options_create(ctypes.byref(options)))
        self.check(library.serin_interpreter_options_set_threads(options, threads))
        status = library.serin_interpreter_create(loaded, options, ctypes.byref(self.interpreter))
        library.serin_interpreter_options_free(options)
        self.check(status)

    def fill(self, inputs: Arrays) -> None:
        for index, array in enumerate(inputs):
            shape = np.array(array.shape, np.int64)
            view = TensorView(array.ctypes.data, array.nbytes, shape.ctypes.data, array.ndim, DTYPES[array.dtype.name])
            status = self.library.serin_interpreter_set_input(
                self.interpreter, ctypes.c_size_t(index), ctypes.byref(view)
            )
            self.check(status)

    def invoke(self) -> None:
        self.check(self.library.serin_interpreter_invoke(self.interpreter))

    def close(self) -> None:
        self.library.serin_interpreter_free(self.interpreter)
        self.library.serin_model_free(self.owned)

    def check(self, status: int) -> None:
        if status:
            self.library.serin_last_error.restype = ctypes.c_char_p
            raise RuntimeError(self.library.serin_last_error().decode())


def sample_inputs(model: Path) -> Arrays:
    """Noise for floats and bytes; zeros for the rest, which are mostly indices."""
    random = np.random.default_rng(0)
    inputs: Arrays = []
    for detail in LiteRT(model, 1).details:
        dtype, shape = np.dtype(detail["dtype"]), tuple(detail["shape"])
        if dtype.name not in DTYPES:
            raise ValueError(f"no sample for an input of {dtype.name}")
        spread = 1 if dtype.kind == "f" else 127 if dtype.itemsize == 1 else 0
        inputs.append(np.array(random.random(shape) * spread, dtype))
    return inputs
