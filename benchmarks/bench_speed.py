"""The speed and memory figures of docs/performance.md, each beside its baseline and its target.

Huawei's ATK case files are not part of this project: name a folder that holds them with --atk or OPCONFORM_ATK_CASES.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from opconform.cases.discovery import find_case_files
from opconform.cases.loader import load_cases
from opconform.cases.model import Case
from opconform.executors.contract.call import Call
from opconform.golden.compare import Comparison, Piece
from opconform.golden.data import Choice, Normal, Uniform
from opconform.golden.dtypes import FLOATS, DType
from opconform.golden.errors import Totals
from opconform.golden.standards.cann import CURRENT, STANDARDS
from opconform.golden.targets import Target
from opconform.golden.tensors import NATIVE, to_array, to_bits, torch
from opconform.golden.tolerance import tolerance_for
from opconform.reports.runs import read_results
from opconform.runner.node.choose import choose_node
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker

PADS = ("aclnnReplicationPad1d", "aclnnConstantPadNd")
FIRST_SIX = (*PADS, "InplaceFillScalar", "ForeachAddScalarList", "ClampMaxTensor", "InplaceClampMaxTensor")
COMMAND = [sys.executable, "-m", "opconform"]
MB = 1e6


def show(measure: str, figure: str, target: str = "", met: bool | None = None) -> None:
    verdict = ""
    if met is not None:
        verdict = "met" if met else "MISSED"
    print(f"{measure:58} {figure:50} {target:14} {verdict}".rstrip(), flush=True)


def best_of(work: Callable[[], Any], times: int = 5) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(once() for _ in range(times))


def opconform(folder: Path, *words: str) -> float:
    started = time.perf_counter()
    subprocess.run([*COMMAND, *words], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def compare_one(dtype: DType, exact: bool) -> None:
    """One thread each. A toleranced result has its ordinary rounding error in every element."""
    wide = torch.empty(1 << 24, dtype=torch.float64 if dtype.bits == 32 else torch.float32).uniform_(-5, 5)
    actual = wide.to(NATIVE[dtype])
    rounded = actual.clone()
    bits, golden = to_bits(actual, dtype), to_bits(rounded, dtype) if exact else to_array(wide)

    def ours() -> None:
        tolerance = None if exact else tolerance_for(dtype)
        comparison = Comparison(dtype, len(bits), tolerance, Totals(), [STANDARDS[CURRENT](dtype)])
        comparison.add(bits, Piece(0, golden))
        assert comparison.bad is None

    theirs, own = best_of(lambda: torch.testing.assert_close(actual, rounded), 3), best_of(ours)
    tracemalloc.start()
    ours()
    extra = tracemalloc.get_traced_memory()[1] / MB
    tracemalloc.stop()
    target = 20 if exact else 5
    figure = f"{own * 1e3:.1f} ms against {theirs * 1e3:.0f} ms: {theirs / own:.1f}x, {extra:.1f} MB extra"
    kind = "exact" if exact else "toleranced"
    show(f"Comparing 2^24 {dtype}, {kind}", figure, f"{target}x, 32 MB", theirs / own >= target and extra < 32)


def comparison(args: argparse.Namespace, folder: Path) -> None:
    torch.set_num_threads(1)
    for exact in (False, True):
        for dtype in FLOATS:
            compare_one(dtype, exact)


def start_up(args: argparse.Namespace, folder: Path) -> None:
    seconds = min(opconform(folder, "--help") for _ in range(3))
    show("opconform --help", f"{seconds:.2f} s", "0.5 s", seconds < 0.5)


def write_pad_cases(path: Path, shapes: list[list[int]], dtype: str = "float16") -> str:
    args = {"self": {"dtype": dtype, "shape": "$shape"}, "padding": [1, 2]}
    path.write_text(
        json.dumps({"format": 1, "op": PADS[0], "cases": [{"id": "c", "matrix": {"shape": shapes}, "args": args}]})
    )
    return str(path)


def small_cases(args: argparse.Namespace, folder: Path) -> None:
    shapes = [[rows, columns] for rows in range(1, 51) for columns in range(3, 103)]
    one, many = (write_pad_cases(folder / f"{len(own)}.json", own) for own in (shapes[:1], shapes))
    start, whole = (opconform(folder, "run", file, "--simulate", "--no-cache") for file in (one, many))
    rate = len(shapes) / (whole - start)
    show("Small cases through pytest and the device process", f"{rate:.0f} a second", "300", rate >= 300)


def tiers(args: argparse.Namespace, folder: Path) -> None:
    run = ("run", "--simulate", "--no-cache")
    six = [f"--op={op}" for op in FIRST_SIX]
    start = opconform(folder, *run, write_pad_cases(folder / "one.json", [[1, 3]]))
    for name, words, target in (
        ("smoke tier, six operators, one worker", (*six, "--tier=smoke"), 10),
        ("ci tier, six operators, two workers", (*six, "-n2"), 60),
        ("ci tier, all operators, two workers", ("-n2",), 300),
    ):
        seconds = opconform(folder, *run, *words) - start
        show(f"The {name}", f"{seconds:.0f} s beyond start-up", f"{target} s", seconds < target)


def peak_memory(args: argparse.Namespace, folder: Path) -> None:
    """The worker's high-water mark counts every page of the arena that it touched, which is all that are used."""
    shape = [4, 30_000, 2_000]
    case = write_pad_cases(folder / "large.json", [shape], "float32")
    code = "import resource, sys; from opconform.runner.cli import main; main(sys.argv[1:]); "
    code += "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)"
    words = [sys.executable, "-c", code, "run", case, "--simulate", "--no-cache"]
    peak = int(subprocess.run(words, cwd=folder, check=True, capture_output=True, text=True).stdout.split()[-1]) / MB
    inputs, outputs = math.prod(shape) * 4 / MB, math.prod(shape[:-1]) * (shape[-1] + 3) * 4 / MB
    limit = inputs + 2 * outputs + 500
    figure = f"{peak:,.0f} MB for {inputs:,.0f} in and {outputs:,.0f} out"
    show("Peak host memory of a case", figure, f"{limit:,.0f} MB", peak <= limit)


