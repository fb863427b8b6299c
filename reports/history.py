"""Earlier runs, reduced to what trends need, so that a year of nights fits in memory."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from .frames import FAILING, Run
from .results import RunInfo
from .tables import Row, dtype_order, failed_count, precision_table


class Point(NamedTuple):
    """One run on a time axis."""

    name: str
    info: RunInfo
    complete: bool
    table: pd.DataFrame  # by operator and dtype

    @property
    def failed(self) -> int:
        return int(failed_count(self.table).sum())

    @property
    def known(self) -> int:
        return int(self.table["known"].sum())


@dataclass
class History:
    points: list[Point] = field(default_factory=list)
    _failing: set[str] = field(default_factory=set)  # the cases whose latest verdict is a failure

    def add(self, run: Run) -> None:
        self.points.append(Point(run.name, run.info, run.complete, precision_table(run.frame)))
        if run.info.backend != "none":
            self._failing -= {result.id for result in run.results if result.verdict == "pass"}
            self._failing |= {result.id for result in run.results if result.verdict in FAILING}

    def is_new(self, run: Run) -> "pd.Series[bool]":
        """Which cases fail in `run` and did not when they last ran. Without an earlier run, none is called new."""
        failing = run.frame["verdict"].isin(FAILING) & (run.frame["verdict"] != "known")
        return failing & ~run.frame["id"].isin(self._failing) & bool(self.points)

    def version_changes(self) -> dict[int, str]:
        """The CANN version of the first run, and of each whose version differs from the one before."""
        versions = [point.info.cann or "unknown" for point in self.points]
        return {index: version for index, version in enumerate(versions) if not index or version != versions[index - 1]}

    def mixed(self) -> list[str]:
        """Sentences on what else differs between the runs, and so bends their trends."""
        keys = {"soc": "SoC", "backend": "back end", "seed": "seed", "simulated": "being simulated"}
        return [
            f"The runs in the trends differ in {words}."
            for key, words in keys.items()
            if len({getattr(point.info, key) for point in self.points}) > 1
        ]

    def table(self) -> pd.DataFrame:
        """One row for each run, operator and dtype."""
        frames = [
            point.table.assign(index=index, run=point.name, started=point.info.started, cann=point.info.cann)
            for index, point in enumerate(self.points)
        ]
        joined = pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)
        first = ["index", "run", "started", "cann"]
        return joined[first + [column for column in joined if column not in first]]

    def series(self) -> list[Row]:
        """For each operator and dtype, its failures and its worst error in each run; None where it did not run."""
        table = self.table()
        table = table.assign(failing=table[list(FAILING)].sum(axis=1))
        table = table[table["pass"] + table["failing"] > 0]
        found: dict[tuple[str, str], Row] = {}
        columns = ["op", "dtype", "index", "failing", "allowance_used"]
        for op, dtype, index, failing, used in table[columns].itertuples(index=False):
            blank = [None] * len(self.points)
            row = found.setdefault((op, dtype), {"op": op, "dtype": dtype, "failing": blank, "used": blank.copy()})
            row["failing"][index] = failing
            row["used"][index] = None if pd.isna(used) else used
        for row in found.values():
            row["moved"] = any(len(set(row[key]) - {None}) > 1 for key in ("failing", "used"))
        return [found[cell] for cell in sorted(found, key=lambda cell: (cell[0], dtype_order(cell[1])))]
