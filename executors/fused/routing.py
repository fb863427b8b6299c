"""MoeInitRoutingV3: a copy of each token for each of its experts, sorted by the expert."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from .. import (
    FLOAT32,
    FLOATS,
    FP4,
    FP8,
    INT4,
    INT8,
    INT32,
    INT64,
    Alternative,
    Call,
    Indices,
    Mode,
    Quantised,
    Rule,
    Shape,
    Uniform,
    Unspecified,
    any_status,
    define,
    free,
    wild,
)

_UNQUANTISED, _DYNAMIC = -1, 1
_SUMS, _COUNTS, _PAIRS = 0, 1, 2
_GATHER, _SCATTER = 0, 1
_OUTPUTS = ("expandedXOut", "expandedRowIdxOut", "expertTokensCountOrCumsumOut", "expandedScaleOut")
# The scale and the quotient may each be a step of float32 off, and a reciprocal one more.
_WITHIN = 2.0**-21
_FLOAT16_ROUNDING = 2.0**-11
_SMALLEST_SCALE = 2.0**-100


class _Routing:
    """A golden's arguments. A choice is a place in the flat expertIdx."""

    def __init__(self, x: Any, chosen: Any, scale: Any, *settings: Any) -> None:
        *_, self.experts, _, self.count_type, _, self.quant_mode, active, self.index_type, self.rows = settings
        self.x, self.scale, self.top = x, scale, chosen.shape[1]
        self.first: int = active[0] if active else 0
        self.active: int = active[1] - self.first if active else self.experts
        # The choices of other experts come last, and have no row.
        own = chosen.flatten().long() - self.first
        self.expert_of_row, self.choice_of_row = own.where((own >= 0) & (own < self.active), self.active).sort(
            stable=True
        )
        self.counts = self.expert_of_row.bincount(minlength=self.active + 1)[:-1]
        self.is_spare = self.expert_of_row == self.active

    def _tokens(self) -> torch.Tensor:
        return self.choice_of_row[self.rows] // self.top

    def _smoothed(self) -> torch.Tensor:
        values = self.x[self._tokens()].float()
        if self.scale is None:
            return values
        return values * self.scale[self.expert_of_row[self.rows].clamp(max=len(self.scale) - 1)]

    def _indices(self) -> torch.Tensor:
        if self.index_type == _SCATTER:
            return self.choice_of_row
        return torch.arange(len(self.is_spare)).masked_fill(self.is_spare, -1)[self.choice_of_row.argsort()]

    def _histogram(self) -> torch.Tensor:
        if self.count_type != _PAIRS:
            return self.counts.cumsum(0) if self.count_type == _SUMS else self.counts
        [used] = self.counts.nonzero(as_tuple=True)
        pairs = torch.stack([used + self.first, self.counts[used]], 1)
        return torch.cat([pairs, pairs.new_zeros(self.experts - len(used), 2)])

    def results(self, nudged_to: float | None = None) -> tuple[torch.Tensor, ...]:
        tokens, lists = self._tokens(), (self._indices()[self.rows], self._histogram()[self.rows])
        if self.quant_mode == _UNQUANTISED:
            return self.x[tokens], *lists, torch.zeros(len(tokens)) if self.scale is None else self.scale[tokens]
        values = self._smoothed()
        scale = values.abs().amax(1) / 127
        quotients = values.double() / scale[:, None]
        return quotients, *lists, scale if nudged_to is None else scale.nextafter(torch.tensor(nudged_to))

    def free_elements(self) -> tuple[torch.Tensor, ...]:
        spare = has_no_value = self.is_spare[self.rows]
        if self.quant_mode == _DYNAMIC:
            largest = self._smoothed().abs().amax(1)
            has_no_value = spare | wild(largest) | (largest < _SMALLEST_SCALE)
        of_histogram = torch.tensor(False)
        if self.count_type == _PAIRS:  # a pair of zeros ends them
            of_histogram = torch.arange(self.experts)[self.rows, None] > self.counts.count_nonzero()
        return has_no_value[:, None], spare & (self.index_type == _SCATTER), of_histogram, has_no_value


def _golden(*arguments: Any, nudged_to: float | None = None) -> tuple[torch.Tensor, ...]:
    return _Routing(*arguments).results(nudged_to)


def _size_through_float16(*arguments: Any) -> tuple[Any, ...]:
    return _golden(*arguments)[0].abs().nan_to_num(0, 0, 0) * (1 + _FLOAT16_ROUNDING / _WITHIN), 0, 0, 0


def _active(c: Call) -> range:
    return range(*c.activeExpertRangeOptional[:2]) if c.activeExpertRangeOptional else range(c.expertNum)


