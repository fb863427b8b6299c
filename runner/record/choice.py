"""Which of an operator's calls become cases, where there are more than the limit."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from .calls import RecordedCall

Item = TypeVar("Item")


class Candidate(NamedTuple):
    call: RecordedCall
    key: int  # in the spool
    launches: int
    is_last: bool = False


def by_merit(candidates: Sequence[Candidate]) -> list[Candidate]:
    """However many are taken from the front, they are varied: the kinds of call take turns, each from its smallest and
    its largest inwards. Every other place goes to the most launched call, while there is one that stands out."""
    kinds = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: (candidate.call.elements, candidate.call.id)):
        kinds[_kind(candidate.call)].append(candidate)
    varied = _in_turn([list(_spread(members)) for members in kinds.values()])
    most_launched = sorted(candidates, key=lambda candidate: (-candidate.launches, candidate.call.id))
    usual = most_launched[len(most_launched) // 2].launches if candidates else 0
    frequent = [candidate for candidate in most_launched if candidate.launches > usual]
    last = [candidate for candidate in candidates if candidate.is_last]
    return list({candidate.call.id: candidate for candidate in [*last, *_in_turn([frequent, varied])]}.values())


def _kind(call: RecordedCall) -> Hashable:
    """What calls have in common if they differ only in sizes and amounts."""
    tensors = [
        (operand.dtype, operand.format, len(operand.shape), operand.layout.is_row_major(operand.shape), operand.leader)
        for operand in call.operands
    ]
    switches = [value for value in call.args.values() if value is None or isinstance(value, bool | str)]
    return (*tensors, *switches)


def _in_turn(queues: list[list[Item]]) -> list[Item]:
    return [item for turn in itertools.zip_longest(*queues) for item in turn if item is not None]


def _spread(members: list[Item]) -> Iterator[Item]:
    """Both ends, then the middle, then the quarters, and so on."""
    last = len(members) - 1
    places = [last, 0]
    for level in range(1, math.ceil(math.log2(len(members))) + 2):
        places += [last * step // 2**level for step in range(1, 2**level, 2)]
    return (members[place] for place in dict.fromkeys(places))
