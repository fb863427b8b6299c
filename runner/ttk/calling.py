"""Calls a plug-in's function, class or library function with a case's arguments, as TTK does for each."""

import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ...golden.dtypes import DTYPE_BY_CODE
from ..atk.values import TORCH_DTYPES

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_NOT_FOR_TORCH = ("impl_mode", "cube_math_type")
_TORCHS_NAMES = {"keep_dim": "keepdim", "keep_dims": "keepdim"}


@dataclass(frozen=True)
class Arguments:
    by_name: dict[str, Any]  # every parameter of the prototype, in its order
    tensors: list[str]
    pure_outputs: list[str]
    keywords: dict[str, Any]

    @property
    def inputs(self) -> dict[str, Any]:
        return {name: value for name, value in self.by_name.items() if name not in self.pure_outputs}


def loosely(name: str) -> str:
    """Plug-ins write cubeMathType as cube_math_type too."""
    return name.replace("_", "").lower()


def is_library_function(golden: Any) -> bool:
    return isinstance(golden, str) or (getattr(golden, "__module__", None) or "").partition(".")[0] == "torch"


def call_golden(golden: Any, arguments: Arguments) -> Any:
    function = pkgutil.resolve_name(golden) if isinstance(golden, str) else golden
    if isinstance(function, type):
        instance = _call_by_name(function, arguments)
        return _call_by_name(instance, arguments)
    if is_library_function(golden):
        return _call_library(function, arguments)
    return call_function(function, arguments)


def positional_names(function: Callable[..., Any]) -> list[str]:
    return [name for name, one in inspect.signature(function).parameters.items() if one.kind in _POSITIONAL]


def _has(function: Callable[..., Any], kind: Any) -> bool:
    return any(parameter.kind is kind for parameter in inspect.signature(function).parameters.values())


def call_function(function: Callable[..., Any], arguments: Arguments) -> Any:
    """Every parameter goes by position. What the function has no place for is left out, or goes by name."""
    places = positional_names(function)
    names = list(arguments.by_name)
    if len(places) < len(names) and not _has(function, inspect.Parameter.VAR_POSITIONAL):
        names = _without_omitted_outputs(places, arguments)[: len(places)]
    rest = {name: value for name, value in arguments.inputs.items() if name not in names}
    keywords = _accepted(function, arguments.keywords | rest, filled=places[: len(names)])
    return function(*(arguments.by_name[name] for name in names), **keywords)


def _without_omitted_outputs(places: list[str], arguments: Arguments) -> list[str]:
    """An output is omitted where the function has an input in its place."""
    inputs = set(map(loosely, arguments.inputs))
    names: list[str] = []
    for name in arguments.by_name:
        is_taken = len(names) < len(places) and loosely(places[len(names)]) in inputs
        if name not in arguments.pure_outputs or not is_taken:
            names.append(name)
    return names


def _accepted(function: Callable[..., Any], offered: Mapping[str, Any], filled: list[str]) -> dict[str, Any]:
    declared = {loosely(name): name for name in inspect.signature(function).parameters}
    takes_any = _has(function, inspect.Parameter.VAR_KEYWORD)
    accepted = {}
    for name, value in offered.items():
        own_name = declared.get(loosely(name), name if takes_any else None)
        if own_name is not None and own_name not in filled:
            accepted[own_name] = value
    return accepted


def _call_by_name(function: Callable[..., Any], arguments: Arguments) -> Any:
    """A parameter that is named as none of the operator's, and has no default, takes the next that is left."""
    pool = arguments.inputs
    known = pool | arguments.keywords
    parameters = inspect.signature(function).parameters
    left = {name: value for name, value in pool.items() if name not in parameters}
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional += left.values()
            left = {}
        elif parameter.kind is parameter.VAR_KEYWORD:
            keywords |= {other: value for other, value in left.items() if other != "self"}
        else:
            value = known.get(name, parameter.default)
            if value is parameter.empty:
                if not left:
                    raise TypeError(f'the operator has no argument for the parameter "{name}"')
                value = left.pop(next(iter(left)))
            if parameter.kind in _POSITIONAL:
                positional.append(value)
            else:
                keywords[name] = value
    return function(*positional, **keywords)


def _call_library(function: Callable[..., Any], arguments: Arguments) -> Any:
    """The input tensors go by position, and all else by its name in torch's style."""
    tensors, keywords = [], {}
    for name, value in arguments.inputs.items():
        word = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
        if name in arguments.tensors:
            tensors.append(value)
        elif word == "dtype" and value in DTYPE_BY_CODE:
            keywords[word] = TORCH_DTYPES[DTYPE_BY_CODE[value]]
        elif word not in _NOT_FOR_TORCH:
            keywords[_TORCHS_NAMES.get(word, word)] = value
    return function(*tensors, **keywords)
