#!/usr/bin/env python3
"""Runs the cases that `make_cases.py` wrote through the command, and compares.

check_cases.py FOLDER SERIN
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import numpy as np


def agrees(got: np.ndarray, want: np.ndarray, tolerance: float | None) -> bool:
    if tolerance is not None:
        return bool(np.allclose(got.astype(float), want.astype(float), 0, tolerance, True))
    return bool(np.allclose(got, want, 1e-4, 2e-5, True) if want.dtype.kind in "fc" else np.array_equal(got, want))


def differences(case: Path, command: str) -> list[str]:
    expected = np.load(case / "expected.npz")
    call = [command, "run", str(next(case.glob("model.*"))), "--inputs", str(case / "in.npz")]
    call += ["--save", str(case / "out.npz")] + [f"--fetch={name}" for name in expected if not name.isdigit()]
    done = subprocess.run(call, check=False, capture_output=True, text=True, timeout=120)
    if done.returncode != 0:
        return [done.stderr.strip()]
    stated = case / "tolerance"
    tolerance = float(stated.read_text()) if stated.exists() else None
    found = []
    for (name, want), got in zip(expected.items(), np.load(case / "out.npz").values(), strict=True):
        if got.shape != want.shape or (got.dtype != want.dtype and want.dtype.kind != "S"):
            found.append(f"{name} is {got.dtype} {got.shape}, not {want.dtype} {want.shape}")
        elif not agrees(got, want, tolerance):
            found.append(f"{name} is {got.ravel()[:8]}..., not {want.ravel()[:8]}...")
    return found


def main() -> int:
    results = {case.name: differences(case, sys.argv[2]) for case in sorted(Path(sys.argv[1]).iterdir())}
    failed = {name: found for name, found in results.items() if found}
    for name, found in failed.items():
        print(f"FAIL {name}:", *found, sep="\n  ")
    print(f"{len(results) - len(failed)} passed, {len(failed)} failed")
    return int(bool(failed) or not results)


if __name__ == "__main__":
    sys.exit(main())
