"""Whether a run's time and memory grow any faster than its number of cases. Exits 1 if they do."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROW = 100
# CPU time varies this much between two runs on a shared machine.
NOISE = 1.15


def write_cases(path: Path, cases: int) -> None:
    args = {"selfRef": {"dtype": "float32", "shape": ["$size"]}, "value": "$value"}
    matrix = {"size": list(range(1, ROW + 1)), "value": list(range(cases // ROW))}
    entry = {"id": "fill", "matrix": matrix, "args": args}
    path.write_text(json.dumps({"format": 1, "op": "aclnnInplaceFillScalar", "cases": [entry]}))


def measure(folder: Path, *words: str) -> tuple[float, float, float]:
    """Seconds by the clock, seconds of CPU in all its processes, and the peak MB of the largest."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "opconform", "run", "cases.json", "--simulate", "--out=run", "--cache-dir=cache"]
    with subprocess.Popen([*command, *words], cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} ended with {os.waitstatus_to_exitcode(status)}")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs=2, default=[10_000, 100_000], metavar=("FEW", "MANY"))
    parser.epilog = "Other options, such as -n4, go to `opconform run`."
    args, options = parser.parse_known_args()

    figures: dict[str, list[tuple[float, float, float]]] = {"run": [], "resume": []}
    for cases in args.cases:
        with tempfile.TemporaryDirectory() as name:
            write_cases(Path(name, "cases.json"), cases)
            # Resuming a finished run shows the cost of collecting and of reading the results back.
            for kind, words in (("run", []), ("resume", ["--resume"])):
                clock, cpu, peak = measure(Path(name), *options, *words)
                figures[kind].append((clock, cpu, peak))
                print(f"{kind:7}{cases:>9,} cases {clock:8.1f} s {cpu:8.1f} s of CPU {peak:8.0f} MB", flush=True)

    growth, missed = args.cases[1] / args.cases[0], False
    for kind, (few, many) in figures.items():
        cpu, memory = many[1] / few[1], many[2] / few[2]
        met = cpu <= growth * NOISE and memory <= growth
        missed = missed or not met
        each = 1024 * (many[2] - few[2]) / (args.cases[1] - args.cases[0])
        print(
            f"{kind}: {growth:g} times the cases take {cpu:.1f} times the CPU and {memory:.1f} times the memory "
            f"({each:.1f} KB a case): {'met' if met else 'MISSED'}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
