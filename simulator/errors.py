"""What can go wrong: for the user, in phase 1, and on the device."""

from __future__ import annotations

from collections.abc import Iterable

NULL_ARGUMENT = 161001
INVALID_ARGUMENT = 161002
RUNTIME_ERROR = 361001
INNER_ERROR = 561000
TILING_ERROR = 561002
NO_KERNEL = 561003
INNER_NULL = 561103
OUT_OF_MEMORY = 207001
AI_CPU_EXCEPTION = 507018
VECTOR_CORE_EXCEPTION = 507035


class SimulatorError(Exception):
    """The simulator cannot be set up as asked. The message is fit for users."""


class Failure(Exception):
    """Ends a phase with a status: a refusal in phase 1, a device fault in a kernel."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Crash(Exception):
    """Makes the caller's process segfault, abort or hang."""

    ACTIONS = ("segfault", "abort", "hang")

    def __init__(self, action: str, message: str) -> None:
        super().__init__(message)
        self.action = self.ACTIONS.index(action) + 1


def unknown(what: str, name: str, known: Iterable[str], otherwise: str) -> SimulatorError:
    import difflib

    def stem(word: str) -> str:
        return word.lower().removeprefix("aclnn")

    spellings = {stem(each): each for each in known}
    near = [spellings[match] for match in difflib.get_close_matches(stem(name), spellings, cutoff=0.8)]
    hint = f"Did you mean {' or '.join(near)}? " if near else ""
    return SimulatorError(f"The simulator has no {what} {name!r}. {hint}{otherwise}")
