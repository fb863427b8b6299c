"""Which of a file's cases a run wants."""

from dataclasses import dataclass
from pathlib import Path

from ..common.names import operator_key

TIERS = ("smoke", "ci", "nightly")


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

    def wants_tier(self, tier: str | None) -> bool:
        return tier is None or TIERS.index(tier) <= TIERS.index(self.tier)

    def wants_op(self, name: str) -> bool:
        return not self.ops or operator_key(name) in self.ops
