"""Which calls WeightQuantBatchMatmulV2 takes."""

from .. import BEFORE_THE_950, BFLOAT16, FLOAT16, FLOAT32, INT4, INT8, INT32, PRODUCTS, Call, Rule, Shape, Tensor
from .dequantising import ENCODED, is_one_block_wide, is_transposed, starts_oddly, unpacked_shape

_A2, _950, _310P = ("A2", "A3"), ("950",), ("310P",)
_NOT_ON_A2 = tuple(product for product in PRODUCTS if product not in _A2)
_NOT_ON_310P = tuple(product for product in PRODUCTS if product != "310P")
_LONGEST = 65535


def has_int4(c: Call) -> bool:
    return c.weight.dtype in (INT4, INT32)


def _sizes(c: Call) -> Shape:
    """m, k and n."""
    return c.x.shape[-2], *unpacked_shape(c.weight)[-2:]


def _antiquant(c: Call) -> list[Tensor]:
    return c.members("antiquantScale", "antiquantOffsetOptional")


def _is_encoded(c: Call) -> bool:
    return c.antiquantScale.dtype in ENCODED


def _has_wrong_dtypes(c: Call) -> bool:
    if not _is_encoded(c):
        return not c.weight.dtype.is_inexact and any(tensor.dtype is not c.x.dtype for tensor in _antiquant(c))
    return c.dtypes("x", "weight", "y", "antiquantOffsetOptional") not in (
        [FLOAT16, INT8, FLOAT16],
        [FLOAT16, INT8, FLOAT16, INT32],
    )


def _misses_encoded_route(c: Call) -> bool:
    m, k, n = _sizes(c)
    is_usual = is_transposed(c.weight) and not (c.weight.in_fractals or is_transposed(c.x) or c.antiquantGroupSize)
    return _is_encoded(c) and not (is_usual and m <= 96 and k % 64 == n % 64 == 0 and c.antiquantScale.size == n)


def _has_wrong_bias(c: Call) -> bool:
    allowed = {FLOAT16} if c.x.dtype is FLOAT16 else {FLOAT32, BFLOAT16}
    return not set(c.dtypes("biasOptional")) <= allowed


