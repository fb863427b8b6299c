"""Give each shipped operator that needs one a baseline in cases/derive/opconform.lock. No line is ever changed."""

from opconform.cases.derive.lock import SHIPPED_LOCK, record
from opconform.executors.contract.registry import operators

for op in operators().values():
    record(op, SHIPPED_LOCK)
