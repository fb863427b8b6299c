"""What a suite has for one operator, with or without a contract."""

from collections import Counter
from pathlib import Path
from typing import Any

from ..common.text import printable
from ..executors.contract.registry import entries, operators
from .coverage import Coverage
from .model import Case


def subject_of(case: Case) -> str:
    """ATK cases that name no aclnn operator often have a name each. They go together by their executor."""
    if case.atk and not case.atk.op and not case.atk.has_built_in_golden and not case.by_contract:
        return printable(case.atk.api_type)
    return case.op


class Census:
    def __init__(self, name: str) -> None:
        self._name = name
        contract = operators().get(name)
        self._coverage = Coverage(contract) if contract else None
        self._files: dict[Path, None] = {}
        self._goldens: Counter[str] = Counter()
        self._launches: int | None = None

    def add(self, file: Path, case: Case) -> None:
        self._files[file] = None
        self._goldens[self._golden_of(case)] += 1
        if case.launches is not None:
            self._launches = (self._launches or 0) + case.launches
        if self._coverage:
            self._coverage.add(case)

    def _golden_of(self, case: Case) -> str:
        """Who is to give it, as far as the files show."""
        if case.obstacle:
            return "unreadable" if case.fault else "skipped"
        if case.atk and case.atk.modules:
            return "suite"
        if case.ttk and (case.ttk.plugins.spec or case.ttk.plugins.golden):
            return "suite"
        if case.by_contract and self._coverage:
            return "contract"
        return "torch" if case.atk else "none"

    def summary(self) -> dict[str, Any]:
        if self._coverage:
            by_contract = self._coverage.summary() | {"executor": str(entries()[self._name].source)}
        else:
            by_contract = {"op": self._name, "prototype": None, "exact": None, "products": [], "coverage": {}}
            by_contract |= {"modes": [], "cases": self._goldens.total(), "executor": None}
        files = list(map(str, self._files))
        return by_contract | {"files": files, "goldens": dict(self._goldens.most_common()), "launches": self._launches}
