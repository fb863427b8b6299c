"""MoeTokenUnpermute: each token gathers the rows that its experts gave, and adds them up by their probabilities."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from .. import (
    FLOAT32,
    FLOATS,
    INT32,
    PRODUCTS,
    Alternative,
    Call,
    Indices,
    Rule,
    Shape,
    Uniform,
    Unspecified,
    any_status,
    define,
    free,
    sizes,
)

_MOST_EXPERTS = 512


def _terms(tokens: Any, indices: Any, probs: Any, *others: Any, skips: bool = True) -> Iterator[torch.Tensor]:
    """One for each of a token's experts. A row with the probability 0 is not read, and may hold anything."""
    rows = others[-1]
    if probs is None:
        yield tokens[indices[rows].long()].double()
        return
    for places, own in zip(indices.reshape(probs.shape)[rows].T, probs[rows].T, strict=True):
        term = tokens[places.long()].double().mul_(own[:, None])
        yield term.masked_fill_(own[:, None] == 0, 0) if skips else term


def _golden(*arguments: Any, skips: bool = True) -> Any:
    return sum(_terms(*arguments, skips=skips))


def _size(*arguments: Any) -> Any:
    return sum(map(sizes, _terms(*arguments)))


def _output_shape(c: Call) -> Shape:
    counted = c.sortedIndices if c.probsOptional is None else c.probsOptional
    return (counted.shape[0], c.permutedTokens.shape[1])


def _has_odd_shapes(c: Call) -> bool:
    probs, indices = c.probsOptional, c.sortedIndices
    if c.permutedTokens.rank != 2 or indices.rank != 1:
        return True
    return probs is not None and (probs.rank != 2 or probs.size != indices.size or not probs.shape[1])


def _permutation(c: Call) -> Indices:
    rows, indices = c.permutedTokens.shape[0], c.sortedIndices
    return Indices(rows, unique=indices.size <= rows and not indices.placement.overlaps(indices.shape))


def _form(shape: Shape, experts: int, probs: Any = None) -> dict[str, Any]:
    """The shape under test is about that of the experts' rows."""
    experts = free(experts, high=16) if experts else 0
    tokens = -(-math.prod(shape[:-1]) // max(experts, 1))
    rows = tokens * max(experts, 1)
    return {
        "permutedTokens": (rows, shape[-1]),
        "sortedIndices": (rows,),
        "probsOptional": {"shape": (tokens, experts)} | ({"dtype": probs} if probs else {}) if experts else None,
        "paddedMode": False,
        "restoreShapeOptional": None,
    }


define(
    "aclnnMoeTokenUnpermute(const aclTensor* permutedTokens, const aclTensor* sortedIndices, "
    "const aclTensor* probsOptional, bool paddedMode, const aclIntArray* restoreShapeOptional, aclTensor* out)",
    golden=_golden,
    gathers=True,
    # The terms are multiplied and added in float32, and the sum is rounded once.
    scale=lambda *arguments: _size(*arguments) * 2.0**-6,
    # The 950 runs the kernel of MoeFinalizeRoutingV2, whose page has no exception for 0.
    alternatives=[Alternative(partial(_golden, skips=False), on=("950",))],
    unspecified=[Unspecified(lambda c, *arguments: _size(*arguments) > FLOAT32.limits[1] / 2)],
    torch_call=lambda *arguments: torch.ops.npu.npu_moe_token_unpermute(*arguments[:-1]),
    precision="accumulates",
    flushes=PRODUCTS,
    ranks=(2, 2),
    shape=_output_shape,
    optional=("probsOptional", "restoreShapeOptional"),
    mixes={"probsOptional": FLOATS},
    fixed={"sortedIndices": [INT32]},
    rules=[
        *any_status("dtype", "same dtype"),
        # The page promises a refusal for these, and the tiling checks nothing.
        Rule("rank", outcome="unsettled"),
        Rule("output shape", lambda c: c.out.shape != _output_shape(c), "unsettled"),
        Rule("a probability for each index", _has_odd_shapes, "unsettled"),
        Rule("a row for each index", lambda c: c.permutedTokens.shape[0] != c.sortedIndices.size, "disputed"),
        Rule("at most 512 experts", lambda c: c.sortedIndices.size > _MOST_EXPERTS * c.out.shape[0], "unsettled"),
        Rule("no paddedMode", lambda c: c.paddedMode, "unsettled"),
        Rule("a dense output", lambda c: not c.out.is_contiguous, "unsettled"),
        Rule("not empty", lambda c: not c.out.size, "disputed"),
        Rule("one dtype", lambda c: len(set(c.dtypes("permutedTokens", "probsOptional"))) > 1, "disputed", on=("950",)),
        Rule("the 310P's rows", lambda c: c.out.shape[1] % 128 or c.out.shape[1] >= 10240, "unsettled", on=("310P",)),
    ],
    forms={
        "top-2": partial(_form, experts=2),
        "top-8": partial(_form, experts=8),
        "top-3-float32": partial(_form, experts=3, probs=FLOAT32),
        "top-1": partial(_form, experts=1),
        "no-probs": partial(_form, experts=0),
    },
    # A row that does not fit into the buffer is cut.
    shapes=[(6, 16_411)],
    data={"sortedIndices": lambda c: Indices(c.permutedTokens.shape[0])},
    usual_data={"sortedIndices": _permutation, "probsOptional": Uniform(0, 1)},
)
