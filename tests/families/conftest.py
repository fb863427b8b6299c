import pytest

from opconform.executors.contract import registry


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """What a test defines is forgotten after it."""
    monkeypatch.setattr(registry, "_entries", registry.entries())
