"""The options of a run, stated once for `pytest` and for the `opconform` commands."""

import argparse
import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ..cases.discovery import SHIPPED
from ..cases.selection import TIERS, Selection
from ..common.backends import BACKENDS, BackendInfo
from ..common.names import operator_key

# The back end of `opconform check`.
NO_BACKEND = "none"


def _quantity(units: dict[str, float], example: str) -> Callable[[str], float]:
    def read(text: str) -> float:
        parts = re.findall(r"(\d+\.?\d*(?:e\d{1,2})?|\.\d+)\s*([a-z]*)|(\S)", text.lower())
        if not parts or any(stray or unit not in units for _, unit, stray in parts):
            raise argparse.ArgumentTypeError(f'"{text}" is not {example}')
        total = sum(float(number) * units[unit] for number, unit, _ in parts)
        if not 0 < total < math.inf:
            raise argparse.ArgumentTypeError(f'"{text}" must be more than 0')
        return total

    return read


_BYTES = {f"{prefix}{ending}": 1024.0**n for n, prefix in enumerate(["", *"kmgt"]) for ending in ("", "b", "ib")}
duration = _quantity({"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}, "a time such as 90, 45m or 7h30m")


def size(text: str) -> int:
    return int(_quantity(_BYTES, "a size such as 512M, 4G or a number of bytes")(text))


def _at_least(lowest: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest or len(text) > 18:
            raise argparse.ArgumentTypeError(f'"{text}" is not a whole number from {lowest} up')
        return int(text)

    return read


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f'"{text}" is not a shard such as 2/8. They count from 1.')
    return int(found[1]), int(found[2])


_MANY: dict[str, Any] = {"action": "append", "default": []}
_FLAG: dict[str, Any] = {"action": "store_true"}
OPTIONS: dict[str, dict[str, Any]] = {
    "--backend": {
        "choices": tuple(BACKENDS),
        "default": "aclnn",
        "metavar": "|".join(name for name, backend in BACKENDS.items() if backend.launches),
        "help": "how operators are called; aclnn by default",
    },
    "--device": {"metavar": "DEVICE", "help": "the torch device of the torch back end; cpu by default"},
    "--simulate": {"action": "store_true", "default": None, "help": "use the simulator, even on an Ascend node"},
    "--no-simulate": {"action": "store_false", "dest": "simulate", "default": None, "help": "never use the simulator"},
    "--sim-soc": {"metavar": "SOC", "help": "the simulated product (A2, A3, 950, 910, 310P, 310B, Kirin) or SoC"},
    "--sim-cann": {"metavar": "VERSION", "help": "the simulated CANN release: 8.5, 9.0 or 9.1"},
    "--sim-fault": {**_MANY, "metavar": "NAME", "help": "switch on a fault or quirk of the simulator; repeatable"},
    "--op": {**_MANY, "metavar": "NAME", "help": "only this operator; repeatable"},
    "--case": {**_MANY, "metavar": "ID", "help": "only the case with exactly this id; repeatable"},
    "--tier": {"choices": TIERS, "default": "ci", "help": "how much to run; the tiers nest, and ci is the default"},
    "--smallest": {"type": _at_least(1), "metavar": "N", "help": "keep the N cases of each file with the least input"},
    "--shard": {"type": _shard, "metavar": "I/N", "help": "run part I of N; `opconform merge` joins the parts"},
    "--seed": {"type": _at_least(0), "default": 0, "metavar": "N", "help": "other input data; 0 by default"},
    "--out": {"metavar": "DIR", "help": "the run directory; by default a new one under runs/"},
    "--resume": {**_FLAG, "help": "go on with the unfinished run in --out"},
    "--timeout": {
        "type": duration,
        "metavar": "SECONDS",
        "help": "for one call; by default 60 s and 1 s for each 10 MB",
    },
    "--max-case-bytes": {"type": size, "metavar": "SIZE", "help": "skip cases whose inputs and outputs are larger"},
    "--max-duration": {"type": duration, "metavar": "TIME", "help": "stop in good order after a time such as 7h30m"},
    "--retries": {
        "type": _at_least(0),
        "default": 0,
        "metavar": "N",
        "help": "run a failed case N more times, to label it",
    },
    "--standard": {"metavar": "NAME", "help": "let one of CANN's precision standards decide"},
    "--known-failures": {
        "metavar": "FILE",
        "help": "accepted failures; by default known-failures.toml in the root folder",
    },
    "--plugin": {**_MANY, "metavar": "PATH", "help": "a file or folder of executors, ours or ATK's; repeatable"},
    "--cache-dir": {"metavar": "DIR", "help": "where verified results are remembered; by default the user's cache"},
    "--no-cache": {**_FLAG, "help": "compute every golden and comparison afresh"},
}


def add_options(add: Callable[..., Any], flags: Iterable[str] = OPTIONS) -> None:
    for flag in flags:
        add(flag, **OPTIONS[flag])


@dataclass(frozen=True)
class Settings:
    root: Path = Path()  # holds pyproject.toml, known-failures.toml and executors/
    backend: str = "aclnn"
    device: str | None = None
    simulate: bool | None = None
    sim_soc: str | None = None
    sim_cann: str | None = None
    sim_fault: tuple[str, ...] = ()
    op: tuple[str, ...] = ()
    case: tuple[str, ...] = ()
    tier: str = "ci"
    smallest: int | None = None
    shard: tuple[int, int] | None = None
    seed: int = 0
    out: str | None = None
    resume: bool = False
    timeout: float | None = None
    max_case_bytes: int | None = None
    max_duration: float | None = None
    retries: int = 0
    standard: str | None = None
    known_failures: str | None = None
    plugin: tuple[str, ...] = ()
    cache_dir: str | None = None
    no_cache: bool = False

    @classmethod
    def from_options(cls, options: argparse.Namespace, root: Path) -> "Settings":
        given = {field.name: getattr(options, field.name) for field in fields(cls) if hasattr(options, field.name)}
        given |= {name: tuple(value) for name, value in given.items() if isinstance(value, list)}
        given["root"] = root
        return cls(**given)

    @property
    def backend_info(self) -> BackendInfo:
        return BACKENDS[self.backend]

    def selection(self) -> Selection:
        ops, plugins = frozenset(map(operator_key, self.op)), tuple(Path(path).absolute() for path in self.plugin)
        return Selection(self.tier, ops, self.smallest, self.seed, plugins, self.timeout, self.max_case_bytes)

    def changed(self) -> dict[str, Any]:
        """The options that are not at their default."""
        own = ((field.name, getattr(self, field.name), field.default) for field in fields(self))
        return {name: value for name, value, default in own if value != default and name != "root"}


def find_root(paths: Sequence[Path] = ()) -> Path:
    """The nearest folder with a pyproject.toml, above the cases or else above the working folder; or that folder."""
    here = Path.cwd()
    starts = [Path(os.path.commonpath([path.absolute() for path in paths]))] if paths else []
    folders = (folder for start in (*starts, here) for folder in (start, *start.parents))
    own = SHIPPED.parent
    # The shipped cases belong to whichever project runs them.
    return next(
        (f for f in folders if (f / "pyproject.toml").is_file() and (f != own or f in (here, *here.parents))), here
    )
