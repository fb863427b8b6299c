"""opconform: reference and conformance tests for Ascend NPU operators."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .reports.frames import load_run, load_runs

__all__ = ["load_run", "load_runs"]


def __getattr__(name: str) -> Any:
    """pandas is loaded only for those who ask, since every device process imports this package."""
    if name not in __all__:
        raise AttributeError(f"module 'opconform' has no attribute '{name}'")
    from .reports import frames

    return getattr(frames, name)