def pad_cases(args: argparse.Namespace) -> list[tuple[Path, Case, Call]]:
    found = find_case_files([Path(args.atk)]).prefixes
    files = [file for file in found if file.stem in [f"atk_{op}" for op in PADS]]
    cases = [(file, case) for file in files for case in load_cases(file, Settings().selection()) or ()]
    return [(file, case, case.steps(Target())[0].call) for file, case in cases]


def described(op: str, call: Call) -> dict[str, Any]:
    data = call.self.data
    if isinstance(data, Normal):
        source = ("normal", data.mean[0], data.deviation[1])
    else:
        assert isinstance(data, Choice | Uniform)
        source = ("constant", data.values[0], 0) if isinstance(data, Choice) else ("uniform", data.low, data.high)
    found = {"op": op, "dtype": call.self.dtype.name, "shape": call.self.shape, "out_shape": call.out.shape}
    if op == PADS[0]:
        return found | {"data": source, "pads": call.padding}
    return found | {"data": source, "pads": call.pad, "value": call.value.value, "value_dtype": call.value.dtype.name}


def own_seconds(settings: Settings, cases: list[Case]) -> float:
    """As if the kernels took no time. The golden runs beside them, so it still counts in full."""
    seconds = 0.0
    with open_worker(settings) as worker:
        worker.run(replace(cases[0], name="warm-up"), "", "")
        for case in cases:
            result = worker.run(case, case.name, "")
            assert result.verdict == "pass", result
            seconds += result.times["total"] - min(2 * result.times["launch"], result.times["device"])
    return seconds


def against_plain(args: argparse.Namespace, folder: Path) -> None:
    chosen = [(case, call) for _, case, call in pad_cases(args) if max(call.self.size, call.out.size) <= 10**8]
    chosen = chosen[:: args.every]
    calls = folder / "calls.json"
    calls.write_text(json.dumps([described(case.op, call) for case, call in chosen]))
    settings = Settings(root=folder, simulate=True, cache_dir=str(folder / "cache"))

    def harness(mode: str) -> float:
        words = [sys.executable, str(Path(__file__).with_name("plain_harness.py")), mode, str(calls)]
        return float(subprocess.run(words, env=choose_node(settings).environment, check=True, stdout=-1).stdout)

    plain, cases = harness("plain"), [case for case, _ in chosen]
    elements = sum(call.out.size for _, call in chosen)
    show(f"The plain harness: {len(cases)} pad cases, {elements / 1e9:.2f} billion elements", f"{plain:.1f} s")
    show("The floor: allocate, copy in, launch once, copy out", f"{harness('floor'):.1f} s")
    cold = own_seconds(replace(settings, no_cache=True), cases)
    show("opconform, all checks, no cache", f"{cold:.1f} s: {plain / cold:.1f}x", "3x", plain / cold >= 3)
    own_seconds(settings, cases)
    warm = own_seconds(settings, cases)
    show("The same again, with the cache", f"{warm:.1f} s: {plain / warm:.1f}x", "5x", plain / warm >= 5)


def largest(args: argparse.Namespace, folder: Path) -> None:
    file, case, call = max(pad_cases(args), key=lambda found: found[2].out.size)
    words = ("run", str(file), f"--case={file.stem}/{case.name}", "--simulate", "--no-cache", "--out=largest")
    seconds = opconform(folder, *words)
    (result,) = read_results(folder / "largest")
    figure = f"{result.verdict} in {seconds:.0f} s"
    show(
        f"Huawei's largest pad case, {call.out.size / 1e9:.2f} billion elements",
        figure,
        "judged",
        result.verdict == "pass",
    )


PARTS = {
    part.__name__: part for part in (start_up, comparison, small_cases, peak_memory, against_plain, largest, tiers)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--atk", default=os.environ.get("OPCONFORM_ATK_CASES"), metavar="DIR")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth of the pad cases")
    args = parser.parse_args()
    for name in args.parts or PARTS:
        if PARTS[name] in (against_plain, largest) and not args.atk:
            show(name, "not measured: it needs Huawei's case files")
            continue
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](args, Path(folder))


if __name__ == "__main__":
    main()
