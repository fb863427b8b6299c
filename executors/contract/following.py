"""Data that follows the call: indices, labels, and inputs that are computed from other tensors.

A tensor holds only the mark `FOLLOWING`. What that stands for is asked of the contract when the call is staged, so it
stays right through every change that derivation or shrinking makes to the call.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...golden.data import FOLLOWING, ORDINARY_DATA, Choice, Data, Given, Named, Normal, Uniform, generate
from ...golden.dtypes import Array
from ...golden.indices import Indices, range_flaw
from ...golden.portable import SameBitsEverywhere
from ...golden.tensors import from_bits, to_array, torch
from . import returned
from .call import Call, Slot, Tensor, slot_text
from .returned import GoldenError

if TYPE_CHECKING:
    from .operator import Operator


@dataclass(init=False)
class Computed:
    """The result of `function`, which gets one tensor for each source: an input's name, or a hidden `Tensor`.

    Hidden tensors that are equal have the same values, for all inputs of one call. `within` is what a case's own
    values must keep to, where the input holds indices. `flaw` gets the call and its integer inputs by name, and says
    what is wrong with this one beside the others, if anything is.
    """

    function: Callable[..., Any]
    sources: tuple[str | Tensor, ...]
    within: Indices | None
    flaw: Callable[..., str | None] | None

    def __init__(
        self,
        function: Callable[..., Any],
        *sources: str | Tensor,
        within: Indices | None = None,
        flaw: Callable[..., str | None] | None = None,
    ) -> None:
        self.function, self.sources, self.within, self.flaw = function, sources, within, flaw


Values = Uniform | Normal | Choice | Named | Indices | Computed
# What `data` and `usual_data` say of an argument. For a list, the function may give one entry for each member.
StatedData = Data | Indices | Computed | Callable[[Call], Any]


def as_data(stated: StatedData) -> Data:
    """What a tensor holds for it."""
    return stated if isinstance(stated, Data) else FOLLOWING


def unstated_data(op: Operator, name: str) -> Data:
    """For a tensor to which a case file gives no data."""
    if name in op.data:
        return as_data(op.data[name])
    return FOLLOWING if follows(op.usual_data.get(name, ORDINARY_DATA)) else ORDINARY_DATA


def follows(stated: StatedData) -> bool:
    return not isinstance(stated, Data)


def _drawn_from(op: Operator, name: str) -> str:
    """Where both fields name a tensor, `data` only says which values are valid."""
    return "usual_data" if name in op.usual_data else "data"


def _role(field: str, name: str) -> str:
    return f'"{name}" in `{field}`'


def values_of(op: Operator, call: Call, slot: Slot, field: str) -> Values:
    """What the contract says of this tensor in this call. Raises GoldenError for a mistake in it."""
    name, member = slot
    role, found = _role(field, name), getattr(op, field)[name]
    if callable(found):
        found = returned.called(role, found, [call])
    if member is not None and isinstance(found, list | tuple):
        if len(found) != len(call.args[name]):
            raise GoldenError(role, f"gave {len(found)} entries for a list of {len(call.args[name])}")
        found = found[member]
    if flaw := misstatement(op, name, found):
        raise GoldenError(role, flaw)
    assert isinstance(found, Values)
    return found


def misstatement(op: Operator, name: str, values: object) -> str | None:
    """To follow the name of the field."""
    if not isinstance(values, Values):
        return f"gave {values!r}, and not data such as Indices(9), Uniform(0, 9) or Computed(...)"
    if isinstance(values, Indices) and not isinstance(values.size, int | np.integer):
        return f"gave Indices whose size is {values.size!r}, and not a whole number"
    if isinstance(values, Computed):
        others = [other for other in op.names("tensor", "tensors") if other in op.inputs and other != name]
        for source in values.sources:
            if not isinstance(source, Tensor) and source not in others:
                return f"is computed from {source!r}, which is neither a Tensor nor one of: {', '.join(others)}"
    return None


def _binding(op: Operator, call: Call) -> Iterator[tuple[Slot, Tensor, Values]]:
    """The tensors whose `data` follows the call. Unlike `usual_data`, that says which values are valid."""
    for slot, tensor in call.slots(name for name, stated in op.data.items() if follows(stated)):
        yield slot, tensor, values_of(op, call, slot, "data")


def has_no_valid_data(op: Operator, call: Call) -> bool:
    """As with an index into an empty dimension."""
    return not all(_can_fill(values, tensor) for _, tensor, values in _binding(op, call))


def _can_fill(values: Values, tensor: Tensor) -> bool:
    if isinstance(values, Indices):
        distinct = tensor.placement.distinct(tensor.shape)
        if values.unique and tensor.placement.overlaps(distinct):
            return False
        return values.can_fill(tensor.shape, distinct, tensor.dtype)
    return not (isinstance(values, Uniform) and tensor.size and values.low > values.high)


def invalid_data(op: Operator, call: Call, inputs: Mapping[Slot, Array]) -> str | None:
    """Why these bits must not be launched: a kernel would reach outside its tensors, through no fault of its own."""
    for slot, tensor, values in _binding(op, call):
        if tensor.data != FOLLOWING or tensor.memory:
            flaw = _flaw(values.within if isinstance(values, Computed) else values, tensor, inputs[slot])
            if flaw:
                return f"{slot_text(slot)} {flaw}"
        if isinstance(values, Computed) and values.flaw:
            flaw = returned.called(_role("data", slot[0]), values.flaw, [call, _integers(call, inputs)])
            if flaw:
                return f"{slot_text(slot)} {flaw}"
    return None


def _integers(call: Call, inputs: Mapping[Slot, Array]) -> dict[str, torch.Tensor]:
    tensors = {name: call.args[name] for name, member in inputs if member is None}
    return {name: from_bits(inputs[name, None], t.dtype) for name, t in tensors.items() if t.dtype.kind == "int"}


def _flaw(valid: Values | None, tensor: Tensor, bits: Array) -> str | None:
    if isinstance(valid, Indices):
        return valid.flaw(np.asarray(tensor.dtype.decode(bits)))
    if isinstance(valid, Uniform) and tensor.dtype.kind == "int":
        return range_flaw(np.asarray(tensor.dtype.decode(bits)), valid.low, valid.high)
    return None


def follows_other_inputs(op: Operator, call: Call, slot: Slot) -> bool:
    """Whether the other inputs alone decide its values, and the seed has no part."""
    if dict(call.slots([slot[0]]))[slot].data != FOLLOWING:
        return False
    try:
        values = values_of(op, call, slot, _drawn_from(op, slot[0]))
    except GoldenError:
        return False
    return isinstance(values, Computed) and all(isinstance(source, str) for source in values.sources)


class FollowingData:
    """Of one call. `key` seeds it, and `bits_of` gives the bits of any of its inputs, in that input's shape."""

    def __init__(self, op: Operator, call: Call, key: str, bits_of: Callable[[Slot], Array]) -> None:
        self._op, self._call, self._key, self._bits_of = op, call, key, bits_of

    def of(self, slot: Slot, tensor: Tensor, is_awaited: bool) -> Data:
        """Raises GoldenError where the contract can give none. It `is_awaited` if its own sources ask for it."""
        field = _drawn_from(self._op, slot[0])
        values, role = values_of(self._op, self._call, slot, field), _role(field, slot[0])
        distinct = tensor.placement.distinct(tensor.shape)
        if not tensor.size:
            return ORDINARY_DATA
        if not _can_fill(values, tensor):
            raise GoldenError(role, f"gave {values}, which cannot fill {tensor}")
        if isinstance(values, Indices):
            indices = values.drawn(distinct, tensor.dtype, f"{self._key}/{slot_text(slot)}")
            return Given(tensor.dtype.encode(indices.reshape(-1)))
        if not isinstance(values, Computed):
            return values
        if is_awaited:
            raise GoldenError(role, "is computed from an input that is computed from it")
        result = self._computed(role, values, slot, tensor)
        return Given(tensor.dtype.encode(_canonical(to_array(result[tuple(map(slice, distinct))]))))

    def _computed(self, role: str, computed: Computed, slot: Slot, tensor: Tensor) -> torch.Tensor:
        sources = [self._source(source, slot[1] or 0) for source in computed.sources]
        with SameBitsEverywhere():
            found = returned.called(role, computed.function, sources)
        result = returned.plain_tensor(role, slot_text(slot), found)
        if result.numel() != tensor.size:
            returned.check_shape(role, slot_text(slot), result, tensor.shape)
        return result.reshape(tensor.shape)

    def _source(self, source: str | Tensor, member: int) -> torch.Tensor | None:
        """Of a list, the member in the place of the one that is computed."""
        given = self._call.args[source] if isinstance(source, str) else source
        tensor, place = (given[member], member) if isinstance(given, list) else (given, None)
        if tensor is None:
            return None
        if isinstance(source, str):
            bits = self._bits_of((source, place)).copy()
        else:
            bits = np.empty(tensor.shape, tensor.dtype.storage)
            generate(tensor.data, tensor.dtype, f"{self._key}/hidden/{tensor}", bits.reshape(-1), tensor.shape)
        values = from_bits(bits, tensor.dtype)
        if values.is_complex():
            return values.to(torch.complex128)
        return values.double() if values.is_floating_point() else values


def _canonical(values: Array) -> Array:
    """x86 and Arm give a new NaN opposite signs."""
    if values.dtype.kind == "c":
        return _canonical(values.view(values.real.dtype)).view(values.dtype)
    return np.where(np.isnan(values), np.nan, values) if values.dtype.kind == "f" else values
