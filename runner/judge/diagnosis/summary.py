"""Chooses among the claims that hold, and words the finding."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ....common.text import plural, some
from ....executors.contract.call import slot_text
from ....executors.contract.reference import SLAB
from ....golden.compare import Mismatch
from ....reports.results import Finding
from . import misreadings, values
from .evidence import Claim, Evidence
from .moves import Moves
from .places import Place, Places
from .spread import Spread

# Explaining values takes the golden and a few copies of it. Beyond this, only positions are described.
LARGEST_EXPLAINED = 1 << 26
Explanation = Callable[[Sequence[Evidence]], Claim | None]
# Causes come before positions, which may be a cause's side effect.
_CAUSES: tuple[Explanation, ...] = (
    values.true_as_two,
    values.sign_of_zero,
    values.special_values,
    values.rounded_through,
    misreadings.misread_layout,
    misreadings.written_as_dense,
    partial(values.special_values, alone=True),
    values.replaced_value,
    misreadings.rounded_arguments,
)
# A tensor that is written in place may have kept its values because they were computed wrongly.
_CAUSES_OF_UNCHANGED: tuple[Explanation, ...] = (values.special_values, partial(values.special_values, alone=True))


class _Verbs(NamedTuple):
    several: str
    one: str
    tensor: str

    def of(self, is_single: bool) -> str:
        return self.one if is_single else self.several


_VERBS = {
    "values": _Verbs("are wrong", "is wrong", "is wrong"),
    "never_written": _Verbs("were never written", "was never written", "has unwritten elements"),
    "not_deterministic": _Verbs("differ between launches", "differs between launches", "differs between launches"),
}


def diagnose(evidence: Sequence[Evidence]) -> Finding:
    """One finding for the evidence of one kind, from one or more outputs. It describes the first."""
    first = evidence[0]
    own = [one for one in evidence if one.slot[0] == first.slot[0] and one.dtype is first.dtype]
    spreads = [Spread(one.bad, one.shape) for one in own]
    with np.errstate(all="ignore"):
        pattern, headline = _describe(own, spreads)
    if others := [slot_text(one.slot) for one in evidence if not any(one is member for member in own)]:
        headline += f"; also affected: {some(others)}"
    message = "\n".join([headline, *_examples(first)])
    # Reports group by the pattern, and that two launches differ says more than where they do.
    return Finding(first.kind, message, None if first.kind == "not_deterministic" else pattern, spreads[0].error_map())


def _describe(own: Sequence[Evidence], spreads: Sequence[Spread]) -> Claim:
    """`own` is one output, or the members of one list."""
    first = own[0]
    counts = f"{sum(s.count for s in spreads):,} of {plural(sum(s.size for s in spreads), 'element')}"
    may_use_golden = _is_affordable(own)
    try:
        cause = _cause(own) if may_use_golden else None
    except MemoryError:
        cause, may_use_golden = None, False
    if cause:
        name = slot_text(first.slot) if len(own) == 1 else f"{first.slot[0]}, in {_members(own)},"
        return Claim(cause.pattern, f"{name} {cause.words}; {counts}")

    listed = len(first.staged.call.members(first.slot[0])) if first.staged else len(own)
    if len(own) < listed and all(_is_throughout(one, spread) for one, spread in zip(own, spreads, strict=True)):
        verb = _VERBS[first.kind].of(is_single=len(own) == 1)
        return Claim("list_members", f"{first.slot[0]}: only {_members(own)} of {listed:,} {verb}; {counts} there")

    claims = (_describe_one(one, spread, may_use_golden) for one, spread in zip(own, spreads, strict=True))
    claim = next(claims)
    if len(own) == 1:
        return claim
    agreed = claim.pattern == "other" or all(other.pattern == claim.pattern for other in claims)
    return Claim(claim.pattern if agreed else "other", f"{claim.words}; also affected: {_members(own[1:])}")


def _cause(own: Sequence[Evidence]) -> Claim | None:
    first = own[0]
    if first.kind == "values":
        explanations = _CAUSES
    elif first.kind == "never_written" and _is_updated_in_place(first):
        explanations = _CAUSES_OF_UNCHANGED
    else:
        return None
    return next(filter(None, (explain(own) for explain in explanations)), None)


def _is_updated_in_place(one: Evidence) -> bool:
    return one.staged is not None and one.slot[0] in one.staged.op.in_place and not one.staged.op.overwrites


def _is_affordable(own: Sequence[Evidence]) -> bool:
    staged = own[0].staged
    if staged is None:
        return sum(len(one.bad) for one in own) <= LARGEST_EXPLAINED
    written = sum(tensor.size for _, tensor in staged.outputs())
    # Unless the golden is small enough to be kept, each member's takes a pass over the whole list.
    passes = 1 if written <= SLAB else len(own)
    return max(written * passes, *(tensor.size for tensor in staged.tensors.values())) <= LARGEST_EXPLAINED


def _is_throughout(one: Evidence, spread: Spread) -> bool:
    if one.kind == "never_written":
        return spread.count == spread.size
    return 2 * spread.count > spread.size and 4 * (spread.last + 1 - spread.first) > 3 * spread.size


def _members(own: Sequence[Evidence]) -> str:
    numbers = [one.slot[1] or 0 for one in own]
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"members {numbers[0]} to {numbers[-1]}"
    noun = "members" if len(numbers) > 1 else "member"
    return f"{noun} {some(map(str, numbers), 4)}"


def _describe_one(one: Evidence, spread: Spread, may_use_golden: bool) -> Claim:
    name, verbs = slot_text(one.slot), _VERBS[one.kind]
    place = Places(spread, one.dtype, one.chip).find()
    counts = f"{spread.count:,} of {plural(spread.size, 'element')}"
    is_partly_right = spread.count < spread.size
    pattern = place.pattern if place else "other"
    content = None  # what the bad elements hold
    if one.kind == "never_written":
        pattern = "never_written"
    elif one.kind == "values":
        moves = Moves(one, spread) if may_use_golden and one.shape else None
        if moves and (shift := moves.shifted()):
            start = f", {place.phrase}" if place and place.pattern.startswith("from_") else ""
            return Claim(shift.pattern, f"{name} {shift.words}{start}; {counts}")
        content = values.constant(one, spread.count)
        if content is None and moves:
            content = moves.repeated()
        if content and pattern == "other":
            pattern = content.pattern

    if content and not (place and is_partly_right):
        return Claim(pattern, f"{name} {content.words}; {counts}")
    if place is None:
        return Claim(pattern, f"{counts} of {name} {verbs.of(is_single=spread.count == 1)}")
    words = _place_words(name, place, verbs)
    if content:
        words += f", and it {content.words}"
    return Claim(pattern, f"{words}; {counts}" if is_partly_right else words)


def _place_words(name: str, place: Place, verbs: _Verbs) -> str:
    if place.subject:
        words = f"{name}: {place.subject} {verbs.of(place.single)}"
    else:
        words = f"{name} {verbs.tensor} {place.phrase}"
    return f"{words} ({place.note})" if place.note else words


def _examples(evidence: Evidence) -> list[str]:
    def place(index: int) -> str:
        return f"{slot_text(evidence.slot)}{[int(i) for i in np.unravel_index(index, evidence.shape)]}"

    if evidence.kind == "not_deterministic" and evidence.second is not None:
        index = int(evidence.bad.argmax())
        one, other = (evidence.dtype.decode(side[index : index + 1])[0] for side in (evidence.actual, evidence.second))
        return [f"{place(index)} is {one!s}, and then {other!s}"]
    worst = [mismatch for mismatch in evidence.worst if evidence.bad[mismatch.index]]
    if not worst or evidence.kind == "never_written":
        return [f"the first is {place(int(evidence.bad.argmax()))}"]
    return [f"{place(mismatch.index)} is {mismatch.actual}, {_objection_to(mismatch)}" for mismatch in worst]


def _objection_to(mismatch: Mismatch) -> str:
    if mismatch.breaks:
        return f"which breaks {mismatch.breaks}"
    return f"expected {mismatch.expected}" + (f" ± {mismatch.allowance:.3g}" if mismatch.allowance else "")
