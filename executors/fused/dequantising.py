"""What the quantised products share: packed int4, encoded scales, exact sums, and the sizes of their errors."""

import math
from collections.abc import Callable, Iterator

import torch

from .. import BLOCK_BYTES, FLOAT32, INT8, INT32, INT64, UINT64, Call, Computed, DType, Named, Shape, Tensor, Uniform

ENCODED = (UINT64, INT64)
PER_INT32 = 8
# An encoded scale has a float32's upper 19 bits, then an offset of 9 bits, and a flag for a signed result.
_SCALE_MASK, _OFFSET_AT, _SIGNED = 0xFFFFE000, 37, 1 << 46
# So many products of two int8 add up to at most 2^24, which float32 holds exactly.
_EXACT_TERMS = 1024
_BLOCK_ROWS, _BLOCK_COLUMNS = 512, 1024


def unpacked(words: torch.Tensor, dim: int = -1) -> torch.Tensor:
    """The int4 values that int32 carries along `dim`, as int8. The first is in the lowest bits."""
    pairs = words.movedim(dim, -1).clone(memory_format=torch.contiguous_format).flatten().view(torch.int8)
    values = torch.stack([(pairs << 4) >> 4, pairs >> 4], -1)
    *others, length = words.movedim(dim, -1).shape
    return values.reshape(*others, length * PER_INT32).movedim(-1, dim)


def weight_of_depth(weight: torch.Tensor, depth: int) -> torch.Tensor:
    """As [..., depth, n]. Int32 carries int4 along the depth if it has too few rows, and else along the columns."""
    if weight.dtype is not torch.int32:
        return weight
    return unpacked(weight, -1 if weight.shape[-2] == depth else -2)


def is_transposed(tensor: Tensor) -> bool:
    """Whether CANN takes it for a contiguous tensor whose last two dimensions have been swapped."""
    if tensor.rank < 2 or tensor.shape[-2:] == (1, 1):
        return False
    *batch, rows, columns = tensor.shape
    outer = [math.prod(batch[dim + 1 :]) * rows * columns for dim in range(len(batch))]
    return tensor.placement.strides == (*outer, 1, rows)


def unpacked_shape(tensor: Tensor) -> Shape:
    """Int32 carries int4 along the dimension that lies innermost in memory."""
    if tensor.dtype is not INT32:
        return tensor.shape
    *batch, rows, columns = tensor.shape
    return (*batch, rows * PER_INT32, columns) if is_transposed(tensor) else (*batch, rows, columns * PER_INT32)


def starts_oddly(tensor: Tensor) -> bool:
    """CANN keeps the offset of a view when it takes int32 for int4, and cannot start in the middle of a byte."""
    offset = tensor.placement.offset
    return bool(offset if tensor.dtype is INT32 else offset * tensor.dtype.bits % 8)


def is_one_block_wide(tensor: Tensor) -> bool:
    """Of one in fractals."""
    return tensor.placement.storage[-1] * tensor.dtype.bits == 8 * BLOCK_BYTES


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def quantised_data(tensor: Tensor) -> Named | Uniform:
    """Integers fill their range. Small floats stay so small that no sum overflows."""
    return Uniform(-6, 6) if tensor.dtype.is_inexact else Named("full")


def scale_values(scale: torch.Tensor) -> torch.Tensor:
    """In float64, whether it holds floats or is encoded."""
    if scale.is_floating_point():
        return scale.double()
    return (scale.view(torch.int64) & _SCALE_MASK).to(torch.int32).view(torch.float32).double()


def encoded_offsets(scale: torch.Tensor) -> torch.Tensor:
    field = (scale.view(torch.int64) >> _OFFSET_AT) & 0x1FF
    return (field ^ 0x100) - 0x100


def odd_requantisation(scale: torch.Tensor, offset: torch.Tensor | None) -> torch.Tensor:
    """The channels for which the pages' formula and the kernels differ. These read only what the scale encodes."""
    encoded = encoded_offsets(scale)
    # The scaled sum stops at 9 bits before the offset is added, which shows only with a large offset.
    odd = (encoded.abs() > 127) | (scale.view(torch.int64) & _SIGNED == 0)
    return odd if offset is None else odd | (offset.round() != encoded)


def _encoded(scale: torch.Tensor, offset: torch.Tensor) -> torch.Tensor:
    bits = scale.float().view(torch.int32).long() & _SCALE_MASK
    return bits | (offset.round().long() & 0x1FF) << _OFFSET_AT | _SIGNED


