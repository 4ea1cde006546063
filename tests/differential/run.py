#!/usr/bin/env python3
"""Builds fresh models of every builtin operator in every type, and compares Serin's outputs with LiteRT's.

LiteRT decides which types an operator has: a model that it refuses is not counted, though Serin must not crash on
it. A model passes if three invokes agree with one of LiteRT's three sets of kernels.
"""

from __future__ import annotations

import argparse
import ctypes
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from builder import Builder
from cases import FAMILIES, Family
from compare import mismatch
from isolation import last_results
from runtimes import KERNELS, Faulted, Refused, Serin, run_litert

INVOKES = 3
# A family is given up once LiteRT has refused this many models and run none.
PATIENCE = 4


@dataclass(frozen=True)
class Verdict:
    """`counts` is whether LiteRT ran the model."""

    counts: bool
    problem: str | None = None
    note: str = ""


def fill_allocations(byte: int) -> None:
    """Has glibc fill new allocations with this byte, which must not be 255."""
    m_perturb = -6
    ctypes.CDLL(None).mallopt(m_perturb, byte ^ 0xFF)


def judge(family: Family, seed: int, serin: Serin, save: Path | None) -> Iterator[Verdict]:
    """Yields the verdict that holds if the process dies in the next step; the last one is final."""
    yield Verdict(False, "the generator failed")
    file = family.draw(seed, Builder)
    model, invokes = file.serialize(), [[draw() for draw in file.draws] for _ in range(INVOKES)]
    if save:
        save.mkdir(parents=True, exist_ok=True)
        stem = save / f"{family.name.replace('/', '_')}_{seed}"
        stem.with_suffix(".tflite").write_bytes(model)
        np.savez(stem, **{str(index): array for index, array in enumerate(invokes[0])}, allow_pickle=False)
    yield Verdict(True, "Serin crashed or hung")
    actual, refusal = [], None
    fill_allocations(0xB2)
    try:
        actual = serin.run(model, invokes, threads=1 + seed % 2)
    except Faulted as error:
        yield Verdict(True, str(error))
        return
    except Refused as error:
        refusal = f"refused: {error}"
    # LiteRT's integer LSTM reads memory that it has not written, and is right only where that holds zeros.
    fill_allocations(0)
    verdict = Verdict(False, note="LiteRT crashed")
    for kernels in KERNELS:
        yield verdict
        try:
            expected = run_litert(model, invokes, kernels)
        except Refused as error:
            verdict = verdict if verdict.counts else Verdict(False, note=str(error))
            continue
        problem = refusal or mismatch(file, actual, expected)
        if not problem or not verdict.counts:
            verdict = Verdict(True, problem and f"{problem} ({kernels} kernels)")
        if not problem or refusal:
            break
    yield verdict


def verdicts(family: Family, serin: Serin, args: argparse.Namespace) -> Iterator[tuple[int, Verdict]]:
    """Judges one seed after another."""
    for seed, verdict in last_results(lambda seed: judge(family, seed, serin, args.save), args.seed, args.verbose):
        yield seed, verdict or Verdict(False, "the process did not start")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=Path, help="the path of libserin.so")
    parser.add_argument("--only", default="", help="a regular expression for names such as ADD/float32")
    parser.add_argument("--models", type=int, default=4, help="how many for each operator and type")
    parser.add_argument("--seed", type=int, default=0, help="the first model's seed")
    parser.add_argument("--save", type=Path, help="a folder for the models and their first inputs")
    parser.add_argument("--verbose", action="store_true", help="also tell what LiteRT refuses, and why")
    args = parser.parse_args()
    serin = Serin(args.library)
    families = [family for family in FAMILIES if re.search(args.only, family.name)]
    compared: Counter[Family] = Counter()
    failures = 0
    for family in families:
        for seed, verdict in verdicts(family, serin, args):
            compared[family] += verdict.counts
            failures += verdict.problem is not None
            if verdict.problem:
                print(f"FAIL {family.name} --seed {seed}: {verdict.problem}", flush=True)
            elif args.verbose and not verdict.counts:
                print(f"skip {family.name} --seed {seed}: {' '.join(verdict.note.split())}", flush=True)
            tried = seed + 1 - args.seed
            if compared[family] == args.models * family.weight or tried >= PATIENCE * (compared[family] + 1):
                break
    covered = {family.operator for family in +compared}
    if uncovered := sorted({family.operator for family in families} - covered):
        print("LiteRT ran no model of", ", ".join(uncovered))
    print(f"{compared.total()} models of {len(covered)} operators in {len(+compared)} forms, {failures} failed")
    return 1 if failures or uncovered or not covered else 0


if __name__ == "__main__":
    sys.exit(main())
