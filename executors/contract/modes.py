"""The modes in which a contract knows an operator's values. A call in any other is unjudged."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from .call import Call, Tensor


@dataclass(frozen=True)
class Mode:
    """One respect in which calls differ, and the settings of it that are judged.

    `of` gives a call's setting. Without it, that is the argument called `name`. By default only its absence is judged.
    """

    name: str
    judged: Collection[Any] = (None, False)
    of: Callable[[Call], Any] | None = None

    def setting(self, call: Call) -> Any:
        return self.of(call) if self.of else call.args[self.name]

    def holds(self, call: Call) -> bool:
        try:
            return self.setting(call) in tuple(self.judged)  # a list cannot be looked up in a set
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return True  # the call is invalid, which is for the rules to say

    def text(self, settings: Iterable[Any]) -> str:
        settings = list(settings)
        if all(setting is None or setting is False or setting == [] for setting in settings):
            return f"no {self.name}"
        if all(setting is True or isinstance(setting, Tensor | list) for setting in settings):
            return self.name
        return f"{self.name} {' or '.join(map(_word, settings))}"

    def __str__(self) -> str:
        return self.text(self.judged)


def _word(setting: Any) -> str:
    if setting is None:
        return "null"
    return f'"{setting}"' if isinstance(setting, str) else str(setting)


def why_unjudged(modes: Iterable[Mode], call: Call) -> str | None:
    """None for a call that is in judged modes only."""
    others = [mode.text([mode.setting(call)]) for mode in modes if not mode.holds(call)]
    return f"its contract does not judge calls with {' and '.join(others)}" if others else None
