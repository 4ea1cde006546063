"""Prints what more interpreters, more threads, idleness and a tenfold batch cost Serin, on Linux.

Usage: python benches/scaling.py LIBSERIN.SO MODEL
The model must take any batch.
"""

from __future__ import annotations

import ctypes
import os
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from runtimes import Arrays, Serin, sample_inputs


def resident_mb() -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def milliseconds(runtime: Serin, inputs: Arrays) -> float:
    runtime.fill(inputs)
    times = []
    for _ in range(21):
        started = time.perf_counter()
        runtime.invoke()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1e3


def main() -> None:
    library, path, cores = ctypes.CDLL(sys.argv[1]), Path(sys.argv[2]), len(os.sched_getaffinity(0))
    inputs = sample_inputs(path)
    batch = [np.repeat(array, 10, axis=0) for array in inputs]
    runtimes: list[Serin] = []
    print("| Interpreter | Threads | Batch | Invoke, ms | Adds, MB |\n|---|--:|--:|--:|--:|")
    for threads, given in (1, inputs), (1, inputs), (1, batch), (cores, inputs), (4 * cores, inputs):
        before = resident_mb()
        runtimes.append(Serin(library, runtimes[0] if runtimes else path, threads))
        taken = milliseconds(runtimes[-1], given)
        print(f"| {len(runtimes)} | {threads} | {len(given[0])} | {taken:.1f} | {resident_mb() - before:.1f} |")
    time.sleep(0.1)
    started = time.process_time()
    time.sleep(1)
    print(f"\nIdle, they use {(time.process_time() - started) * 1e3:.2f} ms of CPU in a second.")


if __name__ == "__main__":
    main()
