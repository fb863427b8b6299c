"""Runs random cases of every operator on the simulator, and counts false alarms, reach and cost.

python benchmarks/bench_random.py [--quirks] [--saturation] [options of opconform run, such as --random 108 --seed 1]
"""

import argparse
import json
import re
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from opconform import simulator
from opconform.reports.results import Result
from opconform.reports.runs import read_results

LONG_AXIS = 128


def is_large_on_two_axes(result: Result) -> bool:
    shapes = map(json.loads, re.findall(r"\w(\[[\d, ]*\])", result.shapes))
    return any(sum(extent > LONG_AXIS for extent in shape) >= 2 for shape in shapes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, help="keep the run there")
    parser.add_argument("--quirks", action="store_true", help="switch on all legal quirks but saturation")
    parser.add_argument("--saturation", action="store_true", help="that one, which skips the cases with infinities")
    args, options = parser.parse_known_args()
    legal = [name for name, fault in simulator.catalogue().items() if fault.legal]
    quirks = [name for name in legal if (args.saturation if name == "saturation" else args.quirks)]
    with tempfile.TemporaryDirectory() as scratch:
        return measure(args.out or Path(scratch, "run"), quirks, ["--random=3", *options])


def measure(out: Path, quirks: list[str], options: list[str]) -> int:
    run = [sys.executable, "-m", "opconform", "run", "--simulate", "--no-cache", "--tier=smoke", "-k", "random/seed"]
    faults = [f"--sim-fault={name}" for name in quirks]
    code = subprocess.run([*run, *faults, f"--out={out}", *options], check=False).returncode
    if code > 1:
        return code

    results, usage = list(read_results(out)), resource.getrusage(resource.RUSAGE_CHILDREN)
    operators = {result.op for result in results}
    print(f"{len(results):,} cases of {len(operators)} operators, with {len(quirks)} quirks on")
    print(dict(Counter(result.verdict for result in results)))
    print(f"Over {LONG_AXIS} on two axes: {sum(map(is_large_on_two_axes, results)) / len(results):.0%}")
    print(f"CPU time a case: {(usage.ru_utime + usage.ru_stime) / len(results) * 1000:.0f} ms")
    return code


if __name__ == "__main__":
    sys.exit(main())
