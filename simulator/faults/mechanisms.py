"""The general ways of going wrong, from which faults of any operator are built."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arguments import Scalar, Tensor, dense_strides
from ..call import Call
from ..dtypes import BOOL, Array, DType, bits, cast
from ..errors import VECTOR_CORE_EXCEPTION, Crash, Failure
from ..kernels.numerics import LANES
from ..tiling import Tile, Work
from .model import Effect, members

JUNK = 0x6B


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def junk(values: Array) -> Array:
    return np.full(values.nbytes, JUNK, np.uint8).view(values.dtype)


def indices(tile: Tile) -> Array:
    return np.arange(tile.start, tile.stop)


def column(work: Work, tile: Tile) -> Array:
    return indices(tile) % work.out.shape[-1]


def operand(call: Call, name: str, work: Work, tile: Tile) -> Array:
    """The elements of an elementwise input that belong to a tile. Of a list, those of the member being computed."""
    tensor = members(call.args[name])[work.index]
    return np.broadcast_to(tensor.array, work.out.shape).flat[tile.start : tile.stop]


def chance(call: Call, work: Work) -> random.Random:
    """Differs from one launch of a call to the next, and is the same in every run."""
    return random.Random(f"{call.launches} {work.size}")


# Statuses and crashes


def _raises(error: type[Failure | Crash], *arguments: Any) -> Callable[[Call], None]:
    def hook(_call: Call) -> None:
        raise error(*arguments)

    return hook


def refuse(status: int, *, early: bool = False) -> Effect:
    """Phase 1 fails: once validation has passed, or before it if `early`."""
    hook = _raises(Failure, status, "the call cannot be served")
    return Effect(prepare=hook) if early else Effect(planned=hook)


def fail_launch(status: int) -> Effect:
    return Effect(planned=lambda call: setattr(call, "launch_status", status))


def device_exception(status: int = VECTOR_CORE_EXCEPTION) -> Effect:
    return Effect(before=_raises(Failure, status, "a core raised an exception"))


def crash(action: str, *, in_phase_one: bool = False) -> Effect:
    """The caller's process meets a segfault, an abort or a hang: while it waits for the stream, by default."""
    hook = _raises(Crash, action, f"simulated {action}")
    return Effect(prepare=hook) if in_phase_one else Effect(before=hook)


# What is stored


def unwritten(where: Callable[[Work], tuple[int, int]]) -> Effect:
    """A range of each output is left as it was."""

    def split(_call: Call, work: Work, tiles: list[Tile]) -> list[Tile]:
        start, stop = where(work)
        if start >= stop:
            return tiles
        before = [tile._replace(stop=min(tile.stop, start)) for tile in tiles if tile.start < start]
        return before + [tile._replace(start=max(tile.start, stop)) for tile in tiles if tile.stop > stop]

    return Effect(split=split)


def unwritten_tail(length: Callable[[Work], int]) -> Effect:
    return unwritten(lambda work: (work.size - length(work), work.size))


def nothing_written(when: Callable[[Call, Work], object] = lambda _call, _work: True) -> Effect:
    return Effect(split=lambda call, work, tiles: [] if when(call, work) else tiles)


def each_tile(change: Callable[[Work, Tile], Tile]) -> Effect:
    """Every tile gets other limits, and is dropped if nothing is left of it."""

    def split(_call: Call, work: Work, tiles: list[Tile]) -> list[Tile]:
        return [changed for tile in tiles if (changed := change(work, tile)).size > 0]

    return Effect(split=split)


def wrong_where(where: Callable[[Call, Work, Tile], Any], wrong: Callable[[Array], Any] = junk) -> Effect:
    """The elements of a tile for which `where` holds are replaced: by junk, or by a function of their right values."""

    def result(call: Call, work: Work, tile: Tile, values: Array) -> Array:
        chosen = np.broadcast_to(where(call, work, tile), values.shape)
        values[chosen] = wrong(values[chosen])
        return values

    return Effect(result=result)


def results(change: Callable[[Array], Any]) -> Effect:
    return Effect(result=lambda _call, work, _tile, values: cast(change(values), work.out.dtype))


def rounded_through(dtype: DType) -> Effect:
    return results(lambda values: cast(values, dtype))


def bools_added_as_int8() -> Effect:
    """True and true give 2: as the byte of a bool output, and as the value of any other."""

    def result(call: Call, work: Work, tile: Tile, values: Array) -> Array:
        other = call.args["other"]
        addend = other.to(BOOL) if isinstance(other, Scalar) else operand(call, "other", work, tile)
        both = operand(call, call.tensors[0].name, work, tile) & addend & call.args["alpha"].to(BOOL)
        stored = bits(values) if work.out.dtype is BOOL else values
        stored[both] = 2
        return values

    return Effect(result=result)


def only_first_members(count: int, waives: str) -> Effect:
    """A list that is too long is accepted, and the rest of it is not written."""
    return Effect(waives=waives, split=nothing_written(lambda _call, work: work.index >= count).split)


def computed_as(formula: Callable[..., Any], *names: str) -> Effect:
    """An elementwise operator uses another formula on these inputs."""

    def result(call: Call, work: Work, tile: Tile, _values: Array) -> Array:
        return cast(formula(*(operand(call, name, work, tile) for name in names)), work.out.dtype)

    return Effect(result=result)


