"""What recording adds to each call of a program, and to its memory.

    python benchmarks/bench_record.py [--calls N]

The program is linked against the stand-in of tests/runner/record/, whose operators cost next to nothing. Each call
makes three tensors, runs both phases, and destroys the tensors. Times are the program's own CPU time, and the best of
three. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

STAND_IN = Path(__file__).parents[1] / "tests/runner/record/stand_in"
TARGET_MICROSECONDS = 10
# The stand-in's queue fills within the shorter run, so anything above a few pages is the recorder's.
TARGET_KILOBYTES = 256


class Cost(NamedTuple):
    microseconds: float
    kilobytes: int


def cost(root: Path, calls: int, is_recorded: bool) -> Cost:
    with tempfile.TemporaryDirectory() as out:
        command = [str(root / "linked"), str(calls)]
        if is_recorded:
            command = [sys.executable, "-m", "opconform", "record", "--out", out, "--", *command]
        environment = os.environ | {"ASCEND_HOME_PATH": str(root), "ASCEND_OPP_PATH": str(root / "opp")}
        said = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
        if is_recorded:
            (case,) = json.loads(Path(out, "aclnnTake.json").read_text())["cases"]
            assert case["launches"] == calls + 1, f"{case['launches']:,} launches were counted"
    found = re.search(r"each (\S+) us, (\d+) kB", said)
    assert found, said
    return Cost(float(found[1]), int(found[2]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=1_000_000, metavar="N")
    calls = parser.parse_args().calls
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        subprocess.run(["sh", STAND_IN / "build.sh", root], check=True)
        plain = min(cost(root, calls, is_recorded=False) for _ in range(3))
        recorded = min(cost(root, calls, is_recorded=True) for _ in range(3))
        short = cost(root, 10_000, is_recorded=True)
    added, growth = recorded.microseconds - plain.microseconds, recorded.kilobytes - short.kilobytes
    print(f"A call takes {plain.microseconds:.2f} µs, and {recorded.microseconds:.2f} µs while it is recorded.")
    print(f"Added to each of {calls:,} calls: {added:.2f} µs (target: under {TARGET_MICROSECONDS})")
    print(f"Added to the program's memory: {recorded.kilobytes - plain.kilobytes:,} kB")
    print(f"Its growth from 10,000 calls to {calls:,}: {growth:,} kB (target: under {TARGET_KILOBYTES})")
    return 0 if added < TARGET_MICROSECONDS and growth < TARGET_KILOBYTES else 1


if __name__ == "__main__":
    sys.exit(main())
