"""Turning tables into pages, Markdown and terminal text, in which users' text stays text."""

import base64
import codecs
import hashlib
import html
import math
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from ..common.text import plural, printable, some
from . import plots
from .runs import RunError

_TEMPLATES = Path(__file__).parent / "templates"
# What starts Markdown, a formula, a mention or an automatic link. An underscore inside a word starts nothing.
_MARKDOWN = re.compile(r"[\\`*\[\]|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LIST_MARKER = re.compile(r"^(\d*)([-+.)])(?=[- ]|$)")


def markdown_text(value: object) -> str:
    text = printable(str(value)).strip()
    clipped = text if len(text) <= 400 else text[:400] + "…"
    return html.escape(_LIST_MARKER.sub(r"\1\\\2", _MARKDOWN.sub(r"\\\g<0>", clipped)), quote=False)


def number(value: float | None, missing: str = "-") -> str:
    return missing if value is None or math.isnan(value) else f"{value:.3g}"


def share(used: float | None, missing: str = "-") -> str:
    """An error as a share of its allowance."""
    if used is None or math.isnan(used):
        return missing
    return f"{used * 100:.3g}%" if used < 9.99 else f"{used:.3g}×"


def _when(text: str | None) -> str:
    try:
        return f"{datetime.fromisoformat((text or '').replace('Z', '+00:00')):%Y-%m-%d %H:%M %Z}".strip()
    except ValueError:
        return text or "not recorded"


def _script_data(value: Any) -> Iterator[Markup]:
    """JSON that cannot end the script element that holds it, in pieces, since it can be large."""
    data = msgspec.json.encode(value)
    pieces = (data[start : start + (1 << 20)] for start in range(0, len(data), 1 << 20))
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
        count="{:,}".format,
        number=partial(number, missing="–"),
        share=partial(share, missing="–"),
        plural=plural,
        some=some,
        when=_when,
        words=lambda name: name.replace("_", " "),
        first_line=lambda text: (text or "").partition("\n")[0],
        script_data=_script_data,
    )
    script = (_TEMPLATES / "cases.js").read_text(encoding="utf-8")
    environment.globals.update(
        plots=plots,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return environment


def render(template: str, target: Path, **context: Any) -> None:
    with target.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(_environment(template.endswith(".html")).get_template(template).generate(context))


@contextmanager
def writing_to(directory: Path) -> Iterator[None]:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise RunError(f"Cannot write to {error.filename or directory}: {error.strerror}. Try another --out.") from None


def show(lines: Sequence[str]) -> None:
    """Print, whatever the terminal's encoding."""
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(map(printable, lines)).encode(encoding, "backslashreplace").decode(encoding))
