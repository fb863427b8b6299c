"""`opconform list`: the operators, and how far the cases cover each one's contract."""

import argparse
import json
from pathlib import Path
from typing import Any

from ...cases.selection import TIERS
from ...common.text import plural
from ...reports.text_table import text_table
from ..node.declared import selection_for
from ..options import Settings, add_options, find_root


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="the cases to count; by default the shipped ones")
    add_options(parser.add_argument, ("--op", "--plugin"))
    parser.add_argument("--tier", choices=TIERS, default="smoke", help="count this tier; smoke by default")
    parser.add_argument("--json", action="store_true", help="print an array with one object for each operator")


def main(args: argparse.Namespace) -> int:
    from ...cases.coverage import Coverage
    from ...cases.errors import within
    from ...cases.suite import load_suite
    from ...executors.contract.registry import entries, find_operator
    from ..project import load_project

    paths = [Path(path) for path in args.paths]
    settings = Settings.from_options(args, find_root(paths))
    load_project(settings)
    with within("--op"):
        names = [find_operator(name).name for name in settings.op] or list(entries())
    coverage = {name: Coverage(find_operator(name)) for name in names}
    for _, _, case in load_suite(paths, selection_for(settings)):
        if case.op in coverage:
            coverage[case.op].add(case)
    rows = [coverage[name].summary() | {"executor": str(entries()[name].source)} for name in names]
    print(json.dumps(rows, indent=1) if args.json else _table(rows, args.tier, detailed=bool(settings.op)))
    return 0


def _table(rows: list[dict[str, Any]], tier: str, detailed: bool) -> str:
    header = ["operator", "compared", "products", "cases", *rows[0]["coverage"]]
    lines = text_table([header, *map(_cells, rows)], text_columns=3)
    lines += [
        "",
        f"{plural(len(rows), 'operator')}. The figures say how much of each contract the {tier} tier reaches.",
    ]
    if detailed:
        lines += [line for row in rows for line in _details(row)]
    return "\n".join(lines)


def _cells(row: dict[str, Any]) -> list[str]:
    compared = "exactly" if row["exact"] else "in tolerance"
    reached = [f"{len(own['covered'])}/{len(own['covered']) + len(own['missing'])}" for own in row["coverage"].values()]
    return [row["op"], compared, " ".join(row["products"]), f"{row['cases']:,}", *reached]


def _details(row: dict[str, Any]) -> list[str]:
    lines = ["", row["prototype"]]
    for part, own in row["coverage"].items():
        missing = f" (no case: {', '.join(own['missing'])})" if own["missing"] else ""
        lines.append(f"  {part}: {', '.join(own['covered'])}{missing}")
    return lines
