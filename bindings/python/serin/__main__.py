"""`python -m serin`."""

from __future__ import annotations

import argparse
import sys

from . import __version__, compare


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m serin")
    parser.add_argument("--version", action="version", version=f"serin {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    compare.add_arguments(commands.add_parser("compare", help="compare with LiteRT", description=compare.__doc__))
    return compare.run(parser.parse_args())


if __name__ == "__main__":
    sys.exit(main())
