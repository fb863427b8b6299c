"""What a suite's plug-ins offer for one operator, and asking those that take part in the comparison."""

import inspect
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ...cases.ttk.model import Plugins, Registered
from ...common.text import encodable
from ...golden.tensors import torch
from ..atk.messages import TroubleError

_DETAILS_KEPT = 300
_ON_THE_DEVICE = ("npu_preprocess", "pre_npu")


@dataclass(frozen=True)
class Hooks:
    golden: Any
    inputs: Callable[..., Any] | None
    tolerance: Any
    pre_compare: Callable[..., Any] | None
    compare: Callable[..., Any] | None


def hooks_of(plugins: Plugins, modules: Mapping[Path, ModuleType]) -> Hooks:
    spec = _looked_up(plugins.spec, modules)
    for name in _ON_THE_DEVICE:
        if getattr(spec, name, None) is not None:
            raise TroubleError("not_supported", f"the plug-in's {name} needs a device, and plug-ins run without one")
    return Hooks(
        golden=getattr(spec, "golden", None) or _looked_up(plugins.golden, modules),
        inputs=getattr(spec, "customize_inputs", None) or _looked_up(plugins.inputs, modules),
        tolerance=getattr(spec, "tolerance", None),
        pre_compare=getattr(spec, "pre_compare", None),
        compare=getattr(spec, "compare", None),
    )


def _looked_up(registered: Registered | None, modules: Mapping[Path, ModuleType]) -> Any:
    if registered is None:
        return None
    try:
        return attrgetter(registered.name)(modules[registered.path])
    except AttributeError:
        raise TroubleError("golden", f'{registered.path} registers "{registered.name}", and has no such name') from None


def flattened(value: Any) -> Iterator[Any]:
    """With each None in its place."""
    if isinstance(value, list | tuple):
        for member in value:
            yield from flattened(member)
    else:
        yield value


def pre_compared(hook: Callable[..., Any], both: list[Any]) -> list[Any]:
    """`both` are the results and then the goldens. A hook that returns nothing has worked in place."""
    changed = hook(*both)
    if changed is None:
        return both
    due = len(list(flattened(both)))
    if not isinstance(changed, list | tuple) or len(changed) != len(both) or len(list(flattened(changed))) != due:
        raise TroubleError("golden", f"pre_compare must return nothing, or {len(both)} values as it was given them")
    return list(changed)


def objections(hook: Callable[..., Any], both: Sequence[Any], context: Any) -> list[str | None]:
    """For each of the hook's verdicts, what it has against the results, or None."""
    wants_context = "compare_context" in inspect.signature(hook).parameters
    answer = hook(*both, compare_context=context) if wants_context else hook(*both)
    verdicts = list(flattened(answer))
    if not verdicts or not all(isinstance(verdict, dict) and _is_truth(verdict.get("pass")) for verdict in verdicts):
        due = 'It must return a dict whose "pass" is True or False, or a list of them.'
        raise TroubleError("golden", f"the plug-in's compare answered with {reprlib.repr(answer)}. {due}")
    return [None if verdict["pass"] else _details(verdict) for verdict in verdicts]


def _is_truth(value: Any) -> bool:
    """Text such as "FAIL" would count as true."""
    if isinstance(value, torch.Tensor | np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    return isinstance(value, int) and value in (0, 1)


def _details(verdict: dict[str, Any]) -> str:
    reason = verdict.get("error_info") or f"precision {verdict.get('precision', 'unknown')}"
    return encodable(f"the plug-in's compare says: {reason}")[:_DETAILS_KEPT]
