"""Which changes outside an output's elements are faults, and which the hardware is allowed."""

from collections.abc import Iterable

import numpy as np

from ...common.text import plural
from ...executors.contract.call import Tensor
from ...golden.dtypes import Array
from ...golden.targets import BLOCK_BYTES, SATURATING, Target
from ...reports.results import Finding
from ..device.protocol import Damage


def judge_damage(damages: Iterable[Damage], target: Target, refused: bool) -> tuple[list[Finding], list[Finding]]:
    """The findings and the warnings, each at most once for a tensor."""
    findings: dict[tuple[str, str], Finding] = {}
    warnings: dict[tuple[str, str], Finding] = {}
    for damage in damages:
        changed, name = plural(damage.changed, "byte"), damage.name
        if 0 <= damage.first < damage.nbytes:
            why = "although the call was refused" if refused else "although it is only an input"
            message = f"{name} was changed, {why}: at least {changed}, from byte {damage.first:,} on"
            findings.setdefault((name, "inside"), Finding("input_modified", message))
        elif damage.first < 0:
            message = f"{changed} before the start of {name} changed, as far as {-damage.first:,} bytes before it"
            findings.setdefault((name, "before"), Finding("out_of_bounds", message, "before_start"))
        else:
            beyond = plural(damage.last + 1 - damage.nbytes, "byte")
            message = f"{changed} behind the end of {name} changed, up to {beyond} past its {damage.nbytes:,}"
            blocks_past = damage.last // BLOCK_BYTES - (damage.nbytes - 1) // BLOCK_BYTES
            # aclrtMalloc rounds up to a block, and adds one more on every chip but the 950.
            if refused or blocks_past > 1 or (blocks_past == 1 and target.product == "950"):
                findings.setdefault((name, "behind"), Finding("out_of_bounds", message, "past_end"))
            elif blocks_past == 0 or target.product in SATURATING:
                warnings.setdefault(("", "slack"), Finding("slack", f"{message}, which is its legal slack"))
            else:
                message += ". That is within aclrtMalloc's slack, but Huawei's own overrun check flags it"
                warnings.setdefault(("", "behind"), Finding("out_of_bounds", message, "past_end"))
    return list(findings.values()), list(warnings.values())


def gap_damage(name: str, tensor: Tensor, storage: Array, gap_byte: int) -> Finding | None:
    """What lies in the storage but outside the view must be unchanged, with no slack."""
    layout = tensor.placement
    if tensor.layout == "contiguous" or layout.is_dense(tensor.shape):
        return None
    changed = storage.view(np.uint8) != gap_byte
    by_element = changed.view(f"V{storage.itemsize}")
    layout.view(by_element, tensor.shape)[...] = np.zeros((), by_element.dtype)
    if not changed.any():
        return None
    where = np.flatnonzero(changed.reshape(-1, storage.itemsize).any(axis=1))
    message = f"{plural(len(where), 'element')} in the storage of {name} but outside its view changed"
    return Finding("out_of_bounds", f"{message}, the first at position {where[0]:,}", "gaps_written")