def _has_wrong_scales(c: Call) -> bool:
    (_, k, n), group = _sizes(c), c.antiquantGroupSize
    due = [(-(-k // group), n)] if group else [(1,), (n,), (1, 1), (1, n)]
    return c.antiquantScale.shape not in due or len({tensor.shape for tensor in _antiquant(c)}) > 1


def _has_wrong_vectors(c: Call) -> bool:
    n = _sizes(c)[2]
    if c.biasOptional is not None and c.x.rank == 2 and c.biasOptional.shape not in ((n,), (1, n)):
        return True
    shapes = {tensor.shape for tensor in c.members("quantScaleOptional", "quantOffsetOptional")}
    return len(shapes) > 1 or not shapes <= {(1,), (n,), (1, n)}


def _is_strided(c: Call) -> bool:
    dense = [tensor for tensor in (c.x, c.weight) if not is_transposed(tensor)]
    dense += c.members("quantScaleOptional", "quantOffsetOptional", "biasOptional", "y")
    if not is_transposed(c.weight):
        dense += _antiquant(c)
    return not all(tensor.is_contiguous for tensor in dense)


def _is_misread(scale: Tensor) -> bool:
    """With a transposed weight, the source takes the scale for transposed, and does not look at its strides."""
    is_line = scale.size == max(scale.shape, default=1)
    return not (scale.is_contiguous if is_line else is_transposed(scale))


def _has_misread_scale(c: Call) -> bool:
    return is_transposed(c.weight) and any(map(_is_misread, _antiquant(c)))


def _has_empty_vector(c: Call) -> bool:
    return any(tensor.size == 0 for tensor in c.members("biasOptional", "quantScaleOptional"))


def _lies_otherwise(c: Call) -> bool:
    """The 950 demands the strides of a transposed matrix even of a single row."""
    matrices = [tensor for tensor in _antiquant(c) if tensor.rank == 2 and tensor.size > 1]
    return is_transposed(c.weight) and not all(map(is_transposed, matrices))


def _misses_fractal_route(c: Call) -> bool:
    weight, group, (_, k, n) = c.weight, c.antiquantGroupSize, _sizes(c)
    if not weight.in_fractals:
        return weight.format == "FRACTAL_NZ"
    if weight.format != "FRACTAL_NZ" or not is_one_block_wide(weight) or 1 in (k, n) or c.quantScaleOptional:
        return True
    if not group:
        return c.antiquantScale.size != n or (has_int4(c) and not is_transposed(weight))
    is_aligned = group in (64, 128) and k % group == n % 64 == 0
    return not (has_int4(c) and is_aligned) or is_transposed(weight) or is_transposed(c.x)


def _is_too_long(c: Call) -> bool:
    m, k, n = _sizes(c)
    return max(k, n, m if is_transposed(c.x) else 0) > _LONGEST


def _has_odd_rows(c: Call) -> bool:
    return c.weight.dtype is INT4 and bool(c.weight.shape[-2 if is_transposed(c.weight) else -1] % 2)


def _has_tag(c: Call) -> bool:
    tensors = [value for value in c.args.values() if isinstance(value, Tensor) and not value.in_fractals]
    return any(tensor.format != "ND" for tensor in tensors if tensor.rank <= 2)


RULES = [
    Rule("format", _has_tag, "disputed"),
    Rule("matrices", lambda c: max(c.x.rank, c.weight.rank) > 2, on=_NOT_ON_310P),
    Rule("a matrix of weights", lambda c: c.weight.rank < 2),
    Rule("not empty", lambda c: 0 in (c.x.size, c.weight.size)),
    # The source takes an empty bias or scale of the result, and no page says what it means.
    Rule("no empty vector", _has_empty_vector, "unsettled"),
    Rule("inner sizes", lambda c: c.x.shape[-1] != _sizes(c)[1]),
    Rule("group size", lambda c: c.antiquantGroupSize not in (0, *range(32, min(c.x.shape[-1], _LONGEST), 32))),
    Rule("shapes of the scales", _has_wrong_scales),
    Rule("shapes of the vectors", _has_wrong_vectors),
    Rule("dtypes of the scales", _has_wrong_dtypes),
    Rule("dtype of the bias", _has_wrong_bias),
    Rule("a float32 bias", lambda c: BFLOAT16 in c.dtypes("biasOptional"), on=BEFORE_THE_950),
    Rule("integer weights", lambda c: c.weight.dtype.is_inexact, on=BEFORE_THE_950),
    Rule("int8 weights", has_int4, on=_310P),
    Rule("an offset needs its scale", lambda c: c.quantOffsetOptional and not c.quantScaleOptional, status=None),
    Rule("a 16-bit result", lambda c: c.quantScaleOptional, status=None, on=_NOT_ON_A2),
    Rule("scales that are floats", _is_encoded, on=_NOT_ON_A2),
    Rule("the route of encoded scales", _misses_encoded_route, "unsettled"),
    Rule("contiguous or transposed", _is_strided),
    Rule("scales lie as the weight", _has_misread_scale, "unsettled"),
    Rule("scales lie as the weight", _lies_otherwise, "disputed", on=_950),
    Rule("upright x", lambda c: is_transposed(c.x), "disputed", on=_NOT_ON_A2),
    Rule("int4 in whole bytes", _has_odd_rows),
    Rule("packed from the start", lambda c: starts_oddly(c.weight), "unsettled"),
    Rule("a route for fractals", _misses_fractal_route, "unsettled"),
    # The 950 has another function for them, and the 310P wants the shape [n, k].
    Rule("plain weights", lambda c: c.weight.in_fractals, "unsettled", on=_NOT_ON_A2),
    Rule("short rows", _is_too_long, on=_A2),
    Rule("short rows", _is_too_long, "disputed", on=_310P),
]
