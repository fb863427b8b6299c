"""Judges outputs that a test has written itself, with no device."""

from opconform.cases.native.arguments import read_call
from opconform.cases.native.tensor_data import literal
from opconform.executors.contract.registry import find_operator
from opconform.golden.standards.policy import Policy
from opconform.golden.targets import Target
from opconform.runner.device.arena import Arena
from opconform.runner.device.protocol import Reply
from opconform.runner.judge.contract_golden import ContractGolden
from opconform.runner.judge.values import Criteria, Judge
from opconform.runner.staging import Staged
from opconform.runner.storages import put_elements


def judgement_of(staged, target):
    """Of what the staged call's outputs hold for the first launch."""
    golden = ContractGolden(staged, target, Policy())
    return Judge(staged, Reply(), golden, Criteria(target, Policy(), staged.op, may_vary=False)).judgement()


def verdict(name, args, results, product="A2"):
    """ "wrong", "right", or the warnings with which the results pass."""
    op, arena = find_operator(name), Arena()
    try:
        staged = Staged(arena, op, read_call(op, args, ""), "")
        for (slot, tensor), values in zip(staged.outputs(), results, strict=True):
            buffer = staged.buffers[staged.positions[slot]]
            bits = literal(values, tensor.dtype).reshape(tensor.shape)
            put_elements(staged.bytes_at(buffer.first, buffer.nbytes), tensor, bits)
        found = judgement_of(staged, Target(product, saturates=product == "910"))
    finally:
        arena.close()
    warnings = " ".join(warning.kind for warning in found.warnings if warning.kind != "vacuous")
    return "wrong" if found.metrics.mismatches else warnings or "right"


def of(values, dtype="float32"):
    return {"dtype": dtype, "values": values}
