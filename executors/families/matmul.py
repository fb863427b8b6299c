"""Products of matrices on the cube unit. `cubeMathType` lets it round float32 factors to HF32 or float16 first."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...common.names import PRODUCTS
from ...golden.conversion import fits, promote
from ...golden.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOATS, DType
from ...golden.layout import Shape
from ...golden.tensors import torch
from ..contract.call import Call
from ..contract.leeway import sizes
from ..contract.mistakes import ContractError
from ..contract.operator import Alternative, Form, Operator, Rule, Unspecified
from ..contract.products import OLDER
from ..contract.promises import Promise, with_promises
from ..contract.prototype import parse_prototype
from ..contract.registry import define
from ..contract.routes import Product
from ..contract.statement import Contract, joined

if TYPE_CHECKING:
    from typing_extensions import Unpack  # in `typing` only from Python 3.11

KEEP_DTYPE, ALLOW_LOWER, USE_FP16, USE_HF32, USE_FP32_ADD = range(5)
_LOWERING = (ALLOW_LOWER, USE_FP16, USE_HF32)
# These take turns wherever a form does not keep the dtype.
_OTHER_MODES = (ALLOW_LOWER, USE_HF32, ALLOW_LOWER, USE_FP16, USE_FP32_ADD)
_BIASED = ["self", "beta", "alpha"]


def define_matrix_product(
    declaration: str,
    *shared: Contract,
    function: Callable[..., Any] | None = None,
    status: int | None = None,
    promises: Sequence[Promise] = (),
    **own: Unpack[Contract],
) -> Operator:
    """The factors are the two tensors before `out`. `status` is the one for ranks and sizes that do not match.

    With `self`, `beta` and `alpha` besides, the result is beta * self + alpha * product. `function` is the torch
    function that reaches the operator. `promises` take calls out of the disputed rules of the family and of `shared`.
    """
    prototype = parse_prototype(declaration)
    names = [parameter.name for parameter in prototype.parameters]
    tensors = [parameter.name for parameter in prototype.parameters if parameter.kind == "tensor"]
    if len(tensors) < 3 or tensors[-1] != "out" or names[-1] != "cubeMathType":
        raise ContractError(f'{prototype.name}: a matrix product takes two factors, "out", and last "cubeMathType".')
    left, right = tensors[-3:-1]
    factors = _Factors(left, right)
    contract = factors.contract(status)
    has_bias = [name for name in names[:-1] if name not in (left, right, "out")] == _BIASED
    if has_bias:
        contract = joined(contract, _Bias(factors).contract())
    if function is not None:
        contract["torch_call"] = partial(_biased_torch_call if has_bias else _torch_call, function)
    contract = joined(contract, *shared)
    contract["rules"] = with_promises(contract["rules"], promises)
    return define(declaration, contract, **own)


@dataclass(frozen=True)
class _Factors:
    left: str
    right: str

    def contract(self, status: int | None) -> Contract:
        return {
            "golden": lambda left, right, mode: left @ right,
            "precision": "accumulates",
            "outputs": ("out",),
            "compute": self.common,
            "through": lambda c: FLOAT16 if self.are_lowered(c) else None,
            "shape": self.product_shape,
            "scale": _terms,
            "unspecified": [Unspecified(self.overflows)],
            "alternatives": self.in_halves(),
            "flushes": PRODUCTS,
            "notable": {self.right: ["mean_100"]},  # partial sums then leave float16, though the result may not
            # The pages promise equal bits from launch to launch only for some products.
            "deterministic": False,
            "routes": {Product: self._route},
            "rules": [
                Rule("rank", status=status),
                Rule("inner sizes", self._inner_sizes_differ, status=status),
                Rule("batches broadcast", self._batches_differ, status=None),
                Rule("known mode", lambda c: c.cubeMathType not in range(5), "unsettled"),
                Rule("no float32", self._keeps_float32, status=None, on=OLDER),
                Rule("mode suits the dtype", self._mode_lacks_dtype, "disputed"),
                Rule("grouped addition", lambda c: c.cubeMathType == USE_FP32_ADD, "disputed"),
                Rule("grouped addition", lambda c: c.cubeMathType == USE_FP32_ADD, "unsettled", on=OLDER),
            ],
        }

    def _route(self, form: Form, sizes: Product) -> dict[str, Any] | None:
        """The form gives the mode and the coefficients, and shows along which sides a bias repeats."""
        m, k, n, left_batch, right_batch = sizes
        given = form((6, 7))
        if given is None:
            return None
        factors = {self.left: (*left_batch, m, k), self.right: (*right_batch, k, n)}
        others = {name: value for name, value in given.items() if name not in factors}
        if "self" in others:
            bias = others["self"]
            others["self"] = tuple(
                1 if own == 1 else due for own, due in zip(bias, (m, n)[2 - len(bias) :], strict=True)
            )
        if others.get("cubeMathType") == ALLOW_LOWER:
            others["cubeMathType"] = _OTHER_MODES[(m + k + n) % len(_OTHER_MODES)]
        return factors | others

    def common(self, c: Call) -> DType | None:
        return promote(c.args[self.left].dtype, c.args[self.right].dtype)

    def are_lowered(self, c: Call) -> bool:
        return self.common(c) is FLOAT32 and c.cubeMathType in _LOWERING

    def in_halves(self) -> list[Alternative]:
        return [
            Alternative(compute=partial(self._half_in, USE_FP16)),
            Alternative(compute=partial(self._half_in, ALLOW_LOWER), on=OLDER),
        ]

    def overflows(self, c: Call, left: torch.Tensor, right: torch.Tensor, mode: int) -> torch.Tensor:
        limit = FLOAT16 if self.are_lowered(c) and mode == USE_FP16 else FLOAT32
        mask = sizes(left) @ sizes(right) > limit.limits[1] * 0.99
        if self.are_lowered(c):
            mask |= _beyond_hf32(left) @ torch.ones_like(right) + torch.ones_like(left) @ _beyond_hf32(right) > 0
        return mask

    def _shapes(self, c: Call) -> tuple[Shape, Shape]:
        return c.args[self.left].shape, c.args[self.right].shape

    def product_shape(self, c: Call) -> Shape:
        left, right = self._shapes(c)
        return (*np.broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:])

    def _inner_sizes_differ(self, c: Call) -> bool:
        left, right = self._shapes(c)
        return not right or left[-1] != right[-2:][0]

    def _batches_differ(self, c: Call) -> bool:
        left, right = self._shapes(c)
        return any(1 != one != other != 1 for one, other in zip(left[-3::-1], right[-3::-1], strict=False))

    def _keeps_float32(self, c: Call) -> bool:
        return self.common(c) is FLOAT32 and c.cubeMathType in (KEEP_DTYPE, USE_HF32)

    def _mode_lacks_dtype(self, c: Call) -> bool:
        """The pages refuse these, and the source only warns."""
        if c.cubeMathType == USE_FP16:
            return self.common(c) is BFLOAT16
        return c.cubeMathType == USE_HF32 and self.common(c) is not FLOAT32

    def _half_in(self, mode: int, c: Call) -> DType | None:
        return FLOAT16 if c.cubeMathType == mode and self.are_lowered(c) else self.common(c)


@dataclass(frozen=True)
class _Bias:
    """CANN may store the product, and each scaled term, in the factors' dtype before it adds them."""

    factors: _Factors

    def contract(self) -> Contract:
        return {
            "golden": _biased,
            "lead": self.factors.left,
            "fixed": {"self": FLOATS},
            "converts": dict.fromkeys(("beta", "alpha"), lambda c: FLOAT32),
            "through": self._through,
            "scale": _biased_terms,
            "unspecified": [Unspecified(self._overflows)],
            "alternatives": [Alternative(_without_tiny_terms), *self.factors.in_halves()],
            "rules": [
                Rule("bias broadcasts", lambda c: any(due != 1 for due in self._misfits(c)), status=None),
                # The source lets the product broadcast too, and fails later.
                Rule("bias within the product", self._misfits, "unsettled"),
                Rule("bias as the factors", lambda c: c.self.dtype is not self.factors.common(c), "disputed"),
                Rule("bias has a dimension", lambda c: c.self.rank == 0, "disputed"),
                Rule("coefficient dtype", lambda c: {BOOL, BFLOAT16} & set(c.dtypes("beta", "alpha")), "disputed"),
                Rule("real coefficients", _has_complex_coefficient, "unsettled"),
                Rule("finite coefficients", self._coefficient_overflows, "outside"),
            ],
        }

    def _through(self, c: Call) -> DType | None:
        if c.self.dtype is not FLOAT32:
            return c.self.dtype
        return FLOAT16 if self.factors.are_lowered(c) else None

    def _may_store_halves(self, c: Call) -> bool:
        return FLOAT16 in (self._through(c), self.factors.common(c))

    def _overflows(
        self, c: Call, bias: torch.Tensor, left: torch.Tensor, right: torch.Tensor, beta: float, alpha: float, mode: int
    ) -> torch.Tensor:
        product = left @ right
        largest = sizes(product) * max(abs(alpha), 1) + sizes(bias) * abs(beta)
        limit = FLOAT16 if self._may_store_halves(c) else BFLOAT16
        mask = self.factors.overflows(c, left, right, mode) | (largest > limit.limits[1] * 0.99)
        # A term whose coefficient is 0 is left out on some routes, and multiplied on others.
        for coefficient, term in ((beta, bias), (alpha, product)):
            if abs(coefficient) <= FLOAT32.epsilon:
                mask = mask | ~term.isfinite()
        return mask

    def _misfits(self, c: Call) -> list[int]:
        """The product's extents to which the bias does not broadcast."""
        pairs = zip(c.self.shape[::-1], self.factors.product_shape(c)[::-1], strict=False)
        return [due for own, due in pairs if own not in (1, due)]

    def _coefficient_overflows(self, c: Call) -> bool:
        narrowest = FLOAT16 if self._may_store_halves(c) else BFLOAT16
        values = [abs(scalar.value) for scalar in c.members("beta", "alpha")]
        return not all(math.isfinite(value) and fits(value, narrowest) for value in values)


