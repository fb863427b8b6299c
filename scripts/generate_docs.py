"""Rewrites what is generated from the code: the docs' tables, between their markers, and the JSON Schema.

With --check it writes nothing, and exits 1 if anything is out of date.
"""

import argparse
import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from opconform.cases.native import keys
from opconform.executors.contract.operator import Operator, Rule
from opconform.executors.contract.registry import operators
from opconform.executors.contract.rules import rules_of
from opconform.golden.dtypes import CASE_DTYPES, DTYPES
from opconform.golden.standards.cann import STANDARDS, DoubleBenchmark, MereMare, MixedTolerance, SingleBenchmark
from opconform.golden.targets import PRODUCTS, RELEASES, Scope, release_text
from opconform.golden.tolerance import RTOL, TIGHT_FLOAT32_RTOL
from opconform.runner.cli import COMMANDS, command_parser
from opconform.runner.options import OPTIONS

ROOT = Path(__file__).parents[1]
MARKED = re.compile(r"(<!-- generated: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"2^{math.log2(value):.0f}" if value < 1 and math.log2(value).is_integer() else f"{value:g}"


def option_row(action: argparse.Action) -> list[str]:
    value = "" if action.nargs == 0 else str(action.metavar or "|".join(map(str, action.choices or ())))
    return [f"`{' '.join(filter(None, [*action.option_strings[-1:], value]))}`", sentence(action.help or "")]


def commands() -> str:
    return table(["Command", "Purpose"], ([f"`{name}`", sentence(purpose)] for name, (_, purpose) in COMMANDS.items()))


def options() -> str:
    sections = []
    for name in COMMANDS:
        actions = [a for a in command_parser(name)._actions if a.dest != "help" and a.help != argparse.SUPPRESS]
        as_for_run = [a for a in actions if name != "run" and a.help in (o["help"] for o in OPTIONS.values())]
        text = f"### `opconform {name}`\n\n"
        if own := [action for action in actions if action not in as_for_run]:
            text += table(["Argument", "Meaning"], map(option_row, own)) + "\n\n"
        if as_for_run:
            text += f"As for `run`: {', '.join(f'`{action.option_strings[0]}`' for action in as_for_run)}.\n\n"
        sections.append(text)
    return "".join(sections).rstrip()


def key_table(described: dict[str, keys.Schema]) -> Callable[[], str]:
    return lambda: table(["Key", "Meaning"], ([f"`{k}`", sentence(v["description"])] for k, v in described.items()))


def dtypes() -> str:
    return ", ".join(f"`{dtype}`" for dtype in CASE_DTYPES) + "."


def tolerances() -> str:
    tight = {"float32": figure(TIGHT_FLOAT32_RTOL)}
    return table(["Dtype", "`rtol`", "Warns above"], ([n, figure(rtol), tight.get(n, "")] for n, rtol in RTOL.items()))


def standards() -> str:
    limits = {
        "`mixed`, `mixed-ttk`: rtol": MixedTolerance.RTOL,
        "`mixed`, `mixed-ttk`: atol": MixedTolerance.ATOL,
        "`mixed`, `mixed-ttk`: cap": MixedTolerance.CAP,
        "`mere-mare`: T": MereMare.THRESHOLD,
        **{f"`{name}`: error": errors for name, errors in SingleBenchmark.ERROR.items()},
        "`single*`: balance": SingleBenchmark.BALANCE,
        "`double-*`: small value, and floor": DoubleBenchmark.SMALL,
        "`double-*`: error of a small value": DoubleBenchmark.SMALL_ERROR,
    }
    names = list(MixedTolerance.RTOL)
    figures = table(["", *names], ([row, *(figure(own.get(n)) for n in names)] for row, own in limits.items()))
    revisions = ", ".join(f"`{make(DTYPES[0]).revision}`" for make in STANDARDS.values())
    return f"{figures}\n\nResults name each profile with the date of its source: {revisions}."


def scope_text(scope: Scope) -> str:
    parts = [] if set(scope.on) == set(PRODUCTS) else [f"on {', '.join(scope.on)}"]
    parts += [f"from {release_text(scope.since)}"] if scope.since > RELEASES[0] else []
    parts += [f"up to {release_text(scope.until)}"] if scope.until <= RELEASES[-1] else []
    return " ".join(parts)


def rule_text(rule: Rule) -> str:
    outcome = str(rule.status or "any status") if rule.outcome == "refused" else rule.outcome
    return f"`{rule.name}` ({', '.join(filter(None, [outcome, scope_text(rule)]))})"


def dtype_rows(op: Operator) -> list[list[str]]:
    """Products with the same dtypes share a row."""
    products = defaultdict(list)
    for product in op.products:
        cells = []
        for dtype in op.all_dtypes:
            offered = [release for release in RELEASES if dtype in op.supported(product, release)]
            if offered:
                notes = []
                if offered[0] > RELEASES[0]:
                    notes.append(f"from {release_text(offered[0])}")
                if op.supported(product, offered[-1])[dtype]:
                    notes.append("disputed")
                cells.append(f"{dtype} ({', '.join(notes)})" if notes else dtype.name)
        if cells:
            products[", ".join(cells)].append(product)
    return [[", ".join(names), cells] for cells, names in products.items()]


def operator_list() -> str:
    sections = []
    for op in operators().values():
        compared = "Exact" if all(map(op.is_exact, op.all_dtypes)) else "Floats are toleranced"
        varies = "" if op.deterministic else " It may vary between launches."
        rules = ", ".join(rule_text(rule) for rule in rules_of(op) if rule.name not in COMMON_RULES)
        sections.append(
            f"### {op.name}\n\n`{op.prototype}`\n\n{compared}.{varies} Ranks {op.ranks[0]} to {op.ranks[1]}. "
            f"Rules: {rules}.\n\n{table(['Products', 'Dtypes of the first tensor'], dtype_rows(op))}"
        )
    return "\n\n".join(sections)


COMMON_RULES = ("null", "dtype", "overlapping output", "racing output")
GENERATORS: dict[str, Callable[[], str]] = {
    "commands": commands,
    "options": options,
    "file-keys": key_table(keys.FILE_KEYS),
    "case-keys": key_table(keys.CASE_KEYS),
    "tensor-keys": key_table(keys.TENSOR_KEYS),
    "dtypes": dtypes,
    "tolerances": tolerances,
    "standards": standards,
    "operators": operator_list,
}


def main() -> int:
    due = {ROOT / "cases/schema/case-file.schema.json": json.dumps(keys.json_schema(), indent=1) + "\n"}
    for page in sorted((ROOT / "docs").glob("*.md")):
        due[page] = MARKED.sub(lambda found: f"{found[1]}{GENERATORS[found[2]]()}\n{found[3]}", page.read_text("utf-8"))
    stale = [path for path, text in due.items() if path.read_text("utf-8") != text]
    if "--check" in sys.argv:
        for path in stale:
            print(f"{path.relative_to(ROOT)} is out of date. Run `make docs`.")
        return 1 if stale else 0
    for path in stale:
        path.write_text(due[path], "utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
