"""The golden that a plug-in gives. It meets the judge as an ATK executor's does, with the contract's leeway."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...cases.model import Settled
from ...cases.ttk.binding import view_of
from ...executors.contract.call import Slot, Tensor, slot_text
from ...executors.contract.described import ContractView
from ...executors.contract.operator import Operator
from ...golden.dtypes import Array
from ...golden.standards.policy import Policy
from ...golden.targets import Target
from ...reports.results import Finding
from ..atk.golden import Contents, ExecutorCall, ExecutorGolden
from ..atk.messages import Goldens, Held, Outcome
from ..judge.golden import Output
from ..judge.launches import Launches, differ
from ..node import host
from ..staging import Staged
from .messages import Prepared, Review, Reviewed, Widen


@dataclass
class PluginCall:
    """What the plug-ins have said of a call. `ask` takes a request, and words for what it makes them do."""

    prepared: Prepared
    written: dict[Slot, Tensor]
    contract: Operator | None
    view: ContractView | None
    blank: int
    ask: Callable[[Any, str], Any]
    warnings: list[Finding]  # the result's
    _first_launch: Contents = field(default_factory=dict)

    def golden(self, target: Target, staged: Staged, policy: Policy) -> "PluginGolden":
        prepared = self.prepared
        goldens = Goldens(prepared.inputs_digest, prepared.golden_digest or "", results=[*prepared.goldens.values()])
        asks_compare = prepared.has_compare and policy.accuracy is not None

        def after_call(contents: list[Contents]) -> list[Outcome]:
            contents = [self._viewed(staged, one) for one in contents]
            self._first_launch = contents[0]
            reviews = [self._review(one, asks_compare) for one in contents]
            goldens.results = [self._comparable(reviews[0], index) for index in range(len(prepared.goldens))]
            if prepared.has_pre_compare:
                self._check_follows_operator(reviews[0].results)
            if policy.wants_benchmark and not asks_compare:
                goldens.wider = self._wider_goldens()
            numbers: list[int | None] = [list(self.written).index(slot) for slot in prepared.goldens]
            return [Outcome(review.results, numbers, review.objections) for review in reviews]

        slots = dict(enumerate(self.written))
        call = ExecutorCall(
            goldens, slots, self.contract, self.view, False, after_call, self._wider_goldens, self.blank
        )
        return PluginGolden(
            call, staged, target, policy, [slot for slot in self.written if slot not in prepared.goldens]
        )

    def _viewed(self, staged: Staged, contents: Contents) -> Contents:
        """Of a tensor that is staged as its whole storage, TTK compares what the strides reach."""
        viewed = dict(contents)
        for number, (slot, tensor) in enumerate(self.written.items()):
            if staged.tensors[slot] is not tensor:
                viewed[number] = view_of(contents[number], tensor).flatten()
        return viewed

    def _review(self, contents: Contents, asks_compare: bool, wider: bool = False) -> Reviewed:
        by_slot = {slot: contents[number] for number, slot in enumerate(self.written)}
        if asks_compare or self.prepared.has_pre_compare:
            return self.ask(Review(by_slot, asks_compare, wider), "comparing the results")
        goldens = self._widened if wider else self.prepared.goldens
        results = [Held(self.written[slot].dtype, self.written[slot].shape, by_slot[slot]) for slot in goldens]
        return Reviewed(results, list(goldens.values()), None)

    def _check_follows_operator(self, results: list[Held]) -> None:
        """`pre_compare` may mask the outputs, cut them, or put the golden in their place."""
        flipped = {number: _lowest_bits_flipped(bits) for number, bits in self._first_launch.items()}
        try:
            others = self._review(flipped, asks_compare=False).results
        except Settled:
            return  # it cannot work with such values, and so it reads them
        if [result.shape for result in results] != [other.shape for other in others]:
            return
        compared = sum(
            np.count_nonzero(differ(one.bits, other.bits)) for one, other in zip(results, others, strict=True)
        )
        written = sum(self.written[slot].size for slot in self.prepared.goldens)
        if written and not compared:
            raise Settled("not_exercised", "the results of pre_compare are the same whatever the operator writes")
        note = Finding("not_compared", f"pre_compare keeps {compared:,} of the {written:,} elements of the outputs")
        if compared < written and note not in self.warnings:
            self.warnings.append(note)

    def _comparable(self, review: Reviewed, index: int) -> Held:
        result, golden = review.results[index], review.goldens[index]
        if result.shape == golden.shape:
            return golden
        if review.objections is None:
            raise wrong_size(list(self.prepared.goldens)[index], golden, result.shape)
        # Only the hook knows how the two relate, and it decides. The figures are of what the two have in common.
        bits = result.dtype.encode(golden.dtype.decode(golden.bits[: len(result.bits)]))
        return result._replace(bits=np.concatenate([bits, result.bits[len(bits) :]]))

    @cached_property
    def _widened(self) -> dict[Slot, Held]:
        return self.ask(Widen(host.available_memory()), "computing the golden")

    def _wider_goldens(self) -> list[Held] | None:
        try:
            shapes = [
                {slot: one.shape for slot, one in side.items()} for side in (self._widened, self.prepared.goldens)
            ]
            if shapes[0] != shapes[1]:
                return None
            review = self._review(self._first_launch, asks_compare=False, wider=True)
            return [self._comparable(review, index) for index in range(len(review.goldens))]
        except Settled:
            return None  # a plug-in need not be able to work at higher precision


def _lowest_bits_flipped(bits: Array) -> Array:
    flipped = bits.copy()
    flipped.view(np.uint8)[:: bits.itemsize] ^= 1
    return flipped


def wrong_size(slot: Slot, golden: Held, shape: tuple[int, ...]) -> Settled:
    shapes = f"the shape {list(golden.shape)}, and the output has {list(shape)}"
    return Settled("golden", f"the plug-in's golden for {slot_text(slot)} has {shapes}")


class PluginGolden(ExecutorGolden):
    """`without_golden` are staged with data, so that a write to one of them shows."""

    def __init__(
        self, call: ExecutorCall, staged: Staged, target: Target, policy: Policy, without_golden: list[Slot]
    ) -> None:
        super().__init__(call, staged, target, policy)
        self._without_golden = without_golden

    def outputs(self, launches: Mapping[Slot, Launches]) -> list[Output]:
        outputs = super().outputs(launches)
        if changed := [slot_text(slot) for slot in self._without_golden if _is_changed(launches[slot])]:
            message = f"the operator also wrote {', '.join(changed)}, for which the suite has no golden"
            self.shortfalls.append(Finding("not_exercised", message))
        return outputs


def _is_changed(launches: Launches) -> bool:
    return not launches.is_pure_output and not launches.are_unchanged(np.ones(len(launches.first), bool))
