"""Finds the inner loop of each arm64 tile kernel, and prints how close llvm-mca puts it to the multiply peak.

Usage: python benches/arm/loops.py LIBSERIN.SO
It fails if a widest tile spills, or falls behind on the core that it is scheduled for. It needs llvm-objdump and
llvm-mca from LLVM 22: old versions have no true model of these cores.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from disassembly import Listing, functions, output_of

BIG, SMALL = "neoverse-n1", "cortex-a55"
# Cycles for each multiply. LLVM's model of the small core has a peak of two `fmla` a cycle, which the core has only for
# vectors of 64 bits, so one limit on the share of the peak would not suit all three multiplies.
MOST_CYCLES = {BIG: 0.555, SMALL: 1.25}
MULTIPLIES = {"fmla .4s": r"fmla\s+(v\d+)\.4s", "fmla .8h": r"fmla\s+(v\d+)\.8h", "sdot": r"sdot\s+(v\d+)\.4s"}
# Rows by vectors. The loops of other tiles serve only a layer's last pixels.
WIDEST = (5, 4)
FULL_TILES = (WIDEST, (6, 3), (8, 2), (8, 1))
ITERATIONS = 200


class Tile(NamedTuple):
    multiply: str
    rows: int
    vectors: int
    core: str


class Pace(NamedTuple):
    # Of the rate at which the model can start the loop's multiplies alone.
    share_of_peak: float
    # For each multiply.
    cycles: float


def inner_loops(listing: Listing) -> Iterator[list[str]]:
    """Runs of instructions with no branch but a last one, back to the first."""
    for end, instruction in listing.items():
        if branch := re.fullmatch(r"(?:b\.\w+|cbn?z)\s.*?0x([0-9a-f]+)", instruction):
            body = [listing.get(address, "b\t") for address in range(int(branch[1], 16), end, 4)]
            if body and not any(re.match(r"(b|b\.\w+|bl|blr|cbn?z|tbn?z|ret)\b", line) for line in body):
                yield [*body, instruction.replace(f"0x{branch[1]}", "start")]


def tiles(archive: str) -> dict[Tile, list[str]]:
    """The longest loop of each tile."""
    found: dict[Tile, list[str]] = {}
    for loop in (loop for listing in functions(archive) for loop in inner_loops(listing)):
        text = "\n".join(loop)
        core = SMALL if ".d[1], x" in text else BIG
        for multiply, pattern in MULTIPLIES.items():
            operands = re.findall(rf"^{pattern}, .*, (v\d+)\.\w+\[0\]", text, re.MULTILINE)
            rows = len({row for _, row in operands})
            vectors = len({sums for sums, _ in operands}) // max(rows, 1)
            if (rows, vectors) in FULL_TILES:
                tile = Tile(multiply, rows, vectors, core)
                found[tile] = max(loop, found.get(tile, []), key=len)
    return found


def figure(name: str, loop: list[str], core: str) -> float:
    call = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    return float(re.findall(rf"{name}:\s*(\S+)", output_of(*call, text="\n".join(["start:", *loop])))[0])


def pace(loop: list[str], multiply: str, core: str) -> Pace:
    multiplies = [line for line in loop if re.match(MULTIPLIES[multiply], line)]
    cycles = figure("Total Cycles", loop, core) / ITERATIONS
    return Pace(figure("Block RThroughput", multiplies, core) / cycles, cycles / len(multiplies))


def main() -> int:
    print(f"| Multiply | Rows x vectors | Scheduled for | Stack accesses | {BIG} | {SMALL} |")
    print("|---|---|---|--:|--:|--:|")
    good = set()
    for (multiply, rows, vectors, core), loop in sorted(tiles(sys.argv[1]).items()):
        spills = sum("[sp" in line or "[x29, #-" in line for line in loop)
        paces = {each: pace(loop, multiply, each) for each in (BIG, SMALL)}
        cells = " | ".join(f"{share:.0%}, {cycles:.2f} cycles" for share, cycles in paces.values())
        print(f"| `{multiply}` | {rows} x {vectors} | {core} | {spills} | {cells} |")
        if (rows, vectors) == WIDEST and not spills and paces[core].cycles <= MOST_CYCLES[core]:
            good.add((multiply, core))
    return 0 if len(good) == len(MULTIPLIES) * len(MOST_CYCLES) else 1


if __name__ == "__main__":
    sys.exit(main())
