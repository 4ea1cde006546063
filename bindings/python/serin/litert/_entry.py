"""Serin's interpreter under LiteRT's rules: tensors go by their numbers, and must be allocated after a resize."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import Interpreter, TensorInfo
from ..errors import Error, NotReadyError
from ._session import Session


class Entry:
    """The primary graph, or a signature that has tensors of its own."""

    def __init__(
        self, session: Session, signature: str | None, inputs: list[TensorInfo], outputs: list[TensorInfo]
    ) -> None:
        self._session = session
        self._signature = signature
        self.inputs = {info._number: info for info in inputs}
        self.outputs = {info._number: info for info in outputs}
        self._input_positions = _positions(inputs)
        self._output_positions = _positions(outputs)
        self._shapes = {number: info.initial_shape for number, info in self.inputs.items()}
        # Inputs whose shapes the engine has yet to learn.
        self._unallocated = set(self.inputs)
        self._is_ready = False
        self._was_ready = False
        # Inputs that the app may have written through `Interpreter.tensor`, and that the engine has yet to see.
        self._staged: dict[int, NDArray[Any]] = {}

    def has(self, number: int) -> bool:
        return number in self._input_positions or number in self._output_positions

    def shape(self, info: TensorInfo) -> tuple[int, ...]:
        """The tensor's present shape, as far as it is known."""
        number = info._number
        if number in self._shapes:
            return self._shapes[number]
        if self._is_ready and number in self._output_positions:
            try:
                return self._engine().output_shape(self._output_positions[number])
            except NotReadyError:
                pass
        return info.initial_shape

    def resize(self, number: int, shape: tuple[int, ...]) -> None:
        if shape != self._shapes[number]:
            self._shapes[number] = shape
            self._unallocated.add(number)
            self._staged.pop(number, None)
            self._is_ready = False

    def allocate(self) -> None:
        if self._is_ready:
            return
        try:
            engine = self._engine()
            for number in self._unallocated:
                engine.resize_input(self._input_positions[number], self._shapes[number])
            engine.prepare()
        except Error as error:
            raise RuntimeError(str(error)) from error
        if self._signature is None:
            if self._session.keeps_every_tensor:
                self._output_positions = _positions(engine.outputs)
            # As in LiteRT, a recurrent layer starts afresh on a new shape.
            if self._was_ready:
                engine._reset_variable_tensors()
        self._unallocated.clear()
        self._is_ready = True
        self._was_ready = True

    def write(self, number: int, value: Any) -> None:
        array = np.asarray(value)
        shape = self._shapes[number]
        if array.shape != shape:
            raise ValueError(
                f"Cannot set tensor: Dimension mismatch. Input {number} is {list(shape)}, got {list(array.shape)}."
                " To change it, call resize_tensor_input() and allocate_tensors()."
            )
        if not shape and array.dtype.kind == "S":
            # LiteRT keeps the zeros at the end of a lone string, where NumPy would drop them.
            array = np.array(array.tobytes(), object)
        try:
            engine = self._engine_for(number)
            position = self._input_positions[number]
            engine.set_input(position, array)
        except Error as error:
            raise ValueError(f"Cannot set tensor: {error}") from error
        if number in self._staged:
            self._staged[number][...] = array

    def read(self, number: int) -> NDArray[Any]:
        """A copy."""
        if number in self._staged:
            return self._staged[number].copy()
        try:
            if number in self._input_positions:
                return self._engine_for(number).input(self._input_positions[number])
            if not self._is_ready:
                raise _no_data(number)
            return self._engine().output(self._output_positions[number])
        except Error as error:
            raise ValueError(str(error)) from error

    def stage(self, number: int) -> NDArray[Any]:
        """The memory that stands for an input until the next invoke, which reads it."""
        if number not in self._staged:
            self._staged[number] = self.read(number)
        return self._staged[number]

    def invoke(self) -> None:
        if not self._is_ready:
            raise RuntimeError("Invoke called on model that is not ready: call allocate_tensors() first.")
        try:
            engine = self._engine()
            while self._staged:
                number, array = self._staged.popitem()
                engine.set_input(self._input_positions[number], array)
            engine.invoke()
        except Error as error:
            raise RuntimeError(str(error)) from error

    def _engine(self) -> Interpreter:
        return self._session.select(self._signature)

    def _engine_for(self, input_number: int) -> Interpreter:
        if input_number not in self._unallocated:
            return self._session.select(self._signature)
        # LiteRT keeps strings outside its arena, so they need not be allocated.
        if self.inputs[input_number].element_type != "string":
            raise _no_data(input_number)
        engine = self._engine()
        engine.resize_input(self._input_positions[input_number], self._shapes[input_number])
        return engine


def _positions(infos: list[TensorInfo]) -> dict[int, int]:
    return {info._number: position for position, info in enumerate(infos)}


def _no_data(number: int) -> ValueError:
    return ValueError(f"Tensor {number} is unallocated: call allocate_tensors() first.")
