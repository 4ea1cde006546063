"""LiteRT's classes. Messages start with LiteRT's words where programs are known to match on them."""

# LiteRT raises `ValueError` for an argument of the wrong type.
# ruff: noqa: TRY004

from __future__ import annotations

import enum
import operator
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._native import Model, TensorInfo
from ..errors import Error, InvalidModelError, IoError, UnknownFormatError
from ..options import StrPath
from ._delegates import Delegate
from ._details import Details, describe, scalar_type
from ._entry import Entry
from ._loans import Loans
from ._session import PRIMARY_SUBGRAPH, Session

_ABSENT_INPUT = -1
_MOST_THREADS = 256


class OpResolverType(enum.Enum):
    """Chooses among LiteRT's sets of kernels. Serin has one set, which serves them all."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Interpreter:
    """Runs a model, whose tensors go by the `index` in their details.

    Of the `experimental_` arguments, only `experimental_preserve_all_tensors` has an effect.
    """

    def __init__(
        self,
        model_path: StrPath | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
    ) -> None:
        if not isinstance(experimental_op_resolver_type, OpResolverType):
            raise ValueError(f"Unrecognized passed in op resolver type: {experimental_op_resolver_type}")
        threads = _thread_count(num_threads)
        if not all(isinstance(delegate, Delegate) for delegate in experimental_delegates or ()):
            warnings.warn("Serin has no delegates: the model runs on the CPU", RuntimeWarning, stacklevel=2)
        self.experimental_compress_quantization_zero_points = experimental_compress_quantization_zero_points
        self._model = _load(model_path, model_content)
        self._session = Session(self._model, threads, experimental_preserve_all_tensors)
        self._primary = Entry(self._session, None, self._model.inputs, self._model.outputs)
        self._signature_entries: dict[str, Entry] = {}
        self._tensors: dict[int, list[TensorInfo]] = {}
        self._loans: Loans | None = None

    def allocate_tensors(self) -> None:
        """Plans for the inputs' shapes. It is needed before the first invoke, and after a resize."""
        self._check_loans()
        self._primary.allocate()

    def invoke(self) -> None:
        """Computes the outputs from the inputs, without the GIL."""
        if self._loans:
            self._check_loans()
        self._primary.invoke()

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies a value, of exactly its type and shape, into an input."""
        if tensor_index not in self._primary.inputs:
            raise ValueError(f"Cannot set tensor: {self._info(tensor_index, PRIMARY_SUBGRAPH)} is not an input.")
        self._primary.write(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NDArray[Any]:
        """A copy of an input, an output or a constant; of any other tensor only if all are preserved."""
        if entry := self._entry_with(tensor_index, subgraph_index):
            return entry.read(tensor_index)
        info = self._info(tensor_index, subgraph_index)
        constant = info.constant()
        if constant is None:
            raise ValueError(
                f"Tensor data is null: Serin does not keep {info}. To read what the primary graph computes on its way,"
                " pass experimental_preserve_all_tensors=True and call allocate_tensors()."
            )
        return constant

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that gives the tensor's present value. What is written to an input's goes into the next invoke.

        Keep the function and not the array: while one is held, allocating, resizing and invoking raise `RuntimeError`.
        """

        def lend() -> NDArray[Any]:
            is_input = tensor_index in self._primary.inputs
            memory = self._primary.stage(tensor_index) if is_input else self.get_tensor(tensor_index)
            self._loans = self._loans or Loans()
            return self._loans.lend(memory)

        return lend

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """Gives an input another shape. With `strict`, only the dimensions that the model leaves free may change."""
        self._check_loans()
        sizes = np.array(tensor_size, np.int32)
        if sizes.ndim != 1:
            raise ValueError(f"A shape is a list of sizes, got {sizes.ndim} dimensions.")
        if input_index not in self._primary.inputs:
            raise ValueError(f"Cannot resize tensor: {self._info(input_index, PRIMARY_SUBGRAPH)} is not an input.")
        shape = tuple(sizes.tolist())
        if strict:
            _check_only_free_sizes_change(self._get_tensor_details(input_index, PRIMARY_SUBGRAPH), shape)
        self._primary.resize(input_index, shape)

    def reset_all_variables(self) -> None:
        """Zeroes the state of recurrent layers. Resource variables and hash tables stay as they are."""
        if self._session.engine:
            self._session.engine._reset_variable_tensors()

    def get_input_details(self) -> list[Details]:
        return [describe(info, self._primary.shape(info)) for info in self._model.inputs]

    def get_output_details(self) -> list[Details]:
        return [describe(info, self._primary.shape(info)) for info in self._model.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        if not 0 <= subgraph_index < self.num_subgraphs():
            raise ValueError(f"subgraph_index is out of range: {subgraph_index}, of {self.num_subgraphs()}.")
        numbers = range(len(self._subgraph_tensors(subgraph_index)))
        return [self._get_tensor_details(number, subgraph_index) for number in numbers]

    def num_subgraphs(self) -> int:
        return self._model._subgraph_count

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of each signature's `inputs` and `outputs`."""
        return {
            key: {role: list(numbers) for role, numbers in ends.items()}
            for key, ends in self._get_full_signature_list().items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out if the model has exactly one signature."""
        if signature_key is None:
            keys = list(self._model.signatures)
            if len(keys) != 1:
                raise ValueError(f"SignatureDef signature_key is None, and the model has {len(keys)} signatures.")
            signature_key = keys[0]
        return SignatureRunner(self, signature_key)

    # Tools call these five although they are private in LiteRT too.

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return {
            key: {"inputs": _numbers_by_name(signature.inputs), "outputs": _numbers_by_name(signature.outputs)}
            for key, signature in sorted(self._model.signatures.items())
        }

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int) -> Details:
        entry = self._entry_with(tensor_index, subgraph_index)
        info = self._info(tensor_index, subgraph_index)
        return describe(info, entry.shape(info) if entry else info.initial_shape)

    def _get_ops_details(self) -> list[Details]:
        return [_describe_node(index, *node) for index, node in enumerate(self._model._primary_nodes())]

    def _get_op_details(self, op_index: int) -> Details:
        nodes = self._model._primary_nodes()
        if not 0 <= op_index < len(nodes):
            raise ValueError(f"Invalid node index {op_index}: the model has {len(nodes)}.")
        return _describe_node(int(op_index), *nodes[op_index])

    def _safe_to_run(self) -> bool:
        return self._loans is None or self._loans.are_returned()

    def _check_loans(self) -> None:
        """A held array would silently stop following its tensor, so this refuses what LiteRT refuses."""
        if not self._safe_to_run():
            raise RuntimeError(
                "There is at least 1 reference to an array from tensor(), or to a slice of one."
                " Delete it, and keep only the function that tensor() gave."
            )

    def _subgraph_tensors(self, subgraph: int) -> list[TensorInfo]:
        if not 0 <= subgraph < self.num_subgraphs():
            raise ValueError(f"Invalid subgraph index {subgraph}: the model has {self.num_subgraphs()}.")
        if subgraph not in self._tensors:
            self._tensors[subgraph] = self._model._subgraph_tensors(subgraph)
        return self._tensors[subgraph]

    def _info(self, number: int, subgraph: int) -> TensorInfo:
        tensors = self._subgraph_tensors(subgraph)
        if not 0 <= operator.index(number) < len(tensors):
            raise ValueError(f"Invalid tensor index {number} exceeds max tensor index {len(tensors)}")
        return tensors[number]

    def _entry_with(self, number: int, subgraph: int) -> Entry | None:
        """The entry point in use that has this tensor as an input or an output."""
        if subgraph == PRIMARY_SUBGRAPH and self._primary.has(number):
            return self._primary
        for key, entry in self._signature_entries.items():
            if entry.has(number) and self._model._subgraph_of(key) == subgraph:
                return entry
        return None

    def _entry_of(self, key: str) -> Entry:
        signature = self._model.signatures[key]
        shares_primary = (
            self._model._subgraph_of(key) == PRIMARY_SUBGRAPH
            and all(info._number in self._primary.inputs for info in signature.inputs)
            and all(info._number in self._primary.outputs for info in signature.outputs)
        )
        if shares_primary:
            return self._primary
        return self._signature_entries.setdefault(key, Entry(self._session, key, signature.inputs, signature.outputs))


class InterpreterWithCustomOps(Interpreter):
    """Refuses any registerer, since those are code for LiteRT's C++ classes."""

    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **kwargs: Any) -> None:
        if custom_op_registerers:
            raise ValueError(
                f"Looking up symbol {custom_op_registerers[0]!r} failed: Serin cannot call LiteRT's registerers."
                " Give the operators to serin.Interpreter."
            )
        super().__init__(**kwargs)


class SignatureRunner:
    """Runs one signature as a function, with its inputs and outputs by name."""

    def __init__(self, interpreter: Interpreter | None = None, signature_key: str | None = None) -> None:
        if interpreter is None or not signature_key:
            raise ValueError("A SignatureRunner needs an interpreter and a signature_key.")
        signatures = interpreter._model.signatures
        if signature_key not in signatures:
            raise ValueError(f'Invalid signature_key provided: "{signature_key}". The model has {list(signatures)}.')
        signature = signatures[signature_key]
        self._entry = interpreter._entry_of(signature_key)
        self._inputs = _numbers_by_name(signature.inputs)
        self._outputs = _numbers_by_name(signature.outputs)

    def __call__(self, /, **kwargs: ArrayLike) -> dict[str, NDArray[Any]]:
        """Resizes the inputs to the arrays' shapes, invokes, and gives copies of the outputs."""
        if kwargs.keys() != self._inputs.keys():
            fault = "number of inputs provided" if len(kwargs) != len(self._inputs) else "Input name"
            raise ValueError(f"Invalid {fault}: the signature takes {list(self._inputs)}, got {list(kwargs)}.")
        entry = self._entry
        arrays = {self._inputs[name]: np.asarray(value) for name, value in kwargs.items()}
        for number, array in arrays.items():
            entry.resize(number, array.shape)
        entry.allocate()
        for number, array in arrays.items():
            entry.write(number, array)
        entry.invoke()
        return {name: entry.read(number) for name, number in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return self._describe(self._inputs, self._entry.inputs)

    def get_output_details(self) -> dict[str, Details]:
        return self._describe(self._outputs, self._entry.outputs)

    def _describe(self, numbers: dict[str, int], infos: dict[int, TensorInfo]) -> dict[str, Details]:
        return {name: describe(infos[number], self._entry.shape(infos[number])) for name, number in numbers.items()}


def _thread_count(num_threads: object) -> int:
    if num_threads is None:
        return 1
    if not isinstance(num_threads, int):
        raise ValueError(f"type of num_threads should be int, got {type(num_threads).__name__}")
    if num_threads < 1:
        raise ValueError(f"num_threads should >= 1, got {num_threads}")
    return min(num_threads, _MOST_THREADS)


def _load(path: StrPath | None, content: bytes | None) -> Model:
    if path and content:
        raise ValueError("Give one of `model_path` and `model_content`, not both.")
    try:
        if path:
            return Model.from_file(path)
        if content:
            return Model.from_bytes(content)
    except IoError as error:
        raise ValueError(f"Could not open {os.fspath(path or '')!r}: {error}") from error
    except (UnknownFormatError, InvalidModelError) as error:
        raise ValueError(f"The model is not a valid Flatbuffer buffer: {error}") from error
    except Error as error:
        raise ValueError(str(error)) from error
    raise ValueError("`model_path` or `model_content` must be specified.")


def _check_only_free_sizes_change(details: Details, shape: tuple[int, ...]) -> None:
    signature = details["shape_signature"].tolist()
    has_rank = len(shape) == len(signature)
    if not has_rank or any(fixed not in (-1, size) for fixed, size in zip(signature, shape, strict=True)):
        raise RuntimeError(f"A strict resize changes only the sizes that are -1 in {signature}, got {list(shape)}.")


def _numbers_by_name(infos: list[TensorInfo]) -> dict[str, int]:
    """In the order of the names, as LiteRT has them."""
    return dict(sorted((info.name, info._number) for info in infos))


def _describe_node(index: int, name: str, inputs: list[TensorInfo | None], outputs: list[TensorInfo]) -> Details:
    return {
        "index": index,
        "op_name": name,
        "inputs": np.array([info._number if info else _ABSENT_INPUT for info in inputs], np.int32),
        "outputs": np.array([info._number for info in outputs], np.int32),
        "operand_types": [scalar_type(info) for info in inputs if info],
        "result_types": [scalar_type(info) for info in outputs],
    }
