"""What the speed benchmarks share: timing a whole command, and printing a figure beside its target."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

OPCONFORM = (sys.executable, "-m", "opconform")
MB = 1e6


def show(measure: str, figure: str, target: str = "", met: bool | None = None) -> None:
    verdict = ""
    if met is not None:
        verdict = "met" if met else "MISSED"
    print(f"{measure:56} {figure:56} {target:12} {verdict}".rstrip(), flush=True)


def seconds_of(
    folder: Path, *command: str | Path, variables: Mapping[str, str] | None = None, best_of: int = 1
) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run(
            command, cwd=folder, env={**os.environ, **(variables or {})}, check=True, stdout=subprocess.DEVNULL
        )
        return time.perf_counter() - started

    return min(once() for _ in range(best_of))
