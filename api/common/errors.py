"""Errors that reach the user as a message, and never as a traceback."""

import traceback


class UsageError(Exception):
    """Bad usage, bad input or a broken node. A command prints the message, and exits with 4."""


def unexpected(error: Exception) -> str:
    """In place of a traceback."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error}\nraised in {frame.filename}, line {frame.lineno}"
