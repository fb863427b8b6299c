"""Scores the diagnosis on the simulator's value faults, and times shrinking and the search for earlier cases.

    python benchmarks/bench_triage.py diagnosis [--cases N] [--seed N] [--fault NAME] [--found FILE]
    python benchmarks/bench_triage.py shrink
    python benchmarks/bench_triage.py history

A fault is scored on the first shipped cases that catch it, in a shuffled order with the small ones first. Its label is
the `pattern` in the simulator's catalogue, which is model-labelled and was not changed to suit the diagnosis.

    right      a finding names the label. For the label "other", no finding names a pattern.
    also true  none does, but what is named is listed in ALSO_TRUE. This does not count as right.
    silent     no pattern is named, though the label has one.
    wrong      any finding names a pattern that is neither the label nor in ALSO_TRUE.
"""

import argparse
import contextlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import xxhash

from opconform import simulator
from opconform.cases.loader import load_cases
from opconform.cases.suite import load_suite
from opconform.common.names import operator_key
from opconform.executors.contract.call import Scalar, Tensor
from opconform.golden.data import encode_exactly
from opconform.golden.dtypes import DType
from opconform.golden.layout import FORMATS
from opconform.reports.results import Result
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker
from opconform.simulator import arguments
from opconform.simulator.dtypes import BY_CODE
from opconform.simulator.faults.model import CORE
from opconform.simulator.hardware import find_chip

# A fault has one label, and several descriptions may be true of it. These are model-labelled from the fault's source,
# after the diagnosis had named them, so they are no independent test of it.
_ONE_ROW = "in a tensor of one row, the row's end is the tensor's"
_ONE_VALUE = "on inputs that are all alike, so are the outputs"
_UNCHANGED = "the elements keep what they held before the call"
ALSO_TRUE: dict[str, dict[str, str]] = {
    "clamp-cache-strides": {"read_as_dense": "the cached strides are those of a dense tensor"},
    "clamp-min-int64-through-double": {"constant": "the rounded bound overflows, and its value is lost"},
    "clamp-second-batch": {"stale": "the second batch repeats the results of the first"},
    "exp-high": {"constant": _ONE_VALUE},
    "fill-double-through-float": {"only_special_values": "a subnormal value becomes 0"},
    "foreach-alpha-through-bfloat16": {"rounded_through": "the scalar is"},
    "foreach-exact-tiles": {"list_members": "a member of one tile is lost whole"},
    "foreach-scalar-through-half": {"rounded_through": "the scalar is"},
    "masked-fill-mask-tail": {"never_written": _UNCHANGED},
    "matmul-always-hf32": {"rounded_through": "the inputs are, to as many digits as float16 has"},
    "nonzero-low-half": {"never_written": "fewer indices are found, and written"},
    "pad-output-offset": {"never_written": "the end of the view is not reached"},
    "reflection-repeats-last": {"tensor_tail": _ONE_ROW},
    "pad-atomic-left-on": {"constant": "whatever is added to the poison of a float is NaN"},
    "replication-double-through-float": {"constant": _ONE_VALUE},
    "replication-long-row": {"tensor_tail": _ONE_ROW, "from_element": _ONE_ROW},
    "replication-stale-workspace": {"never_written": "the workspace's poison is that of the output"},
    "sigmoid-tail-zero": {"from_element": "the last block may start at a power of two"},
    "softmax-no-maximum": {"constant": "every element overflows to NaN"},
    "zero-by-multiplication": {"sign_of_zero": "a negative value times 0 is -0"},
}
_SMALL_BYTES, _SEARCHED = 1 << 18, 150
_open = contextlib.ExitStack()


@cache
def clean_worker(settings: Settings):
    return _open.enter_context(open_worker(settings))


@cache
def cases_of(op: str, tier: str, seed: int) -> list:
    selection = replace(Settings(tier=tier, seed=seed).selection(), ops=frozenset([operator_key(op)]))
    cases = [(case_id, case) for _, case_id, case in load_suite((), selection)]
    return sorted(cases, key=lambda c: (c[1].input_bytes > _SMALL_BYTES, xxhash.xxh3_64_intdigest(c[0].encode(), seed)))


