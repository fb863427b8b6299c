"""The golden and the torch call that follow from the name of an ATen operator."""

from collections.abc import Callable, Sequence
from typing import Any

from ...golden.tensors import torch
from .mistakes import ContractError
from .operator import Operator


def find_overload(name: str) -> Any:
    """Of a name such as "cos" or "add.Tensor"."""
    function, _, overload = str(name).removeprefix("aten.").partition(".")
    packet = getattr(torch.ops.aten, function, None)
    if packet is None:
        raise ContractError(f'torch {torch.__version__} has no ATen operator "{function}".')
    # The others are TorchScript's, for plain numbers.
    of_tensors = [own for own in packet.overloads() if "Tensor" in str(getattr(packet, own)._schema)]
    if (overload or "default") not in of_tensors:
        raise ContractError(f'"{name}" is no overload of aten.{function}. Those are: {", ".join(of_tensors)}.')
    return getattr(packet, overload or "default")


def aten_golden(name: str) -> Callable[..., Any]:
    """It takes the inputs in the order of the ATen schema."""
    overload = find_overload(name)
    return lambda *inputs: _called(overload, inputs)


def aten_torch_call(name: str, op: Operator) -> Callable[..., Any]:
    """The in-place form for an in-place operator. Else the `out=` form, which keeps our poison and guard bands."""
    functional = find_overload(name)
    function = functional.overloadpacket.__name__
    overload = _sibling(functional, f"{function}_") if op.in_place else _sibling(functional, function, writes=True)
    if overload is None and op.in_place:
        raise ContractError(f'aten.{function} has no in-place form. Give "torch_call".')
    out_names = [argument.name for argument in overload._schema.arguments if argument.is_out] if overload else []
    names = [parameter.name for parameter in op.prototype.parameters]

    def torch_call(*arguments: Any) -> Any:
        by_name = dict(zip(names, arguments, strict=True))
        outputs = {own: by_name[ours] for own, ours in zip(out_names, op.pure_outputs, strict=False)}
        return _called(overload or functional, [by_name[name] for name in op.inputs], **outputs)

    return torch_call


def _sibling(functional: Any, function: str, writes: bool = False) -> Any:
    """The overload of `function` with the same inputs. A generated one would only copy the functional one's result."""
    packet = getattr(torch.ops.aten, function, None)
    for overload in (getattr(packet, name) for name in packet.overloads()) if packet else ():
        has_outputs = any(argument.is_out for argument in overload._schema.arguments)
        is_written_by_hand = torch.Tag.generated not in overload.tags
        if has_outputs == writes and is_written_by_hand and _inputs(overload) == _inputs(functional):
            return overload
    return None


def _inputs(overload: Any) -> list[tuple[str, str]]:
    return [(argument.name, str(argument.type)) for argument in overload._schema.arguments if not argument.is_out]


def _called(overload: Any, inputs: Sequence[Any], **outputs: Any) -> Any:
    declared = [argument for argument in overload._schema.arguments if not argument.is_out]
    if len(inputs) > len(declared):
        raise TypeError(f"{overload} takes {len(declared)} inputs, and the operator has {len(inputs)}")
    given = list(zip(declared, inputs, strict=False))
    by_position = [value for argument, value in given if not argument.kwarg_only]
    by_name = {argument.name: value for argument, value in given if argument.kwarg_only}
    return overload(*by_position, **by_name, **outputs)
