"""Control flow, variables, hash tables and random numbers."""

from __future__ import annotations

import numpy as np
from builder import WORDS, Builder, Shape
from elements import BOOL, EVERY, F32, I32, I64, RESOURCE, STRING, Type

from .movement import exact
from .registry import family

CARRIED = [kind for kind in EVERY if not kind.packed_bits]


def branch(b: Builder, kind: Type, shape: Shape, twice: bool = False) -> int:
    """A subgraph of two inputs that passes one on, and shuffles the rows of the other."""
    body = Builder(b.file)
    pair = [body.parameter(kind, shape) for _ in range(2)][:: b.pick(1, -1)]
    rows = body.constant(I32, b.rng.integers(0, shape[0], shape[0] * (1 + twice)))
    if kind.dtype.startswith(("complex", "uint", "float64")) and not kind.quantized:
        body.graph.outputs = pair
    else:
        body.graph.outputs = [*body.node("GATHER", [pair[0], rows], [body.tensor(kind)], "Gather"), pair[1]]
    return body.index


@family("IF STABLEHLO_CASE STABLEHLO_COMPOSITE", CARRIED)
def call(b: Builder, op: str, kind: Type) -> None:
    kind, shape = exact(b, kind), b.shape(1, 1 if kind == STRING else 3)
    pair, kinds = [b.data(kind, shape), b.data(kind, shape, constant=0.3)], [kind, kind]
    if op == "IF":
        then, otherwise = branch(b, kind, shape), branch(b, kind, shape, twice=b.flip())
        inputs = [b.data(BOOL, b.pick([], [1])), *pair]
        b.apply(op, inputs, kinds, "If", thenSubgraphIndex=then, elseSubgraphIndex=otherwise)
    elif op == "STABLEHLO_CASE":
        branches = [branch(b, kind, shape) for _ in range(b.between(1, 3))]
        b.apply(op, [b.data(I32, [], -1, 3), *pair], kinds, "StablehloCase", branchSubgraphIndices=branches)
    else:
        options = {"name": "test.shuffle", "compositeAttributes": [0, 0, 1, 0, 0, 36, 1]}
        b.apply(op, pair, kinds, "StableHLOComposite", decompositionSubgraphIndex=branch(b, kind, shape), **options)


@family("WHILE", CARRIED)
def while_(b: Builder, op: str, kind: Type) -> None:
    kind, shape, grows = exact(b, kind), b.shape(1, 3), b.flip(0.4)
    condition, body = Builder(b.file), Builder(b.file)
    kinds, shapes = [I32, kind, kind], [[], shape, shape]
    count, _, _ = map(condition.parameter, kinds, shapes)
    condition.graph.outputs = condition.node("LESS", [count, condition.constant(I32, 4)], [condition.tensor(BOOL)])
    count, first, second = map(body.parameter, kinds, shapes)
    [count] = body.node("ADD", [count, body.constant(I32, 1)], [body.tensor(I32)], "Add")

    def joined(*parts: int) -> list[int]:
        return body.node("CONCATENATION", list(parts), [body.tensor(kind)], "Concatenation")

    # LiteRT loses one of two values that only trade places, so they trade through copies.
    results = (
        [*joined(first, second), second]
        if grows
        else [*joined(second), *joined(first)]
        if b.flip(0.7)
        else [first, second]
    )
    body.graph.outputs = [count, *results]
    inputs = [b.data(I32, [], 0, 4), b.data(kind, shape), b.data(kind, shape, constant=0.3)]
    b.apply(op, inputs, kinds, "While", condSubgraphIndex=condition.index, bodySubgraphIndex=body.index)


def once(b: Builder) -> Builder:
    setup = Builder(b.file)
    b.node("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=setup.index)
    return setup


@family("VAR_HANDLE CALL_ONCE ASSIGN_VARIABLE", [F32])
@family("READ_VARIABLE", [kind for kind in CARRIED if kind != STRING])
def variables(b: Builder, _: str, kind: Type) -> None:
    """A delay line: each invoke gives the values of the variables, and moves its input along them."""
    kind, shape, setup = exact(b, kind), b.shape(), once(b)
    value = b.data(kind, shape)
    for index in range(b.between(1, 3)):
        name = {"container": b.pick("", "box"), "sharedName": f"v{index}"}
        handle = setup.node("VAR_HANDLE", [], [setup.tensor(RESOURCE, [])], "VarHandle", **name)
        setup.node("ASSIGN_VARIABLE", [*handle, setup.constant(kind, b.values(kind, shape))], [])
        handle = b.node("VAR_HANDLE", [], [b.tensor(RESOURCE, [])], "VarHandle", **name)
        [before] = b.apply("READ_VARIABLE", handle, kind)
        if b.flip(0.7):
            b.declare(before, shape)
        b.node("ASSIGN_VARIABLE", [*handle, value], [])
        value = before


@family("HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE", [I64, STRING])
def hashtable(b: Builder, _: str, key: Type) -> None:
    value, count, number = I64 if key == STRING else STRING, b.size(9), b.between(0, 9)
    codes = (5, 4) if key == STRING else (4, 5)

    def table(graph: Builder) -> list[int]:
        options = {"tableId": number, "keyDtype": codes[0], "valueDtype": codes[1]}
        return graph.node("HASHTABLE", [], [graph.tensor(RESOURCE, [1])], "Hashtable", **options)

    filler = once(b) if b.flip() else b
    columns = [filler.constant(kind, b.values(kind, [count], -5, 5)) for kind in (key, value)]
    filler.node("HASHTABLE_IMPORT", table(filler) + columns, [])
    default = b.constant(value, WORDS[2:3] if value == STRING else np.array([-7]))
    b.apply("HASHTABLE_FIND", [*table(b), b.data(key, b.shape(1, 3), -5, 5), default], value)
    b.apply("HASHTABLE_SIZE", table(b), I64)


@family("RANDOM_UNIFORM RANDOM_STANDARD_NORMAL", [F32], weight=2)
@family("MULTINOMIAL", [I32, I64])
def random(b: Builder, op: str, kind: Type) -> None:
    if op == "MULTINOMIAL":
        inputs = [b.data(F32, b.shape(2, 2)), b.setting(b.size())]
    else:
        # LiteRT writes past an odd number of normal values.
        inputs = [b.setting([*b.shape(0, 3), 2 * b.size(5) - (op == "RANDOM_UNIFORM")])]
    b.apply(op, inputs, kind, "Random", seed=b.between(1, 2**62), seed2=b.between(-(2**62), 2**62))
