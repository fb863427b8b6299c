"""The names of random cases, such as random/seed7-12/float16/3x129/last."""

import re
from typing import NamedTuple

_NAME = r"random/(?:(\w+)/)?seed(\d{1,18})-(\d{1,18})/([^/]+/[^/]+/.+)"
_AS_NAME, _IN_ID = re.compile(_NAME, re.ASCII), re.compile(rf"(?:^|/){_NAME}", re.ASCII)


class RandomName(NamedTuple):
    op: str | None  # left out where the file is named after the operator
    seed: int
    number: int
    choices: str

    def __str__(self) -> str:
        return "/".join(filter(None, ["random", self.op, f"seed{self.seed}-{self.number}", self.choices]))


def random_name(name: str) -> RandomName | None:
    """Of a case's name within its file. None for a fixed case."""
    found = _AS_NAME.fullmatch(name)
    return RandomName(found[1], int(found[2]), int(found[3]), found[4]) if found else None


def is_random(case_id: str) -> bool:
    return "random/" in case_id and _IN_ID.search(case_id) is not None
