"""The host memory and CPU time of attention's goldens at 8,192 tokens, beside what each case claims of the budget.

Each case's inputs are made and its golden is gone through in a process of its own, with no device.
"""

import multiprocessing
import resource
import time

from opconform.cases.discovery import SHIPPED
from opconform.cases.loader import load_cases
from opconform.cases.selection import Selection
from opconform.golden.standards.policy import Policy
from opconform.golden.targets import Target
from opconform.golden.tensors import torch
from opconform.runner.device.arena import Arena
from opconform.runner.judge.contract_golden import ContractGolden
from opconform.runner.pipeline.by_contract import memory_needed
from opconform.runner.staging import Staged, call_bytes

OPERATORS = ("aclnnFlashAttentionScore", "aclnnFlashAttentionScoreGrad")
CASE = "llama-3-8b-8192-one-of-8-cards"


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(name: str) -> None:
    torch.set_num_threads(1)
    case = next(case for case in load_cases(SHIPPED / f"{name}.json", Selection("nightly")) if case.name == CASE)
    [step] = case.steps(Target())
    at_first, started = peak_mib(), time.process_time()
    staged = Staged(Arena(), step.op, step.call, CASE)
    staged_at = time.process_time()
    ContractGolden(staged, Target(), Policy()).digest()
    seconds = f"inputs {staged_at - started:.1f} s, golden {time.process_time() - staged_at:.1f} s"
    claimed = memory_needed(step, *call_bytes(step.op, step.call), device_is_on_host=False) / 2**20
    print(f"{name}: {peak_mib() - at_first:.0f} MiB used, {claimed:.0f} MiB claimed; {seconds}", flush=True)


if __name__ == "__main__":
    for operator in OPERATORS:
        process = multiprocessing.get_context("fork").Process(target=measure, args=(operator,))
        process.start()
        process.join()
