"""Crosses a table of sizes with an operator's dtypes, while its forms, layouts and mixed dtypes take turns."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import xxhash

from ....executors.contract.call import Call
from ....executors.contract.operator import Form, Operator
from ....golden.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT32, INT64, DType
from ....golden.layout import Shape
from ....golden.targets import Chip
from ...model import input_bytes
from ..building import Args, Recipe, call_from
from ..recipe import MAIN_DTYPES, Derived, cheap_forms, id_part, in_turn, is_valid, ordinary_dtypes, read_tensors

_FLOATS = (FLOAT16, BFLOAT16, FLOAT32)
# The heaviest cell that ci usually has in a main dtype, and in any other. Above the last, nightly has one turn.
_HEAVIEST, _HEAVIEST_IN_OTHERS, _HEAVIEST_REPEATED = 3_000_000, 700_000, 7_000_000
# Of so many cells, ci has one in a wide integer, or in another dtype that is not a main one.
_WIDE_INTEGER_PERIOD, _OTHER_PERIOD = 3, 10
# A form may make a tensor this much larger than its cell's weight.
_GROWTH, _GROWTH_ALLOWANCE = 2.5, 250_000
_FORMS_TRIED = 3
# Those that make a difference, by rank.
_VIEWS = (
    ("offset",),
    ("gaps", "offset"),
    ("transposed", "row_gaps", "offset", "transposed", "row_gaps", "gaps", "expanded"),
    ("swapped", "transposed", "row_gaps", "offset", "swapped", "permuted", "gaps"),
)

# The input tensors of a call, the main ones first, with the shape of each.
Operands = dict[str, Shape]


class Cell(NamedTuple):
    """One entry of a table of sizes."""

    label: str
    weight: int  # its cost, in elements
    shape: Shape  # of the tensors that `arguments` leaves out
    forms: Sequence[str]
    arguments: Callable[[Form], Args | None]
    # Long lists are slow to build, so the call is chosen with short ones, and this makes them long when it is run.
    lengthened: Callable[[Args], Args] | None = None


class Turn(NamedTuple):
    """One of the cases of a cell in a dtype."""

    number: int  # from 0, within the cell and the dtype
    step: int  # also moves on from cell to cell, and from dtype to dtype
    chance: int  # a hash of all three
    rank: int  # of the cell's shape


def usual_layouts(op: Operator, operands: Operands, turn: Turn) -> Recipe:
    """Every other case is dense. In the rest, one tensor is a view: mostly one of the large operands."""
    if turn.step % 2 == 0:
        return {}
    sizes = {name: math.prod(shape) for name, shape in operands.items()}
    large = [name for name, size in sizes.items() if 2 * size > max(sizes.values())]
    name = in_turn(large if large and turn.chance % 4 else op.tensors, turn.chance >> 8)
    return {f"layout:{name}": view_in_turn(turn.step // 2, turn.rank)}


def view_in_turn(step: int, rank: int) -> str:
    return in_turn(_VIEWS[min(rank, len(_VIEWS) - 1)], step)


@dataclass(frozen=True)
class Group:
    name: str
    cells: Sequence[Cell]
    spend: int = 0  # in ci, a cell has as many turns in a main dtype as this weight pays for
    turns: int = 1  # but no more than these
    period: int = 1  # of so many cells, ci has one in each main dtype
    heavy: int = _HEAVIEST  # above this weight, the main dtypes take turns
    heaviest: int = _HEAVIEST  # and above this, a cell is left to nightly
    layouts: Callable[[Operator, Operands, Turn], Recipe] = usual_layouts
    dtypes: Sequence[DType] | None = None  # if given, ci has every cell in each of these
    data: Recipe | None = None
    may_alias: bool = True
    always_aliases: bool = False


def hashed(text: str) -> int:
    return xxhash.xxh32_intdigest(text.encode())


def shape_label(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "rank0"


def main_dtypes(op: Operator) -> list[DType]:
    """The floats that models run in, or else the operator's first."""
    return [dtype for dtype in _FLOATS if dtype in op.all_dtypes] or list(op.all_dtypes[:MAIN_DTYPES])


def arguments_on(form: Form, shape: Shape) -> Args | None:
    try:
        return form(shape)
    except IndexError:
        return None  # the form needs more dimensions


