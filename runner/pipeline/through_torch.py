"""What a call becomes on its way through torch, and which calls cannot go that way."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from msgspec import structs

from ...cases.model import Settled, Step
from ...common.backends import BackendInfo
from ...executors.contract.call import Call, Scalar, Tensor, slot_text
from ...executors.contract.expectation import Expectation, expect
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ...golden.dtypes import BOOL, COMPLEX128, FLOAT64, INT4, INT64, WIDE_UNSIGNED
from ...golden.fractals import NZ
from ...golden.layout import format_tag
from ...golden.targets import Target
from ...golden.tensors import NATIVE, torch
from ..device.torch_arguments import torch_dtype

_SCALAR_TYPES: dict[str, Any] = {
    "bool": (BOOL, bool),
    "int": (INT64, int),
    "float": (FLOAT64, float),
    "complex": (COMPLEX128, complex),
}
# torch_npu cuts the lists of a foreach operator into calls of at most this many tensors.
_LONGEST_PART = 50

Expect = Callable[[Call], Expectation]


def as_backend_sends(step: Step, backend: BackendInfo, target: Target, overrides: Sequence[Override] = ()) -> Step:
    """The call that CANN will really see. Raises `Settled` for one that the back end cannot express."""
    if not backend.through_torch:
        return step
    op, expected = step.op, partial(expect, step.op, target=target, overrides=overrides)
    stated = expected(step.call)
    in_parts = not stated.launches and _is_only_too_long(op, step.call, expected)
    if stated.outcome == "absent" or (step.status is None and not stated.launches and not in_parts):
        return step  # it is settled as on any back end
    if op.torch_call is None:
        raise _skip(f"no torch call reaches {op.name}")
    _check_expressible(op, step.call)
    sent = _sent(op, step.call)

    is_up_to_contract = step.status in (None, "per-contract")
    is_due_values = step.status == 0 or (is_up_to_contract and (stated.launches or in_parts))
    if not is_due_values:
        if not backend.needs_cann:
            raise _skip("the call is to be refused by CANN, which this back end does not use")
        if in_parts:
            raise _skip("torch_npu splits a long list, so CANN never sees the call that it is to refuse")
        return replace(step, call=_to_refuse(step, sent, expected))

    if not backend.needs_cann:
        _check_promotion(op, sent)
    if in_parts:
        return replace(step, call=sent, status=0)
    now = expected(sent)
    if stated.launches and not now.launches:
        raise _skip(f"torch cannot send this call: with its scalars as int64 or double, {now.reason}")
    # CANN must take the scalars that torch_npu always sends, but for tensors of a type that it hardly supports.
    if (stated.outcome, now.outcome) == ("values", "disputed") and not _is_exotic(sent):
        return replace(step, call=sent, status=0)
    return replace(step, call=sent)


def _skip(reason: str) -> Settled:
    return Settled("not_exercised", reason)


def _is_exotic(call: Call) -> bool:
    return call.lead.dtype in WIDE_UNSIGNED or call.lead.dtype.is_minifloat


def _is_only_too_long(op: Operator, call: Call, expected: Expect) -> bool:
    lists = {name: call.args[name] for name in op.names("tensors", "scalars")}
    lengths = {len(members or ()) for members in lists.values()}
    if not op.name.startswith("aclnnForeach") or len(lengths) != 1 or max(lengths) <= _LONGEST_PART:
        return False
    # The parts overlap, so that a difference between neighbours is seen.
    starts = range(0, max(lengths), _LONGEST_PART - 1)
    parts = ({name: members[start : start + _LONGEST_PART] for name, members in lists.items()} for start in starts)
    return all(expected(op.call({**call.args, **part})).launches for part in parts)


def _check_expressible(op: Operator, call: Call) -> None:
    for name, value in call.args.items():
        if (value is None and name not in op.optional) or (isinstance(value, list) and None in value):
            raise _skip(f"torch cannot pass a null pointer as {name}")
    for slot, tensor in call.slots(op.tensors):
        if tensor.dtype is INT4:
            raise _skip(f"torch cannot give {slot_text(slot)} as int4, which it carries in int32")
        if torch_dtype(tensor.dtype.name) is None:
            raise _skip(f"torch {torch.__version__} has no {tensor.dtype}")
        if tensor.format not in ((NZ,) if tensor.in_fractals else ("ND", format_tag(tensor.rank))):
            raise _skip(f"torch cannot give {slot_text(slot)} the format {tensor.format}: the rank decides the format")
        if tensor.layout != "contiguous" and min(tensor.placement.strides, default=0) < 0:
            raise _skip(f"torch cannot give {slot_text(slot)} a negative stride")
    for scalar in call.members(*op.scalars):
        if scalar.dtype.kind == "int" and scalar.value > INT64.limits[1]:
            raise _skip(f"torch sends whole numbers as int64, which cannot hold {scalar.value}")


def _sent(op: Operator, call: Call) -> Call:
    """Unless the operator needs tags, a call that is all ND stays so: torch_npu's are no excuse for refusing it."""
    tagged = op.tagged or any(t.format != "ND" and not t.in_fractals for t in call.members(*op.tensors))

    def send(value: Any) -> Any:
        if isinstance(value, Scalar):
            dtype, python_type = _SCALAR_TYPES[value.dtype.kind]
            return Scalar(dtype, python_type(value.value))
        if isinstance(value, Tensor) and tagged and not value.in_fractals:
            return structs.replace(value, format=format_tag(value.rank))
        return list(map(send, value)) if isinstance(value, list) else value

    return op.call({name: send(value) for name, value in call.args.items()})


def _to_refuse(step: Step, sent: Call, expected: Expect) -> Call:
    """torch resizes an output, or makes its own. Only what is then still wrong with the call can reach CANN."""
    op = step.op
    fitting = op.call({**sent.args, **{name: {} for name in op.pure_outputs if sent.args[name] is not None}})
    if not expected(fitting).launches:
        sent = fitting
    elif [t.shape for t in sent.members(*op.pure_outputs)] != [t.shape for t in fitting.members(*op.pure_outputs)]:
        raise _skip("torch resizes an output of the wrong shape, or makes its own, so CANN never sees that shape")
    now = expected(sent)
    if now.launches and sent.args != step.call.args:
        raise _skip("torch sends other scalar types or formats than the case's, and with those the call is valid")
    if now.outcome == "unsettled" and step.status == "per-contract":
        raise _skip(f"CANN may accept the call although {now.reason}, and torch would then launch it")
    return sent


def _check_promotion(op: Operator, call: Call) -> None:
    """torch's own kernels let a tensor of rank 0 count as a scalar, and CANN's let it count in full."""
    tensors = [t for t in call.members(*(n for n in op.input_tensors if n not in op.fixed)) if t.dtype in NATIVE]
    ranked = [NATIVE[tensor.dtype] for tensor in tensors if tensor.rank]
    if op.compute is None or not ranked or len(ranked) == len(tensors):
        return
    unranked = [NATIVE[tensor.dtype] for tensor in tensors if not tensor.rank]
    vector, scalar = (reduce(torch.promote_types, dtypes) for dtypes in (ranked, unranked))
    in_torch = torch.result_type(torch.empty(1, dtype=vector), torch.empty((), dtype=scalar))
    if in_torch != torch.promote_types(vector, scalar):
        raise _skip("torch promotes a tensor of rank 0 as a scalar, which CANN does not")
