import numpy as np
import pytest

from opconform.golden.dtypes import COMPLEX64, FLOAT16, FLOAT32, INT8, INT32, dtype_named
from opconform.golden.errors import Errors
from opconform.golden.standards.ttk import Closeness, ttk_accuracy

HIFLOAT8 = dtype_named("hifloat8")


def passes(dtype, options, actual, golden, closeness=Closeness()):  # noqa: B008
    accuracy = ttk_accuracy({dtype.name: options}, [dtype], closeness)
    if test := accuracy.whole_output_test(dtype):
        return test(dtype, dtype.encode(actual), dtype.encode(golden)) is None
    standard = accuracy.standard(dtype)
    standard.add(Errors(np.array(actual, np.float32), np.array(golden, np.float32), dtype))
    return standard.objection() is None


@pytest.mark.parametrize(
    ("dtype", "options", "golden", "near", "far"),
    [
        (FLOAT32, {}, 1.0, 1.0009, 1.0011),
        (FLOAT32, {"rtol": 0.005}, 1.0, 1.004, 1.006),
        (FLOAT16, {}, 1000.0, 1000.5, 1003.0),
        (FLOAT16, {"max_abs_error_limit": 0.6}, 1000.0, 1000.5, 1001.0),
        (FLOAT32, {"standard": "stat_rel_err"}, 1.0, 1.0001, 1.0002),
        (FLOAT32, {"standard": "stat_rel_err", "threshold": 0.01}, 1.0, 1.009, 1.011),
        (FLOAT32, {"standard": "cross_check"}, 1.0, 1.00009, 1.0001),
        (FLOAT32, {"standard": "cross_check", "level": "L0"}, 1.0, 1.0001, 1.00013),
        (FLOAT16, {"standard": "binary_equal"}, 1.0, 1.0, 1.001),
        (INT8, {"standard": "quant"}, 5, 6, 7),
        (INT8, {}, 5, 5, 6),
        (HIFLOAT8, {}, 1.0, 1.125, 1.25),
        (COMPLEX64, {}, 1j, 1.00009j, 1.0002j),
    ],
)
def test_each_standard_draws_its_line(dtype, options, golden, near, far):
    assert passes(dtype, options, [near], [golden])
    assert not passes(dtype, options, [far], [golden])


def test_the_tolerances_in_a_row_count_only_for_complex_results():
    loose = Closeness(rtol=0.1)
    assert passes(COMPLEX64, {}, [1.05], [1.0], loose)
    assert not passes(FLOAT32, {}, [1.05], [1.0], loose)


@pytest.mark.parametrize(
    ("dtype", "options", "cause"),
    [
        (FLOAT32, {"standard": "cosine"}, "unknown standard"),
        (FLOAT32, {"threshold": 0.1}, "an option of stat_rel_err"),
        (FLOAT32, {"rtol": "big"}, "must be a number"),
        (INT32, {"standard": "quant"}, "only for int4 and int8"),
    ],
)
def test_a_tolerance_that_would_be_ignored_is_refused(dtype, options, cause):
    with pytest.raises(ValueError, match=cause):
        ttk_accuracy({dtype.name: options}, [dtype], Closeness())
