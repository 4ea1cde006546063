"""Judges Serin's outputs against LiteRT's."""

from __future__ import annotations

from itertools import cycle

import numpy as np
from builder import File
from elements import Array, Type

# As a share of the largest expected value. Quantised values may be off by one step, and other integers by nothing.
TOLERANCES = {
    "float16": 2e-3,
    "bfloat16": 1.6e-2,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float64": 1e-6,
    "complex128": 1e-6,
}


def mismatch(file: File, actual: list[Array], expected: list[Array]) -> str | None:
    """What is wrong with the first wrong output, if there is one."""
    if len(actual) != len(expected):
        return f"{len(actual)} outputs, expected {len(expected)}"
    for index, (got, wanted, kind) in enumerate(zip(actual, expected, cycle(file.output_types))):
        if problem := _differs(got, wanted, kind, file.slack):
            invoke, output = divmod(index, len(file.output_types))
            return f"invoke {invoke}, output {output}: {problem}"
    return None


def _differs(got: Array, wanted: Array, kind: Type, slack: float) -> str | None:
    if got.shape != wanted.shape or (got.dtype != wanted.dtype and not got.dtype.kind == wanted.dtype.kind == "S"):
        return f"{got.dtype} {got.shape}, expected {wanted.dtype} {wanted.shape}"
    if kind.quantized:
        wrong = np.abs(got.astype(np.float64) - wanted) > slack
    elif kind.name in TOLERANCES:
        wide = wanted.astype(np.complex128)
        largest = np.max(np.abs(wide), initial=1, where=np.isfinite(wide))
        wrong = ~np.isclose(got, wide, rtol=0, atol=slack * TOLERANCES[kind.name] * largest, equal_nan=True)
    else:
        wrong = got != wanted
    if not np.any(wrong):
        return None
    at = tuple(map(int, np.argwhere(wrong)[0]))
    return f"{np.sum(wrong)} of {got.size} values differ; at {at}, {got[at]} for {wanted[at]}"
