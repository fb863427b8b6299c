"""How results and runs read in the terminal."""

import re
from collections.abc import Sequence

from .. import simulator
from ..common.names import operator_key
from ..common.text import some
from ..reports.results import Finding, Result, RunInfo

_RETRY_LABELS = {"always": "it failed every time", "sometimes": "it fails only sometimes"}
_WORDS_WITH_DIGITS = re.compile(r"\S*\d\S*|\bbool\b")


def subject(info: RunInfo) -> str:
    backend = info.backend_info
    if not backend.launches:
        return "goldens only; no operator runs"
    if backend.takes_device:
        return f"torch on {info.device}; this checks goldens and tolerances, not an NPU"
    tested = f"{info.backend} on {info.soc or 'an unknown SoC'}, CANN {info.cann or 'of unknown version'}"
    if not info.simulated:
        return f"{tested} in {info.install}"
    faults = f", faults {', '.join(info.sim_faults)}" if info.sim_faults else ""
    return f"{tested}, SIMULATED on the CPU{faults}; no NPU is tested"


def fault_list(ops: Sequence[str] = ()) -> str:
    """For `--sim-fault list`: all the simulator's faults, or those that can show in these operators."""
    wanted = set(map(operator_key, ops))
    faults: list[str] = []
    quirks: list[str] = []
    for name, fault in sorted(simulator.catalogue().items()):
        if not wanted or wanted.intersection(map(operator_key, fault.ops)):
            section = quirks if fault.legal else faults
            section += [f"  {name}  ({some(fault.ops, 2)})", f"      {fault.description}"]
    titled = {"Faults:": faults, "Legal quirks, which must fail no case:": quirks}
    sections = ["\n".join([title, *lines]) for title, lines in titled.items() if lines]
    return "\n\n".join(sections) or f"The simulator has no fault for {', '.join(ops)}."


def headline(finding: Finding) -> str:
    return finding.message.partition("\n")[0]


def failure_text(result: Result) -> str:
    lines = []
    for finding in result.findings:
        first, *details = finding.message.split("\n")
        lines += [f"{finding.kind}: {first}", *(f"    {detail}" for detail in details)]
    lines += [f"case:  {result.id}", f"call:  {result.op}({result.shapes})"]
    if result.launched not in ([], [result.op]):
        lines.append(f"ran:   {', '.join(result.launched)}")
    if result.after:
        lines.append(f"after: {some(result.after)}, which the rerun runs first, in the same process")
    if result.standard is not None and result.standard.passed and result.verdict == "fail":
        lines.append(f'note:  its values pass the standard "{result.standard.name}"')
    if result.retry:
        lines.append(f"retry: {_RETRY_LABELS.get(result.retry, f'it fails only on card {result.card}')}")
    if result.rerun:
        lines.append(f"rerun: {result.rerun}")
    return "\n".join(lines)


def gist(finding: Finding, op: str) -> str:
    """The headline's first clause, without what varies from case to case: operators, dtypes and numbers."""
    return _WORDS_WITH_DIGITS.sub("", headline(finding).replace(op, "").partition(": ")[0])
