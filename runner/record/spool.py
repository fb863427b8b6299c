"""The folder in which the preloaded library leaves its counts and calls. The layouts are those of native/."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

_NAME = "S128"
_OPERATOR_COUNTS = ("key", "launches", "unplanned_launches", "calls", "kept", "read", "has_uncounted_calls")
_LEDGER = np.dtype(
    [
        *(
            (name, "u8")
            for name in ("call_limit", "disk_limit", "keeps_all_data", "disk_used", "entries_used", "clock")
        ),
        ("operators", [*((name, "u8") for name in _OPERATOR_COUNTS), ("name", _NAME)], 1 << 12),
        ("entries", [("key", "u8"), ("count", "u8"), ("state", "u8")], 1 << 18),
    ]
)
_LATEST = np.dtype(
    [
        *((name, "i8") for name in ("tick", "threads_inside", "status")),
        *((name, "u8") for name in ("key", "length")),
        ("op", _NAME),
        ("words", "i8", 2048),
    ]
)
_PROCESS = np.dtype([("pid", "i8"), ("has_exited", "i8"), ("planning", _LATEST), ("launching", _LATEST)])
_BEFORE = np.dtype([("is_read", "i8"), ("steers", "i8"), ("is_constant", "i8"), ("digest", "u8"), ("size", "i8")])
_AFTER = np.dtype([("has_changed", "i8"), ("longest_unchanged", "i8")])


@dataclass(frozen=True)
class Limits:
    calls: int = 256  # distinct ones, for each operator
    disk: int = 1 << 30
    keep_data: bool = False


class Counts(NamedTuple):
    """Of one operator."""

    launches: int = 0
    unplanned_launches: int = 0  # those whose phase 1 was not seen
    calls: int = 0
    has_uncounted_calls: bool = False


class Kept(NamedTuple):
    """A distinct call, as words."""

    key: int
    words: bytes
    launches: int


class Before(NamedTuple):
    """What a tensor held before the launch. The sample is all of a small one."""

    is_read: bool
    steers: bool  # it may be indices, lengths or a mask
    is_constant: bool
    sample: bytes
    whole: Path  # there if the tensor is large, was to be kept, and had room


class After(NamedTuple):
    has_changed: bool
    longest_unchanged: int  # neighbours in the sample


class Latest(NamedTuple):
    """The last call of a process."""

    pid: int
    has_exited: bool  # in good order, with whatever status
    tick: int
    op: str
    key: int
    words: bytes  # empty if they are not known
    launches: int  # at least
    refusal: int  # the status of phase 1


class Spool:
    def __init__(self, folder: Path, limits: Limits) -> None:
        self.folder, self.limits = folder, limits
        with (folder / "ledger").open("xb") as ledger:
            ledger.write(np.array([limits.calls, limits.disk, limits.keep_data], "u8").tobytes())
            # On a full disk, writing to a page that has no block would kill the program.
            os.posix_fallocate(ledger.fileno(), 0, _LEDGER.itemsize)

    def tallies(self) -> tuple[dict[str, Counts], dict[str, list[Kept]]]:
        """By operator: its counts, and the calls that were kept."""
        ledger = np.fromfile(self.folder / "ledger", _LEDGER)[0]
        counts = {
            op["name"].decode(): Counts(*(op[field].item() for field in Counts._fields))
            for op in ledger["operators"][ledger["operators"]["name"] != b""]
        }
        entries = ledger["entries"][ledger["entries"]["key"] != 0]
        launches = dict(zip(entries["key"].tolist(), entries["count"].tolist(), strict=True))
        kept = defaultdict(list)
        name_bytes = np.dtype(_NAME).itemsize
        for path in sorted(self.folder.glob("*.call")):
            content, key = path.read_bytes(), int(path.stem, 16)
            op = content[:name_bytes].rstrip(b"\0").decode()
            kept[op].append(Kept(key, content[name_bytes:], launches.get(key, 0)))
        return counts, kept

    def before(self, key: int) -> list[Before] | None:
        """For each tensor of the call; None if they were not read."""
        if not self._path(key, "before").exists():
            return None
        report, start, found = self._path(key, "before").read_bytes(), 0, []
        while start < len(report):
            is_read, steers, is_constant, digest, size = np.frombuffer(report, _BEFORE, 1, start)[0].item()
            start += _BEFORE.itemsize
            sample = report[start : start + size]
            found.append(Before(bool(is_read), bool(steers), bool(is_constant), sample, self._path(digest, "bits")))
            start += size + -size % 8
        return found

    def after(self, key: int) -> list[After] | None:
        """None if the launch did not end well."""
        if not self._path(key, "after").exists():
            return None
        return [After(bool(changed), run) for changed, run in np.fromfile(self._path(key, "after"), _AFTER).tolist()]

    def had_no_room_for(self, key: int) -> bool:
        return self._path(key, "full").exists()

    def latest_calls(self) -> Iterator[Latest]:
        for path in self.folder.glob("process-*"):
            for process in np.fromfile(path, _PROCESS):
                yield _latest_of(process)

    def _path(self, key: int, suffix: str) -> Path:
        return self.folder / f"{key:016x}.{suffix}"


def _latest_of(process: np.void) -> Latest:
    """torch_npu plans ahead of its launches, so a plan is the last call only if it was refused or never returned."""
    planning, launching = process["planning"], process["launching"]
    was_refused = planning["status"] != 0 and planning["tick"] > launching["tick"]
    is_plan = planning["threads_inside"] > 0 or was_refused or launching["tick"] == 0
    if launching["threads_inside"] > 0:
        is_plan = False
    last = planning if is_plan else launching
    return Latest(
        pid=int(process["pid"]),
        has_exited=bool(process["has_exited"]),
        tick=int(last["tick"]),
        op=last["op"].decode(),
        key=int(last["key"]),
        words=last["words"][: last["length"]].tobytes(),
        launches=0 if is_plan else 1,
        refusal=int(planning["status"]) if is_plan else 0,
    )
