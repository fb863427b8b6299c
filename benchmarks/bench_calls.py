"""Counts the calls into CANN's runtime that a small case makes. On hardware each is a trip to the driver.

The baseline gives each tensor an allocation of its own, as large cases have, and makes new events for each launch.
"""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from opconform.cases.discovery import SHIPPED
from opconform.cases.loader import load_cases
from opconform.cases.model import Settled, Step
from opconform.golden.targets import Target
from opconform.runner.device.aclnn import Aclnn
from opconform.runner.device.arena import Arena
from opconform.runner.device.pool import Pool
from opconform.runner.device.protocol import Setup
from opconform.runner.device.trial import Trial
from opconform.runner.node.choose import choose_node
from opconform.runner.node.declared import selection_for
from opconform.runner.options import Settings
from opconform.runner.pipeline.by_contract import expectation_of
from opconform.runner.staging import Staged, call_bytes

OPERATORS = ("aclnnReplicationPad1d", "aclnnInplaceFillScalar", "aclnnClampMaxTensor", "aclnnForeachAddScalarList")
SMALL = 64 << 10
MEMORY = ("aclrtMalloc", "aclrtFree", "aclrtMemcpy", "aclrtMemset")
Figures = dict[str, float]


def small_steps(op: str) -> Iterator[Step]:
    """Those of the `ci` tier that are launched."""
    target = Target()
    for case in load_cases(SHIPPED / f"{op}.json", selection_for(Settings())) or ():
        try:
            step = case.steps(target)[0]
            if sum(call_bytes(step.op, step.call)) <= SMALL and expectation_of(step, target, ()).outcome == "values":
                yield step
        except Settled:
            continue


def counting(calls: Counter[str], name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def counted(*arguments: Any) -> Any:
        calls[name] += 1
        return function(*arguments)

    return counted


def count(steps: list[Step], packs: bool) -> Figures:
    """From an empty pool, and with the freeing of what it keeps."""
    backend, arena, calls, tensors = Aclnn(Setup("aclnn", 0)), Arena(), Counter[str](), 0
    backend.open_card()
    backend.packs_tensors = packs
    backend._stopwatch._keeps_events &= packs
    for name, function in list(vars(backend._cann).items()):
        if name.startswith("aclrt"):
            setattr(backend._cann, name, counting(calls, name, function))
    pool = Pool(backend)
    for step in steps:
        request = Staged(arena, step.op, step.call, "").request(2)
        reply = Trial(pool, arena, request).run()
        assert not reply.fatal and not reply.damage, reply
        tensors += len(request.buffers)
    pool.empty()
    memory, runtime = sum(calls[name] for name in MEMORY), calls.total()
    backend.close()
    return {"memory": memory / len(steps), "runtime": runtime / len(steps), "tensors": tensors / len(steps)}


def runtime_calls(op: str) -> tuple[Figures, Figures]:
    """For a case, on average: today's figures, and the baseline's."""
    environment = choose_node(Settings(simulate=True)).environment
    done = subprocess.run([sys.executable, __file__, op], env=environment, check=True, stdout=subprocess.PIPE)
    now, baseline = json.loads(done.stdout)
    return now, baseline


def main() -> None:
    print(f"{'Calls for a small case':28} {'tensors':>7} {'allocations and copies':>28} {'all of aclrt*':>28}")
    for op in OPERATORS:
        now, baseline = runtime_calls(op)
        cells = [f"{now[k]:.1f} against {baseline[k]:.1f}: {now[k] / baseline[k]:.0%}" for k in ("memory", "runtime")]
        print(f"{op:28} {now['tensors']:7.1f} {cells[0]:>28} {cells[1]:>28}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        chosen = list(small_steps(sys.argv[1]))[:1000]
        print(json.dumps([count(chosen, packs) for packs in (True, False)]))
    else:
        main()