@cache
def forms_by_settings(op: Operator) -> list[str]:
    """One form for each choice of the arguments that are no shapes."""
    first_with: dict[str, str] = {}
    for label in cheap_forms(op):
        arguments = arguments_on(op.forms[label], (1,) * (op.ranks[0] - 3) + (3, 4, 11)[-op.ranks[1] :])
        if arguments is not None:
            settings = {name: value for name, value in arguments.items() if not _is_shape(op, name, value)}
            first_with.setdefault(repr(settings), label)
    return list(first_with.values()) or cheap_forms(op)


def _is_shape(op: Operator, name: str, value: object) -> bool:
    return name in op.tensors and isinstance(value, tuple | list)


def cases_of(op: Operator, group: Group, tier: str) -> Iterator[Derived]:
    main = main_dtypes(op)
    dtypes = list(dict.fromkeys((*main, *ordinary_dtypes(op)))) if group.dtypes is None else group.dtypes
    for place, cell in enumerate(group.cells):
        forms = _UsableForms(op, cell)
        for dtype in dtypes:
            first_step = place + (_FLOATS.index(dtype) if dtype in _FLOATS else hashed(dtype.name) % 30)
            in_ci = _turns_in_ci(group, cell, dtype, dtype in main, first_step)
            in_all = max(2 * in_ci, group.turns) if dtype in main and cell.weight <= _HEAVIEST_REPEATED else 1
            for number in range(in_ci) if tier == "ci" else range(in_ci, in_all):
                turn = Turn(number, first_step + number, hashed(f"{cell.label} {dtype.name} {number}"), len(cell.shape))
                yield from _case(op, group, cell, dtype, turn, forms)


