"""Prints OpenVINO's time for a warm invoke over Serin's, on one thread and in single precision.

Usage: python benches/beside_openvino.py MODEL...
It needs Serin's Python package, and openvino. The two take turns, and each ratio is the median over the rounds.
"""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import openvino
from serin.compare.inputs import noise
from serin.compare.runtimes import SERIN

ROUNDS = 5
TURN_SECONDS = 0.06
# Where the CPU has bfloat16, OpenVINO would otherwise compute in that.
SETTINGS = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}


def seconds(invoke: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < TURN_SECONDS:
        started = time.perf_counter()
        invoke()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def ratio(model: Path) -> float:
    inputs = noise(model)
    request = openvino.Core().compile_model(model, "CPU", SETTINGS).create_infer_request()
    request.infer(inputs)
    ours = SERIN.first_result(model, inputs).interpreter

    def invoke_theirs() -> None:
        request.infer(share_outputs=True)

    return statistics.median(seconds(invoke_theirs) / seconds(ours.invoke) for _ in range(ROUNDS))


def main() -> None:
    ratios = []
    for model in map(Path, sys.argv[1:]):
        try:
            ratios.append(ratio(model))
        except RuntimeError:
            print(f"{model.stem:32} OpenVINO refuses it")
            continue
        print(f"{model.stem:32} {ratios[-1]:.2f}", flush=True)
    print(f"{'geometric mean':32} {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
