"""Serin and LiteRT, each called through LiteRT's API, as an app would."""

from __future__ import annotations

import importlib
import importlib.util
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from numpy.typing import NDArray

Arrays: TypeAlias = list[NDArray[Any]]
_Result = TypeVar("_Result")


class CompareError(Exception):
    """Why a comparison could not be made."""


@dataclass(frozen=True)
class Runtime:
    name: str
    module: str
    kernels: str = "AUTO"
    """A member of `OpResolverType`. LiteRT's default has XNNPACK."""

    def first_result(self, model: Path, inputs: Arrays, threads: int = 1) -> Run:
        api = importlib.import_module(self.module)
        try:
            kernels = api.OpResolverType[self.kernels]
            interpreter = api.Interpreter(str(model), num_threads=threads, experimental_op_resolver_type=kernels)
            run = Run(interpreter, inputs)
            run.fill()
            interpreter.invoke()
        except (RuntimeError, ValueError) as error:
            raise CompareError(f"{self.name} cannot run it: {error}") from None
        return run

    def in_new_process(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        """Calls `function(self, *arguments)` where it finds nothing warm, and where a crash harms nothing."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                return process.submit(function, self, *arguments).result()
            except BrokenProcessPool:
                raise CompareError(f"{self.name} crashed") from None


class Run:
    """An interpreter, allocated for its inputs."""

    def __init__(self, interpreter: Any, inputs: Arrays) -> None:
        self.interpreter = interpreter
        self._inputs = []
        for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
            self._inputs.append((details["index"], array))
            if array.shape != tuple(details["shape"]):
                interpreter.resize_tensor_input(details["index"], array.shape)
        interpreter.allocate_tensors()

    def fill(self) -> None:
        for index, array in self._inputs:
            self.interpreter.set_tensor(index, array)

    def outputs(self) -> Arrays:
        return [self.interpreter.get_tensor(details["index"]) for details in self.interpreter.get_output_details()]


SERIN = Runtime("Serin", "serin.litert")


def find_litert() -> Runtime:
    for package in "ai_edge_litert", "tflite_runtime":
        if importlib.util.find_spec(package):
            return Runtime("LiteRT", f"{package}.interpreter")
    raise CompareError("there is no LiteRT to compare with: pip install ai-edge-litert")