def may_trigger(fault, case, target) -> bool:
    """Asks the fault's own trigger, which saves running the thousands of cases that it has no effect on."""

    def described(value, tensors: list):
        if isinstance(value, list):
            return [described(member, tensors) for member in value]
        if isinstance(value, DType):
            return BY_CODE[value.code]
        if isinstance(value, Scalar):
            return arguments.Scalar(value.dtype.code, encode_exactly([value.value], value.dtype).tobytes())
        if isinstance(value, Tensor):
            at, tag = value.placement, FORMATS[value.format]
            tensors.append(arguments.Tensor("", value.dtype.code, tag, at.offset, value.shape, at.strides, at.storage))
            return tensors[-1]
        return value

    chip = find_chip(fault.soc or "A2")
    for step in case.steps(target):
        tensors: list = []
        args = {p.name: described(getattr(step.call, p.name), tensors) for p in step.op.prototype.parameters}
        if fault.triggers(
            SimpleNamespace(operator=step.op, args=args, tensors=tensors, chip=chip, product=chip.product)
        ):
            return True
    return False


def failures(fault, wanted: int, seed: int, known_ids: list[str] | None) -> list[Result]:
    settings = Settings(simulate=True, sim_fault=(fault.name,), sim_soc=fault.soc, sim_cann=fault.cann)
    settings = replace(settings, seed=seed, no_cache=True)
    cases = [pair for op in fault.ops for pair in cases_of(op, fault.tier, seed)]
    if known_ids is not None:
        cases = [pair for pair in cases if pair[0] in known_ids]
    elif fault.tier == "nightly":
        cases, wanted = [pair for pair in cases if pair[1].input_bytes >= 1 << 30], 1
    found: list[Result] = []
    clean = clean_worker(replace(settings, sim_fault=()))
    with open_worker(settings) as worker:
        for number, (case_id, case) in enumerate(c for c in cases if may_trigger(fault, c[1], worker.target)):
            # A long search is slow, and goes on only until there is one failure.
            if len(found) == wanted or (found and (case.input_bytes > _SMALL_BYTES or number > _SEARCHED)):
                break
            result = worker.run(case, case_id, "")
            # A case that fails without the fault says nothing about it.
            if any(finding.map for finding in result.findings) and clean.run(case, case_id, "").verdict == "pass":
                found.append(result)
    return found


def score(fault, result: Result) -> str:
    named = {finding.pattern for finding in result.findings if finding.map} - {None, "other"}
    if named - {fault.pattern, *ALSO_TRUE.get(fault.name, ())}:
        return "wrong"
    if fault.pattern in named or (fault.pattern == "other" and not named):
        return "right"
    return "also true" if named else "silent"


def diagnosis(args: argparse.Namespace) -> int:
    of_core_operators = [fault.name for fault in simulator.catalogue().values() if set(fault.ops) & set(CORE)]
    faults = [f for f in simulator.catalogue().values() if f.pattern and f.name in (args.fault or of_core_operators)]
    known = json.loads(args.found.read_text()) if args.found and args.found.exists() else {}
    firsts, every, unscored = Counter(), Counter(), []
    for fault in faults:
        in_reach = fault.tier == "ci" or args.nightly
        results = failures(fault, args.cases, args.seed, known.get(fault.name)) if in_reach else []
        scores = [score(fault, result) for result in results]
        firsts.update(scores[:1])
        every.update(scores)
        if not results:
            unscored.append(fault.name)
        for verdict, result in zip(scores, results, strict=True):
            print(f"{verdict:9} {fault.name} [{fault.pattern}] {result.shapes[:150]}")
            for finding in (finding for finding in result.findings if finding.map):
                print(f"{'':12}[{finding.pattern}] {finding.message.splitlines()[0]}", flush=True)
        if args.found and results:
            known[fault.name] = [result.id for result in results]
            args.found.write_text(json.dumps(known, indent=1))
    for title, counts in (("faults, by their first case", firsts), ("cases", every)):
        total = sum(counts.values())
        parts = (f"{counts[word]} {word}" for word in ("right", "also true", "silent", "wrong"))
        print(f"{total} {title}: {', '.join(parts)}; {counts['right'] / max(total, 1):.0%} right")
    print(f"Not scored, as no case in reach shows wrong values: {', '.join(unscored) or 'none'}")
    return int(every["wrong"] > 0 or firsts["right"] < 0.8 * sum(firsts.values()))


def tensor(dtype: str, *shape: int, **more) -> dict:
    return {"dtype": dtype, "shape": list(shape), **more}


