"""The time and memory that collecting every case of some checkouts takes.

python benchmarks/bench_atk_collect.py CHECKOUT ...
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main():
    checkouts = [Path(word).absolute() for word in sys.argv[1:]]
    if not checkouts:
        print("Nothing was measured. Name checkouts that hold ATK suites, such as ops-math and ops-nn.")
        return
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [sys.executable, "-m", "opconform", "check", *checkouts, "--collect-only"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        seconds = time.perf_counter() - started
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cases = sum("::" in line for line in done.stdout.splitlines())
    figures = f"{seconds:.1f} s ({used.ru_utime + used.ru_stime:.1f} s of CPU) and {used.ru_maxrss / 1024:,.0f} MiB"
    print(f"{cases:,} cases were collected in {figures}")


if __name__ == "__main__":
    main()
