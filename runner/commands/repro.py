"""`opconform repro`: a failure as a bug report, with programs that repeat it and need no opconform."""

import argparse
import os
import sys
from pathlib import Path

from ...common.errors import UsageError
from ...common.text import printable
from .shrink import NOT_REPRODUCED, add_failure_arguments, check_writable, print_needed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_failure_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write; must be new or empty")
    parser.add_argument("--no-check", action="store_true", help="do not try whether the programs show the failure")


def main(args: argparse.Namespace) -> int:
    out = args.out
    is_empty_folder = out.is_dir() and os.access(out, os.R_OK) and not any(out.iterdir())
    if os.path.lexists(out) and not is_empty_folder:
        raise UsageError(f"{out} exists, and is never overwritten. Name a new or empty folder.")
    check_writable(out / "README.md")

    # These bring in torch, which --help does not need.
    from ..terminal import subject
    from ..triage.bug_report import BugReport
    from ..triage.failure import load_failure
    from ..triage.replay import NotReproducedError, headline, open_replay

    failure = load_failure(args.run, args.case_id, args)
    if not failure.info.backend_info.needs_cann:
        raise UsageError(
            f"{args.run} used the {failure.info.backend} back end, which calls no CANN operator that could be reported."
        )
    with open_replay(failure) as replay:
        print(printable(f"Repeating {failure.result.id}; {subject(replay.info)}"), flush=True)
        try:
            report = BugReport(replay, out)
        except NotReproducedError as error:
            print(error, file=sys.stderr)
            return NOT_REPRODUCED
        print(headline(report.result), flush=True)
        print_needed(replay)
        try:
            out.mkdir(parents=True, exist_ok=True)
            remarks = report.write(check=not args.no_check)
        except OSError as error:
            raise UsageError(f"{out} cannot be written, and is incomplete: {error.strerror or error}.") from None
    for name, remark in remarks.items():
        print(printable(f"{name}: {'' if remark.written else 'left out: '}{remark.text}"))
    print(printable(f"Wrote {out}. Start with its README.md."))
    return 0
