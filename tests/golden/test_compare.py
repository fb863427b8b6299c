import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opconform.golden.compare import Comparison, Piece, allowances
from opconform.golden.dtypes import BFLOAT16, COMPLEX64, FLOAT16, FLOAT32, FLOAT64, INT64
from opconform.golden.errors import BLOCK, Totals
from opconform.golden.standards.cann import STANDARDS
from opconform.golden.tolerance import RTOL, tolerance_for

NAN, INF = math.nan, math.inf


def compare(dtype, actual, golden, exact=False, standards=(), **piece):
    bits = dtype.encode(actual)
    comparison = Comparison(dtype, len(bits), None if exact else tolerance_for(dtype), Totals(), standards)
    comparison.add(bits, Piece(0, dtype.encode(golden) if exact else np.asarray(golden) * 1.0, **piece))
    return comparison


def wrong(*args, **options):
    bad = compare(*args, **options).bad
    return [] if bad is None else np.flatnonzero(bad).tolist()


def test_exact_means_the_same_bits_but_for_nan_payloads():
    assert wrong(FLOAT32, [0.0, -NAN, 1, NAN, INF], [-0.0, NAN, 1, 1, -INF], exact=True) == [0, 3, 4]
    assert wrong(INT64, [2**53 + 1], [2**53], exact=True) == [0]
    assert wrong(COMPLEX64, [1 + 2j, 3 + 4j], [1 + 2j, 3 - 4j], exact=True) == [1]


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("position", [0, BLOCK - 1, BLOCK, 2 * BLOCK + 6])
def test_no_element_is_exempt(position, exact):
    golden = np.full(2 * BLOCK + 7, 3.0)
    actual = golden.copy()
    actual[position] = 3.02
    comparison = compare(FLOAT16, actual, golden, exact)
    assert np.flatnonzero(comparison.bad).tolist() == [position]
    assert (comparison.totals.mismatches, comparison.worst[0].index) == (1, position)


def test_infinities_and_nan_must_match():
    assert wrong(FLOAT16, [INF, -INF, NAN, 1, INF, NAN, 65504], [INF, INF, NAN, NAN, 9, 0, INF]) == [1, 3, 4, 5, 6]


def test_only_a_golden_at_the_edge_may_overflow():
    assert wrong(FLOAT16, [INF, INF, -INF, INF], [65500.0, 1e6, 65500.0, 60000.0]) == [2, 3]


def test_small_outputs_are_judged_on_their_own_scale():
    assert wrong(FLOAT16, [0, 0], [1e-3, 1.5e-3]) == [0, 1]
    assert wrong(FLOAT32, [0, 1e-30], [1e-30, 1e-30]) == [0]
    assert wrong(FLOAT32, [1e-6, 2], [0, 2]) == []


def test_an_alternative_excuses_only_the_elements_that_match_it():
    assert wrong(FLOAT32, [5, 7, 9], [1, 2, 9], exact=True, alternatives=lambda: [FLOAT32.encode([5, 6, 0])]) == [1]


def test_unspecified_elements_are_counted_and_the_rest_judged():
    comparison = compare(FLOAT32, [5, 7], [1, 2], unspecified=lambda: np.array([True, False]))
    assert (comparison.bad.tolist(), comparison.unjudged) == ([False, True], 1)


@pytest.mark.parametrize(
    "leeway", [{"unspecified": lambda: np.array([True, True, True, False])}, {"alternatives": lambda: [np.zeros(4)]}]
)
def test_leeway_holds_for_elements_that_a_lowered_scale_exposes(leeway):
    golden = [1, 1e-6, 1e-12, 1e-18]
    assert wrong(FLOAT32, [0, 0, 0, 1e-18], golden, **leeway) == []
    assert wrong(FLOAT32, [0, 0, 0, 3e-18], golden, **leeway) == [3]


