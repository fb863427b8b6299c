"""A worker's card, and the device process on it. A card that does not work is left out."""

from collections.abc import Mapping

from .device.arena import Arena
from .device.protocol import CardError, Hello, NodeError, Setup
from .device_process import DeviceProcess
from .node import Node
from .options import Settings


class Cards:
    """Cards are numbered as CANN numbers them: within ASCEND_RT_VISIBLE_DEVICES."""

    def __init__(self, setup: Setup, environment: Mapping[str, str]) -> None:
        self.arena = Arena()
        self.count = 0
        self.card = setup.card
        self.left_out: dict[int, str] = {}
        self._setup, self._environment = setup, environment
        self._process: DeviceProcess | None = None

    def start(self) -> DeviceProcess:
        """Without waiting, so that CANN loads while the caller does something else."""
        if self._process is None or not self._process.alive:
            self._process = DeviceProcess(self._setup._replace(card=self.card), self._environment, self.arena)
        return self._process

    def process(self) -> DeviceProcess:
        """One that is ready. Raises NodeError."""
        while True:
            process = self.start()
            try:
                self._count(process.hello().cards)
                return process
            except CardError as error:
                self._count(process.cards or self.count or 1)
                self.leave_out(str(error))

    def _count(self, cards: int) -> None:
        self.count = cards
        self.card %= cards

    def hello(self) -> Hello:
        return self.process().hello()

    def usable(self) -> list[int]:
        """The current card, then those after it."""
        cards = ((self.card + step) % self.count for step in range(self.count))
        return [card for card in cards if card not in self.left_out]

    def leave_out(self, why: str) -> None:
        self.left_out[self.card] = why
        if not self.usable():
            causes = "\n".join(f"card {card}: {cause}" for card, cause in sorted(self.left_out.items()))
            raise NodeError(f"no card passes a trivial check. `opconform doctor` tells more.\n{causes}")
        self.move_to(self.usable()[0])

    def move_to(self, card: int) -> None:
        """The next case gets a fresh process on this card."""
        self.stop()
        self.card = card

    def stop(self) -> None:
        if self._process is not None:
            self._process.stop()

    def close(self) -> None:
        self.stop()
        self.arena.close()


def cards_for(settings: Settings, node: Node, worker: int = 0) -> Cards:
    return Cards(
        Setup(settings.backend, worker, settings.device, str(settings.root), settings.plugin), node.environment
    )
