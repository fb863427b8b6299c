"""How results and runs read in the terminal."""

import shlex
from collections import Counter
from pathlib import Path

from ..reports.results import CONTRACT_KINDS, MEMORY_KINDS, VALUE_KINDS, VERDICTS, Result, RunInfo
from .options import NO_BACKEND, Settings

# The options on which a case's verdict can depend.
_REPEATED = ("backend", "device", "sim_soc", "sim_cann", "sim_fault", "seed", "timeout", "standard", "plugin")
_RETRY_LABELS = {"always": "it failed every time", "sometimes": "it fails only sometimes"}


def rerun_command(settings: Settings, info: RunInfo, file: Path, case_id: str, tier: str | None) -> str:
    words = ["opconform", "check" if settings.backend == NO_BACKEND else "run", str(file), f"--case={case_id}"]
    words += ["--tier=nightly"] * (tier == "nightly")
    words += ["--simulate"] * (info.simulated and (settings.simulate or "ASCEND_HOME_PATH" not in info.environment))
    words += ["--no-simulate"] * (settings.simulate is False)
    for name, value in settings.changed().items():
        if name in _REPEATED and value != NO_BACKEND:
            values = value if isinstance(value, tuple) else [value]
            words += [f"--{name.replace('_', '-')}={Path(v).resolve() if name == 'plugin' else v}" for v in values]
    return shlex.join(words)


def failure_text(result: Result) -> str:
    lines = []
    for finding in result.findings:
        headline, *details = finding.message.split("\n")
        lines += [f"{finding.kind}: {headline}", *(f"    {detail}" for detail in details)]
    lines += [f"case:  {result.id}", f"call:  {result.op}({result.shapes})"]
    if result.standard is not None and result.standard.passed and result.verdict == "fail":
        lines.append(f'note:  its values pass the standard "{result.standard.name}"')
    if result.retry:
        lines.append(f"retry: {_RETRY_LABELS.get(result.retry, f'it fails only on card {result.card}')}")
    return "\n".join([*lines, f"rerun: {result.rerun}"])


def subject(info: RunInfo) -> str:
    if info.backend == NO_BACKEND:
        return "goldens only; no operator runs"
    if info.backend == "torch":
        return f"torch on {info.device}; this checks goldens and tolerances, not an NPU"
    tested = f"{info.backend} on {info.soc or 'an unknown SoC'}, CANN {info.cann or 'of unknown version'}"
    faults = f", faults {', '.join(info.sim_faults)}" if info.sim_faults else ""
    return (
        f"{tested}, SIMULATED on the CPU{faults}; no NPU is tested" if info.simulated else f"{tested} in {info.install}"
    )


class Tally:
    def __init__(self) -> None:
        self.verdicts: Counter[str] = Counter()
        self._causes: Counter[str] = Counter()

    def add(self, result: Result) -> None:
        self.verdicts[result.verdict] += 1
        if result.verdict == "fail":
            kinds = {finding.kind for finding in result.findings}
            groups = (
                ("wrong values", VALUE_KINDS),
                ("memory faults", MEMORY_KINDS),
                ("contract mismatches", CONTRACT_KINDS),
            )
            self._causes.update(name for name, members in groups if kinds.intersection(members))

    @property
    def failed(self) -> int:
        return sum(self.verdicts[verdict] for verdict in ("fail", "crash", "timeout", "error"))

    def __str__(self) -> str:
        causes = ", ".join(f"{name}: {count:,}" for name, count in sorted(self._causes.items(), reverse=True))
        parts = [f"{self.verdicts[v]:,} {v}" + f" ({causes})" * (v == "fail") for v in VERDICTS if self.verdicts[v]]
        return ", ".join(parts) or "no results"
