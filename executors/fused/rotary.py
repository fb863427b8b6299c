"""Rotary position embedding, which turns pairs of a head's elements by an angle of their position."""

import math
from functools import partial
from typing import Any

import torch

from .. import (
    BEFORE_THE_950,
    BLOCK_BYTES,
    PRODUCTS,
    Call,
    Contract,
    Form,
    Mode,
    Rule,
    Shape,
    Unspecified,
    any_status,
    define,
    free,
    sizes,
)

HALF, INTERLEAVE, QUARTER, INTERLEAVE_HALF = range(4)
_TORCH_NAMES = dict(enumerate(("half", "interleave", "quarter", "interleave-half")))
_HEAD_LIMIT, _HEAD_LIMIT_OF_THE_950, _MOST_SHARERS = 896, 1024, 1000
# Before the 950: by the mode and the rank, the leading dimensions along which the angles may vary.
_VARYING: dict[tuple[int, int], list[tuple[int, ...]]] = {
    (HALF, 4): [(0,), (1,), (2,), (0, 1), (0, 2), (0, 1, 2)],
    (HALF, 3): [(0,), (0, 1)],
    (INTERLEAVE, 4): [(0,), (1,), (2,)],
    (INTERLEAVE, 3): [(0,)],
}


def _operands(x: torch.Tensor, mode: int) -> tuple[torch.Tensor, torch.Tensor]:
    """What the cosine and the sine multiply."""
    size = x.shape[-1]
    if mode == INTERLEAVE_HALF:
        x = torch.cat((x[..., ::2], x[..., 1::2]), -1)
    distance = {INTERLEAVE: 1, QUARTER: size // 4}.get(mode, size // 2)
    first, second = x.unflatten(-1, (-1, 2, distance)).unbind(-2)
    return x, torch.stack((-second, first), -2).flatten(-3)


def _rotated(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, mode: int, rotate: None = None) -> torch.Tensor:
    own, partner = _operands(x, mode)
    return own * cos + partner * sin


def _terms(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, mode: int, rotate: None = None) -> torch.Tensor:
    """Their mean size, within whose tolerance a kernel may round each product to the tensor's dtype."""
    own, partner = _operands(x, mode)
    return (own * cos).abs() / 2 + (partner * sin).abs() / 2


def _term_overflows(c: Call, x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, mode: int, *rotate: None) -> Any:
    return 2 * _terms(sizes(x), sizes(cos), sizes(sin), mode) > c.x.dtype.limits[1]


def _torch_call(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, mode: int, *others: Any) -> torch.Tensor:
    rotate = [matrix for matrix in others[:-1] if matrix is not None]
    if mode not in _TORCH_NAMES:
        raise NotImplementedError(f"the mode {mode} is not supported by torch")
    if x.device.type == "npu":
        return torch.ops.npu.npu_rotary_mul(x, cos, sin, _TORCH_NAMES[mode], *rotate)
    return x * cos + x @ rotate[0] * sin if rotate else _rotated(x, cos, sin, mode)


def _angles(shape: Shape, varying: tuple[int, ...]) -> Shape:
    return (*(extent if dim in varying else 1 for dim, extent in enumerate(shape[:-1])), shape[-1])


def _angles_misfit(c: Call) -> bool:
    leading = zip(c.cos.shape[:-1], c.x.shape[:-1], strict=False)
    is_alike = c.cos.rank == c.x.rank and c.cos.shape[-1] == c.x.shape[-1]
    return not is_alike or any(own not in (1, due) for own, due in leading)


def _is_unlisted(c: Call) -> bool:
    return all(c.cos.shape != _angles(c.x.shape, varying) for varying in _VARYING.get((c.mode, c.x.rank), ()))


def _has_many_sharers(c: Call) -> bool:
    """The pages limit the batch and the heads, and the source does not."""
    extents = [due for own, due in zip(c.cos.shape, c.x.shape, strict=True) if own == 1]
    return (math.prod(extents) if c.mode == INTERLEAVE else max(extents, default=1)) >= _MOST_SHARERS


def _has_aligned_halves(c: Call) -> bool:
    return c.x.shape[-1] // 2 * c.x.dtype.itemsize % BLOCK_BYTES == 0


def _is_declined(c: Call) -> bool:
    """Tiling declines heads before positions where it would be slow, by a limit that follows the number of cores."""
    if c.mode != HALF or c.x.rank != 4 or c.cos.shape[:2] != (1, 1) or min(c.x.shape[:2]) == 1:
        return False
    batch, heads, positions, size = c.x.shape
    return batch * heads > 8 * positions if _has_aligned_halves(c) else size < 80


def _form(mode: int, rank: int, varying: tuple[int, ...], shape: Shape) -> dict[str, Any] | None:
    """The row under test is half of a head. A longer one is cut into heads of 128."""
    if not shape:
        return None
    *leading, size = (*shape[:-1], 2 * shape[-1])
    if size >= _HEAD_LIMIT:
        heads = next(count for count in (8, 5, 3, 2, 1) if size // 128 % count == 0)
        leading, size = [*leading, size // 128 // heads, heads], 2 * free(64, 1, _HEAD_LIMIT // 2 - 1)
    if mode == QUARTER:
        size += size % 4
    leading = [1] * rank + leading
    x = (math.prod(leading[: 2 - rank]), *leading[2 - rank :], size)
    return {"x": x, "cos": _angles(x, varying), "sin": _angles(x, varying), "mode": mode}


_FORMS: dict[str, Form] = {
    "half": partial(_form, HALF, 4, (1,)),
    "interleave": partial(_form, INTERLEAVE, 4, (1,)),
    "half.heads-first": partial(_form, HALF, 4, (2,)),
    "interleave.heads-first": partial(_form, INTERLEAVE, 4, (2,)),
    "half.positions-first": partial(_form, HALF, 4, (0,)),
    "interleave.positions-first": partial(_form, INTERLEAVE, 4, (0,)),
    "half.by-batch": partial(_form, HALF, 4, (0, 1)),
    "half.by-batch-heads-first": partial(_form, HALF, 4, (0, 2)),
    "half.unshared": partial(_form, HALF, 4, (0, 1, 2)),
    "half.tokens": partial(_form, HALF, 3, (0,)),
    "quarter": partial(_form, QUARTER, 4, (1,)),
    "interleave-half": partial(_form, INTERLEAVE_HALF, 4, (1,)),
}

_ROTARY: Contract = {
    "golden": _rotated,
    "torch_call": _torch_call,
    "precision": "accumulates",
    "ranks": (3, 4),
    "shape": lambda c: c.x.shape,
    "independent": lambda c: c.x.rank - 1,
    "scale": _terms,
    "unspecified": [Unspecified(_term_overflows)],
    "flushes": PRODUCTS,
    "lenient": lambda c: c.out.size == 0 or c.x.size == 0,
    "rules": [
        # The source leaves nearly all checks to tiling, and then reports a status of its own.
        *any_status("null", "dtype", "same dtype"),
        Rule("rank", outcome="unsettled"),
        Rule("output shape", outcome="unsettled"),
        Rule("four dimensions", lambda c: c.x.rank == 3, "disputed"),
        Rule("known mode", lambda c: c.mode not in _TORCH_NAMES, "unsettled"),
        # The other products accept these modes, and compute the first.
        Rule("mode of the product", lambda c: c.mode in (QUARTER, INTERLEAVE_HALF), "unsettled", on=BEFORE_THE_950),
        Rule("whole pairs", lambda c: c.x.shape[-1] % (4 if c.mode == QUARTER else 2), "unsettled"),
        Rule("sin as cos", lambda c: c.sin.shape != c.cos.shape, "unsettled"),
        Rule("angles broadcast", _angles_misfit, "unsettled"),
        Rule("listed layout", _is_unlisted, "unsettled", on=BEFORE_THE_950),
        Rule("head size", lambda c: c.x.shape[-1] >= _HEAD_LIMIT, "disputed", on=BEFORE_THE_950),
        Rule("head size", lambda c: c.x.shape[-1] > _HEAD_LIMIT_OF_THE_950, "disputed", on=("950",)),
        Rule("under 1000 heads", _has_many_sharers, "disputed", on=BEFORE_THE_950),
        Rule("enough positions", _is_declined, "disputed", on=BEFORE_THE_950),
        Rule("aligned halves", lambda c: c.mode != HALF or not _has_aligned_halves(c), "unsettled", on=("310P",)),
        Rule("contiguous output", lambda c: not c.out.is_contiguous, "outside"),
    ],
}
_INPUTS = "const aclTensor* x, const aclTensor* cos, const aclTensor* sin, int64_t mode"

define(f"aclnnRotaryPositionEmbedding({_INPUTS}, aclTensor* out)", _ROTARY, forms=_FORMS)


def _without_matrix(form: Form, shape: Shape) -> dict[str, Any] | None:
    arguments = form(shape)
    return None if arguments is None else arguments | {"rotate": None}


define(
    f"aclnnRotaryPositionEmbeddingV2({_INPUTS}, const aclTensor* rotate, aclTensor* out)",
    _ROTARY,
    optional=("rotate",),
    modes=[Mode("rotate")],
    rules=[
        Rule("no matrix", lambda c: c.rotate is not None, status=None, on=("950",)),
        Rule("square matrix", lambda c: c.rotate is not None and c.rotate.shape != c.x.shape[-1:] * 2, "unsettled"),
    ],
    forms={label: partial(_without_matrix, form) for label, form in _FORMS.items()},
)
