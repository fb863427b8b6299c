"""Names that have moved."""

from .errors import CaseFileError, shown, within
from .fields import integer, list_of, name_of, number, real, required, table, text_of
from .json_text import parse

__all__ = [
    "CaseFileError",
    "integer",
    "list_of",
    "name_of",
    "number",
    "parse",
    "real",
    "required",
    "shown",
    "table",
    "text_of",
    "within",
]