def _has_complex_coefficient(c: Call) -> bool:
    return any(dtype.kind == "complex" for dtype in c.dtypes("beta", "alpha"))


def _biased(bias: torch.Tensor, left: torch.Tensor, right: torch.Tensor, beta: float, alpha: float, mode: int) -> Any:
    scaled = alpha * (left @ right)
    return scaled + beta * bias if beta else scaled


def _without_tiny_terms(bias: Any, left: Any, right: Any, beta: float, alpha: float, mode: int) -> Any:
    """The source takes a coefficient of up to float32's epsilon for 0."""
    beta, alpha = (value if abs(value) > FLOAT32.epsilon else 0 for value in (beta, alpha))
    return _biased(bias, left, right, beta, alpha, mode)


def _biased_terms(bias: Any, left: Any, right: Any, beta: float, alpha: float, mode: int) -> torch.Tensor:
    """A large alpha also magnifies what the stored product has lost to underflow."""
    product = torch.maximum(_terms(left, right, mode), sizes(left @ right))
    is_narrow = left.dtype is torch.float32 or mode in _LOWERING
    underflow = FLOAT16.smallest_normal if is_narrow else FLOAT32.smallest_normal * 2**24
    return abs(beta) * sizes(bias) + abs(alpha) * product + max(abs(alpha) - 1, 0) * underflow


