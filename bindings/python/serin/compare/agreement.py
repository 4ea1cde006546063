"""Whether Serin's outputs are LiteRT's, as nearly as LiteRT's own sets of kernels give each other's."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import Model, TensorInfo
from .runtimes import SERIN, Arrays, CompareError, Runtime

# What rounding alone may do to floats, as a share of the output's largest value.
_FLOAT_ROUNDING = 1e-4
_HALF_FLOAT_ROUNDING = 1e-2
# Serin is one more set of kernels, which may lie as far to one side of the default as another does to the other.
_SPREADS_ALLOWED = 2
_OTHER_KERNELS = ("BUILTIN_WITHOUT_DEFAULT_DELEGATES", "BUILTIN_REF")


@dataclass(frozen=True)
class Verdict:
    agrees: bool
    text: str


def judge(litert: Runtime, model: Path, inputs: Arrays) -> list[Verdict]:
    """One for each output."""
    ours = SERIN.in_new_process(_outputs, model, inputs)
    theirs = litert.in_new_process(_outputs, model, inputs)

    # Only when it is needed, since the reference kernels are slow.
    @functools.cache
    def of_each_kernel_set() -> list[Arrays]:
        results = [theirs]
        for kernels in _OTHER_KERNELS:
            with contextlib.suppress(CompareError):
                results.append(replace(litert, kernels=kernels).in_new_process(_outputs, model, inputs))
        return results

    def spread(index: int) -> float:
        pairs = itertools.combinations(of_each_kernel_set(), 2)
        differences = [largest_difference(first[index], second[index]) for first, second in pairs]
        return max(filter(math.isfinite, differences), default=0)

    return [
        judge_output(info, ours[index], theirs[index], functools.partial(spread, index))
        for index, info in enumerate(Model.from_file(model).outputs)
    ]


def _outputs(runtime: Runtime, model: Path, inputs: Arrays) -> Arrays:
    run = runtime.first_result(model, inputs)
    try:
        return run.outputs()
    except ValueError as error:
        raise CompareError(f"{runtime.name} cannot give its outputs: {error}") from None


def judge_output(info: TensorInfo, ours: NDArray[Any], theirs: NDArray[Any], spread: Callable[[], float]) -> Verdict:
    """`spread` gives the largest difference between LiteRT's own sets of kernels."""
    label = f"output {info.name!r}"
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        forms = f"{ours.dtype} {list(ours.shape)}, and on LiteRT {theirs.dtype} {list(theirs.shape)}"
        return Verdict(False, f"{label}: is {forms}")
    difference = largest_difference(ours, theirs)
    if difference == 0:
        return Verdict(True, f"{label}: identical")
    if math.isinf(difference):
        return Verdict(False, f"{label}: has other strings, infinities or NaNs")
    text = f"{label}: differs by up to {difference:.3g}, in values of up to {_largest_value(theirs):.3g}"
    if difference <= _rounding(info, theirs):
        return Verdict(True, text)
    among_theirs = spread()
    return Verdict(difference <= _SPREADS_ALLOWED * among_theirs, f"{text}; LiteRT's own kernels by {among_theirs:.3g}")


def largest_difference(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Infinite for arrays that differ by something other than an amount."""
    if first.shape != second.shape:
        return math.inf
    unequal = first != second
    if first.dtype.kind in "OS":
        return math.inf if np.any(unequal) else 0
    unequal &= ~(np.isnan(first) & np.isnan(second))
    differences = np.abs(first[unequal].astype(np.complex128) - second[unequal].astype(np.complex128))
    if first.dtype.kind in "iu":
        # As floats, two large integers may be equal.
        differences = np.maximum(differences, 1)
    return float(np.max(differences, initial=0)) if np.all(np.isfinite(differences)) else math.inf


def _largest_value(array: NDArray[Any]) -> float:
    sizes = np.abs(array.astype(np.complex128))
    return float(np.max(sizes, initial=0, where=np.isfinite(sizes)))


def _rounding(info: TensorInfo, expected: NDArray[Any]) -> float:
    if expected.dtype.kind in "iub":
        return 1 if info.quantization else 0
    share = _HALF_FLOAT_ROUNDING if expected.dtype.itemsize == 2 else _FLOAT_ROUNDING
    return share * _largest_value(expected)
