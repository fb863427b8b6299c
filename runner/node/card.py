"""A worker's card, and the device process on it. A card that does not work is left out."""

import contextlib
import time
from collections.abc import Mapping

from ...common.backends import ACLNN, BACKENDS
from ..device.arena import Arena
from ..device.protocol import CardError, Hello, NodeError, Setup
from ..options import Settings
from .cann_logs import CannLogs
from .choose import Node
from .device_process import DeviceProcess
from .health import TIMEOUT, Checkup, check_card
from .stock_torch import StockTorch, TorchProcess

# A card may be busy for a moment with what a killed process left behind.
_SETTLE_SECONDS = 1.0


class Cards:
    """Cards are numbered as CANN numbers them: within ASCEND_RT_VISIBLE_DEVICES."""

    def __init__(self, setup: Setup, environment: Mapping[str, str], takes_logs: bool = False) -> None:
        self.arenas = (Arena(), Arena(number=1))  # one call is staged while another is judged
        self.arena = self.arenas[0]  # for every call that has no other beside it
        self.logs = CannLogs()
        self.count = 0
        self.card = setup.card
        self.left_out: dict[int, str] = {}
        self._setup, self._backend = setup, BACKENDS[setup.backend]
        self._environment = self.logs.redirect(environment) if takes_logs else environment
        self._process: DeviceProcess | None = None
        self._stock = StockTorch(setup.backend, environment)
        self._ready: DeviceProcess | None = None
        self._first: Hello | None = None

    def start(self) -> DeviceProcess:
        """Without waiting, so that CANN loads while the caller does something else."""
        if self._process is None or not self._process.alive:
            self._process = self._new_process(self.card)
        return self._process

    def _new_process(self, card: int) -> DeviceProcess:
        setup = self._setup._replace(card=card)
        if self._backend.takes_device:
            return TorchProcess(setup, self._environment, self.arenas, self._stock)
        return DeviceProcess(setup, self._environment, self.arenas)

    def process(self) -> DeviceProcess:
        """One that is ready. Raises NodeError."""
        while self.start() is not self._ready:
            if self._try_to_start() is None:
                break
            time.sleep(_SETTLE_SECONDS)
            if (trouble := self._try_to_start()) is not None:
                self._count(self.count or self._count_on_neighbour())
                self.leave_out(trouble)
        return self.start()

    def _try_to_start(self) -> str | None:
        """What is wrong with the card, if anything is."""
        process = self.start()
        try:
            self._accept(process.hello())
        except CardError as error:
            self._count(process.cards or self.count)
            return str(error)
        self._ready = process
        return None

    def _accept(self, hello: Hello) -> None:
        self._count(hello.cards)
        first = self._first = self._first or hello
        if (first.cann, first.versions) != (hello.cann, hello.versions):
            self.stop()
            raise NodeError(f"the install changed during the run: CANN was {first.cann}, and is now {hello.cann}.")

    def _count(self, cards: int) -> None:
        if cards:
            self.count = cards
            self.card %= cards

    def _count_on_neighbour(self) -> int:
        """A card that takes its process down at the start never says how many others there are."""
        process = self._new_process(self.card + 1)
        with contextlib.suppress(NodeError):
            process.hello()
        process.stop()
        return process.cards or 1

    def hello(self) -> Hello:
        return self.process().hello()

    @property
    def lost_process(self) -> bool:
        """Whether the last device process was ended by something other than its call."""
        return self._process is not None and self._process.lost

    def usable(self) -> list[int]:
        """The current card, then those after it."""
        cards = ((self.card + step) % self.count for step in range(self.count))
        return [card for card in cards if card not in self.left_out]

    def check(self, card: int, suspect: str | None = None, timeout: float = TIMEOUT) -> Checkup:
        """In a fresh process, and through aclnn whatever the back end. Raises NodeError."""
        # After a crash the process that the next case needs will do.
        is_vacant = self._process is None or not self._process.alive
        if is_vacant and card == self.card and self._backend is ACLNN:
            return self._check_own_card(suspect, timeout)
        with contextlib.closing(plain_cards(self._environment, card)) as cards:
            return cards._check_own_card(suspect, timeout)

    def _check_own_card(self, suspect: str | None, timeout: float) -> Checkup:
        try:
            return check_card(self.start, self.arena, suspect, timeout)
        except CardError as error:
            return Checkup("broken", str(error))

    def name(self, card: int) -> str:
        """With the number that npu-smi shows, where that is another."""
        visible = self._environment.get("ASCEND_RT_VISIBLE_DEVICES", "").split(",")
        physical = visible[card].strip() if card < len(visible) else ""
        return f"card {card}" if physical in ("", str(card)) else f"card {card} (device {physical})"

    def leave_out(self, why: str) -> None:
        self.left_out[self.card] = why
        if not self.usable():
            self.stop()
            causes = "\n".join(f"{self.name(card)}: {cause}" for card, cause in sorted(self.left_out.items()))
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
        self._stock.stop()
        for arena in self.arenas:
            arena.close()
        self.logs.close()


def setup_for(settings: Settings, card: int = 0) -> Setup:
    return Setup(settings.backend, card, settings.device, str(settings.root), settings.plugin)


def cards_for(settings: Settings, node: Node, worker: int = 0) -> Cards:
    return Cards(setup_for(settings, worker), node.environment, takes_logs=settings.backend_info.needs_cann)


def plain_cards(environment: Mapping[str, str], card: int = 0) -> Cards:
    """For counting and checking cards, which needs no torch."""
    return Cards(Setup(ACLNN.name, card), environment)
