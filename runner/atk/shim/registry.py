"""A table that executors enter their classes in."""

from collections.abc import Callable
from typing import Any


class Registry(dict[str, Any]):
    def register(self, name: Any) -> Callable[[Any], Any]:
        def enter(registered: Any) -> Any:
            self[name] = registered
            return registered

        return enter
