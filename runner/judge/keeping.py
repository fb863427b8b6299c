"""What is kept of a call that has no golden, so that `diff` can hold it against another install's."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import xxhash

from ...executors.contract.call import Slot, Tensor, slot_text
from ...golden.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, Array, DType
from ...golden.tolerance import RTOL, TIGHT_FLOAT32_RTOL
from ...reports.kept import HeldValues, name_of
from ...reports.results import Allowance, KeptOutput
from ..device.protocol import Reply
from ..staging import Staged
from .launches import Launches

_MOST_BLOCKS, _SMALLEST_BLOCK = 64, 1024
_SAMPLE = 1 << 16
# By the width of a float. One of 16 bits is computed in float32 and rounded once or twice. For a wider one, each step
# of the computation rounds at its own precision.
_OWN_EPSILONS = {4: 1, 6: 1, 8: 1, 16: 2, 32: 16, 64: 16}
# With these values of cubeMathType, a caller lets float32 operands be rounded to ten bits.
_LOWER_PRECISION = (1, 2, 3)
# Where a sum cancels, only the inputs tell how large its terms were, and only the name that it is a sum.
_SUMS = re.compile(r"(Sum|sum|Trace)(?![a-z])")
_MEANS = re.compile(r"(Mean|mean|Avg)(?![a-z])")
_PRODUCTS = re.compile(r"(Dot|dot|[Mm]v|[Mm]m|Mat[Mm]ul|Einsum|Linear|Conv|Convolution)(?![a-z])")


def kept_outputs(
    staged: Staged, launches: Mapping[Slot, Launches], reply: Reply, held: HeldValues | None
) -> Iterator[KeptOutput]:
    """Their bytes go to `held`."""
    inputs = _FloatInputs(staged)
    for slot, one in launches.items():
        tensor, first = one.tensor, _as_stored(one.tensor.dtype, one.first)
        files: dict[str, int] = {}
        kept = KeptOutput(
            name=slot_text(slot),
            dtype=tensor.dtype.name,
            shape=tensor.shape,
            inputs=staged.digest,
            written=len(first),
            first=_hold(first, files, held),
            files=files,
            blocks=_block_digests(first),
            allowance=_allowance(staged, inputs, tensor) if tensor.dtype.is_inexact else None,
        )
        if one.varying is not None:
            kept.second = _hold(np.where(one.varying, _as_stored(tensor.dtype, one.second), first), files, held)
        if one.unwritten is not None:
            kept.written -= int(np.count_nonzero(one.unwritten))
            kept.unwritten = _hold(np.packbits(one.unwritten), files, held)
        if (reported := reply.shapes.get(staged.positions[slot], tensor.shape)) != tensor.shape:
            kept.reported_shape = reported
        yield kept


def _as_stored(dtype: DType, bits: Array) -> Array:
    if dtype is BOOL:  # off the 950, true may be any byte but 0
        return (bits != 0).view(np.uint8)
    # bfloat16 holds every value of each of these, and so a reader needs no table of their codes.
    return BFLOAT16.encode(dtype.decode(bits)) if dtype.is_minifloat else bits


def _hold(array: Array, files: dict[str, int], held: HeldValues | None) -> str:
    content = np.ascontiguousarray(array).view(np.uint8).data
    name = name_of(content)
    files[name] = content.nbytes
    if held is not None:
        held.hold(name, content)
    return name


def _block_digests(array: Array) -> str:
    parts = np.array_split(array, min(max(len(array) // _SMALLEST_BLOCK, 1), _MOST_BLOCKS))
    return " ".join(xxhash.xxh32_hexdigest(np.ascontiguousarray(part).view(np.uint8).data) for part in parts)


class _FloatInputs:
    def __init__(self, staged: Staged) -> None:
        self._staged = staged
        slots = [slot for slot in staged.inputs if staged.tensors[slot].dtype.is_inexact and staged.tensors[slot].size]
        self._slots = sorted(slots, key=lambda slot: -staged.tensors[slot].size)
        self.tensors = [staged.tensors[slot] for slot in self._slots]  # the largest first

    @cached_property
    def magnitudes(self) -> list[float]:
        """The root mean square of the two largest, from a sample of their finite elements."""
        found = []
        for slot, tensor in zip(self._slots[:2], self.tensors, strict=False):
            bits = self._staged.inputs[slot]
            places = np.linspace(0, bits.size - 1, min(bits.size, _SAMPLE)).astype(np.int64)
            values = np.abs(tensor.dtype.decode(bits.flat[places])).astype(np.float64)
            finite = values[np.isfinite(values)]
            found.append(float(np.hypot.reduce(finite / math.sqrt(len(finite)))) if len(finite) else 0.0)
        return found

    def longest_sum(self, output: Tensor) -> int:
        """An estimate: a whole dimension, or all that an input has for each element of the output."""
        lengths = [max((*tensor.shape, tensor.size // max(output.size, 1))) for tensor in self.tensors]
        return max(lengths, default=1)


def _allowance(staged: Staged, inputs: _FloatInputs, output: Tensor) -> Allowance:
    dtype, name = output.dtype.part, staged.op.name
    passed_through = [dtype, *(tensor.dtype.part for tensor in inputs.tensors if not tensor.dtype.is_minifloat)]
    if staged.call.args.get("cubeMathType") in _LOWER_PRECISION:
        passed_through.append(FLOAT16)
    working_epsilon = min(dtype.epsilon, FLOAT32.epsilon)
    terms = inputs.longest_sum(output)
    own = _OWN_EPSILONS[dtype.bits] * dtype.epsilon
    ceiling = max(own, 2 * working_epsilon * math.sqrt(terms), *map(_apart_at_most, passed_through))
    sum_of_terms = _sum_of_terms(name, inputs, terms)
    are_alike = len(inputs.tensors) <= 2 and all(tensor.shape == output.shape for tensor in inputs.tensors)
    return Allowance(
        epsilon=dtype.epsilon,
        own=own,
        step=dtype.smallest,
        ceiling=ceiling,
        floor=min(working_epsilon * sum_of_terms, dtype.limits[1]),
        elementwise=are_alike and not sum_of_terms,
    )


def _apart_at_most(dtype: DType) -> float:
    """Two results that would each meet a golden are at most twice its tolerance apart."""
    if dtype.is_minifloat:
        return 0.0
    return 2 * (TIGHT_FLOAT32_RTOL if dtype is FLOAT32 else RTOL[dtype.name])


def _sum_of_terms(op: str, inputs: _FloatInputs, terms: int) -> float:
    """The magnitudes of what is added up for one element. 0 unless the operator's name says that it adds."""
    if not inputs.tensors:
        return 0.0
    if _PRODUCTS.search(op):
        return terms * math.prod(inputs.magnitudes)
    if _SUMS.search(op):
        return terms * inputs.magnitudes[0]
    return inputs.magnitudes[0] if _MEANS.search(op) else 0.0
