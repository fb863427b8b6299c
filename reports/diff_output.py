"""A diff as a page, Markdown, JSON and lines for the terminal."""

import contextlib
from pathlib import Path
from typing import Any

import msgspec

from ..common.text import plural, some
from . import environment, tables
from .case_table import Column, Detail, case_table, details_of
from .classify import CAUSES, CLASSES, LESS_ACCURATE
from .diff import Diff
from .gates import GATES
from .render import render, share, writing_to
from .results import FORMAT, Result

_TERMINAL_GROUPS = 30
_PAGE_COLUMNS = [
    Column("class", "Class", "badge", filter=True),
    Column("id", "Case", "id"),
    Column("op", "Operator", "hidden", filter=True),
    Column("dtype", "Dtype", filter=True),
    Column("what", "Change", filter=True),
    Column("gate", "Gate", filter=True),
    Column("cause", "Other cause", "hidden", filter=True),
    Column("inputs", "Inputs", "hidden", filter=True),
    Column("new_verdict", "New verdict", "hidden", filter=True),
    Column("old_allowance_used", "Old allowance", "share"),
    Column("new_allowance_used", "New allowance", "share"),
]
_JSON_COLUMNS = ["id", "op", "class", "dtype", "blocks", "cause", "inputs_differ"]
_JSON_COLUMNS += [f"{side}_{name}" for name in ("verdict", "status", "allowance_used") for side in ("old", "new")]


class DiffOutput:
    def __init__(self, diff: Diff) -> None:
        self.diff = diff
        self.groups = diff.groups()
        self.warnings = diff.warnings()
        self.environment = environment.differences(diff.old.info, diff.new.info)
        self.prototypes = environment.changed_prototypes(diff.old.info, diff.new.info)
        self.removable = diff.removable_known()
        self.untested = diff.untested()
        self.workspace = diff.workspace_changes()
        self.times = diff.time_changes()
        self.other_inputs = diff.cases.loc[diff.cases["inputs_differ"], "id"].tolist()
        self.subject = " to ".join(environment.subject(run.info) for run in (diff.old, diff.new))

    def write(self, out: Path) -> None:
        diff = self.diff
        context = vars(self) | {"causes": CAUSES, "rules": [GATES[gate] for gate in diff.gates]}
        with writing_to(out):
            (out / "diff.json").write_bytes(msgspec.json.encode(self._document()) + b"\n")
            render("diff.md", out / "summary.md", **context, remarks=self.remarks())
            render("diff.html", out / "index.html", **context, **self._page_context())

    def _document(self) -> dict[str, Any]:
        diff = self.diff
        cases = diff.cases[_JSON_COLUMNS].sort_index()
        return {
            "format": FORMAT,
            "blocked": bool(diff.blocking),
            "headline": diff.headline(),
            "fail_on": diff.gates,
            "warnings": self.warnings,
            "old": diff.old.info,
            "new": diff.new.info,
            "environment": [difference._asdict() for difference in self.environment],
            "prototypes": [{"op": op, "old": old, "new": new} for op, old, new in self.prototypes],
            "workspace": self.workspace,
            "device_time": self.times,
            "removable_known_failures": self.removable,
            "counts": diff.counts,
            "cases": tables.records(cases.assign(cause=cases["cause"].mask(cases["cause"] == ""))),
        }

    def _page_context(self) -> dict[str, Any]:
        diff, cases = self.diff, self.diff.cases
        frame = cases.assign(
            gate=cases["blocks"].map({True: "blocks", False: ""}),
            inputs=cases["inputs_differ"].map({True: "differ", False: ""}),
        )
        details = [_details(diff.pairs[row], cause) for row, cause in zip(cases.index, cases["cause"], strict=True)]
        by_operator = cases.groupby(["op", "class"]).size().unstack(fill_value=0).reindex(columns=CLASSES, fill_value=0)
        by_operator["blocks"] = cases.groupby("op")["blocks"].sum()
        return {
            "cases": case_table(frame, _PAGE_COLUMNS, details),
            "operators": tables.records(
                by_operator.sort_values("blocks", ascending=False, kind="stable").reset_index()
            ),
            "facts": [environment.headline_facts(run.info) for run in (diff.old, diff.new)],
            "overrides": tables.override_table(diff.new),
            "vacuous": sum(any(w.kind == "vacuous" for w in result.warnings) for result in diff.new.results),
            "thresholds": LESS_ACCURATE,
        }

    def terminal_lines(self) -> list[str]:
        diff = self.diff
        lines = [self.subject, ", ".join(f"{count:,} {name}" for name, count in diff.counts.items() if count)]
        for group in self.groups[:_TERMINAL_GROUPS]:
            text = f"{group['class']}: {group['op']}, {plural(group['cases'], 'case')}: {group['what']}"
            if group["class"] == "less_accurate":
                text += f"; allowance used {share(group['old_used'])} → {share(group['new_used'])}"
            text += f"; not blamed on the upgrade, as {CAUSES[group['cause']]}" if group["cause"] else ""
            lines.append(f"  {'BLOCKS' if group['blocks'] else 'note  '} {text}".replace("→", "->"))
            if group["blocks"]:
                lines.append(f"         for example {group['example'].id}")
        if len(self.groups) > _TERMINAL_GROUPS:
            lines.append(f"  and {plural(len(self.groups) - _TERMINAL_GROUPS, 'more group')}")
        lines += [f"{what}: {old or '(none)'} -> {new or '(none)'}" for what, old, new in self.environment[:20]]
        return [*lines, *self.remarks(), *(f"Warning: {warning}" for warning in self.warnings), diff.headline()]

    def remarks(self) -> list[str]:
        """What else to know before signing off, a line each."""
        lines = [f"Not tested in the new run: {tables.totals(self.untested, 'symptom')}"] if self.untested else []
        if self.prototypes:
            lines.append(f"Prototypes that changed: {some((op for op, _, _ in self.prototypes), 8)}")
        if self.workspace:
            lines.append(f"Large changes in workspace size: {some(dict.fromkeys(row['op'] for row in self.workspace))}")
        if self.times and not self.diff.new.info.simulated:
            lines.append(f"Large changes in device time: {some(dict.fromkeys(row['op'] for row in self.times))}")
        if self.other_inputs:
            lines.append(f"Cases whose inputs differ: {some(self.other_inputs)}")
        return lines + [f"Known failure that can go: {text}" for text in self.removable]


def _details(pair: tuple[Result | None, Result | None], cause: str) -> list[Detail]:
    old, new = pair
    found: list[Detail] = [("not blamed on the upgrade", CAUSES[cause])] if cause else []
    found += details_of(new, "new run: ") if new else []
    found += details_of(old, "old run: ") if old and not (new and old.findings == new.findings) else []
    return found + ([("rerun", new.rerun)] if new and new.rerun else [])


def withdraw(out: Path) -> None:
    """Remove an earlier diff from `out`, so that its approval is not taken for that of a diff that was refused."""
    if (out / "diff.json").is_file():
        with contextlib.suppress(OSError):
            for name in ("index.html", "summary.md", "diff.json"):
                (out / name).unlink(missing_ok=True)
