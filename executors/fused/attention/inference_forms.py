"""The derived calls of FusedInferAttentionScore. The case files have the modes that need the large triangle."""

from functools import partial
from itertools import accumulate
from typing import Any

from ... import Form, Shape, free, free_choice
from .layouts import Extents, shape_in
from .masks import EXPLICIT, UNLIMITED
from .sizes import sizes_under_test

_VARIANTS: dict[str, dict[str, Any]] = {
    "BNSD": {"layout": "BNSD", "group": 2, "shared_heads": 1},
    "BSND-grouped-masked": {"layout": "BSND", "group": 3, "mask": True},
    "BSH-lengths-lse": {"layout": "BSH", "group": 2, "ragged": True, "lse": True},
    "BNSD-bias": {"layout": "BNSD", "bias": True},
    "BSH-paged": {"layout": "BSH", "group": 2, "ragged": True, "pages": "BSH"},
    "BNSD-paged-lse": {"layout": "BNSD", "group": 4, "shared_heads": 1, "ragged": True, "pages": "BNSD", "lse": True},
    "TND-lse": {"layout": "TND", "group": 2, "shared_heads": 1, "ragged": True, "lse": True},
    "TND-paged": {"layout": "TND", "group": 2, "shared_heads": 1, "ragged": True, "pages": "BSH"},
}


def _ragged(longest: int, batch: int) -> list[int]:
    """The first is the longest."""
    return [longest - (free(index * 37 + 1, 0, longest) % max(longest, 1) if index else 0) for index in range(batch)]


def _form(variant: dict[str, Any], constant: dict[str, Any], shape: Shape) -> dict[str, Any] | None:
    layout = variant["layout"]
    group, shared_heads = free(variant.get("group", 1), 1, 8), free(variant.get("shared_heads", 2), 1, 3)
    heads, width = group * shared_heads, 128 if layout == "TND" else 16 * free(2, 1, 16)
    sizes = sizes_under_test(shape, heads, width)
    if sizes is None:
        return None
    batch, rows, keys = sizes
    queries, cache = Extents(batch, heads, rows, width), Extents(batch, shared_heads, keys, width)
    of_queries, of_keys = None, _ragged(keys, batch) if variant.get("ragged") else None
    table, block, cache_layout = None, 0, variant.get("pages", layout)
    if layout == "TND":
        of_queries = list(accumulate(_ragged(rows, batch)))
        queries = queries._replace(tokens=max(of_queries, default=0))
    if "pages" in variant:
        block = 128 if layout == "TND" else free_choice(128, (128, 256, 512))
        table = (batch, -(-keys // block))
        cache = cache._replace(batch=batch * table[1] + 1, tokens=block)
    elif layout == "TND":
        of_keys = list(accumulate(of_keys or ()))
        cache = cache._replace(tokens=max(of_keys, default=0))
    return constant | {
        "query": shape_in(layout, queries),
        "key": [shape_in(cache_layout, cache)],
        "value": [shape_in(cache_layout, cache)],
        "pseShiftOptional": (batch, heads, rows, keys) if variant.get("bias") else None,
        "attenMaskOptional": (batch, 1, rows, keys) if variant.get("mask") else None,
        "actualSeqLengthsOptional": of_queries,
        "actualSeqLengthsKvOptional": of_keys,
        "blockTableOptional": table,
        "numHeads": heads,
        "scaleValue": width**-0.5,
        "inputLayout": layout,
        "numKeyValueHeads": shared_heads,
        "innerPrecise": 2 if variant.get("mask") and rows > 1 else 0,
        "blockSize": block,
        "softmaxLseFlag": bool(variant.get("lse")),
        **({} if variant.get("lse") else {"softmaxLse": None}),
    }


def forms(unused: dict[str, Any]) -> dict[str, Form]:
    """`unused` has what the version's other arguments are."""
    constant = unused | {"preTokens": UNLIMITED, "nextTokens": UNLIMITED, "sparseMode": EXPLICIT}
    return {label: partial(_form, variant, constant) for label, variant in _VARIANTS.items()}
