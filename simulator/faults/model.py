"""What a fault is: a trigger, and an effect that hooks into the stages of a call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import BOOL, Array, DType
from ..tiling import Tile, Work

REPLICATION = ("aclnnReplicationPad1d",)
PAD = ("aclnnConstantPadNd",)
FILL = ("aclnnInplaceFillScalar",)
FOREACH = ("aclnnForeachAddScalarList",)
CLAMP = ("aclnnClampMaxTensor",)
INPLACE_CLAMP = ("aclnnInplaceClampMaxTensor",)
#: The operators that have faults of every class.
CORE = REPLICATION + PAD + FILL + FOREACH + CLAMP + INPLACE_CLAMP

ADD, ADDS, MUL, DIV = ("aclnnAdd",), ("aclnnAdds",), ("aclnnMul",), ("aclnnDiv",)
EXP, LOG, SQRT, TANH = ("aclnnExp",), ("aclnnLog",), ("aclnnSqrt",), ("aclnnTanh",)
SIGMOID, GELU, CAST = ("aclnnSigmoid",), ("aclnnGelu",), ("aclnnCast",)
CAT, WHERE, NONZERO = ("aclnnCat",), ("aclnnSWhere",), ("aclnnNonzero",)
SUM, MEAN, SOFTMAX = ("aclnnReduceSum",), ("aclnnMean",), ("aclnnSoftmax",)
LAYER_NORM, RMS_NORM, MATMUL = ("aclnnLayerNorm",), ("aclnnRmsNorm",), ("aclnnMatmul",)
VECTOR_NORMS = ("aclnnLinalgVectorNorm", "aclnnNorm")
SOFTMAX_GRADIENTS = ("aclnnSoftmaxBackward", "aclnnLogSoftmaxBackward")
#: Further operators whose kernels have the step "sum".
ADD_UP_ROWS = (*VECTOR_NORMS, *SOFTMAX_GRADIENTS, "aclnnLogSoftmax", "aclnnGroupNorm", "aclnnNLLLoss")

PATTERNS = (
    "never_written",
    "row_tail",
    "tensor_tail",
    "from_row",
    "from_element",
    "read_as_dense",
    "shifted",
    "rounded_through",
    "only_special_values",
    "sign_of_zero",
    "list_members",
    "stale",
    "constant",
    "seed_ignored",
    "other",
)


def _nothing(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Effect:
    """Hooks, in the order in which a call meets them. Any may raise `Failure` or `Crash`."""

    #: Phase 1: what the executor cache tells calls apart by, given the arguments' JSON by name.
    cache_key: Callable[[dict[str, Any]], object] | None = None
    #: Before validation. May replace `call.args`.
    prepare: Callable[[Call], object] = _nothing
    #: Validation skips the rules whose words match this regular expression.
    waives: str | None = None
    #: After validation has passed.
    planned: Callable[[Call], object] = _nothing
    #: On the device, before the kernel.
    before: Callable[[Call], object] = _nothing
    #: What the kernel sees of an input.
    load: Callable[[Call, Tensor, Array], Array] = field(default_factory=lambda: lambda _call, _tensor, values: values)
    #: Replacements for the steps that an arithmetic kernel names, such as "sum".
    steps: dict[str, Callable[..., Any]] = field(default_factory=dict)
    #: Which tiles of an output are computed, and in what order.
    split: Callable[[Call, Work, list[Tile]], list[Tile]] | None = None
    #: What is stored for a tile, given its right values.
    result: Callable[[Call, Work, Tile, Array], Array] | None = None
    #: When an output has been stored.
    stored: Callable[[Call, Work], object] = _nothing
    #: After the kernel.
    after: Callable[[Call], object] = _nothing


def members(argument: Any) -> list[Any]:
    return argument if isinstance(argument, list) else [argument]


class Facts:
    """What triggers ask about a call, which has not been validated yet. Indexing gives an argument by name."""

    def __init__(self, call: Call) -> None:
        self.call, self.chip, self.product = call, call.chip, call.product

    def __getitem__(self, name: str) -> Any:
        return self.call.args[name]

    @property
    def x(self) -> Tensor:
        """The first tensor."""
        return self.call.tensors[0]

    @property
    def dtype(self) -> DType:
        return self.x.dtype

    def all_are(self, dtype: DType) -> bool:
        return all(tensor.dtype is dtype for tensor in self.call.tensors)

    @property
    def adds_bools_as_int8(self) -> bool:
        """Only the 950's kernel stops the sum of two bools at 1."""
        return self.product != "950" and self.dtype is self["other"].dtype is BOOL

    @cached_property
    def out(self) -> Tensor:
        """The tensor written in place, or else the last argument. Of a list, the largest member."""
        args = self.call.args
        return max(members(args.get("selfRef") or list(args.values())[-1]), key=lambda tensor: tensor.size)

    @cached_property
    def work(self) -> Work:
        """How `out` is split."""
        return Work(self.chip, self.out, _nothing, 0)

    @property
    def pads(self) -> list[int]:
        return self["pad" if "pad" in self.call.args else "padding"]

    @property
    def scalar(self) -> Scalar:
        return self["value"]


def row_bytes(tensor: Tensor) -> int:
    return tensor.shape[-1] * tensor.dtype.size


def rows(tensor: Tensor) -> int:
    return tensor.size // tensor.shape[-1]


def span(tensor: Tensor) -> int:
    first, stop = tensor.reach
    return stop - first


def has_gaps(tensor: Tensor) -> bool:
    return span(tensor) > tensor.size > 0


def transposed(tensor: Tensor) -> bool:
    return not tensor.dense and span(tensor) == tensor.size


def expanded(tensor: Tensor) -> bool:
    return any(length > 1 and not stride for length, stride in zip(tensor.shape, tensor.strides, strict=True))


@dataclass(frozen=True)
class Fault:
    """A way in which the simulator can misbehave, or, if `legal`, differ as hardware may."""

    name: str
    fault_class: str | None
    ops: tuple[str, ...]
    description: str
    when: Callable[[Facts], object] = field(repr=False)
    effect: Effect = field(repr=False)
    #: What a correct diagnosis would call the wrong values: one of PATTERNS, or None if the values are right.
    pattern: str | None = None
    legal: bool = False
    #: A SoC and a release on which it shows, if the defaults will not do.
    soc: str | None = None
    cann: str | None = None
    #: "ci", or "nightly" if it takes nightly sizes. Not scored are a "trigger", which serves resilience tests, and a
    #: "defect", which imitates CANN's own.
    tier: str = "ci"

    def triggers(self, call: Call) -> bool:
        if call.operator.name not in self.ops:
            return False
        try:
            return bool(self.when(Facts(call)))
        except (AttributeError, IndexError, TypeError, ValueError, ZeroDivisionError):
            return False  # the call is too malformed, or too empty, to have what the trigger asks about
