"""Drawing a network's structure."""

import math
from graphlib import CycleError, TopologicalSorter
from typing import Any

from fastclf._core.plotting import axes

Point = tuple[float, float]
_LEFT, _RIGHT, _BOTTOM, _TOP = (0.0, 0.5), (1.0, 0.5), (0.5, 0.0), (0.5, 1.0)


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
        points, is_ring = _in_layers(parents), False
    except CycleError:
        points, is_ring = _in_a_ring(len(parents)), True
    xs, ys = zip(*points, strict=True)
    is_new, ax = ax is None, axes(ax)
    if is_new:
        wide = (max(xs) - min(xs) + 1) * (0.8 + 0.075 * max(map(len, names)))
        ax.figure.set_size_inches(
            min(max(wide, 5), 40), min(max(0.4 * (max(ys) - min(ys) + 3), 3), 40)
        )
    boxes = [_box(ax, point, name, "#dbe9f6") for point, name in zip(points, names, strict=False)]
    label = _box(ax, points[-1], "class", "#fde3c0")
    for child, family in enumerate(parents):
        _arrow(ax, (label, _BOTTOM), (boxes[child], _TOP), color="#f3c288", linewidth=0.6)
        for parent in family:
            right, up = xs[child] - xs[parent], ys[child] - ys[parent]
            sides = (_RIGHT, _LEFT) if right > 0 else (_LEFT, _RIGHT)
            if is_ring and abs(up) > abs(right):
                sides = (_TOP, _BOTTOM) if up > 0 else (_BOTTOM, _TOP)
            bend = 0.25 if right > 1 and not is_ring else 0  # around the layers between
            ends = (boxes[parent], sides[0]), (boxes[child], sides[1])
            _arrow(ax, *ends, color="#27496d", linewidth=1.1, connectionstyle=f"arc3,rad={-bend}")
    ax.set(xlim=(min(xs) - 0.6, max(xs) + 0.6), ylim=(min(ys) - 0.7, max(ys) + 0.7))
    ax.set_axis_off()
    return ax


def _box(ax: Any, point: Point, name: str, fill: str) -> Any:
    frame = {"boxstyle": "round", "facecolor": fill, "edgecolor": "#888888"}
    return ax.text(
        *point, name, ha="center", va="center", size=9, zorder=4, parse_math=False, bbox=frame
    )


def _arrow(ax: Any, start: tuple[Any, Point], end: tuple[Any, Point], **style: Any) -> None:
    """Each end is a box and a point on its edge. Thin arrows go under thick ones."""
    style |= {"arrowstyle": "-|>", "shrinkA": 3, "shrinkB": 3}
    ax.annotate("", end[1], start[1], end[0], start[0], style, zorder=style["linewidth"])
