"""The chips and releases that the simulator plays."""

from __future__ import annotations

import re
from typing import NamedTuple

from .errors import SimulatorError, unknown

BLOCK = 32
REPEAT = 256


class Chip(NamedTuple):
    name: str
    product: str
    short_name: str
    architecture: int
    buffer_bytes: int
    ai_cores: int
    vector_cores: int

    @property
    def cores(self) -> int:
        """How many cores share a vector kernel. The 310P runs it on its AI Cores, and not on its fewer extra ones."""
        return max(self.vector_cores, self.ai_cores)

    @property
    def only_saturates(self) -> bool:
        return self.product in ("910", "310P", "310B")

    @property
    def padding(self) -> int:
        """Bytes that aclrtMalloc adds behind an allocation."""
        return 0 if self.product == "950" else 32


_FAMILIES = [
    ("Ascend910", "A B ProA ProB PremiumA", "910", "Ascend910", 1001, 262144, 32, 0),
    ("Ascend910B", "1 2 2C", "A2", "Ascend910B", 2201, 196608, 24, 48),
    ("Ascend910B", "3 4 4-1", "A2", "Ascend910B", 2201, 196608, 20, 40),
    ("Ascend910_93", "81 82 91 92", "A3", "Ascend910_93", 2201, 196608, 24, 48),
    ("Ascend910_93", "62 63 72", "A3", "Ascend910_93", 2201, 196608, 20, 40),
    ("Ascend950", "PR_9579 DT_9571", "950", "Ascend950", 3510, 253952, 28, 56),
    ("Ascend950", "PR_9589 DT_9581", "950", "Ascend950", 3510, 253952, 32, 64),
    ("Ascend950", "PR_9599 DT_9591", "950", "Ascend950", 3510, 253952, 36, 72),
    ("Ascend310P", "1", "310P", "Ascend310P", 2002, 262144, 10, 8),
    ("Ascend310P", "3 5 7", "310P", "Ascend310P", 2002, 262144, 8, 7),
    ("Ascend310B", "1 2 3 4", "310B", "Ascend310B", 3002, 253952, 1, 1),
    ("Kirin", "X90", "Kirin", "KirinX90", 3003, 131072, 1, 1),
    ("Kirin", "9030", "Kirin", "Kirin9030", 3113, 131072, 1, 1),
]
CHIPS = {
    stem + ending: Chip(stem + ending, product, short_name, architecture, buffer_bytes, ai_cores, vector_cores)
    for stem, endings, product, short_name, architecture, buffer_bytes, ai_cores, vector_cores in _FAMILIES
    for ending in endings.split()
}
PRODUCTS = {
    "A2": "Ascend910B3",
    "A3": "Ascend910_9391",
    "950": "Ascend950PR_9599",
    "910": "Ascend910A",
    "310P": "Ascend310P3",
    "310B": "Ascend310B1",
    "Kirin": "KirinX90",
}


def find_chip(soc: str) -> Chip:
    """The chip with this SoC name, or the usual one of this product, in any letter case."""
    names = {name: name for name in CHIPS} | PRODUCTS
    for spelling, name in names.items():
        if soc.strip().lower() == spelling.lower():
            return CHIPS[name]
    if re.fullmatch(r"Ascend950(PR|DT)_\w{1,16}", soc, re.ASCII):  # this family has dozens of bins
        return CHIPS[PRODUCTS["950"]]._replace(name=soc)
    raise unknown("SoC", soc, names, f"Give a SoC name such as Ascend910B3, or a product: {', '.join(PRODUCTS)}.")


def full_version(cann: str) -> str:
    match = re.fullmatch(r"[vV]?(\d{1,3}\.\d{1,3})([.-][\w.-]{1,40})?", cann.strip(), re.ASCII)
    if not match:
        raise SimulatorError(f"{cann!r} is not a CANN version. Give one such as 8.5, 9.0 or 9.1.0.")
    return match[1] + (match[2] or ".0")


def release_of(version: str) -> tuple[int, int]:
    """The release whose behaviour a version has. Rules ask for `>=`, so older ones than 8.5 behave as it."""
    major, minor = re.findall(r"\d+", version)[:2]
    return max((int(major), int(minor)), (8, 5))