def _terms(left: torch.Tensor, right: torch.Tensor, mode: int) -> torch.Tensor:
    """The root of the sum of the squared products. Where both factors are rounded, each product errs by more."""
    roots = (sizes(left).square_() @ sizes(right).square_()).sqrt_()
    return roots * 4 if mode in _LOWERING and left.dtype is torch.float64 else roots


def _beyond_hf32(factor: torch.Tensor) -> torch.Tensor:
    """Rounding to HF32 can overflow, and leaves little of a subnormal factor."""
    size = sizes(factor)
    return ((size > FLOAT32.limits[1] / 2) | ((size > 0) & (size < 2**-116))).double()


def _set_mode(mode: int, *factors: torch.Tensor) -> None:
    """torch_npu takes the mode from a setting. An older one lacks it, which matters only for float32."""
    npu = getattr(torch, "npu", None) if factors[0].device.type == "npu" else None
    if npu and (hasattr(npu, "CubeMathType") or any(factor.dtype is torch.float32 for factor in factors)):
        npu.matmul.cube_math_type = npu.CubeMathType(mode)


def _torch_call(
    function: Callable[..., Any], left: torch.Tensor, right: torch.Tensor, out: torch.Tensor, mode: int
) -> Any:
    _set_mode(mode, left, right)
    return function(left, right, out=out)


def _biased_torch_call(
    function: Callable[..., Any], bias: Any, left: Any, right: Any, beta: float, alpha: float, out: Any, mode: int
) -> Any:
    _set_mode(mode, left, right)
    return function(bias, left, right, beta=beta, alpha=alpha, out=out)
