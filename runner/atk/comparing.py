"""Compares one result of an executor with its golden, by the file's standard and by ours."""

from dataclasses import dataclass

import numpy as np

from ...cases.model import Settled
from ...executors.contract.operator import Operator
from ...golden.compare import Comparison, Piece
from ...golden.dtypes import Array, DType
from ...golden.errors import Totals
from ...golden.layout import Shape
from ...golden.standards import atk as standards
from ...golden.standards.atk import Accuracy
from ...golden.standards.cann import Standard
from ...golden.tolerance import RTOL, tolerance_for
from .messages import Held


@dataclass(frozen=True)
class Criteria:
    """With neither `accuracy` nor `standard`, ours decides."""

    accuracy: Accuracy | None
    standard: standards.Factory | None
    contract: Operator | None
    rtol: float | None
    may_overflow: bool = False  # then the order of a sum decides between the infinities and NaN


@dataclass
class Compared:
    actual: Held
    expected: Array  # the golden's bits in the result's dtype
    piece: Piece  # the golden, as ours took it
    ours: Comparison
    objection: str | None  # of whichever decides; empty where that is ours
    bad: Array | None  # the elements to show, if there is one


def _values(held: Held) -> Array:
    values = held.dtype.decode(held.bits)
    return values.astype(np.float32) if values.dtype == np.float16 else values


def _parts(values: Array) -> Array:
    return values.view(values.real.dtype)


def _golden_values(golden: Held, dtype: DType) -> Array:
    values = _values(golden)
    if (values.dtype.kind == "c") != (dtype.kind == "complex") and dtype.kind != "complex":
        raise Settled("golden", f"the golden is {golden.dtype}, and the result that it is for is {dtype}")
    if dtype.kind == "complex":
        return values.astype(np.complex128)
    return values if values.dtype.kind == "f" and dtype.bits <= 32 else values.astype(np.float64)


def _with_overflow_of(actual: Held, golden: Held) -> Held:
    if not (actual.dtype.kind == golden.dtype.kind == "float"):
        return golden
    found = _values(actual)
    both = ~np.isfinite(found) & ~np.isfinite(_values(golden))
    return golden._replace(bits=np.where(both, golden.dtype.encode(found), golden.bits))


def compare(actual: Held, golden: Held, wider: Held | None, criteria: Criteria, totals: Totals) -> Compared:
    dtype, name = actual.dtype, criteria.accuracy.name if criteria.accuracy else None
    with np.errstate(all="ignore"):
        golden = _with_overflow_of(actual, golden) if criteria.may_overflow else golden
        expected = golden.bits if golden.dtype is dtype else dtype.encode(_values(golden))
        standard = None
        toleranced = dtype.is_inexact and (dtype.part.name in RTOL or criteria.rtol is not None)
        if toleranced and criteria.standard is not None and name not in (*standards.SAME_BITS, *standards.SAME_VALUES):
            standard = criteria.standard(dtype.part)
        exact = not toleranced or bool(
            criteria.contract and criteria.contract.is_exact(dtype) and criteria.rtol is None
        )
        piece = Piece(0, expected) if exact else _piece(_golden_values(golden, dtype), actual.shape, criteria.contract)
        ours = Comparison(dtype, len(expected), None if exact else tolerance_for(dtype, rtol=criteria.rtol), totals)
        ours.add(actual.bits, piece)
        compared = Compared(actual, expected, piece, ours, None if ours.bad is None else "", ours.bad)
        if name in standards.DISTRIBUTION:
            sides = (_parts(_values(side)).astype(np.float64) for side in (actual, golden))
            compared.objection, compared.bad = standards.distribution_objection(next(sides), next(sides)), None
        elif name in (*standards.SAME_BITS, *standards.SAME_VALUES):
            _set(compared, _unequal(actual.bits, expected, dtype, by_bits=name in standards.SAME_BITS), "differ")
        elif criteria.accuracy and standards.allows_one_off(criteria.accuracy, dtype):
            found, due = (dtype.decode(side).astype(np.longdouble) for side in (actual.bits, expected))
            _set(compared, np.abs(found - due) > 1, "differ by more than 1")
        elif standard is not None and standard.applies:
            compared.objection = _objection(standard, actual, golden, wider)
    return compared


def _piece(golden: Array, shape: Shape, contract: Operator | None) -> Piece:
    """An operator that is not known may well accumulate, and its error then follows the size of the row."""
    if not len(golden) or (contract and contract.precision != "accumulates"):
        return Piece(0, golden)
    rows = np.nan_to_num(np.abs(golden).astype(np.float64), posinf=0).reshape(-1, shape[-1] if shape else 1)
    sizes = np.nan_to_num(np.sqrt(np.square(rows).mean(axis=1)), posinf=0)
    return Piece(0, golden, np.repeat(sizes.astype(golden.real.dtype), rows.shape[1]))


def _objection(standard: Standard, actual: Held, golden: Held, wider: Held | None) -> str | None:
    dtype = actual.dtype
    values = _golden_values(golden, dtype)
    if wider is not None and isinstance(standard, standards.WithBenchmark):
        standard.benchmark = benchmark = _parts(values)
        found, values = _parts(_values(actual)), _golden_values(wider, dtype)
        # A result may be infinite or NaN just as either of the two is.
        alike = ~np.isfinite(found) & ((found == benchmark) | (np.isnan(found) & np.isnan(benchmark)))
        values = np.where(alike | ~np.isfinite(_parts(values)) & np.isfinite(found), benchmark, _parts(values))
        values = values.view(np.complex128) if dtype.kind == "complex" else values
    Comparison(dtype, len(actual.bits), tolerance_for(dtype), Totals(), [standard]).add(actual.bits, Piece(0, values))
    return standard.objection()


def _unequal(actual: Array, expected: Array, dtype: DType, by_bits: bool) -> Array:
    """Any NaN equals any other, since no two machines agree on their bits."""
    part = dtype.part
    first, second = (side.view(part.storage) for side in (actual, expected))
    bad = first != second
    if part.is_inexact and bad.any():
        one, other = part.decode(first[bad]), part.decode(second[bad])
        bad[bad] = ~(np.isnan(one) & np.isnan(other)) & (by_bits | (one != other))
    return bad.reshape(len(actual), -1 if len(actual) else 1).any(axis=1)


def _set(compared: Compared, bad: Array, how: str) -> None:
    count = int(np.count_nonzero(bad))
    compared.objection, compared.bad = (f"{count:,} of {len(bad):,} elements {how}", bad) if count else (None, None)
