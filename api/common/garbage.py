"""Keeps Python's garbage collector from going through what lasts."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_garbage_collection(for_good: bool = False) -> Iterator[None]:
    """Imports, cases and results are millions of objects that stay, which it would visit again and again.

    With `for_good`, it leaves alone afterwards too whatever exists at the end.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if for_good:
            gc.freeze()
        if was_enabled:
            gc.enable()
