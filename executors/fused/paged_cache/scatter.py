"""Writing each token to its slot."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ... import (
    BEFORE_THE_950,
    BLOCK_BYTES,
    INT32,
    INT64,
    Call,
    Indices,
    Mode,
    Rule,
    Shape,
    Tensor,
    Unspecified,
    any_status,
    define,
    free,
)
from .shared import any_view, as_tokens, is_expanded

_PADDING = -1  # the slot of a token that is not to be written
_COMPRESSION = ("compressLensOptional", "compressSeqOffsetOptional", "seqLensOptional")
_TOKENS = ("key", "value", "slotMapping")
_CACHES = ("keyCacheRef", "valueCacheRef")
_PLAIN_SCATTER = (None, "None")


def _by_slot(cache: torch.Tensor, cache_mode: str | None) -> torch.Tensor:
    """A view whose first dimensions are the block and the place in it. PA_NZ keeps 32 bytes of each token together."""
    return cache.movedim(-2, 1) if cache_mode == "PA_NZ" else cache


def _write(tokens: torch.Tensor, cache: torch.Tensor, slots: torch.Tensor, cache_mode: str | None) -> torch.Tensor:
    places, is_written = _by_slot(cache, cache_mode), slots != _PADDING
    slots, block_size = slots[is_written].long(), places.shape[1]
    places[slots // block_size, slots % block_size] = tokens[is_written].reshape(len(slots), *places.shape[2:])
    return cache


def _scatter(key: Any, key_cache: Any, slots: Any, value: Any, value_cache: Any, *others: Any) -> tuple[Any, Any]:
    cache_mode = others[len(_COMPRESSION)]
    return _write(key, key_cache.clone(), slots, cache_mode), _write(value, value_cache.clone(), slots, cache_mode)


def _contested(c: Call, key: Any, key_cache: Any, slots: Any, value: Any, value_cache: Any, *others: Any) -> Any:
    """The slots that several tokens are written to."""
    _, places, counts = slots.unique(return_inverse=True, return_counts=True)
    shared = torch.where(counts[places] > 1, slots, _PADDING)
    return tuple(
        _write(torch.ones_like(tokens, dtype=torch.bool), torch.zeros(cache.shape).bool(), shared, c.cacheModeOptional)
        for tokens, cache in ((key, key_cache), (value, value_cache))
    )


def _scatter_call(key: Any, key_cache: Any, slots: Any, value: Any, value_cache: Any, *others: Any) -> None:
    lengths, offsets, sequences, cache_mode, scatter_mode, *_ = others
    if scatter_mode not in _PLAIN_SCATTER or value is None:
        raise NotImplementedError("this way to scatter is not supported by torch")
    if key.device.type == "npu":
        compression = {"compress_lens": lengths, "compress_seq_offsets": offsets, "seq_lens": sequences}
        torch.ops.npu.npu_scatter_pa_kv_cache(
            key, value, key_cache, value_cache, slots, cache_mode=cache_mode or "Norm", **compression
        )
    else:
        _write(key, key_cache, slots, cache_mode)
        _write(value, value_cache, slots, cache_mode)


def _slot_count(c: Call) -> int:
    """With compression, each head has slots of its own."""
    slot = c.key.shape[-1:] if c.compressLensOptional else c.key.shape[1:]
    return c.keyCacheRef.size // max(math.prod(slot), 1)


def _has_values(c: Call) -> bool:
    return c.value is not None and c.value.rank > 0


_SCATTER_MODES = [
    Mode("cacheModeOptional", (None, "Norm", "PA_NZ")),
    Mode("scatterModeOptional", _PLAIN_SCATTER),
    Mode("values", (True,), of=_has_values),
    *map(Mode, _COMPRESSION),
]


def _if_plain(broken: Callable[[Call], Any]) -> Callable[[Call], Any]:
    """The other modes have shapes of their own."""
    return lambda c: all(mode.setting(c) in mode.judged for mode in _SCATTER_MODES) and broken(c)


def _pairs(c: Call) -> list[tuple[Tensor, Tensor]]:
    return [(c.key, c.keyCacheRef), (c.value, c.valueCacheRef)]


def _misfits_caches(c: Call) -> bool:
    if c.keyCacheRef.rank < 4:
        return True
    is_nz = c.cacheModeOptional == "PA_NZ"
    blocks, block_size = c.keyCacheRef.shape[0], c.keyCacheRef.shape[-2 if is_nz else 1]
    for tokens, cache in _pairs(c):
        _, heads, size = tokens.shape
        due: list[Shape] = [(blocks, block_size, heads, size)]
        if is_nz:
            unit = BLOCK_BYTES // tokens.dtype.itemsize
            strips = [(heads * size // unit,), (heads, size // unit)] if size % unit == 0 else []
            due = [(blocks, *strip, block_size, unit) for strip in strips]
        if cache.shape not in due:
            return True
    return False


def _scatter_dtypes_differ(c: Call) -> bool:
    """In PA_NZ, int8 keys may go with wider values."""
    groups = [("key", "keyCacheRef"), ("value", "valueCacheRef"), ("slotMapping", *_COMPRESSION)]
    groups += [] if c.cacheModeOptional == "PA_NZ" else [("key", "value")]
    return any(len(set(c.dtypes(*names))) > 1 for names in groups)


def _has_wide_slots_in_norm(c: Call) -> bool:
    return c.slotMapping.dtype is INT64 and c.cacheModeOptional != "PA_NZ"


def _scatter_form(shape: Shape, block_size: int, narrower: int = 1, unit: int = 0, flat: bool = True) -> dict[str, Any]:
    """With a `unit`, the caches are in PA_NZ, which suits only the dtypes that have so many elements in 32 bytes."""
    tokens, heads, size = as_tokens(shape)
    block_size = free(block_size, 1, 256)
    blocks = -(-tokens // block_size) + free(2, 0, 8)
    sizes = {"key": size, "value": -(-size // narrower)}
    arguments: dict[str, Any] = dict.fromkeys(_COMPRESSION)
    for name, own in sizes.items():
        cache: Shape = (blocks, block_size, heads, own)
        if unit:
            own += -own % unit
            strips = (heads * own // unit,) if flat else (heads, own // unit)
            cache = (blocks, *strips, block_size, unit)
        arguments |= {name: (tokens, heads, own), f"{name}CacheRef": cache}
    modes = {"cacheModeOptional": "PA_NZ" if unit else "Norm", "scatterModeOptional": "None"}
    return arguments | modes | {"slotMapping": (tokens,), "stridesOptional": [1, 1], "offsetsOptional": [0, 0]}


define(
    "aclnnScatterPaKvCache(const aclTensor* key, aclTensor* keyCacheRef, const aclTensor* slotMapping,"
    " const aclTensor* value, aclTensor* valueCacheRef, const aclTensor* compressLensOptional,"
    " const aclTensor* compressSeqOffsetOptional, const aclTensor* seqLensOptional, char* cacheModeOptional,"
    " char* scatterModeOptional, const aclIntArray* stridesOptional, const aclIntArray* offsetsOptional)",
    golden=_scatter,
    torch_call=_scatter_call,
    precision="moves",
    ranks=(3, 5),
    optional=(
        *("value", "valueCacheRef", *_COMPRESSION),
        *("cacheModeOptional", "scatterModeOptional", "stridesOptional", "offsetsOptional"),
    ),
    fixed=dict.fromkeys(("slotMapping", *_COMPRESSION), (INT32, INT64)),
    shape=lambda c: (c.keyCacheRef.shape, c.valueCacheRef.shape if c.valueCacheRef else ()),
    modes=_SCATTER_MODES,
    unspecified=[Unspecified(_contested)],
    deterministic=False,  # which token wins a contested slot may vary. Both launches must meet the golden elsewhere
    lenient=lambda c: any(tensor.size == 0 for tensor in c.members("key", "keyCacheRef", "value", "valueCacheRef")),
    rules=[
        *any_status("rank"),
        Rule("same dtype", _scatter_dtypes_differ, status=None),
        Rule("values as wide", lambda c: _has_values(c) and c.value.dtype.bits < c.key.dtype.bits, "disputed"),
        Rule("a cache for the values", lambda c: c.value is not None and c.valueCacheRef is None, status=None),
        # The page refuses null, and the source then writes only the keys.
        Rule("value is given", lambda c: c.value is None, "unsettled"),
        Rule("tokens of heads", _if_plain(lambda c: (c.key.rank, c.value.rank) != (3, 3)), status=None),
        Rule("values as keys", _if_plain(lambda c: c.key.shape[:2] != c.value.shape[:2]), status=None),
        Rule("caches fit", _if_plain(_misfits_caches), status=None),
        Rule("a slot for each token", _if_plain(lambda c: c.slotMapping.shape != c.key.shape[:1]), "unsettled"),
        Rule("room for the tokens", _if_plain(lambda c: c.key.shape[0] > _slot_count(c)), "unsettled"),
        Rule("some elements", lambda c: any(tensor.size == 0 for tensor in c.members("key", "value")), "unsettled"),
        Rule("separate slots", lambda c: any(map(is_expanded, c.members(*_CACHES))), "unsettled"),
        # The entry point of these releases is generated, and its second phase refuses any view.
        Rule("contiguous tensors", partial(any_view, (*_TOKENS, *_CACHES, *_COMPRESSION)), "disputed", until=(9, 1)),
        Rule("caches of rank 4", lambda c: c.keyCacheRef.rank == 5, "disputed", until=(9, 0)),
        # The page lists int64, and this kernel reads its bytes as int32.
        Rule("int32 slots", _has_wide_slots_in_norm, "outside", on=BEFORE_THE_950, until=(8, 5)),
    ],
    data={"slotMapping": lambda c: Indices(_slot_count(c), ignore=_PADDING)},
    usual_data={"slotMapping": lambda c: Indices(_slot_count(c), unique=not is_expanded(c.slotMapping))},
    forms={
        "plain": partial(_scatter_form, block_size=16),
        "narrower-values": partial(_scatter_form, block_size=5, narrower=2),
        "nz": partial(_scatter_form, block_size=16, unit=16),
        "nz.by-head": partial(_scatter_form, block_size=32, narrower=2, unit=16, flat=False),
        "nz.bytes": partial(_scatter_form, block_size=16, unit=32),
    },
)
