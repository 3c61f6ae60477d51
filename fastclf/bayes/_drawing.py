"""Drawing a network's structure."""

import math
from graphlib import CycleError, TopologicalSorter
from typing import Any

from fastclf._core.plotting import axes

Point = tuple[float, float]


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
    return [*((depth, heights[j]) for j, depth in enumerate(depths)), ((max(depths) + 1) / 2, 1.5)]


def _in_a_ring(count: int) -> list[Point]:
    angles, radius = [2 * math.pi * j / count for j in range(count)], max(2, count / 4)
    ring = [(radius / 2 * math.sin(angle), radius * math.cos(angle)) for angle in angles]
    return [*ring, (0, radius + 1.5)]


def draw_structure(names: list[str], parents: list[list[int]], ax: Any) -> Any:
    """Columns that are each other's parents in turn stand in a ring."""
    try:
        points = _in_layers(parents)
    except CycleError:
        points = _in_a_ring(len(parents))
    xs, ys = zip(*points, strict=True)
    is_new, ax = ax is None, axes(ax)
    if is_new:
        wide = (max(xs) - min(xs) + 1) * (0.5 + 0.075 * max(map(len, names)))
        ax.figure.set_size_inches(
            min(max(wide, 5), 40), min(max(0.4 * (max(ys) - min(ys) + 3), 3), 40)
        )
    boxes = [
        ax.text(
            *point,
            name,
            ha="center",
            va="center",
            size=9,
            zorder=3,
            parse_math=False,
            bbox=_box(fill),
        )
        for point, name, fill in zip(
            points, [*names, "class"], ["#dbe9f6"] * len(names) + ["#fde3c0"], strict=True
        )
    ]
    for child, family in enumerate(parents):
        _arrow(ax, boxes[-1], boxes[child], "#f3c288", 0.6)
        for parent in family:
            _arrow(ax, boxes[parent], boxes[child], "#27496d", 1.1)
    ax.set(xlim=(min(xs) - 0.6, max(xs) + 0.6), ylim=(min(ys) - 0.7, max(ys) + 0.7))
    ax.set_axis_off()
    return ax


def _box(fill: str) -> dict[str, Any]:
    return {"boxstyle": "round", "facecolor": fill, "edgecolor": "#888888"}


def _arrow(ax: Any, start: Any, end: Any, colour: str, width: float) -> None:
    ends = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
    style = {"arrowstyle": "-|>", "color": colour, "linewidth": width, **ends}
    # Drawn after the boxes, whose outlines it needs; but the class's arrows go under the others.
    ax.annotate("", end.get_position(), start.get_position(), arrowprops=style, zorder=3 + width)
