"""Drafting known-failure entries from a run."""

import contextlib
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..common.names import operator_key
from ..common.text import printable, read_text, suggest
from ..common.versions import VersionRange
from .known import FAILED, FORMAT, MAX_BYTES, PRODUCTS, load_known
from .results import FAILURE_KINDS, Result, RunInfo
from .runs import RunError


def draft_entries(info: RunInfo, results: Iterable[Result], ops: list[str], reason: str | None) -> list[dict[str, Any]]:
    """An entry for each operator and way of failing. It names its cases and this release, so it hides nothing else."""
    wanted, seen = {operator_key(op): op for op in ops}, {}
    groups = defaultdict(list)
    for result in results:
        seen[operator_key(result.op)] = result.op
        kinds = tuple(kind for kind in FAILURE_KINDS if any(finding.kind == kind for finding in result.findings))
        if result.verdict in FAILED and kinds and (not wanted or operator_key(result.op) in wanted):
            status = result.status if "status" in kinds else None
            groups[result.op, kinds, status, result.findings[0].pattern].append(result)
    for key in wanted.keys() - seen.keys():
        raise RunError(f'The run has no case of "{wanted[key]}".{suggest(wanted[key], seen.values())}')

    scope = {"product": info.product} if info.product in PRODUCTS else {}
    with contextlib.suppress(ValueError):  # an install that does not tell its version
        VersionRange(info.cann or "")
        scope["cann"] = info.cann or ""
    entries = []
    for (op, kinds, status, pattern), failures in sorted(groups.items(), key=lambda group: str(group[0])):
        failures.sort(key=lambda result: result.id)
        symptom = pattern or failures[0].findings[0].message.partition("\n")[0]
        entry: dict[str, Any] = {"op": op, "reason": printable(reason or f"TODO: {symptom}"), **scope}
        entry["kind"] = list(kinds)
        if status is not None:
            entry["status"] = status
        entries.append(entry | {"case": [result.id for result in failures]})
    return entries


def to_toml(entries: list[dict[str, Any]]) -> str:
    def literal(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")  # the one control that JSON leaves

    lines = []
    for entry in entries:
        lines += ["", "[[known]]"]
        for key, value in entry.items():
            if key == "case":
                lines += ["case = [", *(f"  {literal(case)}," for case in value), "]"]
            else:
                lines.append(f"{key} = {literal(value)}")
    return "\n".join(lines) + "\n"


def append_entries(path: Path, entries: list[dict[str, Any]]) -> None:
    """Keep the file's text and comments, and leave it untouched unless the result loads."""
    path = path.resolve()
    text = read_text(path, MAX_BYTES).rstrip() if path.exists() else ""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_text(f"{text or f'format = {FORMAT}'}\n{to_toml(entries)}", encoding="utf-8")
        load_known(temporary)
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    except (OSError, RunError) as error:
        raise RunError(f"The entries cannot be added to {path}: {error}") from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
