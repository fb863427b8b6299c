"""From the cells of one row to a case. No prototype is needed for that."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...executors.contract.call import Tensor
from ...golden.dtypes import DType, dtype_named
from ...golden.layout import FORMATS, Layout, Shape, format_named, row_major
from ...golden.standards.ttk import Closeness
from ..errors import CaseFileError, shown, within
from ..fields import integer, real, text_of
from ..model import Settled
from .cells import read_cell
from .model import Entry, Operand, Plugins, TtkCase

_USUAL_SPAN = (-2, 2)
_DTYPE_ALIASES = {"c32": "complex32", "c64": "complex64", "c128": "complex128"}
_DTYPES_OF_TTK_ALONE = ("complex32", "uint1", "hifloat4")
_ATTRIBUTE_COLUMNS = ("attributes", *(f"attributes{number}" for number in range(1, 10)))
_MOST_ELEMENTS = 2**62


class _Column(NamedTuple):
    """One that has a value for each tensor, or for each scalar."""

    name: str
    read: Callable[[Any], Any]
    holds_tuples: bool = False  # each of its values is a tuple itself
    may_be_short: bool = False


def read_row(file: Path, name: str, op: str, cells: Mapping[str, str], plugins: Plugins) -> TtkCase:
    """Raises CaseFileError, or `Settled` for a row that is right and cannot be run."""
    tensors = _tensors(cells)
    outputs, in_place = (_positions(cells, f"output_{kind}_indexes", len(tensors)) for kind in ("tensor", "inplace"))
    with within("soc_series"):
        socs = tuple(text_of(soc).strip() for soc in _entries(cells, "soc_series"))
    has_complex = any(isinstance(entry, Operand) and entry.tensor.dtype.kind == "complex" for entry in tensors)
    closeness = _closeness(cells) if has_complex else Closeness()
    return TtkCase(
        file=file,
        name=name,
        op=op,
        tensors=tensors,
        nulls=_nulls(cells, tensors),
        scalars=_scalars(cells),
        attributes=_attributes(cells),
        outputs=outputs,
        in_place=in_place,
        socs=socs,
        closeness=closeness,
        cells=dict(cells),
        plugins=plugins,
    )


def _entries(cells: Mapping[str, str], column: str) -> Sequence[Any]:
    value = read_cell(cells[column]) if column in cells else None
    if value is None:
        return ()
    return value if _is_sequence(value) else (value,)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list)


def _tuple_entries(cells: Mapping[str, str], column: str) -> Sequence[Any]:
    """A bare tuple of numbers is one entry."""
    entries = _entries(cells, column)
    is_bare = not any(map(_is_sequence, entries)) and any(entry is not None for entry in entries)
    return (entries,) if is_bare else entries


def _holds_tuples(value: Any) -> bool:
    return _is_sequence(value) and any(map(_is_sequence, value))


def _tensors(cells: Mapping[str, str]) -> tuple[Entry, ...]:
    with within("tensor_view_shapes"):
        entries = _tuple_entries(cells, "tensor_view_shapes")
        shapes = [list(map(_shape, entry)) if _holds_tuples(entry) else _shape(entry) for entry in entries]
    columns = (
        *_NAMING_COLUMNS,
        _Column("tensor_view_strides", _shape, holds_tuples=True),
        _Column("tensor_view_offsets", lambda offset: integer(offset or 0, 0)),
        _Column("tensor_storage_shapes", _shape, holds_tuples=True),
        _Column("input_data_ranges", _span, holds_tuples=True, may_be_short=True),
    )
    return _operands(cells, shapes, columns, _tensor, "tensor")


def _nulls(cells: Mapping[str, str], tensors: Sequence[Entry]) -> dict[int, tuple[Any, Any]]:
    dtypes, formats = (_spread(cells, column, tensors) for column in _NAMING_COLUMNS)
    return {at: (dtypes[at][0], formats[at][0] or "ND") for at, entry in enumerate(tensors) if entry is None}


def _scalars(cells: Mapping[str, str]) -> tuple[Entry, ...]:
    with within("scalar_dtypes"):
        entries = _entries(cells, "scalar_dtypes")
        dtypes = [list(map(_dtype, entry)) if _is_sequence(entry) else _dtype(entry) for entry in entries]
    if not dtypes:
        return ()
    ranges = _Column("scalar_data_ranges", _span, holds_tuples=True, may_be_short=True)
    return _operands(cells, dtypes, [ranges], lambda dtype, span: Operand(Tensor(dtype, ()), span), "scalar")


def _operands(
    cells: Mapping[str, str], leads: Sequence[Any], columns: Sequence[_Column], make: Callable[..., Operand], noun: str
) -> tuple[Entry, ...]:
    """`leads` has the first argument of `make` for each parameter: a list for a list, and None for null."""
    spread = [_spread(cells, column, leads) for column in columns]
    entries: list[Entry] = []
    for position, lead in enumerate(leads):
        members: list[Operand | None] = []
        for index, member in enumerate(lead if isinstance(lead, list) else [lead]):
            with within(f"{noun} {position}"):
                pairs = zip(columns, spread, strict=True)
                values = (_read(column, written[position][index]) for column, written in pairs)
                members.append(None if member is None else make(member, *values))
        entries.append(members if isinstance(lead, list) else members[0])
    return tuple(entries)


def _read(column: _Column, written: Any) -> Any:
    with within(column.name):
        return column.read(written)


def _spread(cells: Mapping[str, str], column: _Column, leads: Sequence[Any]) -> list[list[Any]]:
    """What is written for each member of each parameter. One value stands for all, at either level."""
    with within(column.name):
        entries = list((_tuple_entries if column.holds_tuples else _entries)(cells, column.name)) or [None]
        if len(entries) == 1:
            entries *= len(leads)
        if column.may_be_short:
            entries += [None] * (len(leads) - len(entries))
        if len(entries) != len(leads):
            raise CaseFileError(f"there are {len(entries)} entries for {len(leads)} parameters")
        return [_for_each_member(entry, lead, column) for entry, lead in zip(entries, leads, strict=True)]


def _for_each_member(entry: Any, lead: Any, column: _Column) -> list[Any]:
    count = len(lead) if isinstance(lead, list) else 1
    is_group = _holds_tuples(entry) if column.holds_tuples else _is_sequence(entry)
    if not is_group or lead is None:
        return [entry] * count
    if len(entry) not in (1, count):
        raise CaseFileError(f"{shown(entry)} has {len(entry)} members, where {count} are due")
    return list(entry) * (count // len(entry))


def _tensor(
    shape: Shape,
    dtype: DType | None,
    format: str,
    strides: Shape | None,
    offset: int,
    storage: Shape | None,
    span: tuple[float, ...],
) -> Operand:
    if dtype is None:
        raise CaseFileError("tensor_dtypes gives it no dtype")
    layout = Layout(strides or row_major(shape), offset, storage or shape)
    if len(layout.strides) != len(shape):
        raise CaseFileError(f"the strides {list(layout.strides)} do not suit the shape {list(shape)}")
    if layout.size > _MOST_ELEMENTS:
        raise CaseFileError(f"no tensor can have {layout.size:,} elements")
    needed = 0 if 0 in shape else layout.span(shape)[1] + 1
    if needed > layout.size:
        sizes = f"its view needs a storage of {needed:,} elements, and {list(layout.storage)} has {layout.size:,}"
        raise CaseFileError(f"{sizes}. Give one in tensor_storage_shapes.")
    is_plain = layout == Layout(row_major(shape), 0, shape)
    return Operand(Tensor(dtype, shape, layout="contiguous" if is_plain else layout, format=format), span)


def _shape(written: Any) -> Shape | None:
    if written is None:
        return None
    if not _is_sequence(written):
        raise CaseFileError(f"expected a tuple such as (8,) or (2, 3), and found {shown(written)}")
    return tuple(integer(extent, 0) for extent in written)


def _dtype(written: Any) -> DType | None:
    if written is None:
        return None
    word = text_of(written).strip().lower()
    word = _DTYPE_ALIASES.get(word, word)
    if word in _DTYPES_OF_TTK_ALONE:
        raise Settled("not_supported", f"opconform cannot make tensors of {word}")
    return dtype_named(word)


def _format(written: Any) -> str:
    if written is None:
        return "ND"
    word = text_of(written).strip().upper()
    if word not in FORMATS and word.startswith(("FRACTAL_", "NC1", "NDC1", "C1")):
        raise Settled("not_supported", f"opconform cannot make tensors in the format {word}")
    return format_named(word)


_NAMING_COLUMNS = (_Column("tensor_dtypes", _dtype), _Column("tensor_formats", _format, may_be_short=True))


def _span(written: Any) -> tuple[float, ...]:
    if written is None or written in ((), []):
        return _USUAL_SPAN
    if not _is_sequence(written):
        raise CaseFileError(f"expected a range such as (-1, 1), and found {shown(written)}")
    low, high, *others = written if len(written) > 1 else [*written, *written]
    bounds = [usual if bound is None else real(bound) for bound, usual in zip((low, high), _USUAL_SPAN, strict=True)]
    return (*bounds, *map(real, others))


def _positions(cells: Mapping[str, str], column: str, count: int) -> tuple[int, ...]:
    with within(column):
        return tuple(dict.fromkeys(integer(one, -count, count - 1) % count for one in _entries(cells, column)))


def _attributes(cells: Mapping[str, str]) -> dict[str, Any]:
    """A long table is spread over several columns, since a spreadsheet's cell is limited."""
    merged: dict[str, Any] = {}
    for column in _ATTRIBUTE_COLUMNS:
        with within(column):
            written = read_cell(cells.get(column, "{}")) or {}
            if not isinstance(written, dict):
                raise CaseFileError(f"expected a dict such as {{'dim': 0}}, and found {shown(written)}")
            merged |= {text_of(name): value for name, value in written.items()}
    return merged


def _closeness(cells: Mapping[str, str]) -> Closeness:
    """Of the first output. TTK heeds these two columns only for complex results."""
    usual = Closeness()
    with within("precision_tolerances"):
        pairs = _tuple_entries(cells, "precision_tolerances")
        rtol, share = (None, None) if not pairs or not _is_sequence(pairs[0]) else pairs[0]
        rtol, share = (usual.rtol if rtol is None else real(rtol)), (usual.share if share is None else real(share))
    with within("absolute_precision"):
        atol = next(iter(_entries(cells, "absolute_precision")), None)
        return Closeness(rtol, share, usual.atol if atol is None else real(atol))
