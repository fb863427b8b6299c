"""One call of an operator: what its validation and its kernel are given, and where faults take hold."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import dtypes
from .arguments import FORMAT_ND, PRIVATE_FORMATS, Address, Tensor, decode
from .dtypes import Array, DType
from .errors import INNER_NULL, INVALID_ARGUMENT, NO_KERNEL, NULL_ARGUMENT, VECTOR_CORE_EXCEPTION, Failure
from .hardware import Chip
from .registry import Kernel, Operator
from .tiling import Fill, Work

if TYPE_CHECKING:
    from .faults import Fault

MAX_RANK = 8
_WORKSPACE_LIMIT = 1 << 20


class Call:
    """Made by phase 1 and kept by the executor cache, so it may be launched many times, on other addresses."""

    def __init__(
        self, operator: Operator, data: list[Any], chip: Chip, release: tuple[int, int], faults: Sequence[Fault]
    ) -> None:
        self.operator, self.chip, self.product, self.release = operator, chip, chip.product, release
        self.tensors: list[Tensor] = []
        self.args: dict[str, Any] = {
            parameter.name: decode(parameter.c_type, parameter.name, item, self.tensors)
            for parameter, item in zip(operator.parameters, data, strict=True)
        }
        self.faults = [fault for fault in faults if fault.triggers(self)]
        self.kernel: Kernel = None
        self.workspace_size = 0  # a planner may add to it
        self.launch_status = 0
        self.launches = 0
        self.saturate = False
        self.workspace: Address | None = None
        self._outputs = 0
        self._invalid = False

    # Validation

    def require(self, holds: object, rule: str, status: int = INVALID_ARGUMENT) -> None:
        """Refuse the call unless the rule holds. A fault can waive a rule by its words."""
        if not holds:
            if not any(fault.effect.waives and re.search(fault.effect.waives, rule) for fault in self.faults):
                raise Failure(status, rule)
            self._invalid = True

    def require_dtype(self, tensor: Tensor, supported: Collection[DType]) -> None:
        if tensor.dtype not in supported:
            self.require(False, f"the dtype of {tensor.name}, {tensor.dtype}, is not supported on {self.chip.name}")

    def require_rank(self, *tensors: Tensor, status: int = INVALID_ARGUMENT) -> None:
        self.require(all(tensor.rank <= MAX_RANK for tensor in tensors), f"a rank must be at most {MAX_RANK}", status)

    def require_public_format(self, *tensors: Tensor) -> None:
        self.require(
            all(tensor.format not in PRIVATE_FORMATS for tensor in tensors), "a private format is not supported"
        )

    def require_format_kept(self, source: Tensor, out: Tensor) -> None:
        """The copy to `out` fails for a result that has taken over its input's format, where `out` has none."""
        kept = source.format == FORMAT_ND or out.format != FORMAT_ND
        self.require(kept, f"{out.name} must have the format of {source.name}", INNER_NULL)

    def require_shape(self, tensor: Tensor, shape: Sequence[int]) -> None:
        if tensor.shape != tuple(shape):
            self.require(False, f"the shape of {tensor.name} must be {list(shape)}, not {list(tensor.shape)}")

    def broadcast(self, *tensors: Tensor) -> tuple[int, ...]:
        """The shape to which the tensors broadcast. Refuses if there is none."""
        rank = max(tensor.rank for tensor in tensors)
        shape = []
        for lengths in zip(*((1,) * (rank - tensor.rank) + tensor.shape for tensor in tensors), strict=True):
            others = set(lengths) - {1}
            self.require(len(others) <= 1, "the shapes must broadcast")
            shape.append(max(others, default=1))
        return tuple(shape)

    def promote(self, first: DType, second: DType) -> DType:
        """The type in which two operands meet. Refuses if there is none."""
        dtype = dtypes.promote(first, second)
        self.require(dtype, f"{first} and {second} cannot be promoted together")
        return dtype or first

    def native(self, supported: Collection[DType]) -> frozenset[DType]:
        """These dtypes, less bfloat16 on the products that lack it."""
        if self.product in ("A2", "A3", "950"):
            return frozenset(supported)
        return frozenset(supported) - {dtypes.BFLOAT16}

    # Kernels

    def load(self, tensor: Tensor, dtype: DType | None = None) -> Array:
        """The elements of an input: on device memory itself, unless they have to be converted to `dtype`."""
        values = tensor.array
        for fault in self.faults:
            values = fault.effect.load(self, tensor, values)
        return values if dtype in (None, tensor.dtype) else self.cast(dtypes.decode(values, tensor.dtype), dtype)

    def cast(self, values: Any, dtype: DType) -> Array:
        """Convert, and saturate if the stream does."""
        return dtypes.cast(values, dtype, self.saturate)

    def tiled(self, out: Tensor, fill: Fill) -> None:
        """Write an output piece by piece: `fill(box, part)` computes `out.array[box]` into `part`."""
        self._outputs += 1
        if not out.size:
            return
        work = Work(self.chip, out, fill, self._outputs - 1)
        effects = [fault.effect for fault in self.faults if fault.effect.split or fault.effect.result]
        if effects:
            tiles = work.tiles()
            for effect in effects:
                tiles = effect.split(self, work, tiles) if effect.split else tiles
            for tile in tiles:
                values = work.compute(tile.start, tile.stop)
                for effect in effects:
                    values = effect.result(self, work, tile, values) if effect.result else values
                work.store(tile.start, values)
        else:
            work.run()
        out.flush()
        for fault in self.faults:
            fault.effect.stored(self, work)

    def map(
        self, function: Callable[..., Any], out: Tensor, *inputs: Tensor, dtype: DType | None = None, widen: bool = True
    ) -> None:
        """Write `function` of the inputs, broadcast to the output's shape. It must work element by element.

        The inputs are converted to `dtype` (by default the output's). With `widen`, 16-bit floats go on to float32.
        """
        common = dtype or out.dtype
        wide = dtypes.working(common) if widen else common
        loaded = [dtypes.decode(self.load(tensor), tensor.dtype) for tensor in inputs]
        arrays = [array if array.shape == out.shape else np.broadcast_to(array, out.shape) for array in loaded]

        def compute(*operands: Array) -> Array:
            return self.cast(function(*(dtypes.cast(self.cast(each, common), wide) for each in operands)), out.dtype)

        if len(inputs) == 1 and inputs[0].dtype in dtypes.HALVES and out.size > 2**17:
            # Converting these types is slow, and they have few values: compute each once.
            table = compute(np.arange(2**16, dtype=np.uint16).view(arrays[0].dtype))
            self.tiled(out, lambda box, part: np.copyto(part, table.take(dtypes.bits(arrays[0][box]), mode="wrap")))
        else:
            self.tiled(out, lambda box, part: np.copyto(part, compute(*(array[box] for array in arrays))))

    def store(self, out: Tensor, values: Any) -> None:
        """Write an output that was computed as a whole. The values have its size, or broadcast to its shape."""
        values = np.asarray(values)
        whole = values.reshape(out.shape) if values.size == out.size else np.broadcast_to(values, out.shape)
        self.tiled(out, lambda box, part: np.copyto(part, self.cast(whole[box], out.dtype)))

    def move(self, out: Tensor, values: Array) -> None:
        """Write these very bits, which have the output's shape."""
        self.tiled(out, lambda box, part: np.copyto(dtypes.bits(part), dtypes.bits(values[box])))

    # The two phases

    def plan(self) -> None:
        for fault in self.faults:
            fault.effect.prepare(self)
        for parameter in self.operator.parameters:
            value = self.args[parameter.name]
            if (value is None and not parameter.optional) or (isinstance(value, list) and None in value):
                raise Failure(NULL_ARGUMENT, f"{parameter.name} is null, or has a null member")
        if self.product not in self.operator.products:
            raise Failure(NO_KERNEL, f"the operator is not offered on {self.chip.name}")
        if any(length < 0 for tensor in self.tensors for length in tensor.shape):
            raise Failure(INVALID_ARGUMENT, "a dimension is negative")
        self.kernel = self.operator.plan(self, *self.args.values())
        if self.kernel:
            self._plan_copies()
        for fault in self.faults:
            fault.effect.planned(self)

    def _plan_copies(self) -> None:
        """CANN passes strided tensors through dense copies in the workspace, and only then checks their storage."""
        for tensor in self.tensors:
            if not tensor.dense:
                first, stop = tensor.reach
                inside = first >= 0 and stop <= math.prod(tensor.storage_shape)
                self.require(inside, f"the view of {tensor.name} reaches past its storage", INNER_NULL)
                self.workspace_size += min(-(-(tensor.nbytes + 32) // 512) * 512, _WORKSPACE_LIMIT)

    def launch(self, workspace: Address | None, addresses: list[Address | None], saturate: bool) -> None:
        self.workspace, self.saturate, self._outputs = workspace, saturate, 0
        self.launches += 1
        for tensor, address in zip(self.tensors, addresses, strict=True):
            tensor.bind(address)
        for fault in self.faults:
            fault.effect.before(self)
        if self.workspace_size:
            if workspace is None:
                raise Failure(VECTOR_CORE_EXCEPTION, "vector core exception: the workspace is not in device memory")
            workspace.bytes(0, self.workspace_size)[:] = 0x3C  # a kernel may use all that it asked for
        try:
            if self.kernel:
                self.kernel()
        except (IndexError, ValueError) as error:
            if not self._invalid:
                raise
            raise Failure(VECTOR_CORE_EXCEPTION, "vector core exception: the arguments make no sense") from error
        for fault in self.faults:
            fault.effect.after(self)
