"""Runs the items that are cases, and reports each to pytest. This runs in each worker."""

import time
from typing import TYPE_CHECKING

import msgspec
import pytest

from ...common.text import encodable
from ...reports.rerun import rerun_command
from ...reports.results import Result
from ..device.protocol import NodeError
from ..terminal import failure_text, headline
from .collecting import CaseItem
from .equipment import Equipment
from .messages import LOGS_ATTRIBUTE, RESULT_ATTRIBUTE, UPDATE_ATTRIBUTE, VALUES_ATTRIBUTE, Update
from .planning import shown_path

if TYPE_CHECKING:
    from ...cases.model import Case
    from ..pipeline.worker import Worker

_BROKEN_NODE = "the node cannot be used"


class CaseRunner:
    def __init__(self, config: pytest.Config, equipment: Equipment, seconds_left: float) -> None:
        self._config, self._equipment = config, equipment
        self._deadline = time.monotonic() + seconds_left
        self._stopped = False
        # A quiet `opconform run` shows nothing for these hooks, and under xdist each is a message to the controller.
        self._announces_cases = not config.option.only_cases or config.option.verbose >= 0
        self._facts_told = (0, 0, 0)
        self._shown_paths: dict[str, str] = {}
        self._sent: set[str] = set()

    def stop(self) -> None:
        """May be called from any thread."""
        self._stopped = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """Cases need no fixtures, and pytest's own three phases would take longer than a small case."""
        if not isinstance(item, CaseItem):
            return None
        session, hook, worker = item.session, self._config.hook, self._equipment.worker
        if nextitem is not None and not isinstance(nextitem, CaseItem):
            # The Python test before the cases left their folder set up, and the next may lie in another.
            session._setupstate.teardown_exact(nextitem)
        if worker is None or self._stopped:
            session.shouldstop = "the run was stopped"
            return True
        if self._announces_cases:
            hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        report = self._report(item, nextitem, worker)
        has_failed = report.failed or hasattr(report, "wasxfail")
        if not isinstance(nextitem, CaseItem) or session.shouldstop or (has_failed and not worker.next_went_wrong):
            setattr(report, LOGS_ATTRIBUTE, self._equipment.start_cards().logs.take())
        hook.pytest_runtest_logreport(report=report)
        if self._announces_cases or not report.passed:
            hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        if time.monotonic() > self._deadline and item is not session.items[-1]:
            session.shouldstop = "--max-duration is over"
        return True

    def _report(self, item: CaseItem, nextitem: pytest.Item | None, worker: "Worker") -> pytest.TestReport:
        report = pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "call", start=time.time())
        node_error = None
        try:
            result = self._run(item, nextitem, worker)
            fill_report(report, result)
            if result.kept:
                setattr(report, VALUES_ATTRIBUTE, self._values_to_send(worker, result))
        except NodeError as error:
            node_error, item.session.shouldstop = encodable(error), _BROKEN_NODE
            _skip(report, _BROKEN_NODE)
        report.stop = time.time()
        if (update := self._news(worker, node_error)) is not None:
            setattr(report, UPDATE_ATTRIBUTE, msgspec.json.encode(update))
        return report

    def _described(self, item: CaseItem) -> tuple["Case", str, str]:
        if (file := item.location[0]) not in self._shown_paths:
            self._shown_paths[file] = shown_path(self._config, item.path)
        return item.case, item.name, self._shown_paths[file]

    def _run(self, item: CaseItem, nextitem: pytest.Item | None, worker: "Worker") -> Result:
        then = self._described(nextitem) if isinstance(nextitem, CaseItem) else None
        result = worker.run(*self._described(item), then)
        # These quote paths, and the exceptions of users' code.
        for finding in (*result.findings, *result.warnings):
            finding.message = encodable(finding.message)
        if result.verdict not in ("pass", "skip"):
            result.rerun = rerun_command(worker.info, result)
        return result

    def _values_to_send(self, worker: "Worker", result: Result) -> dict[str, bytes]:
        """Each file once, and no more of them than the whole run may keep."""
        files = {name: content for name, content in worker.held.files_of(result).items() if name not in self._sent}
        self._sent.update(files)
        worker.room_for_values -= sum(map(len, files.values()))
        return files

    def _news(self, worker: "Worker", node_error: str | None) -> Update | None:
        info, notes = worker.info, worker.notes()
        facts = (len(info.libraries), len(info.prototypes), len(notes))
        if node_error is None and facts == self._facts_told:
            return None
        self._facts_told = facts
        libraries = {op: encodable(path) for op, path in info.libraries.items()}
        return Update(libraries, info.prototypes, list(map(encodable, notes)), node_error)

    def pytest_sessionfinish(self) -> None:
        self._equipment.close()


def fill_report(report: pytest.TestReport, result: Result) -> None:
    report.duration = result.times.get("total", 0.0)
    setattr(report, RESULT_ATTRIBUTE, msgspec.json.encode(result))
    if result.verdict == "known":
        report.wasxfail = result.known or ""
        _skip(report, report.wasxfail)
    elif result.verdict == "skip":
        _skip(report, headline(result.findings[0]))
    elif result.verdict == "unjudged":  # pytest has no other outcome that is neither a pass nor a failure
        _skip(report, f"unjudged: {headline(result.findings[0])}")
    elif result.verdict != "pass":
        report.outcome, report.longrepr = "failed", failure_text(result)


def _skip(report: pytest.TestReport, reason: str) -> None:
    report.outcome, report.longrepr = "skipped", (report.location[0], 0, reason)
