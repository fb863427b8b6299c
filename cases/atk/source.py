"""ATK's case files, as a source of cases."""

import re
from typing import TYPE_CHECKING, Any

from ..errors import CaseFileError
from ..json_source import JsonSource, objects_in
from ..json_text import parse
from ..selection import Selection
from ..source import Candidate
from .salvage import salvaged

if TYPE_CHECKING:
    from ..model import Case

_KEYS_OF_A_CASE = {"inputs", "aclnn_name", "api_type", "standard"}
# ATK's YAML designs have a bare aclnn_name too, and are no case files.
_SIGNS = re.compile(r"""\brange_values["'”]?\s*[:：]|\baclnn_name["'”]""", re.IGNORECASE)


class AtkSource(JsonSource):
    description = "ATK's lists of cases"
    recurring_names = re.compile(r"(\w+_)?(atk|all)_.*\.json$")

    def recognises(self, document: Any, file: Candidate) -> bool:
        if isinstance(document, list):
            return any(map(_has_a_case, document)) or _is_empty_suite(document, file)
        # A case on its own, or a list that something was put around. With an "op", it is a file of ours.
        return isinstance(document, dict) and "op" not in document and _has_a_case(document)

    def has_signs(self, text: str) -> bool:
        return bool(_SIGNS.search(text))

    def cases(self, file: Candidate, selection: Selection) -> "list[Case]":
        from .files import load_atk

        return load_atk(file.path, _document(file), selection)


def _document(file: Candidate) -> Any:
    try:
        return file.parsed(parse)
    except CaseFileError:
        if entries := salvaged(file.text):
            return entries
        raise


def _has_a_case(value: Any) -> bool:
    return any(map(_is_of_a_case, objects_in(value)))


def _is_of_a_case(entry: dict[str, Any]) -> bool:
    """A case, or one of its inputs. Other tools' files have lists of inputs too."""
    return len(entry.keys() & _KEYS_OF_A_CASE) >= 2 or "range_values" in entry or {"id", "aclnn_name"} <= entry.keys()


def _is_empty_suite(document: list[Any], file: Candidate) -> bool:
    """Only its name shows what a generator that made nothing was meant to write."""
    return not document and file.path.name.startswith("atk_")
