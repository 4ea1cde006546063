"""What pip calls to build the package: Maturin, once the licence notices of the dependencies are gathered."""

from __future__ import annotations

import functools
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import maturin
from maturin import (
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

ROOT = Path(__file__).resolve().parents[3]
NOTICES = ROOT / "bindings/python/THIRD_PARTY_NOTICES.txt"


def with_notices(hook: Callable[..., str]) -> Callable[..., str]:
    @functools.wraps(hook)
    def call(*arguments: Any, **keywords: Any) -> str:
        subprocess.run([sys.executable, ROOT / "scripts/notices.py", "serin-python", "--output", NOTICES], check=True)
        return hook(*arguments, **keywords)

    return call


build_editable = with_notices(maturin.build_editable)
build_wheel = with_notices(maturin.build_wheel)
prepare_metadata_for_build_editable = with_notices(maturin.prepare_metadata_for_build_editable)
prepare_metadata_for_build_wheel = with_notices(maturin.prepare_metadata_for_build_wheel)
