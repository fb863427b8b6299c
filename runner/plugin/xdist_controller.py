"""The controller's side of pytest-xdist: gives each worker a card, stops them together, and outlives a lost one."""

import contextlib
import os
import sys
import time
from collections.abc import Generator, Sequence
from importlib import metadata
from itertools import count
from typing import Any

import execnet
import msgspec
import pytest

from ...common.errors import UsageError
from ...common.text import encodable
from ...common.working_folder import without_empty_entries
from . import undecoded_paths
from .messages import WORKER_KEY, Assignment, Greeting
from .progress import CollectionProgress
from .recorder import Recorder
from .remote_workers import UNREACHABLE, is_local, name_of, prepare_remote_workers

_LEAVING_SECONDS, _LEAVING_AT_CTRL_C = 60.0, 3.0
_FAILED_STARTS_ALLOWED = 2
# Workers that give the same first answer see the same cards. Host names are too often just "localhost".
_INTRODUCTION = """
import os, sys
sys.path[:] = filter(None, sys.path)
os.environ.pop("PYTHONSAFEPATH", None)
import platform
from importlib import metadata
folder = channel.receive()
if folder and os.path.isdir(folder):
    os.chdir(folder)
try:
    with open("/proc/sys/kernel/random/boot_id") as file:
        machine = file.read()
except OSError:
    machine = platform.node()
version = next((found.version for found in metadata.distributions(name="opconform")), None)
channel.send((machine + os.environ.get("ASCEND_RT_VISIBLE_DEVICES", ""), version, os.getcwd()))
"""


def _last_line(error: object) -> str:
    return str(error).strip().rpartition("\n")[2]


