"""Print the options of `make run` when it has no ARGS: none on an Ascend node, and else those of a short run."""

from opconform.common.cores import usable_cores
from opconform.runner.node.choose import ascend_trace
from opconform.runner.node.free_memory import available_memory

# More would only wait for the one process that records.
MOST_WORKERS = 8
BYTES_OF_A_WORKER = 1 << 30


def options() -> list[str]:
    if ascend_trace() is not None:
        return []
    # -n auto would give one worker a simulated card, however many cores there are.
    workers = min(usable_cores(), available_memory() // BYTES_OF_A_WORKER, MOST_WORKERS)
    return ["--tier=smoke", f"-n{workers}"] if workers > 1 else ["--tier=smoke"]


if __name__ == "__main__":
    print(*options())
