"""In place of a golden, for a call whose right values nobody knows. `diff` holds them against another install's."""

from collections.abc import Collection, Mapping

import numpy as np
import xxhash

from ...executors.contract.call import Slot
from ...golden.layout import Shape
from ...golden.targets import Target
from ...golden.tolerance import Tolerance
from ...reports.results import Finding
from ..staging import Staged
from .golden import Output, Pieces
from .launches import Launches
from .survey import Survey


class NoGolden:
    has_values = False
    properties = None

    def __init__(self, why: str, staged: Staged, target: Target) -> None:
        self.survey = Survey(staged, target)
        self.shapes: Mapping[Slot, Shape] = {}
        self.tolerances: Mapping[Slot, Tolerance | None] = {}
        self.shortfalls = [Finding("no_golden", f"its values were not judged: {why}")]

    def prepare(self) -> None:
        pass

    def digest(self) -> None:
        return None

    def extent(self, slot: Slot) -> None:
        return None

    def digest_outputs(self, launches: Mapping[Slot, Launches]) -> str:
        digest = xxhash.xxh3_128()
        for one in launches.values():
            digest.update(one.first.view(np.uint8).data)
        return digest.hexdigest()

    def outputs(self, launches: Mapping[Slot, Launches]) -> list[Output]:
        return []

    def is_met_exactly(self) -> bool:
        return False

    def pieces(self) -> Pieces:
        return ()

    def more_precise(self, slots: Collection[Slot]) -> None:
        return None
