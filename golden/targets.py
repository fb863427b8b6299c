"""What is being tested: the product, its chip's constants, and the CANN release."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..common.names import PRODUCTS

Release = tuple[int, int]

RELEASES: tuple[Release, ...] = ((8, 5), (9, 0), (9, 1))
# Stands for CANN's main branch, where some rules have already changed.
NEXT_RELEASE: Release = (9, 2)
SATURATING = ("910", "310P", "310B")

BLOCK_BYTES = 32
REPEAT_BYTES = 256


@dataclass(frozen=True)
class Chip:
    cores: int
    buffer_bytes: int  # the on-chip buffer of one core


# The first match wins. The bare name Ascend910B is a first-generation chip, not A2.
_SOCS = (
    (r"Ascend910(A|B|ProA|ProB|PremiumA)?", "910", Chip(32, 262_144)),
    (r"Ascend910B[12]C?", "A2", Chip(48, 196_608)),
    (r"Ascend910B\d.*", "A2", Chip(40, 196_608)),
    (r"Ascend910_93[89]\d", "A3", Chip(48, 196_608)),
    (r"Ascend910_93.*", "A3", Chip(40, 196_608)),
    (r"Ascend(950|910_95).*", "950", Chip(72, 253_952)),
    (r"Ascend310P.*", "310P", Chip(8, 262_144)),
    (r"Ascend310B.*", "310B", Chip(1, 253_952)),
    (r"Kirin(X90|9030)", "Kirin", Chip(1, 131_072)),
)
_SHORT_NAMES = {
    "Ascend910": "910",
    "Ascend910B": "A2",
    "Ascend910_93": "A3",
    "Ascend950": "950",
    "Ascend910_95": "950",
    "Ascend310P": "310P",
    "Ascend310B": "310B",
}
REFERENCE_CHIP = Chip(40, 196_608)
CHIPS = tuple(dict.fromkeys(chip for _, _, chip in _SOCS))


@dataclass(frozen=True)
class Target:
    product: str = "A2"
    release: Release = RELEASES[-1]
    chip: Chip = REFERENCE_CHIP
    cann: str | None = None
    saturates: bool = False
    product_known: bool = True
    release_known: bool = True
    has_cann: bool = False  # without one, the defaults above stand in for a product and a release

    @cached_property
    def candidates(self) -> tuple[tuple[str, Release], ...]:
        """Each product and release whose contract may be the true one, the nearest first."""
        products = (self.product,) if self.product_known else (self.product, *PRODUCTS)
        releases = (self.release,) if self.release_known else (self.release, *RELEASES, NEXT_RELEASE)
        return tuple(dict.fromkeys((product, release) for product in products for release in releases))


def as_products(products: Sequence[str]) -> Sequence[str]:
    """A tuple, which can be hashed. ("A2") lacks its comma, and still means that product."""
    if isinstance(products, str):
        return (products,)
    return tuple(products) if isinstance(products, list | set | frozenset) else products


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Where a statement holds: on these products, and from one release to another, both included."""

    on: Sequence[str] = PRODUCTS
    since: Release = (0, 0)
    until: Release = (999, 0)

    def __post_init__(self) -> None:
        object.__setattr__(self, "on", as_products(self.on))

    def covers(self, product: str, release: Release) -> bool:
        return product in self.on and self.since <= release <= self.until

    @cached_property
    def is_everywhere(self) -> bool:
        return set(self.on) == set(PRODUCTS) and self.since <= RELEASES[0] and self.until >= NEXT_RELEASE


def identify(soc: str | None, cann: str | None, saturates: bool | None, platform: dict[str, str]) -> Target:
    """`platform` holds the settings of the install's own file for this SoC, which outrank our table."""
    product, chip = next(((p, c) for pattern, p, c in _SOCS if re.fullmatch(pattern, soc or "")), (None, None))
    product = _SHORT_NAMES.get(platform.get("Short_SoC_version", ""), product)
    chip = chip or REFERENCE_CHIP
    # From A2 on each AI Core has two vector cores. The 310P's are extra ones, fewer than the AI Cores that kernels use.
    cores = max(_positive(platform, "vector_core_cnt"), _positive(platform, "ai_core_cnt")) or chip.cores
    chip = Chip(cores, _positive(platform, "ub_size") or chip.buffer_bytes)

    found = re.match(r"\D*(\d+)\.(\d+)", cann or "")
    stated = (int(found[1]), int(found[2])) if found else RELEASES[-1]
    release = max((known for known in (*RELEASES, NEXT_RELEASE) if known <= stated), default=RELEASES[0])
    # A pre-release lies somewhere between two releases.
    is_final = bool(found) and not re.search(r"alpha|beta|pre|dev|\.T\d", cann or "", re.IGNORECASE)
    return Target(
        product=product or "A2",
        release=release,
        chip=chip,
        cann=cann,
        saturates=product in SATURATING or bool(saturates),
        product_known=product is not None,
        release_known=is_final and stated in RELEASES,
        has_cann=True,
    )


def product_of_short_name(name: str) -> str | None:
    """Of a name such as Ascend910B, which stands for a series of chips."""
    return next((product for short, product in _SHORT_NAMES.items() if short.lower() == name.lower()), None)


def short_name_of(product: str) -> str:
    return next((short for short, known in _SHORT_NAMES.items() if known == product), product)


def _positive(platform: dict[str, str], key: str) -> int:
    return int(platform[key]) if platform.get(key, "").isdecimal() else 0


def release_text(release: Release) -> str:
    return f"{release[0]}.{release[1]}"
