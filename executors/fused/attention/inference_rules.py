"""The modes of FusedInferAttentionScore that are judged, and its rules in those.

Which sizes have a kernel changes with each release. Only those that every page lists must be accepted.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ... import BFLOAT16, BOOL, FLOAT16, FLOAT32, INT8, INT32, UINT8, Call, Mode, Outcome, Rule
from .inference import LAYOUTS, Inference
from .layouts import shape_in
from .masks import ALL_EXPLICIT, EXPLICIT, FROM_BOTTOM_RIGHT, SPARSE_MODES, TRIANGLE, WINDOW

HALVES = (FLOAT16, BFLOAT16)
MASK_DTYPES = (BOOL, INT8, UINT8)
_LIKE_THE_QUERY = ("query", "key", "value", "pseShiftOptional", "queryRopeOptional", "keyRopeOptional", "attentionOut")
_LAST_SPARSE_MODE = 9
_LATENT_WIDTH, _ROPE_WIDTH = 512, 64

# Each of a call's rules asks again.
inference_of = lru_cache(maxsize=4)(Inference)


def _has_settings_that_decode_ignores(c: Call) -> bool:
    """The page says that it does, and later kernels heed them."""
    i = inference_of(c)
    has_window = c.attenMaskOptional is not None and (c.preTokens < 0 or c.nextTokens < i.key_room - 1)
    return i.is_decode and (c.sparseMode != EXPLICIT or has_window or any(length != 1 for length in i.query_lengths))


def _has_a_cache_for_each_sequence(c: Call) -> bool:
    is_one_each = len(c.key) == len(c.value) == inference_of(c).batch > 1
    return is_one_each and all(member.shape[0] == 1 for member in c.members("key", "value"))


def modes(absent: Sequence[str]) -> list[Mode]:
    return [
        Mode("inputLayout", LAYOUTS),
        Mode("sparseMode", SPARSE_MODES),
        Mode("innerPrecise", (0, 2)),
        Mode("list of several caches", of=_has_a_cache_for_each_sequence),
        Mode("window or query lengths beside a single token", of=_has_settings_that_decode_ignores),
        Mode("LSE beside sinks", of=lambda c: c.softmaxLseFlag and inference_of(c).sinks is not None),
        *map(Mode, absent),
    ]


def _has_foreign_dtype(i: Inference) -> bool:
    c = i.a
    own = {"query": HALVES, "attenMaskOptional": MASK_DTYPES, "blockTableOptional": (INT32,)}
    if c.softmaxLseFlag:
        own["softmaxLse"] = (FLOAT32,)
    return any(dtype not in dtypes for name, dtypes in own.items() for dtype in c.dtypes(name))


def output_shapes(c: Call) -> tuple[Any, Any]:
    i = inference_of(c)
    lse = shape_in(i.lse_layout, i.queries._replace(width=1)) if c.softmaxLseFlag else (0,)
    return shape_in(i.out_layout, i.outs), lse


def _has_other_shapes(i: Inference) -> bool:
    out, lse = output_shapes(i.a)
    return bool(i.a.attentionOut.shape != out or (i.a.softmaxLseFlag and i.a.softmaxLse.shape != lse))


def _has_other_heads(i: Inference) -> bool:
    if i.a.numHeads <= 0 or i.shared_heads <= 0 or i.a.numHeads % i.shared_heads:
        return True
    return bool(shape_in(i.layout, i.queries._replace(heads=i.a.numHeads)) != i.a.query.shape)


def _has_unfit_cache(i: Inference) -> bool:
    c = i.a
    if len(c.key) != 1 or len(c.value) != 1 or c.key[0].rank not in ((3, 4, 5) if i.is_paged else (c.query.rank,)):
        return True
    rank = c.key[0].rank
    if c.value[0].rank != rank:
        return True
    keys = i.keys._replace(heads=i.shared_heads, width=i.queries.width)
    keys = keys._replace(tokens=c.blockSize) if i.is_paged else keys._replace(batch=i.queries.batch)
    values = keys._replace(width=i.values.width)
    return (c.key[0].shape, c.value[0].shape) != (i.cache_shape(keys, rank), i.cache_shape(values, rank))


def _has_unfit_rope(i: Inference) -> bool:
    c = i.a
    if c.queryRopeOptional is None or c.keyRopeOptional is None:
        return c.queryRopeOptional is not c.keyRopeOptional
    of_query = shape_in(i.layout, i.queries._replace(width=_ROPE_WIDTH))
    of_key = i.cache_shape(i.keys._replace(width=_ROPE_WIDTH), c.key[0].rank)
    return (c.queryRopeOptional.shape, c.keyRopeOptional.shape) != (of_query, of_key)


def _lacks_lengths(i: Inference) -> bool:
    of_queries, of_keys = i.a.actualSeqLengthsOptional or [], i.a.actualSeqLengthsKvOptional or []
    if i.is_packed:
        return not of_queries or len(of_keys) != len(of_queries)
    return (i.is_paged and not of_keys) or any(1 < len(given) < i.batch for given in (of_queries, of_keys))


def _has_unfit_lengths(i: Inference) -> bool:
    if min([*i.query_lengths, *i.key_lengths], default=0) < 0:
        return True
    queries = sum(i.query_lengths) if i.is_packed else max(i.query_lengths, default=0)
    keys = sum(i.key_lengths) if i.is_packed and not i.is_paged else max(i.key_lengths, default=0)
    return queries > i.queries.tokens or keys > i.key_room


def _has_unfit_table(i: Inference) -> bool:
    return i.is_paged and (i.a.blockSize <= 0 or i.a.blockTableOptional.shape[:-1] != (i.batch,))


def _has_unfit_mask(i: Inference) -> bool:
    mask = i.a.attenMaskOptional
    if mask is None:
        return bool(i.a.sparseMode != EXPLICIT)
    if i.is_compressed:
        return mask.shape not in [(*(1,) * ones, *TRIANGLE) for ones in range(3)]
    if i.is_packed or mask.rank < 2 or mask.shape[-1] < i.key_room:
        return True
    outer, rows = mask.shape[:-2], mask.shape[-2]
    if i.is_decode:
        return mask.shape[:-1] not in [(i.batch, *(1,) * ones) for ones in range(3)]
    return bool(outer not in ((), (1,), (i.batch,), (1, 1), (i.batch, 1)) or rows < i.queries.tokens)


def _has_unfit_bias(i: Inference) -> bool:
    if i.a.pseShiftOptional is None:
        return False
    batch, heads, rows, keys = i.a.pseShiftOptional.shape if i.a.pseShiftOptional.rank == 4 else (0, 0, 0, 0)
    spans = keys >= i.key_room and (rows == 1 if i.is_decode else rows >= i.queries.tokens)
    return i.is_packed or batch not in (1, i.batch) or heads != i.a.numHeads or not spans


def _has_window(i: Inference) -> bool:
    return i.a.attenMaskOptional is not None and i.a.sparseMode in (EXPLICIT, WINDOW)


def _is_empty(i: Inference) -> bool:
    return any(tensor.size == 0 for tensor in i.a.members("query", "key", "value", "blockTableOptional"))


def _is_padded(i: Inference) -> bool:
    has_spare_keys = not i.is_paged and sum(i.key_lengths) < i.keys.tokens
    return i.is_packed and (sum(i.query_lengths) < i.queries.tokens or has_spare_keys)


def _is_listed_latent(i: Inference) -> bool:
    c = i.a
    if c.pseShiftOptional is not None or i.sinks is not None or c.innerPrecise or i.values.width != i.queries.width:
        return False
    if c.sparseMode != (EXPLICIT if c.attenMaskOptional is None else FROM_BOTTOM_RIGHT):
        return False
    if i.queries.width != _LATENT_WIDTH:
        return i.queries.width == 128 and c.inputLayout == "TND" and not i.is_paged and c.query.dtype is BFLOAT16
    has_its_heads = i.shared_heads == 1 and c.numHeads in (32, 64, 128)
    has_its_cache = i.is_paged and c.blockSize == 128 and c.key[0].rank == 3
    has_its_tokens = max(i.query_lengths) <= 16 and (i.is_packed or (i.is_decode and not c.actualSeqLengthsOptional))
    has_its_layout = c.inputLayout not in ("BNSD_BSND", "NTD_TND")
    return has_its_heads and has_its_cache and has_its_tokens and has_its_layout and not c.softmaxLseFlag


def _has_listed_heads(i: Inference) -> bool:
    if i.a.numHeads > 256 or i.a.numHeads // i.shared_heads > 64 or i.values.width != i.queries.width:
        return False
    return i.queries.width == 128 if i.is_packed else i.queries.width % 16 == 0 and i.queries.width <= 512


def _has_listed_layout(i: Inference) -> bool:
    c = i.a
    if i.is_packed:
        is_listed_mode = c.sparseMode in (EXPLICIT, FROM_BOTTOM_RIGHT, WINDOW) and not c.innerPrecise
        return c.inputLayout == "TND" and is_listed_mode
    if i.is_decode:
        return c.inputLayout in ("BNSD", "BSND", "BSH") and not c.innerPrecise
    return c.inputLayout in ("BNSD", "BSND", "BSH", "BNSD_BSND") and c.sparseMode != ALL_EXPLICIT


def _is_unlisted_packed_float16(i: Inference) -> bool:
    is_grouped_without_window = i.shared_heads < i.a.numHeads and i.a.sparseMode != WINDOW
    return i.is_packed and i.a.query.dtype is FLOAT16 and not is_grouped_without_window


def _has_listed_pages(i: Inference) -> bool:
    c = i.a
    if c.key[0].rank != 3 and (c.key[0].rank, c.inputLayout) != (4, "BNSD"):
        return False
    if i.is_packed:
        return bool(c.blockSize == 128)
    return bool(c.blockSize <= 512 and c.blockSize % (16 if i.is_decode else 128) == 0)


def _has_listed_sinks(i: Inference) -> bool:
    return i.is_packed and i.sinks.dtype is i.a.query.dtype is BFLOAT16


def _has_strided_input(i: Inference) -> bool:
    inputs = [name for name in i.a.args if name not in ("attentionOut", "softmaxLse")]
    return any(not getattr(member, "is_contiguous", True) for member in i.a.members(*inputs))


def _has_strided_output(i: Inference) -> bool:
    outputs = ("attentionOut", "softmaxLse") if i.a.softmaxLseFlag else ("attentionOut",)
    return not all(output.is_contiguous for output in i.a.members(*outputs))


def _has_more_queries_than_keys(i: Inference) -> bool:
    is_causal = i.is_packed and i.a.sparseMode != EXPLICIT
    return is_causal and any(rows > keys for rows, keys in zip(i.query_lengths, i.key_lengths, strict=True))


def rules(judged: Sequence[Mode]) -> list[Rule]:
    @lru_cache(maxsize=4)
    def is_judged(c: Call) -> bool:
        return all(mode.holds(c) for mode in judged)

    def rule(name: str, broken: Callable[[Inference], Any], outcome: Outcome = "unsettled") -> Rule:
        return Rule(name, lambda c: is_judged(c) and broken(inference_of(c)), outcome, status=None)

    def unless_latent(is_listed: Callable[[Inference], bool]) -> Callable[[Inference], bool]:
        return lambda i: not i.is_latent and not is_listed(i)

    return [
        Rule("rank", outcome="unsettled"),
        Rule("known sparseMode", lambda c: not 0 <= c.sparseMode <= _LAST_SPARSE_MODE, "unsettled"),
        Rule("known innerPrecise", lambda c: not 0 <= c.innerPrecise <= 3, "unsettled"),
        Rule("softmaxLse for its flag", lambda c: c.softmaxLseFlag and c.softmaxLse is None, "unsettled"),
        rule("dtype", _has_foreign_dtype, "refused"),
        rule("same dtype", lambda i: len(set(i.a.dtypes(*_LIKE_THE_QUERY))) > 1),
        rule("a layout of its rank", lambda i: i.a.query.rank != len(i.layout)),
        rule("output shape", _has_other_shapes),
        rule("whole groups of numHeads heads", _has_other_heads),
        rule("cache shape", _has_unfit_cache),
        rule("rope shape", _has_unfit_rope),
        rule("a length for each sequence", _lacks_lengths),
        rule("lengths within the tensors", _has_unfit_lengths),
        rule("a row of the table for each sequence", _has_unfit_table),
        rule("mask shape", _has_unfit_mask),
        rule("bias shape", _has_unfit_bias),
        rule("a sink for each head", lambda i: i.sinks is not None and i.sinks.shape != (i.a.numHeads,)),
        rule("sinks are floats", lambda i: i.sinks is not None and i.sinks.dtype not in (*HALVES, FLOAT32)),
        rule("a key in the window", lambda i: _has_window(i) and i.a.preTokens + i.a.nextTokens < 0),
        rule("no empty operand", _is_empty),
        rule("window around the diagonal", lambda i: _has_window(i) and min(i.a.preTokens, i.a.nextTokens) < 0,
             "disputed"),
        rule("no empty sequence", lambda i: 0 in (*i.query_lengths, *i.key_lengths), "disputed"),
        rule("a key for each packed query", _has_more_queries_than_keys, "disputed"),
        rule("lengths end with the packed tokens", _is_padded, "disputed"),
        rule("a block of its own for each page", lambda i: i.is_paged and sum(i.blocks_used) > i.keys.batch,
             "disputed"),
        rule("listed heads", unless_latent(_has_listed_heads), "disputed"),
        rule("listed layout and mode", unless_latent(_has_listed_layout), "disputed"),
        replace(rule("packed float16 is grouped, with no window", _is_unlisted_packed_float16, "disputed"),
                until=(8, 5)),
        rule("listed pages", unless_latent(lambda i: not i.is_paged or _has_listed_pages(i)), "disputed"),
        rule("listed latent attention", lambda i: i.is_latent and not _is_listed_latent(i), "disputed"),
        rule("listed sinks", lambda i: i.sinks is not None and not _has_listed_sinks(i), "disputed"),
        rule("contiguous inputs", _has_strided_input, "disputed"),
        rule("contiguous outputs", _has_strided_output, "outside"),
    ]  # fmt: skip
