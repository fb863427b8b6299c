"""Chooses among the claims that hold, and words the finding."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ....common.text import plural, some
from ....executors.contract.call import slot_text
from ....executors.contract.reference import SLAB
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
_CAUSES_OF_UNCHANGED = (values.special_values, partial(values.special_values, alone=True))
# For several elements, for one, and for the tensor.
_VERBS = {
    "values": ("are wrong", "is wrong", "is wrong"),
    "never_written": ("were never written", "was never written", "has unwritten elements"),
    "not_deterministic": ("differ between launches", "differs between launches", "differs between launches"),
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
    first, op = own[0], own[0].staged.op
    name = slot_text(first.slot) if len(own) == 1 else f"{first.slot[0]}, in {_members(own)},"
    counts = f"{sum(s.count for s in spreads):,} of {plural(sum(s.size for s in spreads), 'element')}"
    is_unchanged = first.kind == "never_written" and first.slot[0] in op.in_place and not op.overwrites
    explained = (first.kind == "values" or is_unchanged) and _is_affordable(own)
    causes = _CAUSES_OF_UNCHANGED if is_unchanged else _CAUSES
    try:
        cause = next(filter(None, (explain(own) for explain in causes)), None) if explained else None
    except MemoryError:
        cause, explained = None, False
    if cause:
        return Claim(cause.pattern, f"{name} {cause.words}; {counts}")

    listed = len(first.staged.call.members(first.slot[0]))
    if len(own) < listed and all(_is_throughout(one, spread) for one, spread in zip(own, spreads, strict=True)):
        verb = _VERBS[first.kind][len(own) == 1]
        return Claim("list_members", f"{first.slot[0]}: only {_members(own)} of {listed:,} {verb}; {counts} there")

    claim = _describe_one(first, spreads[0], explained)
    if len(own) == 1:
        return claim
    rest = zip(own[1:], spreads[1:], strict=True)
    agreed = claim.pattern == "other" or all(_describe_one(*pair, explained).pattern == claim.pattern for pair in rest)
    return Claim(claim.pattern if agreed else "other", f"{claim.words}; also affected: {_members(own[1:])}")


def _is_affordable(own: Sequence[Evidence]) -> bool:
    staged = own[0].staged
    written = sum(tensor.size for _, tensor in staged.outputs())
    # Unless the golden is small enough to be kept, each member's takes a pass over the whole list.
    work = max(written * (1 if written <= SLAB else len(own)), *(t.size for t in staged.tensors.values()))
    return work <= LARGEST_EXPLAINED


def _is_throughout(one: Evidence, spread: Spread) -> bool:
    if one.kind == "never_written":
        return spread.count == spread.size
    return 2 * spread.count > spread.size and 4 * (spread.last + 1 - spread.first) > 3 * spread.size


def _members(own: Sequence[Evidence]) -> str:
    numbers = [one.slot[1] or 0 for one in own]
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"members {numbers[0]} to {numbers[-1]}"
    return f"member{'s' * (len(numbers) > 1)} {some(map(str, numbers), 4)}"


def _describe_one(one: Evidence, spread: Spread, explained: bool) -> Claim:
    name, verbs = slot_text(one.slot), _VERBS[one.kind]
    place = Places(spread, one.dtype, one.chip).find()
    counts = f"{spread.count:,} of {plural(spread.size, 'element')}"
    pattern, held = place.pattern if place else "other", None
    if one.kind == "never_written":
        pattern = "never_written"
    elif one.kind == "values":
        moves = Moves(one, spread) if explained and one.shape else None
        if moves and (shift := moves.shifted()):
            start = f", {place.phrase}" if place and place.pattern.startswith("from_") else ""
            return Claim(shift.pattern, f"{name} {shift.words}{start}; {counts}")
        held = values.constant(one, spread.count) or (moves.repeated() if moves else None)
        pattern = held.pattern if held and pattern == "other" else pattern

    if held and not (place and spread.count < spread.size):
        return Claim(pattern, f"{name} {held.words}; {counts}")
    if place is None:
        return Claim(pattern, f"{counts} of {name} {verbs[spread.count == 1]}")
    words = _place_words(name, place, verbs) + (f", and it {held.words}" if held else "")
    return Claim(pattern, words + f"; {counts}" * (spread.count < spread.size))


def _place_words(name: str, place: Place, verbs: tuple[str, str, str]) -> str:
    words = f"{name}: {place.subject} {verbs[place.single]}" if place.subject else f"{name} {verbs[2]} {place.phrase}"
    return words + (f" ({place.note})" if place.note else "")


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
    return [
        f"{place(m.index)} is {m.actual}, expected {m.expected}" + (f" ± {m.allowance:.3g}" if m.allowance else "")
        for m in worst
    ]
