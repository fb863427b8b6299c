"""What a process needs in order to load and run cases. Each part is set up when it is first needed."""

from functools import cached_property
from typing import TYPE_CHECKING

from ..node.card import Cards, cards_for
from ..node.choose import Node, choose_node
from ..options import Settings

# These bring torch, which is loaded only once there is a case file.
if TYPE_CHECKING:
    from ..pipeline.worker import Worker
    from ..project import Project


class Equipment:
    """Raises UsageError. `number` counts among the workers that see the same cards."""

    def __init__(self, settings: Settings, number: int, workers: int) -> None:
        self.settings, self.number, self.workers = settings, number, workers
        self.worker: Worker | None = None
        self._cards: Cards | None = None
        self._project: Project | None = None

    @cached_property
    def _node(self) -> Node:
        return choose_node(self.settings)

    def start_cards(self) -> Cards:
        if self._cards is None:
            self._cards = cards_for(self.settings, self._node, self.number)
            if self.settings.backend_info.launches:
                self._cards.start()
        return self._cards

    def load_project(self) -> "Project":
        from ..project import load_project

        if self._project is None:
            self._project = load_project(self.settings)
        return self._project

    def start_worker(self) -> "Worker":
        from ..pipeline.worker import Worker

        self.worker = Worker(self.settings, self._node, self.load_project(), self.start_cards(), self.workers)
        return self.worker

    def close(self) -> None:
        if self.worker is not None:
            self.worker.close()
        if self._cards is not None:
            self._cards.close()
