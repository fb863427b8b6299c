"""Puts a set of wrong elements into words. It claims only what it has verified on every one of them."""

from .evidence import Evidence
from .summary import diagnose

__all__ = ["Evidence", "diagnose"]
