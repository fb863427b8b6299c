"""Compare two runs case by case, and exit 1 if the change blocks the upgrade."""

import argparse
from pathlib import Path

from ...common.garbage import without_garbage_collection
from ..gates import DEFAULT_GATES, GATES, parse_gates
from ..known import load_known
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
    parser.add_argument(
        "--known-failures", type=Path, metavar="FILE", help="divergences to accept, besides those that NEW recorded"
    )
    parser.set_defaults(on_bad_usage=_withdraw_from_words)


def main(args: argparse.Namespace) -> int:
    # First, so that no way of ending without a decision leaves an earlier one.
    if args.out:
        _withdraw(args.out)
    gates = parse_gates(args.fail_on or DEFAULT_GATES)
    known = load_known(args.known_failures) if args.known_failures else None

    # These bring in pandas, which is slow to import and which --help does not need.
    from ..diff import Diff
    from ..diff_output import DiffOutput
    from ..frames import Run
    from ..render import show

    with without_garbage_collection():
        output = DiffOutput(Diff(Run.read(args.old), Run.read(args.new), gates, known))
        if args.out:
            try:
                output.write(args.out)
            except BaseException:
                _withdraw(args.out)
                raise
    show(output.terminal_lines())
    if args.out:
        show([f"Page: {args.out / 'index.html'}"])
    return 1 if output.diff.blocking else 0


def _withdraw_from_words(words: list[str]) -> None:
    """For a command line that is wrong, but may still say where its decision was to go."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--out", type=Path, nargs="?")
    if out := parser.parse_known_args(words)[0].out:
        _withdraw(out)


def _withdraw(out: Path) -> None:
    """A report's files have the same names, so only `diff.json` tells that these are a diff's. It goes last."""
    try:
        if (out / "diff.json").is_file():
            for name in ("index.html", "summary.md", "diff.json"):
                (out / name).unlink(missing_ok=True)
    except OSError as error:
        raise RunError(
            f"An earlier decision in {out} cannot be removed: {error.strerror}. Do not rely on it."
        ) from None
