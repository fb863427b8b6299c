"""Figures and symptoms as people read them. Every figure of every file is rounded here, once."""

import math
from datetime import datetime

from .results import Finding

# The diagnosis's pattern for wrong values in which it found none.
_NO_PATTERN = "other"
_SYMPTOMS = {
    "values": "wrong values, no pattern found",
    "status": "wrong status",
    "not_deterministic": "differs between launches",
    "case": "error in the case",
    "golden": "error in the golden",
    "harness": "error in the harness",
    "not_launched": "accepted and never launched",
}
_LARGEST_PERCENTAGE = 9.99


def number(value: float | None, missing: str = "-") -> str:
    return missing if value is None or math.isnan(value) else f"{value:.3g}"


def count(value: float | None, missing: str = "-") -> str:
    return missing if value is None or math.isnan(value) else f"{value:,.0f}"


def share(used: float | None, missing: str = "-") -> str:
    """An error as a share of its allowance."""
    if used is None or math.isnan(used):
        return missing
    if used >= _LARGEST_PERCENTAGE:
        return f"{used:.3g}×"
    text = f"{used * 100:.3g}%"
    # Rounding must not hide on which side of the limit a case lies.
    if text == "100%" and used != 1:
        return ">100%" if used > 1 else "<100%"
    return text


def when(text: str | None) -> str:
    """A time of `run.json`, in the zone that it was recorded in."""
    try:
        return f"{datetime.fromisoformat((text or '').replace('Z', '+00:00')):%Y-%m-%d %H:%M %Z}".strip()
    except ValueError:
        return text or "not recorded"


def pattern_of(finding: Finding) -> str | None:
    return None if finding.pattern == _NO_PATTERN else finding.pattern


def symptom_key(finding: Finding) -> str:
    """What reports group by: the finding's pattern, or its kind where it has none."""
    return pattern_of(finding) or finding.kind


def symptom_words(key: str) -> str:
    return _SYMPTOMS.get(key) or key.replace("_", " ")
