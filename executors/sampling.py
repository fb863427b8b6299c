"""Dropout, and samples from rows of weights."""

import math
from functools import partial
from typing import Any

import torch

from . import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOATS,
    INT64,
    OLDER,
    PRODUCTS,
    UINT8,
    Alternative,
    Call,
    Form,
    Property,
    Random,
    Rule,
    Shape,
    Tally,
    Uniform,
    Unspecified,
    any_status,
    around,
    crossed_forms,
    define,
    dropout_mask,
    first_appearances,
    free,
    lead_dtype,
    mask_bits,
    mask_bytes,
)

_PROBABILITY = Rule("prob in range", lambda c: c.prob < 0 or c.prob > 1)
_PROBABILITIES = {"tenth": 0.1, "half": 0.5, "most": 0.9, "none": 0.0, "all": 1.0}
# torch_npu moves its offset in steps of 4.
_SEEDS = {"seed": [1234, 7, 2**62 + 1], "offset": [12, 0, 0, 2**33]}


def _generator(device: torch.device, seed: int, offset: int) -> torch.Generator:
    if device.type != "npu":
        # The CPU's has no offset, and reads only 32 bits of its seed.
        return torch.Generator(device).manual_seed(hash((seed, offset)) % 2**32)
    import torch_npu

    generator = torch_npu.npu.default_generators[torch_npu.npu.current_device()]
    generator.manual_seed(seed)
    generator.set_offset(offset)
    return generator


def _masked(self: torch.Tensor, mask: torch.Tensor, prob: float) -> torch.Tensor:
    if prob in (0, 1):
        return torch.zeros_like(self) if prob else self
    return torch.where(mask_bits(mask, self.numel()).reshape(self.shape), self / (1 - prob), 0)


def _multiplied_by_mask(self: torch.Tensor, mask: torch.Tensor, prob: float) -> torch.Tensor:
    """Huawei's own golden. It makes NaN of a dropped element that is not finite once it is scaled."""
    return self.float() / (1 - prob) * mask_bits(mask, self.numel()).reshape(self.shape)


def _do_mask_call(self: torch.Tensor, mask: torch.Tensor, prob: float, out: torch.Tensor) -> torch.Tensor:
    if self.device.type == "npu":
        return torch.ops.npu.npu_dropout_backward(self, mask, prob)
    if prob in (0, 1):
        return torch.dropout(self, prob, True).nan_to_num() if prob else self.clone()
    return torch.ops.aten.native_dropout_backward(self, mask_bits(mask, self.numel()).view(self.shape), 1 / (1 - prob))


def _escapes_checks(c: Call) -> bool:
    """The source returns at once for an empty tensor, and takes any mask's rank and any output that it can cast to."""
    is_unlisted_float = c.out.dtype.is_inexact and c.out.dtype not in FLOATS
    return 0 in (c.self.size, c.mask.size) or c.mask.rank > 8 or is_unlisted_float


def _with_mask(prob: float, shape: Shape) -> dict[str, Any]:
    return {"mask": (mask_bytes(math.prod(shape)),), "prob": prob}


define(
    "aclnnDropoutDoMask(const aclTensor* self, const aclTensor* mask, double prob, aclTensor* out)",
    golden=_masked,
    torch_call=_do_mask_call,
    alternatives=[Alternative(_multiplied_by_mask, when=lambda c: 0 < c.prob < 1)],
    flushes=PRODUCTS,
    shape=lambda c: c.self.shape,
    compute=lead_dtype,
    mixes={"out": FLOATS},
    fixed={"mask": [UINT8]},
    data={"mask": Uniform(0, 255)},
    rules=[
        _PROBABILITY,
        *any_status("rank"),
        Rule("mask covers self", lambda c: c.mask.size < mask_bytes(c.self.size)),
        Rule("no spare mask", lambda c: c.mask.size > mask_bytes(c.self.size), "disputed"),
    ],
    lenient=_escapes_checks,
    forms={label: partial(_with_mask, prob) for label, prob in _PROBABILITIES.items()},
    notable={"self": around(50_000)},
)


