"""Reading sequences back through a table of their blocks."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from ... import (
    BEFORE_THE_950,
    BLOCK_BYTES,
    INT32,
    INT64,
    Call,
    Computed,
    Indices,
    Mode,
    Rule,
    Shape,
    Tensor,
    Uniform,
    any_status,
    define,
    free,
)
from .shared import any_view, as_tokens, is_expanded

_LARGEST_TOKEN = 148 << 10
_OUTPUTS, _STEERING = ("keyRef", "valueRef"), ("blockTables", "seqLens", "seqOffsetOptional")


def _lengths(stated: torch.Tensor, is_cumulative: bool) -> torch.Tensor:
    numbers = stated.real.long()  # a call that is to be refused may have any dtype
    return numbers.diff() if is_cumulative else numbers


def _read(cache: Any, table: Any, stated: Any, tokens: Any, offsets: Any, is_cumulative: bool) -> torch.Tensor:
    """An offset passes over whole blocks. Tokens behind the last sequence stay as they are."""
    lengths, block_size = _lengths(stated, is_cumulative), cache.shape[1]
    sequences = torch.repeat_interleave(lengths)
    positions = torch.arange(len(sequences)) - (lengths.cumsum(0) - lengths)[sequences]
    columns = positions // block_size
    if offsets is not None:
        columns += offsets[sequences] // block_size
    tokens[: len(sequences)] = cache[table[sequences, columns].long(), positions % block_size]
    return tokens


def _gather(key_cache: Any, value_cache: Any, table: Any, lengths: Any, key: Any, value: Any, *others: Any) -> Any:
    offsets, _, is_cumulative = others
    pairs = ((key_cache, key), (value_cache, value))
    return tuple(_read(cache, table, lengths, tokens.clone(), offsets, is_cumulative) for cache, tokens in pairs)


def _gather_call(
    key_cache: Any, value_cache: Any, table: Any, lengths: Any, key: Any, value: Any, *others: Any
) -> None:
    offsets, cache_mode, is_cumulative = others
    if cache_mode not in (None, "Norm"):
        raise NotImplementedError("torch takes the cache mode from the format, so this one is not supported")
    if key.device.type == "npu":
        torch.ops.npu.npu_gather_pa_kv_cache(
            key_cache, value_cache, table, lengths, key, value, seq_offset=offsets, is_seq_lens_cumsum=is_cumulative
        )
    else:
        _read(key_cache, table, lengths, key, offsets, is_cumulative)
        _read(value_cache, table, lengths, value, offsets, is_cumulative)


def _block_size(c: Call) -> int:
    return c.keyCache.shape[2 if c.cacheMode == "PA_NZ" else 1]


def _capacity(c: Call) -> int:
    """The most tokens that a row of the table can name."""
    return c.blockTables.shape[1] * _block_size(c)


def _flaw_in_lengths(c: Call, inputs: Mapping[str, torch.Tensor]) -> str | None:
    lengths = _lengths(inputs["seqLens"], c.isSeqLensCumsum)
    offsets = inputs.get("seqOffsetOptional", torch.zeros_like(lengths))
    if c.isSeqLensCumsum and inputs["seqLens"][0] != 0:
        return "is cumulative, and must start with 0"
    if (lengths < 0).any() or (offsets < 0).any():
        return "and the offsets must not be negative"
    if lengths.sum() > c.keyRef.shape[0]:
        return f"asks for {int(lengths.sum()):,} tokens, and keyRef has room for {c.keyRef.shape[0]:,}"
    if (lengths + offsets // _block_size(c) * _block_size(c) > _capacity(c)).any():
        return f"reaches past the {_capacity(c):,} tokens that a row of blockTables names"
    return None


def _sequence_lengths(c: Call) -> Computed:
    """Unequal ones that fill the outputs."""

    def lengths(drawn: torch.Tensor) -> torch.Tensor:
        tokens, batch = c.keyRef.shape[0], len(drawn)
        leeway = min(tokens // batch, _capacity(c) - math.ceil(tokens / batch))
        inner = torch.arange(1, batch) * tokens // batch + drawn[1:] % (leeway + 1)
        ends = torch.cat((torch.tensor([0]), inner, torch.tensor([tokens])))
        return ends if c.isSeqLensCumsum else ends.diff()

    return Computed(lengths, Tensor(INT64, c.blockTables.shape[:1], Uniform(0, 1 << 20)), flaw=_flaw_in_lengths)


def _sequence_offsets(c: Call) -> Computed:
    def offsets(stated: torch.Tensor, drawn: torch.Tensor) -> torch.Tensor:
        spare_blocks = (_capacity(c) - _lengths(stated, c.isSeqLensCumsum)).clamp(min=0) // _block_size(c)
        return drawn % (spare_blocks + 1) * _block_size(c)

    return Computed(offsets, "seqLens", Tensor(INT64, c.blockTables.shape[:1], Uniform(1, 1 << 20)))


def _misfits_outputs(c: Call) -> bool:
    if c.keyCache.rank != 4 or c.keyCache.shape[0] != c.valueCache.shape[0]:
        return True
    if c.cacheMode == "PA_NZ":
        return c.keyRef.shape[0] != c.valueRef.shape[0]
    due = [(c.keyRef.shape[0], *cache.shape[2:]) for cache in (c.keyCache, c.valueCache)]
    return c.keyCache.shape[:3] != c.valueCache.shape[:3] or [c.keyRef.shape, c.valueRef.shape] != due


def _misfits_table(c: Call) -> bool:
    if c.blockTables.rank != 2:
        return True
    batch = c.blockTables.shape[0]
    has_lengths = c.seqLens.shape == (batch + 1 if c.isSeqLensCumsum else batch,)
    has_offsets = c.seqOffsetOptional is None or c.seqOffsetOptional.shape == (batch,)
    return not (has_lengths and has_offsets) or c.keyRef.shape[0] > batch * _capacity(c)


def _token_bytes(c: Call) -> list[int]:
    return [math.prod(tokens.shape[1:]) * tokens.dtype.itemsize for tokens in (c.keyRef, c.valueRef)]


def _gather_form(shape: Shape, batch: int, block_size: int, offsets: bool = False, cumulative: bool = False) -> Any:
    """A token has whole blocks of 32 bytes, as A2 and A3 need. The values have half of the keys' size, or so."""
    tokens, heads, size = as_tokens(shape)
    batch, block_size = free(batch, 1, 64), free(block_size, 1, 256)
    sizes = [own + -own % (BLOCK_BYTES // math.gcd(heads, BLOCK_BYTES)) for own in (size, -(-size // 2))]
    columns = 2 * math.ceil(tokens / (batch * block_size)) + 2
    blocks = -(-tokens // block_size) + 3
    return {
        "keyCache": (blocks, block_size, heads, sizes[0]),
        "valueCache": (blocks, block_size, heads, sizes[1]),
        "blockTables": (batch, columns),
        "seqLens": (batch + 1 if cumulative else batch,),
        "keyRef": (tokens, heads, sizes[0]),
        "valueRef": (tokens, heads, sizes[1]),
        "seqOffsetOptional": (batch,) if offsets else None,
        "cacheMode": "Norm",
        "isSeqLensCumsum": cumulative,
    }


define(
    "aclnnGatherPaKvCache(const aclTensor* keyCache, const aclTensor* valueCache, const aclTensor* blockTables,"
    " const aclTensor* seqLens, aclTensor* keyRef, aclTensor* valueRef, const aclTensor* seqOffsetOptional,"
    " char* cacheMode, bool isSeqLensCumsum)",
    golden=_gather,
    torch_call=_gather_call,
    precision="moves",
    ranks=(4, 4),
    optional=("seqOffsetOptional", "cacheMode"),
    fixed=dict.fromkeys(_STEERING, (INT32, INT64)),
    shape=lambda c: (c.keyRef.shape, c.valueRef.shape),
    modes=[Mode("cacheMode", (None, "Norm"))],
    lenient=lambda c: c.keyRef.size == 0 or c.valueRef.size == 0,
    rules=[
        # Tiling on A2 and A3 compares no shapes, and takes the size of every element from the keys.
        *any_status("dtype"),
        Rule("rank", outcome="unsettled"),
        Rule("same dtype", outcome="unsettled"),
        Rule("outputs fit", _misfits_outputs, "unsettled"),
        Rule("table fits", _misfits_table, "unsettled"),
        Rule(
            "some elements", lambda c: 0 in (t.size for t in c.members("keyCache", *_OUTPUTS, *_STEERING)), "unsettled"
        ),
        Rule("separate elements", lambda c: any(map(is_expanded, c.members(*_OUTPUTS, *_STEERING[1:]))), "unsettled"),
        Rule("cacheMode is given", lambda c: c.cacheMode is None, "disputed"),
        Rule("one integer dtype", lambda c: len(set(c.dtypes(*_STEERING))) > 1, "unsettled"),
        Rule("int32 table", lambda c: INT64 in c.dtypes(*_STEERING), "disputed", on=BEFORE_THE_950),
        # The page has no such limit, but this kernel drops what follows the last whole block of each copy.
        Rule("whole blocks", lambda c: math.gcd(*_token_bytes(c)) % BLOCK_BYTES, "outside", on=BEFORE_THE_950),
        Rule("token size", lambda c: max(_token_bytes(c)) > _LARGEST_TOKEN, "outside"),
        Rule("contiguous table", partial(any_view, _STEERING), "disputed"),
        # The entry point of these releases is generated, and its second phase refuses any view.
        Rule("contiguous tensors", partial(any_view, ("keyCache", "valueCache", *_OUTPUTS)), "disputed", until=(9, 1)),
    ],
    data={
        "blockTables": lambda c: Indices(c.keyCache.shape[0]),
        "seqLens": _sequence_lengths,
        "seqOffsetOptional": _sequence_offsets,
    },
    forms={
        "offsets": partial(_gather_form, batch=2, block_size=2, offsets=True),
        "plain": partial(_gather_form, batch=3, block_size=16),
        "one-sequence": partial(_gather_form, batch=1, block_size=5, offsets=True),
        "cumulative": partial(_gather_form, batch=4, block_size=3, offsets=True, cumulative=True),
    },
)