# A call with about 20 million elements for each fault, and the fewest output elements that can show it.
LARGE_FAILURES = {
    "tail-unwritten": ("aclnnReplicationPad1d", {"self": tensor("float32", 41, 487, 1003), "padding": [3, 5]}, 9),
    "replication-16-bit-rows": (
        "aclnnReplicationPad1d",
        {"self": tensor("float16", 50, 2000, 203), "padding": [3, 5]},
        65_537,
    ),
    "replication-transposed-input": (
        "aclnnReplicationPad1d",
        {"self": tensor("bfloat16", 20, 1000, 1001, layout="transposed"), "padding": [2, 1]},
        4,
    ),
    "pad-local-offset": (
        "aclnnConstantPadNd",
        {"self": tensor("float32", 4000, 5001), "pad": [1, 2], "value": 7},
        983_041,
    ),
    "fill-remainder-lost": ("aclnnInplaceFillScalar", {"selfRef": tensor("int16", 4001, 5003), "value": 7}, 39_937),
    "clamp-nan-input-lost": (
        "aclnnClampMaxTensor",
        {"self": tensor("float16", 4000, 5000, data="nonfinite"), "max": tensor("float16", 5000)},
        1,
    ),
    "foreach-widened-tile": (
        "aclnnForeachAddScalarList",
        {"x": [tensor("bfloat16", 2000, 2500, count=4)], "scalars": [1, 2, 3, 4]},
        392_961,
    ),
}


def shrink(args: argparse.Namespace) -> int:
    def opconform(*words: object) -> None:
        subprocess.run([sys.executable, "-m", "opconform", *map(str, words)], stdout=subprocess.DEVNULL, check=False)

    def cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    missed = 0
    for fault in (name for name in LARGE_FAILURES if name in (args.fault or [name])):
        op, call, least = LARGE_FAILURES[fault]
        with tempfile.TemporaryDirectory() as name:
            large, small, run = Path(name, "large.json"), Path(name, "small.json"), Path(name, "run")
            large.write_text(json.dumps({"format": 1, "op": op, "cases": [{"id": "case", "args": call}]}))
            opconform("run", large, "--simulate", f"--sim-fault={fault}", "--no-cache", f"--out={run}")
            started, used = time.perf_counter(), cpu_seconds()
            opconform("shrink", run, "large/case", "--out", small)
            seconds, used = time.perf_counter() - started, cpu_seconds() - used
            (case,) = load_cases(small, Settings().selection())
        (step,) = case.steps(None)
        size = sum(member.size for member in step.call.members(*step.op.written))
        missed += size > 2 * least or seconds > 60
        print(f"{fault}: {size:,} elements, {size / least:.2f} times the least, {seconds:.1f} s ({used:.1f} s of CPU)")
        print(f"    {step.call}", flush=True)
    return int(missed > 0)


# A fault of each call's own, one that a single earlier call causes, and one that builds up over many.
HISTORY_FAULTS = ("tail-unwritten", "pad-atomic-left-on", "inplace-clamp-event-leak")


def history(args: argparse.Namespace) -> int:
    """Runs an operator's small ci cases, with and without finding out what each failure needs."""

    def timed(fault, checks_history: bool) -> tuple[list[Result], float]:
        settings = Settings(simulate=True, sim_fault=(fault.name,), no_cache=True, max_case_bytes=8192)
        suite = list(load_suite((), replace(settings, op=fault.ops[:1]).selection()))
        before = sum(os.times()[:4])
        with open_worker(settings, checks_history) as worker:
            results = [worker.run(case, case_id, "") for _, case_id, case in suite]
        return results, sum(os.times()[:4]) - before

    changed = 0
    for name in (name for name in HISTORY_FAULTS if name in (args.fault or [name])):
        fault = simulator.catalogue()[name]
        (plain, plain_seconds), (checked, seconds) = timed(fault, False), timed(fault, True)
        if [result.verdict for result in plain] != [result.verdict for result in checked]:
            changed += 1
        failed = [result for result in checked if result.verdict == "fail"]
        traced = sum(bool(result.after) for result in failed)
        print(f"{name}: {len(failed):,} of {len(checked):,} cases fail, {traced:,} after earlier ones;", end=" ")
        print(f"{seconds:.0f} s of CPU, and {plain_seconds:.0f} s without the check", flush=True)
    return int(changed > 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", nargs="?", choices=("diagnosis", "shrink", "history"), help="by default all")
    parser.add_argument(
        "--fault", action="append", help="only this fault; repeatable. By default those of the six core operators"
    )
    parser.add_argument("--cases", type=int, default=2, help="failing cases to score for each fault")
    parser.add_argument("--seed", type=int, default=1, help="other data, and other cases")
    parser.add_argument("--nightly", action="store_true", help="also the faults that need billions of elements")
    parser.add_argument("--found", type=Path, help="remembers the cases that catch each fault, to save the search")
    args = parser.parse_args()
    started = time.perf_counter()
    with _open:
        status = max(part(args) for part in (diagnosis, shrink, history) if args.what in (None, part.__name__))
    print(f"{time.perf_counter() - started:.0f} s")
    return status


if __name__ == "__main__":
    raise SystemExit(main())
