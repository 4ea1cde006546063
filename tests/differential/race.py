#!/usr/bin/env python3
"""Races Serin against LiteRT on fresh models of every builtin operator in every type, and lists the worst ratios.

The models are those of run.py, at the sizes that real ones have. A ratio is LiteRT's time for a warm invoke over
Serin's. Models that LiteRT refuses, or runs in under 10 µs, are not counted.
"""

from __future__ import annotations

import argparse
import math
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from builder import Builder, File, Shape
from cases import FAMILIES, Family
from elements import I32, Array, Type
from isolation import last_results
from numpy.typing import ArrayLike
from runtimes import Serin, fill_litert, open_litert

SHORTEST_SECONDS = 10e-6
LONGEST_SECONDS = 0.05
TURN_SECONDS = 0.001
# A model that loses its first turn gets this many more, so that noise does not list it.
MORE_TURNS = 6
MOST_ELEMENTS = 1 << 20


class RealisticBuilder(Builder):
    """Sizes as real models have them: one row, tiny, odd, wide and batched."""

    def size(self, most: int = 70) -> int:
        """`most` tells a batch or a window from the side of an image, and both from a number of channels."""
        if most < 10:
            return self.pick(1, self.between(1, most))
        if most <= 20:
            return self.pick(1, 1, 7, 14, 28, 40, 64, self.between(2, 50))
        return self.pick(1, 3, 8, 16, 24, 32, 64, 128, 256, 512, self.between(2, 30), self.between(30, 300))

    def shape(self, least_rank: int = 0, most_rank: int = 5, empty: float = 0) -> list[int]:
        rank = min(most_rank, max(least_rank, self.between(2, 4)))
        sizes = [self.size(20) if axis < rank - 1 else self.size() for axis in range(rank)]
        if rank > 2:
            sizes[0] = self.size(4)
        least = self.pick(2_000, 20_000, 100_000) // 8 ** max(0, 2 - rank)
        while sizes and math.prod(sizes) < least:
            sizes[self.between(min(1, rank - 1), rank - 1)] *= 2
        while math.prod(sizes) > MOST_ELEMENTS // 4:
            sizes[sizes.index(max(sizes))] //= 2
        return sizes

    def values(self, kind: Type, shape: Shape, low: float | None = None, high: float | None = None) -> Array:
        if math.prod(shape) > MOST_ELEMENTS:
            raise MemoryError
        return super().values(kind, shape, low, high)

    def setting(self, values: ArrayLike, kind: Type = I32) -> int:
        return self.drawn(kind, lambda: values, constant=0.95)


@dataclass(frozen=True)
class Result:
    name: str
    seed: int
    shapes: str
    theirs: float
    ours: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def __str__(self) -> str:
        times = f"{1e6 * self.theirs:9.1f} {1e6 * self.ours:9.1f}"
        return f"{self.ratio:5.2f} {times}  {self.name} --seed {self.seed}  {self.shapes}"


def seconds(invoke: Callable[[], object]) -> float:
    """The median of one turn."""
    times: list[float] = []
    deadline = time.perf_counter() + TURN_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        before = time.perf_counter()
        invoke()
        times.append(time.perf_counter() - before)
    return statistics.median(times)


def describe(file: File) -> str:
    """The first node's operands, with a star on constants."""
    graph = file.graphs[0].graph
    operands = [graph.tensors[number] for number in graph.operators[0].inputs[:4] if number >= 0]
    return " ".join("x".join(map(str, tensor.shape or [1])) + "*" * bool(tensor.buffer) for tensor in operands)


def race(family: Family, serin: Serin, args: argparse.Namespace, seed: int) -> Iterator[Result]:
    try:
        file = family.draw(seed, RealisticBuilder)
        model, inputs = file.serialize(), [draw() for draw in file.draws]
        peer = open_litert(model, "XNNPACK", args.threads)
        fill_litert(peer, inputs)
        # The native call, so that the wrapper's checks are not timed against the peer.
        invoke_peer = peer._interpreter.Invoke
        invoke_peer()
    except (MemoryError, RuntimeError, ValueError):
        return
    theirs = [seconds(invoke_peer)]
    if not SHORTEST_SECONDS <= theirs[0] <= LONGEST_SECONDS:
        return
    # This stands if Serin fails.
    yield Result(family.name, seed, "Serin failed", theirs[0], math.inf)
    with serin.open(model, args.threads) as interpreter:
        serin.fill(interpreter, inputs)
        serin.invoke(interpreter)
        invoke = serin.native_invoke(interpreter)
        ours = [seconds(invoke)]
        for _ in range(MORE_TURNS if ours[0] > theirs[0] else 0):
            theirs.append(seconds(invoke_peer))
            ours.append(seconds(invoke))
        # The timed calls do not look at the status.
        serin.invoke(interpreter)
    result = Result(family.name, seed, describe(file), statistics.median(theirs), statistics.median(ours))
    if args.save and result.ratio < args.at_least:
        args.save.mkdir(parents=True, exist_ok=True)
        stem = args.save / f"{family.name.replace('/', '_')}_{seed}"
        stem.with_suffix(".tflite").write_bytes(model)
        np.savez(stem, **{str(index): array for index, array in enumerate(inputs)}, allow_pickle=False)
    yield result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=Path, help="the path of libserin.so")
    parser.add_argument("--only", default="", help="a regular expression for names such as ADD/float32")
    parser.add_argument("--models", type=int, default=4, help="how many to draw for each operator and type")
    parser.add_argument("--seed", type=int, default=0, help="the first model's seed")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--at-least", type=float, default=0.9, help="list the ratios below this, and fail")
    parser.add_argument("--save", type=Path, help="a folder for the listed models and their inputs")
    args = parser.parse_args()
    serin = Serin(args.library)
    results: list[Result] = []
    for family in FAMILIES:
        if re.search(args.only, family.name):
            raced = last_results(partial(race, family, serin, args), args.seed, verbose=False)
            results += [result for _, result in islice(raced, args.models * family.weight) if result]
    losses = sorted((result for result in results if result.ratio < args.at_least), key=lambda result: result.ratio)
    print("ratio LiteRT µs  Serin µs", *losses, sep="\n")
    median = statistics.median(result.ratio for result in results)
    print(f"{len(results)} models, median ratio {median:.2f}, {len(losses)} below {args.at_least}")
    return 1 if losses else 0


if __name__ == "__main__":
    sys.exit(main())
