"""Judges outputs that a test has written itself, with no device."""

from opconform.golden.standards.policy import Policy
from opconform.runner.device.protocol import Reply
from opconform.runner.judge.contract_golden import ContractGolden
from opconform.runner.judge.values import Criteria, Judge


def judgement_of(staged, target):
    """Of what the staged call's outputs hold for the first launch."""
    golden = ContractGolden(staged, target, Policy())
    return Judge(staged, Reply(), golden, Criteria(target, Policy(), staged.op, may_vary=False)).judgement()
