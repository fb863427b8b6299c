"""A diff as a page, Markdown, JSON and lines for the terminal."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from ..common.text import plural, some
from . import costs, environment, tables
from .case_table import RERUN, Column, Detail, case_table, details_of
from .classify import CAUSES, LESS_ACCURATE
from .diff import Diff
from .diff_scope import Scope
from .frames import FAILING
from .gates import GATES
from .outcomes import faults_of
from .render import render, writing_to
from .rerun import Reruns
from .results import FORMAT, Result
from .words import share

_TERMINAL_GROUPS = 10
_TERMINAL_DIFFERENCES = 20
_PAGE_COLUMNS = [
    Column("class", "Class", "badge", filter=True),
    Column("id", "Case", "id"),
    Column("op", "Operator", "hidden", filter=True),
    Column("dtype", "Dtype", filter=True),
    Column("what", "Change", filter=True),
    Column("gate", "Gate", filter=True),
    Column("shapes", "Shapes", "hidden"),
    Column("cause", "Other cause", "hidden", filter=True),
    Column("inputs", "Inputs", "hidden", filter=True),
    Column("new_verdict", "New verdict", "hidden", filter=True),
    Column("gap", "Not tested", "hidden", filter=True),
    Column("new_mismatches", "Mismatches", "count"),
    Column("old_allowance_used", "Old allowance", "share", sort_by="old_order"),
    Column("new_allowance_used", "New allowance", "share", sort_by="new_order"),
]
_JSON_COLUMNS = ["id", "op", "class", "dtype", "blocks", "cause", "worse", "inputs_differ"]
_JSON_COLUMNS += ["compared", "values_compared"]
_JSON_COLUMNS += [f"{side}_{name}" for name in ("verdict", "status", "allowance_used") for side in ("old", "new")]


class DiffOutput:
    def __init__(self, diff: Diff) -> None:
        self.diff = diff
        self.scope = Scope(diff)
        self.groups = diff.groups()
        self.warnings = self.scope.warnings()
        self.accepted = self.scope.accepted()
        self.removable = self.scope.removable_known()
        self.environment = environment.differences(diff.old.info, diff.new.info)
        self.prototypes = environment.changed_prototypes(diff.old.info, diff.new.info)
        self.workspace = costs.by_operator(costs.large_workspace_changes(costs.workspaces(diff.pairs)))
        self.times = costs.by_operator(diff.time_changes)
        self.other_inputs = diff.cases.loc[diff.cases["inputs_differ"], "id"].tolist()
        self.subjects = [environment.subject(run.info) for run in (diff.old, diff.new)]
        self.subject = " to ".join(self.subjects)

    def write(self, out: Path) -> None:
        context = vars(self) | {"causes": CAUSES, "rules": [GATES[gate] for gate in self.diff.gates]}
        with writing_to(out):
            (out / "diff.json").write_bytes(msgspec.json.encode(self._document()) + b"\n")
            render("diff.md", out / "summary.md", **context, remarks=self._remarks())
            render("diff.html", out / "index.html", **context, **self._page_context())

    def _document(self) -> dict[str, Any]:
        diff, scope = self.diff, self.scope
        cases = diff.cases[_JSON_COLUMNS].sort_index()
        none_for_empty = {name: cases[name].mask(cases[name] == "") for name in ("cause", "worse")}
        rows = tables.records(cases.assign(**none_for_empty))
        return {
            "format": FORMAT,
            "blocked": bool(diff.blocking),
            "headline": diff.headline(),
            "fail_on": diff.gates,
            "warnings": self.warnings,
            "accepted": self.accepted,
            "old": diff.old.info,
            "new": diff.new.info,
            "environment": [difference._asdict() for difference in self.environment],
            "prototypes": [{"op": op, "old": old, "new": new} for op, old, new in self.prototypes],
            "workspace": self.workspace,
            "device_time": self.times,
            "removable_known_failures": self.removable,
            "counts": diff.counts,
            "shown_counts": diff.shown_counts,
            "compared": diff.compared,
            "passes": dict(scope.bases),
            "operators_covered": scope.covered,
            "operators_not_covered": scope.uncovered,
            "workload": scope.workload.document(),
            "cases": [row | diff.values.document(place) for place, row in enumerate(rows)],
        }

    def _page_context(self) -> dict[str, Any]:
        diff, cases = self.diff, self.diff.cases
        frame = cases.assign(
            gate=cases["blocks"].map({True: "blocks", False: ""}),
            inputs=cases["inputs_differ"].map({True: "differ", False: ""}),
            gap=[self.scope.gap_labels[place] for place in cases.index],
            **{"class": cases["shown"]},
            **_telling_errors(cases, "old", [old for old, _ in diff.pairs]),
            **_telling_errors(cases, "new", [new for _, new in diff.pairs]),
        )
        reruns = Reruns(diff.new.info)
        causes = zip(cases.index, cases["cause"], strict=True)
        details = [_details(diff, place, cause, reruns) for place, cause in causes]
        changed, healthy = self.scope.families()
        return {
            "cases": case_table(frame, _PAGE_COLUMNS, details),
            "changed_families": changed,
            "healthy_families": healthy,
            "facts": [environment.headline_facts(run.info) for run in (diff.old, diff.new)],
            "overrides": tables.override_table(diff.new),
            "thresholds": LESS_ACCURATE,
            "faults_of": faults_of,
        }

    def terminal_lines(self) -> list[str]:
        diff, scope = self.diff, self.scope
        counts = {name.replace("not_tested", "not tested"): count for name, count in diff.shown_counts.items() if count}
        lines = [
            self.subject,
            ", ".join(f"{count:,} {name}" for name, count in counts.items()),
            f"{plural(diff.compared, 'case')} of {plural(len(scope.covered), 'operator')} ran in both: {scope.basis()}",
            *scope.workload.terminal_lines(),
        ]
        if not diff.blocking:  # else the operators that are named should be those at fault
            lines += scope.workload.operator_lines()
        for group in self.groups[:_TERMINAL_GROUPS]:
            lines += _group_lines(group)
        if len(self.groups) > _TERMINAL_GROUPS:
            lines.append(
                f"  and {plural(len(self.groups) - _TERMINAL_GROUPS, 'more group')}, on the page that --out writes"
            )
        for what, old, new in self.environment[:_TERMINAL_DIFFERENCES]:
            lines.append(f"{what}: {old or '(none)'} -> {new or '(none)'}")
        return [*lines, *self._remarks(), *(f"Warning: {warning}" for warning in self.warnings), diff.headline()]

    def _remarks(self) -> list[str]:
        """What else to know before signing off, a line each."""
        lines = list(self.accepted)
        untested: Counter[str] = Counter()
        for gap in self.scope.gaps:
            untested[gap.kind or gap.when] += gap.cases
        if untested:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in untested.most_common())
            lines.append(f"Not tested in the new run: {reasons}")
        if self.prototypes:
            lines.append(f"Prototypes that changed: {some((op for op, _, _ in self.prototypes), 8)}")
        if self.workspace:
            lines.append(f"Large changes in workspace size: {some(dict.fromkeys(row['op'] for row in self.workspace))}")
        if self.times and not self.diff.new.info.simulated:
            lines.append(f"Large changes in device time: {some(dict.fromkeys(row['op'] for row in self.times))}")
        if self.other_inputs:
            lines.append(f"Cases whose inputs differ: {some(self.other_inputs)}")
        return lines + [f"Known failure that can go: {text}" for text in self.removable]


def _group_lines(group: tables.Row) -> list[str]:
    text = f"{group['class']}: {group['op']}, {plural(group['cases'], 'case')}: {group['what']}".replace("→", "->")
    if group["class"] == "less_accurate":
        text += f"; allowance used {share(group['old_used'])} -> {share(group['new_used'])}"
    if group["cause"]:
        text += f"; not blamed on the upgrade, as {CAUSES[group['cause']]}"
    between = group["between"]
    if between and between.known:
        text += f'; accepted as "{between.known}"'
    if not group["blocks"]:
        return [f"  note   {text}"]
    messages = [f"         {finding.message}" for finding in between.findings[:1]] if between else []
    return [f"  BLOCKS {text}", f"         for example {group['example'].id}", *messages]


def _telling_errors(cases: pd.DataFrame, side: str, results: list[Result | None]) -> dict[str, pd.Series]:
    """An error that says nothing about a case's wrong elements is left blank, and sorts as the largest."""
    wrong = [one.metrics.mismatches if one and one.metrics and one.verdict in FAILING else None for one in results]
    mismatches = pd.Series(wrong, dtype="float64").reindex(cases.index)
    used = cases[f"{side}_allowance_used"]
    misleads = (mismatches > 0) & (used <= 1)
    return {
        f"{side}_mismatches": mismatches,
        f"{side}_allowance_used": used.mask(misleads),
        f"{side}_order": used.mask(misleads, math.inf),
    }


def _details(diff: Diff, place: int, cause: str, reruns: Reruns) -> list[Detail]:
    old, new = diff.pairs[place]
    found: list[Detail] = [("not blamed on the upgrade", CAUSES[cause])] if cause else []
    found += [(finding.kind, finding.message, finding.map) for finding in diff.values.findings(place)]
    if reason := diff.values.accepted_by(place):
        found.append(("known failure", reason))
    if new:
        found += details_of(new, "new run: ")
    if old and not (new and (old.findings, old.warnings) == (new.findings, new.warnings)):
        found += details_of(old, "old run: ")
    if latest := new or old:
        found.append((RERUN, reruns.command(latest)))
    return found
