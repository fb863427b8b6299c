"""Finds which of the calls before a failure it needs."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
# Whether the failure shows in a fresh process after these.
Shows = Callable[[Sequence[T]], bool]

_GROWTH = 8
_MOST_REDUCING_TRIALS, _MOST_MISSES_IN_A_ROW = 40, 10


def needed_before(
    history: Sequence[T], is_alike: Callable[[T], bool], shows: Shows[T], is_late: Callable[[], bool]
) -> Sequence[T]:
    """A small part of `history`, in its order, after which the failure shows. Empty if none was found in time."""
    for suspects in _suspects(history, is_alike):
        if is_late():
            break
        if shows(suspects):
            return _reduced(suspects, shows, is_late)
    return ()


def _suspects(history: Sequence[T], is_alike: Callable[[T], bool]) -> Iterator[Sequence[T]]:
    """Ever longer ends of the history. A cause is mostly recent, and mostly a call like the one that fails."""
    alike = [one for one in history if is_alike(one)]
    length = 1
    while length < len(history) * _GROWTH:
        recent = history[-length:]
        yield recent
        is_new = length < len(alike) * _GROWTH and len(alike[-length:]) > sum(map(is_alike, recent))
        if is_new:
            yield alike[-length:]
        length *= _GROWTH


def _reduced(suspects: Sequence[T], shows: Shows[T], is_late: Callable[[], bool]) -> Sequence[T]:
    """Where a failure needs dozens of calls, proving that it needs each is not worth a process for each."""
    trials = misses = 0

    def suffices(fewer: Sequence[T]) -> bool:
        nonlocal trials, misses
        if not fewer or trials == _MOST_REDUCING_TRIALS or misses == _MOST_MISSES_IN_A_ROW or is_late():
            return False
        trials += 1
        misses = 0 if shows(fewer) else misses + 1
        return misses == 0

    return without_unneeded(suspects, suffices)


def without_unneeded(items: Sequence[T], suffices: Callable[[Sequence[T]], bool]) -> Sequence[T]:
    """Leaves out halves, then quarters, and at last single items, wherever the rest suffices."""
    stretch = len(items)
    while items:
        stretch = (min(stretch, len(items)) + 1) // 2
        start = 0
        while start < len(items):
            rest = [*items[:start], *items[start + stretch :]]
            if suffices(rest):
                items = rest
            else:
                start += stretch
        if stretch == 1:
            break
    return items
