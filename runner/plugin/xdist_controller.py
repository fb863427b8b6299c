"""The controller's side of pytest-xdist: gives each worker a card, stops them together, and outlives a lost one."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Generator, Sequence
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import execnet
import msgspec
import pytest
from xdist import workermanage

from .messages import WORKER_KEY, Assignment, Greeting
from .recorder import Recorder

_UNREACHABLE = (execnet.HostNotFound, execnet.RemoteError, OSError, EOFError)
_XDIST_FOLDER = "pyexecnetcache"
_LEAVING_SECONDS, _LEAVING_AT_CTRL_C = 60.0, 3.0
# Workers that give the same first answer see the same cards. Host names are too often just "localhost".
_INTRODUCTION = """
import os, platform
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
_relative_to_roots = workermanage.make_reltoroot


def _is_local(spec: Any) -> bool:
    return bool(spec.popen and not spec.via)


def _name(spec: Any) -> str:
    return f"the worker {spec.id} ({spec.socket or spec.ssh or spec.via or 'on this host'})"


def _remote_words(roots: Sequence[Path], words: list[str]) -> list[str]:
    """xdist refuses any path that it has not copied. Such a path is taken to be the same on the other host."""
    translated = list(words)
    for position, word in enumerate(words):
        if os.path.exists(word.split("::")[0]):  # noqa: PTH110  (never raises)
            with contextlib.suppress(ValueError):
                translated[position] = _relative_to_roots(roots, [str(Path.cwd() / word)])[0]
    return translated


class Distribution:
    def __init__(self, config: pytest.Config, recorder: Recorder, deadline: float) -> None:
        self._config, self._recorder, self._deadline = config, recorder, deadline
        # A worker that replaces another must collect just what the first ones did.
        self._done_before = list(recorder.done)
        self._patch = pytest.MonkeyPatch()
        config.add_cleanup(self._patch.undo)
        self._copies_files = bool(config.option.rsyncdir or config.getini("rsyncdirs"))
        self._unstarted: list[Any] = []
        self._places: dict[str, tuple[str, int]] = {}  # a gateway's id -> its pool of cards, and its number there
        self._channels: dict[Any, Any] = {}
        self._greeted: set[Any] = set()
        self._interrupted: set[str] = set()
        self._last_error = ""

    @property
    def _session(self) -> Any:
        return self._config.pluginmanager.get_plugin("dsession")

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Generator[None, None, None]:
        try:
            return (yield)
        except _UNREACHABLE as error:
            if not self._unstarted:
                raise
            cause = str(error).strip().split("\n")[-1]
            raise pytest.UsageError(f"{_name(self._unstarted[0])} cannot be started: {cause}") from None

    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        self._unstarted = list(specs)
        for address, workers in Counter(spec.socket for spec in specs if spec.socket).items():
            if workers > 1:
                advice = f"--px id=host//socket={address} --tx {workers}*popen//via=host"
                raise pytest.UsageError(f"a socket server takes one worker at a time. For more, write: {advice}")
        self._patch.setattr(workermanage, "make_reltoroot", _remote_words)
        self._replace = self._session._clone_node
        self._patch.setattr(self._session, "_clone_node", self._replace_if_possible)
        if not self._copies_files:
            # xdist would copy pytest itself into the worker's folder, and opconform is installed there anyway.
            self._session.nodemanager.roots = []
        for spec in specs:
            if not self._copies_files and spec.chdir == _XDIST_FOLDER:
                spec.chdir = None
            if not _is_local(spec) and self._config.option.only_cases:
                spec.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"

    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        spec, here = gateway.spec, str(self._config.invocation_params.dir)
        introduction = gateway.remote_exec(_INTRODUCTION)
        introduction.send(None if spec.chdir else here)
        pool, version, folder = introduction.receive()
        introduction.waitclose()
        if not _is_local(spec) and version != (ours := metadata.version("opconform")):
            has = f"opconform {version}" if version else "no opconform"
            raise pytest.UsageError(f"{_name(spec)} has {has}. Install opconform {ours} for the Python that it runs.")
        if not spec.chdir and folder != here:
            self._recorder.note(f"{here} is missing for {_name(spec)}, which uses the project files of {folder}.")
        taken = set(self._places.values())
        self._places[gateway.id] = next(place for number in count() if (place := (pool, number)) not in taken)
        del self._unstarted[:1]

    def pytest_configure_node(self, node: Any) -> None:
        assignment = Assignment(
            number=self._places[node.gateway.id][1],
            done=self._done_before,
            seconds_left=self._deadline - time.monotonic(),
            parent=os.getpid() if _is_local(node.gateway.spec) else None,
        )
        self._channels[node] = node.gateway.newchannel()
        node.workerinput[WORKER_KEY] = (self._channels[node], msgspec.msgpack.encode(assignment))

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._greeted.add(node)
        self._recorder.greet(msgspec.json.decode(self._channels[node].receive(60), type=Greeting))

    def pytest_runtest_logfinish(self) -> None:
        # xdist's own signal to stop waits behind the thousands of cases that a worker has been given.
        if self._session.shouldstop:
            self._stop_workers()

    def _stop_workers(self) -> None:
        for channel in self._channels.values():
            with contextlib.suppress(OSError):
                channel.close()

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._places.pop(node.gateway.id, None)
        self._channels.pop(node, None)
        self._last_error = str(error).strip().split("\n")[-1]

    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport, sched: Any) -> None:
        """A worker loads no CANN, so its death is not the operator's doing. The case gets one more try."""
        if not self._recorder.is_case(crashitem):
            return
        if crashitem not in self._interrupted:
            self._interrupted.add(crashitem)
            with contextlib.suppress(NotImplementedError):
                sched.mark_test_pending(crashitem)
                report.outcome = "rerun"  # type: ignore[assignment]
                return
        self._recorder.give_up(crashitem, report)

    def _replace_if_possible(self, node: Any) -> None:
        """xdist would give up on a host that is gone, and would start a worker that cannot start for ever."""
        name = _name(node.gateway.spec)
        if node not in self._greeted and not self._session.sched.collection_is_completed:
            raise pytest.UsageError(f"{name} ended before it had collected the cases: {self._last_error}")
        if node in self._greeted:
            with contextlib.suppress(*_UNREACHABLE):
                self._replace(node)
                self._recorder.note(f"{name.capitalize()} died, and was replaced.")
                return
        self._recorder.note(f"{name.capitalize()} was lost.")
        if all(other.shutting_down for other in self._channels):
            self._session.shouldstop = "no worker is left"

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        """Workers that are cut off print tracebacks, and take their socket server with them."""
        self._stop_workers()
        end = time.monotonic() + (_LEAVING_AT_CTRL_C if exitstatus == pytest.ExitCode.INTERRUPTED else _LEAVING_SECONDS)
        for node in self._channels:
            node.shutdown()
        for node in self._channels:
            with contextlib.suppress(*_UNREACHABLE):
                node.channel.waitclose(max(end - time.monotonic(), 0))
