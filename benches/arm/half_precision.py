"""Prints how far half precision moves the outputs of .tflite models, as shares of each output's largest value.

Usage: python benches/arm/half_precision.py COMMAND MODEL...
COMMAND runs an arm64 `serin`. Beside each model is an .npz file, whose `in0`, `in1` and so on are its inputs.
"""

from __future__ import annotations

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def main() -> None:
    serin = shlex.split(sys.argv[1])
    print("| Model | Largest error | Mean error |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = Path(folder, "in.npz"), Path(folder, "out.npz")
        for model in map(Path, sys.argv[2:]):
            with np.load(model.with_suffix(".npz")) as case:
                np.savez(inputs, **{key.removeprefix("in"): case[key] for key in case if key.startswith("in")})
            results = []
            for options in [], ["--half-precision"]:
                subprocess.run([*serin, "run", model, "--inputs", inputs, "--save", outputs, *options], check=True)
                with np.load(outputs) as saved:
                    results.append(list(saved.values()))
            errors = [abs(half - full) / abs(full).max() for full, half in zip(*results, strict=True)]
            largest, mean = max(error.max() for error in errors), max(error.mean() for error in errors)
            print(f"| `{model.stem}` | {largest:.2%} | {mean:.3%} |", flush=True)


if __name__ == "__main__":
    main()
