"""How often diff takes another order of rounding for a divergence, how often it misses a wrong element, and its cost.

python benchmarks/bench_diverged.py [--seeds N] [--elements N]
"""

import argparse
import sys
import time
import tracemalloc
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np

from opconform.reports.divergence import compare_kept
from opconform.reports.kept import HeldValues

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
from two_installs import REORDERINGS, Kernels, compare, kept_result

DTYPES = ("float16", "bfloat16", "float32")
SHAPES = ((1, 8), (1, 64), (1, 1024), (4, 1024), (32, 512))


def rates(seeds: int) -> None:
    """The wrong element is a random one, moved by a tenth of itself or of its row's and column's scale."""
    counts: Counter[str] = Counter()
    for name, dtype, shape, seed in product(REORDERINGS, DTYPES, SHAPES, range(100, 100 + seeds)):
        kernels = Kernels(dtype, *shape, seed)
        op, inputs, old, new = getattr(kernels, name)()
        counts["pairs"] += 1
        if compare(old, new, dtype, op=op, inputs=inputs).differences:
            counts["false alarms"] += 1
            print(f"false alarm: {name} {dtype} {shape} seed {seed}")
        if name == "sum_that_cancels_wholly":  # its results are nothing but rounding
            continue
        wrong = np.atleast_2d(new).copy()
        row, column = (kernels.random.integers(extent) for extent in wrong.shape)
        scales = [np.sqrt(np.mean(np.square(part))) for part in (wrong[row], wrong[:, column], wrong[row, column])]
        wrong[row, column] += max(scales) / 10
        counts["wrong elements"] += 1
        if not compare(old, wrong.reshape(new.shape), dtype, op=op, inputs=inputs).differences:
            counts["missed"] += 1
            print(f"missed: {name} {dtype} {shape} seed {seed}")
    print(", ".join(f"{counts[what]:,} {what}" for what in ("pairs", "false alarms", "wrong elements", "missed")))


def cost(elements: int) -> None:
    old = np.random.default_rng(0).standard_normal((elements // 4096, 4096), np.float32)
    held = HeldValues(1 << 40)
    baseline = kept_result(held, old, "float32")
    wrong = old.copy()
    wrong[-1, -1] += 1
    for what, new in (("one wrong element", wrong), ("noise in every element", old + old[::-1] * np.float32(1e-6))):
        result = kept_result(held, new, "float32")
        tracemalloc.start()
        started = time.process_time()
        differences = compare_kept(baseline, result, held, held).differences
        seconds, peak = time.process_time() - started, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{old.size:,} float32, {what}: {len(differences)} differences, {seconds:.1f} s, {peak >> 20} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--elements", type=int, default=50_000_000)
    options = parser.parse_args()
    rates(options.seeds)
    cost(options.elements)
