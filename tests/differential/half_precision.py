"""Prints how far half precision moves the outputs of .tflite models, on Serin and on LiteRT, and fails if Serin is worse.

Usage: python tests/differential/half_precision.py LIBSERIN.SO MODEL...
It needs an arm64 CPU with fp16, which may be emulated. Beside each model is an .npz file, with the inputs `in0`, `in1`
and so on. An error is the difference from the same runtime's single precision, as a share of the output's largest value.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.cpu_options import CpuOptions
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import Options
from elements import Array
from runtimes import Serin

XNNPACK_DEFAULT_FLAGS = 3
XNNPACK_FORCE_FP16 = 4


class Error(NamedTuple):
    """Each figure is that of the output which has it worst."""

    largest: float
    mean: float


def recorded_inputs(model: Path) -> list[Array]:
    with np.load(model.with_suffix(".npz")) as case:
        count = sum(name.startswith("in") for name in case)
        return [case[f"in{index}"] for index in range(count)]


def litert_outputs(model: Path, inputs: list[Array], likes: list[Array], flags: int) -> list[Array]:
    cpu = CpuOptions(num_threads=1, xnnpack_flags=flags)
    options = Options(hardware_accelerators=HardwareAccelerator.CPU, cpu_options=cpu)
    compiled = CompiledModel.from_file(str(model), options=options)
    input_buffers = compiled.create_input_buffers(0)
    output_buffers = compiled.create_output_buffers(0)
    for buffer, array in zip(input_buffers, inputs, strict=True):
        buffer.write(array)
    compiled.run_by_index(0, input_buffers, output_buffers)
    return [buffer.read(like.size, like.dtype.type) for buffer, like in zip(output_buffers, likes, strict=True)]


def error_of(outputs: list[Array], exact: list[Array]) -> Error:
    pairs = zip(outputs, exact, strict=True)
    shares = [abs(got.ravel() - want.ravel()) / abs(want).max() for got, want in pairs]
    # An overflow gives NaN, which no comparison would notice.
    shares = [np.nan_to_num(share, nan=np.inf, posinf=np.inf) for share in shares]
    return Error(max(share.max() for share in shares), max(share.mean() for share in shares))


def main() -> int:
    single = Serin(Path(sys.argv[1]))
    half = Serin(Path(sys.argv[1]), half_precision=True)
    print("| Model | Largest error | On LiteRT | Mean error | On LiteRT |\n|---|--:|--:|--:|--:|")
    is_ever_worse = False
    for model in map(Path, sys.argv[2:]):
        inputs = recorded_inputs(model)
        exact = single.run(model.read_bytes(), [inputs], threads=1)
        ours = error_of(half.run(model.read_bytes(), [inputs], threads=1), exact)
        theirs = error_of(
            litert_outputs(model, inputs, exact, XNNPACK_DEFAULT_FLAGS | XNNPACK_FORCE_FP16),
            litert_outputs(model, inputs, exact, XNNPACK_DEFAULT_FLAGS),
        )
        figures = f"{ours.largest:.2%} | {theirs.largest:.2%} | {ours.mean:.4%} | {theirs.mean:.4%}"
        print(f"| `{model.stem}` | {figures} |", flush=True)
        is_ever_worse |= ours.largest > theirs.largest or ours.mean > theirs.mean
    return int(is_ever_worse)


if __name__ == "__main__":
    sys.exit(main())
