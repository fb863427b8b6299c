"""Rewrites what is generated from the code: the docs' marked tables, docs/operators/, and the JSON Schema.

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
from opconform.reports.families import family_of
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


def page_name(family: str) -> str:
    return f"operators/{family.replace(' ', '-')}.md"


def twins_by_family() -> dict[str, list[list[Operator]]]:
    """The families are those of the reports. An operator is followed by its in-place twin."""
    twins = defaultdict(list)
    for name in sorted(operators(), key=lambda name: (name.replace("Inplace", "").lower(), "Inplace" in name)):
        twins[name.replace("Inplace", "")].append(operators()[name])
    families = defaultdict(list)
    for name, ops in twins.items():
        families[family_of(name)].append(ops)
    return dict(sorted(families.items()))


def operator_index() -> str:
    def links(page: str, first: Operator, *twins: Operator) -> str:
        own = f"[{first.name.removeprefix('aclnn')}]({page}#{first.name.lower()})"
        return " ".join([own, *(f"([in place]({page}#{twin.name.lower()}))" for twin in twins)])

    rows = [
        [f"[{sentence(family)}]({page_name(family)})", ", ".join(links(page_name(family), *ops) for ops in members)]
        for family, members in twins_by_family().items()
    ]
    return table(["Family", f"The {len(operators())} operators, without `aclnn`"], rows)


def operator_section(op: Operator, original: Operator | None = None) -> str:
    """A twin's dtypes are not repeated where they are its `original`'s."""
    compared = "Exact" if all(map(op.is_exact, op.all_dtypes)) else "Floats are toleranced"
    if op.properties:
        compared += ", and [several results may be right](../several-right-results.md)"
    varies = "" if op.deterministic else " It may vary between launches."
    rules = ", ".join(rule_text(rule) for rule in rules_of(op) if rule.name not in COMMON_RULES)
    modes = f"[Judged](../fused-operators.md#modes) only with: {'; '.join(map(str, op.modes))}.\n\n" if op.modes else ""
    dtypes = table(["Products", "Dtypes of the first tensor"], dtype_rows(op))
    if original and dtype_rows(original) == dtype_rows(op):
        dtypes = f"The dtypes are those of {original.name}."
    return (
        f"{'###' if original else '##'} {op.name}\n\n`{op.prototype}`\n\n"
        f"{compared}.{varies} Ranks {op.ranks[0]} to {op.ranks[1]}. Rules: {rules}.\n\n{modes}{dtypes}\n"
    )


def family_page(family: str, members: list[list[Operator]]) -> str:
    sections = [
        "<!-- Written by scripts/generate_docs.py, from the contracts. -->",
        f"# Operators: {family}\n",
        "[Operators](../operators.md) explains the products and the rules, and lists the other families.\n",
    ]
    for first, *twins in members:
        sections += [operator_section(first), *(operator_section(twin, first) for twin in twins)]
    return "\n".join(sections)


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
    "operators": operator_index,
}


def main() -> int:
    due = {ROOT / "cases/schema/case-file.schema.json": json.dumps(keys.json_schema(), indent=1) + "\n"}
    for page in sorted((ROOT / "docs").glob("*.md")):
        due[page] = MARKED.sub(lambda found: f"{found[1]}{GENERATORS[found[2]]()}\n{found[3]}", page.read_text("utf-8"))
    for family, members in twins_by_family().items():
        due[ROOT / "docs" / page_name(family)] = family_page(family, members)
    stale = [path for path, text in due.items() if not path.exists() or path.read_text("utf-8") != text]
    left_over = [path for path in ROOT.glob("docs/operators/*.md") if path not in due]
    if "--check" in sys.argv:
        for path in stale + left_over:
            print(f"{path.relative_to(ROOT)} is out of date. Run `make docs`.")
        return 1 if stale or left_over else 0
    for path in stale:
        path.parent.mkdir(exist_ok=True)
        path.write_text(due[path], "utf-8")
    for path in left_over:
        path.unlink()
    return 0


if __name__ == "__main__":
    sys.exit(main())
