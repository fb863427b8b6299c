"""What a contract held when its cases were first derived.

Derivation picks dtypes and forms by their place in a list, and passes over calls that break a rule, so any edit would
give it other picks. It therefore runs on the contract as its baseline states it, and additions.py serves the rest.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from ...executors.contract.forms import at_turn
from ...executors.contract.operator import Operator, Rule, Support
from ...golden.dtypes import DType, dtype_named
from ...golden.targets import NEXT_RELEASE, Release

Names = tuple[str, ...]


class StatedRule(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A rule without its test, which is code and stays in the executor."""

    name: str
    outcome: Literal["refused", "disputed", "unsettled", "outside"] = "refused"
    on: Names = tuple(Rule.on)
    since: Release = Rule.since
    until: Release = Rule.until
    tightened: bool = False
    standard: bool = False  # it uses the test of the standard rule of its name

    @classmethod
    def of(cls, rule: Rule) -> "StatedRule":
        return cls(rule.name, rule.outcome, tuple(rule.on), rule.since, rule.until, rule.tightened, rule.broken is None)

    def applied_to(self, rule: Rule) -> Rule:
        scoped = replace(rule, on=self.on, since=self.since, until=self.until)
        return replace(scoped, outcome=self.outcome, tightened=self.tightened)


class Frame(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The parts of a contract that seldom change. When one grows, the contract gets a further baseline."""

    inputs: Names
    written: Names
    ranks: tuple[int, int]
    optional: Names = ()
    may_alias: dict[str, str] = {}
    lengths: dict[str, int] = {}
    converts: Names = ()
    computes: bool = False
    routes: Names = ()

    @classmethod
    def of(cls, op: Operator) -> "Frame":
        return cls(
            inputs=op.inputs,
            written=tuple(op.written),
            ranks=(op.ranks[0], op.ranks[1]),
            optional=tuple(sorted(op.optional)),
            may_alias=dict(op.may_alias),
            lengths=dict(op.lengths),
            converts=tuple(sorted(op.converts)),
            computes=op.compute is not None,
            routes=tuple(sorted(kind.__name__ for kind in op.routes)),
        )

    def is_within(self, other: "Frame") -> bool:
        return (
            (self.inputs, self.written) == (other.inputs, other.written)
            and other.ranks[0] <= self.ranks[0] <= self.ranks[1] <= other.ranks[1]
            and set(self.optional) <= set(other.optional)
            and self.may_alias.items() <= other.may_alias.items()
            and self.lengths.items() <= other.lengths.items()
            and set(self.converts) <= set(other.converts)
            and (other.computes or not self.computes)
            and set(self.routes) <= set(other.routes)
        )


class Baseline(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    op: str
    dtypes: Names
    forms: Names
    frame: Frame
    passing_dtypes: Names = ()  # those that come or go with a release
    mixes: dict[str, Names] = {}
    fixed: dict[str, Names] = {}
    rules: tuple[StatedRule, ...] = ()

    @classmethod
    def of(cls, op: Operator) -> "Baseline":
        lasting = {dtype for support in op.dtypes if support.is_lasting for dtype in support.dtypes}
        return cls(
            op=op.name,
            dtypes=_names(op.all_dtypes),
            forms=tuple(op.forms),
            frame=Frame.of(op),
            passing_dtypes=_names(dtype for dtype in op.all_dtypes if dtype not in lasting),
            mixes={name: _names(dtypes) for name, dtypes in op.mixes.items()},
            fixed={name: _names(dtypes) for name, dtypes in op.fixed.items()},
            rules=tuple(map(StatedRule.of, op.rules)),
        )

    def is_within(self, op: Operator) -> bool:
        """Whether the contract still has all that this states. A rule that is gone is merely left out."""
        return (
            set(self.dtypes) <= set(_names(op.all_dtypes))
            and set(self.forms) <= set(op.forms)
            and _all_listed(self.mixes, op.mixes)
            and _all_listed(self.fixed, op.fixed)
            and self.frame.is_within(Frame.of(op))
        )

    def restore(self, op: Operator) -> Operator:
        """The contract as it was, for choosing and building calls. What is expected of them is for `op` to say."""
        lasting = [name for name in self.dtypes if name not in self.passing_dtypes]
        return replace(
            op,
            dtypes=[Support(_dtypes(self.dtypes), since=NEXT_RELEASE), Support(_dtypes(lasting))],
            forms={label: at_turn(op.forms[label], turn) for turn, label in enumerate(self.forms)},
            mixes={name: _dtypes(names) for name, names in self.mixes.items()},
            fixed={name: _dtypes(names) for name, names in self.fixed.items()},
            rules=[stated.applied_to(rule) for stated, rule in self._matched_rules(op)],
            ranks=self.frame.ranks,
            optional=self.frame.optional,
            may_alias=self.frame.may_alias,
            lengths=self.frame.lengths,
            converts={name: op.converts[name] for name in self.frame.converts},
            compute=op.compute if self.frame.computes else None,
            routes={kind: route for kind, route in op.routes.items() if kind.__name__ in self.frame.routes},
        )

    def added_rules(self, op: Operator) -> list[Rule]:
        """Those with a test of their own."""
        known = {id(rule) for _, rule in self._matched_rules(op)}
        return [rule for rule in op.rules if rule.broken and id(rule) not in known]

    def _matched_rules(self, op: Operator) -> list[tuple[StatedRule, Rule]]:
        """Each stated rule with the one that has its test today. Of namesakes, one that is unchanged is preferred."""
        matched = []
        unmatched = [rule for rule in op.rules if rule.broken]
        for stated in self.rules:
            namesakes = [rule for rule in unmatched if rule.name == stated.name]
            if stated.standard:
                matched.append((stated, Rule(stated.name)))
            elif namesakes:
                rule = next((rule for rule in namesakes if StatedRule.of(rule) == stated), namesakes[0])
                unmatched.remove(rule)
                matched.append((stated, rule))
        return matched


def _names(dtypes: Iterable[DType]) -> Names:
    return tuple(dtype.name for dtype in dtypes)


def _dtypes(names: Iterable[str]) -> tuple[DType, ...]:
    return tuple(map(dtype_named, names))


def _all_listed(stated: Mapping[str, Names], listed: Mapping[str, Sequence[DType]]) -> bool:
    return all(name in listed and set(names) <= set(_names(listed[name])) for name, names in stated.items())
