"""Faults of sorts and top-k. None of them can be told from a tie without looking at the input."""

from __future__ import annotations

import numpy as np

from ..dtypes import FLOAT32, INT32, INT64, Array
from ..kernels.sorting import arrange
from . import mechanisms as m
from .model import Fault

ARG_MAX, ARGSORT, SORT, TOPK = ("aclnnArgMax",), ("aclnnArgsort",), ("aclnnSort",), ("aclnnTopk",)
_GROUP = 32  # the elements that one instruction sorts


def _padded_with_lowest(keys: Array, descending: bool, stable: bool) -> Array:
    """The padding ties with -inf, so that its places can come first, and are then taken modulo the length."""
    length = keys.shape[-1]
    padding = np.full((*keys.shape[:-1], -length % _GROUP), -np.inf, keys.dtype)
    return arrange(np.concatenate([keys, padding], -1), descending, stable)[..., :length] % length


def _ties_the_other_way(keys: Array, descending: bool, stable: bool) -> Array:
    return arrange(keys, descending, not stable)


# fmt: off
FAULTS = [
    Fault("topk-padding-wins", "F03", TOPK,
          "A float32 row is padded to 32 elements with -inf, and the padding can be chosen in place of a real -inf.",
          lambda f: f.dtype is FLOAT32 and f["largest"], m.step("arrange", _padded_with_lowest), "other"),
    Fault("sort-indices-of-16-bits", "F12", ARGSORT + TOPK,
          "Indices are kept in 16 bits, so those of a row with over 65,536 elements wrap.",
          lambda f: f.x.shape[f["dim"]] > 1 << 16, m.step("indices", lambda places: places % (1 << 16)), "other"),
    Fault("sort-keys-through-float", "F28", ARG_MAX + SORT,
          "Wide integers are compared as float32, so those that differ only in their low bits count as ties.",
          lambda f: f.dtype in (INT32, INT64), m.step("keys", lambda keys: keys.astype(np.float32)), "other"),
    Fault("sort-stable-ignored", "F17", SORT,
          "A stable descending sort takes the unstable kernel.",
          lambda f: f["stable"] and f["descending"], m.step("arrange", _ties_the_other_way), "other"),
    Fault("sort-ties-first-first", None, ARGSORT + SORT + TOPK,
          "Ties keep their order also where nothing promises it.",
          lambda f: not f.call.args.get("stable"), m.step("arrange", _ties_the_other_way), legal=True),
]
# fmt: on
