"""Asks a suite's own comparator. Only a clear true accepts a result."""

import contextlib
import reprlib
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...common.text import encodable, plural
from ...golden.tensors import torch
from .messages import TroubleError
from .shim.api import ACCURACY_REGISTRY, output_folder

_DETAILS_KEPT = 300
_WHOLE_CASE_HOOKS = ("precision_compare_for_case", "compare_for_data")


def objections(
    name: str, task: Any, results: Sequence[torch.Tensor], goldens: Sequence[torch.Tensor], gradients: int = 0
) -> list[str | None]:
    """For each result, what the comparator has against it, or None. The last `gradients` of them are gradients."""
    if len(results) != len(goldens):
        counts = f"{plural(len(results), 'result')} and {plural(len(goldens), 'golden')}"
        raise TroubleError("golden", f'the executor gives {counts}, so the comparator "{name}" cannot judge them all')
    comparator = _construct(name, task)
    files = [f"output_{index}.pt" for index in range(len(results) - gradients)]
    files += [f"output_grad_{index}.pt" for index in range(gradients)]
    found = []
    for result, golden, file in zip(results, goldens, files, strict=True):
        answer = comparator.compute_accuracy_result(result.clone(), golden.detach().clone(), file)
        found.append(None if _accepts(name, answer) else _details(answer))
    return found


def _construct(name: str, task: Any) -> Any:
    kind = ACCURACY_REGISTRY[name]
    # Its compute_accuracy_result is then often a stub that accepts anything.
    if hook := next((hook for hook in _WHOLE_CASE_HOOKS if hasattr(kind, hook)), None):
        lack = f"{hook}, which works on ATK's own files. --standard lets another rule decide"
        raise TroubleError("not_supported", f'the comparator "{name}" decides in {lack}')
    comparator = _instance(kind, task.case_config, _options(name, task.case_config.standard))
    folders = SimpleNamespace(get_local_and_remote_dir=lambda: (task.get_output_dir(), output_folder("cpu_0")))
    for attribute, value in {"task_result": task, "case_config": task.case_config, "remote_manager": folders}.items():
        vars(comparator).setdefault(attribute, value)
    return comparator


def _options(name: str, standard: Any) -> dict[str, Any]:
    accuracy = standard.get("acc") if isinstance(standard, dict) else None
    return (accuracy.get(name) or {}) if isinstance(accuracy, dict) else {}


def _instance(kind: Any, case_config: Any, options: dict[str, Any]) -> Any:
    """Public comparators take the case and their options. A constructor that wants other arguments is passed over."""
    with contextlib.suppress(TypeError):
        return kind(case_config, **options)
    with contextlib.suppress(TypeError):
        return kind()
    return kind.__new__(kind)


def _accepts(name: str, answer: Any) -> bool:
    if isinstance(answer, bool | np.bool_):
        return bool(answer)
    verdict = getattr(answer, "result", None)
    # What `.all()` gives.
    if isinstance(verdict, torch.Tensor | np.ndarray | np.generic) and verdict.ndim == 0:
        verdict = verdict.item()
    if not isinstance(verdict, bool):
        given = reprlib.repr(answer) if verdict is None else f"the result {reprlib.repr(verdict)}"
        due = "It must return an AccuracyConfig whose result is True or False."
        raise TroubleError("golden", f'the comparator "{name}" answered with {given}. {due}')
    return verdict


def _details(answer: Any) -> str:
    fields = getattr(answer, "__dict__", {})
    details = ", ".join(f"{key} {value}" for key, value in fields.items() if key not in ("result", "filename"))
    return encodable(details[:_DETAILS_KEPT]) or "it gives no reason"
