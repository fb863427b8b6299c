"""The numbers in a form that the shape leaves open. Fixed cases take the usual one, and random cases draw."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar

T = TypeVar("T")


class Chooser(Protocol):
    """Each method may give None, for the usual value."""

    def number(self, usual: int, low: int, high: int | None) -> int | None: ...

    def position(self, count: int) -> int | None: ...


# Forms wrap each other, and none of them should have to pass this on.
_chooser: ContextVar[Chooser | None] = ContextVar("chooser", default=None)


def free(usual: int, low: int = 1, high: int | None = None) -> int:
    """Inside a form: any whole number from `low` to `high`, or with no `high` any size that the case has room for."""
    chooser = _chooser.get()
    if chooser is None or (high is not None and high < low):
        return usual
    chosen = chooser.number(usual, low, high)
    return usual if chosen is None else chosen


def free_choice(usual: T, options: Sequence[T]) -> T:
    """Inside a form: any of the options. Ids hold its position, so new ones go last."""
    chooser = _chooser.get()
    if chooser is None or not options:
        return usual
    chosen = chooser.position(len(options))
    return usual if chosen is None else options[chosen]


def free_dim(usual: int, rank: int) -> int:
    """Any dimension, counted from either end."""
    return free(usual, -rank, rank - 1)


@contextmanager
def choosing(chooser: Chooser) -> Iterator[None]:
    token = _chooser.set(chooser)
    try:
        yield
    finally:
        _chooser.reset(token)
