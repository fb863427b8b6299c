"""`opconform run`: pytest with the plugin, and with none of the user's pytest set-up."""

import argparse
import os
from collections.abc import Sequence

from ..options import add_options

_PLUGINS = ("opconform.runner.plugin", "xdist", "no:cacheprovider", "no:warnings", "no:logging", "no:faulthandler")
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
    return run_pytest(args.words)


def run_pytest(words: Sequence[str]) -> int:
    import pytest

    # Other plugins on the machine may claim our options' names, and workers inherit this.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    return int(pytest.main([*_FIXED, *words]))
