"""Axes to draw on. matplotlib is optional."""

from collections.abc import Callable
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
