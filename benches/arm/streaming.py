"""Checks that an arm64 library uses SVE only in streaming mode, and NEON only outside it.

Usage: python benches/arm/streaming.py LIBSERIN.SO
Apple's CPUs have SME and no SVE, and most have no NEON in streaming mode. Either mistake is an illegal instruction.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

from disassembly import Listing, functions

SVE = re.compile(r"\b(z|p|pn)\d+\b|\bza\d|\{za\}|^(cnt[bhwd]|(sq|uq)?(inc|dec)[bhwd]|add[vp]l|rdvl|setffr)\b")
NEON = re.compile(r"\bv\d+\.")
LEAVES_FUNCTION = re.compile(r"(bl|blr|br|ret|svc)\b")
BRANCH = re.compile(r"(?:b|b\.\w+|cbn?z|tbn?z)\s.*?0x([0-9a-f]+)$")


def streaming_addresses(listing: Listing) -> set[int]:
    """Those after an `smstart`, up to and with its `smstop`."""
    addresses = set()
    is_streaming = False
    for address, instruction in listing.items():
        if is_streaming:
            addresses.add(address)
        is_streaming = instruction == "smstart" or (is_streaming and instruction != "smstop")
    return addresses


def faults(listing: Listing) -> Iterator[str]:
    streaming = streaming_addresses(listing)
    for address, instruction in listing.items():
        is_streaming = address in streaming
        branch = BRANCH.match(instruction)
        if not is_streaming and SVE.search(instruction):
            yield f"{address:x}: SVE outside streaming mode: {instruction}"
        elif is_streaming and NEON.search(instruction):
            yield f"{address:x}: NEON in streaming mode: {instruction}"
        elif is_streaming and LEAVES_FUNCTION.match(instruction):
            yield f"{address:x}: leaves the function in streaming mode: {instruction}"
        elif branch and (int(branch[1], 16) in streaming) != is_streaming:
            yield f"{address:x}: branches from one mode to the other: {instruction}"


def main() -> int:
    listings = list(functions(sys.argv[1]))
    found = [fault for listing in listings for fault in faults(listing)]
    blocks = sum(instruction == "smstart" for listing in listings for instruction in listing.values())
    print(*found, f"{blocks} blocks in streaming mode, {len(found)} faults", sep="\n")
    return 0 if blocks and not found else 1


if __name__ == "__main__":
    sys.exit(main())