@given(
    st.sampled_from([FLOAT16, BFLOAT16, FLOAT32, FLOAT64]),
    st.integers(0, 2**32),
    st.sampled_from([1e-30, 1e-3, 1, 300, 1e30]),
    st.sampled_from([0, 0.3, 3]),
)
def test_verdict_and_metrics_follow_their_formulas(dtype, seed, magnitude, noise):
    random = np.random.default_rng(seed)
    golden = random.normal(size=40) * min(magnitude, dtype.limits[1] / 100)
    rtol = RTOL[dtype.name]
    actual = dtype.decode(dtype.encode(golden * (1 + noise * rtol * random.uniform(-1, 1, 40)))).astype(np.float64)
    error = np.abs(actual - golden)
    allowed = rtol * np.maximum(np.abs(golden), min(1, np.sqrt(np.mean(golden**2)))) + dtype.smallest
    relative = error / (np.abs(golden) + 1e-7)
    ulp = 2.0 ** np.floor(np.log2(np.maximum(np.abs(golden), dtype.smallest_normal))) * dtype.epsilon

    comparison = compare(dtype, actual, golden)
    metrics = comparison.totals.metrics()
    assert wrong(dtype, actual, golden) == np.flatnonzero(error > allowed).tolist()
    assert allowances(golden, None, dtype, tolerance_for(dtype)) == pytest.approx(allowed, rel=1e-5, abs=0)
    found = (metrics.max_abs, metrics.mere, metrics.mare, metrics.rmse, metrics.max_ulp, metrics.allowance_used)
    due = (error.max(), relative.mean(), relative.max(), np.sqrt(np.mean(error**2)), (error / ulp).max())
    assert found == pytest.approx((*due, (error / allowed).max()), rel=1e-4, abs=0)
    balance = (actual - golden) / np.maximum(np.abs(golden), 1)
    assert metrics.bias == pytest.approx(balance.mean(), abs=1e-5 * np.abs(balance).max())


def objection(name, dtype, actual, golden, reference=None):
    standard = STANDARDS[name](dtype)
    if reference is not None:
        standard.use_benchmark(np.array(reference))
    compare(dtype, actual, golden, standards=[standard])
    return standard.objection(), standard


@pytest.mark.parametrize(
    ("name", "dtype", "actual", "golden", "complaint"),
    [
        ("mere-mare", FLOAT16, [1 + 2**-10, 2, 4, 8], [1, 2, 4, 8], None),
        ("mere-mare", FLOAT16, [1 + 2**-9, 2 + 2**-8], [1, 2], "MERE 0.00195"),
        ("mere-mare", FLOAT32, [1, 1e-6], [1, 0], "MERE 5 "),
        ("mixed", FLOAT16, [1.00488], [1], "0.00% of the elements match"),
        ("mixed", FLOAT16, [0, 0], [0.001, 0.0015], None),
        ("mixed", FLOAT16, [1000], [1000.2], None),
        ("mixed-ttk", FLOAT16, [1000], [1000.2], "over the cap"),
        ("mixed", BFLOAT16, [0.5] * 993 + [0] * 7, [0.5] * 1000, None),
        ("mixed", FLOAT16, [NAN], [1], "infinite or NaN"),
        ("single", FLOAT16, [1 + 2**-9, 1 - 2**-9], [1, 1], None),
        ("single", FLOAT16, [1 + 2**-9, 1 + 2**-9], [1, 1], "error balance 0.00195"),
        ("single", FLOAT16, [0, 0], [4e-4, 2e-4], None),
        ("single-high-precision", FLOAT16, [1 + 2**-9, 1 - 2**-9], [1, 1], "2 elements are over"),
        ("double-l1", FLOAT16, [0.0039], [0], None),
        ("double-l1", FLOAT16, [0.0039] * 3, [0] * 3, "3 small values"),
    ],
)
def test_the_standards_worked_examples(name, dtype, actual, golden, complaint):
    found, _ = objection(name, dtype, actual, golden)
    assert found is None if complaint is None else complaint in found


def test_the_double_benchmarks_ratios():
    example = (FLOAT16, [1 + 3 * 2**-10, 2 + 2**-9], [1, 2], [1 + 2**-10, 2 + 2**-9])
    found, standard = objection("double-l0", *example)
    assert found is None
    assert standard.measured_ratios() == pytest.approx([3, 2, 1.61], abs=0.005)
    assert "MERE ratio" in objection("double-l1", *example)[0]

    found, standard = objection("double-l2", FLOAT32, [1 + 2**-21, 2], [1, 2], [1 + 2**-23, 2])
    assert found is None
    assert standard.measured_ratios() == pytest.approx([0.008, 0.004, 0.006], abs=0.0005)


def test_arithmetic_in_a_dtype_without_a_tolerance_is_refused():
    from opconform.golden.dtypes import FP4

    with pytest.raises(ValueError, match="no tolerance"):
        tolerance_for(FP4[0])
