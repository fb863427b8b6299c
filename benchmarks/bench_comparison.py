"""Comparing 2^24 elements, against torch.testing.assert_close. Each side has one thread."""

import timeit
import tracemalloc
from collections.abc import Callable
from unittest import mock

import numpy as np
from stopwatch import MB, show

from opconform.golden import errors
from opconform.golden.compare import Comparison, Piece
from opconform.golden.dtypes import COMPLEX64, FLOAT64, FLOATS, DType
from opconform.golden.measuring import Passes
from opconform.golden.standards.cann import CURRENT, STANDARDS
from opconform.golden.tensors import NATIVE, to_array, to_bits, torch
from opconform.golden.tolerance import tolerance_for


def best_of(work: Callable[[], object], times: int) -> float:
    return min(timeit.repeat(work, number=1, repeat=times))


def compare_one(dtype: DType, exact: bool) -> None:
    """A toleranced result has its ordinary rounding error in every element."""
    wide = torch.empty(1 << 24, dtype=torch.float32 if dtype.bits == 16 else torch.float64).uniform_(-5, 5)
    if dtype is COMPLEX64:
        wide = torch.complex(wide, wide.flip(0))
    actual = wide.to(NATIVE[dtype])
    rounded = actual.clone()
    if dtype is FLOAT64 and not exact:
        actual = actual.nextafter(torch.zeros(()))
    bits, golden = to_bits(actual, dtype), to_bits(rounded, dtype) if exact else to_array(wide)

    def ours(scale: np.ndarray | None = None) -> None:
        tolerance, standard = None if exact else tolerance_for(dtype), STANDARDS[CURRENT](dtype)
        comparison = Comparison(dtype, len(bits), tolerance, errors.Totals(), [standard] if standard.applies else [])
        comparison.add(bits, Piece(0, golden, scale))
        assert comparison.bad is None

    theirs, own = best_of(lambda: torch.testing.assert_close(actual, rounded), 5), best_of(ours, 15)
    tracemalloc.start()
    ours()
    extra = tracemalloc.get_traced_memory()[1] / MB
    tracemalloc.stop()
    target = 20 if exact else 5
    figure = f"{own * 1e3:.0f} ms against {theirs * 1e3:.0f} ms: {theirs / own:.1f}x, {extra:.0f} MB extra"
    kind = "exactly" if exact else "in tolerance"
    show(f"Comparing {dtype} {kind}", figure, f"{target}x, 32 MB", theirs / own >= target and extra < 32)
    if exact:
        return
    scale = np.abs(golden)
    show("  with a scale for each element", f"{theirs / best_of(lambda: ours(scale), 3):.1f}x")
    with mock.patch.object(errors, "passes_for", lambda actual, golden, working: Passes(working)):
        show("  with no compiler", f"{theirs / best_of(ours, 2):.1f}x")


def main() -> None:
    torch.set_num_threads(1)
    for dtype in (*FLOATS, FLOAT64, COMPLEX64):
        compare_one(dtype, exact=False)
    for dtype in FLOATS:
        compare_one(dtype, exact=True)


if __name__ == "__main__":
    main()
