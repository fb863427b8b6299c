"""What the kinds of case file that are JSON share: telling them from the other JSON in a folder."""

import itertools
import re
import unicodedata
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from .errors import CaseFileError
from .json_text import parse
from .source import Candidate, Source

_ANY_KEY = re.compile(r"""["'”]\s*[:：]|[{,]\s*\w+\s*:""")
# A log or a note may quote a case file, but does not begin as one.
_COMMENT = r"(//|#|```).*\n|/\*([^*]|\*(?!/))*\*/"
_OPENS_AS_DATA = re.compile(rf"([\s-]|{_COMMENT})*(\{{|\[\s*[\[{{/#]|(format|op)\s*:)")
_OBJECTS_LOOKED_AT = 100


class JsonSource(Source):
    endings = (".json", ".jsonc")

    @abstractmethod
    def recognises(self, document: Any, file: Candidate) -> bool:
        """Generously, so that a file with a mistake is reported and not passed over."""

    @abstractmethod
    def has_signs(self, text: str) -> bool:
        """The same, for text that cannot be parsed."""

    def claims(self, file: Candidate) -> bool:
        text = file.text
        try:
            document = file.parsed(parse)
        except CaseFileError:
            # With no key at all, nothing shows that it is some other tool's.
            return file.named or self.has_signs(text) or not _ANY_KEY.search(text)
        if isinstance(document, str):
            # A script has encoded it twice.
            return self.has_signs(document)
        return self.recognises(document, file)

    def resembles(self, opening: str) -> bool:
        return bool(_OPENS_AS_DATA.match(opening)) and self.has_signs(opening)


def objects_in(document: Any) -> Iterator[dict[str, Any]]:
    """The outermost objects, outer ones first, each with its keys as `plain_keys` gives them."""
    return map(plain_keys, itertools.islice(_breadth_first(document), _OBJECTS_LOOKED_AT))


def plain_keys(written: dict[str, Any]) -> dict[str, Any]:
    """Without capitals, full-width letters or spaces around them."""
    return dict(zip(map(_plain, written), written.values(), strict=True))


@lru_cache(maxsize=4096)
def _plain(key: str) -> str:
    return unicodedata.normalize("NFKC", key).strip().lower()


def _breadth_first(document: Any) -> Iterator[dict[str, Any]]:
    waiting = deque([document])
    while waiting:
        value = waiting.popleft()
        if isinstance(value, dict):
            yield value
            waiting.extend(value.values())
        elif isinstance(value, list):
            waiting.extend(value)
