"""The paged cache of keys and values. Each core writes a share of the tokens, and reading goes block by block."""

from __future__ import annotations

import math

import numpy as np

from ...arguments import Tensor
from ...call import Call
from ...dtypes import FLOAT8_E8M0, FLOAT32, FP8, HALVES, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, Array, bits
from ...errors import INNER_NULL, NO_KERNEL, NULL_ARGUMENT, VECTOR_CORE_EXCEPTION, Failure
from ...hardware import BLOCK
from ...registry import Kernel, operator
from ..numerics import step

_PRODUCTS = ("950", "A3", "A2")
_ON_THE_950 = HALVES | FP8 - {FLOAT8_E8M0} | {FLOAT32, INT8, UINT8, INT16, UINT16, INT32, UINT32}


def _require_cached_dtype(call: Call, tokens: Tensor, cache: Tensor) -> None:
    call.require_dtype(tokens, _ON_THE_950 if call.product == "950" else HALVES | {INT8})
    call.require_dtype(cache, {tokens.dtype})


def _check_blocks(blocks: Array, cache: Array) -> None:
    if ((blocks < 0) | (blocks >= len(cache))).any():
        raise Failure(VECTOR_CORE_EXCEPTION, "vector core exception: a block is outside the cache")


def _check_cache(call: Call, tokens: Tensor, cache: Tensor, place_axis: int, is_nz: bool) -> None:
    def tile(holds: object, rule: str) -> None:
        call.require(holds, f"{cache.name} {rule}", INNER_NULL)

    tile(tokens.rank == 3 and cache.rank in ((4, 5) if is_nz else (4,)), "or its tokens have the wrong rank")
    count, heads, size = tokens.shape
    blocks, *token = cache.shape
    tile(blocks * token.pop(place_axis - 1 if place_axis > 0 else place_axis) >= count, "has too few slots")
    if is_nz:
        unit = BLOCK // tokens.dtype.size
        is_cut_right = token in ([heads * size // unit, unit], [heads, size // unit, unit])
        tile(size % unit == 0 and is_cut_right, "must hold each token in strips of 32 bytes")
    else:
        tile(token == [heads, size], "must have the heads of its tokens")


@operator(
    "aclnnScatterPaKvCache(const aclTensor* key, aclTensor* keyCacheRef, const aclTensor* slotMapping,"
    " const aclTensor* value?, aclTensor* valueCacheRef?, const aclTensor* compressLensOptional,"
    " const aclTensor* compressSeqOffsetOptional, const aclTensor* seqLensOptional, char* cacheModeOptional,"
    " char* scatterModeOptional, const aclIntArray* stridesOptional, const aclIntArray* offsetsOptional)",
    products=_PRODUCTS,
    library="nn",
)
def scatter_pa_kv_cache(
    call: Call,
    key: Tensor,
    key_cache: Tensor,
    slots: Tensor,
    value: Tensor | None,
    value_cache: Tensor | None,
    *_others: object,
) -> Kernel:
    cache_mode, scatter_mode = call.args["cacheModeOptional"] or "Norm", call.args["scatterModeOptional"] or "None"
    is_nz = cache_mode == "PA_NZ"
    call.require(value_cache or not value, "valueCacheRef is null", NULL_ARGUMENT)
    pairs = [(key, key_cache), *([(value, value_cache)] if value and value_cache else [])]
    for tokens, cache in pairs:
        _require_cached_dtype(call, tokens, cache)
        call.require(is_nz or tokens.dtype is key.dtype, "key and value must have one dtype")
    call.require_dtype(slots, {INT32, INT64})
    call.require(key.rank in (3, 4) and pairs[-1][0].rank in (0, 3, 4), "key and value must have rank 3 or 4")
    if not key.size:
        return None
    call.require(is_nz or cache_mode == "Norm", "the cache mode is unknown", INNER_NULL)
    call.require(scatter_mode in ("None", "NHSD"), f"the simulator has no kernel for {scatter_mode}", NO_KERNEL)
    pairs = [(tokens, cache) for tokens, cache in pairs if tokens.rank]
    place_axis = -2 if is_nz or scatter_mode == "NHSD" else 1
    for tokens, cache in pairs:
        _check_cache(call, tokens, cache, place_axis, is_nz)
        is_alike = (cache.shape[0], cache.shape[place_axis]) == (key_cache.shape[0], key_cache.shape[place_axis])
        call.require(is_alike and tokens.shape[:2] == key.shape[:2], "the values must be as the keys", INNER_NULL)
    call.require(slots.rank == 1, "slotMapping must have rank 1", INNER_NULL)

    def kernel() -> None:
        places, share = call.load(slots), -(-key.shape[0] // call.chip.cores)
        for tokens, cache in pairs:
            source, target = bits(call.load(tokens)), np.moveaxis(bits(cache.array), place_axis, 1)
            for first in step(call, "cores", range)(0, len(source), share):
                own = places[first : first + share]
                kept = np.flatnonzero(own >= 0)
                blocks, rows = np.divmod(own[kept], target.shape[1])
                _check_blocks(blocks, target)
                target[blocks, rows] = source[first + kept].reshape(len(kept), *target.shape[2:])

    return kernel


@operator(
    "aclnnGatherPaKvCache(const aclTensor* keyCache, const aclTensor* valueCache, const aclTensor* blockTables,"
    " const aclTensor* seqLens, aclTensor* keyRef, aclTensor* valueRef, const aclTensor* seqOffsetOptional,"
    " char* cacheMode?, bool isSeqLensCumsum)",
    products=_PRODUCTS,
    library="nn",
)
def gather_pa_kv_cache(
    call: Call,
    key_cache: Tensor,
    value_cache: Tensor,
    table: Tensor,
    lengths: Tensor,
    key: Tensor,
    value: Tensor,
    offsets: Tensor | None,
    cache_mode: str | None,
    is_cumulative: bool,
) -> Kernel:
    pairs, is_nz = ((key, key_cache), (value, value_cache)), cache_mode == "PA_NZ"
    for tokens, cache in pairs:
        _require_cached_dtype(call, tokens, cache)
        call.require(cache.rank == 4 and tokens.rank == (2 if is_nz else 3), "a cache or its output has the wrong rank")
    call.require_dtype(table, {INT32, INT64} if call.product == "950" else {INT32})
    for tensor in (lengths, offsets or lengths):
        call.require_dtype(tensor, {table.dtype})
    call.require(table.rank == 2 and lengths.rank == 1, "blockTables must have rank 2, and seqLens rank 1")
    call.require(cache_mode in (None, "", "Norm", "PA_NZ"), "the cache mode is unknown", INNER_NULL)
    if not key.size or not value.size:
        return None
    block_size = key_cache.shape[2 if is_nz else 1]
    call.require(table.size and block_size, "the table and the blocks must not be empty", INNER_NULL)

    def kernel() -> None:
        counts = np.diff(call.load(lengths)) if is_cumulative else call.load(lengths)
        skipped = call.load(offsets) // block_size if offsets else np.zeros(len(counts), int)
        start = 0
        for row, count, first in zip(call.load(table), counts.tolist(), skipped.tolist(), strict=True):
            blocks = row[first : first + step(call, "blocks", math.ceil)(count / block_size)]
            for tokens, cache in pairs:
                source = bits(call.load(cache))
                _check_blocks(blocks, source)
                read = source[blocks].swapaxes(1, 2) if is_nz else source[blocks]
                read = read.reshape(-1, *tokens.shape[1:])[:count]
                bits(tokens.array)[start : start + len(read)] = read
            start += count

    return kernel
