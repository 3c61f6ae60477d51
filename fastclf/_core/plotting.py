"""Axes to draw on, and fonts for the user's text. matplotlib is optional."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from fastclf._core.atomic import replacing
from fastclf._core.extras import extra


def axes(ax: Any = None) -> Any:
    """The given axes, or those of a new figure."""
    if ax is not None:
        return ax
    return extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def save_plot(draw: Callable[[Any], Any], path: str) -> None:
    """Draw on new axes, without a display, into a file of the type that its ending names."""
    figure = extra("matplotlib.figure", "plot").Figure((8, 6), layout="constrained")
    draw(figure.subplots())
    with replacing(path) as partial:
        figure.savefig(partial, format=Path(path).suffix[1:] or "png", dpi=120)


def fonts_for(texts: Iterable[str]) -> tuple[list[str], set[str]]:
    """The current font families, then installed ones that fill their gaps; and what all lack."""
    fonts = extra("matplotlib.font_manager", "plot")
    families = list(fonts.FontProperties().get_family())
    needed = {ord(c) for text in texts for c in text if c != "\n"}
    for family in families:
        path = fonts.findfont(fonts.FontProperties(family=[family]))
        needed -= fonts.get_font(path).get_charmap().keys()
    for entry in fonts.fontManager.ttflist:
        # "Last Resort" has a placeholder for everything, and the list may name removed files.
        is_useful = needed and "Last Resort" not in entry.name and Path(entry.fname).exists()
        if is_useful and (found := needed & fonts.get_font(entry.fname).get_charmap().keys()):
            needed -= found
            families.append(entry.name)
    return families, set(map(chr, needed))


def legible(names: Sequence[str], stand_ins: Iterable[str]) -> tuple[list[str], dict[str, Any]]:
    """The names, with stand-ins for those that no font can draw, and their text properties."""
    families, lacking = fonts_for(names)
    pairs = zip(names, stand_ins, strict=True)
    shown = [name if lacking.isdisjoint(name) else stand_in for name, stand_in in pairs]
    return shown, {"fontfamily": families, "parse_math": False}
