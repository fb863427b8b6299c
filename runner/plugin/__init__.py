"""The pytest plugin. A conftest.py switches it on with `pytest_plugins = ["opconform.runner.plugin"]`.

PYTEST_DONT_REWRITE
"""

import argparse
import contextlib
import dataclasses
import math
import os
import time
from collections.abc import Generator
from typing import Any

import msgspec
import pytest

from ...cases.discovery import SHIPPED, is_json, json_files
from ..device.main import die_with_parent
from ..device.protocol import NodeError, Setup
from ..node.card import Cards
from ..node.choose import choose_node
from ..options import NO_BACKEND, Settings, add_options, find_root
from .collector import Collector, named_paths
from .messages import WORKER_KEY, Assignment, encoded
from .recorder import Recorder


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("opconform")
    add_options(group.addoption)
    group.addoption("--only-cases", action="store_true", help=argparse.SUPPRESS)


def _settings(config: pytest.Config) -> Settings:
    root = config.rootpath
    if config.option.only_cases:
        # Each host finds the shipped cases where it has them.
        config.args = config.option.file_or_dir or [str(SHIPPED)]
        root = find_root(named_paths(config) if config.option.file_or_dir else ())
    settings = Settings.from_options(config.option, root)
    if config.option.collectonly:
        return dataclasses.replace(settings, backend=NO_BACKEND, device=None, resume=False)
    return settings


def pytest_configure(config: pytest.Config) -> None:
    settings = _settings(config)
    is_worker = WORKER_KEY in getattr(config, "workerinput", {})
    collector = _serve_controller(config, settings) if is_worker else _control(config, settings)
    config.pluginmanager.register(collector, "opconform-collector")


def _control(config: pytest.Config, settings: Settings) -> Collector:
    for path in named_paths(config) if config.option.only_cases else ():
        if not os.path.exists(path):  # noqa: PTH110  (never raises)
            raise pytest.UsageError(f"{path}: there is no such file or folder")
        if not path.is_dir() and not is_json(path):
            raise pytest.UsageError(f"{path}: a case file's name must end in .json, and not begin with a dot")
    recorder, seconds = Recorder(config, settings), settings.max_duration or math.inf
    config.pluginmanager.register(recorder, "opconform-recorder")
    if config.getoption("tx", None) and not config.option.collectonly:
        from .xdist_controller import Distribution

        # Without a mode, xdist would pass over --tx in silence, and test this host instead.
        config.option.dist = "load" if config.option.dist == "no" else config.option.dist
        config.pluginmanager.register(Distribution(config, recorder, time.monotonic() + seconds))
    return Collector(config, settings, Assignment(0, list(recorder.done), seconds), recorder.greet)


def _serve_controller(config: pytest.Config, settings: Settings) -> Collector:
    channel, written = config.workerinput[WORKER_KEY]  # type: ignore[attr-defined]
    assignment = msgspec.msgpack.decode(written, type=Assignment)
    if assignment.parent == os.getppid():
        die_with_parent(os.getppid())

    def greet(greeting: object) -> None:
        with contextlib.suppress(OSError):
            channel.send(encoded(greeting))

    collector = Collector(config, settings, assignment, greet)
    # The controller closes the channel to stop the run, and so does its death.
    channel.setcallback(lambda _: collector.stop(), endmarker=None)
    return collector


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """One worker for each card."""
    settings = _settings(config)
    if not json_files(named_paths(config)):
        return None
    try:
        node = choose_node(settings)
        if node.install is None:
            return None
        with contextlib.closing(Cards(Setup("aclnn", 0), node.environment)) as cards:
            return cards.hello().cards
    except NodeError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(wrapper=True)
def pytest_report_teststatus(config: pytest.Config) -> Generator[None, Any, Any]:
    """`opconform run` shows a line of progress in place of thousands of dots."""
    category, letter, word = yield
    if config.option.only_cases and config.option.verbose <= 0:
        letter = ""
    return category, letter, word
