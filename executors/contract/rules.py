"""The standard rules, which follow from the fields of any operator."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial

from ...common.text import suggest
from ...golden.conversion import can_cast, fits
from ...golden.dtypes import DType
from ...golden.fractals import NZ
from ...golden.layout import Layout, Shape
from .call import Call, Tensor
from .following import follows, has_no_valid_data
from .operator import NULL_POINTER, Operator, Rule

# Which dtypes a target lacks is not a property of the call alone, so this rule is applied apart from the others.
DTYPE_RULE = "dtype"
NULL_RULE = "null"
_LONGEST_LIST = Rule("at most 256 tensors", outcome="unsettled")


@cache
def rules_of(op: Operator) -> tuple[Rule, ...]:
    """The standard rules that the operator leaves as they are, and then its own."""
    standard = {rule.name: rule for rule in _standard_rules(op)}
    own = [rule if rule.broken else _with_standard_test(rule, standard) for rule in op.rules]
    changed = {rule.name for rule in own}
    return (*(rule for rule in standard.values() if rule.name not in changed), *own)


def _with_standard_test(rule: Rule, standard: dict[str, Rule]) -> Rule:
    if rule.name not in standard:
        advice = suggest(rule.name, standard) or f" Those are: {', '.join(standard)}."
        raise ValueError(f'"{rule.name}" has no test, and is none of the operator\'s standard rules.{advice}')
    return replace(rule, broken=standard[rule.name].broken)


def _standard_rules(op: Operator) -> list[Rule]:
    standard = [
        Rule(NULL_RULE, partial(_null, op), status=NULL_POINTER),
        Rule(DTYPE_RULE, partial(foreign_dtypes, op)),
        Rule("rank", partial(_rank, op)),
        Rule("format", partial(_format, op), "disputed"),
        Rule("overlapping output", partial(_overlap, op, True), "disputed"),
        Rule("racing output", partial(_overlap, op, False), "outside"),
    ]
    if op.reformats:
        standard.append(Rule("result fills the storage", partial(_spare_storage, op), "unsettled"))
    elif op.pure_outputs or len(op.input_tensors) > 1:
        standard.append(Rule("output shape", partial(_output_shape, op)))
    if _same_dtype_names(op):
        standard.append(Rule("same dtype", partial(_differing_dtypes, op)))
    if op.names("tensors"):
        standard.append(Rule("empty list", lambda c: [] in (c.args[n] for n in op.names("tensors")), "unsettled"))
    if op.per_member:
        standard.append(Rule("one dtype a list", partial(_mixed_list, op)))
        standard.append(Rule("list lengths", partial(_list_lengths, op), status=None))
        if op.pure_outputs:
            standard.append(Rule("no spare output", partial(_spare_outputs, op), "unsettled"))
    if op.lengths:
        standard.append(Rule("array length", lambda c: any(len(c.args[n]) != k for n, k in op.lengths.items())))
    if op.compute:
        standard.append(Rule("promotion", partial(_promotion, op)))
    if op.converts:
        standard.append(Rule("value fits", partial(_unfit_value, op), "disputed"))
    if any(map(follows, op.data.values())):
        standard.append(Rule("valid data exists", partial(has_no_valid_data, op), "unsettled"))
    return standard


def overlong_lists(op: Operator, call: Call) -> list[Rule]:
    """A generated entry point may accept over 256 tensors, and then runs on those of an earlier call.

    This is no standard rule, which would change the choice of derived cases. One of the operator's own replaces it.
    """
    if not op.per_member or any(rule.name == _LONGEST_LIST.name for rule in op.rules):
        return []
    return [_LONGEST_LIST] if any(len(call.members(name)) > 256 for name in op.names("tensors")) else []


def valid_dim(dim: int, rank: int) -> bool:
    """A tensor of rank 0 counts as having one dimension."""
    return -max(rank, 1) <= dim < max(rank, 1)


def any_status(*names: str) -> list[Rule]:
    """Standard rules for which the operator's page gives no status."""
    return [Rule(name, status=None) for name in names]


def _null(op: Operator, call: Call) -> bool:
    for name, value in call.args.items():
        if (value is None and name not in op.optional) or (isinstance(value, list) and None in value):
            return True
    return False


def foreign_dtypes(op: Operator, call: Call) -> set[tuple[str, DType]]:
    """Each argument with a dtype that it has, and may have on no product or release."""
    allowed = _allowed_dtypes(op)
    return {(name, dtype) for name, dtypes in allowed.items() for dtype in call.dtypes(name) if dtype not in dtypes}


@cache
def _allowed_dtypes(op: Operator) -> dict[str, Sequence[DType]]:
    return {op.tensors[0]: op.all_dtypes, **op.mixes, **op.fixed}


