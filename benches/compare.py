"""Compares Serin with LiteRT on .tflite files, and prints a Markdown table. Above 1, Serin is ahead."""

from __future__ import annotations

import argparse
import ctypes
import html
import multiprocessing
import re
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from runtimes import Arrays, LiteRT, Runtime, Serin, sample_inputs

COLUMNS = ("Invoke, 1 thread", "Invoke, 2 threads", "Start-up", "Memory")
TURN_SECONDS = 0.06
# Long enough for the other runtime's workers to stop spinning.
REST_SECONDS = 0.03
SMALLEST_MEMORY_KB = 256
WARM_UP = Path(__file__).parents[1] / "examples/digits/digits.tflite"


@dataclass
class Contender:
    """LiteRT, or the Serin in `library`."""

    library: Path | None

    def first_result(self, model: Path, inputs: Arrays, threads: int) -> Runtime:
        runtime = Serin(ctypes.CDLL(str(self.library)), model, threads) if self.library else LiteRT(model, threads)
        runtime.fill(inputs)
        runtime.invoke()
        return runtime

    def invoke_seconds(self, model: Path, inputs: Arrays, threads: int) -> float:
        time.sleep(REST_SECONDS)
        runtime = self.first_result(model, inputs, threads)
        times: list[float] = []
        while len(times) < 3 or sum(times) < TURN_SECONDS:
            runtime.fill(inputs)
            started = time.perf_counter()
            runtime.invoke()
            times.append(time.perf_counter() - started)
        runtime.close()
        return statistics.median(times)

    def cold_costs(self, model: Path, inputs: Arrays, warm_up_inputs: Arrays) -> tuple[float, float]:
        """The seconds to a first result and the growth of peak memory, in a process that has run only a tiny model."""
        self.first_result(WARM_UP, warm_up_inputs, 1).close()
        Path("/proc/self/clear_refs").write_text("5")
        memory, started = peak_kb(), time.perf_counter()
        runtime = self.first_result(model, inputs, 1)
        costs = time.perf_counter() - started, max(peak_kb() - memory, SMALLEST_MEMORY_KB)
        runtime.close()
        return costs

    def costs(self, model: Path, inputs: Arrays) -> list[float]:
        with multiprocessing.get_context("forkserver").Pool(1) as fresh:
            cold = fresh.apply(self.cold_costs, (model, inputs, sample_inputs(WARM_UP)))
        return [self.invoke_seconds(model, inputs, 1), self.invoke_seconds(model, inputs, 2), *cold]


def peak_kb() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def compare(model: Path, library: Path, rounds: int) -> tuple[float, list[float]]:
    """Serin's time for one invoke, and the median ratio for each column."""
    inputs = sample_inputs(model)
    turns = [[Contender(which).costs(model, inputs) for which in (None, library)] for _ in range(rounds)]
    ratios = [[theirs / ours for theirs, ours in zip(*turn, strict=True)] for turn in turns]
    return statistics.median(ours[0] for _, ours in turns), [statistics.median(c) for c in zip(*ratios, strict=True)]


def chart(ratios: dict[str, float]) -> str:
    """Bars for one thread, as SVG."""
    left, row, unit = 200, 20, 400 / max(1.0, *ratios.values())
    height = row * (len(ratios) + 2)
    parts = [f'<rect width="660" height="{height}" fill="white"/>']
    parts.append(f'<text x="{left}" y="16">Speed on one thread; the line is LiteRT</text>')
    for index, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1])):
        y = row * index + 28
        parts.append(f'<text x="{left - 6}" y="{y + 12}" text-anchor="end">{html.escape(name)}</text>')
        parts.append(f'<rect x="{left}" y="{y}" width="{ratio * unit:.0f}" height="15" fill="#5b9b3c"/>')
        parts.append(f'<text x="{left + max(ratio, 1) * unit + 5:.0f}" y="{y + 12}">{ratio:.2f}</text>')
    parts.append(f'<path d="M{left + unit:.0f} 24V{height - 10}" stroke="black"/>')
    style = 'font-family="sans-serif" font-size="12"'
    header = f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{height}" {style}>'
    return "\n".join([header, *parts, "</svg>\n"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help=".tflite files, or folders of them")
    parser.add_argument("--library", type=Path, required=True, help="libserin.so")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="an SVG file to draw")
    arguments = parser.parse_args()
    files = [file for path in arguments.paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]

    print("| Model | Serin, ms |", " | ".join(COLUMNS), "|\n|---|" + "--:|" * (len(COLUMNS) + 1))
    results: dict[str, list[float]] = {}
    for model in (file for file in files if file.suffix.lower() == ".tflite"):
        try:
            seconds, results[model.stem] = compare(model, arguments.library.resolve(), arguments.rounds)
        except (RuntimeError, ValueError) as error:
            print(f"left out {model}: {error}", file=sys.stderr)
            continue
        cells = " | ".join(f"{ratio:.2f}" for ratio in results[model.stem])
        print(f"| `{model.stem}` | {seconds * 1e3:.3g} | {cells} |", flush=True)
    if not results:
        print("no model ran on both runtimes", file=sys.stderr)
        return 1
    means = (statistics.geometric_mean(column) for column in zip(*results.values(), strict=True))
    print("| **Geometric mean** | |", " | ".join(f"**{mean:.2f}**" for mean in means), "|")
    if arguments.chart:
        arguments.chart.write_text(chart({name: ratios[0] for name, ratios in results.items()}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
