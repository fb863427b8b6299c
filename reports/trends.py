"""How each operator and dtype fared from night to night."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from .classify import is_markedly_more
from .frames import FAILING, TESTED
from .history import Night
from .tables import PASS_COLUMNS, dtype_order, pass_split, plain_rows, records, without_false_comfort


@dataclass
class Trend:
    """Each list has a value for each night, and None where no case was tested."""

    op: str
    dtype: str
    failing: list[int | None]
    used: list[float | None]  # the worst error over its allowance
    lost: list[int]  # how many cases that had been tested were not
    unjudged: list[int]
    moved: bool = False

    @property
    def lacks_cases(self) -> bool:
        """In the latest run."""
        return self.failing[-1] is None or self.lost[-1] > 0

    @property
    def states(self) -> list[tuple[int | None, int, int]]:
        return list(zip(self.failing, self.lost, self.unjudged, strict=True))


def trend_table(nights: list[Night]) -> pd.DataFrame:
    """One row for each run, operator and dtype."""
    frames = [
        night.fixed_table.assign(run=night.name, started=night.info.started, cann=night.info.cann) for night in nights
    ]
    joined = pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)
    # One text in place of many columns, since cells are what makes a long history slow to write.
    split = joined[list(PASS_COLUMNS.values())]
    joined = joined.drop(columns=split.columns).assign(passes=[pass_split(row) for row in records(split)])
    first = ["run", "started", "cann"]
    return joined[first + [column for column in joined if column not in first]]


def trends(nights: list[Night]) -> list[Trend]:
    """Those that lack cases in the latest run come first, then those that fail in it."""
    found: dict[tuple[str, str], Trend] = {}
    for index, night in enumerate(nights):
        for op, dtype, failing, used, unjudged in plain_rows(_tested_cells(night)):
            if (op, dtype) not in found:
                found[op, dtype] = _blank_trend(op, dtype, nights)
            trend = found[op, dtype]
            trend.failing[index], trend.used[index], trend.unjudged[index] = failing, used, unjudged
    for trend in found.values():
        trend.moved = _has_moved(trend, nights)
    by_urgency = sorted(found.values(), key=_urgency)
    # One operator's many dtypes must not push the other operators out of sight.
    leaders = {trend.op: trend for trend in reversed(by_urgency) if trend.moved}
    return sorted(by_urgency, key=lambda trend: trend.moved and leaders[trend.op] is not trend)


def _blank_trend(op: str, dtype: str, nights: list[Night]) -> Trend:
    lost = [night.lost[op, dtype] for night in nights]
    return Trend(op, dtype, [None] * len(nights), [None] * len(nights), lost, [0] * len(nights))


def _tested_cells(night: Night) -> pd.DataFrame:
    table = without_false_comfort(night.fixed_table, night.fixed_table["mismatches"])
    table = table.assign(failing=table[list(FAILING)].sum(axis=1))
    is_tested = (table[list(TESTED)].sum(axis=1) > 0) & night.info.backend_info.launches
    return table.loc[is_tested, ["op", "dtype", "failing", "allowance_used", "unjudged"]]


def _has_moved(trend: Trend, nights: list[Night]) -> bool:
    if trend.lacks_cases or any(lost for lost, night in zip(trend.lost, nights, strict=True) if night.complete):
        return True
    if _differ(trend.failing, nights):
        return True
    has_one_seed = len({night.info.seed for night in nights}) == 1
    return _differ(trend.used, nights) and (has_one_seed or _differ_markedly(trend.used))


def _differ_markedly(used: list[float | None]) -> bool:
    """On other inputs, the worst error is always a little different."""
    known = [share for share in used if share is not None]
    return is_markedly_more(min(known), max(known))


def _differ(values: list[Any], nights: list[Night]) -> bool:
    """An unfinished night saw only part of the cases, so its figure tells something only if it is the largest."""
    known = [(value, night) for value, night in zip(values, nights, strict=True) if value is not None]
    telling = {value for value, night in known if night.complete}
    if known:
        telling.add(max(value for value, _ in known))
    return len(telling) > 1


def _urgency(trend: Trend) -> tuple[Any, ...]:
    return not trend.lacks_cases, not trend.failing[-1], trend.op, dtype_order(trend.dtype)
