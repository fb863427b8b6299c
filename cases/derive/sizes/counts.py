"""Counts past the limits inside a kernel, in every dtype: of tiles, of rows, of terms and of a list's members."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

from ....executors.contract.operator import Operator
from ....executors.contract.routes import Lookup
from ....golden.dtypes import BOOL, FLOATS, INT8, INT32, INT64, DType
from ....golden.layout import Shape
from ....golden.targets import REFERENCE_CHIP
from ..building import Args, Recipe, call_from
from ..recipe import MAIN_DTYPES, base_recipe, cheap_forms, ordinary_dtypes, read_tensors
from .design import Cell, Group, Operands, Turn, arguments_on, forms_by_settings, main_dtypes, on_shape
from .lengths import forms_by_axis, is_pointwise

# Over two halves of the buffer on each core of A2, and over one on each of the 72 of a 950.
_BUSY_BYTES = int(REFERENCE_CHIP.cores * REFERENCE_CHIP.buffer_bytes * 1.18)
_WIDTH, _FEWEST_ROWS = 4099, 83
_DEAR_DIVISOR = 10  # sorts and scatters have tiles of at most 15,360 elements, or of 8,192 indices
_MEDIUM_SIZES = ((20_011,), (300_007,), (256, 4096))
_MANY_ROWS = ((66_001, 5), (66_001, 2, 3))
# Rows just longer than two registers of the 950, and enough of them to fill the buffer of each of its cores.
_FULL_TILES = (11_100, 136)
# A core's share is rounded up to whole blocks, which leaves nothing to the last of 40 cores, or of 64 or 72.
_IDLE_CORE_SIZES = ((40 * 1024 + 1,), (72 * 1024 + 1,))
_MANY_TERMS = (2**24 + 1031,)
# Kernels and entry points split a list at 32, 50, 64, 256, 512 or 1,536 members.
_SHORT_LISTS = {3: (400_009,), 9: (131, 1031), 41: (20_011,), 50: (3, 1031), 65: (5, 33), 129: (2, 16), 256: (3, 7)}
_LONG_LISTS = {513: (2, 16), 1537: (3, 5), 4100: (2, 3)}
_IN_EVERY_DTYPE = (2100, (2, 3))


def _dense(op: Operator, operands: Operands, turn: Turn) -> Recipe:
    return {}


def groups(op: Operator) -> Iterator[Group]:
    yield from _tiles(op)
    if is_pointwise(op):
        cells = [on_shape(shape, math.prod(shape), forms_by_settings(op), op) for shape in _MEDIUM_SIZES]
        yield Group("tiles", cells, period=3 if op.precision in ("moves", "exact") else 1, layouts=_dense)
        yield from _idle_core(op)
    else:
        yield from _rows(op)
        yield from _full_tiles(op)
        yield from _terms(op)
    if op.parameters[op.tensors[0]].kind == "tensors" and not op.gathers:
        yield from _members(op)


def _rarer_dtypes(op: Operator) -> list[DType]:
    """Those that the older groups pass over. One of each width will do where the dtype hardly matters to the kernel."""
    main = op.all_dtypes[:MAIN_DTYPES]
    rarer = [dtype for dtype in ordinary_dtypes(op) if dtype not in main]
    is_twin = op.in_place and is_pointwise(op)
    casts_first = op.precision == "elementwise" and len(op.inputs) == 1  # as a sine does with integers
    if not (op.precision == "moves" or is_twin or casts_first):
        return rarer
    by_width = {dtype.itemsize: dtype for dtype in reversed(rarer)}
    return [dtype for width, dtype in by_width.items() if all(width != one.itemsize for one in main)]


def _is_dear(op: Operator) -> bool:
    """What gives indices or writes by them costs the host ten times as much an element as arithmetic does."""
    scatters = Lookup in op.routes and (op.precision != "moves" or bool(op.in_place))
    return scatters or any(INT64 in op.fixed.get(name, ()) for name in op.pure_outputs)


def _tiles(op: Operator) -> Iterator[Group]:
    size = _BUSY_BYTES // _DEAR_DIVISOR if _is_dear(op) else _BUSY_BYTES
    for dtype in _rarer_dtypes(op):
        shape = (max(size // dtype.itemsize // _WIDTH, _FEWEST_ROWS), _WIDTH)
        cell = on_shape(shape, math.prod(shape), [base_recipe(op)["form"]], op)
        yield Group("tiles", [cell], layouts=_dense, dtypes=[dtype], data={})


def _rows(op: Operator) -> Iterator[Group]:
    shape = _MANY_ROWS[0] if op.ranks[0] <= 2 else _MANY_ROWS[1]
    forms = forms_by_axis(op).get("last", cheap_forms(op))
    dtypes = list(dict.fromkeys((*main_dtypes(op), *_rarer_dtypes(op))))
    yield Group("rows", [on_shape(shape, math.prod(shape), forms, op)], layouts=_dense, dtypes=dtypes)


def _full_tiles(op: Operator) -> Iterator[Group]:
    """What a kernel keeps for each row, such as partial sums, must fit beside the rows."""
    forms = forms_by_axis(op).get("last")
    if forms and op.precision == "accumulates" and not op.routes:
        cell = on_shape(_FULL_TILES, math.prod(_FULL_TILES), forms, op)
        yield Group("rows", [cell], layouts=_dense, dtypes=main_dtypes(op)[:1])


def _idle_core(op: Operator) -> Iterator[Group]:
    """A core without a share may do another's again, which shows only in place."""
    if op.precision != "moves" and (op.in_place or op.may_alias):
        cells = [on_shape(shape, shape[0], [base_recipe(op)["form"]], op) for shape in _IDLE_CORE_SIZES]
        yield Group("idle-core", cells, layouts=_dense, dtypes=main_dtypes(op)[:1], always_aliases=True)


