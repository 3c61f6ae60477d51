"""Axes to draw on. matplotlib is optional."""

from typing import Any


def axes(ax: Any = None) -> Any:
    """The given axes, or those of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: install fastclf's 'plot' extra.") from error
    return pyplot.subplots(layout="constrained")[1]
