"""An ATK case, as its file states it."""

import math
from pathlib import Path
from typing import Any

from msgspec import Struct

from ...executors.contract.call import Tensor
from ...golden.data import Uniform
from ...golden.standards.atk import Accuracy
from .inputs import Input

BUILT_IN_GOLDENS = ("function", "method", "tensor")
BUILT_IN_CALLER = "aclnn_function"


class AtkCase(Struct, frozen=True):
    file: Path
    id: int
    op: str  # empty where the case names no aclnn operator
    name: str
    api_type: str
    aclnn_api_type: str
    accuracy: Accuracy
    inputs: tuple[Input, ...]
    method_inputs: tuple[Input, ...]
    tensor_input: tuple[Input, ...]
    outputs: tuple[int | str, ...]  # the inputs that hold the results after the call
    backward: bool
    expected_error: str | None
    seed: int
    written: dict[str, Any]  # the keys but for the inputs, which executors may read
    modules: tuple[Path, ...]  # a later one's classes replace an earlier one's

    @property
    def arguments(self) -> tuple[Input, ...]:
        """In the order of the C prototype."""
        return (*self.tensor_input, *self.inputs, *self.method_inputs)

    @property
    def input_bytes(self) -> int:
        return sum([member.nbytes for argument in self.arguments for member in argument.members])

    @property
    def reaches_limits(self) -> bool:
        """Whether some floats are drawn from their dtype's whole range."""
        options = (option for one in self.arguments for member in one.members for option in member.options)
        ranges = (option.data for option in options if isinstance(option, Tensor) and option.dtype.is_inexact)
        return any(isinstance(data, Uniform) and (math.isinf(data.low) or math.isinf(data.high)) for data in ranges)

    @property
    def has_built_in_golden(self) -> bool:
        return self.api_type in BUILT_IN_GOLDENS

    @property
    def needs_no_executor(self) -> bool:
        """Whether its inputs can be passed as they stand. A suite's executor may change them, as to valid indices."""
        is_plain = self.has_built_in_golden and self.aclnn_api_type == BUILT_IN_CALLER
        return is_plain and bool(self.op) and not self.backward and self.expected_error is None
