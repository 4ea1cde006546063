"""Times and memory. The two runtimes take turns, each in a new process, and each ratio is the median over the rounds."""

from __future__ import annotations

import re
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .inputs import noise
from .runtimes import SERIN, Arrays, Runtime

_TURN_SECONDS = 0.06
_FEWEST_INVOKES = 3
# Below this, the allocator's slack decides the figure.
_SMALLEST_MEMORY_KB = 256
# Running it first keeps the cost of starting a runtime at all out of a model's start-up.
# It is a copy of examples/digits/digits.tflite, whose training data README.md credits.
_TINY_MODEL = Path(__file__).with_name("digits.tflite")


class Costs(NamedTuple):
    """Seconds and kilobytes, or the ratios of two runtimes' figures."""

    one_thread: float
    two_threads: float
    start_up: float
    memory: float | None
    """Known only on Linux."""


@dataclass(frozen=True)
class Comparison:
    seconds: float
    """Serin's, for an invoke on one thread."""
    ratios: Costs
    """LiteRT's costs over Serin's."""


def compare(litert: Runtime, model: Path, inputs: Arrays, rounds: int) -> Comparison:
    turns = [(_costs(litert, model, inputs), _costs(SERIN, model, inputs)) for _ in range(rounds)]
    memory_ratios = [theirs.memory / ours.memory for theirs, ours in turns if theirs.memory and ours.memory]
    ratios = Costs(
        one_thread=statistics.median(theirs.one_thread / ours.one_thread for theirs, ours in turns),
        two_threads=statistics.median(theirs.two_threads / ours.two_threads for theirs, ours in turns),
        start_up=statistics.median(theirs.start_up / ours.start_up for theirs, ours in turns),
        memory=statistics.median(memory_ratios) if memory_ratios else None,
    )
    return Comparison(statistics.median(ours.one_thread for _, ours in turns), ratios)


def _costs(runtime: Runtime, model: Path, inputs: Arrays) -> Costs:
    return runtime.in_new_process(_measure, model, inputs)


def _measure(runtime: Runtime, model: Path, inputs: Arrays) -> Costs:
    runtime.first_result(_TINY_MODEL, noise(_TINY_MODEL))
    memory_before = _reset_peak_kb()
    started = time.perf_counter()
    run = runtime.first_result(model, inputs)
    start_up = time.perf_counter() - started
    memory = None if memory_before is None else max(_peak_kb() - memory_before, _SMALLEST_MEMORY_KB)
    del run
    return Costs(
        _invoke_seconds(runtime, model, inputs, 1), _invoke_seconds(runtime, model, inputs, 2), start_up, memory
    )


def _invoke_seconds(runtime: Runtime, model: Path, inputs: Arrays, threads: int) -> float:
    run = runtime.first_result(model, inputs, threads)
    times: list[float] = []
    total = 0.0
    while len(times) < _FEWEST_INVOKES or total < _TURN_SECONDS:
        # LiteRT may write over its inputs.
        run.fill()
        started = time.perf_counter()
        run.interpreter.invoke()
        times.append(time.perf_counter() - started)
        total += times[-1]
    return statistics.median(times)


def _reset_peak_kb() -> int | None:
    """Brings the process's peak memory down to its present memory, and gives that."""
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return _peak_kb()


def _peak_kb() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
