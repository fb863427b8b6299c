"""The kinds of case file."""

from pathlib import Path

from .atk.source import AtkSource
from .native.source import NativeSource
from .other_tools import OtherToolsSource
from .source import Source
from .ttk.source import TtkSource
from .ttk.workbook import TtkWorkbookSource

# The first to claim a file reads it. Add at the end: where two files would give the same ids, the earlier kind's stay.
SOURCES: list[Source] = [OtherToolsSource(), AtkSource(), NativeSource(), TtkSource(), TtkWorkbookSource()]


def sources_for(path: Path) -> list[Source]:
    """Those that may claim a file of this name."""
    return [source for source in SOURCES if path.suffix.lower() in source.endings]
