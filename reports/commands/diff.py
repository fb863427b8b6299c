"""Compare two runs case by case, and exit 1 if the change blocks the upgrade."""

import argparse
from pathlib import Path

from ..gates import DEFAULT_GATES, GATES, parse_gates
from ..runs import RunError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="the run on the current install")
    parser.add_argument("new", type=Path, metavar="NEW", help="the run on the candidate")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write index.html, summary.md and diff.json there")
    parser.add_argument(
        "--fail-on",
        action="append",
        metavar="LIST",
        help=f"what blocks, separated by commas: {', '.join(GATES)}, default or none "
        f"(default: {','.join(DEFAULT_GATES)})",
    )


def main(args: argparse.Namespace) -> int:
    # These bring in pandas, which is slow to import and which --help does not need.
    from ..diff import Diff
    from ..diff_output import DiffOutput, withdraw
    from ..frames import Run, without_garbage_collection
    from ..render import show

    gates = parse_gates(args.fail_on or DEFAULT_GATES)
    try:
        with without_garbage_collection():
            output = DiffOutput(Diff(Run.read(args.old), Run.read(args.new), gates))
    except RunError:
        if args.out:
            withdraw(args.out)
        raise
    show(output.terminal_lines())
    if args.out:
        with without_garbage_collection():
            output.write(args.out)
        show([f"Page: {args.out / 'index.html'}"])
    return 1 if output.diff.blocking else 0
