"""Turning tables into pages, Markdown and terminal text, in which users' text stays text."""

import base64
import codecs
import hashlib
import html
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
import msgspec
from markupsafe import Markup

from ..common.text import plural, printable, some
from . import plots, words
from .runs import RunError

_TEMPLATES = Path(__file__).parent / "templates"
_SCRIPTS = ("search.js", "address.js", "cases.js")
# What starts Markdown, a formula, a mention or an automatic link. An underscore inside a word starts nothing.
_MARKDOWN = re.compile(r"[\\`*\[\]|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LIST_MARKER = re.compile(r"^(\d*)([-+.)])(?=[- ]|$)")
_LONGEST_MARKDOWN = 400
_PIECE_BYTES = 1 << 20


def markdown_text(value: object) -> str:
    text = printable(str(value)).strip()
    if len(text) > _LONGEST_MARKDOWN:
        text = text[:_LONGEST_MARKDOWN] + "…"
    text = _MARKDOWN.sub(r"\\\g<0>", text)
    text = _LIST_MARKER.sub(r"\1\\\2", text)
    return html.escape(text, quote=False)


def _css_text(text: str) -> str:
    """For the inside of a quoted string in a style sheet."""
    return "".join(letter if letter.isalnum() else f"\\{ord(letter):06x}" for letter in text)


def _cases_address(filters: dict[str, Any]) -> str:
    """As `templates/address.js` reads it. A list of texts means any of them, and None sets no filter."""
    chosen = {key: value for key, value in filters.items() if value is not None}
    return "#cases?" + urlencode(chosen, doseq=True, safe="/")


def _script_data(value: Any) -> Iterator[Markup]:
    """JSON that cannot end the script element that holds it, in pieces, since it can be large."""
    data = msgspec.json.encode(value)
    pieces = (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))
    return (Markup(piece.replace("<", "\\u003c")) for piece in codecs.iterdecode(pieces, "utf-8"))


@cache
def _environment(is_page: bool) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=is_page,
        finalize=None if is_page else markdown_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        count=partial(words.count, missing="–"),
        number=partial(words.number, missing="–"),
        share=partial(words.share, missing="–"),
        plural=plural,
        some=some,
        when=words.when,
        words=lambda name: name.replace("_", " "),
        symptom=words.symptom_words,
        first_line=lambda text: (text or "").partition("\n")[0],
        cases_address=_cases_address,
        script_data=_script_data,
        css_text=_css_text,
    )
    script = '"use strict";\n' + "".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    environment.globals.update(
        plots=plots,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return environment


def render(template: str, target: Path, **context: Any) -> None:
    with target.open("w", encoding="utf-8") as file:
        file.writelines(_environment(template.endswith(".html")).get_template(template).generate(context))


@contextmanager
def writing_to(directory: Path) -> Iterator[None]:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise RunError(f"Cannot write to {error.filename or directory}: {error.strerror}. Try another --out.") from None


def show(lines: Sequence[str]) -> None:
    print("\n".join(map(printable, lines)))
