"""Whether the list in an attribute's `range_values` is a whole array, or values to draw one from.

ATK's manuals give an array one descriptor for each element, and its generator leaves a range as a pair. Some public
suites put the whole array into one descriptor, and their executors need all of it. Only a pair can be either.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from ...golden.dtypes import DType
from ..errors import shown
from ..fields import as_list
from .ranges import unwrapped

_GROUPS_OF_ATTRIBUTES = ("attrs", "attr_tuple", "attr_list")
_ADVICE = "If it is meant as an array, write a group with one descriptor for each element."


class Reading(NamedTuple):
    elements: list[Any] | None = None  # None where one value is drawn
    doubt: str | None = None


class Arrays:
    def __init__(self, cases: Sequence[Any] = ()) -> None:
        self._cases = cases

    def reading(self, values: Any, dtype: DType, may_be_array: bool) -> Reading:
        """For an attribute or a scalar that has one descriptor."""
        numbers = _numbers(values)
        if numbers is None or len(numbers) == 1:
            return Reading()
        if dtype.kind == "int" and _has_fraction(numbers):
            return Reading()
        if may_be_array and (len(numbers) != 2 or self._has_whole_arrays):
            return Reading(numbers)
        if may_be_array or len(numbers) > 2:
            return Reading(doubt=f"one value was drawn from {shown(values)}. {_ADVICE}")
        return Reading()

    @cached_property
    def _has_whole_arrays(self) -> bool:
        """Whether some list in the file can be no range, which shows how its author means a pair."""
        return any(map(_is_no_range, self._lone_members()))

    def _lone_members(self) -> Iterator[dict[str, Any]]:
        for case in self._cases:
            if isinstance(case, dict):
                for key in ("inputs", "method_inputs"):
                    lone = map(unwrapped, as_list(case.get(key)))
                    yield from (
                        one for one in lone if isinstance(one, dict) and one.get("type") in _GROUPS_OF_ATTRIBUTES
                    )


def holds_every_element(values: Any, dtype: DType, shape: tuple[int, ...]) -> bool:
    """As suites write a tensor of cumulative lengths, whose order matters."""
    if dtype.kind != "int" or len(shape) != 1 or not isinstance(values, list):
        return False
    return 2 < len(values) == shape[0] and all(type(value) is int for value in values)


def _numbers(values: Any) -> list[Any] | None:
    if isinstance(unwrapped(values), list):
        values = unwrapped(values)
    is_plain = isinstance(values, list) and all(isinstance(value, int | float) for value in values)
    return values if is_plain else None


def _has_fraction(numbers: list[Any]) -> bool:
    return any(isinstance(number, float) and not number.is_integer() for number in numbers)


def _is_no_range(descriptor: dict[str, Any]) -> bool:
    numbers = _numbers(descriptor.get("range_values")) or []
    if len(numbers) == 2:
        # Ranges of floats and of bools are written in either order.
        return all(type(number) is int for number in numbers) and numbers[0] > numbers[1]
    return len(numbers) > 2
