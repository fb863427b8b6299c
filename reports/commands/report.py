"""Write the precision report of a run, with trends if several are given."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        type=Path,
        metavar="RUN",
        help="run directories; the latest is reported, the rest are history",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to write (default: report/ in the latest run)")


def main(args: argparse.Namespace) -> int:
    from ..report import write_report  # pandas is slow to import, and --help does not need it

    print(write_report(args.runs, args.out))
    return 0
