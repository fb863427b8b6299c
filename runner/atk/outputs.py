"""Gives a call the outputs that its prototype asks for, where the executor's hooks have not."""

from typing import Any

from ...cases.atk.model import AtkCase
from ...executors.contract.prototype import Prototype
from ...golden.tensors import torch
from .arguments import device_tensors, storages_of
from .shim.acl_wrapper import nnopbase
from .shim.aclnn_api import Backend
from .shim.api import get_output_data_infos


def _is_named_in_place(case: AtkCase) -> bool:
    return "Inplace" in case.op


def _kinds_after(prototype: Prototype, arguments: list[Any]) -> list[str]:
    return [parameter.kind for parameter in prototype.parameters[len(arguments) :]]


def add_any_outputs(backend: Backend, case: AtkCase, prototype: Prototype | None) -> None:
    """A call that is to be refused may have no golden, and must still be given outputs."""
    if prototype is not None:
        kinds = _kinds_after(prototype, backend.input_args)
    else:
        kinds = [] if _is_named_in_place(case) else ["tensor"]
    model = next((held.tensor for held in device_tensors(backend.input_args)), torch.zeros(1))
    for index, kind in enumerate(kinds):
        if kind in ("tensor", "tensors"):
            (entry,) = get_output_data_infos([model] if kind == "tensors" else model)
            backend.input_args += backend.convert_output_data(entry, index)


def fit_outputs(backend: Backend, case: AtkCase, prototype: Prototype | None, written_inputs: list[Any]) -> None:
    """The prototype shows whether results are written in place, or go in a list.

    `written_inputs` are the inputs that the golden gave as its results.
    """
    inputs = backend.input_args[: len(backend.input_args) - len(backend.output_packages)]
    if prototype is not None:
        kinds = _kinds_after(prototype, inputs)
        takes_no_outputs = not kinds
    else:
        kinds = []
        takes_no_outputs = bool(case.outputs) or _is_named_in_place(case)

    if takes_no_outputs and (written_inputs or _is_named_in_place(case)):
        backend.input_args = inputs
        backend.output_packages = _arguments_holding(written_inputs, inputs) or inputs[:1]
        return
    members = [member for package in backend.output_packages for member in getattr(package, "tensors", [package])]
    if members and kinds in (["tensors"], ["tensor"] * len(members)):
        backend.output_packages = [nnopbase.create_x_list(members)] if kinds == ["tensors"] else members
        backend.input_args = [*inputs, *backend.output_packages]


def _arguments_holding(values: list[Any], arguments: list[Any]) -> list[Any]:
    """In the order of `values`."""
    storages = [storages_of([held.tensor for held in device_tensors([argument])]) for argument in arguments]
    positions = [position for value in values for position, own in enumerate(storages) if own & storages_of(value)]
    return [arguments[position] for position in dict.fromkeys(positions)]
