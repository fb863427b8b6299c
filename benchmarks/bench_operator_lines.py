"""How many lines does an operator take, in its row of dtypes, contract, simulator kernel and case file?

    python benchmarks/bench_operator_lines.py [--each]

It counts the shipped operators that release 0.1 lacked, but for those of executors/fused. A statement of a module
counts for the operators that it defines, and a helper for those whose statements use it, in equal parts. Blank lines,
comments between statements and imports do not count. Neither does what more than SHARED_BY operators use, which is
their family.
"""

import argparse
import ast
import json
import re
import statistics
from collections import Counter, defaultdict
from pathlib import Path

from opconform.common.names import operator_key
from opconform.executors.contract.registry import entries
from opconform.simulator.registry import load_all

ROOT = Path(__file__).parents[1]
SHARED_BY = 8
PARTS = ("dtypes", "contract", "kernel", "cases")


def written_lines(lines):
    return sum(1 for line in lines if line.strip())


def named_in(node, ops):
    """The operators that a statement names in a string."""
    texts = [own.value for own in ast.walk(node) if isinstance(own, ast.Constant) and isinstance(own.value, str)]
    keys = {operator_key(text.partition("(")[0]) for text in texts if re.match(r"\w+(\(|$)", text)}
    return {op for op in ops if operator_key(op) in keys}


def bound_by(node):
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    return {own.id for own in ast.walk(node) if isinstance(own, ast.Name) and isinstance(own.ctx, ast.Store)}


def used_by(node):
    return {own.id for own in ast.walk(node) if isinstance(own, ast.Name) and isinstance(own.ctx, ast.Load)}


def lines_in_module(path, ops):
    """By operator. A twin that no statement names comes with its original's."""
    text = path.read_text("utf-8")
    nodes = [node for node in ast.parse(text).body[1:] if not isinstance(node, ast.Import | ast.ImportFrom)]
    owners = {node: named_in(node, ops) for node in nodes}
    for op in ops - set().union(*owners.values()):
        for node in nodes:
            if op.replace("Inplace", "") in owners[node]:
                owners[node].add(op)
    helpers = [node for node in nodes if not owners[node]]
    for _ in helpers:
        for helper in helpers:
            owners[helper] |= {op for node in nodes if bound_by(helper) & used_by(node) for op in owners[node]}

    lines = Counter()
    for node in nodes:
        if node not in helpers or len(owners[node]) <= SHARED_BY:
            first = min(own.lineno for own in (node, *getattr(node, "decorator_list", ())))
            size = written_lines(text.split("\n")[first - 1 : node.end_lineno])
            lines.update({op: size / len(owners[node]) for op in owners[node]})
    return lines


def lines_in_modules(sources):
    by_path = defaultdict(set)
    for op, path in sources.items():
        by_path[path].add(op)
    return sum((lines_in_module(path, ops) for path, ops in by_path.items()), Counter())


def lines_in_table():
    lines, ops = Counter(), []
    for row in (ROOT / "executors/dtypes.txt").read_text("utf-8").splitlines():
        if "|" in row and not row.startswith("#"):
            ops = [f"aclnn{name}" for name in row.partition("|")[0].split()] or ops
            lines.update({op: 1 / len(ops) for op in ops})
    return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--each", action="store_true", help="print a line for each operator")
    args = parser.parse_args()
    released = json.loads((ROOT / "tests/cases/derive/released_ids.json").read_text("utf-8"))
    ops = [name for name, entry in entries().items() if name not in released and "fused" not in entry.source.parts]
    modules = {name: kernel.entry.module.replace(".", "/") for name, kernel in load_all().items()}
    kernels = {name: ROOT / f"simulator/kernels/{module}.py" for name, module in modules.items()}
    lines = {
        "dtypes": lines_in_table(),
        "contract": lines_in_modules({name: entry.source for name, entry in entries().items()}),
        "kernel": lines_in_modules(kernels),
        "cases": {op: written_lines((ROOT / f"cases/{op}.json").read_text("utf-8").split("\n")) for op in ops},
    }
    if unseen := [f"the {part} of {op}" for op in ops for part in ("contract", "kernel") if not lines[part][op]]:
        raise SystemExit(f"No statement was found for {', '.join(unseen)}.")
    totals = {op: sum(lines[part][op] for part in PARTS) for op in ops}
    if args.each:
        for op in sorted(ops, key=totals.get):
            print(f"{op:40}{totals[op]:6.1f}  ", *(f"{part} {lines[part][op]:.1f}" for part in PARTS))
    parts = ", ".join(f"{part} {statistics.median(lines[part][op] for op in ops):.1f}" for part in PARTS)
    low, median, high = statistics.quantiles(totals.values())
    print(f"The median of {len(ops)} operators takes {median:.1f} lines; the quartiles are {low:.1f} and {high:.1f}.")
    print(f"The medians of the parts: {parts}")


if __name__ == "__main__":
    main()
