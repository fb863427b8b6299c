"""Time and memory of `opconform report` and `opconform diff` on large synthetic runs, and the speed of their pages.

    python benchmarks/bench_reports.py [--cases 100000] [--failing 0.05] [--keep DIR]

Exits 1 if the report takes more than 30 s, the diff more than 20 s, or either more than 1 GB. The pages are measured
if Playwright and Chromium are installed.
"""

import argparse
import importlib.util
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from opconform.reports.results import (
    RESULTS_FILE,
    Digests,
    ErrorMap,
    Finding,
    Metrics,
    Result,
    RunInfo,
    StandardResult,
)
from opconform.reports.runs import write_info

MAX_SECONDS = {"report": 30, "diff": 20}
MAX_BYTES = 10**9
OPERATORS = [f"aclnnSyntheticOperator{number:02}" for number in range(54)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = [*FLOATS, *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
DTYPES += ["bool", "complex64", "complex128", "float8_e4m3fn", "float8_e5m2", "float8_e8m0", "hifloat8", "float4_e2m1"]
SYMPTOMS = [("values", "shifted by one element"), ("never_written", "tail never written"), ("out_of_bounds", None)]


def chance_of_failing(op: str, upgraded: bool, failing: float) -> float:
    """Every other operator fails, and the upgrade doubles how often."""
    if OPERATORS.index(op) % 2 == 0:
        return 0.0
    return 2 * failing if upgraded else failing


def synthetic_result(number: int, upgraded: bool, failing: float) -> Result:
    """Every field is filled, as in a real run. The upgrade breaks some cases, and moves the bits of one operator."""
    rng = random.Random(number)
    op, dtype, rows, columns = rng.choice(OPERATORS), rng.choice(DTYPES), rng.randint(1, 999), rng.randint(1, 9999)
    case = f"{op}/boundaries[{dtype},{rows}x{columns},transposed,{number}]"
    toleranced = dtype in FLOATS and op > OPERATORS[30]
    drifted = upgraded and toleranced and op == OPERATORS[-1]
    error = rng.betavariate(2, 9) * (2.2 if drifted else 1) % 1 if toleranced else 0.0
    result = Result(
        id=case,
        file=f"cases/{op}.json",
        op=op,
        verdict="pass",
        findings=[],
        dtype=dtype,
        shapes=f"[{rows},{columns}] [{rows},{columns + 3}]",
        expected="values",
        status=0,
        checks=["values", "never_written", "not_deterministic", "out_of_bounds", "input_modified", "status"],
        metrics=Metrics(rows * columns, 0, *(error * rng.random() for _ in range(7)), error if toleranced else None),
        standard=StandardResult("mixed-tolerance", True),
        digests=Digests(*(f"{rng.getrandbits(127) + change:032x}" for change in (0, 0, int(drifted)))),
        workspace=rng.randrange(1 << 24),
        times={part: rng.random() / 100 for part in ("total", "inputs", "golden", "launch", "judge")},
        card=number % 8,
    )
    if rng.random() < chance_of_failing(op, upgraded, failing):
        kind, pattern = rng.choice(SYMPTOMS)
        worst = "".join(f"\n  out[{row}, {columns}]: got {rng.random()}, expected {rng.random()}" for row in range(5))
        where = ErrorMap(rows, columns, ["." * 60 + "3999"] * 16)
        result.findings = [Finding(kind, f"out: {rows * 7:,} of {rows * columns:,} elements{worst}", pattern, where)]
        result.digests.outputs = f"{rng.getrandbits(128):032x}"
        result.verdict, result.rerun = "fail", f"opconform run cases/{op}.json --case '{case}' --seed 0"
    return result


def write_run(directory: Path, cases: int, upgraded: bool, failing: float) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    write_info(directory, RunInfo(1, "aclnn", True, "Ascend910B3", "9.1.0" if upgraded else "9.0.0", True))
    with (directory / RESULTS_FILE).open("wb") as file:
        for number in range(cases):
            file.write(msgspec.json.encode(synthetic_result(number, upgraded, failing)) + b"\n")


def measure(page: Path, *arguments: object) -> bool:
    start = time.perf_counter()
    command = [str(Path(sys.executable).with_name("opconform")), *map(str, arguments), f"--out={page.parent}"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, peak = time.perf_counter() - start, usage.ru_maxrss * 1024
    if os.waitstatus_to_exitcode(status) not in (0, 1) or not page.exists():
        sys.exit(f"{arguments[0]} failed")
    print(
        f"{arguments[0]}: {seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), {peak / 1e6:.0f} MB; "
        f"page of {page.stat().st_size / 1e6:.1f} MB"
    )
    return seconds < MAX_SECONDS[str(arguments[0])] and peak < MAX_BYTES


def measure_page(path: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        steps = {
            "open": lambda: page.goto(path.as_uri()),
            "filter": lambda: page.select_option("select[name=dtype]", label="float16"),
            "first search": lambda: page.fill("#search", "operator07"),
            "next search": lambda: page.fill("#search", "operator09 transposed"),
        }
        times = []
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            page.inner_text("#shown")
            times.append(f"{name} {time.perf_counter() - start:.2f} s")
        print(f"{path.parent.name} page: {', '.join(times)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--failing", type=float, default=0.05, help="the share of cases that fail, up to 0.5")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the runs and pages there")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (args.keep or Path(scratch)).resolve()
        for name in ("old", "new"):
            write_run(root / name, args.cases, name == "new", args.failing)
        report, diff = root / "report" / "index.html", root / "diff" / "index.html"
        within = [measure(report, "report", root / "new"), measure(diff, "diff", root / "old", root / "new")]
        if shutil.which("chromium") and importlib.util.find_spec("playwright"):
            measure_page(report)
            measure_page(diff)
    return 0 if all(within) else 1


if __name__ == "__main__":
    sys.exit(main())
