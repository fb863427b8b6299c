"""Write the precision report of a run, with trends if several are given."""

import argparse
from pathlib import Path

from ...common.garbage import without_garbage_collection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="run directories; the latest is reported, the rest is history"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to write (default: report/ in the latest run)")
    parser.add_argument("--table", action="store_true", help="also print the whole table by operator and dtype")


def main(args: argparse.Namespace) -> int:
    # These bring in pandas, which is slow to import and which --help does not need.
    from ..render import show
    from ..report import Report
    from ..report_files import write_report
    from ..report_terminal import screenful, whole_table

    with without_garbage_collection():
        report = Report(args.runs)
        out = args.out or report.run.directory / "report"
        write_report(report, out)
    lines = whole_table(report) if args.table else screenful(report)
    show([*lines, f"Report: {out / 'index.html'}"])
    return 0
