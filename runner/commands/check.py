"""`opconform check`: a run with no device, in which a case passes once its golden is computed."""

import argparse

from ...common.backends import GOLDENS_ONLY
from ..options import add_options
from .run import add_paths, announce, run_pytest

_FLAGS = ("--op", "--case", "--tier", "--smallest", "--shard", "--seed", "--out", "--resume", "--timeout")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add_options(parser.add_argument, (*_FLAGS, "--random", "--max-case-bytes", "--max-duration", "--plugin"))


def main(args: argparse.Namespace) -> int:
    announce(args)
    return run_pytest([*args.words, f"--backend={GOLDENS_ONLY.name}"])
