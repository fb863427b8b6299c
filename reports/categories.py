"""The categories of failure. Wherever failures are counted, each is counted once, in the gravest that it has."""

from collections.abc import Mapping

from .results import CONTRACT_KINDS, MEMORY_KINDS, PROCESS_KINDS, Result

# In the order in which they are shown.
CATEGORIES = {
    "values": "wrong values",
    "memory": "memory faults",
    "process": "crashes and timeouts",
    "contract": "contract mismatches",
}
_GRAVEST_FIRST = ("process", "memory", "values", "contract")


def category_of(kind: str) -> str:
    if kind in PROCESS_KINDS:
        return "process"
    if kind in MEMORY_KINDS:
        return "memory"
    return "contract" if kind in CONTRACT_KINDS else "values"


def gravest_category(failure: Result) -> str:
    found = {category_of(finding.kind) for finding in failure.findings} or {category_of(failure.verdict)}
    return min(found, key=_GRAVEST_FIRST.index)


def categories_text(counts: Mapping[str, int]) -> str:
    """Such as "wrong values: 52, memory faults: 3"."""
    return ", ".join(f"{words}: {counts[name]:,}" for name, words in CATEGORIES.items() if counts.get(name))
