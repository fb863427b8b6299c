"""The mask of a dropout: a bit for each element, lowest bit first, which is set where the element is kept."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from ...golden.dtypes import DType
from ..contract.call import Call
from ..contract.chance import Tally
from ..contract.operator import Property, Random
from ..contract.statement import Contract

_BLOCK_BITS = 128
_RUN_BITS = 512
_MOST_STRETCHES = 64
# No page says how finely the generator resolves a probability.
_FINEST_STEP = 2.0**-10


def mask_bytes(count: int) -> int:
    """The size of the mask of `count` elements, which is padded to whole blocks."""
    return -(-count // _BLOCK_BITS) * _BLOCK_BITS // 8


def mask_bits(mask: torch.Tensor, count: int) -> torch.Tensor:
    """For each of the first `count` elements, whether it is kept."""
    return torch.from_numpy(np.unpackbits(mask.reshape(-1).numpy(), count=count, bitorder="little").view(bool))


def dropout_mask(
    output: str, count: Callable[[Call], int], prob: Callable[[Call], float], dtype: Callable[[Call], DType]
) -> Contract:
    """`output`, the last one, is drawn from `seed` and `offset`. It drops each of `count` elements with the chance
    `prob`, which may be rounded to `dtype`. Where that is 0 or 1, the golden decides."""

    def is_drawn(c: Call) -> bool:
        return 0 < prob(c) < 1

    def chances(c: Call) -> tuple[float, float]:
        """The least and the most that a bit may have of being set."""
        step = max(dtype(c).epsilon, _FINEST_STEP)
        return max(1 - prob(c) - step, 0), min(1 - prob(c) + step, 1)

    def ask(tally: Callable[..., Tally], c: Call, *tensors: Any) -> Tally:
        return tally(mask_bits(tensors[-1], count(c)).numpy(), *chances(c))

    def entropy(c: Call, *inputs: Any) -> float:
        least, most = chances(c)
        return -count(c) * math.log2(max(most, 1 - least))

    tallies = {
        "the rate": _overall,
        "the rate in each place of a block": _by_place,
        "the rate in each stretch": _by_stretch,
        "bits are independent": _agreements,
        "no run is repeated": _repeats,
    }
    properties = [Property(name, output, tally=partial(ask, tally), when=is_drawn) for name, tally in tallies.items()]
    return {"properties": properties, "random": Random(("seed", "offset"), entropy)}


def _overall(bits: Any, least: float, most: float) -> Tally:
    return Tally("bits are set", np.count_nonzero(bits), len(bits), least, most)


def _whole_rows(bits: Any, width: int) -> Any:
    return bits[: len(bits) // width * width].reshape(-1, width)


def _by_place(bits: Any, least: float, most: float) -> Tally:
    blocks = _whole_rows(bits, _BLOCK_BITS)
    return Tally("bits are set", np.count_nonzero(blocks, axis=0), len(blocks), least, most)


def _by_stretch(bits: Any, least: float, most: float) -> Tally:
    stretches = np.array_split(bits, min(len(bits) // _RUN_BITS + 1, _MOST_STRETCHES))
    return Tally("bits are set", list(map(np.count_nonzero, stretches)), list(map(len, stretches)), least, most)


def _chances_to_agree(least: float, most: float) -> tuple[float, float]:
    """Of two bits that have the same chance. It is lowest for a fair one."""
    fairest = min(max(0.5, least), most)
    lowest, *ends = (chance**2 + (1 - chance) ** 2 for chance in (fairest, least, most))
    return lowest, max(ends)


def _agreements(bits: Any, least: float, most: float) -> Tally:
    """The count n is of the pairs that lie 2^n apart. No bit is in two of its pairs."""
    pairs = [_whole_rows(bits, 2 << power).reshape(-1, 2, 1 << power) for power in range(len(bits).bit_length() - 1)]
    agreeing = [np.count_nonzero(own[:, 0] == own[:, 1]) for own in pairs]
    return Tally("pairs of bits are equal", agreeing, [own.size // 2 for own in pairs], *_chances_to_agree(least, most))


def _repeats(bits: Any, least: float, most: float) -> Tally:
    """As when several cores draw the same numbers. The whole mask is one trial."""
    runs = np.packbits(_whole_rows(bits, _RUN_BITS), axis=1).view(f"V{_RUN_BITS // 8}")
    chance = math.comb(len(runs), 2) * _chances_to_agree(least, most)[1] ** _RUN_BITS
    has_repeat = len(np.unique(runs)) < len(runs)
    return Tally(f"masks have a run of {_RUN_BITS} bits twice", has_repeat, 1, 0, min(chance, 1))
