"""Which of a file's cases a run wants."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ..common.names import operator_key

if TYPE_CHECKING:
    from ..executors.contract.prototype import Prototype
    from .catalogue import Catalogue

TIERS = ("smoke", "ci", "nightly")


class Headers(Protocol):
    """Those of the install that the cases will run on. Both methods may raise ValueError."""

    def __call__(self, op: str) -> "Prototype | None":
        """`op` may be in any of the usual spellings."""

    def lacks(self, op: str) -> str:
        """The error for an operator that has neither a contract nor a declaration."""


@dataclass(frozen=True)
class Selection:
    tier: str = "ci"
    ops: frozenset[str] = frozenset()  # as `operator_key` gives them; empty for all
    smallest: int | None = None
    seed: int = 0
    # For ATK files, whose own executors make their goldens.
    plugins: tuple[Path, ...] = ()
    timeout: float | None = None
    max_case_bytes: int | None = None
    headers: Headers | None = None  # for operators with no contract
    # Where ids are asked for, the names that they may have in this file. A source need give no other cases.
    names: frozenset[str] | None = None
    random: int = 0  # how many cases are drawn for each operator
    rechecked: frozenset[str] = frozenset()  # the names, in this file, of random cases that come on top
    catalogue: "Catalogue | None" = None  # with one, derived cases may be collected by name, and built later

    def wants_tier(self, tier: str | None) -> bool:
        return tier is None or TIERS.index(tier) <= TIERS.index(self.tier)

    def wants_op(self, name: str) -> bool:
        return not self.ops or operator_key(name) in self.ops
