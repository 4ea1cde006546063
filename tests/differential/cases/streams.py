"""Long chains of tiny nodes, as converters unroll the recurrent cells of streaming audio."""

from __future__ import annotations

from dataclasses import dataclass

from builder import Builder
from elements import F32, I8, I32, Q8, Type

from .elementwise import FIXED
from .layers import bias, weights
from .registry import family


@dataclass(frozen=True)
class Row:
    number: int
    kind: Type
    width: int


class Cell:
    def __init__(self, b: Builder, kind: Type, stored: Type) -> None:
        self.b, self.kind, self.stored = b, kind, stored

    def given(self, width: int) -> Row:
        kind = self.b.ranged(self.kind, -1, 1)
        return Row(self.b.data(kind, [1, width], -1, 1), kind, width)

    def node(self, op: str, inputs: list[int], width: int, table: str = "", /, **options: object) -> Row:
        fixed = FIXED.get(op, {}).get(self.kind)
        kind = self.kind.scaled(*fixed) if fixed else self.b.ranged(self.kind)
        [number] = self.b.node(op, inputs, [self.b.tensor(kind, [1, width])], table, **options)
        return Row(number, kind, width)

    def apply(self, op: str, *rows: Row) -> Row:
        return self.node(op, [row.number for row in rows], rows[0].width, op.title() if len(rows) > 1 else "")

    def split(self, x: Row, count: int) -> list[Row]:
        width = x.width // count
        parts = [self.b.tensor(x.kind, [1, width]) for _ in range(count)]
        self.b.node("SPLIT", [self.b.constant(I32, 1), x.number], parts, "Split", numSplits=count)
        return [Row(part, x.kind, width) for part in parts]

    def dense(self, x: Row, matrix: tuple[int, Type], units: int) -> Row:
        w, w_type = matrix
        inputs = [x.number, w, bias(self.b, x.kind, w_type, units)]
        return self.node("FULLY_CONNECTED", inputs, units, "FullyConnected")


@family("FULLY_CONNECTED", [F32, Q8, I8], "stream", weight=2)
def unrolled_lstm(b: Builder, _: str, kind: Type) -> None:
    # Rounding adds up from step to step.
    b.file.slack = 12
    cell = Cell(b, Q8 if kind == Q8 else F32, F32 if kind == F32 else I8)
    depth, units = b.size(40), b.size(40)
    from_input = weights(b, cell.stored, [4 * units, depth], depth, None)
    from_output = weights(b, cell.stored, [4 * units, units], units, None)
    output, memory = cell.given(units), cell.given(units)
    for _step in range(b.size(20)):
        sums = [cell.dense(cell.given(depth), from_input, 4 * units), cell.dense(output, from_output, 4 * units)]
        let_in, keep, news, let_out = cell.split(cell.apply("ADD", *sums), 4)
        kept = cell.apply("MUL", cell.apply("LOGISTIC", keep), memory)
        memory = cell.apply("ADD", kept, cell.apply("MUL", cell.apply("LOGISTIC", let_in), cell.apply("TANH", news)))
        output = cell.apply("MUL", cell.apply("LOGISTIC", let_out), cell.apply("TANH", memory))
    b.output(output.number, output.kind)
