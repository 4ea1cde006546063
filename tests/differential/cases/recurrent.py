"""Recurrent layers, whose state carries over from one invoke to the next. The type is that of their weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from builder import ABSENT, Builder, Shape
from elements import F32, I8, I16, I32, Q8, Q16, QU8, U8, Type

from .registry import family

STORED = [F32, I8, U8]
TANH = 4


def matrix(b: Builder, kind: Type, shape: Shape) -> int:
    """Float weights, or symmetric 8-bit ones, which old files call uint8."""
    reach = 1 / np.sqrt(shape[-1])
    if kind == F32:
        return b.constant(kind, b.values(F32, shape, -reach, reach))
    scale = b.uniform(0.5, 1) * reach / 127
    return b.constant(kind.scaled(scale), b.values(I8, shape, -127, 127).view(kind.dtype))


def sequence(b: Builder, batch: int, steps: int, depth: int, time_major: bool, kind: Type = F32) -> int:
    return b.data(kind, [steps, batch, depth] if time_major else [batch, steps, depth], -1, 1)


@family("RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN", STORED, weight=2)
def rnn(b: Builder, op: str, kind: Type) -> None:
    batch, steps, depth, time_major = b.size(4), b.size(5), b.size(40), b.flip()
    options = {"fusedActivationFunction": b.pick(0, 1, 3, TANH), "asymmetricQuantizeInputs": b.flip()}

    def cell(units: int) -> list[int]:
        parameters = [matrix(b, kind, [units, depth]), matrix(b, kind, [units, units]), matrix(b, F32, [units])]
        return [*parameters, b.variable(F32, [batch, units])]

    if op == "RNN":
        b.apply(op, [b.data(F32, [batch, depth], -1, 1), *cell(b.size(40))], F32, "RNN", **options)
        return
    x = sequence(b, batch, steps, depth, time_major)
    if op.startswith("UNI"):
        b.apply(op, [x, *cell(b.size(40))], F32, "SequenceRNN", timeMajor=time_major, **options)
        return
    units, merge, extra = [b.size(40), b.size(40)], b.flip(), [ABSENT] * 3
    if b.flip():
        extra[0] = sequence(b, batch, steps, depth, time_major)
        if b.flip():
            extra[1:] = [matrix(b, kind, [count, depth]) for count in units]
    inputs, outputs = [x, *cell(units[0]), *cell(units[1]), *extra], [F32] * (2 - merge)
    b.apply(op, inputs, outputs, "BidirectionalSequenceRNN", timeMajor=time_major, mergeOutputs=merge, **options)


@family("SVDF", [*STORED, Q8], weight=2)
def svdf(b: Builder, op: str, kind: Type) -> None:
    batch, depth, units, rank, memory = b.size(4), b.size(40), b.size(20), b.between(1, 3), b.size(10)
    filters, options = units * rank, {"rank": rank, "asymmetricQuantizeInputs": b.flip()}
    if kind != Q8:
        inputs = [
            b.data(F32, [batch, depth], -1, 1),
            matrix(b, kind, [filters, depth]),
            matrix(b, kind, [filters, memory]),
        ]
        inputs += [b.pick(ABSENT, matrix(b, F32, [units])), b.variable(F32, [batch, filters * memory])]
        b.apply(op, inputs, F32, "SVDF", fusedActivationFunction=b.pick(0, 1), **options)
        return
    state, time = Q16.scaled(2**-12), Q16.scaled(2**-15)
    offsets = I32.scaled(state.scale * time.scale)
    inputs = [b.data(b.ranged(Q8, -1, 1), [batch, depth]), matrix(b, I8, [filters, depth])]
    inputs += [b.data(time, [filters, memory], -0.5, 0.5, 1), b.data(offsets, [units], -0.3, 0.3, 1)]
    inputs += [b.variable(state, [batch, filters * memory])]
    b.apply(op, inputs, b.ranged(Q8, -1, 1), "SVDF", fusedActivationFunction=1, **options)


@dataclass
class Cell:
    """The sizes of an LSTM, and which of its optional parts it has."""

    depth: int
    units: int
    results: int
    coupled: bool
    peephole: bool
    projection: bool

    @staticmethod
    def draw(b: Builder, depth: int) -> Cell:
        units, projection = b.size(40), b.flip(0.4)
        return Cell(depth, units, b.size(20) if projection else units, b.flip(0.3), b.flip(0.4), projection)

    def gates(self, tensors: list[int]) -> list[int]:
        return [ABSENT, *tensors[1:]] if self.coupled else tensors

    def matrices(self, b: Builder, kind: Type, width: int) -> list[int]:
        return self.gates([matrix(b, kind, [self.units, width]) for _ in range(4)])

    def parameters(self, b: Builder, kind: Type) -> list[int]:
        peepholes = [matrix(b, kind, [self.units]) if self.peephole else ABSENT for _ in range(3)]
        projection = [ABSENT, ABSENT]
        if self.projection:
            projection = [matrix(b, kind, [self.results, self.units]), b.pick(ABSENT, matrix(b, F32, [self.results]))]
        weights = self.matrices(b, kind, self.depth) + self.matrices(b, kind, self.results) + self.gates(peepholes)
        return weights + self.gates([matrix(b, F32, [self.units]) for _ in range(4)]) + projection

    def state(self, b: Builder, batch: int, output: Type = F32, cell: Type = F32) -> list[int]:
        return [b.variable(output, [batch, self.results]), b.variable(cell, [batch, self.units])]


def clips(b: Builder) -> dict[str, object]:
    return {"cellClip": b.pick(0, 0.6), "projClip": b.pick(0, 0.2)}


@family("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", STORED, weight=3)
def lstm(b: Builder, op: str, kind: Type) -> None:
    batch, cell, time_major = b.size(4), Cell.draw(b, b.size(40)), b.flip()
    inputs = cell.parameters(b, kind) + cell.state(b, batch)
    norms = cell.gates([b.data(F32, [cell.units], 0.5, 1.5, 1) for _ in range(4)])
    inputs += b.pick([], [ABSENT] * 4, norms if cell.units > 3 else [])
    options = {"fusedActivationFunction": b.pick(TANH, TANH, 1, 3), "asymmetricQuantizeInputs": b.flip(), **clips(b)}
    if op == "LSTM":
        b.apply(op, [b.data(F32, [batch, cell.depth], -1, 1), *inputs], F32, "LSTM", **options)
    else:
        x = sequence(b, batch, b.size(5), cell.depth, time_major)
        b.apply(op, [x, *inputs], F32, "UnidirectionalSequenceLSTM", timeMajor=time_major, **options)


@family("BIDIRECTIONAL_SEQUENCE_LSTM", STORED, weight=3)
def bidirectional_lstm(b: Builder, op: str, kind: Type) -> None:
    batch, steps, depth, time_major, merge = b.size(4), b.size(5), b.size(40), b.flip(), b.flip()
    # LiteRT reads past its state where merged outputs have the batch first.
    batch = 1 if merge and not time_major else batch
    # It also wants the two directions alike.
    cell, extra = Cell.draw(b, depth), [ABSENT] * 9
    inputs = [sequence(b, batch, steps, depth, time_major)]
    inputs += cell.parameters(b, kind) + cell.parameters(b, kind) + cell.state(b, batch) + cell.state(b, batch)
    if b.flip():
        extra[0] = sequence(b, batch, steps, depth, time_major)
        if b.flip():
            extra[1:] = cell.matrices(b, kind, depth) + cell.matrices(b, kind, depth)
    options = {
        "fusedActivationFunction": TANH,
        "asymmetricQuantizeInputs": b.flip(),
        "timeMajor": time_major,
        **clips(b),
    }
    b.apply(op, inputs + extra, [F32] * (2 - merge), "BidirectionalSequenceLSTM", mergeOutputs=merge, **options)


@family("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", [Q8], weight=4)
def integer_lstm(b: Builder, op: str, kind: Type) -> None:
    batch, cell, time_major = b.size(4), Cell.draw(b, b.size(40)), b.flip()
    given, result, normalized = b.ranged(kind, -1, 1), b.ranged(kind, -1, 1), b.flip(0.3) and cell.units > 3
    hidden = b.ranged(kind, -1, 1) if cell.projection else result

    def scale(tensor: int) -> float:
        return float(b.graph.tensors[tensor].quantization.scale[0])

    def offsets(step: float, count: int) -> int:
        return b.data(I32.scaled(step), [count], -0.3, 0.3, 1)

    def vectors(count: int, step: float, low: float, high: float) -> list[int]:
        return cell.gates([b.data(I16.scaled(step), [cell.units], low, high, 1) for _ in range(count)])

    weights = [matrix(b, I8, [cell.units, cell.depth]) for _ in range(4)]
    inputs = cell.gates(weights) + cell.matrices(b, I8, cell.results)
    inputs += vectors(3, 2**-15, -0.5, 0.5) if cell.peephole else [ABSENT] * 3
    inputs += cell.gates([offsets(2**-24 if normalized else given.scale * scale(w), cell.units) for w in weights])
    if cell.projection:
        inputs += [w := matrix(b, I8, [cell.results, cell.units]), offsets(hidden.scale * scale(w), cell.results)]
    else:
        inputs += [ABSENT] * 2
    inputs += cell.state(b, batch, result, I16.scaled(2 ** -b.between(10, 12)))
    inputs += vectors(4, 2**-14, 0.5, 1.5) if normalized else [ABSENT] * 4
    options = {"fusedActivationFunction": TANH, **clips(b)}
    if op == "LSTM":
        b.apply(op, [b.data(given, [batch, cell.depth]), *inputs], result, "LSTM", **options)
    else:
        x = sequence(b, batch, b.size(5), cell.depth, time_major, given)
        b.apply(op, [x, *inputs], result, "UnidirectionalSequenceLSTM", timeMajor=time_major, **options)
    b.graph.operators[-1].intermediates = [b.tensor(kind, [0]) for kind in [*[I16.scaled(2**-12)] * 4, hidden]]


@family("LSTM", [F32, QU8], "basic", weight=2)
def basic_lstm(b: Builder, op: str, kind: Type) -> None:
    batch, depth, units = b.size(4), b.size(40), b.size(20)
    value = stored = offsets = state = gates = kind
    if kind == QU8:
        value, stored, state, gates = (
            QU8.scaled(1 / 128, 128),
            QU8.scaled(1 / 300, 128),
            I16.scaled(2**-11),
            I16.scaled(2**-12),
        )
        offsets = I32.scaled(value.scale * stored.scale)
    inputs = [b.data(value, [batch, depth], -1, 1), b.data(value, [batch, units], -1, 1)]
    inputs += [b.data(stored, [4 * units, depth + units], -0.4, 0.4, 1), b.data(offsets, [4 * units], -1, 1, 1)]
    inputs += [b.data(state, [batch, units], -2, 2)]
    b.apply(op, inputs, [value, state, value, gates], "LSTM", fusedActivationFunction=TANH, kernelType=1)
