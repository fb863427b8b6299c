"""The options of a run, stated once for `pytest` and for the `opconform` commands."""

import argparse
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, get_args

from ..cases.discovery import SHIPPED
from ..cases.selection import TIERS, Selection
from ..common.backends import BACKENDS, BackendInfo
from ..common.names import operator_key
from ..reports.kept import DEFAULT_BUDGET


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


_MOST_RANDOM = 1_000_000
_PREFIXES = {"": 1.0, "k": 2.0**10, "m": 2.0**20, "g": 2.0**30, "t": 2.0**40}
_BYTES = {f"{prefix}{ending}": factor for prefix, factor in _PREFIXES.items() for ending in ("", "b", "ib")}
duration = _quantity({"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}, "a time such as 90, 45m or 7h30m")


def size(text: str) -> int:
    return int(_quantity(_BYTES, "a size such as 512M, 4G or a number of bytes")(text))


def _size_or_zero(text: str) -> int:
    return 0 if text.strip() == "0" else size(text)


def at_least(lowest: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < lowest or len(text) > 18:
            raise argparse.ArgumentTypeError(f'"{text}" is not a whole number from {lowest} up')
        return int(text)

    return read


def _random_count(text: str) -> int:
    if (count := at_least(0)(text)) > _MOST_RANDOM:
        raise argparse.ArgumentTypeError(
            f"{count:,} cases for each operator are too many. The most is {_MOST_RANDOM:,}."
        )
    return count


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f'"{text}" is not a shard such as 2/8. They count from 1.')
    return int(found[1]), int(found[2])


class Flag:
    """How a setting is written on the command line. Its name and default are the setting's own."""

    def __init__(self, help: str, metavar: str | None = None, *, name: str | None = None, **parsing: Any) -> None:
        self.name = name
        self.keywords = {"help": help, **parsing}
        if metavar is not None:
            self.keywords["metavar"] = metavar


_LAUNCHING = "|".join(name for name, backend in BACKENDS.items() if backend.launches)


@dataclass(frozen=True)
class Settings:
    root: Path = Path()  # holds pyproject.toml, known-failures.toml and executors/
    backend: Annotated[str, Flag("how operators are called; aclnn by default", _LAUNCHING, choices=[*BACKENDS])] = (
        "aclnn"
    )
    device: Annotated[str | None, Flag("the torch device of the torch back end; cpu by default", "DEVICE")] = None
    simulate: Annotated[
        bool | None,
        Flag("use the simulator, even on an Ascend node", action="store_true"),
        Flag("never use the simulator", name="--no-simulate", action="store_false"),
    ] = None
    sim_soc: Annotated[
        str | None, Flag("the simulated product (A2, A3, 950, 910, 310P, 310B, Kirin) or SoC", "SOC")
    ] = None
    sim_cann: Annotated[str | None, Flag("the simulated CANN release: 8.5, 9.0 or 9.1", "VERSION")] = None
    sim_fault: Annotated[
        tuple[str, ...], Flag("switch on a fault or quirk of the simulator; repeatable; `list` names them", "NAME")
    ] = ()
    op: Annotated[tuple[str, ...], Flag("only this operator; repeatable", "NAME")] = ()
    case: Annotated[
        tuple[str, ...], Flag("only the case with exactly this id; repeatable, and run in order", "ID")
    ] = ()
    tier: Annotated[str, Flag("how much to run; the tiers nest, and ci is the default", choices=TIERS)] = "ci"
    smallest: Annotated[
        int | None, Flag("keep the N cases of each file with the least input", "N", type=at_least(1))
    ] = None
    shard: Annotated[
        tuple[int, int] | None, Flag("run part I of N; `opconform merge` joins the parts", "I/N", type=_shard)
    ] = None
    seed: Annotated[int, Flag("other input data and random cases; 0 by default", "N", type=at_least(0))] = 0
    random: Annotated[
        int, Flag("add N cases for each operator, drawn from its contract by --seed", "N", type=_random_count)
    ] = 0
    recheck: Annotated[
        tuple[str, ...], Flag("add the random cases that failed in this earlier run; repeatable", "DIR")
    ] = ()
    out: Annotated[str | None, Flag("the run directory; by default a new one under runs/", "DIR")] = None
    resume: Annotated[bool, Flag("go on with the unfinished run in --out", action="store_true")] = False
    timeout: Annotated[
        float | None, Flag("for one call; by default 60 s and 1 s for each 10 MB", "SECONDS", type=duration)
    ] = None
    max_case_bytes: Annotated[int | None, Flag("skip cases whose inputs and outputs are larger", "SIZE", type=size)] = (
        None
    )
    max_kept_bytes: Annotated[
        int,
        Flag("room for the values of unjudged cases, which diff compares; 4G by default", "SIZE", type=_size_or_zero),
    ] = DEFAULT_BUDGET
    max_duration: Annotated[
        float | None, Flag("stop in good order after a time such as 7h30m", "TIME", type=duration)
    ] = None
    retries: Annotated[int, Flag("run a failed case N more times, to label it", "N", type=at_least(0))] = 0
    standard: Annotated[str | None, Flag("let one of CANN's precision standards decide", "NAME")] = None
    known_failures: Annotated[
        str | None, Flag("accepted failures; by default known-failures.toml in the root folder", "FILE")
    ] = None
    plugin: Annotated[
        tuple[str, ...], Flag("a file or folder of executors or of TTK's plug-ins; repeatable", "PATH")
    ] = ()
    cache_dir: Annotated[
        str | None, Flag("where verified results and ids are remembered; by default the user's cache", "DIR")
    ] = None
    no_cache: Annotated[bool, Flag("compute every golden and comparison afresh", action="store_true")] = False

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
        limits = self.timeout, self.max_case_bytes
        return Selection(self.tier, ops, self.smallest, self.seed, plugins, *limits, random=self.random)

    def changed(self) -> dict[str, Any]:
        """The options that are not at their default."""
        own = ((field.name, getattr(self, field.name), field.default) for field in fields(self))
        return {name: value for name, value, default in own if value != default and name != "root"}


def _options() -> Iterator[tuple[str, dict[str, Any]]]:
    """Each flag, with what argparse needs to know of it."""
    for setting in fields(Settings):
        keywords: dict[str, Any] = {"dest": setting.name, "default": setting.default}
        if isinstance(setting.default, tuple):
            keywords |= {"action": "append", "default": []}
        for flag in get_args(setting.type)[1:]:
            yield flag.name or f"--{setting.name.replace('_', '-')}", keywords | flag.keywords


OPTIONS = dict(_options())


def add_options(add: Callable[..., Any], flags: Iterable[str] = OPTIONS) -> None:
    for flag in flags:
        add(flag, **OPTIONS[flag])


def find_root(paths: Sequence[Path] = ()) -> Path:
    """The nearest folder with a pyproject.toml, above the cases or else above the working folder; or that folder."""
    here = Path.cwd()
    above_here = [here, *here.parents]
    above_cases = []
    if paths:
        common = Path(os.path.commonpath([path.absolute() for path in paths]))
        # The shipped cases belong to whichever project runs them.
        above_cases = [folder for folder in (common, *common.parents) if folder != SHIPPED.parent]
    return next((folder for folder in (*above_cases, *above_here) if (folder / "pyproject.toml").is_file()), here)
