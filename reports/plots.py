"""The geometry of the plots. The templates draw it as SVG, so the plots need no script and print well."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TypeVar

import numpy as np
import pandas as pd

from .tables import Row, dtype_order, failing_mismatches, records, with_dtype, without_false_comfort

# The axis of "error over allowance" is logarithmic. What lies beyond its ends, zero included, is drawn at them.
_LOWEST, _HIGHEST = -5, 1
_BINS_PER_DECADE = 5
TICKS = ((1e-5, "≤0.001%"), (1e-4, "0.01%"), (1e-3, "0.1%"), (0.01, "1%"), (0.1, "10%"), (1, "100%"), (10, "≥10×"))

_Value = TypeVar("_Value")


def axis_position(used: float) -> float:
    """From 0 to 1."""
    exponent = math.log10(min(max(used, 10.0**_LOWEST), 10.0**_HIGHEST))
    return (exponent - _LOWEST) / (_HIGHEST - _LOWEST)


def histograms(frame: pd.DataFrame) -> list[Row]:
    """For each dtype, how its toleranced cases spread over the axis. NaN and unwritten elements lie at its end."""
    placed = without_false_comfort(frame, failing_mismatches(frame), blank=math.inf)
    by_dtype = with_dtype(placed[["dtype", "allowance_used"]]).dropna().groupby("dtype")["allowance_used"]
    rows: list[Row] = [{"dtype": str(dtype), "cases": len(used), "bars": _bars(used)} for dtype, used in by_dtype]
    return sorted(rows, key=lambda row: dtype_order(row["dtype"]))


def _bars(used: "pd.Series[float]") -> list[Row]:
    bins = (_HIGHEST - _LOWEST) * _BINS_PER_DECADE
    decades = np.log10(used.clip(10.0**_LOWEST, 10.0**_HIGHEST).to_numpy()) - _LOWEST
    # Bins are closed on the right, as an error that equals its allowance passes.
    indices = np.ceil(decades * _BINS_PER_DECADE).astype(int) - 1
    counts = np.bincount(indices.clip(0, bins - 1), minlength=bins)
    return [
        {
            "x": index / bins,
            "width": 1 / bins,
            "height": math.log1p(count) / math.log1p(counts.max()),  # so that one case shows beside thousands
            "cases": int(count),
            "over": index >= -_LOWEST * _BINS_PER_DECADE,
        }
        for index, count in enumerate(counts)
        if count
    ]


def worst_by_operator(table: pd.DataFrame, largest_errors: list[Row]) -> list[Row]:
    """The worst case of each dtype of each toleranced operator, the operator nearest its limit first."""
    holders = {(row["op"], row["dtype"]): row["holders"].get("allowance_used", row["id"]) for row in largest_errors}
    placed = without_false_comfort(table, table["mismatches"], blank=math.inf).dropna(subset="allowance_used")
    dots = defaultdict(list)
    for cell in records(placed[["op", "dtype", "allowance_used", "mismatches"]]):
        dots[cell["op"]].append(cell | {"id": holders.get((cell["op"], cell["dtype"]))})
    rows: list[Row] = [{"op": op, "dots": own} for op, own in dots.items()]
    return sorted(rows, key=lambda row: -max(dot["allowance_used"] for dot in row["dots"]))


def sparkline(values: Sequence[float | None], width: int, height: int) -> str:
    """An SVG path through the values from zero to the largest, broken where one is missing."""
    # One wild failure must not flatten the rest.
    top = min(max(filter(None, values), default=1.0), 2.0)
    steps, pen_is_down = [], False
    for index, value in enumerate(values):
        if value is not None:
            x, y = (index + 0.5) * width / len(values), (1 - min(value / top, 1)) * height
            steps.append(f"L{x:.1f} {y:.1f}" if pen_is_down else f"M{x:.1f} {y:.1f}h0")
        pen_is_down = value is not None
    return "".join(steps)


def stretches(values: Sequence[_Value]) -> Iterator[tuple[int, int, _Value]]:
    """The start, length and value of each stretch of equal values."""
    start = 0
    for value, equal in groupby(values):
        length = len(list(equal))
        yield start, length, value
        start += length


def map_paths(cells: Sequence[str]) -> list[tuple[float, str]]:
    """An error map as one SVG path for each share of bad elements, with its opacity."""
    paths: dict[int, str] = defaultdict(str)
    for y, line in enumerate(cells):
        for run in re.finditer(r"([1-9])\1*", line):
            paths[int(run[1])] += f"M{run.start()} {y}h{len(run[0])}v1h-{len(run[0])}z"
    return [(round(0.37 + 0.07 * level, 2), path) for level, path in paths.items()]