def _gen_mask_call(shape: list[int], prob: float, seed: int, offset: int, dtype: Any, out: torch.Tensor) -> Any:
    if out.device.type == "npu":
        like = torch.empty(1, dtype=dtype, device=out.device)
        return torch.ops.npu._npu_dropout_gen_mask(like, shape, prob, seed, offset, parallel=False)
    bits = torch.empty(out.numel(), 8, dtype=torch.uint8, device=out.device)
    bits.bernoulli_(1 - prob, generator=_generator(out.device, seed, offset))
    return (bits << torch.arange(8, device=out.device)).sum(1).to(torch.uint8)


def _mask_of(prob: float, shape: Shape) -> dict[str, Any]:
    return {"shape": list(shape), "prob": prob}


define(
    "aclnnDropoutGenMaskV2(const aclIntArray* shape, double prob, int64_t seed, int64_t offset, "
    "aclDataType probDataType, aclTensor* out)",
    dropout_mask("out", lambda c: math.prod(c.shape), lambda c: c.prob, lambda c: c.probDataType),
    golden=lambda shape, prob, *others: torch.full(
        [mask_bytes(math.prod(shape))], 255 if prob < 1 else 0, dtype=torch.uint8
    ),
    torch_call=_gen_mask_call,
    precision="exact",
    shape=lambda c: (mask_bytes(math.prod(c.shape)),),
    rules=[
        _PROBABILITY,
        Rule("no negative extent", lambda c: min(c.shape, default=0) < 0, "unsettled"),
        # Only A2 and A3 look at it, and only when they have to draw.
        Rule("float probDataType", lambda c: c.probDataType not in FLOATS, "unsettled"),
        Rule("no bfloat16 probDataType", lambda c: c.probDataType is BFLOAT16, "disputed", on=OLDER),
    ],
    # The source counts the output's elements, whatever its shape.
    lenient=lambda c: c.out.rank != 1 and c.out.size == mask_bytes(math.prod(c.shape)),
    forms=crossed_forms(
        {label: partial(_mask_of, prob) for label, prob in _PROBABILITIES.items()},
        probDataType=[FLOAT32, BFLOAT16, FLOAT16],
        **_SEEDS,
    ),
)

_CUTS = 7


def _is_drawable(c: Call, weights: torch.Tensor) -> torch.Tensor:
    """For each row. CANN adds the weights up in their own dtype."""
    enough = (weights > 0).sum(-1, True) >= (1 if c.replacement else c.numsamples)
    return enough & (weights >= 0).all(-1, True) & (weights.double().sum(-1, True) < c.self.dtype.limits[1])


def _chances(c: Call, weights: torch.Tensor) -> torch.Tensor:
    return torch.where(_is_drawable(c, weights), weights / weights.double().sum(-1, True), 0)


def _rounding(c: Call) -> float:
    """How far off the chance of a set of categories may be. CANN divides, adds up and draws in the weights' dtype."""
    return max(4 * c.self.dtype.epsilon, 2.0**-10) + c.self.shape[-1] * c.self.dtype.smallest


def _have_weight(c: Call, weights: torch.Tensor, *others: Any) -> torch.Tensor:
    usable = others[-1].clamp(0, weights.shape[-1] - 1)
    return (others[-1] == usable) & (weights.gather(-1, usable) > 0)