def _turns_in_ci(group: Group, cell: Cell, dtype: DType, is_main: bool, step: int) -> int:
    if group.dtypes is not None:
        return 1
    if is_main:
        period = group.period if cell.weight <= group.heavy else max(group.period, MAIN_DTYPES)
        is_due = step % period == 0 and cell.weight <= group.heaviest
        return min(max(group.spend // cell.weight, 1), group.turns) if is_due else 0
    period = _WIDE_INTEGER_PERIOD if dtype in (INT32, INT64) else _OTHER_PERIOD
    is_due = step % (period * group.period) == 0 and cell.weight <= _HEAVIEST_IN_OTHERS
    return 1 if is_due else 0


class _UsableForms:
    """The forms that suit a cell, with their arguments, in an order of the cell's own. Each is asked only when due."""

    def __init__(self, op: Operator, cell: Cell) -> None:
        labels = sorted(cell.forms, key=lambda label: hashed(cell.label + label))
        given = ((label, cell.arguments(op.forms[label])) for label in labels)
        self._rest = ((label, arguments) for label, arguments in given if arguments is not None)
        self._found: list[tuple[str, Args]] = []

    def starting_at(self, index: int) -> Iterator[tuple[str, Args]]:
        for later in range(_FORMS_TRIED):
            self._found += itertools.islice(self._rest, max(index + later + 1 - len(self._found), 0))
            if later < len(self._found):
                yield in_turn(self._found, index + later)


def _case(op: Operator, group: Group, cell: Cell, dtype: DType, turn: Turn, forms: _UsableForms) -> Iterator[Derived]:
    """The first valid call, of ever plainer ones. Where the output may be the input, it is in every third."""
    if op.may_alias and group.may_alias and (group.always_aliases or (turn.chance >> 26) % 3 == 0):
        op = op.aliased
    own_turn = (turn.step - turn.number) % MAIN_DTYPES + turn.number
    for form, arguments in forms.starting_at(own_turn):
        wanted = group.layouts(op, _operands(op, cell, arguments), turn).items()
        layouts = {axis: label for axis, label in wanted if _is_free(op, arguments, axis.partition(":")[2], label)}
        extras = layouts | _mixed_dtypes(op, dtype, turn) | _data(op, group, dtype, turn)
        for chosen in _ever_plainer(extras, layouts, group.data or {}):
            recipe = {"dtype": dtype.name, **chosen}
            call = call_from(op, recipe, cell.shape, arguments)
            if call is None or not _is_wanted(op, cell, call):
                continue
            parts = [id_part(axis, label) for axis, label in chosen.items() if _shows(axis, call)]
            name = "/".join([group.name, dtype.name, cell.label, form, *parts, *(["in-place"] if op.aliases else [])])
            calls = partial(_built, op, recipe, cell, arguments)  # thousands of calls are not worth keeping
            if cell.lengthened is None:
                yield Derived(name, calls, input_bytes(op, call))
            else:
                yield Derived(name, calls, cell.weight * dtype.itemsize, "per-contract")
            return


def _built(op: Operator, recipe: Recipe, cell: Cell, arguments: Args, chip: Chip) -> list[tuple[Operator, Call]]:
    call = call_from(op, recipe, cell.shape, cell.lengthened(arguments) if cell.lengthened else arguments)
    assert call is not None  # it was built when it was chosen
    return [(op, call)]


def _operands(op: Operator, cell: Cell, arguments: Args) -> Operands:
    """A list counts as its first member."""
    names = (name for name in (*arguments, *op.tensors) if name in op.input_tensors)
    return {name: shapes[0] for name in names if (shapes := shapes_given(op, arguments, name, cell.shape))}


def shapes_given(op: Operator, arguments: Args, name: str, usual: Shape) -> list[Shape]:
    """Of a tensor, or of each member of a list. A form may leave it out, or give its fields in place of a shape."""
    if name not in arguments:
        return [usual]
    if arguments[name] is None:
        return []
    members = arguments[name] if op.parameters[name].kind == "tensors" else [arguments[name]]
    return [tuple(one.get("shape", usual) if isinstance(one, dict) else one) for one in members]


def _is_free(op: Operator, arguments: Args, name: str, layout: str) -> bool:
    """A form may fix a tensor's layout, and one that is written has a place for each element."""
    given = arguments.get(name)
    is_fixed = isinstance(given, dict) and "layout" in given
    return not is_fixed and not (layout == "expanded" and name in op.written)


def _ever_plainer(extras: Recipe, layouts: Recipe, data: Recipe) -> Iterator[Recipe]:
    yield extras
    if layouts and layouts | data != extras:
        yield layouts | data
    if data != extras:
        yield data


def _mixed_dtypes(op: Operator, dtype: DType, turn: Turn) -> Recipe:
    """Indices in each of their widths, and float32 beside 16 bits, as weights and results often are."""
    recipe = {}
    for name, dtypes in op.fixed.items():
        if name in op.tensors and {INT32, INT64} <= set(dtypes) and turn.chance >> 12 & 1:
            recipe[f"dtype:{name}"] = (INT32 if dtypes[0] is INT64 else INT64).name
    if dtype in (FLOAT16, BFLOAT16) and op.precision == "accumulates":
        may_be_wide = [name for name, dtypes in op.mixes.items() if FLOAT32 in dtypes]
        # Where the operands promote, a wider one would only lead to the float32 kernel.
        inputs = [name for name in may_be_wide if name in op.inputs and op.compute is None]
        inputs += [name for name in op.input_tensors if {dtype, FLOAT32} <= set(op.fixed.get(name, ()))]
        outputs = [name for name in may_be_wide if name in op.pure_outputs]
        widened = in_turn((inputs, outputs, [], inputs, [], []), turn.chance >> 16)
        recipe |= {f"dtype:{name}": FLOAT32.name for name in widened}
    return recipe


def _data(op: Operator, group: Group, dtype: DType, turn: Turn) -> Recipe:
    """Integers of one sign add up to more than a float holds exactly."""
    if group.data is not None:
        return group.data
    if dtype in (INT32, INT64) and op.precision == "accumulates" and turn.chance >> 24 & 1:
        return {f"data:{name}": "positive" for name in read_tensors(op)}
    return {}


def _is_wanted(op: Operator, cell: Cell, call: Call) -> bool:
    limit = _GROWTH * cell.weight + _GROWTH_ALLOWANCE
    tensors = call.members(*op.tensors)
    if any(one.size > limit or (one.dtype.bits == 4 and one.layout != "contiguous") for one in tensors):
        return False
    return is_valid(op, call) and not op.why_unjudged(call)


def _shows(axis: str, call: Call) -> bool:
    """An id leaves out the choices that change nothing."""
    kind, _, name = axis.partition(":")
    members = call.members(name)
    if kind == "layout":
        return any(not one.placement.is_dense(one.shape) for one in members)
    return bool(members)


def on_shape(shape: Shape, weight: int, forms: Sequence[str], op: Operator) -> Cell:
    """The forms get this shape, with leading ones where the operator needs more dimensions."""
    whole = (1,) * (op.ranks[0] - len(shape)) + shape
    return Cell(shape_label(shape), weight, whole, forms, partial(arguments_on, shape=whole))
