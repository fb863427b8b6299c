"""Calls that a rule disputes, until a release's page and source both offer them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...golden.targets import RELEASES, Release
from .call import Call
from .operator import Rule


class Promise(NamedTuple):
    """On these products and from this release on, the disputed `rule` spares the calls for which it `holds`."""

    rule: str
    holds: Callable[[Call], bool]
    on: Sequence[str]
    since: Release


def with_promises(rules: Sequence[Rule], promises: Sequence[Promise]) -> list[Rule]:
    by_rule = {promise.rule: promise for promise in promises}
    found = []
    for rule in rules:
        is_eased = rule.outcome == "disputed" and rule.name in by_rule
        found += _split(rule, by_rule[rule.name]) if is_eased else [rule]
    return found


def _split(rule: Rule, promise: Promise) -> list[Rule]:
    """The whole test comes first, since a baseline takes the first namesake to choose its cases."""

    def is_still_broken(c: Call) -> bool:
        return bool(rule.broken and rule.broken(c)) and not promise.holds(c)

    return [
        replace(rule, until=max(release for release in RELEASES if release < promise.since)),
        replace(rule, since=promise.since, on=[product for product in rule.on if product not in promise.on]),
        replace(rule, since=promise.since, on=promise.on, broken=is_still_broken),
    ]
