"""Users' text in tables and plots."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from fastclf._core.plotting import legible


def printable(value: Any) -> str:
    """Control characters are spelled out, so that a label cannot steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def _width(text: str) -> int:
    return sum(
        1 + (unicodedata.east_asian_width(c) in "WF") - bool(unicodedata.combining(c)) for c in text
    )


def grid(header: Sequence[Any], rows: Sequence[Sequence[Any]], names: int = 1) -> str:
    """The first `names` columns are set left, and the others right."""
    lines = [[*map(printable, row)] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def padded(at: int, cell: str) -> str:
        room = " " * (widths[at] - _width(cell))
        return cell + room if at < names else room + cell

    return "\n".join(
        "  ".join(map(padded, range(len(line)), line, strict=True)).rstrip() for line in lines
    )


def for_plot(labels: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Short labels, and their text properties. Long ones often differ only at the end."""
    names = [
        name if len(name) <= 24 else f"{name[:12]}…{name[-11:]}" for name in map(printable, labels)
    ]
    return legible(names, [f"#{at + 1}" for at in range(len(names))])
