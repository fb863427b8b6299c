"""Keeps a file in the working folder, such as random.py or select.py, from standing in for a module of Python's.

`python -m` and `python -c` put that folder first on the path. So does the empty entry that CANN's set_env.sh leaves in
PYTHONPATH. This module runs before any of that is mended, so it imports only what Python has loaded already.
"""

import os
import sys


def put_last_on_path() -> None:
    here = os.path.realpath(os.curdir)
    sys.path.sort(key=lambda entry: os.path.realpath(entry) == here)


def without_empty_entries(search_path: str) -> str:
    return os.pathsep.join(filter(None, search_path.split(os.pathsep)))
