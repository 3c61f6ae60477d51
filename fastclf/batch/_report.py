"""Users' text in tables and plots."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from fastclf._core.extras import extra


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

    return "\n".join("  ".join(map(padded, range(len(line)), line)).rstrip() for line in lines)


def for_plot(labels: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Short labels, and text properties with an installed font that has their characters."""
    names, fonts = (
        [printable(label)[:24] for label in labels],
        extra("matplotlib.font_manager", "plot"),
    )
    needed, families = {ord(c) for name in names for c in name}, ["DejaVu Sans"]
    needed -= fonts.get_font(fonts.findfont(families[0])).get_charmap().keys()
    for entry in fonts.fontManager.ttflist:
        if (
            needed
            and "Last Resort" not in entry.name
            and (found := needed & fonts.get_font(entry.fname).get_charmap().keys())
        ):
            needed, families = needed - found, [*families, entry.name]
    if needed:  # no font has them: the classes' positions are still of use
        names = [
            f"#{at + 1}" if needed & {*map(ord, name)} else name for at, name in enumerate(names)
        ]
    return names, {"fontfamily": families, "parse_math": False}
