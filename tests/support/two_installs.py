"""What two installs may compute of one call, and diff's judgement of that, without a device."""

from types import SimpleNamespace

import numpy as np

from opconform.executors.contract.call import Tensor
from opconform.golden.dtypes import dtype_named
from opconform.reports.divergence import compare_kept
from opconform.reports.kept import HeldValues
from opconform.reports.results import Digests, Finding, Result
from opconform.runner.device.protocol import Reply
from opconform.runner.judge.keeping import kept_outputs

OUT = ("out", None)


def kept_result(held, values, dtype, *, op="aclnnFoo", inputs=(), second=None, unwritten=None, digest="i", **fields):
    """The result of a call with no golden that left `values`."""
    dtype, shape = dtype_named(dtype), np.shape(values)
    first = dtype.encode(values).reshape(-1)
    again = first if second is None else dtype.encode(second).reshape(-1)
    varying = None if second is None else first != again
    launches = SimpleNamespace(tensor=Tensor(dtype, shape), first=first, second=again, varying=varying)
    launches.unwritten = unwritten
    staged = SimpleNamespace(op=SimpleNamespace(name=op), digest=digest, positions={OUT: 0})
    staged.call = SimpleNamespace(args=fields.pop("args", {}))
    staged.inputs = {(f"x{number}", None): dtype.encode(array) for number, array in enumerate(inputs)}
    staged.tensors = {slot: Tensor(dtype, bits.shape) for slot, bits in staged.inputs.items()}
    kept = list(kept_outputs(staged, {OUT: launches}, Reply(), held))
    usual = {"id": "a", "verdict": "unjudged", "findings": [Finding("no_golden", "no contract")], "status": 0}
    digests = Digests(digest, None, kept[0].first)
    return Result(file="f.json", op=op, digests=digests, varies=second is not None, kept=kept, **usual | fields)


def compare(old, new, dtype, *, old_run=None, new_run=None, **call):
    held = HeldValues(1 << 40)
    was = kept_result(held, old, dtype, **call, **old_run or {})
    now = kept_result(held, new, dtype, **call, **new_run or {})
    return compare_kept(was, now, held, held)


class Kernels:
    """Pairs of right ways to compute one result. Each gives the operator's name, its inputs and the two results."""

    def __init__(self, dtype, rows, columns, seed):
        self.dtype, self.shape, self.random = dtype_named(dtype), (rows, columns), np.random.default_rng(seed)

    def rounded(self, values):
        return self.dtype.decode(self.dtype.encode(values)).astype(np.float32)

    def normal(self, *shape, scale=1.0):
        return self.rounded(scale * self.random.standard_normal(shape or self.shape))

    def _products(self, left, right, step=64):
        starts = range(0, len(right), step)
        return left @ right, sum(left[:, at : at + step] @ right[at : at + step] for at in reversed(starts))

    def _operands(self):
        return self.normal(self.shape[0], 512), self.normal(512, self.shape[1], scale=0.05)

    def product_in_another_order(self):
        operands = self._operands()
        return "aclnnFoo", operands, *self._products(*operands)

    def product_with_one_large_row(self):
        left, right = self._operands()
        left[0] *= 256
        return "aclnnMm", (left, right), *self._products(left, right)

    def product_with_another_last_tile(self):
        operands = self._operands()
        old, other = self._products(*operands)
        return "aclnnMm", operands, old, np.concatenate([old[:, :-16], other[:, -16:]], axis=1)

    def bias_after_rounding(self):
        operands, bias = self._operands(), self.normal(self.shape[1])
        old, new = self._products(*operands)
        return "aclnnAddmm", operands, old + bias, self.rounded(new) + bias

    def sum_in_turn(self):
        terms = self.normal(self.shape[0], 1 << 14)
        return "aclnnFoo", [terms], terms.sum(1), terms.cumsum(1)[:, -1]

    def sum_that_cancels_wholly(self):
        half = self.normal(self.shape[0], 2048, scale=100)
        terms = self.random.permuted(np.concatenate([half, -half], axis=1), axis=1)
        return "aclnnRowSum", [terms], terms.sum(1), terms.cumsum(1)[:, -1]

    def running_sum(self):
        terms = self.normal()
        return "aclnnCumsum", [terms], terms.cumsum(1), terms.cumsum(1, dtype=np.float64)

    def silu_rounded_twice(self):
        x = self.normal(scale=3)
        return "aclnnSilu", [x], x / (1 + np.exp(-x)), x * self.rounded(1 / (1 + np.exp(-x)))

    def exp_by_powers_of_two(self):
        x = self.normal(scale=2)
        return "aclnnExp", [x], np.exp(x), np.exp2(x * np.float32(np.log2(np.e)))

    def gelu_with_a_cancelling_tail(self):
        x = self.normal(scale=2)
        inner = np.float32(0.7978846) * (x + np.float32(0.044715) * x**3)
        return "aclnnGeluV2", [x], x / (1 + np.exp(-2 * inner.astype(np.float64))), x * (1 + np.tanh(inner)) / 2

    def rotation_with_rounded_products(self):
        x, y, angle = self.normal(), self.normal(), self.normal(scale=3)
        cos, sin = self.rounded(np.cos(angle)), self.rounded(np.sin(angle))
        fused = x.astype(np.float64) * cos + y.astype(np.float64) * sin
        return "aclnnFoo", [x, y, cos, sin], fused, self.rounded(x * cos) + self.rounded(y * sin)

    def norm_rounded_before_its_weight(self):
        x, weight, bias = self.normal(), self.normal(self.shape[1]), self.normal(self.shape[1], scale=0.3)
        unit = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return "aclnnFoo", [x, weight, bias], unit * weight + bias, self.rounded(unit) * weight + bias

    def attention_with_rounded_weights(self):
        scores, values = self.normal(self.shape[0], 128, scale=2), self.normal(128, self.shape[1])
        weights = np.exp(scores - scores.max(1, keepdims=True))
        total = weights.sum(1, keepdims=True)
        return (
            "aclnnFoo",
            [scores, values],
            self.rounded(weights / total) @ values,
            self.rounded(weights) @ values / total,
        )


REORDERINGS = [name for name in vars(Kernels) if name[0] != "_" and name not in ("rounded", "normal")]
