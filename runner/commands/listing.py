"""`opconform list`: the operators of a suite, and how far its cases cover each one's contract."""

import argparse
import json
import sys
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...cases.selection import TIERS
from ...common.errors import UsageError
from ...common.names import operator_key
from ...common.text import encodable, plural
from ...reports.families import family_of
from ...reports.text_table import text_table
from ..device.protocol import NodeError
from ..node.declared import InstalledHeaders, Uncovered, selection_for
from ..options import Settings, add_options, find_root

if TYPE_CHECKING:
    from ...cases.suite import Suite

Row = dict[str, Any]

_PARTS = ("dtypes", "rules", "ranks", "layouts")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="the suite to describe; by default the shipped one")
    add_options(parser.add_argument, ("--op", "--plugin"))
    parser.add_argument("--tier", choices=TIERS, default="smoke", help="count this tier; smoke by default")
    parser.add_argument("--no-contract", action="store_true", help="only the install's operators that have no contract")
    parser.add_argument("--json", action="store_true", help="print an array with one object for each operator")


def main(args: argparse.Namespace) -> int:
    from ...cases.suite import Suite
    from ..project import load_project

    paths = [Path(path) for path in args.paths]
    settings = Settings.from_options(args, find_root(paths))
    load_project(settings)
    if args.no_contract:
        return _list_uncovered(settings, args.json)
    suite = Suite(paths, selection_for(settings))
    rows = _rows(suite, settings, is_shipped=not paths)
    notes = [*suite.other_files.notes(), *_files_left_out(suite, rows, settings)]
    if not suite.case_files and not suite.errors:
        raise UsageError("\n".join([f"there is no case file in {', '.join(args.paths)}.", *notes]))
    if args.json:
        print(json.dumps(rows, indent=1))
    elif rows:
        print(encodable(_text(rows, args.tier, is_shipped=not paths, detailed=bool(settings.op))))
    if not (args.json or paths or settings.op):
        print(encodable(f"\n{_note_on_install(settings)}"))
    for note in notes:
        print(note, file=sys.stderr)
    if suite.errors:
        raise UsageError("\n".join(suite.errors))
    return 0


def _list_uncovered(settings: Settings, as_json: bool) -> int:
    if settings.op:
        raise UsageError("--no-contract speaks of the whole install, and does not go with --op.")
    uncovered = InstalledHeaders(settings).without_contract()
    if as_json:
        print(json.dumps([{"op": name, "family": family_of(name)} for name in uncovered.names], indent=1))
    else:
        print(encodable(_uncovered_text(uncovered)))
    return 0


def _note_on_install(settings: Settings) -> str:
    """The shipped suite can be listed on a node whose CANN is broken."""
    try:
        return _uncovered_text(InstalledHeaders(settings).without_contract())
    except NodeError as error:
        return f"The install's operators could not be listed: {error}"


def _uncovered_text(uncovered: Uncovered) -> str:
    if not uncovered.declared:
        return f"No header of {uncovered.where} declares an operator, so those with no contract cannot be named."
    declared = f"{plural(uncovered.declared, 'operator')} that the headers of {uncovered.where} declare"
    if not uncovered.names:
        return f"There is a contract for each of the {declared}."
    families = defaultdict(list)
    for name in uncovered.names:
        families[family_of(name)].append(name)
    lines = [f"There is no contract for {len(uncovered.names):,} of the {declared}:"]
    for family, names in sorted(families.items()):
        lines += textwrap.wrap(f"{family}: {' '.join(names)}", 120, initial_indent="  ", subsequent_indent="    ")
    return "\n".join([*lines, "`opconform new NAME` starts a contract. Recorded calls run without one."])


def _rows(suite: "Suite", settings: Settings, is_shipped: bool) -> list[Row]:
    """For the operators that have cases, and those that were asked for."""
    from ...cases.census import Census, subject_of
    from ...cases.errors import within
    from ...executors.contract.registry import entries, find_operator

    found: dict[str, Census] = {}
    for file, _, case in suite.cases():
        name = case.op if settings.op else subject_of(case)
        if name not in found:
            found[name] = Census(name)
        found[name].add(file, case)
    if settings.op:
        spelt = {operator_key(name): name for name in found}
        with within("--op"):
            names = [spelt.get(operator_key(name)) or find_operator(name).name for name in settings.op]
    else:
        names = list(entries()) if is_shipped else sorted(found)
    return [(found.get(name) or Census(name)).summary() for name in names]


def _files_left_out(suite: "Suite", rows: list[Row], settings: Settings) -> list[str]:
    counted = {file for row in rows for file in row["files"]}
    left_out = [file for file in suite.case_files if str(file) not in counted]
    if settings.op or not left_out:
        return []
    files = f"{plural(len(left_out), 'file')}, such as {left_out[0]}"
    return [encodable(f"The {settings.tier} tier has no case of {files}. --tier nightly counts every case.")]


def _text(rows: list[Row], tier: str, is_shipped: bool, detailed: bool) -> str:
    words = {"operator": [row["op"] for row in rows]}
    numbers = {"cases": [f"{row['cases']:,}" for row in rows]}
    summary = f"{plural(len(rows), 'operator')}."
    if not is_shipped:
        words["golden"] = list(map(_goldens, rows))
        numbers["files"] = [f"{len(row['files']):,}" for row in rows]
        summary = _totals(rows)
    if any(row["launches"] is not None for row in rows):
        numbers["launches"] = ["-" if row["launches"] is None else f"{row['launches']:,}" for row in rows]
    if any(row["coverage"] for row in rows):
        words["compared"] = list(map(_compared, rows))
        words["products"] = [" ".join(row["products"]) or "-" for row in rows]
        numbers |= {part: [_reached(row, part) for row in rows] for part in _PARTS}
        summary += f" The figures say how much of each contract the {tier} tier reaches."
    columns = words | numbers
    lines = [*text_table([list(columns), *zip(*columns.values(), strict=True)], len(words)), "", summary]
    if detailed:
        lines += [line for row in rows for line in _details(row, is_shipped)]
    return "\n".join(lines)


def _totals(rows: list[Row]) -> str:
    cases, files = sum(row["cases"] for row in rows), {file for row in rows for file in row["files"]}
    with_contract = [row for row in rows if row["coverage"]]
    operators = f"{plural(len(rows), 'operator')}, {len(with_contract):,} with a contract"
    return f"{plural(cases, 'case')} in {plural(len(files), 'file')}, for {operators}."


def _goldens(row: Row) -> str:
    if len(row["goldens"]) < 2:
        return next(iter(row["goldens"]), "-")
    return ", ".join(f"{count:,} {golden}" for golden, count in row["goldens"].items())


def _compared(row: Row) -> str:
    if row["exact"] is None:
        return "-"
    return "exactly" if row["exact"] else "in tolerance"


def _reached(row: Row, part: str) -> str:
    own = row["coverage"].get(part)
    return f"{len(own['covered'])}/{len(own['covered']) + len(own['missing'])}" if own else "-"


def _details(row: Row, is_shipped: bool) -> list[str]:
    lines = ["", row["prototype"] or f"{row['op']} has no contract"]
    if row["modes"]:
        lines.append(f"  judged only with: {'; '.join(row['modes'])}")
    for part, own in row["coverage"].items():
        missing = f" (no case: {', '.join(own['missing'])})" if own["missing"] else ""
        lines.append(f"  {part}: {', '.join(own['covered'])}{missing}")
    if not is_shipped:
        lines += [f"  file: {file}" for file in row["files"]]
    return lines