def _output_shapes(c: Call) -> tuple[Shape, ...]:
    choices = c.expertIdx.size
    rows: Shape = (min(c.activeNum, choices) if c.activeNum > 0 else choices,)
    if c.dropPadMode:
        rows = (c.expertNum, c.expertCapacity)
    histogram = (c.expertNum, 2) if c.expertTokensNumType == _PAIRS else (len(_active(c)),)
    return (*rows, c.x.shape[1]), (choices,), histogram, (math.prod(rows),)


def _output_dtypes(c: Call) -> tuple[Any, ...]:
    return c.x.dtype if c.quantMode == _UNQUANTISED else INT8, INT32, INT64, FLOAT32


def _unused(c: Call) -> list[str]:
    has_scales = c.quantMode == _DYNAMIC or (c.quantMode == _UNQUANTISED and c.scaleOptional is not None)
    return [
        name for name, is_used in zip(_OUTPUTS[2:], (c.expertTokensNumFlag, has_scales), strict=True) if not is_used
    ]


_MODES = [
    Mode("quantMode", (_UNQUANTISED, _DYNAMIC)),
    Mode("dropPadMode", (0,)),
    Mode("offsetOptional"),
    Mode("activeNum that drops rows", of=lambda c: 0 < c.activeNum < c.expertIdx.size),
    Mode("small floats", of=lambda c: c.x.dtype.is_minifloat),
]


def _rule(name: str, broken: Callable[[Call], Any], outcome: Any = "refused", **scope: Any) -> Rule:
    """For the judged modes. The status depends on the release, since checks have moved into the tiling."""
    return Rule(
        name, lambda c: all(mode.holds(c) for mode in _MODES) and broken(c), outcome, None, tiling=True, **scope
    )


def _misshapen(c: Call) -> list[str]:
    return [name for name, shape in zip(_OUTPUTS, _output_shapes(c), strict=True) if c.args[name].shape != shape]


def _counts_other_tokens(c: Call) -> bool:
    return bool(c.x.shape[0] != c.expertIdx.shape[0])


def _has_odd_range(c: Call) -> bool:
    given = c.activeExpertRangeOptional or [0, c.expertNum]
    return len(given) != 2 or not 0 <= given[0] < given[1] <= c.expertNum


def _has_odd_scale(c: Call) -> bool:
    due = [(c.x.shape[0],)] if c.quantMode == _UNQUANTISED else [(rows, c.x.shape[1]) for rows in (len(_active(c)), 1)]
    return c.scaleOptional is not None and (c.scaleOptional.shape not in due or c.scaleOptional.dtype is not FLOAT32)


def _has_odd_settings(c: Call) -> bool:
    is_known = c.expertTokensNumType in (_SUMS, _COUNTS, _PAIRS) or not c.expertTokensNumFlag
    return not is_known or c.rowIdxType not in (_GATHER, _SCATTER)


def _shares_a_scale(c: Call) -> bool:
    return c.quantMode == _DYNAMIC and c.scaleOptional is not None and c.scaleOptional.shape[0] != len(_active(c))


def _is_beyond_the_first_kernel(c: Call) -> bool:
    has_other_counts = c.expertTokensNumType == _SUMS or not c.expertTokensNumFlag
    return has_other_counts or c.activeNum not in (-1, c.expertIdx.size) or not c.activeExpertRangeOptional


_RULES = [
    *any_status("dtype"),
    Rule("rank", outcome="unsettled"),
    Rule("known modes", lambda c: not -1 <= c.quantMode < 64 or c.dropPadMode not in (0, 1), status=None, tiling=True),
    _rule("output shape", lambda c: set(_misshapen(c)) - {"expandedScaleOut", *_unused(c)}),
    _rule("the outputs that are not checked", _misshapen, "unsettled"),
    _rule("the outputs' dtypes", lambda c: tuple(c.dtypes(*_OUTPUTS)) != _output_dtypes(c), "unsettled"),
    _rule("experts for each token", lambda c: {c.x.rank, c.expertIdx.rank} != {2} or _counts_other_tokens(c)),
    _rule("a range of the experts", _has_odd_range),
    _rule("known settings", _has_odd_settings),
    _rule("activeNum from -1", lambda c: c.activeNum < -1, "unsettled"),
    _rule("the scale's shape", _has_odd_scale, "unsettled"),
    _rule("floats to quantise", lambda c: c.quantMode == _DYNAMIC and c.x.dtype is INT8, "unsettled"),
    _rule("not empty", lambda c: not (c.x.size and c.expertIdx.size), "unsettled"),
    _rule("few experts", lambda c: c.expertNum > (5120 if c.expertTokensNumType == _PAIRS else 10240), "disputed"),
    _rule("a scale for each expert", _shares_a_scale, "disputed"),
    _rule("counts of all rows in a range", _is_beyond_the_first_kernel, "disputed", until=(9, 0)),
    _rule("counts of all rows in a range, on the 950", _is_beyond_the_first_kernel, "disputed", on=("950",)),
    _rule("an array for the range", lambda c: c.activeExpertRangeOptional is None, "unsettled", until=(9, 0)),
]  # fmt: skip


