"""The in-place twin of an operator, which writes its result over its first input."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ...golden.layout import Shape
from .call import Call
from .following import Computed, StatedData, follows
from .forms import at_turn
from .mistakes import FUNCTIONS_OF_THE_CALL, ContractError
from .operator import Alternative, Form, Operator, Property, Rule
from .registry import define
from .statement import Contract

if TYPE_CHECKING:
    from typing_extensions import Unpack  # in `typing` only from Python 3.11

T = TypeVar("T")

# A twin has its own row in the table of dtypes, and its own way from torch.
_NOT_INHERITED = ("dtypes", "products", "torch_call", "outputs", "unused", "partly_written", "may_alias", "routes")
_BY_ARGUMENT = ("mixes", "fixed", "lengths")


def define_in_place(op: Operator, *shared: Contract, ref: str = "selfRef", **own: Unpack[Contract]) -> Operator:
    """State aclnnInplaceX from aclnnX. `ref` is the twin's name for the argument that is read and written."""
    if len(op.written) != 1 or op.in_place or op.inputs[0] not in op.tensors:
        raise ContractError(f"{op.name} has no in-place twin: it must read a tensor first, and have one output.")
    twin = _Twin(op, ref)
    return define(twin.declaration(), twin.contract(), *shared, **own)


class _Twin:
    """The original's functions go on seeing calls under the original's names."""

    def __init__(self, op: Operator, ref: str) -> None:
        self._op, self._ref = op, ref
        self._first, self._output = op.inputs[0], op.written[0]
        # Each rule asks for the same call in turn.
        self._as_original = lru_cache(maxsize=1)(self._original_of)

    def declaration(self) -> str:
        parameters = [f"{self._op.parameters[name].c_type} {self._renamed(name)}" for name in self._op.inputs]
        return f"aclnnInplace{self._op.name.removeprefix('aclnn')}({', '.join(parameters)})"

    def contract(self) -> Contract:
        op = self._op
        fields = {name: getattr(op, name) for name in Contract.__annotations__ if name not in _NOT_INHERITED}
        fields |= {name: self._function(fields[name]) for name in FUNCTIONS_OF_THE_CALL if name in fields}
        fields |= {name: self._by_argument(fields[name]) for name in _BY_ARGUMENT}
        for field in ("data", "usual_data"):
            fields[field] = {name: self._data(stated) for name, stated in self._by_argument(fields[field]).items()}
        fields["notable"] = {
            name: self._function(stated) if callable(stated) else stated
            for name, stated in self._by_argument(op.notable).items()
        }
        return cast(Contract, fields) | {
            "lead": op.lead and self._renamed(op.lead),
            "converts": self._converts(op.converts),
            "modes": [replace(mode, of=self._function(mode.setting)) for mode in op.modes],
            "rules": [replace(rule, broken=self._function(rule.broken)) for rule in op.rules if self._applies(rule)],
            "alternatives": [self._alternative(other) for other in op.alternatives],
            "unspecified": [replace(entry, where=self._function(entry.where)) for entry in op.unspecified],
            "properties": [self._property(entry) for entry in op.properties],
            "random": op.random and replace(op.random, entropy=self._function(op.random.entropy)),
            "forms": {label: self._form(at_turn(form, turn)) for turn, (label, form) in enumerate(op.forms.items())},
        }

    def _renamed(self, name: str) -> str:
        return self._ref if name == self._first else name

    def _original_of(self, call: Call) -> Call:
        args = {name: call.args[self._renamed(name)] for name in self._op.inputs}
        return self._op.call(args | {self._output: call.args[self._ref]})

    def _function(self, function: Callable[..., Any] | None) -> Any:
        if function is None:
            return None
        return lambda call, *operands: function(self._as_original(call), *operands)

    def _by_argument(self, values: Mapping[str, T]) -> dict[str, T]:
        return {self._renamed(name): value for name, value in values.items() if name != self._output}

    def _data(self, stated: StatedData) -> StatedData:
        def following(call: Call) -> Any:
            found = stated(self._as_original(call)) if callable(stated) else stated
            if not isinstance(found, Computed):
                return found
            sources = [self._renamed(source) if isinstance(source, str) else source for source in found.sources]
            return Computed(found.function, *sources, within=found.within, flaw=found.flaw)

        return following if follows(stated) else stated

    def _converts(self, converts: Mapping[str, Callable[..., Any]]) -> dict[str, Any]:
        return {name: self._function(find_dtype) for name, find_dtype in converts.items()}

    def _applies(self, rule: Rule) -> bool:
        """With a single tensor, these standard rules have nothing to speak of."""
        if rule.broken is not None:
            return True
        others = [name for name in self._op.input_tensors if name != self._first]
        if rule.name == "same dtype":
            return any(name not in self._op.mixes and name not in self._op.fixed for name in others)
        return rule.name != "output shape" or bool(others)

    def _alternative(self, other: Alternative) -> Alternative:
        converts = None if other.converts is None else self._converts(other.converts)
        return replace(other, compute=self._function(other.compute), when=self._function(other.when), converts=converts)

    def _property(self, entry: Property) -> Property:
        holds, due, tally, when = map(self._function, (entry.holds, entry.due, entry.tally, entry.when))
        return replace(entry, output=self._ref, holds=holds, due=due, tally=tally, when=when)

    def _form(self, form: Form) -> Form:
        def renamed(shape: Shape) -> dict[str, Any] | None:
            arguments = form(shape)
            return None if arguments is None else self._by_argument(arguments)

        return renamed
