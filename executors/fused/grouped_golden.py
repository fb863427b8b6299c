"""The goldens of the grouped products: runs of rows, each by the weights of its own expert."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .. import FLOAT16, Call, sizes, wild
from . import dequantising as dq
from .grouped_rules import COUNTS, scheme

_UNDERFLOW = 2.0**-100
_GROUP_FOR_INT4_DIGITS = 32


class Run(NamedTuple):
    """Rows that go to one expert, and what that expert has."""

    x: torch.Tensor
    token_scale: Any
    weight: torch.Tensor
    bias: Any
    scale: Any
    weight_scale: Any
    weight_offset: Any

    @property
    def group(self) -> int:
        return len(self.weight) // len(self.weight_scale) if self.weight_scale.dim() == 2 else 0

    @property
    def has_float_bias(self) -> bool:
        return self.bias is not None and self.bias.is_floating_point()

    def by_token(self, values: torch.Tensor) -> torch.Tensor:
        return values if self.token_scale is None else values * self.token_scale

    def biased(self, values: torch.Tensor) -> torch.Tensor:
        return values + self.bias if self.has_float_bias else values


def by_expert(part: Callable[[Run], Any], *arguments: Any, spare: Any = 0.0) -> torch.Tensor:
    """The rows that the last argument names. Those behind the last group hold `spare`."""
    [x], weights, bias, scale, _, weight_scale, weight_offset, token_scale, groups, *others = arguments
    list_type, rows = others[5], range(len(x))[others[-1]]
    experts = [_for_each_expert(own, len(weights)) for own in (weights, bias, scale, weight_scale, weight_offset)]
    token_scale = token_scale[0].reshape(-1, 1) if token_scale and token_scale[0].numel() else None
    columns = dq.weight_of_depth(experts[0][0], x.shape[1]).shape[1]
    dtype = torch.bool if isinstance(spare, bool) else torch.float64
    result, first = torch.full((len(rows), columns), spare, dtype=dtype), rows.start
    for expert, end in enumerate((groups.cumsum(0) if list_type == COUNTS else groups).clamp(max=rows.stop).tolist()):
        if end > first:
            weight, own = experts[0][expert], [None if one is None else one[expert] for one in experts[1:]]
            of_tokens = None if token_scale is None else token_scale[first:end]
            run = Run(x[first:end], of_tokens, dq.weight_of_depth(weight, x.shape[1]), *own)
            result[first - rows.start : end - rows.start], first = part(run), end
    return result


def _for_each_expert(members: Any, weights: int) -> Any:
    if not members or not members[0].numel():
        return None
    return members if weights > 1 else members[0]


def _sums(run: Run) -> torch.Tensor:
    total = dq.integer_product(run.x, run.weight)
    return total if run.bias is None or run.has_float_bias else total + run.bias


def values(run: Run) -> torch.Tensor:
    if not run.x.is_floating_point():
        scaled = _sums(run) if run.scale is None else _sums(run) * dq.scale_values(run.scale)
        return run.biased(run.by_token(scaled))
    if run.weight_scale is not None:
        return run.biased(run.x.float() @ dq.dequantised(run.weight, run.weight_scale, run.weight_offset, run.group))
    wide = torch.float64 if run.x.dtype is torch.float32 else torch.float32
    return run.biased(run.x.to(wide) @ run.weight.to(wide))


def size(run: Run) -> torch.Tensor:
    """Sums are exact or in float32, so a bias counts only for the little that is left where it cancels them."""
    of_bias = sizes(run.bias) * 2.0**-8 if run.has_float_bias else torch.zeros(())
    if not run.x.is_floating_point():
        return of_bias + _UNDERFLOW
    if run.weight_scale is None:
        weight = run.weight.float()
        largest = weight.abs().amax(0)
        return dq.terms_size(run.x, (weight / largest).nan_to_num_(0, 0, 0)).double() * largest + of_bias
    offset = None if run.weight_offset is None else run.weight_offset.abs()
    reach = dq.dequantised(run.weight.float().abs(), run.weight_scale, offset, run.group)
    # For few rows, kernels write x in digits, in units of each row's largest element: two of int8, or a few of int4.
    may_take_int4 = run.group == _GROUP_FOR_INT4_DIGITS and offset is None
    return dq.terms_size(run.x, reach, floor=1 if may_take_int4 else 2.0**-5) + of_bias


def with_rounded_weights(run: Run, rounds_twice: bool) -> torch.Tensor:
    """Their error is the same in each row, so it may pile up where `x` has one sign."""
    weight, offset = run.weight, run.weight_offset
    if rounds_twice and offset is not None:
        weight, offset = (weight + dq.by_row(offset.float(), run.group, len(weight))).to(run.x.dtype), None
    weight = dq.dequantised(weight, run.weight_scale, offset, run.group).to(run.x.dtype)
    return run.biased(run.x.float() @ weight.float())


def requantised(run: Run) -> torch.Tensor:
    return values(run) + dq.encoded_offsets(run.scale)


def size_of_offset(run: Run) -> torch.Tensor:
    return dq.encoded_offsets(run.scale).abs()


def from_nibbles(run: Run) -> torch.Tensor:
    return run.by_token(dq.nibble_product(run.x, run.weight, run.scale) + run.bias)


def size_of_nibbles(run: Run, times: float) -> torch.Tensor:
    return run.by_token(dq.nibble_error_size(run.x, run.weight, run.scale)) * times


def from_widened_weights(run: Run) -> torch.Tensor:
    """With many rows and one group, a kernel widens int4 to int8, and needs no correction."""
    if len(run.scale) > 1:
        return from_nibbles(run)
    return run.by_token(dq.integer_product(run.x, run.weight) * dq.scale_values(run.scale))


def has_no_value(c: Call, run: Run) -> torch.Tensor:
    if run.x.is_floating_point():
        return wild(run.x.float()).any(1, True) | wild(run.weight.float()).any(0)
    if scheme(c) == "A8W4":  # a sixteenth of the result is held in float16
        return dq.nibble_error_size(run.x, run.weight, run.scale) > 16 * FLOAT16.limits[1]
    overflows = _sums(run).abs() >= 2**31
    return overflows if c.out[0].dtype.bits > 8 else overflows | dq.odd_requantisation(run.scale, None)
