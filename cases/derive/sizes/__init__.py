"""Cases in which several sizes matter at once. No budget thins them.

Their tables are fixed for good, since a size takes its turn by its place: a new size goes at the end of its table.
"""

from collections.abc import Iterator

from ....executors.contract.operator import Operator
from ..recipe import Derived
from . import broadcasts, counts, lengths, routes, views
from .design import cases_of


def size_cases(op: Operator, tier: str) -> Iterator[Derived]:
    """What `tier`, which is ci or nightly, adds."""
    for module in (lengths, routes, broadcasts, views, counts):
        for group in module.groups(op):
            yield from cases_of(op, group, tier)
