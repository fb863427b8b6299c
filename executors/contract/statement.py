"""The fields of `define`, as editors and type checkers see them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from ...golden.dtypes import DType, Number
from ...golden.layout import Shape
from .call import Call
from .following import StatedData
from .modes import Mode
from .notable import Notable
from .operator import Alternative, Form, Precision, Property, Random, Rule, Support, Unspecified
from .quantised import Quantised
from .routes import Route


class Contract(TypedDict, total=False):
    """Any part of an operator's statement. `Operator` has the defaults, and docs/adding-an-operator.md the meanings."""

    golden: Callable[..., Any]
    dtypes: Sequence[Support]
    aten: str | None
    torch_call: Callable[..., Any] | None
    precision: Precision
    products: Sequence[str]
    ranks: tuple[int, int]

    lead: str | None
    outputs: tuple[str, ...]
    updated: tuple[str, ...]
    partly_written: tuple[str, ...]
    tagged: bool
    fractals: tuple[str, ...]
    optional: tuple[str, ...]
    unused: Callable[[Call], Sequence[str]] | None
    scratch: Mapping[str, Callable[[Call], Any]]
    overwrites: bool
    shape: Callable[[Call], Any] | None
    dtype: Callable[[Call], Any] | None
    roomy: bool
    reshapes: bool
    reformats: bool
    may_alias: Mapping[str, str]

    mixes: Mapping[str, Sequence[DType]]
    fixed: Mapping[str, Sequence[DType]]
    compute: Callable[[Call], DType | None] | None
    converts: Mapping[str, Callable[[Call], DType]]
    scalar_dtype: Callable[[DType, Number], DType]
    lengths: Mapping[str, int]

    modes: Sequence[Mode]
    rules: Sequence[Rule]
    lenient: Callable[[Call], Any] | None
    alternatives: Sequence[Alternative]
    unspecified: Sequence[Unspecified]
    properties: Sequence[Property]
    random: Random | None
    quantised: Quantised | None
    flushes: Sequence[str]
    may_saturate: bool
    through: Callable[[Call], DType | None] | None
    scale: Callable[..., Any] | None
    independent: Callable[[Call], int] | None
    rows: Callable[[Call], Mapping[str, int]] | None
    gathers: bool
    deterministic: bool

    forms: Mapping[str, Form]
    shapes: Sequence[Shape]
    routes: Mapping[type, Route]
    data: Mapping[str, StatedData]
    usual_data: Mapping[str, StatedData]
    notable: Mapping[str, Notable]


def joined(*parts: Contract) -> Contract:
    """A later part adds to the rules, and replaces any other field."""
    whole = Contract()
    for part in parts:
        rules = [*whole["rules"], *part.get("rules", ())] if "rules" in whole else None
        whole.update(part)
        if rules is not None:
            whole["rules"] = rules
    return whole
