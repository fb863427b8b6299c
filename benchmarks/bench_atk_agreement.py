"""Where an ATK suite has its own golden for a shipped operator, does ours agree with it?

    python benchmarks/bench_atk_agreement.py CHECKOUT ... [--op NAME ...]

The executor's hooks make each call, and the contract's golden stands in for the device. A case passes if that result
meets the executor's golden as it would have to in a run, and meets our tolerance too.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from opconform.cases.loader import load_cases
from opconform.cases.model import Settled
from opconform.common.names import operator_key
from opconform.executors.contract.expectation import expect
from opconform.executors.contract.reference import GoldenError, Reference
from opconform.executors.contract.registry import find_operator, operators
from opconform.golden.standards.policy import Policy
from opconform.golden.targets import Target
from opconform.runner.atk.binding import bind
from opconform.runner.atk.golden import ExecutorCall, ExecutorGolden
from opconform.runner.atk.messages import Compute, Launched, Plan
from opconform.runner.atk.process import ExecutorProcess
from opconform.runner.device.arena import Arena
from opconform.runner.device.protocol import Reply
from opconform.runner.judge.values import Criteria, Judge
from opconform.runner.node import host
from opconform.runner.options import Settings
from opconform.runner.staging import Staged

TARGET = Target(product_known=False, release_known=False)
SECONDS = 120


def difference(process, arena, scratch, case, op):
    """The kind of difference, and an example."""
    process.load(case.file, case.modules, SECONDS)
    request = Compute(case, 0, False, True, 1 << 24, host.available_memory(), with_gradients=False, scratch=scratch)
    goldens = process.ask(request, SECONDS, "the golden")
    bound = bind(op.prototype, process.ask(Plan(op.prototype), SECONDS, "the hooks").arguments, op)
    view = bound.op.view_for(op, bound.call)
    expected = expect(op, view.call, TARGET)
    if not expected.launches:
        return f"the contract has no values, as {expected.reason}", str(view.call)
    staged = Staged(arena, bound.op, bound.call, "")
    write_our_golden(op, view.call, staged)

    call = ExecutorCall(
        goldens=goldens,
        slots=bound.slots,
        contract=op,
        view=None,  # with the contract's leeway, our golden would be held against itself
        reaches_limits=False,
        after_call=lambda contents: process.ask(Launched(contents, False), SECONDS, "after_call"),
        wider_goldens=lambda: goldens.wider,
    )
    policy = Policy(accuracy=case.accuracy)
    judge = Judge(staged, Reply(), ExecutorGolden(call, staged, TARGET, policy), Criteria(TARGET, policy, op, False))
    ours = judge.judgement().standard
    if not ours.passed:
        return "it differs by our tolerance", f"{view.call}: {ours.detail}"
    for finding in judge.value_findings():
        return f"it differs by {case.accuracy} alone", f"{view.call}: {finding.message}"
    return None


def write_our_golden(op, call, staged):
    for slot, piece in Reference(op, call, staged.inputs, TARGET, frozenset()).pieces():
        tensor = staged.tensors[slot]
        output = tensor.placement.view(staged.storage(slot, "first"), tensor.shape)
        output.flat[piece.start : piece.start + len(piece.golden)] = piece.golden


def case_files(checkouts):
    """By the operator in their names, so that the others need not be read."""
    files = defaultdict(list)
    for checkout in checkouts:
        for file in sorted(checkout.rglob("*atk_*.json")):
            files[operator_key(file.stem.partition("atk_")[2])].append(file)
    return files


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", nargs="*", type=Path)
    parser.add_argument("--op", nargs="+", metavar="NAME", help="these operators; by default all that are shipped")
    parser.add_argument("--smallest", type=int, default=60, help="how many cases of each file")
    args = parser.parse_args()
    if not args.checkouts:
        print("Nothing was measured. Name checkouts that hold ATK suites, such as ops-math and ops-nn.")
        return
    host.tune()
    shipped, process, arena, folder = operators(), ExecutorProcess(), Arena(), TemporaryDirectory()
    scratch = Path(folder.name, "outputs")
    names = [find_operator(name).name for name in args.op or shipped]
    files = case_files(args.checkouts)
    selection, totals = Settings(op=tuple(names), smallest=args.smallest).selection(), Counter()
    for file in (file for name in names for file in files[operator_key(name)]):
        counts, examples = Counter(), {}
        for case in load_cases(file, selection):
            if case.input_bytes > 1 << 20 or not (case.atk.modules or case.atk.has_built_in_golden):
                continue
            try:
                kind, example = difference(process, arena, scratch, case.atk, shipped[case.op]) or ("agree", "")
            except (Settled, GoldenError) as error:
                if isinstance(error, Settled) and error.finding.kind == "too_large":
                    continue
                kind, example = "not compared", getattr(error, "finding", error)
            counts[kind] += 1
            examples.setdefault(kind, f"case {case.name}, {example}")
        print(f"{file.name}: {counts['agree']} of {counts.total()} agree", flush=True)
        for kind in counts.keys() - {"agree"}:
            print(f"    {counts[kind]}: {kind}; {examples[kind][:400]}")
        totals.update(files=1 if counts else 0, cases=counts.total(), agree=counts["agree"])
    process.close()
    folder.cleanup()
    if without := [name for name in names if not files[operator_key(name)]]:
        print(f"No case file for {', '.join(without)}")
    print(f"{totals['agree']:,} of {totals['cases']:,} cases in {totals['files']} files agree")


if __name__ == "__main__":
    main()
