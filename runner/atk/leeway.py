"""The leeway of a golden that an executor gives: that of the operator's contract, or else what any operator needs."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ...executors.contract.call import Slot
from ...executors.contract.described import ContractView
from ...executors.contract.following import invalid_data
from ...executors.contract.operator import Operator
from ...executors.contract.reference import GoldenError, Reference
from ...golden.compare import Comparison, Piece
from ...golden.dtypes import Array, DType
from ...golden.errors import Totals
from ...golden.layout import Shape
from ...golden.standards.policy import Policy
from ...golden.targets import Target
from ...golden.tolerance import Tolerance
from ..judge.contract_golden import toleranced_names, tolerances_of
from ..judge.launches import Launches
from ..judge.properties import Properties
from ..staging import Staged


class ContractLeeway:
    """For a call that the contract has values for. Slots are those of the staged call."""

    def __init__(self, view: ContractView, staged: Staged, target: Target, policy: Policy) -> None:
        self._view = view
        tolerances = tolerances_of(view.op, view.call, policy)
        self.tolerances = {view.own_slot(slot): tolerance for slot, tolerance in tolerances.items()}
        self._reference = None
        if (inputs := _contracts_inputs(view, staged)) is not None:
            self._reference = Reference(view.op, view.call, inputs, target, toleranced_names(tolerances))
        self._pieces: dict[Slot, list[Piece]] | None = None
        self._contracts_tolerances = tolerances

    def properties_for(self, launches: Mapping[Slot, Launches], goldens: Mapping[Slot, Array]) -> Properties | None:
        """None where the executor's `goldens` for all the outputs break them: it then means another operator."""
        reference = self._reference
        if reference is None or not reference.properties or not self._contract_pieces():
            return None
        sizes = {self._view.own_slot(slot): math.prod(shape) for slot, shape in reference.shapes.items()}
        if any(own not in launches or len(launches[own].first) != size for own, size in sizes.items()):
            return None
        properties = Properties(reference, self._contracts_tolerances, self._view.own_slot)
        is_comparable = reference.op.random is None and sizes.keys() <= goldens.keys()
        return None if is_comparable and not properties.hold_for(goldens) else properties

    def applied_to(self, slot: Slot, dtype: DType, whole: Piece) -> list[Piece] | None:
        """The executor's golden, cut as the contract's is. None if the contract has another number of elements."""
        models = self._contract_pieces().get(slot, [])
        if sum(len(model.golden) for model in models) != len(whole.golden):
            return None
        return [_with_leeway_of(model, whole, dtype, self.tolerances[slot]) for model in models]

    def _contract_pieces(self) -> dict[Slot, list[Piece]]:
        if self._pieces is None:
            self._pieces = {}
            try:
                for slot, piece in self._reference.pieces() if self._reference else ():
                    self._pieces.setdefault(self._view.own_slot(slot), []).append(piece)
            except GoldenError:
                self._pieces = {}  # the case is the executor's, and does not depend on our golden
        return self._pieces


def _contracts_inputs(view: ContractView, staged: Staged) -> dict[Slot, Array] | None:
    """None where an executor passes a fresh output for what the contract reads."""
    slots = {slot: view.own_slot(slot) for slot, _ in view.call.slots(view.op.input_tensors)}
    if any(own not in staged.inputs for own in slots.values()):
        return None
    return {slot: staged.inputs[own] for slot, own in slots.items()}


def flaw_in_data(view: ContractView, staged: Staged) -> str | None:
    """A suite's golden may take what its operator does not, as torch takes a negative index."""
    inputs = _contracts_inputs(view, staged)
    try:
        return None if inputs is None else invalid_data(view.op, view.call, inputs)
    except GoldenError:
        return None


def _with_leeway_of(model: Piece, whole: Piece, dtype: DType, tolerance: Tolerance | None) -> Piece:
    part = slice(model.start, model.start + len(model.golden))
    alternatives = partial(_alternatives, model, whole, part, dtype, tolerance)
    return Piece(model.start, whole.golden[part], model.scale, alternatives, model.unspecified)


def _alternatives(
    model: Piece, whole: Piece, part: slice, dtype: DType, tolerance: Tolerance | None
) -> Iterator[Array]:
    """The contract's right results count only where the executor's is one of them. Elsewhere the executor decides."""
    yield from (other[part] for other in whole.alternatives())
    golden = whole.golden[part]
    agreement = Comparison(dtype, len(golden), tolerance, Totals())
    agreement.add(dtype.encode(golden) if tolerance else golden, replace(model, start=0))
    for other in (model.golden, *model.alternatives()):
        yield other if agreement.bad is None else np.where(agreement.bad, golden, other)


def may_accumulate(contract: Operator | None) -> bool:
    return contract is None or contract.precision == "accumulates"


def row_scale(golden: Array, shape: Shape) -> Array | None:
    """The error of a sum follows the size of its row: the root mean square along the last dimension."""
    if not len(golden):
        return None
    rows = np.nan_to_num(np.abs(golden).astype(np.float64), posinf=0).reshape(-1, shape[-1] if shape else 1)
    with np.errstate(over="ignore"):
        sizes = np.nan_to_num(np.sqrt(np.square(rows).mean(axis=1)), posinf=0)
        return np.repeat(sizes.astype(golden.real.dtype), rows.shape[1])


def other_overflows(golden: Array) -> Iterator[Array]:
    """The order of a sum that overflows decides between the infinities and NaN."""
    for value in (np.inf, -np.inf, np.nan):
        yield np.where(np.isfinite(golden), golden, value)
