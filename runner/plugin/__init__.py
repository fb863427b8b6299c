"""The pytest plugin. A conftest.py switches it on with `pytest_plugins = ["opconform.runner.plugin"]`.

Each worker collects, plans and runs. One process records, which without pytest-xdist is the same one.

PYTEST_DONT_REWRITE
"""

import argparse
import contextlib
import dataclasses
import math
import os
import time
from collections.abc import Callable, Generator
from typing import Any

import msgspec
import pytest

from ...cases.discovery import SHIPPED, check_named, find_case_files
from ...common.backends import GOLDENS_ONLY
from ...common.errors import UsageError
from ..node.card import plain_cards
from ..node.child import die_with_parent
from ..node.choose import choose_node
from ..options import Settings, add_options, find_root
from ..terminal import fault_list
from .collecting import Collector, arguments_of
from .equipment import Equipment
from .loading import Progress
from .messages import WORKER_KEY, Assignment, Greeting
from .planning import Planner
from .progress import CollectionProgress
from .recorder import Recorder
from .running import CaseRunner


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("opconform")
    add_options(group.addoption)
    group.addoption("--only-cases", action="store_true", help=argparse.SUPPRESS)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if "list" not in config.option.sim_fault:
        return None
    print(fault_list(config.option.op))
    return pytest.ExitCode.OK


def _settings(config: pytest.Config) -> Settings:
    root = config.rootpath
    if config.option.only_cases:
        config.args = config.option.file_or_dir
        root = find_root([argument.path for argument in arguments_of(config)])
        # Each host finds the shipped cases where it has them.
        config.args = config.args or [str(SHIPPED)]
    settings = Settings.from_options(config.option, root)
    if config.option.collectonly:
        return dataclasses.replace(settings, backend=GOLDENS_ONLY.name, device=None, resume=False)
    return settings


def pytest_configure(config: pytest.Config) -> None:
    settings = _settings(config)
    try:
        if WORKER_KEY in getattr(config, "workerinput", {}):
            _serve_controller(config, settings)
        else:
            _control(config, settings)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


def _control(config: pytest.Config, settings: Settings) -> None:
    if config.option.only_cases:
        for argument in arguments_of(config):
            check_named(argument.path)
    recorder, seconds = Recorder(config, settings), settings.max_duration or math.inf
    config.pluginmanager.register(recorder, "opconform-recorder")
    progress = CollectionProgress(config)
    config.add_cleanup(progress.end)
    if config.getoption("tx", None) and not config.option.collectonly:
        from .xdist_controller import Distribution

        # Without a mode, xdist would pass over --tx in silence, and test this host instead.
        if config.option.dist == "no":
            config.option.dist = "load"
        if settings.random and settings.max_duration and config.option.maxschedchunk is None:
            # Otherwise one worker gets the fixed cases, and the others begin with random ones.
            config.option.maxschedchunk = 16
        config.pluginmanager.register(Distribution(config, recorder, progress, time.monotonic() + seconds))

    def greet(greeting: Greeting) -> None:
        progress.end()
        recorder.greet(greeting)

    _work(config, settings, Assignment(0, list(recorder.done), seconds), greet, progress.show)


def _serve_controller(config: pytest.Config, settings: Settings) -> None:
    channel, progress_channel, written = config.workerinput[WORKER_KEY]  # type: ignore[attr-defined]
    assignment = msgspec.msgpack.decode(written, type=Assignment)
    if assignment.parent == os.getppid():
        die_with_parent(os.getppid())

    def greet(greeting: Greeting) -> None:
        with contextlib.suppress(OSError):
            channel.send(msgspec.json.encode(greeting))

    def show_progress(done: int, files: int) -> None:
        with contextlib.suppress(OSError):
            progress_channel.send((done, files))

    runner = _work(config, settings, assignment, greet, show_progress)
    # The controller closes the channel to stop the run, and so does its death.
    channel.setcallback(lambda _: runner.stop(), endmarker=None)


def _work(
    config: pytest.Config,
    settings: Settings,
    assignment: Assignment,
    greet: Callable[[Greeting], None],
    progress: Progress,
) -> CaseRunner:
    equipment = Equipment(settings, assignment.number, getattr(config, "workerinput", {}).get("workercount", 1))
    collector, runner = Collector(config, equipment, progress), CaseRunner(config, equipment, assignment.seconds_left)
    config.pluginmanager.register(collector, "opconform-collector")
    config.pluginmanager.register(Planner(collector, equipment, assignment.done, greet), "opconform-planner")
    config.pluginmanager.register(runner, "opconform-runner")
    return runner


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """One worker for each card."""
    settings = _settings(config)
    if not find_case_files(argument.path for argument in arguments_of(config)).prefixes:
        return None
    try:
        node = choose_node(settings)
        if node.install is None:
            return None
        with contextlib.closing(plain_cards(node.environment)) as cards:
            return cards.hello().cards
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(wrapper=True)
def pytest_report_teststatus(config: pytest.Config) -> Generator[None, Any, Any]:
    """`opconform run` shows a line of progress in place of thousands of dots."""
    category, letter, word = yield
    if config.option.only_cases and config.option.verbose <= 0:
        letter = ""
        # With no word either, pytest only counts the report. -rp and -rA print the word.
        if category == "passed" and config.option.reportchars == "N":
            word = ""
    return category, letter, word
