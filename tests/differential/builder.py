"""Builds a small `.tflite` model, and draws its inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from elements import F32, I32, Array, Type
from numpy.typing import ArrayLike

Item = TypeVar("Item")
Shape = Sequence[int]
ABSENT = -1
WORDS = np.array([b"", b"a", b"tern", b"serin", b"two words", "\u00e9t\u00e9".encode(), b"x" * 40])
# The first version of an operator that LiteRT registers, where that is not 1.
VERSIONS = {"BROADCAST_TO": 2}


@dataclass
class File:
    """What the subgraphs of a model share."""

    rng: np.random.Generator
    codes: list[str] = field(default_factory=list)
    buffers: list[bytes] = field(default_factory=lambda: [b""])
    graphs: list[Builder] = field(default_factory=list)
    # For each input of the model, what draws its values.
    draws: list[Callable[[], Array]] = field(default_factory=list)
    # For each output: the type that it was computed in.
    output_types: list[Type] = field(default_factory=list)
    # How many of its type's usual tolerances an output may be off by.
    slack: float = 1

    def serialize(self) -> bytes:
        def code(name: str) -> Any:
            if not hasattr(schema.BuiltinOperator, name):
                return schema.OperatorCodeT(schema.BuiltinOperator.CUSTOM, name, 1, schema.BuiltinOperator.CUSTOM)
            number = getattr(schema.BuiltinOperator, name)
            return schema.OperatorCodeT(min(number, 127), None, VERSIONS.get(name, 1), number)

        model = schema.ModelT(version=3, operatorCodes=[code(name) for name in self.codes])
        model.subgraphs = [builder.graph for builder in self.graphs]
        model.buffers = [schema.BufferT(np.frombuffer(data, np.uint8) if data else None) for data in self.buffers]
        writer = flatbuffers.Builder()
        writer.Finish(model.Pack(writer), b"TFL3")
        return bytes(writer.Output())


class Builder:
    """One subgraph, and random choices for it. Tensors are known by their numbers."""

    def __init__(self, file: File) -> None:
        self.file, self.rng, self.index = file, file.rng, len(file.graphs)
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        file.graphs.append(self)

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high, endpoint=True))

    def uniform(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def flip(self, chance: float = 0.5) -> bool:
        return self.uniform(0, 1) < chance

    def pick(self, *items: Item) -> Item:
        return items[self.between(0, len(items) - 1)]

    def size(self, most: int = 70) -> int:
        """Mostly small, and now and then past a few vectors."""
        return self.between(1, most if self.flip(0.3) else min(most, 6))

    def shape(self, least_rank: int = 0, most_rank: int = 5, empty: float = 0) -> list[int]:
        sizes = [self.size() for _ in range(self.between(least_rank, most_rank))]
        most = 100_000 if self.flip(0.1) else 4000
        while math.prod(sizes) > most:
            sizes[sizes.index(max(sizes))] //= 2
        if sizes and self.flip(empty):
            sizes[self.between(0, len(sizes) - 1)] = 0
        return sizes

    def signed(self, axis: int, rank: int) -> int:
        """An axis, counted from either end."""
        return axis - rank * self.flip(0.3)

    def ranged(self, kind: Type, low: float = -4, high: float = 4) -> Type:
        """`kind`, with a quantisation near this range if it takes one."""
        return kind.covering(low * self.uniform(0.7, 1.3), high * self.uniform(0.7, 1.3))

    def values(self, kind: Type, shape: Shape, low: float | None = None, high: float | None = None) -> Array:
        """Stored values. With no range, an integer type uses all of its own."""
        size, letter = tuple(shape), np.dtype(kind.dtype).kind
        if letter == "S":
            return np.asarray(WORDS[self.rng.integers(len(WORDS), size=size)])
        if letter == "b":
            return np.asarray(self.rng.random(size) < 0.5)
        if kind.is_integer and (low is None or high is None or not kind.scales):
            least, most = kind.limits
            if low is not None and high is not None:
                least, most = max(least, math.ceil(low)), min(most, math.floor(high))
            return np.asarray(self.rng.integers(least, most, size, kind.dtype, endpoint=True))  # type: ignore[call-overload]
        real, imaginary = self.rng.uniform(-4 if low is None else low, 4 if high is None else high, (2, *size))
        return kind.stored(real + 1j * imaginary if letter == "c" else real)

    def tensor(self, kind: Type, shape: Shape | None = None, data: bytes = b"") -> int:
        """A tensor with no `shape` leaves each runtime to infer one."""
        tensor = schema.TensorT(list(shape or []), getattr(schema.TensorType, kind.schema_name))
        tensor.name, tensor.hasRank = f"t{len(self.graph.tensors)}", shape is not None
        if kind.scales:
            zero_points = [kind.zero_point] * len(kind.scales)
            tensor.quantization = schema.QuantizationParametersT(scale=list(kind.scales), zeroPoint=zero_points)
            tensor.quantization.quantizedDimension = kind.axis
        if data:
            tensor.buffer = len(self.file.buffers)
            self.file.buffers.append(data)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, kind: Type, values: ArrayLike) -> int:
        array = np.asarray(values, kind.dtype)
        return self.tensor(kind, array.shape, kind.encode(array))

    def parameter(self, kind: Type, shape: Shape | None = None) -> int:
        """An input of the subgraph."""
        self.graph.inputs.append(number := self.tensor(kind, shape))
        return number

    def variable(self, kind: Type, shape: Shape) -> int:
        self.graph.tensors[number := self.tensor(kind, shape)].isVariable = True
        return number

    def drawn(self, kind: Type, draw: Callable[[], ArrayLike], constant: float = 0) -> int:
        """An input that is drawn anew for each invoke or, by the chance `constant`, a constant."""
        first = np.asarray(draw(), kind.dtype)
        if self.flip(constant) and first.size:
            return self.constant(kind, first)
        outer = kind if kind.is_native else F32
        self.file.draws.append(lambda: np.asarray(draw(), outer.dtype))
        given = self.parameter(outer, first.shape)
        return given if kind.is_native else self.node("CAST", [given], [self.tensor(kind, first.shape)])[0]

    def data(
        self, kind: Type, shape: Shape, low: float | None = None, high: float | None = None, constant: float = 0
    ) -> int:
        return self.drawn(kind, lambda: self.values(kind, shape, low, high), constant)

    def setting(self, values: ArrayLike, kind: Type = I32) -> int:
        """Sizes, axes and the like: mostly a constant, and otherwise an input that does not change."""
        return self.drawn(kind, lambda: values, constant=0.7)

    def node(
        self, name: str, inputs: list[int], outputs: list[int], table: str = "", /, **options: object
    ) -> list[int]:
        """Adds an operator, whose options go in the schema's table `<table>Options`."""
        if name not in self.file.codes:
            self.file.codes.append(name)
        node = schema.OperatorT(self.file.codes.index(name), inputs, outputs)
        if table:
            union = "" if hasattr(schema.BuiltinOptions, f"{table}Options") else "2"
            number = getattr(getattr(schema, f"BuiltinOptions{union}"), f"{table}Options")
            setattr(node, f"builtinOptions{union}Type", number)
            setattr(node, f"builtinOptions{union}", getattr(schema, f"{table}OptionsT")(**options))
        self.graph.operators.append(node)
        return outputs

    def output(self, number: int, kind: Type) -> None:
        if not kind.is_native:
            [number] = self.node("CAST", [number], [self.tensor(F32)])
        self.graph.outputs.append(number)
        self.file.output_types.append(kind)

    def apply(
        self, name: str, inputs: list[int], kinds: Type | list[Type], table: str = "", /, **options: object
    ) -> list[int]:
        """As `node`, with outputs of these types that are the model's."""
        kinds = kinds if isinstance(kinds, list) else [kinds]
        outputs = self.node(name, inputs, [self.tensor(kind) for kind in kinds], table, **options)
        for number, kind in zip(outputs, kinds):
            self.output(number, kind)
        return outputs

    def custom_options(self, options: bytes) -> None:
        """Gives them to the last operator."""
        self.graph.operators[-1].customOptions = np.frombuffer(options, np.uint8)

    def declare(self, number: int, shape: Shape) -> None:
        """States the shape of an output, for the operators that take it from the file."""
        self.graph.tensors[number].shape, self.graph.tensors[number].hasRank = list(shape), True
