"""What results must share to be one run. `--resume`, the workers of a run and `merge` all ask here.

Most of it stands in `run.json` as it is. Files are stood for by their digests, in `RunInfo.identity`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from ..common.text import some
from .results import RunInfo

# The kinds of key in `RunInfo.identity`. `digest_key` adds the file or the operator that a digest is about.
CASES = "cases"  # the text of a case file
EXECUTOR = "executor"  # a user's statement of an operator, with all that it imports
ATK_EXECUTORS = "atk-executors"  # those that serve a case file, with all that they import
TTK_PLUGINS = "ttk-plugins"  # likewise
PLUGINS = "plugins"  # the user's modules that are loaded, and state no operator
CUSTOM_PACKAGES = "custom-packages"  # their libraries and kernels
CODE = "opconform"  # its own contracts, goldens, standards and judge
UNFOLLOWED = "unfollowed"  # no digest: it marks code that may depend on more than its digest covers


def digest_key(kind: str, subject: str) -> str:
    return f"{kind}:{subject}"


@dataclass(frozen=True)
class Aspect:
    singular: str
    plural: str
    value: Callable[[RunInfo], object]
    quotable: bool = True  # a digest tells a reader nothing


@dataclass(frozen=True)
class Difference:
    aspect: Aspect
    first: object
    second: object

    def __str__(self) -> str:
        """To follow "they differ in"."""
        return f"{self.aspect.singular}{self.details}"

    @property
    def details(self) -> str:
        if self.aspect.quotable:
            return f" ({self.first} against {self.second})"
        return f" ({some(self.subjects)})" if self.subjects else ""

    @property
    def subjects(self) -> list[str]:
        """The files or operators whose digests differ."""
        first, second = self.first, self.second
        if not isinstance(first, dict) or not isinstance(second, dict):
            return []
        return [name for name in first | second if name and first.get(name) != second.get(name)]


def _operator_packages(info: RunInfo) -> dict[str, str]:
    return {name: version for name, version in info.versions.items() if name.startswith("op")}


def _torch_under_test(info: RunInfo) -> str | None:
    if not info.backend_info.through_torch:
        return None
    return " and ".join(f"{name} {info.versions[name]}" for name in ("torch", "torch_npu") if name in info.versions)


def _custom_path(info: RunInfo) -> str | None:
    return info.environment.get("ASCEND_CUSTOM_OPP_PATH") or None


def _custom_packages(info: RunInfo) -> list[str]:
    return [PurePosixPath(folder).name for folder in (_custom_path(info) or "").split(":") if folder]


def _unversioned_install(info: RunInfo) -> str | None:
    """Without a version, only its place tells one install from another."""
    return None if info.cann or info.simulated else info.install


def _own_known_failures(info: RunInfo) -> list[dict[str, Any]]:
    """The shipped ones are part of opconform's own digest."""
    return [entry for entry in info.known_failures if not entry.get("shipped")]


def _digests(kind: str, singular: str, plural: str) -> Aspect:
    def by_subject(info: RunInfo) -> dict[str, str]:
        keys = {key: key.partition(":") for key in info.identity}
        return {subject: info.identity[key] for key, (its_kind, _, subject) in keys.items() if its_kind == kind}

    return Aspect(singular, plural, by_subject, quotable=False)


_STATED = (
    Aspect("the back end", "back ends", lambda info: info.backend),
    Aspect("the torch device", "torch devices", lambda info: info.device and info.device.partition(":")[0]),
    Aspect("the torch under test", "versions of the torch under test", _torch_under_test),
    Aspect("being simulated", 'values of "simulated"', lambda info: info.simulated),
    Aspect("CANN", "CANN versions", lambda info: info.cann),
    Aspect("CANN's operator packages", "operator packages", _operator_packages),
    Aspect("the custom packages", "custom packages", _custom_packages),
    Aspect("the product", "products", lambda info: info.product),
    Aspect("the overflow mode", "overflow modes", lambda info: info.overflow_mode),
    Aspect("the simulator's faults", "simulator faults", lambda info: info.sim_faults),
    Aspect("the seed", "seeds", lambda info: info.seed),
    Aspect("the standard", "standards", lambda info: info.standard),
    Aspect("the selection of cases", "selections of cases", lambda info: info.selection, quotable=False),
    Aspect("the overrides", "overrides", lambda info: info.overrides, quotable=False),
    Aspect("the known failures", "known failures", _own_known_failures, quotable=False),
)
_DIGESTED = (
    _digests(CASES, "the contents of the case files", "contents of case files"),
    _digests(EXECUTOR, "the executors, or what they import", "executors, or modules that those import"),
    _digests(ATK_EXECUTORS, "the ATK executors, or what they import", "ATK executors, or modules that those import"),
    _digests(TTK_PLUGINS, "the TTK plug-ins, or what they import", "TTK plug-ins, or modules that those import"),
    _digests(PLUGINS, "the plugins, or what they import", "plugins, or modules that those import"),
    _digests(CUSTOM_PACKAGES, "the build of the custom packages", "builds of the custom packages"),
    _digests(CODE, "opconform's own contracts, goldens or judge", "versions of opconform's contracts or judge"),
)
_IN_PLACE_OF_DIGESTS = (
    Aspect("the operators with a user's executor", "operators with a user's executor", lambda i: sorted(i.executors)),
)
# The shards of a run may come from a pool of unlike hosts, but the results in one directory may not.
_OF_ONE_SHARD = (
    Aspect("the SoC", "SoCs", lambda info: info.soc),
    Aspect("the torch device", "torch devices", lambda info: info.device),
    Aspect("the shard", "shards", lambda info: info.shard),
    Aspect("the CANN install", "CANN installs", _unversioned_install),
    Aspect("ASCEND_CUSTOM_OPP_PATH", "custom packages", _custom_path),
)


def differences(first: RunInfo, second: RunInfo, *, same_shard: bool = False) -> list[Difference]:
    """Empty if their results may stand together. Release 0.1 recorded no digests."""
    aspects = list(_OF_ONE_SHARD if same_shard else ())
    aspects += _STATED
    aspects += _DIGESTED if first.identity and second.identity else _IN_PLACE_OF_DIGESTS
    compared = (Difference(aspect, aspect.value(first), aspect.value(second)) for aspect in aspects)
    return [difference for difference in compared if difference.first != difference.second]


def caveats(first: RunInfo, second: RunInfo, *, same_shard: bool = False) -> list[str]:
    """What a reader must know of two parts of a run that have no `differences`."""
    notes = []
    if bool(first.identity) != bool(second.identity):
        notes.append(
            "Part of this run was made by an earlier opconform, so its cases and executors may have been others."
        )
    for option in ("timeout", "max_case_bytes"):
        if first.options.get(option) != second.options.get(option):
            notes.append(f"Parts of this run had different values of --{option.replace('_', '-')}.")
    if unfollowed := [key.partition(":")[2] for key in second.identity if key.startswith(f"{UNFOLLOWED}:")]:
        notes.append(
            f"The code for {some(unfollowed)} reads files or variables, or imports by a computed name, "
            "so an edit between the parts of this run may have gone unnoticed."
        )
    if same_shard:  # `merge` lists what its hosts differ in
        was, now = ({"the driver": info.driver, **info.versions} for info in (first, second))
        changed = [name for name in was if was[name] and now.get(name) not in (None, was[name])]
        notes += [f"Parts of this run had {name} {was[name]}, and others {now[name]}." for name in changed]
    return notes