def scale_data(scale: Tensor, largest: float, largest_offset: int = 0) -> Uniform | Computed:
    """Scales that differ enough for a neighbour's to show. Encoded ones are as aclnnTransQuantParamV2 makes them."""
    values = Uniform(largest / 4, largest)
    if scale.dtype not in ENCODED:
        return values
    offsets = Uniform(-largest_offset, largest_offset)
    return Computed(_encoded, Tensor(FLOAT32, scale.shape, values), Tensor(FLOAT32, scale.shape, offsets))


def offset_data(c: Call, offset: str, scale: str) -> Uniform | Computed:
    """For the first of these arguments, the offsets that the second encodes."""
    if any(own.dtype in ENCODED and own.size == c.args[offset].size for own in c.members(scale)):
        return Computed(encoded_offsets, scale)
    return Uniform(0, 0)


def spread(dtype: DType) -> float:
    """The deviation of quantised values that fill their range."""
    return 74 if dtype is INT8 else 4.6


def integer_product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """Exact, in float64, for factors of at most 8 bits."""
    total = (left[..., :_EXACT_TERMS].float() @ right[..., :_EXACT_TERMS, :].float()).double()
    for first in range(_EXACT_TERMS, left.shape[-1], _EXACT_TERMS):
        terms = slice(first, first + _EXACT_TERMS)
        total += left[..., terms].float() @ right[..., terms, :].float()
    return total


def by_row(values: torch.Tensor, group: int, depth: int) -> torch.Tensor:
    """[..., groups, n] as [..., depth, n], where `group` rows share a value. A `group` of 0 stands for all."""
    return values.repeat_interleave(group, -2)[..., :depth, :] if group else values


def dequantised(
    weight: torch.Tensor, scale: torch.Tensor, offset: torch.Tensor | None = None, group: int = 0
) -> torch.Tensor:
    """(weight + offset) * scale in float32, which loses far less than the kernels' 16 bits."""
    depth, values = weight.shape[-2], weight.float()
    if offset is not None:
        values = values + by_row(offset.float(), group, depth)
    return values * by_row(scale_values(scale).float(), group, depth)


def terms_size(x: torch.Tensor, weight: torch.Tensor, floor: float = 0) -> torch.Tensor:
    """The root of the sum of the squared terms. Each of `x` counts as at least `floor` times its row's largest."""
    largest = x.abs().amax(-1, True).float()
    shares = (x.float() / largest).nan_to_num_(0, 0, 0).square_().clamp_(min=floor**2)
    return (shares @ weight.square()).sqrt_() * largest


def _group_products(x: torch.Tensor, weight: torch.Tensor, scale: torch.Tensor) -> Iterator[torch.Tensor]:
    """One for each row of `scale`, which is [groups, n]."""
    group = x.shape[-1] // len(scale)
    for number, own in enumerate(scale_values(scale)):
        terms = slice(number * group, (number + 1) * group)
        yield integer_product(x[..., terms], weight[terms]) * own


def nibble_product(x: torch.Tensor, weight: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    """(x - 8) @ (weight * scale), for int8 by int4. The cube takes x as two int4, of which the lower is 8 short."""
    return sum(_group_products(x.short() - 8, weight, scale), torch.zeros(()))


def nibble_error_size(x: torch.Tensor, weight: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    """Each half's product is added up in float16, group by group. So it is rounded as often as there are groups."""
    size = torch.zeros(())
    for worth, half in ((16, x >> 4), (1, (x & 15) - 8)):
        total, squares = torch.zeros(()), torch.zeros(())
        for product in _group_products(half, weight, scale):
            total, squares = total + product, squares + product.square()
        size = size + worth * (total.abs() + squares.sqrt()).clamp(min=torch.finfo(torch.float16).tiny)
    return size * math.sqrt(len(scale))


def nibble_correction(weight: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    """What callers pass to make up for the 8. `weight` is [..., k, n], and `scale` is [..., groups, n]."""
    sums = weight.unflatten(-2, (scale.shape[-2], -1)).sum(-2, dtype=torch.int32)
    return 8 * (sums * scale_values(scale)).sum(-2)


def in_blocks(
    block: Callable[[slice, slice], torch.Tensor], shape: Shape, dtype: torch.dtype = torch.float32
) -> torch.Tensor:
    """A result of which `block(rows, columns)` gives each part, so that nothing large is ever widened whole."""
    result = torch.empty(shape, dtype=dtype)
    for first_column in range(0, shape[-1], _BLOCK_COLUMNS):
        for first_row in range(0, shape[-2], _BLOCK_ROWS):
            rows, columns = (
                slice(first_row, first_row + _BLOCK_ROWS),
                slice(first_column, first_column + _BLOCK_COLUMNS),
            )
            result[..., rows, columns] = block(rows, columns)
    return result


def of_channels(values: torch.Tensor, columns: slice) -> torch.Tensor:
    """One value serves every channel."""
    return values if values.shape[-1] == 1 else values[..., columns]
