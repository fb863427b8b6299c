"""The search for the smallest case that still fails in the same way.

Candidates run under the name and the seed that the written file will have, so they get the data that it will get.
"""

import contextlib
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from msgspec.structs import replace as changed

from ...cases.errors import CaseFileError
from ...cases.json_text import parse
from ...cases.model import Case, Step
from ...cases.native.arguments import check_tensor
from ...cases.native.load import load_native
from ...cases.native.write import case_text
from ...cases.selection import Selection
from ...common.errors import UsageError
from ...executors.contract.call import Slot, Tensor
from ...executors.contract.described import Described
from ...executors.contract.expectation import Expectation, broken_rules, expect
from ...executors.contract.following import follows_other_inputs
from ...golden.data import Given, Normal
from ...reports.results import Result
from ..node.declared import InstalledHeaders
from ..pipeline.bisection import without_unneeded
from ..staging import call_bytes
from .edits import Change, check_values, edited, in_memory
from .knobs import Knob, knobs, ladder
from .replay import KeyedStep, NotReproducedError, Replay, Symptom, calls_of, case_of, failing_step, headline
from .simplifications import simplifications
from .without_contract import Freedom, freedom_for

Steps = tuple[Step, ...]
_NAMES = ("shrunk", "shrunk-b", "shrunk-c")
# Values are written out, for readers, up to the first size, and searched among up to the second.
_FEW_ELEMENTS, _PINNED_ELEMENTS = 32, 1 << 16
# From this size on a trial is slow, and is not spent on a small gain.
_LARGE_BYTES, _LEAST_GAIN = 4 << 20, 1 / 16
# Calls that hang are common on the way, so a trial gets less time than a run would give it.
_TRIAL_SECONDS, _TRIAL_BYTES_A_SECOND = 5.0, 20e6


class _OutOfTimeError(Exception):
    pass


@dataclass(frozen=True)
class Shrunk:
    name: str
    text: str  # of the case file
    before: Steps
    after: Steps
    result: Result  # of running that file
    trials: int
    finished: bool
    data_files: dict[str, bytes]  # to lie beside it
    caveat: str | None


class _File(NamedTuple):
    text: str
    steps: Steps
    result: Result
    data_files: dict[str, bytes]


def elements(steps: Sequence[Step]) -> int:
    return sum(tensor.size for step in steps for tensor in step.call.members(*step.op.tensors))


def _bytes(steps: Sequence[Step]) -> int:
    return sum(sum(call_bytes(step.op, step.call)) for step in steps)


def _identity(steps: Sequence[Step]) -> bytes:
    digest = xxhash.xxh3_128()
    for step in steps:
        digest.update(f"{step.op.name} {step.op.aliases} {step.status}".encode())
        for name, value in step.call.args.items():
            for member in (name, *value) if isinstance(value, list) else (name, value):
                if isinstance(member, Tensor) and isinstance(member.data, Given):
                    digest.update(member.data.bits.tobytes())
                    member = (member.dtype, member.shape, member.layout, member.format, member.memory)
                digest.update(repr(member).encode())
    return digest.digest()


