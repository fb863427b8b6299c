"""The files that keep baselines, one on each line: ours in this folder, and a user's beside their executors."""

import fcntl
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path

import msgspec

from ...common.text import read_text
from ...executors.contract.operator import Operator
from ...executors.contract.registry import entries
from .baseline import Baseline, Frame
from .recipe import find_base_recipe, no_cases

LOCK_NAME = "opconform.lock"
SHIPPED_LOCK = Path(__file__).with_name(LOCK_NAME)
_MAX_BYTES = 1 << 26
_HEADING = """\
# Written by opconform. Commit this file: with it, adding to a contract only adds to the ids of its derived cases.
# Each line states what a contract once held. Without an operator's lines, its cases are chosen afresh.
"""


def baselines_of(op: Operator) -> list[Baseline]:
    """Oldest first. A user's operator that has no baseline yet gets one here."""
    baselines = _in_force(op, _shipped()[op.name])
    entry = entries().get(op.name)
    if entry and entry.op is op and not entry.shipped and entry.source.is_file():
        # Even where it replaces a shipped operator, since its ids may be older than its lock file.
        own = record(op, entry.source.with_name(LOCK_NAME))
        baselines += [baseline for baseline in own if baseline not in baselines]
    else:
        baselines = _completed(op, baselines)
    if not baselines:
        raise no_cases(op)
    return baselines


def record(op: Operator, path: Path) -> list[Baseline]:
    """The operator's baselines in this file, to which today's is added if they need it."""
    recorded = _in_force(op, read_lock(path)[op.name])
    baselines = _completed(op, recorded)
    if baselines == recorded:
        return baselines
    try:
        with path.open("a") as held:
            fcntl.flock(held, fcntl.LOCK_EX)  # every worker of a run comes here at once
            recorded = _in_force(op, read_lock(path)[op.name])
            baselines = _completed(op, recorded)
            if baselines != recorded:
                _append(path, baselines[-1])
    except OSError as error:
        cause = f"{path} cannot be written: {error.strerror}"
        warnings.warn(f"{cause}. Without it, an edit to {op.name} changes the ids of its derived cases.", stacklevel=1)
    return baselines


def _in_force(op: Operator, recorded: list[Baseline]) -> list[Baseline]:
    """An edit that takes something away from the contract ends a baseline."""
    return [each for each in recorded if each.is_within(op) and find_base_recipe(each.restore(op))]


def _completed(op: Operator, baselines: list[Baseline]) -> list[Baseline]:
    """With today's, if none has today's frame and it gives any cases."""
    if any(baseline.frame == Frame.of(op) for baseline in baselines) or find_base_recipe(op) is None:
        return baselines
    return [*baselines, Baseline.of(op)]


@cache
def _shipped() -> defaultdict[str, list[Baseline]]:
    return read_lock(SHIPPED_LOCK)


def read_lock(path: Path) -> defaultdict[str, list[Baseline]]:
    baselines = defaultdict(list)
    for number, line in enumerate(_text(path).split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            baseline = msgspec.json.decode(line, type=Baseline)
        except msgspec.DecodeError as error:
            advice = "Restore the line, or delete it to have that operator's cases chosen afresh."
            raise ValueError(f"line {number} of {path} is damaged: {error}. {advice}") from None
        baselines[baseline.op].append(baseline)
    return baselines


def _text(path: Path) -> str:
    try:
        return read_text(path, _MAX_BYTES) if path.exists() else ""
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None


def _append(path: Path, baseline: Baseline) -> None:
    lines = (_text(path) or _HEADING).rstrip("\n")
    path.write_bytes(b"%s\n%s\n" % (lines.encode(), msgspec.json.encode(baseline)))