def taken_from(source: Callable[[Work, Tile], Array]) -> Effect:
    """Each element of a tile gets the right value of another one, whose index `source` gives."""

    def result(_call: Call, work: Work, tile: Tile, _values: Array) -> Array:
        index = np.clip(source(work, tile), 0, work.size - 1)
        first = int(index.min())
        return work.compute(first, int(index.max()) + 1)[index - first]

    return Effect(result=result)


def tile_read_from(start: Callable[[Work, Tile], int]) -> Effect:
    """A tile is computed as if it began elsewhere."""

    def result(_call: Call, work: Work, tile: Tile, values: Array) -> Array:
        first = min(max(start(work, tile), 0), work.size - tile.size)
        return values if first == tile.start else work.compute(first, first + tile.size)

    return Effect(result=result)


def stale_block(eligible: Callable[[Tile], object]) -> Effect:
    """At each launch one block, of an eligible tile, still holds what the tile before it had there."""

    def stored(call: Call, work: Work) -> None:
        tiles, draw = work.tiles(), chance(call, work)
        pairs = [(earlier, tile) for earlier, tile in itertools.pairwise(tiles) if eligible(tile)]
        if pairs:
            earlier, tile = draw.choice(pairs)
            first = draw.randrange(0, min(earlier.size, tile.size), work.block)
            count = min(work.block, tile.size - first, earlier.size - first)
            work.store(tile.start + first, work.stored(earlier.start + first, earlier.start + first + count))

    return Effect(stored=stored)


def scribble(where: Callable[[Tensor], tuple[int, int]]) -> Effect:
    """Junk goes to a range of bytes, counted from the start of each output's storage."""

    def stored(_call: Call, work: Work) -> None:
        first, stop = where(work.out)
        if first < stop:
            work.out.memory(first, stop)[:] = JUNK

    return Effect(stored=stored)


def store_rounded_up(unit: int) -> Effect:
    """The last store of a dense output is a whole `unit` of bytes."""

    def where(out: Tensor) -> tuple[int, int]:
        start = out.offset * out.dtype.size
        return (start + out.nbytes, start + round_up(out.nbytes, unit)) if out.dense else (0, 0)

    return scribble(where)


def workspace_overrun(count: int) -> Effect:
    def after(call: Call) -> None:
        if call.workspace:
            call.workspace.bytes(call.workspace_size, call.workspace_size + count)[:] = JUNK

    return Effect(after=after)


# Arithmetic


def step(name: str, replacement: Callable[..., Any]) -> Effect:
    return Effect(steps={name: replacement})


def add_in_turn(rows: Array, dtype: Any) -> Array:
    """Each lane has one accumulator for the whole row."""
    padding = np.zeros((*rows.shape[:-1], -rows.shape[-1] % LANES), dtype)
    lanes = np.concatenate([rows.astype(dtype), padding], -1).reshape(*rows.shape[:-1], -1, LANES)
    return np.cumsum(lanes, -2, dtype)[..., -1, :].astype(rows.dtype).sum(-1)


def cut(values: Array, bits: int) -> Array:
    """Clear the low bits of finite float32."""
    cut = (np.array(values, np.float32).view(np.uint32) >> np.uint32(bits) << np.uint32(bits)).view(np.float32)
    return np.where(np.isfinite(values), cut, values)


# What the kernel is told, and what it loads


def described_as(name: str, change: Callable[[Tensor], dict[str, Any]]) -> Effect:
    """Once the call is validated, the kernel gets other strides, or another shape or offset, for an argument."""

    def planned(call: Call) -> None:
        for tensor in members(call.args[name]):
            vars(tensor).update(change(tensor))

    return Effect(planned=planned)


def as_dense(name: str) -> Effect:
    return described_as(name, lambda tensor: {"strides": dense_strides(tensor.shape)})


def loaded(name: str, change: Callable[[Array], Array]) -> Effect:
    return Effect(load=lambda call, tensor, values: change(values) if tensor in members(call.args[name]) else values)


def at_rounded_pitch(values: Array) -> Array:
    """Rows as they come back when stored widened to whole blocks, and read at their true length."""
    width = values.shape[-1]
    widened = np.zeros((values.size // width, round_up(width * values.itemsize, 32) // values.itemsize), values.dtype)
    widened[:, :width] = values.reshape(-1, width)
    return widened.reshape(-1)[: values.size].reshape(values.shape)


def argument(name: str, change: Callable[[Any], Any]) -> Effect:
    """An argument is replaced before validation."""
    return Effect(prepare=lambda call: call.args.update({name: change(call.args[name])}))


def scalars(name: str, change: Callable[[Scalar], Any]) -> Effect:
    """A scalar, or each of a list, gets another value of its own dtype."""

    def one(scalar: Scalar | None) -> Scalar | None:
        return scalar and Scalar(scalar.dtype.code, cast(change(scalar), scalar.dtype).tobytes())

    return argument(name, lambda given: [one(each) for each in given] if isinstance(given, list) else one(given))


def scalars_through(name: str, dtype: DType) -> Effect:
    return scalars(name, lambda scalar: scalar.to(dtype))


def cached_without(name: str, keep: Callable[[Any], object] = lambda _data: None) -> Effect:
    """The executor cache leaves an argument out of its key, but for what `keep` takes from its JSON."""
    return Effect(cache_key=lambda data: repr(data | {name: keep(data[name])}))
