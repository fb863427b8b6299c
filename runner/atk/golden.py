"""The golden that a suite's executor gives, and the results that its `after_call` makes of each launch."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import xxhash

from ...cases.model import Settled
from ...common.text import plural
from ...executors.contract.call import Slot, slot_text
from ...executors.contract.described import ContractView
from ...executors.contract.operator import Operator
from ...golden.compare import Piece, same_bits
from ...golden.dtypes import Array, DType
from ...golden.layout import Shape
from ...golden.standards.policy import Policy
from ...golden.standards.whole import Objection
from ...golden.targets import Target
from ...golden.tolerance import Tolerance, has_tolerance
from ...reports.results import Finding
from ..judge.comparing import golden_bits
from ..judge.golden import Output
from ..judge.launches import Launches, differ
from ..judge.properties import Properties
from ..judge.survey import Survey
from ..staging import Staged
from .leeway import ContractLeeway, may_accumulate, other_overflows, row_scale
from .messages import Goldens, Held, Outcome

Contents = dict[int, Array]  # the bits of the written tensors, by the executor's numbers for them


@dataclass(frozen=True)
class ExecutorCall:
    """What an executor has said of a call, and the two things that it can still be asked."""

    goldens: Goldens
    slots: Mapping[int, Slot]  # where each of its tensors went
    contract: Operator | None
    view: ContractView | None  # None unless the contract has values for the call
    reaches_limits: bool  # some inputs span their dtype's whole range
    after_call: Callable[[list[Contents]], list[Outcome]]
    wider_goldens: Callable[[], list[Held] | None]
    blank: int = 0  # what the suite's own tool has in an output before the call: 0 or 1


class ExecutorGolden:
    """`shapes` and `tolerances` are filled by `outputs`, since only `after_call` tells what the results are."""

    has_values = True

    def __init__(self, call: ExecutorCall, staged: Staged, target: Target, policy: Policy) -> None:
        self._call, self._policy = call, policy
        self._leeway = ContractLeeway(call.view, staged, target, policy) if call.view else None
        self.survey = Survey(staged, target)
        self.shapes: dict[Slot, Shape] = {}
        self.tolerances: dict[Slot, Tolerance | None] = {}
        self.shortfalls: list[Finding] = []
        self.properties: Properties | None = None
        self._outputs: list[Output] = []
        self._pieces: list[list[Piece]] = []

    def prepare(self) -> None:
        """It was computed before the call, whose outputs take their shapes from it."""

    def digest(self) -> str | None:
        return self._call.goldens.digest or None

    def extent(self, slot: Slot) -> None:
        """Outputs have the golden's size."""

    def is_met_exactly(self) -> bool:
        return False

    def digest_outputs(self, launches: Mapping[Slot, Launches]) -> str:
        digest = xxhash.xxh3_128()
        for one in self._by_number(launches).values():
            digest.update(_filled(one, one.first, 0).view(np.uint8).data)
        return digest.hexdigest()

    def _by_number(self, launches: Mapping[Slot, Launches]) -> dict[int, Launches]:
        return {number: launches[slot] for number, slot in self._call.slots.items() if slot in launches}

    def outputs(self, launches: Mapping[Slot, Launches]) -> list[Output]:
        written = self._by_number(launches)
        contents = self._contents(written)
        first, *later = self._call.after_call(contents)
        self._check_counts(first, later)
        for index, golden in enumerate(self._call.goldens.results[: len(first.results)]):
            number = self._tensor_behind(first, index, contents[0])
            slot = (f"result{index}", None) if number is None else self._call.slots[number]
            output = self._output(slot, first, index, golden)
            if later:
                output.second = self._output(slot, later[0], index, golden)
            self._account_for_unwritten(output, written, number)
            self._add(output, index)
        outputs = self._with_properties(launches)
        if all(output.slot in launches for output in self._outputs):
            self._note_unread(launches)
        return outputs

    def _with_properties(self, launches: Mapping[Slot, Launches]) -> list[Output]:
        """They also judge an output that the executor hides, as many do with the indices of a sort."""
        if self._leeway is None or self._call.contract is None or not self._call.contract.properties:
            return self._outputs
        self.properties = self._leeway.properties_for(launches, self._golden_bits())
        if self.properties is None:
            return self._outputs
        outputs = list(self._outputs)
        for slot in [slot for slot in self.properties.judged if slot not in self.shapes]:
            one, tolerance = launches[slot], self._leeway.tolerances[slot]
            self.shapes[slot], self.tolerances[slot] = one.tensor.shape, tolerance
            outputs.append(Output(slot, one.tensor.dtype, one.tensor.shape, one.first, tolerance, one.unwritten))
        self.properties.apply(outputs, launches)
        return outputs

    def _golden_bits(self) -> dict[Slot, Array]:
        return {
            output.slot: golden_bits(output, self._whole_piece(output, golden))
            for output, golden in zip(self._outputs, self._call.goldens.results, strict=False)
        }

    def _contents(self, written: Mapping[int, Launches]) -> list[Contents]:
        """Elements that were never written become blank.

        Where they are a fault of their own, a second reading with another value shows which results they reach.
        """
        blank = self._call.blank
        first = {number: _filled(one, one.first, blank) for number, one in written.items()}
        is_traced = self._call.contract is not None and any(one.unwritten is not None for one in written.values())
        if not is_traced and all(one.varying is None for one in written.values()):
            return [first]
        filling = 1 - blank if is_traced else blank
        return [first, {number: _filled(one, one.second, filling) for number, one in written.items()}]

    def _check_counts(self, first: Outcome, later: list[Outcome]) -> None:
        given, due = len(first.results), len(self._call.goldens.results)
        if not given:
            raise Settled("golden", "the executor's after_call returned no result to compare")
        if any(len(outcome.results) != given for outcome in later):
            raise Settled("golden", "the executor's after_call gives the two launches different numbers of results")
        if given != due:
            counts = f"the executor gives {plural(given, 'result')} and {plural(due, 'golden')}"
            self.shortfalls.append(Finding("not_exercised", f"{counts}, so only {min(given, due)} could be compared"))

    def _note_unread(self, launches: Mapping[Slot, Launches]) -> None:
        unread = [slot for slot, one in launches.items() if one.is_pure_output and slot not in self.shapes]
        if names := [slot_text(slot) for slot in unread if launches[slot].tensor.size]:
            message = f"the executor's after_call leaves out {', '.join(names)}, whose values were not compared"
            self.shortfalls.append(Finding("not_exercised", message))

    def _tensor_behind(self, outcome: Outcome, index: int, contents: Contents) -> int | None:
        """The number of the written tensor that a result is, if `after_call` has left its elements as they were."""
        result, source = outcome.results[index], outcome.sources[index]
        alike = [
            number
            for number, bits in contents.items()
            if source in (None, number) and self._call.slots[number] not in self.shapes and _holds(result, bits)
        ]
        return alike[0] if len(alike) == 1 else None

    def _output(self, slot: Slot, outcome: Outcome, index: int, golden: Held) -> Output:
        result = outcome.results[index]
        if has_other_shape(result, golden):
            shapes = f"{list(result.shape)}, and its golden {list(golden.shape)}"
            raise Settled("golden", f"the executor gives {slot_text(slot)} the shape {shapes}")
        if golden.dtype.kind == "complex" and result.dtype.kind != "complex":
            raise Settled("golden", f"the golden is {golden.dtype}, and the result that it is for is {result.dtype}")
        output = Output(slot, result.dtype, result.shape, result.bits, self._tolerance(slot, result.dtype))
        if outcome.objections is not None:
            text = outcome.objections[index]
            output.has_comparator, output.objection = True, None if text is None else Objection(text)
        if self._has_benchmark(output):
            output.benchmark = _parts(_values(golden, result.dtype))
        return output

    def _tolerance(self, slot: Slot, dtype: DType) -> Tolerance | None:
        if self._leeway and slot in self._leeway.tolerances:
            return self._leeway.tolerances[slot]
        contract = self._call.contract
        is_exact = not has_tolerance(dtype) or (contract is not None and contract.is_exact(dtype))
        return self._policy.tolerance(dtype, is_exact)

    def _has_benchmark(self, output: Output) -> bool:
        return output.tolerance is not None and self._policy.wants_benchmark and self._call.goldens.wider is not None

    def _account_for_unwritten(self, output: Output, written: Mapping[int, Launches], number: int | None) -> None:
        sources = written.values() if number is None else [written[number]]
        count = sum(int(np.count_nonzero(one.unwritten)) for one in sources if one.unwritten is not None)
        if not count:
            return
        if self._call.contract is None:
            whose = "the outputs'" if number is None else "its"
            output.remarks = (
                f"{count:,} of {whose} elements were never written, and were taken as {self._call.blank}.",
            )
            return
        assert output.second is not None
        if number is None:
            output.unwritten = differ(output.bits, output.second.bits)
        else:
            output.bits, output.unwritten = written[number].first, written[number].unwritten
        output.second.unwritten = output.unwritten

    def _add(self, output: Output, index: int) -> None:
        goldens = self._call.goldens
        if self._has_benchmark(output) and goldens.wider is not None:
            whole = _against_benchmark(output.dtype, goldens.wider[index], goldens.results[index])
        else:
            whole = self._whole_piece(output, goldens.results[index])
        self.shapes[output.slot], self.tolerances[output.slot] = output.shape, output.tolerance
        self._outputs.append(output)
        self._pieces.append(self._with_leeway(output, whole))
        for piece in self._pieces[-1]:
            self.survey.see(output.slot, output.dtype, output.tolerance, piece)

    def _whole_piece(self, output: Output, golden: Held) -> Piece:
        if output.tolerance is None:
            with np.errstate(all="ignore"):
                is_as_stored = golden.dtype is output.dtype
                return Piece(0, golden.bits if is_as_stored else output.dtype.encode(golden.dtype.decode(golden.bits)))
        piece = Piece(0, _values(golden, output.dtype))
        may_overflow = self._call.reaches_limits and may_accumulate(self._call.contract)
        if may_overflow and self._policy.is_tolerance and output.dtype.kind == "float":
            piece.alternatives = partial(other_overflows, piece.golden)
        return piece

    def _with_leeway(self, output: Output, whole: Piece) -> list[Piece]:
        if output.tolerance is None and output.second is None and same_bits(output.bits, whole.golden):
            return [whole]  # no leeway is needed, so the contract's golden is spared
        if self._leeway and (pieces := self._leeway.applied_to(output.slot, output.dtype, whole)) is not None:
            return pieces
        if output.tolerance is not None and may_accumulate(self._call.contract):
            whole.scale = row_scale(whole.golden, output.shape)
        return [whole]

    def pieces(self) -> Iterator[tuple[Slot, Piece]]:
        for output, pieces in zip(self._outputs, self._pieces, strict=True):
            yield from ((output.slot, piece) for piece in pieces)

    def more_precise(self, slots: Collection[Slot]) -> list[tuple[Slot, Piece]] | None:
        """Many executors round every step to the inputs' dtype."""
        failing = [output for output in self._outputs if output.slot in slots]
        if not self._policy.is_tolerance or self._policy.wants_benchmark:
            return None
        if any(output.has_comparator or not output.dtype.is_inexact for output in failing):
            return None
        wider = self._call.wider_goldens()
        if wider is None:
            return None
        found = []
        for output, pieces, golden in zip(self._outputs, self._pieces, wider, strict=False):
            if output.slot in slots:
                pieces = self._with_leeway(output, self._whole_piece(output, golden))
            found += [(output.slot, piece) for piece in pieces]
        return found