class Shrinker:
    """Raises NotReproducedError. The `deadline`, by `time.monotonic`, ends the search but not the last check."""

    def __init__(self, replay: Replay, deadline: float) -> None:
        self._replay, self._deadline = replay, deadline
        self._case = replay.failure.case
        self._require_contract(self._case)
        self._first = replay.reproduce()
        self._symptom = Symptom.of(self._first)
        self._as_run = self._calls_up_to_the_failure()
        self._original: Steps = tuple(step for step, _ in self._as_run)
        self._name, self._steps, self._trials = _NAMES[0], self._original, 0
        self._kept: list[Steps] = []  # each case that failed, the smallest last
        self._refuted: set[bytes] = set()
        self._fresh = False
        self._freedom = Freedom()
        # The first call in a process also loads the operator's kernels, which can take seconds.
        self._patience = 0.0 if self._symptom.kind == "timeout" else 3 * self._first.times.get("device", 0.0)

    def _require_contract(self, case: Case) -> None:
        if not case.by_contract:
            cause = f"only a suite's own code describes this call of {case.op}, and a case file needs a contract"
            failure = self._replay.failure
            advice = "" if failure.settings.backend_info.through_torch else " `opconform repro` takes it."
            raise UsageError(f"{failure.result.id} cannot be shrunk: {cause}.{advice}")

    def _calls_up_to_the_failure(self) -> list[KeyedStep]:
        """The earlier cases that the failure needs become the first calls of one sequence."""
        replay, calls = self._replay, []
        seed = replay.failure.settings.seed
        for earlier in replay.failure.cases.of(replay.needed):
            self._require_contract(earlier)
            calls += calls_of(earlier, replay.target, seed)
        calls += calls_of(self._case, replay.target, seed)[: failing_step(self._first) + 1]
        # Only what a case file can say is kept, which an ATK case's standard is not.
        steps = [replay.as_replayed(Step(step.op, step.call, step.status)) for step, _ in calls]
        return [KeyedStep(in_memory(step), key) for step, (_, key) in zip(steps, calls, strict=True)]

    def shrink(self) -> Shrunk:
        with freedom_for(self._replay, self._original[-1], self._symptom.kind) as self._freedom:
            return self._shrink()

    def _shrink(self) -> Shrunk:
        self._start()
        start, finished = self._steps, self._search()
        found = self._as_file(self._steps)
        if found is None and not self._fresh and finished:
            # What earlier trials left in the process, such as a cached plan, has misled the search.
            self._fresh, self._steps, self._refuted = True, start, set()
            del self._kept[1:]
            finished = self._search()
            found = self._as_file(self._steps)
        found = found or self._larger_file()
        if found is None:
            cause = "It may hang on an ATK file's standard or executor, or on bits that a case file cannot give."
            raise NotReproducedError(f"No case file shows this failure ({headline(self._first)}). {cause}")
        return Shrunk(
            self._name,
            found.text,
            self._original,
            found.steps,
            found.result,
            self._trials,
            finished,
            found.data_files,
            self._freedom.caveat,
        )

    def _larger_file(self) -> _File | None:
        """Going back in growing strides keeps the number of these slow checks small."""
        *earlier, _ = self._kept
        distances = sorted({min(2**stride, len(earlier)) for stride in range(12)} - {0})
        return next(filter(None, (self._as_file(earlier[-distance]) for distance in distances)), None)

    def _start(self) -> None:
        """Finds data with which the case fails under its new name: that name's own, or else the run's."""
        self._fresh = len(self._original) > 1
        plain = tuple(edited(step, tensors=_with_fixed_normal) for step in self._original)
        for self._name in _NAMES:
            if self._fails(plain, patient=True):
                self._keep(plain)
                return
        self._name = _NAMES[0]
        self._keep(self._pinned(self._as_run))

    def _search(self) -> bool:
        # Ctrl-C ends the search as the deadline does, and keeps what it has found.
        with contextlib.suppress(_OutOfTimeError, KeyboardInterrupt):
            self._drop_calls()
            self._reduce()
            generated = self._steps
            if _is_small(generated, _PINNED_ELEMENTS) and self._try(self._pinned(self._as_written(generated))):
                self._reduce()
                # Long lists of values are worth their room only if they have made the case smaller.
                if not _is_small(self._steps, _FEW_ELEMENTS) and 10 * elements(self._steps) > 9 * elements(generated):
                    self._keep(generated)
            return True
        return False

    def _drop_calls(self) -> None:
        own = self._steps[-1].op.name
        self._try(self._steps[-1:])
        self._try(tuple(step for step in self._steps if step.op.name == own))
        *earlier, last = self._steps
        without_unneeded(earlier, lambda fewer: self._try((*fewer, last)))
        self._fresh = self._fresh and (len(self._steps) > 1 or len(self._original) == 1)

    def _reduce(self) -> None:
        """Exact limits come last. They are slow to find in a large case, and an odd extent can hold the others back."""
        for exact in (False, True):
            before = None
            while before is not self._steps:
                before = self._steps
                # Calls of a sequence often matter only while they are alike, so they first change together.
                singly = range(len(self._steps)) if len(self._steps) > 1 else ()
                for only in (None, *singly):
                    self._turn_knobs(only, exact)
                    self._simplify(only)
                self._drop_calls()

    def _model(self, only: int | None) -> Step:
        """The call from which changes are drawn. `only` is its number, or None where all of its operator change."""
        return self._steps[-1] if only is None else self._steps[only]

    def _turn_knobs(self, only: int | None, exact: bool) -> None:
        for name in [knob.name for knob in knobs(self._model(only)) if knob.value > 1]:
            # Turning one knob may have changed or removed the next.
            if knob := next((knob for knob in knobs(self._model(only)) if knob.name == name), None):
                self._turn(knob, only, exact)

    def _turn(self, knob: Knob, only: int | None, exact: bool) -> None:
        """Small values are cheap to try, so the search comes from below, and then closes in from above."""
        base, floor = self._steps, 0
        for value in ladder(knob.value):
            if self._try(self._applied(base, knob.turn(value), only), is_search=True):
                break
            floor = value
        else:
            value = knob.value
        if not exact:
            return
        # Steps that are powers of two keep the value's alignment for as long as they can.
        for step in (2**exponent for exponent in reversed(range((value - floor).bit_length()))):
            if value - step > floor and self._try(self._applied(base, knob.turn(value - step), only), is_search=True):
                value -= step

    def _simplify(self, only: int | None) -> None:
        done = 0
        while done < len(changes := list(simplifications(self._model(only)))):
            for change in changes[done:]:
                done += 1
                if self._try(self._applied(self._steps, change, only)):
                    break

    def _applied(self, steps: Steps, change: Change, only: int | None) -> Steps | None:
        """None unless the contract says of each changed call what it said before."""
        result = []
        for number, step in enumerate(steps):
            try:
                is_meant = step.op.name == steps[-1].op.name if only is None else number == only
                new = change(step) if is_meant else step
                for (name, _), tensor in new.call.slots(new.op.tensors):
                    check_tensor(tensor, new.op, name)
                    check_values(tensor, new.op)
                if new is not step and not self._is_as_valid(step, new):
                    return None
            except Exception:
                # A contract's rules and shapes may raise anything for arguments that make no sense.
                return None
            result.append(new)
        return tuple(result)

    def _is_as_valid(self, old: Step, new: Step) -> bool:
        if isinstance(old.op, Described):
            return self._freedom.allows(old, new)
        was, now = self._expectation(old), self._expectation(new)
        broken, still = (set(broken_rules(step.op, step.call)) for step in (old, new))
        if was.launches and old.status in (None, 0, "per-contract"):
            return now.launches and now.outcome in ("values", was.outcome) and still <= broken
        # Where only the case says that the call is to be refused, nothing tells which other calls are.
        return not was.launches and (now, still) == (was, broken)

    def _expectation(self, step: Step) -> Expectation:
        return expect(step.op, step.call, self._replay.target, self._replay.overrides(step.op, step.call))

    def _try(self, steps: Steps | None, is_search: bool = False) -> bool:
        if time.monotonic() > self._deadline:
            raise _OutOfTimeError
        if steps is None:
            return False
        size, current = _bytes(steps), _bytes(self._steps)
        has_grown = size > 2 * current + (1 << 16)
        is_slow_for_its_gain = is_search and _LARGE_BYTES < current * (1 - _LEAST_GAIN) < size
        if has_grown or is_slow_for_its_gain:
            return False
        identity = _identity(steps)
        if identity in self._refuted or identity == _identity(self._steps):
            return False
        # No case is visited twice, so the search cannot go round in a circle.
        self._refuted |= {identity, _identity(self._steps)}
        if not self._fails(steps):
            return False
        self._keep(steps)
        return True

    def _keep(self, steps: Steps) -> None:
        self._steps = steps
        self._kept.append(steps)

    def _fails(self, steps: Steps, patient: bool = False) -> bool:
        replay, case = self._replay, case_of(self._case, self._name, steps)
        timeout = max(_TRIAL_SECONDS + _bytes(steps) / _TRIAL_BYTES_A_SECOND, self._patience)
        timeout = min(timeout, replay.failure.settings.timeout or timeout)
        for _ in range(replay.attempts):
            self._trials += 1
            if self._symptom.kind == "timeout":
                result = replay.run_timed(case, 0, self._fresh, timeout)
            else:
                result = replay.run(case, 0, self._fresh, None if patient else timeout)
            if self._is_the_failure(result, steps):
                self._symptom = Symptom.of(result)
                return True
        return False

    def _is_the_failure(self, result: Result, steps: Steps) -> bool:
        """An earlier call may have a fault of its own that looks the same."""
        return self._symptom.matches(result) and failing_step(result) == len(steps) - 1

    def _as_written(self, steps: Steps) -> list[KeyedStep]:
        return calls_of(case_of(self._case, self._name, steps), self._replay.target, 0)

    def _pinned(self, calls: Sequence[KeyedStep]) -> Steps:
        """With their values written out, so that they keep them under any name and seed."""

        def pin(step: Step, key: str) -> Step:
            inputs = self._replay.stage(step, key).inputs

            def with_values(slot: Slot, tensor: Tensor) -> Tensor:
                # Elements that share memory cannot each be given a value.
                if slot not in inputs or not tensor.size or tensor.placement.overlaps(tensor.shape):
                    return _with_fixed_normal(slot, tensor)
                if tensor.is_packed_with_gaps or (step.op.overwrites and slot[0] in step.op.in_place):
                    return _with_fixed_normal(slot, tensor)
                if follows_other_inputs(step.op, step.call, slot):
                    return tensor
                return changed(tensor, data=Given(np.array(inputs[slot], order="C").reshape(-1)))

            return edited(step, tensors=with_values)

        return tuple(pin(step, key) for step, key in calls)

    def _as_file(self, steps: Steps) -> _File | None:
        """The text of the case file, if it fails as it should when it is read back and run as any other."""
        failure = self._replay.failure
        note = f"Shrunk from {failure.result.id}"
        selection = Selection(headers=InstalledHeaders(failure.settings))
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            # Those who keep their data in files get it back so.
            text = case_text(self._name, steps, self._case.overrides, note, folder if self._case.data_files else None)
            try:
                (case,) = load_native(parse(text), selection, folder)
            except CaseFileError:
                return None
            for _ in range(self._replay.attempts):
                result = self._replay.run(case, 0, fresh=True)
                if self._is_the_failure(result, steps):
                    return _File(text, steps, result, {path.name: path.read_bytes() for path in folder.iterdir()})
        return None


def _with_fixed_normal(slot: Slot, tensor: Tensor) -> Tensor:
    """ATK draws a mean and a deviation from ranges, for which our files have no words."""
    data = tensor.data
    if not isinstance(data, Normal):
        return tensor
    mean, deviation = ((sum(pair) / 2,) * 2 for pair in (data.mean, data.deviation))
    return changed(tensor, data=Normal(mean, deviation, data.bounds))


def _is_small(steps: Iterable[Step], most: int) -> bool:
    return sum(tensor.size for step in steps for tensor in step.call.members(*step.op.input_tensors)) <= most
