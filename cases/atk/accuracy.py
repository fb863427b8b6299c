"""The `standard` of an ATK case: a name, with options."""

import math
import re
from typing import Any

from ...common.text import printable
from ...golden.standards.atk import Accuracy
from ..errors import CaseFileError, shown, within
from ..fields import real, text_of

_POWER = re.compile(r"\s*(\d{1,3})\s*(?:\*\*|\^)\s*\(?\s*([-+]?\d{1,2})\s*\)?\s*")
# Other options belong to a comparator of the suite's own, or to nothing.
_LIMITS = ("_error", "_eb", "_thd", "_ratio", "_ration", "_rtol", "_atol", "_limit", "_multiple")


def read_accuracy(standard: Any) -> Accuracy:
    written = standard.get("acc") if isinstance(standard, dict) else standard
    if written in (None, "", {}):
        return Accuracy()
    if isinstance(written, str):
        return Accuracy(printable(written))
    name, options = _name_and_options(written)
    if not Accuracy(name).is_known:
        # The options are for a comparator of the suite's own, and may be anything.
        return Accuracy(printable(name))
    limits = tuple((key, _limit(key, value)) for key, value in options.items() if key.endswith(_LIMITS))
    kind = printable(text_of(options["type"])) if "type" in options else None
    return Accuracy(printable(name), kind, limits)


def _name_and_options(written: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(written, dict) and len(written) == 1:
        ((name, options),) = written.items()
        if isinstance(options, dict | None):
            return name, {key: value for key, value in (options or {}).items() if value is not None}
    example = '"single_bm" or {"single_bm": {"type": "high_precision"}}'
    raise CaseFileError(f"expected a standard such as {example}, and found {shown(written)}")


def _limit(key: str, value: Any) -> float:
    """A number, or a power such as "2**-10", which is read and never evaluated."""
    with within(shown(key)):
        power = isinstance(value, str) and _POWER.fullmatch(value)
        limit = math.pow(int(power[1]), int(power[2])) if power else float(real(value))
        if not limit >= 0:
            raise CaseFileError(f"expected a limit from 0 up, and found {shown(value)}")
    return limit
