"""Draws that are the same everywhere: a hash of a counter, and whole numbers only."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import xxhash

T = TypeVar("T")


class Chance:
    def __init__(self, key: str) -> None:
        self._key, self._draws = key.encode(), 0

    def between(self, low: int, high: int) -> int:
        """Both ends are included."""
        self._draws += 1
        return low + xxhash.xxh3_128_intdigest(self._key, self._draws) % (high - low + 1)

    def percent(self, share: int) -> bool:
        return self.between(0, 99) < share

    def one_of(self, options: Sequence[T]) -> T:
        return options[self.between(0, len(options) - 1)]

    def weighted(self, weights: Mapping[T, int]) -> T:
        left = self.between(1, sum(weights.values()))
        for option, weight in weights.items():
            left -= weight
            if left <= 0:
                return option
        raise AssertionError("the weights are used up")

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return sorted(items, key=lambda _: self.between(0, 2**32))

    def log_uniform(self, low: int, high: int) -> int:
        """Each doubling is as likely as any other."""
        bits = self.between(low.bit_length(), high.bit_length())
        return self.between(max(low, (1 << bits) >> 1), min(high, (1 << bits) - 1))
