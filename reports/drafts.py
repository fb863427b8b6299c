"""Drafting known-failure entries from a run."""

import contextlib
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from ..common.errors import UsageError
from ..common.files import MAX_TOML_BYTES
from ..common.names import PRODUCTS, operator_key
from ..common.text import printable, read_text, suggest
from ..common.versions import VersionRange
from .known import FAILED
from .known_entries import FORMAT, KINDS, read_entries
from .results import Result, RunInfo
from .runs import RunError
from .words import pattern_of


class _Way(NamedTuple):
    """How a case failed, under the keys of an entry. What is empty is left open."""

    kind: tuple[str, ...]
    pattern: tuple[str, ...]
    status: tuple[int, ...]
    signal: tuple[str, ...]


def draft_entries(info: RunInfo, results: Iterable[Result], ops: list[str], reason: str | None) -> list[dict[str, Any]]:
    """An entry for each operator and way of failing. It names its cases and this release, so it hides nothing else."""
    groups = defaultdict(list)
    for result in _failures_of(results, ops):
        groups[result.op, _way_of(result)].append(result)
    entries = []
    for (op, way), failures in sorted(groups.items()):
        failures.sort(key=lambda result: result.id)
        first = failures[0].findings[0]
        symptom = pattern_of(first) or first.message.partition("\n")[0]
        entry = {"op": op, "reason": printable(reason or f"TODO: {symptom}"), **_scope_of(info)}
        how = {key: _one_or_list(values) for key, values in way._asdict().items() if values}
        entries.append({**entry, **how, "case": [result.id for result in failures]})
    return entries


def _failures_of(results: Iterable[Result], ops: list[str]) -> list[Result]:
    wanted = {operator_key(op): op for op in ops}
    seen, failures = {}, []
    for result in results:
        key = operator_key(result.op)
        seen[key] = result.op
        if result.verdict in FAILED and _way_of(result).kind and (not wanted or key in wanted):
            failures.append(result)
    for key, op in wanted.items():
        if key not in seen:
            raise RunError(f'The run has no case of "{op}".{suggest(op, seen.values())}')
    return failures


def _way_of(result: Result) -> _Way:
    kinds = tuple(kind for kind in KINDS if any(finding.kind == kind for finding in result.findings))
    patterns = tuple(sorted({finding.pattern or finding.kind for finding in result.findings}))
    return _Way(
        kinds,
        pattern=() if result.varies else patterns,  # a race looks different every time
        status=(result.status,) if "status" in kinds and result.status is not None else (),
        signal=(result.signal,) if "crash" in kinds and result.signal else (),
    )


def _one_or_list(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else list(values)


def _scope_of(info: RunInfo) -> dict[str, str]:
    scope = {"product": info.product} if info.product in PRODUCTS else {}
    with contextlib.suppress(ValueError):  # an install that does not tell its version
        VersionRange(info.cann or "")
        scope["cann"] = info.cann or ""
    return scope


def to_toml(entries: list[dict[str, Any]], before: str = "") -> str:
    """A whole file: the text `before`, and then the entries."""
    tables = [f"[[known]]\n{tomli_w.dumps(entry)}" for entry in entries]
    opening = before.rstrip() or f"format = {FORMAT}"
    return "\n".join([f"{opening}\n", *tables])


def append_entries(path: Path, entries: list[dict[str, Any]]) -> None:
    """Keep the file's text and comments, and leave it untouched unless the result loads."""
    path = path.resolve()
    text = read_text(path, MAX_TOML_BYTES) if path.exists() else ""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_text(to_toml(entries, before=text), encoding="utf-8")
        read_entries(temporary)
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    except (OSError, UsageError) as error:
        raise RunError(f"The entries cannot be added to {path}: {error}") from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
