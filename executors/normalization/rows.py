"""What the operators share that normalise the last dimensions of a tensor."""

from typing import Any

import torch

from .. import (
    FLOAT32,
    Call,
    Shape,
)

# From 4,096 rows of 1,024 on, the kernels take other templates.
MANY_LONG_ROWS = [(4099, 1040)]


def dense_off_npu(*tensors: Any) -> list[Any]:
    """torch's own kernels ignore the strides of these operands."""
    return [tensor if tensor is None or tensor.device.type == "npu" else tensor.contiguous() for tensor in tensors]


def last_dims(count: int) -> list[int]:
    return list(range(-count, 0))


def per_row(shape: Shape, count: int) -> Shape:
    return (*shape[: len(shape) - count], *(1,) * count)


def row_form(count: int | None, names: tuple[str, ...], shape: Shape, **more: Any) -> dict[str, Any] | None:
    """The last `count` dimensions, or all, are normalised."""
    if count is not None and count > len(shape):
        return None
    own = shape if count is None else shape[-count:]
    return {name: list(own) for name in names} | more


def overflows(c: Call, x: torch.Tensor, count: int, weight: Any, rstd: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The masks of the result and of the statistics: the squares or the product leave the range, or are not numbers."""
    squares = x.double().square().sum(last_dims(count), True)
    row = (squares > FLOAT32.limits[1] / 8) | (rstd > FLOAT32.smallest_normal**-0.5)
    if weight is None:
        return row, row
    reach = weight.double().abs() * (x.double().abs() * rstd + rstd + 1)
    return row | (reach > FLOAT32.limits[1] / 8) | weight.isinf(), row


def normalized(x: torch.Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> tuple[torch.Tensor, ...]:
    return normalized_around(x.mean(last_dims(len(shape)), True), x, shape, weight, bias, eps)


def normalized_around(
    mean: torch.Tensor, x: torch.Tensor, shape: list[int], weight: Any, bias: Any, eps: float
) -> tuple[torch.Tensor, ...]:
    centred = x - mean
    rstd = (centred.square().mean(last_dims(len(shape)), True) + eps).rsqrt()
    out = centred * rstd if weight is None else centred * rstd * weight
    return out if bias is None else out + bias, mean, rstd
