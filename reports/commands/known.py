"""Draft known-failure entries from the failures of a run."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from ...common.text import plural
from ..drafts import append_entries, draft_entries, to_toml
from ..known import KnownFailures, load_known
from ..results import DIVERGED, Result
from ..runs import RunError, read_info, read_results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run directory")
    parser.add_argument("--out", type=Path, metavar="FILE", help="add the entries to this file (default: print them)")
    parser.add_argument("--reason", metavar="TEXT", help="why they are accepted (default: the symptom, marked TODO)")
    parser.add_argument("--op", action="append", default=[], metavar="NAME", help="only this operator; repeatable")
    parser.add_argument(
        "--against", type=Path, metavar="OLD", help="draft the cases that diverged from this run instead"
    )


def main(args: argparse.Namespace) -> int:
    if args.reason is not None and not args.reason.strip():
        raise RunError("--reason is empty. Say why the failures are accepted.")
    info = read_info(args.run)
    listed = load_known(args.out) if args.out and args.out.exists() else KnownFailures()
    results = _held_against(args.against, args.run) if args.against else read_results(args.run)
    entries = draft_entries(info, map(listed.for_run(info).apply, results), args.op, args.reason)
    if not info.complete:
        print(f"{args.run} is unfinished, so it may lack some failures.", file=sys.stderr)
    if not entries:
        print(f"{args.run} has no failure that is not known already.", file=sys.stderr)
    elif args.out:
        append_entries(args.out, entries)
        cases = plural(sum(len(entry["case"]) for entry in entries), "case")
        advice = "" if args.reason else " Replace each TODO with the real reason."
        if args.against:
            advice += " Give diff this file with --known-failures."
        print(f"Added {cases} to {args.out}.{advice}")
    else:
        print(to_toml(entries), end="")
    return 0


def _held_against(old: Path, new: Path) -> Iterable[Result]:
    # These bring in pandas, which is slow to import.
    from ..diff import Diff
    from ..frames import Run

    results = Diff(Run.read(old), Run.read(new)).values.results.values()
    return [result for result in results if all(finding.kind == DIVERGED for finding in result.findings)]
