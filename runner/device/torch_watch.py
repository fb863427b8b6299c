"""Sees which aclnn functions someone else's code launches, and where torch_npu lets the CPU stand in."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from torch.autograd.profiler_legacy import profile

_FUNCTION = re.compile(r"(aclnn(?!Init$|Finalize$)[A-Z]\w*?)(GetWorkspaceSize)?")


@dataclass
class Seen:
    functions: list[str] = field(default_factory=list)  # each once
    on_cpu: list[str] = field(default_factory=list)  # torch's operators
    bypasses_torch: bool = False  # some launch came from none of torch's operators
    failure: tuple[str, int] | None = None  # the last function that was called through ctypes, if it gave a status


_seen = Seen()


@contextmanager
def watching() -> Iterator[Seen]:
    """What it gives is complete once the block has ended, even by an exception."""
    global _seen
    seen = _seen = Seen()
    profiler = profile()
    try:
        with profiler:
            yield seen
    finally:
        _seen = Seen()
        # torch_npu names an event after each function that it launches.
        launches = [event for event in profiler.function_events if _FUNCTION.fullmatch(event.name)]
        seen.functions = list(dict.fromkeys([*(event.name for event in launches), *seen.functions]))
        seen.bypasses_torch |= any(_is_outside_operators(event) for event in launches)
        seen.on_cpu = list(dict.fromkeys(event.name for event in profiler.function_events if _fell_back(event)))


def _is_outside_operators(event: Any) -> bool:
    return event.cpu_parent is None or "::" not in event.cpu_parent.name


def _fell_back(event: Any) -> bool:
    """Releases before 2.13 have no switch against this, and no release has one against a kernel that does it itself."""
    if not event.name.startswith(("aten::", "npu::")):
        return False
    if any(child.name == "aten::_to_cpu" for child in event.cpu_children):
        return True
    if any(_FUNCTION.fullmatch(name) for name in _names_under(event)):
        return False
    # A copy to the host, and later one to the card, where torch_npu's allocations are called empty_tensor.
    copies = [set(_names_under(child)) for child in event.cpu_children if child.name == "aten::to"]
    targets = ["card" if "empty_tensor" in names else "host" for names in copies if "aten::_to_copy" in names]
    return targets[:1] == ["host"] and targets[-1] == "card"


def _names_under(event: Any) -> Iterator[str]:
    for child in event.cpu_children:
        yield child.name
        yield from _names_under(child)


@cache
def watch_ctypes() -> None:
    """Some packages call CANN through ctypes, of which the profiler knows nothing. They must be imported later."""
    look_up = ctypes.CDLL.__getitem__

    def watched(library: ctypes.CDLL, name: Any) -> Any:
        function = look_up(library, name)
        if _FUNCTION.fullmatch(str(name)):
            function.errcheck = _note_call
        return function

    ctypes.CDLL.__getitem__ = watched  # type: ignore[method-assign]


def _note_call(status: Any, function: Any, arguments: Any) -> Any:
    name = function.__name__.removesuffix("GetWorkspaceSize")
    _seen.failure = (name, status) if isinstance(status, int) and status else None
    if name == function.__name__ and name not in _seen.functions:
        _seen.functions.append(name)
        _seen.bypasses_torch = True
    return status
