"""Where an ATK suite has its own golden for a shipped operator, does ours agree with it?

    python benchmarks/bench_atk_agreement.py CHECKOUT ...

The executor's hooks make each call, and the contract's golden stands in for the device. A case passes if that result
meets the executor's golden as it would have to in a run, and meets our tolerance too.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from opconform.cases.discovery import json_files
from opconform.cases.loader import load_cases
from opconform.cases.model import Settled
from opconform.common.names import operator_key
from opconform.executors.contract.expectation import expect
from opconform.executors.contract.reference import GoldenError, Reference
from opconform.executors.contract.registry import operators
from opconform.golden.errors import Totals
from opconform.golden.standards import atk as standards
from opconform.golden.targets import Target
from opconform.runner.atk.binding import bind
from opconform.runner.atk.comparing import Criteria, compare
from opconform.runner.atk.messages import Compute, Launched, Plan
from opconform.runner.atk.process import ExecutorProcess
from opconform.runner.device.arena import Arena
from opconform.runner.node import host
from opconform.runner.options import Settings
from opconform.runner.staging import Staged

TARGET = Target(product_known=False, release_known=False)
SECONDS = 120


def difference(process, arena, case, op):
    """The kind of difference, and an example."""
    process.load(case.file, case.modules, SECONDS)
    goldens = process.ask(Compute(case, 0, False, True, 1 << 24, host.available_memory()), SECONDS, "the golden")
    bound = bind(op.prototype, process.ask(Plan(op.prototype), SECONDS, "the hooks").arguments, op)
    call = op.call(bound.call.args)
    expected = expect(op, call, TARGET)
    if not expected.launches:
        return f"the contract has no values, as {expected.reason}", str(call)
    reference = Reference(op, call, Staged(arena, op, call, "").inputs, TARGET, frozenset())
    pieces = {slot: [np.empty(0, tensor.dtype.storage)] for slot, tensor in call.slots(op.written)}
    for slot, piece in reference.pieces():
        pieces[slot].append(piece.golden)
    contents = {number: np.concatenate(pieces[slot]) for number, slot in bound.slots.items() if slot in pieces}
    outcome = process.ask(Launched([contents], False), SECONDS, "after_call")[0]
    criteria = Criteria(case.accuracy, standards.factory(case.accuracy), op, None)
    for ours, theirs, wider in zip(outcome.results, goldens.results, goldens.wider or goldens.results, strict=True):
        compared = compare(ours, theirs, None, criteria, Totals())
        if compared.objection is not None and standards.is_tolerance(case.accuracy):
            compared = compare(ours, wider, None, criteria, Totals())
        example = [f"ours is {m.actual} and theirs {m.expected}" for m in compared.ours.worst[:1]]
        if compared.objection is not None or example:
            rule = "our tolerance" if example else f"{case.accuracy} alone"
            return f"{ours.dtype} differs by {rule}", f"{call}: {(example or [compared.objection])[0]}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="*", type=Path)
    parser.add_argument("--smallest", type=int, default=60)
    args = parser.parse_args()
    if not args.checkouts:
        print("Nothing was measured. Name checkouts that hold ATK suites, such as ops-math and ops-nn.")
        return
    host.tune()
    shipped, process, arena = operators(), ExecutorProcess(), Arena()
    keys = set(map(operator_key, shipped))
    selection, totals = Settings(op=tuple(shipped), smallest=args.smallest).selection(), Counter()
    for file in json_files(args.checkouts):
        if "atk_" not in file.name or operator_key(file.stem.partition("atk_")[2]) not in keys:
            continue
        counts, examples = Counter(), {}
        for case in load_cases(file, selection):
            if case.input_bytes > 1 << 20 or not (case.atk.modules or case.atk.has_built_in_golden):
                continue
            try:
                kind, example = difference(process, arena, case.atk, shipped[case.op]) or ("agree", "")
            except (Settled, GoldenError) as error:
                if isinstance(error, Settled) and error.finding.kind == "too_large":
                    continue
                kind, example = "not compared", getattr(error, "finding", error)
            counts[kind] += 1
            examples.setdefault(kind, f"case {case.name}, {example}")
        print(f"{file.name}: {counts['agree']} of {counts.total()} agree", flush=True)
        for kind in counts.keys() - {"agree"}:
            print(f"    {counts[kind]}: {kind}; {examples[kind][:400]}")
        totals.update(files=bool(counts), cases=counts.total(), agree=counts["agree"])
    process.close()
    print(f"{totals['agree']:,} of {totals['cases']:,} cases in {totals['files']} files agree")


if __name__ == "__main__":
    main()
