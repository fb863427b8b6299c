from functools import cache

import pytest

from opconform.cases.discovery import SHIPPED
from opconform.cases.loader import load_cases
from opconform.cases.selection import Selection
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker


@pytest.fixture(scope="package")
def shipped_cases():
    """Those of one operator, by their ids."""

    @cache
    def load(op, tier="smoke"):
        return {f"{op}/{case.name}": case for case in load_cases(SHIPPED / f"{op}.json", Selection(tier))}

    return load


@pytest.fixture(scope="package")
def simulated(tmp_path_factory):
    """Opens a worker on the simulator, for as many cases as a test likes."""
    return lambda **options: open_worker(
        Settings(tmp_path_factory.mktemp("root"), simulate=True, no_cache=True, **options)
    )
