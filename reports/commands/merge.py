"""Join the shards of one run into a single run directory."""

import argparse
from pathlib import Path

from ...common.text import plural
from ..merge import merge_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="the run directory of each shard")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the run directory to create")
    parser.add_argument(
        "--partial", action="store_true", help="accept missing or unfinished shards, and mark the run unfinished"
    )


def main(args: argparse.Namespace) -> int:
    info, count = merge_runs(args.runs, args.out, partial=args.partial)
    print(f"Merged {plural(count, 'result')} from {plural(len(args.runs), 'shard')} into {args.out}")
    if not info.complete:
        print(f"The run is unfinished. {info.notes[-1]}")
    return 0
