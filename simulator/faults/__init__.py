"""Faults and legal quirks."""

from ..errors import unknown


class Fault:
    pass


def load():
    return {}


def select(names):
    raise unknown("fault", names[0], [], "")
