"""What can block an upgrade: the values of `--fail-on`."""

from collections.abc import Iterable

from ..common.text import suggest
from .runs import RunError

GATES = {
    "newly_failing": "a new failure, crash or timeout, or an old one that got worse",
    "diverged": "values with no golden that differ by more than rounding explains",
    "refused": "a call that was accepted and is now refused",
    "missing": "a case that was judged and now is not, or is checked less",
    "status_changed": "any change of status",
    "less_accurate": "a case that uses markedly more of its allowance",
    "changed": "any change of the output bits",
    "still_failing": "a case that fails in both runs",
    "new": "a case that had no verdict before",
    "slower": "a large rise in device time",
}
DEFAULT_GATES = ("newly_failing", "diverged", "refused", "missing")
_WRONG = ("newly_failing", "diverged")
# Nobody who blocks on the milder change means to let the graver one through.
_MEANINGS = {
    **{gate: (gate,) for gate in GATES},
    "status_changed": ("status_changed", "refused"),
    "less_accurate": ("less_accurate", *_WRONG),
    "changed": ("changed", "less_accurate", *_WRONG),
    "still_failing": ("still_failing", *_WRONG),
    "slower": ("slower", *_WRONG),
    "default": DEFAULT_GATES,
    "none": (),
}


def parse_gates(values: Iterable[str]) -> tuple[str, ...]:
    chosen: set[str] = set()
    for word in map(str.strip, ",".join(values).split(",")):
        name = word.lower().replace("-", "_")
        if name not in _MEANINGS:
            raise RunError(
                f'--fail-on cannot be "{word}".{suggest(word, _MEANINGS)} Choose from {", ".join(_MEANINGS)}.'
            )
        chosen.update(_MEANINGS[name])
    return tuple(gate for gate in GATES if gate in chosen)
