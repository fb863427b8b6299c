"""The fixed bugs of products, windows and elementwise operators each show on a call, and spare its neighbour."""

import ctypes as c
import functools
import signal

import numpy as np
import pytest
from sim_harness import BF16, Killed, S, T, in_child, zeros
from sim_witnesses import INF, given, view
from test_faults import contents, observe

from opconform.simulator.faults import history_elementwise, history_products, history_windows

FAULTS = {f.name: f for module in (history_products, history_windows, history_elementwise) for f in module.FAULTS}
FORMATS = {3: 47, 4: 0, 5: 30}
CRASH = "fixed-convolution-null-input-gradient"


def data(dtype, *sides, scale=1, **options):
    return T((np.random.default_rng(sides).uniform(1, 2, sides) * scale).astype(dtype), **options)


def image(dtype, shape, scale=1):
    return data(dtype, *shape, scale=scale, format=FORMATS[len(shape)])


def product(op, left, right):
    shape = (*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    return op, left, right, zeros(*shape, dtype=right.storage.dtype), 0


def addmm(bias, out="f2", beta=1.0, mode=0, right=None):
    return "Addmm", bias, data("f2", 2, 3), right or data("f2", 3, 4), S(beta), S(1.0), zeros(2, 4, dtype=out), mode


def convolution(x, weight, out, stride=1, padding=(0, 0), dilation=(1, 1), transposed=False):
    dims = len(x) - 2
    settings = [stride] * dims, list(padding[:dims]), list(dilation[:dims]), transposed, [0] * dims, c.c_int64(1)
    return "Convolution", image("f2", x), image("f2", weight), None, *settings, image("f2", out), 0


def backward(grad, x, weight, dtype="f4", stride=1, padding=0, dilation=1, groups=1, scale=1, of_input=True):
    dims = len(x) - 2
    inputs = image(dtype, grad, scale), image(dtype, x), image(dtype, weight), [grad[1]]
    settings = [stride] * dims, [padding] * dims, [dilation] * dims, False, [0] * dims, groups
    outs = image(dtype, x) if of_input else None, image(dtype, weight), zeros(grad[1], dtype=dtype)
    return "ConvolutionBackward", *inputs, *settings, [of_input, True, True], 0, *outs


def average(planes):
    x, out = image("f4", (1, planes, 2, 2)), image("f4", (1, planes, 1, 1))
    return "AvgPool2d", x, [2, 2], [2, 2], [0, 0], False, True, c.c_int64(-3), 0, out


def add_in_place(size):
    x = data("f4", size)
    return "ForeachAddListV2", [x], [data("f4", size)], S(1.0), [x]


def adamw(step):
    settings = map(c.c_float, (0.1, 0.9, 0.99, 0.01, 1e-8))
    return "ApplyAdamWV2", *(data("f4", 3) for _ in range(3)), None, data("f4", 3), step, *settings, False, False


# fmt: off
#: A call as a function of one thing, a value of it that meets the bug, and one that does not.
WITNESSES = {
    "mm-few-wide-rows": (lambda rows: product("Mm", data("f2", rows, 100), data("f2", 100, 700)), 9, 64),
    "mm-infinity-as-half": (lambda k: product("Mm", data(BF16, 2, k, scale=INF), data(BF16, k, 700)), 100, 96),
    "mm-split-terms-corner": (lambda k: product("Mm", data("f4", 129, k), data("f4", k, 129)), 7680, 7679),
    "matmul-broadcast-before-ones":
        (lambda n: product("Matmul", data("f4", 1, n, 2, 2), data("f4", 37, n, 2, 2)), 1, 2),
    "bmm-large-shared-matrix":
        (lambda n: product("BatchMatMul", data("f4", 37, 2, 256), data("f4", 1, 256, n)), 257, 256),
    "matmul-slice-of-other-dtype":
        (lambda dtype: product("Matmul", view(dtype, (2, 2, 4), (12, 4, 1)), data("f4", 4, 3)), "f2", "f4"),
    "addmm-scales-its-input": (lambda beta: addmm(data("f2", 2, 4), beta=beta), 2.0, 1.0),
    "addmm-widened-bias-as-dense": (lambda out: addmm(view("f2", (4,), (2,)), out, beta=2.0), "f4", "f2"),
    "addmm-float32-bias-refused": (lambda dtype: addmm(data(dtype, 4), "f4"), "f4", "f2"),
    "addmm-transposed-refused":
        (lambda mode: addmm(data("f2", 2, 4), mode=mode, right=view("f2", (3, 4), (1, 3))), 4, 0),
    "addmm-float32-sum-no-kernel": (lambda mode: addmm(data("f2", 2, 4), mode=mode), 4, 0),
    "convolution-packed-pointwise": (lambda n: convolution((n, 3, 3, 3), (2, 3, 1, 1), (n, 2, 3, 3)), 37, 36),
    "convolution-long-filter-in-padding":
        (lambda pad: convolution((1, 1, 1, 601), (1, 1, 1, 4), (1, 1, 1 + 2 * pad, 1), 1, (pad, 0), (1, 200)), 1, 0),
    "convolution-both-pads":
        (lambda gap: convolution((1, 1, 2 * gap - 1), (1, 1, 3), (1, 1, 1), 1, (1,), (gap,)), 256, 255),
    "convolution-long-row": (lambda n: convolution((1, 1, n), (1, 1, 1), (1, 1, 16384), 2), 32768, 32767),
    "convolution-transposed-two-columns":
        (lambda n: convolution((1, 2, 2, n), (2, 2, 2, 2), (1, 2, 4, 2 * n), 2, transposed=True), 1, 2),
    "convolution-gradient-last-rows":
        (lambda gap: backward((1, 1, 2, 1), (1, 1, gap + 2, 1), (1, 1, 2, 1), dilation=gap), 256, 255),
    "convolution-gradient-lone-window":
        (lambda dtype: backward((1, 1, 1, 1), (1, 1, 3, 3), (1, 1, 3, 3), dtype, stride=4, padding=1), "f4", BF16),
    "convolution-gradient-missed-width":
        (lambda n: backward((1, 1, 2), (1, 1, n), (1, 1, 1), stride=2, padding=1), 1, 2),
    "convolution-grouped-filter-through-half":
        (lambda n: backward((1, 2, 2, 2), (1, 2, 2, 2), (2, 2 // n, 1, 1), BF16, groups=n, scale=1e-9), 2, 1),
    "convolution-16-biases-through-half":
        (lambda n: backward((1, n, 2, 2), (1, 2, 2, 2), (n, 1, 1, 1), groups=2, scale=1e5), 16, 18),
    "convolution-null-input-gradient":
        (lambda wanted: backward((1, 1, 1, 1, 1), (1, 1, 2, 2, 2), (1, 1, 2, 2, 2), of_input=wanted), False, True),
    "average-pool-negative-divisor": (average, 71, 72),
    "threshold-backward-bytes":
        (lambda limit: ("ThresholdBackward", given("i1", 3, 4), given("i1", 1, 5), S(limit), given("i1", 0, 0)), 2, 0),
    "softplus-nan-product": (lambda x: ("Softplus", given("f4", x), S(0.0), S(20.0), zeros(1)), INF, 1),
    "abs-complex-unscaled": (lambda z: ("Abs", given("c8", z), zeros(1)), 3e20 + 4e20j, 3 + 4j),
    "pow-unconverted-exponent":
        (lambda dtype: ("PowScalarTensor", S(2j, "c8"), given(dtype, 2), zeros(1, dtype="c8")), BF16, "f2"),
    "divs-narrowed-scalar": (lambda by: ("Divs", given("f2", 5e4), S(by), zeros(1, dtype="f2")), 100_000, 1e5),
    "foreach-add-list-twice": (add_in_place, 72 * 1024 + 1, 72 * 1024),
    "foreach-unequal-storages":
        (lambda n: ("ForeachLerpScalar", [data("f4", n, shape=(3,))], [data("f4", 3)], S(0.5), [zeros(3)]), 8, 3),
    "foreach-mul-output-slice":
        (lambda n: ("ForeachMulScalarV2", [data("f4", 3)], S(2.0), [data("f4", n, shape=(3,))]), 8, 3),
    "adamw-step-slice": (lambda n: adamw(T(np.ones(n, "f4"), shape=(1,))), 4, 1),
    "adamw-step-of-rank-2": (lambda shape: adamw(T(np.ones(shape, "f4"))), (1, 1), (1,)),
}
# fmt: on


def both_calls(cann, name):
    call, *values = WITNESSES[name.removeprefix("fixed-")]
    return [observe(cann, [call(value)]) for value in values]


@functools.cache
def seen(soc, has_faults):
    """One process serves a product, since no witness meets another's fault."""
    names = [name for name, fault in FAULTS.items() if fault.soc == soc and not (has_faults and name == CRASH)]
    return in_child(
        lambda cann: {name: both_calls(cann, name) for name in names}, soc or "A2", faults=names if has_faults else ()
    )


def is_far(right, wrong):
    return not np.allclose(wrong.storage.astype("c16"), right.storage.astype("c16"), 0.05, 0, equal_nan=True)


@pytest.mark.parametrize("name", [name for name in FAULTS if name != CRASH])
def test_a_fixed_bug_shows_on_its_trigger_and_not_beside_it(name):
    fault = FAULTS[name]
    (right_outcome, right), (near_outcome, near) = seen(fault.soc, False)[name]
    (outcome, wrong), (spared_outcome, spared) = seen(fault.soc, True)[name]
    assert right_outcome.status == near_outcome.status == spared_outcome.status == 0
    assert contents(spared) == contents(near)
    if outcome.status:
        assert fault.pattern is None
    else:
        assert any(map(is_far, right, wrong))


def test_the_null_gradient_ends_the_caller():
    assert [outcome.status for outcome, _ in seen(None, False)[CRASH]] == [0, 0]
    with pytest.raises(Killed) as killed:
        in_child(lambda cann: both_calls(cann, CRASH), faults=[CRASH])
    assert killed.value.args == (signal.SIGSEGV,)
