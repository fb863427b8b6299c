"""Write the precision report of a run, with trends if several are given."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="run directories; the latest is reported, the rest is history"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to write (default: report/ in the latest run)")


def main(args: argparse.Namespace) -> int:
    # These bring in pandas, which is slow to import and which --help does not need.
    from ..frames import without_garbage_collection
    from ..render import show
    from ..report import Report

    with without_garbage_collection():
        report = Report(args.runs)
        out = args.out or report.run.directory / "report"
        report.write(out)
    show([*report.terminal_lines(), f"Report: {out / 'index.html'}"])
    return 0