def _samples_in_sets(c: Call, weights: torch.Tensor, out: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """For each set of categories and each row, the samples in it and its chance. Both are 0 if a row is no use."""
    length, chances = weights.shape[-1], _chances(c, weights)
    cuts = [-(-length * cut // (_CUTS + 1)) for cut in range(1, _CUTS + 1)]
    is_heavy = chances > 1 / length
    members = torch.stack([*(out < cut for cut in cuts), is_heavy.gather(-1, out.clamp(0, length - 1))])
    shares = torch.stack([*(chances[..., :cut].sum(-1) for cut in cuts), chances.where(is_heavy, 0).sum(-1)])
    seen = (members & _is_drawable(c, weights)).sum(-1)
    return seen.reshape(_CUTS + 1, -1), shares.clamp(max=1).reshape(_CUTS + 1, -1)


def _within_rows(c: Call, weights: torch.Tensor, *others: Any) -> Tally:
    """On A2 and A3, all the rows of a large input share their random numbers."""
    seen, chance = _samples_in_sets(c, weights, others[-1])
    trials = c.numsamples * _is_drawable(c, weights).reshape(-1)
    return Tally("samples are in a set of categories", seen, trials, chance - _rounding(c), chance + _rounding(c))


def _across_rows(c: Call, weights: torch.Tensor, *others: Any) -> Tally:
    """Each draw that misses a set makes the next one no less likely to hit it. The same goes for all the rest."""
    seen, chance = _samples_in_sets(c, weights, others[-1])
    rows = _is_drawable(c, weights).reshape(-1)
    missed = torch.cat([seen == 0, seen == c.numsamples])[:, rows]
    most = (torch.cat([1 - chance, chance])[:, rows] + _rounding(c)).clamp(max=1) ** c.numsamples
    return Tally("rows have no sample in a set of categories", missed.sum(1), rows.sum(), 0, most.mean(1))


def _draws_again(c: Call) -> bool:
    return c.replacement and c.numsamples > 1


def _sample_entropy(c: Call, weights: torch.Tensor, *others: Any) -> float:
    """The samples of a row all lie among some `distinct` categories, which are at best the heaviest."""
    if not c.self.size:
        return 0
    distinct = 1 if c.replacement else c.numsamples
    heaviest = _chances(c, weights).topk(distinct).values.sum(-1, True) + _rounding(c)
    bits = -c.numsamples * torch.where(_is_drawable(c, weights), heaviest, 1).clamp(max=1).log2()
    return float(bits.max() if _draws_again(c) else bits.sum())


def _likeliest_samples(weights: torch.Tensor, count: int, replacement: bool, seed: int, offset: int) -> torch.Tensor:
    if replacement or count == 1:
        return weights.argmax(-1, True).expand(*weights.shape[:-1], count)
    return weights.argsort(dim=-1, descending=True, stable=True)[..., :count]


def _multinomial_call(self: torch.Tensor, count: int, replacement: bool, seed: int, offset: int, out: Any) -> Any:
    return torch.multinomial(self, count, replacement, generator=_generator(self.device, seed, offset), out=out)


def _sampled(count: int, replacement: bool, shape: Shape) -> dict[str, Any] | None:
    """On A2, drawing again takes as much memory as the weights for each sample."""
    count = count if count == 1 else free(count)
    if not shape or (replacement and count * math.prod(shape) > 2**26):
        return None
    return {"numsamples": count if replacement else max(min(count, shape[-1]), 1), "replacement": replacement}


_SAMPLE_FORMS: dict[str, Form] = {
    "one": partial(_sampled, 1, False),
    "few": partial(_sampled, 5, False),
    "many-again": partial(_sampled, 500, True),
    "one-again": partial(_sampled, 1, True),
    "many": partial(_sampled, 100, False),
}

define(
    "aclnnMultinomial(const aclTensor* self, int64_t numsamples, bool replacement, int64_t seed, int64_t offset, "
    "aclTensor* out)",
    golden=_likeliest_samples,
    torch_call=_multinomial_call,
    precision="exact",
    ranks=(1, 2),
    fixed={"out": [INT64]},
    shape=lambda c: (*c.self.shape[:-1], c.numsamples),
    random=Random(("seed", "offset"), _sample_entropy),
    properties=[
        Property("a sample has a weight", "out", holds=_have_weight),
        Property(
            "no sample is repeated",
            "out",
            holds=lambda c, *tensors: first_appearances(tensors[-1]),
            when=lambda c: not c.replacement,
        ),
        Property("the distribution in a row", "out", tally=_within_rows, when=_draws_again),
        Property("the distribution over the rows", "out", tally=_across_rows, when=lambda c: not _draws_again(c)),
    ],
    unspecified=[Unspecified(lambda c, weights, *others: ~_is_drawable(c, weights))],
    data={"self": Uniform(0.01, 0.25)},
    rules=[
        Rule("some samples", lambda c: c.numsamples < 1),
        Rule("enough categories", lambda c: not c.replacement and c.numsamples > c.self.shape[-1]),
        Rule("some categories", lambda c: c.self.shape[-1] == 0, "unsettled"),
        Rule("at most 2^24 categories", lambda c: c.self.shape[-1] > 2**24),
    ],
    forms=crossed_forms(_SAMPLE_FORMS, **_SEEDS),
)