class Distribution:
    def __init__(
        self, config: pytest.Config, recorder: Recorder, progress: CollectionProgress, deadline: float
    ) -> None:
        self._config, self._recorder, self._progress, self._deadline = config, recorder, progress, deadline
        # A worker that replaces another must collect just what the first ones did.
        self._done_before = list(recorder.done)
        self._patch = pytest.MonkeyPatch()
        config.add_cleanup(self._patch.undo)
        paths = [config.invocation_params.dir, *config.invocation_params.args, *sys.argv, *sys.path]
        self._has_undecoded_paths = any(encodable(path) != str(path) for path in paths)
        self._first_workers = self._failed_starts = 0
        self._unstarted: list[Any] = []
        self._places: dict[str, tuple[str, int]] = {}  # a gateway's id -> its pool of cards, and its number there
        self._channels: dict[Any, Any] = {}
        self._greeted: set[Any] = set()
        self._last_dead: str | None = None
        self._cases_cut_short: set[str] = set()

    @property
    def _session(self) -> Any:
        return self._config.pluginmanager.get_plugin("dsession")

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Generator[None, None, None]:
        try:
            return (yield)
        except UNREACHABLE as error:
            if not self._unstarted:
                raise
            raise pytest.UsageError(f"{name_of(self._unstarted[0])} cannot be started: {_last_line(error)}") from None

    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        self._unstarted, self._first_workers = list(specs), len(specs)
        # No file in the working folder may stand in for a module as a worker starts. xdist sets its path later.
        self._patch.setenv("PYTHONSAFEPATH", "1")
        self._patch.setenv("PYTHONPATH", without_empty_entries(os.environ.get("PYTHONPATH", "")))
        if self._has_undecoded_paths:
            undecoded_paths.let_through(execnet.Channel)
        if any(spec.chdir or not is_local(spec) for spec in specs):
            prepare_remote_workers(self._config, specs, self._patch, self._give_up_host)

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if self._has_undecoded_paths:
            gateway.remote_exec(undecoded_paths).waitclose()
        pool = self._introduce(gateway)
        taken = set(self._places.values())
        self._places[gateway.id] = next(place for number in count() if (place := (pool, number)) not in taken)
        del self._unstarted[:1]
        if self._last_dead is not None:
            self._recorder.note(f"{self._last_dead.capitalize()} died, and was replaced.")
            self._last_dead = None

    def _introduce(self, gateway: Any) -> str:
        """Returns the worker's pool of cards."""
        spec, here = gateway.spec, str(self._config.invocation_params.dir)
        introduction = gateway.remote_exec(_INTRODUCTION)
        introduction.send(None if spec.chdir else here)
        pool, version, folder = introduction.receive()
        introduction.waitclose()
        if not is_local(spec) and version != (ours := metadata.version("opconform")):
            has = f"opconform {version}" if version else "no opconform"
            raise pytest.UsageError(f"{name_of(spec)} has {has}. Install opconform {ours} for the Python that it runs.")
        if not spec.chdir and folder != here:
            self._recorder.note(f"{here} is missing for {name_of(spec)}, which uses the project files of {folder}.")
        return str(pool)

    def pytest_configure_node(self, node: Any) -> None:
        assignment = Assignment(
            number=self._places[node.gateway.id][1],
            done=self._done_before,
            seconds_left=self._deadline - time.monotonic(),
            parent=os.getpid() if is_local(node.gateway.spec) else None,
        )
        self._channels[node] = node.gateway.newchannel()
        progress_channel = node.gateway.newchannel()
        progress_channel.setcallback(lambda counts: self._progress.show(*counts))
        node.workerinput[WORKER_KEY] = (self._channels[node], progress_channel, msgspec.msgpack.encode(assignment))

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._greeted.add(node)
        self._progress.end()
        self._recorder.greet(msgspec.json.decode(self._channels[node].receive(60), type=Greeting))

    def pytest_runtest_logfinish(self) -> None:
        # xdist's own signal to stop waits behind the thousands of cases that a worker has been given.
        if self._session.shouldstop:
            self._stop_workers()

    def pytest_runtest_logreport(self) -> None:
        """A case that passes may have no `logfinish`."""
        self.pytest_runtest_logfinish()

    def _stop_workers(self) -> None:
        for channel in self._channels.values():
            with contextlib.suppress(OSError):
                channel.close()

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        """xdist goes on to replace a worker that died, even one that can never start."""
        self._places.pop(node.gateway.id, None)
        self._channels.pop(node, None)
        if error is None or self._session.shouldstop:
            return
        self._last_dead = name_of(node.gateway.spec)
        if node in self._greeted:
            return
        self._failed_starts += 1
        if len(self._greeted) < self._first_workers or self._failed_starts > _FAILED_STARTS_ALLOWED:
            cause = f"{self._last_dead} ended before it had collected the cases: {_last_line(error)}"
            raise self._recorder.ending(UsageError(cause))

    def _give_up_host(self, name: str) -> None:
        self._last_dead = None
        self._recorder.note(f"{name.capitalize()} was lost.")
        if all(other.shutting_down for other in self._channels):
            self._session.shouldstop = "no worker is left"

    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport, sched: Any) -> None:
        """A worker loads no CANN, so its death is not the operator's doing. The case gets one more try."""
        if not self._recorder.is_case(crashitem):
            return
        if crashitem not in self._cases_cut_short:
            self._cases_cut_short.add(crashitem)
            with contextlib.suppress(NotImplementedError):
                sched.mark_test_pending(crashitem)
                report.outcome = "rerun"  # type: ignore[assignment]
                return
        self._recorder.give_up(crashitem, report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        """Workers that are cut off print tracebacks, and take their socket server with them."""
        self._stop_workers()
        end = time.monotonic() + (_LEAVING_AT_CTRL_C if exitstatus == pytest.ExitCode.INTERRUPTED else _LEAVING_SECONDS)
        for node in self._channels:
            node.shutdown()
        for node in self._channels:
            with contextlib.suppress(*UNREACHABLE):
                node.channel.waitclose(max(end - time.monotonic(), 0))