@cache
def _same_dtype_names(op: Operator) -> tuple[str, ...]:
    return tuple(name for name in op.tensors[1:] if name not in op.mixes and name not in op.fixed)


def _differing_dtypes(op: Operator, call: Call) -> bool:
    first = call.members(op.tensors[0])
    for (name, index), tensor in call.slots(_same_dtype_names(op)):
        if index is not None:
            expected = first[min(index, len(first) - 1)].dtype
        elif name in op.pure_outputs:
            expected = op.output_dtype(name, call)
        else:
            expected = call.lead.dtype
        if tensor.dtype is not expected:
            return True
    return False


def _mixed_list(op: Operator, call: Call) -> bool:
    return any(len({member.dtype for member in call.members(name)}) > 1 for name in op.names("tensors"))


def _list_lengths(op: Operator, call: Call) -> bool:
    lengths = {len(call.args[name]) for name in op.names("tensors", "scalars") if name in op.inputs}
    return len(lengths) > 1 or any(len(call.args[name]) < max(lengths) for name in op.pure_outputs)


def _spare_outputs(op: Operator, call: Call) -> bool:
    return any(len(call.args[name]) > len(call.args[op.tensors[0]]) for name in op.pure_outputs)


def _rank(op: Operator, call: Call) -> bool:
    low, high = op.ranks
    for tensor in call.members(*op.input_tensors):
        if len(tensor.shape) > high:
            return True
    return low > 0 and any(len(tensor.shape) < low for tensor in call.members(op.tensors[0]))


def _format(op: Operator, call: Call) -> bool:
    for tensor in call.members(*op.tensors):
        if tensor.format != (NZ if tensor.in_fractals else op.usual_format(len(tensor.shape))):
            return True
    return False


def _output_shape(op: Operator, call: Call) -> bool:
    try:
        shapes = op.output_shapes(call)
    except (LookupError, ValueError):
        return True
    for (name, index), tensor in call.slots(op.written):
        if index is not None and index >= len(shapes[name]):
            continue
        shape = shapes[name] if index is None else shapes[name][index]
        suits = tensor.size >= math.prod(shape) if op.roomy else tensor.shape == shape
        if not suits:
            return True
    return False


def _spare_storage(op: Operator, call: Call) -> bool:
    """A private format has no strides, so nothing says where else in a storage it would lie."""
    tensors = ((call.args[name], shape) for name, shape in op.output_shapes(call).items())
    return any(t.memory or t.placement.offset or t.placement.size > math.prod(shape) for t, shape in tensors)


def _promotion(op: Operator, call: Call) -> bool:
    common = op.compute(call) if op.compute else None
    return common is None or any(not can_cast(common, tensor.dtype) for tensor in call.members(*op.written))


def _unfit_value(op: Operator, call: Call) -> bool:
    return any(not fits(s.value, target(call)) for name, target in op.converts.items() for s in call.members(name))


def _overlap(op: Operator, harmless: bool, call: Call) -> bool:
    """Elements of an output share memory. That is harmless if the same value is due in all that do."""
    laid_out = [(slot, tensor) for slot, tensor in call.slots(op.written) if tensor.layout != "contiguous"]
    shared = [(slot, t) for slot, t in laid_out if _overlaps_itself(t.placement, t.shape)]
    return bool(shared) and harmless == all(_rewrites_same_values(op, call, slot[1], t) for slot, t in shared)


@lru_cache(maxsize=4096)
def _overlaps_itself(placement: Layout, shape: Shape) -> bool:
    return not placement.is_row_major(shape) and placement.overlaps(shape)


def _rewrites_same_values(op: Operator, call: Call, member: int | None, output: Tensor) -> bool:
    strides = output.placement.strides
    repeated = [dim for dim, extent in enumerate(output.shape) if extent > 1 and strides[dim] == 0]
    rest = tuple(1 if dim in repeated else extent for dim, extent in enumerate(output.shape))
    if output.placement.overlaps(rest) or max(repeated) >= independent_dims(op, call, output.rank):
        return False
    for (_, index), tensor in call.slots(op.input_tensors):
        dims = [dim - output.rank for dim in repeated if output.rank - dim <= tensor.rank]
        feeds = member is None or index in (None, member)
        if feeds and any(tensor.shape[d] > 1 and tensor.placement.strides[d] for d in dims):
            return False
    return True


def independent_dims(op: Operator, call: Call, output_rank: int) -> int:
    """How many leading dimensions of the output can be computed apart, each from the same part of the inputs."""
    if op.random is not None:
        return 0
    if op.independent is not None:
        return op.independent(call)
    return output_rank if op.shape is None and op.precision != "accumulates" else 0
