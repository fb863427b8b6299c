"""The cases for the dtypes, forms, mixes and rules that a contract has gained since its baseline.

Each addition is tried on the baseline with that one thing added, so that no other addition can alter its cases.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import xxhash

from ...executors.contract.forms import at_turn
from ...executors.contract.operator import Form, Operator, Rule, Support
from ...golden.dtypes import DType
from ...golden.targets import REFERENCE_CHIP
from . import crossing, halves, large, notable, pairs, refusals, sweeps
from .axes import Choice, medium_axes
from .recipe import WHOLE, Derived, Shares, costly_forms, find_base_recipe
from .sizes import size_cases


@dataclass(frozen=True)
class _Addition:
    choice: Choice
    added_to: Callable[[Operator], Operator]


def added_cases(op: Operator, restored: Operator, rules: list[Rule], tier: str, shares: Shares) -> Iterator[Derived]:
    """What `tier` adds. `restored` is the contract as its baseline states it, and `rules` are the added ones."""
    if tier == "smoke":
        yield from refusals.of_added_rules(op, restored, [rule for rule in rules if not rule.tightened])
    if tier == "nightly":
        yield from refusals.of_added_rules(op, restored, rules)

    additions = list(_additions(op, restored))
    found = [derived for addition in additions for derived in _alone(restored, addition, tier, shares)]
    if tier != "smoke":
        for first, second in itertools.combinations(additions, 2):
            found += _together(restored, first, second, shares.general if tier == "ci" else 1)
    yield from (derived for derived in found if _mixes_as_listed(op, restored, derived))


def _additions(op: Operator, restored: Operator) -> Iterator[_Addition]:
    """The axes come in a fixed order, however the contract is written."""
    for dtype in op.all_dtypes:
        if dtype not in restored.all_dtypes:
            yield _Addition(("dtype", dtype.name), partial(_with_only_dtype, dtype))
    for label, form in op.forms.items():
        if label not in restored.forms:
            yield _Addition(("form", label), partial(_with_only_form, label, form))
    for name in op.parameters:
        for dtype in op.mixes.get(name, ()):
            if dtype not in restored.mixes.get(name, ()):
                yield _Addition((f"dtype:{name}", dtype.name), partial(_with_mix, name, dtype))
        for dtype in op.fixed.get(name, ()):
            if dtype not in restored.fixed.get(name, ()):
                yield _Addition((f"dtype:{name}", dtype.name), partial(_with_fixed, name, dtype))


def _with_only_dtype(dtype: DType, op: Operator) -> Operator:
    """The other arguments may have it too. `_mixes_as_listed` holds those cases back until the contract agrees."""
    mixes = {name: _joined(dtypes, dtype) for name, dtypes in op.mixes.items()}
    return replace(op, dtypes=[Support([dtype])], mixes=mixes)


def _with_only_form(label: str, form: Form, op: Operator) -> Operator:
    return replace(op, forms={label: at_turn(form, _hashed(label))})


def _with_mix(name: str, dtype: DType, op: Operator) -> Operator:
    mixes = {**op.mixes, name: _joined(op.mixes.get(name, op.all_dtypes), dtype)}
    return replace(op, mixes=mixes, rules=_without_same_dtype(op))


def _with_fixed(name: str, dtype: DType, op: Operator) -> Operator:
    fixed = {**op.fixed, name: _joined(op.fixed.get(name, ()), dtype)}
    return replace(op, fixed=fixed, rules=_without_same_dtype(op))


def _without_same_dtype(op: Operator) -> list[Rule]:
    """A change to that standard rule is an error once no argument is left for it to speak of."""
    return [rule for rule in op.rules if rule.broken or rule.name != "same dtype"]


def _joined(dtypes: Iterable[DType], added: DType) -> tuple[DType, ...]:
    return tuple(dict.fromkeys((*dtypes, added)))


def _hashed(text: str) -> int:
    return xxhash.xxh32_intdigest(text.encode())


def _mixes_as_listed(op: Operator, restored: Operator, derived: Derived) -> bool:
    [(_, call)] = derived.calls(REFERENCE_CHIP)
    return all(dtype in op.mixes[name] for name in restored.mixes for dtype in call.dtypes(name))


def _alone(restored: Operator, addition: _Addition, tier: str, shares: Shares) -> Iterator[Derived]:
    op, choice = addition.added_to(restored), addition.choice
    axis, _ = choice
    if tier == "smoke" and axis == "form":
        yield from sweeps.forms_on_a_matrix(op)
    if find_base_recipe(op) is None:
        return
    if tier == "smoke":
        yield from _smoke(op, axis)
    elif tier == "ci":
        yield from _ci(op, choice, shares)
    else:
        yield from _nightly(op, choice, shares)
    if tier != "smoke" and axis == "dtype":
        yield from size_cases(op, tier)
    if tier == "nightly" and axis == "form":
        yield from size_cases(op, "ci")  # a whole design for one form is too much for ci


def _smoke(op: Operator, axis: str) -> Iterator[Derived]:
    if axis == "dtype":
        yield from refusals.one_dtype(op, op.all_dtypes[0])
    if axis == "form":
        yield from sweeps.each_form(op)


def _ci(op: Operator, choice: Choice, shares: Shares) -> Iterator[Derived]:
    axis, label = choice
    share = shares.general
    if axis == "dtype":
        for group in (sweeps.dtype_pairs, sweeps.scalar_values, sweeps.lone_values, large.each_dtype):
            yield from group(op, share)
        for unthinned in (notable.cases, pairs.cases, halves.each_form):
            yield from unthinned(op)
    elif axis == "form":
        yield from sweeps.tiny_shapes(op, share)
        yield from notable.named(op, only_by_call=True)
        yield from halves.each_form(op)
    else:
        yield from sweeps.dtype_pairs(op, share, choice)
        yield from pairs.cases(op, choice)

    if axis in ("dtype", "form"):
        yield from crossing.long_lists(op, share)
        yield from crossing.in_place(op, share)
    if axis == "form" and label in costly_forms(op):
        return
    yield from crossing.crossed(op, shares, choice)
    if axis == "form":
        yield from large.one_choice(op, choice)


def _nightly(op: Operator, choice: Choice, shares: Shares) -> Iterator[Derived]:
    if shares != WHOLE:
        yield from _ci(op, choice, WHOLE)
    yield from crossing.crossed_again(op, choice)
    yield from large.crossed(op, choice)


def _together(restored: Operator, first: _Addition, second: _Addition, share: float) -> Iterator[Derived]:
    """One case in which two additions meet, if they lie on two axes."""
    pair = dict([first.choice, second.choice])
    if len(pair) < 2 or _hashed(str(pair)) >= share * 2**32:
        return
    op = second.added_to(first.added_to(restored))
    if find_base_recipe(op) is not None:
        # The dtype of a scalar or of a fixed argument is not among the usual axes.
        axes = medium_axes(op) | {axis: [label] for axis, label in pair.items()}
        yield from crossing.cover("cross", op, axes, [pair])
