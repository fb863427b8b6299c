"""Asks a suite's own comparator. Only a clear true accepts a result."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...common.text import encodable, plural
from ...golden.tensors import torch
from .messages import TroubleError
from .shim.api import ACCURACY_REGISTRY

_DETAILS_KEPT = 300


def objections(
    name: str, task: Any, results: Sequence[torch.Tensor], goldens: Sequence[torch.Tensor], gradients: int = 0
) -> list[str | None]:
    """For each result, what the comparator has against it, or None. The last `gradients` of them are gradients."""
    if len(results) != len(goldens):
        counts = f"{plural(len(results), 'result')} and {plural(len(goldens), 'golden')}"
        raise TroubleError("golden", f'the executor gives {counts}, so the comparator "{name}" cannot judge them all')
    comparator = _construct(ACCURACY_REGISTRY[name], task)
    files = [f"output_{index}.pt" for index in range(len(results) - gradients)]
    files += [f"output_grad_{index}.pt" for index in range(gradients)]
    found = []
    for result, golden, file in zip(results, goldens, files, strict=True):
        answer = comparator.compute_accuracy_result(result.clone(), golden.detach().clone(), file)
        found.append(None if _accepts(name, answer) else _details(answer))
    return found


def _construct(kind: Any, task: Any) -> Any:
    # How ATK constructs a comparator is not published, so a constructor that wants arguments is passed over.
    try:
        comparator = kind()
    except TypeError:
        comparator = kind.__new__(kind)
    vars(comparator).setdefault("task_result", task)
    vars(comparator).setdefault("case_config", task.case_config)
    return comparator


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
