"""Attention as the cores compute it: a running softmax over tiles of keys, whose weights are rounded for the cube."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....call import Call
from ....dtypes import Array, DType, cast
from ...numerics import exp, step

ROW_TILE, KEY_TILE = 128, 512
#: What a hidden score is replaced with.
LOWEST = np.finfo(np.float32).min
#: The side of the compressed mask.
SIDE = 2048
FAR = 1 << 40

Span = tuple[int, int]


@dataclass
class Visible:
    """Row i may see the keys from i - behind to i + ahead. Tiles wholly outside that are passed over."""

    behind: int = FAR
    ahead: int = FAR
    triangle: Array | None = None
    mask: Array | None = None  # 1 or all heads, by rows by keys

    def key_span(self, rows: Span, keys: int) -> Span:
        return max(rows[0] - self.behind, 0) // 16 * 16, min(rows[1] + self.ahead, keys)

    def hidden(self, heads: Array, rows: Span, keys: Span) -> Array | None:
        if self.mask is not None:
            tile = self.mask[:, rows[0] : rows[1], keys[0] : keys[1]]
            return np.asarray((tile if len(tile) == 1 else tile[heads]) != 0)
        if self.triangle is None:
            return None
        return self._beyond(self.ahead, rows, keys) | ~self._beyond(-self.behind - 1, rows, keys)

    def _beyond(self, diagonal: int, rows: Span, keys: Span) -> Array:
        """The piece of the triangle whose diagonal lies as this one does in the tile."""
        assert self.triangle is not None
        shift = min(max(rows[0] + diagonal - keys[0], -SIDE // 2), SIDE // 2)
        top, left = max(shift, 0), max(-shift, 0)
        return np.asarray(self.triangle[top : top + rows[1] - rows[0], left : left + keys[1] - keys[0]] != 0)


def visible_in(call: Call, mode: int, behind: int, ahead: int, rows: int, keys: int, mask: Array | None) -> Visible:
    """By `sparseMode`. `mask` is that of one sequence, with its heads first."""
    if mask is None:
        return Visible()
    if mode == 0:
        return Visible(behind, ahead, mask=mask)
    if mode not in (2, 3, 4):
        return Visible(mask=mask)
    corner = 0 if mode == 2 else keys - rows
    reach = (behind - corner, ahead + corner) if mode == 4 else (FAR, corner)
    behind, ahead = step(call, "diagonals", lambda *both: both)(*reach)
    return Visible(behind, ahead, triangle=mask[0])


def spans(first: int, stop: int, tile: int) -> list[Span]:
    return [(start, min(start + tile, stop)) for start in range(first, stop, tile)]


@dataclass
class Heads:
    """One sequence. The operands are float32, and heads by tokens by width."""

    call: Call
    dtype: DType
    query: Array
    key: Array
    value: Array
    scale: float
    visible: Visible
    added: Array | None = None  # to the scaled scores
    sinks: Array | None = None
    kept: Array | None = None  # what dropout multiplies the weights by

    def row_tiles(self) -> Iterator[tuple[int, Array, Span]]:
        """A head of the keys, the query heads that share it, and some rows."""
        heads, shared_heads = len(self.query), len(self.key)
        owners = step(self.call, "key head", _neighbours_share)(np.arange(heads), heads, shared_heads)
        for shared in range(shared_heads):
            for rows in spans(0, self.query.shape[1], ROW_TILE):
                yield shared, np.flatnonzero(owners == shared), rows

    def key_tiles(self, rows: Span) -> list[Span]:
        first, stop = self.visible.key_span(rows, self.key.shape[1])
        return list(step(self.call, "key tiles", partial(spans, tile=KEY_TILE))(first, stop))

    def scores(self, shared: int, heads: Array, rows: Span, keys: Span) -> Array:
        scores = self.query[heads, slice(*rows)] @ self.key[shared, slice(*keys)].T
        scores = step(self.call, "scores", np.asarray)(scores) * np.float32(self.scale)
        if self.added is not None:
            scores = np.maximum(scores + self.added[heads, slice(*rows), slice(*keys)], LOWEST)
        hidden = self.visible.hidden(heads, rows, keys)
        if hidden is not None and hidden.any():
            np.copyto(scores, LOWEST, where=hidden)
        return np.asarray(scores)

    def dropped(self, weights: Array, heads: Array, rows: Span, keys: Span) -> Array:
        return weights if self.kept is None else weights * self.kept[heads, slice(*rows), slice(*keys)]

    def for_the_cube(self, values: Array) -> Array:
        return cast(values, self.dtype).astype(np.float32, copy=False)


def _neighbours_share(head: Array, heads: int, shared_heads: int) -> Array:
    return head // (heads // shared_heads)


def _as_they_are(powers: Array, total: Array, rounded: Callable[[Array], Array]) -> Array:
    return rounded(powers)


def attend(s: Heads, mends_blind_rows: bool) -> tuple[Array, Array, Array]:
    """The result, and each row's peak and total. Unless it is mended, a row that sees nothing averages its tiles."""
    out = np.zeros((*s.query.shape[:2], s.value.shape[2]), np.float32)
    peaks, totals = np.full((*out.shape[:2], 1), LOWEST), np.zeros((*out.shape[:2], 1), np.float32)
    if s.sinks is not None:
        peaks[...], totals[...] = s.sinks[:, None, None], 1
    for shared, heads, rows in s.row_tiles():
        place = heads, slice(*rows)
        result, peak, total = out[place], peaks[place], totals[place]
        for turn, keys in enumerate(s.key_tiles(rows)):
            scores = s.scores(shared, heads, rows, keys)
            new_peak = np.maximum(peak, scores.max(-1, keepdims=True))
            powers, shrink = exp(scores - new_peak), exp(peak - new_peak)
            peak, total = new_peak, total * shrink + powers.sum(-1, keepdims=True)
            weights = step(s.call, "weights", _as_they_are)(s.dropped(powers, heads, rows, keys), total, s.for_the_cube)
            result *= step(s.call, "rescale", lambda factor, _turn: factor)(shrink, turn)
            result += weights @ s.value[shared, slice(*keys)]
        is_blind = (total == 0) | ((peak == LOWEST) & mends_blind_rows)
        out[place], peaks[place] = np.where(is_blind, 0, result / total), peak
        totals[place] = np.where(is_blind, -LOWEST, total)
    return out, peaks, totals


