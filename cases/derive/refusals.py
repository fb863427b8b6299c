"""Calls that the contract refuses or disputes, found by spoiling a good call in one way at a time."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from msgspec.structs import replace

from ...executors.contract.call import Call, Scalar, Tensor
from ...executors.contract.expectation import broken_rules
from ...executors.contract.operator import Operator, Rule
from ...golden.dtypes import (
    BFLOAT16,
    BOOL,
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT32,
    TENSOR_DTYPES,
    UINT32,
    DType,
)
from .building import Args, build
from .recipe import Derived, base_recipe, derive, first_valid, fixed, inputs_of

_OTHER_DTYPES = (FLOAT32, FLOAT16, FLOAT64, INT32, INT8, BOOL, COMPLEX64, UINT32)


def every_dtype(op: Operator) -> Iterator[Derived]:
    for dtype in TENSOR_DTYPES:
        yield from one_dtype(op, dtype)


def one_dtype(op: Operator, dtype: DType) -> Iterator[Derived]:
    """Values where the target takes the dtype, and a refusal where it does not."""
    recipe = {**base_recipe(op), "dtype": dtype.name}
    if dtype in op.all_dtypes:
        others = ({"dtype": dtype.name, "shape": shape, "form": form} for shape in ("block", "2") for form in op.forms)
        found = first_valid(op, [recipe, *others])
        if found is not None:
            recipe = found[0]
    elif dtype.is_minifloat:
        # Before CANN 9.1 there are no scalars of these types, and the operator could not be asked.
        recipe |= {f"dtype:{name}": FLOAT32.name for name in op.scalars}
    call = build(op, recipe)
    if call is not None:
        yield derive("dtype", op, recipe, call, "per-contract")


def violations(op: Operator, tightened: bool = False) -> Iterator[Derived]:
    for label, call, broken in _spoilt_calls(op):
        if broken and tightened == any(rule.tightened for rule in broken):
            yield fixed(f"refusal/{label}", [(op, call)], "per-contract")


def of_added_rules(op: Operator, restored: Operator, rules: Sequence[Rule]) -> Iterator[Derived]:
    """The spoilt calls that the baseline takes, and that break one of these rules of today's contract."""
    if not rules:
        return
    for label, call, broken_before in _spoilt_calls(restored):
        if not broken_before and any(rule in rules for rule in broken_rules(op, call)):
            yield fixed(f"refusal/{label}", [(restored, call)], "per-contract")


@cache
def _spoilt_calls(op: Operator) -> list[tuple[str, Call, list[Rule]]]:
    """Each with its label, and with the rules that it breaks."""
    good = build(op, base_recipe(op))
    assert good is not None
    if not op.gathers:  # its lists do not go member by member
        good = _with_lists_of_three(op, good)
    calls = [(label, op.call({**good.args, **changes})) for label, changes in _spoilings(op, good)]
    return [(label, call, broken_rules(op, call)) for label, call in calls]


def _with_lists_of_three(op: Operator, call: Call) -> Call:
    args = inputs_of(op, call)
    for name in op.names("tensors", "scalars"):
        if args.get(name):
            args[name] = list(itertools.islice(itertools.cycle(args[name]), 3))
    longer = op.call(args)
    return call if broken_rules(op, longer) else longer


def _spoilings(op: Operator, call: Call) -> Iterator[tuple[str, Args]]:
    # Outputs that follow the spoilt input, so that only one rule is broken.
    following: Args = {name: {} for name in op.pure_outputs}
    for name, parameter in op.parameters.items():
        value = call.args[name]
        if value is None:
            continue
        if parameter.is_pointer:
            yield f"{name}-null", {name: None}
        for label, changed in _spoilt(value):
            yield f"{name}-{label}", {name: changed}
            if name in op.inputs and op.pure_outputs:
                follows = op.call({**call.args, name: changed, **following})
                if any(follows.args[output] != call.args[output] for output in op.pure_outputs):
                    yield f"{name}-{label}/outputs-follow", {name: changed, **following}
    for rank in sorted({op.ranks[0] - 1, op.ranks[1] + 1, 9} - {-1}):
        for label, first in (("", 2), ("-empty", 0)):
            reranked = {name: _reranked(call.args[name], rank, first) for name in op.input_tensors}
            yield f"rank{rank}{label}", {**reranked, **following}


def _reranked(value: Any, rank: int, first: int) -> Any:
    """`first` is the extent of the outermost dimension that it gains."""
    if value is None:
        return None
    if isinstance(value, list):
        return [_reranked(member, rank, first) for member in value]
    if rank <= value.rank:
        return replace(value, shape=value.shape[value.rank - rank :])
    return replace(value, shape=(first, *(1,) * (rank - value.rank - 1), *value.shape))


def _spoilt(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Tensor):
        yield from _spoilt_tensor(value)
    elif isinstance(value, Scalar):
        yield from (
            (dtype.name, Scalar(dtype, dtype.round(1)))
            for dtype in (*_OTHER_DTYPES, BFLOAT16)
            if dtype is not value.dtype
        )
    elif isinstance(value, list):
        yield from _spoilt_list(value)
    elif isinstance(value, int) and not isinstance(value, bool):
        yield from ((str(number), number) for number in (-100, 100))


def _spoilt_tensor(tensor: Tensor) -> Iterator[tuple[str, Tensor]]:
    shape = tensor.shape
    for dtype in _OTHER_DTYPES:
        if dtype is not tensor.dtype:
            yield dtype.name, replace(tensor, dtype=dtype)
    for dim, extent in enumerate(shape):
        for label, other in (("longer", extent + 1), ("shorter", extent - 1), ("1", 1), ("0", 0)):
            if 0 <= other != extent:
                yield f"dim{dim}-{label}", replace(tensor, shape=(*shape[:dim], other, *shape[dim + 1 :]))
    yield "extra-dim", replace(tensor, shape=(1, *shape))
    yield "extra-batch", replace(tensor, shape=(2, *shape))
    yield "rank9", replace(tensor, shape=(1,) * (9 - len(shape)) + shape)
    if len(shape) > 1:
        yield "flattened", replace(tensor, shape=(tensor.size,))
        yield "reversed", replace(tensor, shape=shape[::-1])
    tag = "NCL" if len(shape) == 3 else "NCHW"
    yield "other-format", replace(tensor, format="ND" if tensor.format == tag else tag)


def _spoilt_list(members: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    if not members:
        return
    yield "one-fewer", members[:-1]
    yield "one-more", [*members, members[-1]]
    if isinstance(members[0], Tensor | Scalar):
        if isinstance(members[0], Scalar):
            yield "none", []
        for label, changed in _spoilt(members[-1]):
            yield f"last-{label}", [*members[:-1], changed]
        for label, changed in _spoilt(members[0]):
            yield f"all-{label}", [changed] * len(members)
    elif not isinstance(members[0], bool):
        yield "none", []
        yield "twice", members * 2
        yield "many", members + [0] * 18
        for index in dict.fromkeys((0, len(members) - 1)):
            for number in (-100, 100):
                yield f"entry{index}-is{number}", [*members[:index], number, *members[index + 1 :]]
