"""Reads the functions of an arm64 library, with llvm-objdump."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterator

# A function's instructions, by their addresses.
Listing = dict[int, str]


def output_of(*call: str, text: str | None = None) -> str:
    return subprocess.run(call, input=text, capture_output=True, text=True, check=True).stdout


def functions(library: str) -> Iterator[Listing]:
    for function in output_of("llvm-objdump", "-d", "--no-show-raw-insn", "--mattr=+all", library).split("\n\n"):
        lines = re.findall(r"^ *([0-9a-f]+):\s+(.*?)(?: *//.*| <.*)?$", function, re.MULTILINE)
        yield {int(address, 16): instruction for address, instruction in lines}
