"""All that was drawn for a random case. Its name spells it out, so the name alone rebuilds the call."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, unquote

from ...executors.contract.call import Call
from ...executors.contract.free import Chooser, choosing
from ...executors.contract.operator import Operator
from ...golden.layout import Shape
from ..derive.building import Recipe, call_on
from ..derive.recipe import id_part
from .axes import choice_named

Numbers = tuple[int | None, ...]  # for a form's calls of `free`, in order; None leaves the usual value

_RANK_0, _USUAL, _IN_PLACE = "rank0", "_", "in-place"
_SHAPE = re.compile(r"\d{1,12}(x\d{1,12}){0,15}", re.ASCII)
_NUMBER = re.compile(r"-?\d{1,19}", re.ASCII)


@dataclass(frozen=True)
class Drawn:
    recipe: Recipe  # with no "shape"
    shape: Shape
    numbers: Numbers = ()
    in_place: bool = False

    def __str__(self) -> str:
        """Such as float16/33x1025/wide+145._.2/self-transposed."""
        form = quote(self.recipe["form"], safe="")
        if numbers := ".".join(_USUAL if number is None else str(number) for number in self.numbers).rstrip("._"):
            form += f"+{numbers}"
        others = [id_part(axis, label) for axis, label in self.recipe.items() if axis not in ("dtype", "form")]
        if self.in_place:
            others.append(_IN_PLACE)
        return "/".join([self.recipe["dtype"], "x".join(map(str, self.shape)) or _RANK_0, form, *others])

    def operator(self, op: Operator) -> Operator:
        return op.aliased if self.in_place else op

    def call(self, op: Operator) -> Call | None:
        """None where the choices do not go together."""
        return call_with(self.operator(op), self.recipe, self.shape, _Replay(iter(self.numbers)))


def call_with(op: Operator, recipe: Recipe, shape: Shape, chooser: Chooser) -> Call | None:
    try:
        with choosing(chooser):
            call = call_on(op, recipe, shape)
    except (_OutOfRange, ArithmeticError):  # a form may divide by an extent, which may be 0
        return None
    if call is None or any(extent < 0 for tensor in call.members(*op.tensors) for extent in tensor.shape):
        return None
    return call


class _OutOfRange(Exception):
    """The form does not take a number that a name gives."""


@dataclass(frozen=True)
class _Replay:
    numbers: Iterator[int | None]

    def number(self, usual: int, low: int, high: int | None) -> int | None:
        number = next(self.numbers, None)
        if number is not None and (number < low or (high is not None and number > high)):
            raise _OutOfRange
        return number

    def position(self, count: int) -> int | None:
        return self.number(0, 0, count - 1)


def parse(op: Operator, text: str) -> Drawn:
    """The reverse of `str`. Raises ValueError, which names the part that the contract does not know."""
    dtype, shape, form, *others = text.split("/")
    label, _, numbers = form.partition("+")
    in_place = bool(op.may_alias) and _IN_PLACE in others
    if dtype not in [known.name for known in op.all_dtypes]:
        raise ValueError(f'{op.name} has no dtype "{dtype}"')
    if unquote(label) not in op.forms:
        raise ValueError(f'{op.name} has no form "{label}"')
    recipe = {"dtype": dtype, "form": unquote(label)}
    for part in others:
        if in_place and part == _IN_PLACE:
            continue
        choice = choice_named(op.aliased if in_place else op, part)
        if choice is None:
            raise ValueError(f'"{part}" is no layout, dtype or class of values of an argument of {op.name}')
        recipe[choice[0]] = choice[1]
    return Drawn(recipe, _shape(shape), _numbers(numbers), in_place)


def _shape(text: str) -> Shape:
    if text == _RANK_0:
        return ()
    if not _SHAPE.fullmatch(text):
        raise ValueError(f'"{text}" is not a shape such as 3x129')
    return tuple(map(int, text.split("x")))


def _numbers(text: str) -> Numbers:
    words = text.split(".") if text else []
    if not all(word == _USUAL or _NUMBER.fullmatch(word) for word in words):
        raise ValueError(f'"{text}" is not a list of numbers such as 145._.2')
    return tuple(None if word == _USUAL else int(word) for word in words)
