"""Which changes outside an output's elements are faults, and which the hardware is allowed."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from msgspec import structs

from ...common.text import plural
from ...executors.contract.call import Slot, Tensor, slot_text
from ...golden.dtypes import Array
from ...golden.targets import BLOCK_BYTES, SATURATING, Target
from ...reports.results import Finding
from ..device.protocol import Damage, Reply, Shared
from ..staging import Staged
from ..storages import bytes_of


def judge_damage(damages: Iterable[Damage], target: Target, refused: bool) -> tuple[list[Finding], list[Finding]]:
    """The findings, each sort once for a tensor, and the warnings, each sort once."""
    findings: dict[tuple[str, str | None], Finding] = {}
    warnings: dict[str, Finding] = {}
    for damage in damages:
        finding = structs.replace(_described(damage, refused), tensors=[damage.name])
        warning = _as_slack(finding, damage, target) if finding.pattern == "past_end" and not refused else None
        if warning is None:
            findings.setdefault((damage.name, finding.pattern), finding)
        else:
            warnings.setdefault(warning.kind, warning)
    return list(findings.values()), list(warnings.values())


def _described(damage: Damage, refused: bool) -> Finding:
    changed, name = plural(damage.changed, "byte"), damage.name
    if damage.first < 0:
        message = f"{changed} before the start of {name} changed, as far as {-damage.first:,} bytes before it"
        return Finding("out_of_bounds", message, "before_start", extent=damage.changed)
    if damage.first < damage.nbytes:
        why = "although the call was refused" if refused else "although it is only an input"
        message = f"{name} was changed, {why}: at least {changed}, from byte {damage.first:,} on"
        return Finding("input_modified", message, extent=damage.changed)
    beyond = plural(damage.last + 1 - damage.nbytes, "byte")
    message = f"{changed} behind the end of {name} changed, up to {beyond} past its {damage.nbytes:,}"
    return Finding("out_of_bounds", message, "past_end", extent=damage.changed)


def _as_slack(overrun: Finding, damage: Damage, target: Target) -> Finding | None:
    """The warning for an overrun that is allowed. aclrtMalloc rounds up to a block, and adds one but on the 950."""
    blocks_past = damage.last // BLOCK_BYTES - (damage.nbytes - 1) // BLOCK_BYTES
    if blocks_past > 1 or (blocks_past == 1 and target.product == "950"):
        return None
    if blocks_past == 0 or target.product in SATURATING:
        return Finding("slack", f"{overrun.message}, which is its legal slack")
    message = f"{overrun.message}. That is within aclrtMalloc's slack, but Huawei's own overrun check flags it"
    return Finding("out_of_bounds", message, "past_end")


def gap_damage(name: str, tensor: Tensor, storage: Array, gap_byte: int) -> Finding | None:
    """What lies in the storage but outside the view must be unchanged, with no slack. Fractals may be padded."""
    layout = tensor.placement
    if tensor.layout == "contiguous" or tensor.in_fractals or layout.is_dense(tensor.shape):
        return None
    changed = storage.view(np.uint8) != gap_byte
    by_element = changed.view(f"V{storage.itemsize}")
    layout.view(by_element, tensor.shape)[...] = np.zeros((), by_element.dtype)
    if not changed.any():
        return None
    where = np.flatnonzero(changed.reshape(-1, storage.itemsize).any(axis=1))
    message = f"{plural(len(where), 'element')} in the storage of {name} but outside its view changed"
    message += f", the first at position {where[0]:,}"
    return Finding("out_of_bounds", message, "gaps_written", extent=len(where), tensors=[name])


def shared_damage(staged: Staged, reply: Reply) -> list[Finding]:
    """In an allocation that several tensors share, all but the elements of the written ones must be unchanged."""
    findings: list[Finding] = []
    for shared, members in zip(staged.shared, staged.allocations, strict=True):
        if shared.role == "input":
            continue  # the device process has looked
        start = staged.bytes_at(shared.source, shared.nbytes)
        changed = staged.bytes_at(shared.first, shared.nbytes) != start
        if not reply.differing.isdisjoint(shared.members):
            changed |= staged.bytes_at(shared.second, shared.nbytes) != start
        inputs = {slot: tensor for slot, tensor in members.items() if staged.role(slot) == "input"}
        for slot in members.keys() - inputs.keys():
            bytes_of(changed, members[slot])[...] = False
        findings += _unwarranted(changed, shared, inputs)
    return findings


def _unwarranted(changed: Array, shared: Shared, inputs: Mapping[Slot, Tensor]) -> Iterator[Finding]:
    for slot, tensor in inputs.items():
        own = bytes_of(changed, tensor)
        if count := int(np.count_nonzero(own)):
            message = f"{slot_text(slot)} was changed, although it is only an input: {plural(count, 'byte')}"
            yield Finding("input_modified", f"{message}, in {shared.name}", extent=count, tensors=[slot_text(slot)])
            own[...] = False
    if count := int(np.count_nonzero(changed)):
        message = f"{plural(count, 'byte')} in {shared.name} but in no tensor's view changed"
        yield Finding("out_of_bounds", f"{message}, from byte {changed.argmax():,} on", "gaps_written", extent=count)
