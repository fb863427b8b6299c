"""`opconform shrink`: the smallest case that fails as a given one does, as a case file."""

import argparse
import contextlib
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...cases.discovery import has_case_name
from ...cases.ids import case_id
from ...common.errors import UsageError
from ...common.text import encodable, plural, printable, some
from ...reports.rerun import rerun_command
from ...reports.results import DIVERGED
from ..options import add_options, duration

if TYPE_CHECKING:
    from ..triage.replay import Replay

_FLAGS = ("--simulate", "--no-simulate", "--sim-soc", "--sim-cann", "--sim-fault", "--timeout", "--plugin")
NOT_REPRODUCED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_failure_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the case file to write; must be new")
    parser.add_argument(
        "--time-limit", type=duration, default=300.0, metavar="TIME", help="for the search; 5m by default"
    )


def add_failure_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run directory")
    parser.add_argument("case_id", metavar="CASE_ID", help="the id of a case that failed in it")
    parser.add_argument(
        "--against", type=Path, metavar="OLD", help="the run before an upgrade, for a case that has no golden"
    )
    add_options(parser.add_argument_group("in place of the run's own settings").add_argument, _FLAGS)


def main(args: argparse.Namespace) -> int:
    deadline, out = time.monotonic() + args.time_limit, args.out
    if os.path.lexists(out):
        raise UsageError(f"{out} exists, and is never overwritten. Name a new file.")
    if not has_case_name(out) or out.suffix.lower() not in (".json", ".jsonc"):
        raise UsageError(f"{out}: a case file's name must end in .json, and not start with a dot")
    check_writable(out)

    # These bring in torch, which --help does not need.
    from ..terminal import subject
    from ..triage.failure import load_failure
    from ..triage.replay import NotReproducedError, headline, open_replay
    from ..triage.shrinker import Shrinker, elements

    failure = load_failure(args.run, args.case_id, args)
    with open_replay(failure) as replay:
        print(printable(f"Shrinking {failure.result.id}; {subject(replay.info)}"), flush=True)
        try:
            shrunk = Shrinker(replay, deadline).shrink()
        except NotReproducedError as error:
            print(error, file=sys.stderr)
            return NOT_REPRODUCED
        print_needed(replay)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        for name, content in shrunk.data_files.items():
            # Its name follows from its content, so one that is there already is the same.
            with contextlib.suppress(FileExistsError), out.with_name(name).open("xb") as data_file:
                data_file.write(content)
        with out.open("x", encoding="utf-8") as file:
            file.write(shrunk.text)
    except OSError as error:
        print(shrunk.text)
        raise UsageError(f"{out} cannot be written: {error.strerror}. The case is printed above.") from None

    for title, steps in (("from:", shrunk.before), ("to:  ", shrunk.after)):
        calls = f" in {len(steps):,} calls, the last" if len(steps) > 1 else ":"
        print(printable(f"{title} {plural(elements(steps), 'element')}{calls} {steps[-1].op.name}({steps[-1].call})"))
    print(headline(shrunk.result))
    cut_short = "" if shrunk.finished else " The search was cut short, so a smaller case may exist."
    beside = f", with {some(list(shrunk.data_files))} beside it," if shrunk.data_files else ""
    print(printable(f"Wrote {out}{beside} after {plural(shrunk.trials, 'trial')}.{cut_short}"))
    if shrunk.caveat:
        print(printable(shrunk.caveat))
    if shrunk.result.findings[0].kind == DIVERGED:
        print("It has no golden. Run it on both installs, and `opconform diff` shows the difference.")
    written = replace(shrunk.result, id=case_id(encodable(out.stem), shrunk.name), file=encodable(out.absolute()))
    print(printable(f"rerun: {rerun_command(replace(replay.info, seed=0), written)}"))
    return 0


def print_needed(replay: "Replay") -> None:
    if replay.needed:
        ids = [earlier.id for earlier in replay.needed]
        print(printable(f"It fails after {plural(len(ids), 'earlier case')} in one process: {some(ids)}"), flush=True)


def check_writable(out: Path) -> None:
    """Before the work, so that none is lost."""
    folder = next(folder for folder in out.absolute().parents if os.path.lexists(folder))
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise UsageError(f"{out} cannot be written: {folder} is not a folder that you may write to.")
