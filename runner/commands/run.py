"""`opconform run`: pytest with the plugin, and with none of the user's pytest set-up."""

import argparse
import os
import sys
from collections.abc import Sequence

from ...common.text import plural
from ..options import add_options

_UNUSED = ("cacheprovider", "warnings", "logging", "faulthandler", "subtests")
_PLUGINS = ("opconform.runner.plugin", "xdist", *(f"no:{name}" for name in _UNUSED))
_FIXED = (
    *(f"--config-file={os.devnull}", "--rootdir=.", "--noconftest", "--assert=plain", "--capture=no"),
    *("--only-cases", "--no-header", "-q", "-rN"),
    *(word for plugin in _PLUGINS for word in ("-p", plugin)),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add_options(parser.add_argument)
    parser.epilog = "The options of pytest and pytest-xdist work too, such as -n, -k, -x, -v and --junitxml."


def add_paths(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="case files or folders; by default the shipped cases")
    parser.set_defaults(rest=[])


def main(args: argparse.Namespace) -> int:
    if "list" not in args.sim_fault:
        announce(args)
    return run_pytest(args.words)


def announce(args: argparse.Namespace) -> None:
    """At once, since loading torch and CANN takes seconds."""
    wanted = plural(len(args.case), "case") if args.case else f"the {args.tier} tier"
    # With --collect-only, programs read the list on stdout.
    lists_ids = not {"--collect-only", "--collectonly", "--co"}.isdisjoint(args.words)
    print(f"Collecting {wanted}...", file=sys.stderr if lists_ids else sys.stdout, flush=True)


def run_pytest(words: Sequence[str]) -> int:
    import pytest

    # Other plugins on the machine may claim our options' names, and workers inherit this.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    return int(pytest.main([*_FIXED, *words]))