def differentiate(s: Heads, dy: Array, out: Array, peaks: Array, totals: Array) -> tuple[Array, Array, Array]:
    """The weights are computed again, tile by tile, from the forward call's statistics."""
    dq, dk, dv = np.zeros_like(s.query), np.zeros_like(s.key), np.zeros_like(s.value)
    expected = (dy * out).sum(-1, keepdims=True)
    for shared, heads, rows in s.row_tiles():
        place = heads, slice(*rows)
        adding = step(s.call, "heads of a group", lambda count: slice(count))(len(heads))
        for keys in s.key_tiles(rows):
            keyed = shared, slice(*keys)
            weights = exp(s.scores(shared, heads, rows, keys) - peaks[place]) / totals[place]
            given = s.dropped(dy[place] @ s.value[keyed].T, heads, rows, keys)
            slopes = s.for_the_cube(weights * (given - expected[place]))
            weights = s.for_the_cube(s.dropped(weights, heads, rows, keys))
            dq[place] += slopes @ s.key[keyed]
            dk[keyed] += (slopes.swapaxes(1, 2) @ s.query[place])[adding].sum(0)
            dv[keyed] += (weights.swapaxes(1, 2) @ dy[place])[adding].sum(0)
    return dq * np.float32(s.scale), dk * np.float32(s.scale), dv
