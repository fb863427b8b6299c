"""What chance can explain in the output of a random operator. docs/random-operators.md derives the bound."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...golden.dtypes import Array
from .returned import GoldenError

# The most often that one test fails a correct operator.
FALSE_ALARM = 1e-13
# An output that is this many bits hard to guess is as seldom repeated by chance.
SURE_BITS = -math.log2(FALSE_ALARM)


@dataclass(frozen=True)
class Tally:
    """Of `trials` independent trials, `seen` had some outcome, whose mean chance lies between `least` and `most`.

    Each is a number or a tensor, and they broadcast to any number of counts. Only the trials of one count need be
    independent of each other.
    """

    what: str  # the trials that had the outcome, such as "bits are set"
    seen: Any
    trials: Any
    least: Any
    most: Any


def objection_to(tally: Any, role: str) -> str | None:
    """Words for the least likely count, if chance cannot explain it. `role` is what messages call its source."""
    seen, trials, least, most = _checked(tally, role)
    if not seen.size:
        return None
    share = seen / np.maximum(trials, 1)
    surprise = trials * _divergence(share, np.clip(share, least, most).clip(0, 1), trials > 0)
    worst = np.unravel_index(surprise.argmax(), surprise.shape)
    # Each count may err on either side.
    if surprise[worst] <= math.log(2 * seen.size / FALSE_ALARM):
        return None
    count = f"in count {[int(index) for index in worst]}, " if seen.size > 1 else ""
    low, high = (f"{trials[worst] * min(max(chance[worst], 0), 1):,.0f}" for chance in (least, most))
    due = low if low == high else f"{low} to {high}"
    return f"{count}{seen[worst]:,.0f} of {trials[worst]:,.0f} {tally.what}, and about {due} should be"


def _checked(tally: Any, role: str) -> list[Array]:
    if not isinstance(tally, Tally):
        raise GoldenError(role, f"returned {type(tally).__name__}, not a Tally")
    try:
        fields = [np.asarray(one, np.float64) for one in (tally.seen, tally.trials, tally.least, tally.most)]
        seen, trials, least, most = np.broadcast_arrays(*fields)
    except (TypeError, ValueError) as error:
        raise GoldenError(role, f"returned a Tally whose numbers do not go together: {error}") from None
    if not ((seen >= 0) & (seen <= trials)).all():
        raise GoldenError(role, "returned a Tally whose `seen` is not between 0 and `trials`")
    if not ((least <= most) & (least <= 1) & (most >= 0))[trials > 0].all():
        raise GoldenError(role, "returned a Tally with no chance between `least` and `most`")
    return [seen, trials, least, most]


def _divergence(share: Array, chance: Array, counts: Array) -> Array:
    """Kullback and Leibler's, between two coins. It is 0 where a count does not count."""
    with np.errstate(all="ignore"):
        heads = np.where(share > 0, share * (np.log(share) - np.log(chance)), 0)
        tails = np.where(share < 1, (1 - share) * (np.log1p(-share) - np.log1p(-chance)), 0)
        return np.where(counts, heads + tails, 0)