def _terms(op: Operator) -> Iterator[Group]:
    """A sum of equal integers that passes through float32 stops growing."""
    if op.precision != "accumulates" or op.routes or not _shrinks_a_row(op):
        return
    cell = on_shape(_MANY_TERMS, _MANY_TERMS[0], [base_recipe(op)["form"]], op)
    for dtypes, values in (((BOOL, INT8, INT32), "all-ordinary"), (FLOATS, "ordinary")):
        data = {f"data:{name}": values for name in read_tensors(op) if values != "ordinary"}
        own = [dtype for dtype in dtypes if dtype in op.all_dtypes]
        yield Group("terms", [cell], layouts=_dense, dtypes=own, data=data)


def _shrinks_a_row(op: Operator) -> bool:
    base, row = base_recipe(op), (41,)
    arguments = arguments_on(op.forms[base["form"]], row) if op.ranks[0] <= 1 else None
    call = None if arguments is None else call_from(op, base, row, arguments)
    return call is not None and sum(tensor.size for tensor in call.members(*op.tensors)) < 2 * row[0]


def _members(op: Operator) -> Iterator[Group]:
    yield Group("members", [_list_cell(op, count, shape) for count, shape in _SHORT_LISTS.items()])
    if not op.per_member:  # a list of outputs ends at 256
        yield Group("members", [_list_cell(op, count, shape) for count, shape in _LONG_LISTS.items()], period=2)
        yield Group("members", [_list_cell(op, *_IN_EVERY_DTYPE)], layouts=_dense, dtypes=ordinary_dtypes(op))


def _list_cell(op: Operator, count: int, shape: Shape) -> Cell:
    cell = on_shape(shape, count * math.prod(shape), cheap_forms(op), op)
    return cell._replace(label=f"{count}-of-{cell.label}", lengthened=partial(_repeated, op, count, cell.shape))


def _repeated(op: Operator, count: int, shape: Shape, given: Args) -> Args:
    """The form's lists, repeated up to this length."""
    usual = given.get(op.tensors[0], [shape])
    lists = {name: given.get(name, usual) for name in op.names("tensors") if name in op.inputs or name in given}
    return given | {name: list(itertools.islice(itertools.cycle(own), count)) for name, own in lists.items() if own}
