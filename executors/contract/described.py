"""An operator as one call describes it: a prototype, and which of the arguments are written."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from .call import Call, Slot, Tensor
from .operator import Operator
from .prototype import Parameter, Prototype

# CANN declares many of these const, and writes to them.
_WRITTEN_NAME = re.compile(r"(Ref|_ref|[a-z0-9]Out(put)?|^out(put)?\d*)(Optional)?$|^running")
_UPDATED_NAME = re.compile(r"(Ref|_ref)(Optional)?$|^running")


def _no_golden(*arguments: Any) -> Any:
    raise NotImplementedError("a call that describes its own operator has no contract's golden")


class _UnnamedCall(Call):
    """Its arguments are no attributes, since a header may name one `slots`, which would hide a method."""

    def __init__(self, args: dict[str, Any], lead: Tensor | None) -> None:
        self.args, self._lead = args, lead


@dataclass(frozen=True)
class ContractView:
    """A call of a `Described` operator, as that operator's contract would state it."""

    op: Operator
    call: Call
    own_names: Mapping[str, str]  # of each of the contract's parameters, in the described call

    def own_slot(self, slot: Slot) -> Slot:
        name, member = slot
        return self.own_names[name], member


@dataclass(frozen=True, eq=False)
class Described(Operator):
    """It has no rules and no golden. Make one with `described`."""

    stated: Prototype | None = None
    lacks_golden: bool = field(default=False, kw_only=True)  # set only by `without_golden`

    @cached_property
    def prototype(self) -> Prototype:
        assert self.stated is not None
        return self.stated

    @cached_property
    def in_place(self) -> tuple[str, ...]:
        return self.updated

    @cached_property
    def written(self) -> tuple[str, ...]:
        return self.outputs

    @cached_property
    def without_golden(self) -> "Described":
        """The same operator, where nothing says what the elements of a private format or an output's shape are."""
        return replace(self, lacks_golden=True)

    def names(self, *kinds: str) -> tuple[str, ...]:  # type: ignore[override]
        """Not cached, which would keep every case's operator for ever."""
        return tuple(name for name, parameter in self.parameters.items() if parameter.kind in kinds)

    def call(self, args: Mapping[str, Any]) -> Call:
        """Nothing can be filled in, so the outputs must be given whole."""
        call = _UnnamedCall({name: args.get(name) for name in self.parameters}, None)
        tensors = [member for member in call.members(*self.tensors) if isinstance(member, Tensor)]
        return _UnnamedCall(call.args, tensors[0] if tensors else None)

    def view_for(self, contract: Operator, call: Call) -> ContractView:
        """Parameters go by position, since a header may name them otherwise than the contract does."""
        pairs = zip(contract.prototype.parameters, self.prototype.parameters, strict=True)
        names = {ours.name: self.aliases.get(theirs.name, theirs.name) for ours, theirs in pairs}
        return ContractView(contract, contract.call({name: call.args[own] for name, own in names.items()}), names)


def described(
    prototype: Prototype, written: Sequence[str], updated: Sequence[str] = (), aliases: Mapping[str, str] | None = None
) -> Described:
    """`updated` are those of `written` that are read too. `aliases` gives, for a parameter that is passed the very
    tensor of another, that other's name; only the other is an argument of the call."""
    return Described(
        "",
        prototype,
        golden=_no_golden,
        dtypes=(),
        outputs=tuple(written),
        updated=tuple(updated),
        aliases=aliases or {},
        optional=tuple(p.name for p in prototype.parameters if p.is_pointer and p.name.endswith("Optional")),
    )


def tensor_parameters(prototype: Prototype) -> list[Parameter]:
    return [parameter for parameter in prototype.parameters if parameter.kind in ("tensor", "tensors")]


def looks_written(parameter: Parameter) -> bool:
    """By the header alone."""
    is_output = _WRITTEN_NAME.search(parameter.name) and not parameter.name.lower().startswith("grad")
    return not parameter.const or bool(is_output or _UPDATED_NAME.search(parameter.name))


def guess_written(prototype: Prototype, with_data: Collection[str] = ()) -> tuple[list[str], list[str]]:
    """By the header: the tensors that may be written, and those of them that may be read too, and so get no poison.

    Outputs come last. So a tensor before an input is not poisoned for mere lack of a `const`, and one behind an
    output is not taken for an input for having one, unless it is among those that the case gives data.
    """
    tensors = tensor_parameters(prototype)
    names = [parameter.name for parameter in tensors]
    written = [parameter.name for parameter in tensors if looks_written(parameter)]
    if written:
        doubtful = names[names.index(written[-1]) + 1 :] if written != names[: len(written)] else []
    elif prototype.name.startswith("aclnnInplace"):
        written, doubtful = names[:1], names[1:]
    else:
        written, doubtful = names[-1:], names[1:-1]
    doubtful = [name for name in doubtful if name not in with_data]
    last_input = max((place for place, name in enumerate(names) if name not in (*written, *doubtful)), default=-1)
    in_place = names[:1] if prototype.name.startswith("aclnnInplace") else []
    read_too = {*names[: last_input + 1], *in_place, *doubtful, *filter(_UPDATED_NAME.search, names)}
    written = [name for name in names if name in written or name in doubtful]
    return written, [name for name in written if name in read_too]


def lacks_golden(op: Operator) -> bool:
    return isinstance(op, Described) and op.lacks_golden
