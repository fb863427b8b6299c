"""What a stopwatch shows of whole commands on the simulator, each beside its baseline and its target.

The baseline is release 0.1, which is taken from this clone's history and run with the same libraries.
"""

import argparse
import io
import json
import math
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from stopwatch import MB, OPCONFORM, seconds_of, show

RELEASE = "eec27e2"
ROOT = Path(__file__).absolute().parents[1]
PARTS_OF_THE_PACKAGE = ("cases", "executors", "golden", "reports", "runner", "simulator")
RUN = (*OPCONFORM, "run", "--simulate", "--no-cache")
SHIPPED_CASE = "aclnnAdd/derived/twin/float32/out-transposed/first"


@dataclass
class Version:
    folder: Path
    variables: dict[str, str] = field(default_factory=dict)

    def run(self, *words: str | Path, best_of: int = 1) -> float:
        return seconds_of(self.folder, *RUN, *words, variables=self.variables, best_of=best_of)

    def pad_cases(self, shapes: list[list[int]], dtype: str = "float16") -> Path:
        args = {"self": {"dtype": dtype, "shape": "$shape"}, "padding": [1, 2]}
        cases = [{"id": "c", "matrix": {"shape": shapes}, "args": args}]
        path = self.folder / f"pads-{len(shapes)}.json"
        path.write_text(json.dumps({"format": 1, "op": "aclnnReplicationPad1d", "cases": cases}))
        return path

    def one_case(self, *words: str) -> float:
        return self.run(self.pad_cases([[1, 3]]), *words, best_of=3)


def released(folder: Path) -> Version:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder / "source")
    package = (folder / "source" / "api").rename(folder / "opconform")
    for part in PARTS_OF_THE_PACKAGE:
        (folder / "source" / part).rename(package / part)
    return Version(folder, {"PYTHONPATH": str(folder)})


def first_line(now: Version, before: Version) -> None:
    def seconds_to_a_line(version: Version) -> float:
        started = time.perf_counter()
        command = (*RUN, version.pad_cases([[1, 3]]))
        variables = {**os.environ, **version.variables}
        with subprocess.Popen(command, cwd=version.folder, env=variables, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            process.stdout.readline()
            seconds = time.perf_counter() - started
            process.communicate()
        return seconds

    own, old = (min(seconds_to_a_line(version) for _ in range(2)) for version in (now, before))
    show("The first line of a run", f"{own:.2f} s; release 0.1: {old:.1f} s", "1 s", own < 1)


def small_cases(now: Version, before: Version) -> None:
    shapes = [[rows, columns] for rows in range(1, 51) for columns in range(3, 103)]
    own, old = (
        len(shapes) / (version.run(version.pad_cases(shapes), best_of=2) - version.one_case())
        for version in (now, before)
    )
    show(
        "Small cases, one worker", f"{own:.0f} a second; release 0.1: {old:.0f}; {own / old:.1f}x", "2x", own >= 2 * old
    )


def case_by_id(now: Version, before: Version) -> None:
    own, old = (version.run("--case", SHIPPED_CASE, best_of=2) / version.one_case() for version in (now, before))
    show("run --case ID, over a one-case file", f"{own:.1f}x; release 0.1: {old:.1f}x", "1.5x", own <= 1.5)


def collecting(now: Version, before: Version) -> None:
    listed = ("--collect-only", "-qq", "--cache-dir=ids")
    show(
        "Collecting the ci tier of release 0.1, 54 operators", f"{before.run(*listed) - before.one_case(*listed):.1f} s"
    )
    start_up = now.one_case(*listed)
    for measure in ("Collecting the ci tier, the first time", "The same again, with the ids in the cache"):
        seconds = now.run(*listed) - start_up
        show(measure, f"{seconds:.1f} s", "10 s", seconds <= 10)


def peak_memory(now: Version, before: Version) -> None:
    """The worker's high-water mark counts every page of the arena that it touched, which is all that are used."""
    shape = [4, 30_000, 2_000]
    code = "import resource, sys; from opconform.runner.cli import main; main(sys.argv[1:]); "
    code += "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)"
    words = (sys.executable, "-c", code, "run", now.pad_cases([shape], "float32"), "--simulate", "--no-cache")
    said = subprocess.run(words, cwd=now.folder, check=True, capture_output=True, text=True).stdout
    peak = int(said.split()[-1]) / MB
    inputs, outputs = math.prod(shape) * 4 / MB, math.prod(shape[:-1]) * (shape[-1] + 3) * 4 / MB
    limit = inputs + 2 * outputs + 500
    figure = f"{peak:,.0f} MB for {inputs:,.0f} in and {outputs:,.0f} out"
    show("Peak host memory of a case", figure, f"{limit:,.0f} MB", peak <= limit)


def tiers(now: Version, before: Version) -> None:
    for tier, target in (("smoke", 180), ("ci", 720)):
        seconds = now.run(f"--tier={tier}", "-n2", f"--out={tier}")
        cases = (now.folder / tier / "results.jsonl").read_bytes().count(b"\n")
        figure = f"{seconds:.0f} s for {cases:,} cases, start-up included"
        show(f"The {tier} tier of all operators, two workers", figure, f"{target} s", seconds < target)


PARTS = {part.__name__: part for part in (first_line, small_cases, case_by_id, collecting, peak_memory, tiers)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as own_folder, tempfile.TemporaryDirectory() as old_folder:
        now, before = Version(Path(own_folder)), released(Path(old_folder))
        for name in args.parts or PARTS:
            PARTS[name](now, before)


if __name__ == "__main__":
    main()
