"""Prints what more interpreters, more threads, idleness and a tenfold batch cost Serin, on Linux.

Usage: python benches/scaling.py MODEL
It needs Serin's Python package, and a model that takes any batch.
"""

from __future__ import annotations

import os
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import serin
from serin.compare.inputs import noise
from serin.compare.runtimes import Arrays


def resident_mb() -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def milliseconds(interpreter: serin.Interpreter, inputs: Arrays) -> float:
    for index, array in enumerate(inputs):
        interpreter.set_input(index, array)
    times = []
    for _ in range(21):
        started = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1e3


def main() -> None:
    path = Path(sys.argv[1])
    cores = len(os.sched_getaffinity(0))
    inputs = noise(path)
    batch = [np.repeat(array, 10, axis=0) for array in inputs]
    model = serin.Model.from_file(path)
    interpreters: list[serin.Interpreter] = []
    print("| Interpreter | Threads | Batch | Invoke, ms | Adds, MB |\n|---|--:|--:|--:|--:|")
    for threads, given in (1, inputs), (1, inputs), (1, batch), (cores, inputs), (4 * cores, inputs):
        before = resident_mb()
        interpreters.append(serin.Interpreter(model, threads=threads))
        taken = milliseconds(interpreters[-1], given)
        print(f"| {len(interpreters)} | {threads} | {len(given[0])} | {taken:.1f} | {resident_mb() - before:.1f} |")
    time.sleep(0.1)
    started = time.process_time()
    time.sleep(1)
    print(f"\nIdle, they use {(time.process_time() - started) * 1e3:.2f} ms of CPU in a second.")


if __name__ == "__main__":
    main()
