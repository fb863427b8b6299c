"""How much of an operator's contract a set of cases reaches."""

from contextlib import suppress
from typing import Any

from ..executors.contract.call import Call
from ..executors.contract.described import Described
from ..executors.contract.expectation import broken_rules, is_invalid_everywhere
from ..executors.contract.operator import Operator
from ..executors.contract.rules import rules_of
from ..golden.targets import NEXT_RELEASE, Target
from .model import Case, Settled, Step

_LAYOUTS = ("contiguous", "transposed", "gaps", "offset")


class Coverage:
    def __init__(self, op: Operator) -> None:
        self._op, self._cases = op, 0
        low, high = op.ranks
        self._wanted = {
            "dtypes": [dtype.name for dtype in op.all_dtypes],
            "rules": list(dict.fromkeys(rule.name for rule in rules_of(op) if rule.name != "racing output")),
            "ranks": [str(rank) for rank in range(low, high + 1)],
            "layouts": [f"{name} {layout}" for name in op.tensors for layout in _LAYOUTS],
        }
        self._seen: dict[str, set[str]] = {part: set() for part in self._wanted}

    def add(self, case: Case) -> None:
        self._cases += 1
        try:
            steps = case.steps(Target())
        except Settled:
            return
        for call in filter(None, map(self._as_contracts_call, steps)):
            broken = broken_rules(self._op, call)
            self._seen["rules"].update(rule.name for rule in broken)
            if not is_invalid_everywhere(broken):
                first = call.members(self._op.tensors[0])
                self._seen["dtypes"].update(tensor.dtype.name for tensor in first)
                self._seen["ranks"].update(str(tensor.rank) for tensor in first)
                self._seen["layouts"].update(f"{slot[0]} {t.layout}" for slot, t in call.slots(self._op.tensors))

    def _as_contracts_call(self, step: Step) -> Call | None:
        """A recorded call has an operator of its own making."""
        op = step.op
        if op is self._op:
            return step.call
        if isinstance(op, Described) and op.name == self._op.name and op.prototype.is_called_like(self._op.prototype):
            with suppress(ValueError):
                return op.view_for(self._op, step.call).call
        return None

    def summary(self) -> dict[str, Any]:
        op = self._op
        coverage = {
            part: {
                "covered": [item for item in wanted if item in self._seen[part]],
                "missing": [item for item in wanted if item not in self._seen[part]],
            }
            for part, wanted in self._wanted.items()
        }
        return {
            "op": op.name,
            "prototype": str(op.prototype),
            "exact": all(map(op.is_exact, op.all_dtypes)),
            "products": [product for product in op.products if op.supported(product, NEXT_RELEASE)],
            "modes": list(map(str, op.modes)),
            "cases": self._cases,
            "coverage": coverage,
        }