def _filled(launches: Launches, bits: Array, value: int) -> Array:
    if launches.unwritten is None:
        return bits
    filling = launches.tensor.dtype.encode([value]) if value else np.zeros(1, bits.dtype)
    return np.where(launches.unwritten, filling, bits)


def _holds(result: Held, bits: Array) -> bool:
    return result.bits.dtype == bits.dtype and len(result.bits) == len(bits) and same_bits(result.bits, bits)


def has_other_shape(result: Held, golden: Held) -> bool:
    return _squeezed(result.shape) != _squeezed(golden.shape) and bool(len(result.bits) or len(golden.bits))


def _squeezed(shape: Shape) -> list[int]:
    return [extent for extent in shape if extent != 1]


def _values(golden: Held, dtype: DType) -> Array:
    """In a type that is wide enough to judge a result of `dtype`."""
    values = golden.dtype.decode(golden.bits)
    if dtype.kind == "complex":
        return values.astype(np.complex128)
    if values.dtype.kind != "f" or dtype.bits > 32:
        return values.astype(np.float64)
    return values.astype(np.float32) if values.dtype == np.float16 else values


def _parts(values: Array) -> Array:
    return values.view(values.real.dtype)


def _against_benchmark(dtype: DType, wider: Held, plain: Held) -> Piece:
    """The wider run is the golden. A result may be infinite or NaN just as either of the two runs is."""
    precise, benchmark = _values(wider, dtype), _values(plain, dtype)
    golden = np.where(np.isfinite(precise), precise, benchmark)
    return Piece(0, golden, alternatives=lambda: [precise, np.where(np.isfinite(benchmark), golden, benchmark)])
