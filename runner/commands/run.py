"""`opconform run`: pytest with the plugin, and with none of the user's pytest set-up."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from ...cases.discovery import SHIPPED, is_json
from ...cases.document import CaseFileError
from ..options import add_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add_options(parser.add_argument)
    parser.epilog = "The options of pytest and pytest-xdist work too, such as -n, -k, -x, -v and --junitxml."


def add_paths(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="case files or folders; by default the shipped cases")
    parser.set_defaults(rest=[])


def main(args: argparse.Namespace) -> int:
    return run_pytest(args.words)


def find_root(paths: Sequence[Path] = ()) -> Path:
    """The nearest folder with a pyproject.toml, above the cases or else above the working folder; or that folder."""
    here = Path.cwd()
    starts = [Path(os.path.commonpath([path.absolute() for path in paths]))] if paths else []
    folders = (folder for start in (*starts, here) for folder in (start, *start.parents))
    own = SHIPPED.parent
    # The shipped cases belong to whichever project runs them.
    return next(
        (f for f in folders if (f / "pyproject.toml").is_file() and (f != own or f in (here, *here.parents))), here
    )


def run_pytest(words: Sequence[str]) -> int:
    import pytest

    class Defaults:
        """Only pytest's own parser can tell a path from the value of one of its options."""

        @pytest.hookimpl(tryfirst=True)
        def pytest_cmdline_main(self, config: pytest.Config) -> int | None:
            paths.extend(config.option.file_or_dir)
            return 0

    paths: list[str] = []
    # Other plugins on the machine may claim our options' names, and workers inherit this.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    fixed = [
        "-c",
        os.devnull,
        "--noconftest",
        "--assert=plain",
        "--capture=no",
        "--only-cases",
        "--no-header",
        "-q",
        "-rN",
    ]
    for plugin in (
        "opconform.runner.plugin",
        "xdist",
        "no:cacheprovider",
        "no:warnings",
        "no:logging",
        "no:faulthandler",
    ):
        fixed += ["-p", plugin]
    if status := pytest.main([*fixed, *words], plugins=[Defaults()]):
        return int(status)
    named = [Path(path.split("::")[0]) for path in paths]
    for path in named:
        if not path.exists():
            raise CaseFileError(f"{path}: there is no such file or folder")
        if path.is_file() and not is_json(path):
            raise CaseFileError(f"{path}: a case file's name must end in .json")
    return int(pytest.main([*fixed, f"--rootdir={find_root(named)}", *words, *([] if paths else [str(SHIPPED)])]))
