"""Huawei's ReplicationPad1d cases, run by opconform and by a plain harness, as whole commands less their start-up.

Huawei's ATK case files are not part of this project: name a folder that holds them with --atk or OPCONFORM_ATK_CASES.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from stopwatch import OPCONFORM, seconds_of, show

from opconform.cases.loader import load_cases
from opconform.executors.contract.call import Call
from opconform.golden.data import Choice, Normal, Uniform
from opconform.golden.targets import Target
from opconform.reports.runs import read_results
from opconform.runner.node.choose import choose_node
from opconform.runner.options import Settings

FILE = "atk_aclnnReplicationPad1d.json"
# A case as the file has it, and its call.
Pad = tuple[dict[str, Any], Call]


def pads_in(file: Path) -> list[Pad]:
    """The smallest comes first."""
    written = json.loads(file.read_text(encoding="utf-8"))
    calls = [case.steps(Target())[0].call for case in load_cases(file, Settings().selection()) or ()]
    return sorted(zip(written, calls, strict=True), key=lambda pad: pad[1].out.size)


def described(call: Call) -> dict[str, Any]:
    data = call.self.data
    if isinstance(data, Normal):
        source = ("normal", data.mean[0], data.deviation[1])
    else:
        assert isinstance(data, Choice | Uniform)
        source = ("constant", data.values[0], 0) if isinstance(data, Choice) else ("uniform", data.low, data.high)
    shapes = {"shape": call.self.shape, "out_shape": call.out.shape}
    return {"dtype": call.self.dtype.name, "data": source, "pads": call.padding, **shapes}


def plain_seconds(folder: Path, pads: list[Pad], best_of: int) -> float:
    calls = folder / "calls.json"
    calls.write_text(json.dumps([described(call) for _, call in pads]))
    harness = Path(__file__).with_name("plain_harness.py").absolute()
    variables = choose_node(Settings(root=folder, simulate=True)).environment
    return seconds_of(folder, sys.executable, harness, calls, variables=variables, best_of=best_of)


def own_seconds(folder: Path, pads: list[Pad], cache: str, best_of: int) -> float:
    (folder / FILE).write_text(json.dumps([written for written, _ in pads]))
    seconds = seconds_of(folder, *OPCONFORM, "run", FILE, "--simulate", cache, best_of=best_of)
    for run in (folder / "runs").iterdir():
        assert [result.verdict for result in read_results(run)] == ["pass"] * len(pads)
    shutil.rmtree(folder / "runs")
    return seconds


def against_plain(folder: Path, pads: list[Pad]) -> None:
    plain = plain_seconds(folder, pads, 1) - plain_seconds(folder, pads[:1], 3)
    elements = sum(call.out.size for _, call in pads)
    show(f"The plain harness: {len(pads)} cases, {elements / 1e9:.2f} billion elements", f"{plain:.1f} s")
    start_up = own_seconds(folder, pads[:1], "--no-cache", 3)
    # The first run starts with an empty cache, and fills it.
    for measure, target in (("opconform, with two launches and every check", 3.5), ("The same, with the cache", 6)):
        own = own_seconds(folder, pads, "--cache-dir=cache", 1) - start_up
        show(measure, f"{own:.1f} s: {plain / own:.1f}x", f"{target}x", plain / own >= target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--atk", type=Path, default=os.environ.get("OPCONFORM_ATK_CASES"), metavar="DIR")
    parser.add_argument("--no-largest", action="store_true", help="leave out the largest case, which needs 16 GB")
    args = parser.parse_args()
    file = next(args.atk.rglob(FILE), None) if args.atk else None
    if file is None:
        show("Huawei's pad cases", f"not measured: OPCONFORM_ATK_CASES names no folder with {FILE}")
        return
    pads = pads_in(file)
    with tempfile.TemporaryDirectory() as folder:
        against_plain(Path(folder), [pad for pad in pads if pad[1].out.size <= 10**8])
        if not args.no_largest:
            seconds = own_seconds(Path(folder), pads[-1:], "--no-cache", 1)
            show(f"The largest case, {pads[-1][1].out.size / 1e9:.2f} billion elements", f"passes in {seconds:.0f} s")


if __name__ == "__main__":
    main()
