"""Drawing a network's structure."""

import math
import textwrap
from graphlib import CycleError, TopologicalSorter
from typing import Any
from unicodedata import east_asian_width

import numpy as np

from fastclf._core.plotting import axes, legible

Point = tuple[float, float]
End = tuple[Any, Point]  # a box, and a point on its edge
_LEFT, _RIGHT, _BOTTOM, _TOP = (0.0, 0.5), (1.0, 0.5), (0.5, 0.0), (0.5, 1.0)
_LINE = 16  # characters
_LARGEST = 40  # inches
_MOST_ARROWS = 20_000  # more take minutes, and merge into a blot


def _in_layers(parents: list[list[int]]) -> list[Point]:
    """Depth from left to right, and each column level with its children. The class is last."""
    depths, children = [0] * len(parents), {j: list[int]() for j in range(-1, len(parents))}
    order = [*TopologicalSorter(dict(enumerate(parents))).static_order()]
    for j in order:
        deepest = max(parents[j], key=depths.__getitem__, default=-1)
        depths[j] = 1 + (depths[deepest] if parents[j] else 0)
        children[deepest].append(j)
    heights, waiting = dict[int, float](), [-1]
    while waiting:
        j = waiting.pop()
        waiting += sorted(children[j], reverse=True)
        if not children[j]:
            heights[j] = -len(heights)
    for j in reversed(order):
        if children[j]:
            heights[j] = sum(map(heights.__getitem__, children[j])) / len(children[j])
    # Between two layers: arrows that ran down through one would look like a chain.
    label = (max(depths) // 2 + 0.5, 1.5) if any(parents) else (0, (1 - len(parents)) / 2)
    return [*((depth, heights[j]) for j, depth in enumerate(depths)), label]


def _in_a_ring(count: int) -> list[Point]:
    angles, radius = [2 * math.pi * j / count for j in range(count)], max(2, count / 4)
    ring = [(radius / 2 * math.sin(angle), radius * math.cos(angle)) for angle in angles]
    return [*ring, (0, radius + 1.5)]


def _cell(names: list[str]) -> Point:
    """The inches that any name's box and its arrows need, at full size."""
    lines = [line for name in names for line in name.split("\n")]
    width = max(sum(1 + (east_asian_width(c) in "WF") for c in line) for line in lines)
    return 0.6 + 0.075 * width, 0.4 + 0.15 * max(name.count("\n") for name in names)


def draw_structure(parents: list[list[int]], names: Any, ax: Any) -> Any:
    """Columns that are each other's parents in turn stand in a ring."""
    if (count := sum(map(len, parents))) > _MOST_ARROWS:
        raise ValueError(f"{count:,} arrows are too many to draw. `parents_` lists them.")
    try:
        points, is_ring = _in_layers(parents), False
    except CycleError:
        points, is_ring = _in_a_ring(len(parents)), True
    numbered = [f"x{j}" for j in range(len(parents))]
    wrapped = numbered if names is None else [textwrap.fill(name, _LINE) for name in names]
    names, font = legible(wrapped, numbered)
    xs, ys = zip(*points, strict=True)
    limits = (min(xs) - 0.6, max(xs) + 0.6), (min(ys) - 0.7, max(ys) + 0.7)
    wanted = np.ptp(limits, axis=1) * _cell(names)
    if ax is None:
        ax, room = axes(), np.clip(wanted, (4.8, 2.6), _LARGEST)
        ax.figure.set_size_inches(room[0] + 0.2, room[1] + 0.4)  # with margins and the title
    else:
        room = ax.bbox.size / ax.figure.dpi
    scale = min(1, *(room / wanted))
    font["size"] = 9 * scale
    boxes = [_box(ax, *each, "#dbe9f6", font) for each in zip(points, names, strict=False)]
    label = _box(ax, points[-1], "class", "#fde3c0", font)
    leaves, enters = (_BOTTOM, _TOP) if any(parents) else (_RIGHT, _LEFT)
    for child, family in enumerate(parents):
        _arrow(ax, (label, leaves), (boxes[child], enters), scale, "#f3c288", 0.6)
        for parent in family:
            right, up = xs[child] - xs[parent], ys[child] - ys[parent]
            sides = (_RIGHT, _LEFT) if right > 0 else (_LEFT, _RIGHT)
            if is_ring and abs(up) > abs(right):
                sides = (_TOP, _BOTTOM) if up > 0 else (_BOTTOM, _TOP)
            bend = 0.25 if right > 1 and not is_ring else 0  # around the layers between
            ends = (boxes[parent], sides[0]), (boxes[child], sides[1])
            _arrow(ax, *ends, scale, "#27496d", 1.1, bend)
    ax.set(xlim=limits[0], ylim=limits[1])
    ax.set_axis_off()
    return ax


def _box(ax: Any, point: Point, name: str, fill: str, font: dict[str, Any]) -> Any:
    frame = {"boxstyle": "round", "facecolor": fill, "edgecolor": "#888888"}
    return ax.text(*point, name, ha="center", va="center", zorder=4, bbox=frame, **font)


def _arrow(
    ax: Any, start: End, end: End, scale: float, colour: str, width: float, bend: float = 0
) -> None:
    """Thin arrows go under thick ones."""
    style = {"arrowstyle": "-|>", "connectionstyle": f"arc3,rad={-bend}", "color": colour}
    sizes = {"linewidth": width, "mutation_scale": 10, "shrinkA": 3, "shrinkB": 3}
    scaled = {name: size * scale for name, size in sizes.items()}
    ax.annotate("", end[1], start[1], end[0], start[0], style | scaled, zorder=width)
