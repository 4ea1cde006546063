"""Finds the inner loop of each arm64 tile kernel, and prints how close llvm-mca puts it to the multiply peak.

Usage: python benches/arm/loops.py LIBSERIN.A
It fails if a widest tile is below 85% on neoverse-n1, or spills. It needs llvm-objdump and llvm-mca from LLVM 22: old
versions have no true model of that core.
"""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Iterator

CPUS = ("neoverse-n1", "cortex-a55")
MULTIPLIES = ("fmla", "sdot")
ITERATIONS, LEAST_SHARE = 200, 0.85

Listing = dict[int, str]


def output_of(*call: str, text: str | None = None) -> str:
    return subprocess.run(call, input=text, capture_output=True, text=True, check=True).stdout


def functions(archive: str) -> Iterator[Listing]:
    for function in output_of("llvm-objdump", "-d", "--no-show-raw-insn", "--mattr=+all", archive).split("\n\n"):
        lines = re.findall(r"^ *([0-9a-f]+):\s+(.*?)(?: *//.*| <.*)?$", function, re.MULTILINE)
        yield {int(address, 16): instruction for address, instruction in lines}


def inner_loops(listing: Listing) -> Iterator[list[str]]:
    """Runs of instructions with no branch but a last one, back to the first."""
    for end, instruction in listing.items():
        if branch := re.fullmatch(r"(?:b\.\w+|cbn?z)\s.*?0x([0-9a-f]+)", instruction):
            body = [listing.get(address, "b\t") for address in range(int(branch[1], 16), end, 4)]
            if body and not any(re.match(r"(b|b\.\w+|bl|blr|cbn?z|tbn?z|ret)\b", line) for line in body):
                yield [*body, instruction.replace(f"0x{branch[1]}", "start")]


def tiles(archive: str) -> dict[tuple[str, int, int], list[str]]:
    """Loops over four words, by their multiply, their rows and their vectors."""
    found = {}
    for loop in (loop for listing in functions(archive) for loop in inner_loops(listing)):
        for multiply in MULTIPLIES:
            operands = re.findall(rf"^{multiply}\s+(v\d+)\.4s, .*, (v\d+)\.\w+\[3\]", "\n".join(loop), re.MULTILINE)
            rows = len({row for _, row in operands})
            if rows > 3:
                found[multiply, rows, len(operands) // rows] = loop
    return found


def figure(name: str, loop: list[str], cpu: str) -> float:
    call = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={cpu}", f"-iterations={ITERATIONS}"]
    return float(re.findall(rf"{name}:\s*(\S+)", output_of(*call, text="\n".join(["start:", *loop])))[0])


def share_of_peak(loop: list[str], multiply: str, cpu: str) -> float:
    """The peak is the rate at which the model can start the loop's multiplies alone."""
    least = figure("Block RThroughput", [line for line in loop if line.startswith(multiply)], cpu)
    return least * ITERATIONS / figure("Total Cycles", loop, cpu)


def main() -> int:
    print("| Multiply | Rows x vectors | Stack accesses |", " | ".join(CPUS), "|\n|---|---|--:|--:|--:|")
    good = set()
    for (multiply, rows, vectors), loop in sorted(tiles(sys.argv[1]).items()):
        spills = sum("[sp" in line or "[x29, #-" in line for line in loop)
        shares = [share_of_peak(loop, multiply, cpu) for cpu in CPUS]
        print(f"| `{multiply}` | {rows} x {vectors} | {spills} |", " | ".join(f"{share:.0%}" for share in shares), "|")
        if vectors == 4 and not spills and shares[0] >= LEAST_SHARE:
            good.add(multiply)
    return 0 if good == set(MULTIPLIES) else 1


if __name__ == "__main__":
    sys.exit(main())
