"""The one way in which a table is laid out for a terminal."""

from collections.abc import Sequence


def text_table(rows: Sequence[Sequence[str]], text_columns: int) -> list[str]:
    """Aligned lines: the first `text_columns` to the left, and the rest, which are numbers, to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [
            cell.ljust(width) if position < text_columns else cell.rjust(width)
            for position, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        lines.append("  ".join(cells).rstrip())
    return lines
