"""On a first run, several processes derive the shipped cases into the catalogue, and each reads the others' there."""

import contextlib
import gc
import os
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

from ...cases.catalogue import Catalogue
from ...cases.selection import Selection
from ...common.cores import usable_cores
from .child import Child

_MOST_HELPERS = 7
# For fewer, starting a helper would cost about as much as it saves.
_FEWEST_FILES = 40


def is_worth_sharing(files: Sequence[Path], tier: str, catalogue: Catalogue) -> bool:
    # The smoke tier is quick to derive.
    if tier == "smoke" or len(files) < _FEWEST_FILES:
        return False
    return catalogue.is_writable() and len(files) - catalogue.count(tier) >= _FEWEST_FILES


def derive_share(files: Sequence[Path], tier: str, catalogue: Catalogue) -> Iterator[int]:
    """Tells how many are done."""
    from ...cases.loader import load_cases

    for done, file in enumerate(files, 1):
        # Whoever collects the file meets the error again, and reports it.
        with contextlib.suppress(Exception):
            load_cases(file, Selection(tier, catalogue=catalogue))
        yield done


@contextlib.contextmanager
def deriving_ahead(files: Sequence[Path], tier: str, catalogue: Catalogue) -> Iterator[None]:
    """Helpers on the idle cores work from the last file backwards. Nothing waits for them, or depends on them."""
    count = min(usable_cores() - 1, _MOST_HELPERS)
    with contextlib.ExitStack() as helpers:
        for number in range(count):
            with contextlib.suppress(OSError):
                helper = Child(__name__, os.environ)
                helpers.callback(helper.kill)
                helper.connection.send((files[::-1][number::count], tier, catalogue))
        yield


def main(connection: Connection) -> None:
    gc.disable()
    for _ in derive_share(*connection.recv()):
        pass