@dataclass(frozen=True)
class _Form:
    """The shape under test is about that of the expanded tokens."""

    top: int = 2
    experts: int = 8
    active: tuple[int, int] | None = None
    counts: int | None = _COUNTS
    quant_mode: int = _UNQUANTISED
    has_scale: bool = False
    index_type: int = _GATHER

    def __call__(self, shape: Shape) -> dict[str, Any]:
        top, width = free(self.top, high=self.experts), shape[-1]
        tokens, (first, stop) = -(-math.prod(shape[:-1]) // top), self.active or (0, self.experts)
        scale = (stop - first, width) if self.quant_mode == _DYNAMIC else (tokens,)
        return {
            "x": (tokens, width),
            "expertIdx": (tokens, top),
            "scaleOptional": scale if self.has_scale else None,
            "offsetOptional": None,
            "activeNum": tokens * top if self.active else -1,
            "expertCapacity": -1,
            "expertNum": self.experts,
            "dropPadMode": 0,
            "expertTokensNumType": self.counts or _SUMS,
            "expertTokensNumFlag": self.counts is not None,
            "quantMode": self.quant_mode,
            "activeExpertRangeOptional": [first, stop],
            "rowIdxType": self.index_type,
        }


def _torch_call(x: Any, chosen: Any, *arguments: Any) -> Any:
    names = """scale offset active_num expert_capacity expert_num drop_pad_mode expert_tokens_num_type
        expert_tokens_num_flag quant_mode active_expert_range row_idx_type"""
    options = dict(zip(names.split(), arguments, strict=False))
    # For no range, torch_npu sizes the counts by the first such call of the process.
    options["active_expert_range"] = options["active_expert_range"] or [0, options["expert_num"]]
    return torch.ops.npu.npu_moe_init_routing_v2(x, chosen, **options)


define(
    "aclnnMoeInitRoutingV3(const aclTensor* x, const aclTensor* expertIdx, const aclTensor* scaleOptional, "
    "const aclTensor* offsetOptional, int64_t activeNum, int64_t expertCapacity, int64_t expertNum, "
    "int64_t dropPadMode, int64_t expertTokensNumType, bool expertTokensNumFlag, int64_t quantMode, "
    "const aclIntArray* activeExpertRangeOptional, int64_t rowIdxType, const aclTensor* expandedXOut, "
    "const aclTensor* expandedRowIdxOut, const aclTensor* expertTokensCountOrCumsumOut, "
    "const aclTensor* expandedScaleOut)",
    golden=_golden,
    gathers=True,
    precision="exact",
    quantised=Quantised(_WITHIN),
    alternatives=[
        # The 950 has no conversion from float32 to int8.
        Alternative(on=("950",), when=lambda c: c.quantMode == _DYNAMIC, instead=True, scale=_size_through_float16),
        *(
            Alternative(partial(_golden, nudged_to=end), when=lambda c: c.quantMode == _DYNAMIC)
            for end in (0.0, math.inf)
        ),
    ],
    unspecified=[Unspecified(lambda c, *arguments: _Routing(*arguments).free_elements())],
    torch_call=_torch_call,
    ranks=(2, 3),
    outputs=_OUTPUTS,
    partly_written=_OUTPUTS,
    unused=_unused,
    shape=_output_shapes,
    dtype=_output_dtypes,
    optional=("scaleOptional", "offsetOptional", "activeExpertRangeOptional"),
    fixed={
        "expertIdx": [INT32],
        "scaleOptional": [FLOAT32, FP8[3]],
        "offsetOptional": [FLOAT32],
        "expandedXOut": [*FLOATS, INT8, INT4, *FP8[:3], FP4[0]],
        "expandedRowIdxOut": [INT32],
        "expertTokensCountOrCumsumOut": [INT64],
        "expandedScaleOut": [FLOAT32, FP8[3]],
    },
    modes=_MODES,
    rules=_RULES,
    forms={
        "counts": _Form(),
        "sums": _Form(top=4, experts=60, counts=_SUMS),
        "pairs": _Form(top=3, experts=16, active=(2, 16), counts=_PAIRS, index_type=_SCATTER),
        "range": _Form(top=8, experts=128, active=(32, 96)),
        "scales": _Form(top=1, has_scale=True, counts=None, index_type=_SCATTER),
        "dynamic": _Form(top=8, experts=128, quant_mode=_DYNAMIC),
        "dynamic-smooth": _Form(experts=6, active=(1, 5), quant_mode=_DYNAMIC, has_scale=True),
    },
    # Several cores sort over 6,000 choices, and a row that does not fit into the buffer is cut.
    shapes=[(8_200, 24), (8, 16_411)],
    data={"expertIdx": lambda c: Indices(c.expertNum, ignore=-1), "scaleOptional": Uniform(0.25, 2)},
    usual_data={"expertIdx": lambda c: Indices(c.expertNum)},
)
