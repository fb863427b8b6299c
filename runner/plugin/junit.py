"""What --junitxml says beyond pytest's own: what was tested, and what the passes rest on."""

from collections.abc import Iterable, Mapping
from typing import Any

import pytest
from _pytest.junitxml import LogXML, xml_key

from ...reports.counts import BASES, basis_of, split_text
from ...reports.results import Result, RunInfo
from ..terminal import subject
from .running import fill_report
from .tally import Tally, excuses_of


class JUnit:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    @property
    def _xml(self) -> LogXML | None:
        return self._config.stash.get(xml_key, None)

    def pytest_sessionstart(self) -> None:
        """An error in pytest's writer would be a traceback, and would keep the other plugins from finishing."""
        if (xml := self._xml) is None:
            return
        write, plugins = xml.pytest_sessionfinish, self._config.pluginmanager

        def write_or_say_why(session: pytest.Session) -> None:
            try:
                write()
            except OSError as error:
                plugins.unregister(xml)  # It would announce the file.
                del self._config.stash[xml_key]
                session.exitstatus = pytest.ExitCode.USAGE_ERROR
                terminal: Any = plugins.get_plugin("terminalreporter")
                if terminal is not None:
                    terminal.write_line(f"ERROR: {xml.logfile} cannot be written: {error.strerror}.", red=True)

        plugins.unregister(xml)
        vars(xml)["pytest_sessionfinish"] = write_or_say_why
        plugins.register(xml)

    def add(self, report: pytest.TestReport, result: Result) -> None:
        if (xml := self._xml) is None or (basis := basis_of(result)) is None:
            return
        case = xml.node_reporter(report)
        case.add_property("basis", basis)
        for reason in excuses_of(result):
            case.add_property("excused_by", reason)

    def add_earlier(self, results: Iterable[Result], node_ids: Mapping[str, str]) -> None:
        """Those from before --resume, or the file of a failed run could be green. `node_ids` has that of each file."""
        if (xml := self._xml) is None:
            return
        for result in results:
            file = node_ids.get(result.file, result.file)
            report = pytest.TestReport(f"{file}::{result.id}", (file, 0, result.id), {}, "passed", None, "call")
            fill_report(report, result)
            xml.pytest_runtest_logreport(report)
            self.add(report, result)

    def describe(self, info: RunInfo, tally: Tally) -> None:
        if (xml := self._xml) is None:
            return
        properties = {
            "tested": subject(info),
            "backend": info.backend,
            "cann": info.cann,
            "soc": info.soc,
            "simulated": str(info.simulated).lower(),
            "sim_faults": ",".join(info.sim_faults),
            "complete": str(info.complete).lower(),
            "verdicts": str(tally),
            "checked": split_text(tally.bases),
            **{f"checked.{basis}": str(tally.bases[basis]) for basis in BASES},
            "unjudged": str(tally.verdicts["unjudged"]),
            "excused": " ".join(tally.excuses()),
        }
        for name, value in properties.items():
            if value:
                xml.add_global_property(name, value)
