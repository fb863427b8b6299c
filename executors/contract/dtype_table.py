"""Reads a table of dtypes by product and release. The top of executors/dtypes.txt explains the notation."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ...common.names import PRODUCTS
from ...golden import dtypes as known
from ...golden.dtypes import BFLOAT16, DType, dtype_named
from ...golden.targets import NEXT_RELEASE, RELEASES
from .mistakes import ContractError, inside
from .operator import Support
from .products import NEWER
from .statement import Contract

SHIPPED_TABLE = Path(__file__).parents[1] / "dtypes.txt"
GROUPS = {
    "floats": known.FLOATS,
    "integers": known.INTEGERS,
    "base": known.BASE,
    "complex": known.COMPLEX,
    "numbers": (*known.BASE, known.BOOL, *known.COMPLEX),
    "wide-unsigned": known.WIDE_UNSIGNED,
    "ordinary": known.ORDINARY,
    "fp8": known.FP8,
    "fp4": known.FP4,
}
_COLUMNS = ("A2", "A3", "950", "910", "310P", "310B", "Kirin")
_RELEASES = (*RELEASES, NEXT_RELEASE)
_CERTAIN, _DISPUTED, _ABSENT = "y", "?", "-"
_EVEN_BEFORE_A2 = "bfloat16!"


def dtype_table(text: str) -> dict[str, Contract]:
    """For each operator in the table, its `dtypes` and `products`."""
    supports: defaultdict[str, list[Support]] = defaultdict(list)
    names: list[str] = []
    for number, line in enumerate(text.splitlines(), 1):
        row = line.partition("#")[0]
        if not row.strip():
            continue
        with inside(f"line {number} of the table of dtypes"):
            if row.count("|") != 2:
                raise ContractError("a row is: operators | dtypes | marks.")
            operators, dtypes, cells = (column.split() for column in row.split("|"))
            names = [f"aclnn{name.removeprefix('aclnn')}" for name in operators] or names
            found = list(_supports(dtypes, cells))
        for name in names:
            supports[name] += found
    return {name: {"dtypes": own, "products": _offered_on(own)} for name, own in supports.items()}


@cache
def shipped_table() -> dict[str, Contract]:
    return dtype_table(SHIPPED_TABLE.read_text(encoding="utf-8"))


def listed_dtypes(name: str) -> tuple[DType, ...]:
    """Those that the shipped table gives this operator, on any product and release."""
    if name not in shipped_table():
        raise ContractError(f"{name} is not in {SHIPPED_TABLE}.")
    return tuple(dict.fromkeys(dtype for support in shipped_table()[name]["dtypes"] for dtype in support.dtypes))


def _offered_on(supports: list[Support]) -> tuple[str, ...]:
    return tuple(product for product in PRODUCTS if any(product in support.on for support in supports))


def _supports(words: list[str], cells: list[str]) -> Iterator[Support]:
    if not 0 < len(cells) <= len(_COLUMNS):
        raise ContractError(f"there must be a cell of marks for each of {', '.join(_COLUMNS)}, or for the first few.")
    dtypes = [dtype for word in words for dtype in GROUPS.get(word) or [dtype_named(word.removesuffix("!"))]]
    before_a2 = [dtype for dtype in dtypes if dtype is not BFLOAT16 or _EVEN_BEFORE_A2 in words]
    products_by_cell = defaultdict(list)
    for product, cell in zip(_COLUMNS, cells, strict=False):
        products_by_cell[cell, product in NEWER].append(product)
    for (cell, are_newer), products in products_by_cell.items():
        own = dtypes if are_newer else before_a2
        if own:
            yield from _of_cell(cell, own, products)


def _of_cell(cell: str, dtypes: list[DType], products: list[str]) -> Iterator[Support]:
    if len(cell) > len(_RELEASES) or set(cell) - {_CERTAIN, _DISPUTED, _ABSENT}:
        raise ContractError(f'"{cell}" is no cell. It has y, ? or - for each of up to {len(_RELEASES)} releases.')
    if _ABSENT not in cell and len(cell) > 1:
        # No release adds or removes these, though some leave them in doubt.
        yield Support(dtypes, on=products, disputed=True)
    for place, mark in enumerate(cell):
        since = _RELEASES[place] if place > 0 else Support.since
        until = _RELEASES[place] if place < len(cell) - 1 else Support.until
        if mark != _ABSENT:
            yield Support(dtypes, on=products, since=since, until=until, disputed=mark == _DISPUTED)
