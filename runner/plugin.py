"""The pytest plugin. A conftest.py switches it on with `pytest_plugins = ["opconform.runner.plugin"]`.

PYTEST_DONT_REWRITE
"""

import argparse
import os
from collections.abc import Generator
from typing import Any

import msgspec
import pytest

from ..cases.discovery import json_files
from .cards import Cards
from .collector import Collector, named_paths
from .device.main import die_with_parent
from .device.protocol import NodeError, Setup
from .messages import WORKER_KEY, Greeting
from .node import choose_node
from .options import Settings, add_options
from .recorder import Recorder


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("opconform")
    add_options(group.addoption)
    group.addoption("--only-cases", action="store_true", help=argparse.SUPPRESS)


def pytest_configure(config: pytest.Config) -> None:
    settings, only_cases = Settings.from_options(config.option, config.rootpath), config.option.only_cases
    from_controller = getattr(config, "workerinput", {}).get(WORKER_KEY)
    if from_controller is None:
        recorder = Recorder(config, settings, only_cases)
        config.pluginmanager.register(recorder, "opconform-recorder")
        collector = Collector(config, settings, recorder.done.copy(), recorder.greet, only_cases)
    else:
        if from_controller["parent"] == os.getppid():
            die_with_parent(os.getppid())

        def greet(greeting: Greeting) -> None:
            from_controller["channel"].send(msgspec.json.encode(greeting))

        collector = Collector(config, settings, set(from_controller["done"]), greet, only_cases)
    config.pluginmanager.register(collector, "opconform-collector")


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """One worker for each card."""
    if not json_files(named_paths(config)):
        return None
    settings = Settings.from_options(config.option, config.rootpath)
    try:
        node = choose_node(settings)
        if node.install is None:
            return None
        cards = Cards(Setup("aclnn", 0), node.environment)
        try:
            return cards.hello().cards
        finally:
            cards.close()
    except NodeError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(wrapper=True)
def pytest_report_teststatus(config: pytest.Config) -> Generator[None, Any, Any]:
    """`opconform run` shows a line of progress in place of thousands of dots."""
    category, letter, word = yield
    if config.option.only_cases and config.option.verbose <= 0:
        letter = ""
    return category, letter, word
