"""Tells whether .tflite models give the same outputs on Serin as on LiteRT, and how speed and memory compare.

It prints a Markdown table, in which Serin is ahead above 1. It exits with 1 if any model's outputs differ, or if one
could not be compared.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from pathlib import Path

from . import agreement, costs, inputs
from .chart import chart
from .runtimes import CompareError, find_litert

_HEADINGS = ("Model", "Outputs", "Serin, ms", "Invoke, 1 thread", "Invoke, 2 threads", "Start-up", "Memory")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="MODEL", help="a .tflite file, or a folder of them")
    parser.add_argument("--inputs", type=Path, help="an .npz file of arrays by name or position, in place of noise")
    parser.add_argument("--rounds", type=_positive, default=5, help="how many turns each runtime takes; 5 by default")
    parser.add_argument("--chart", type=Path, help="an SVG file in which to draw the speed on one thread")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above zero")
    return int(text)


def run(arguments: argparse.Namespace) -> int:
    try:
        litert = find_litert()
        models = [model for path in arguments.paths for model in _models_at(path)]
    except CompareError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1

    _print_row(*_HEADINGS)
    print("|---|---|" + "--:|" * (len(_HEADINGS) - 2))
    results: dict[Path, costs.Comparison] = {}
    agreeing = 0
    notes = []
    for model in models:
        try:
            values = inputs.from_file(model, arguments.inputs) if arguments.inputs else inputs.noise(model)
            verdicts = agreement.judge(litert, model, values)
            results[model] = costs.compare(litert, model, values, arguments.rounds)
        except CompareError as error:
            print(f"error: {model}: {error}", file=sys.stderr)
            continue
        agrees = all(verdict.agrees for verdict in verdicts)
        agreeing += agrees
        notes += [f"- `{_name(model)}`, {it.text}" for it in verdicts if len(models) == 1 or not it.agrees]
        cells = [f"`{_name(model)}`", "agree" if agrees else "**differ**", f"{results[model].seconds * 1e3:.3g}"]
        _print_row(*cells, *map(_ratio, results[model].ratios))

    if len(results) > 1:
        columns = zip(*(result.ratios for result in results.values()), strict=True)
        means = [None if None in column else statistics.geometric_mean(column) for column in columns]
        _print_row("**Geometric mean**", "", "", *(f"**{_ratio(mean)}**" for mean in means))
    if notes:
        print("", *notes, sep="\n")
    if results and arguments.chart:
        bars = [(model.stem, result.ratios.one_thread) for model, result in results.items()]
        try:
            arguments.chart.write_text(chart(bars), encoding="utf-8")
        except OSError as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
    return 0 if agreeing == len(models) else 1


def _models_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    models = sorted(file for file in path.iterdir() if file.suffix.lower() == ".tflite")
    if not models:
        raise CompareError(f"{path} holds no .tflite file")
    return models


def _name(model: Path) -> str:
    return model.stem.replace("|", "\\|")


def _ratio(ratio: float | None) -> str:
    return "n/a" if ratio is None else f"{ratio:.2f}"


def _print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
