"""A k-d tree for rows with few features.

The tree is complete: node i has children 2i and 2i + 1, and the root is 1. Nodes split at a
sampled median of (value, position), which halves them even when most values are equal, and
splits are stable, so equal points stay in the order of their rows. Points are stored feature by
feature, so that a leaf is compared in vectors. Rows this narrow are summed left to right, so a
leaf's sums are those of `distance`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.distances import Metric, distance, from_sum, plus_gap, sum_within
from fastclf.kernels.jit import inlined, kernel
from fastclf.kernels.ordering import is_after
from fastclf.kernels.tiles import add_gap, add_squared_gap, keep_largest_gap
from fastclf.kernels.topk import Best, Groups, is_hidden, offer_tray
from fastclf.kernels.vectors import F64, I64, Emitter, Value, emitted, larger, lowest_bit, smaller

LEAF_LANES = 16  # points are padded by this many, so that the last leaf can be read in vectors
LARGEST_SAMPLE = 127


class Tree(NamedTuple):
    points: np.ndarray  # (feature, position)
    rows: np.ndarray  # (position,) int32
    spans: np.ndarray  # (node, [start, stop])
    split_features: np.ndarray  # (inner node,)
    split_values: np.ndarray  # (inner node,)
    boxes: np.ndarray  # (node, [low, high], feature)


class Spare(NamedTuple):
    """Splits move points between the tree's arrays and these, level by level."""

    points: np.ndarray
    rows: np.ndarray
    targets: np.ndarray  # (position,) uint32


@inlined
def _choose_split(
    points: np.ndarray, start: int, stop: int, sample: np.ndarray
) -> tuple[int, float, int]:
    """The widest feature of a sample, and the value and position of its median."""
    size = larger(np.int64(math.sqrt(stop - start)), 7) | 1
    size = smaller(smaller(size, LARGEST_SAMPLE), stop - start)
    stride = (stop - start) // size
    first = start + (stop - start - 1 - (size - 1) * stride) // 2
    widest, feature = -1.0, 0
    for j in range(len(points)):
        low = high = points[j, first]
        for i in range(size):
            value = points[j, np.uint64(first + i * stride)]
            low, high = smaller(low, value), larger(high, value)
        if high - low > widest:
            widest, feature = high - low, j
    for i in range(size):
        sample[i] = points[feature, first + i * stride]
    median = 0
    for i in range(size):
        rank = 0
        for other in range(size):
            rank += (sample[other] < sample[i]) | ((sample[other] == sample[i]) & (other < i))
        if rank == size // 2:
            median = i
            break
    return feature, sample[median], first + median * stride


@inlined
def _scatter(source: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(targets)):
        out[targets[i]] = source[i]


@kernel
def split_nodes(
    tree: Tree, spare: Spare, root: int, levels: int, sample: np.ndarray, stop_flag: np.ndarray
) -> None:
    """Split `levels` levels from `root` down. The leaves' points end up in the tree's arrays."""
    for level in range(levels):
        levels_left = 0
        while (root << (level + levels_left)) < len(tree.split_values):
            levels_left += 1
        points, rows, new_points, new_rows = tree.points, tree.rows, spare.points, spare.rows
        if levels_left % 2:
            points, rows, new_points, new_rows = new_points, new_rows, points, rows
        for node in range(root << level, (root + 1) << level):
            if stop_flag[0]:
                return
            start, stop = tree.spans[node, 0], tree.spans[node, 1]
            feature, pivot, lower = 0, 0.0, 0
            if stop > start:
                feature, pivot, position = _choose_split(points, start, stop, sample)
                values, targets = points[feature, start:stop], spare.targets[start:stop]
                position -= start
                for i in range(len(values)):
                    targets[i] = (values[i] < pivot) | ((values[i] == pivot) & (i < position))
                    lower += int(np.int64(targets[i]))
                left, right = start, start + lower
                for i in range(len(targets)):
                    goes_left = int(np.int64(targets[i]))
                    targets[i] = right + ((left - right) & -goes_left)
                    left, right = left + goes_left, right + 1 - goes_left
                for j in range(len(points)):
                    _scatter(points[j, start:stop], targets, new_points[j])
                _scatter(rows[start:stop], targets, new_rows)
            tree.split_features[node], tree.split_values[node] = feature, pivot
            tree.spans[2 * node, 0], tree.spans[2 * node, 1] = start, start + lower
            tree.spans[2 * node + 1, 0], tree.spans[2 * node + 1, 1] = start + lower, stop


@kernel
def fit_boxes(tree: Tree, root: int, levels: int) -> None:
    """Compute the boxes of `levels` levels from `root` down; those below must exist."""
    boxes = tree.boxes
    for level in range(levels - 1, -1, -1):
        for node in range(root << level, (root + 1) << level):
            for j in range(len(tree.points)):
                if node < len(tree.split_values):
                    low = smaller(boxes[2 * node, 0, j], boxes[2 * node + 1, 0, j])
                    high = larger(boxes[2 * node, 1, j], boxes[2 * node + 1, 1, j])
                else:
                    low, high = np.inf, -np.inf
                    for value in tree.points[j, tree.spans[node, 0] : tree.spans[node, 1]]:
                        low, high = smaller(low, value), larger(high, value)
                boxes[node, 0, j], boxes[node, 1, j] = low, high


@kernel
def find_leaves(tree: Tree, queries: np.ndarray, out: np.ndarray) -> None:
    """The leaf of each query. Level by level, so that the queries' cache misses overlap."""
    for query in range(len(queries)):
        out[query] = 1
    while out[0] < len(tree.split_values):
        for query in range(len(queries)):
            node = np.uint64(out[query])
            value = queries[query, tree.split_features[node]]
            out[query] = 2 * out[query] + (value > tree.split_values[node])


@emitted(types.void)
def _sum_leaf(
    emit: Emitter, kinds: Any, points: Value, first: Value, query: Value, norm: Value, out: Value
) -> None:
    """The sums of LEAF_LANES points from `first`."""
    build, sums_type = emit.ir, ir.VectorType(F64, LEAF_LANES)
    stored = ir.VectorType(emit.context.get_data_type(kinds[0].dtype), LEAF_LANES)
    sums = [sums_type(None)]
    for order, update in ((2, add_squared_gap), (1, add_gap), (math.inf, keep_largest_gap)):

        def step(j: Value, so_far: list[Value], update: Any = update) -> list[Value]:
            values = emit.load(emit.address(kinds[0], points, j), first, stored)
            own = emit.splat(emit.load(emit.address(kinds[2], query), j, F64), LEAF_LANES)
            return [update(emit, so_far[0], build.fpext(values, sums_type), own)]

        # Only the loop of the norm in use has any steps.
        in_use = build.fcmp_ordered("==", norm, F64(order))
        steps = build.select(in_use, emit.length(kinds[2], query), I64(0))
        sums = emit.fold(I64(0), steps, 1, sums, step)
    emit.store(emit.address(kinds[4], out), 0, sums[0])


@emitted(types.int64)
def _within(emit: Emitter, kinds: Any, sums: Value, limit: Value) -> Value:
    """A bit for each sum, set if it is within the limit."""
    sums = emit.load(emit.address(kinds[0], sums), 0, ir.VectorType(F64, LEAF_LANES))
    passing = emit.ir.fcmp_ordered("<=", sums, emit.splat(limit, LEAF_LANES))
    return emit.ir.zext(emit.ir.bitcast(passing, ir.IntType(LEAF_LANES)), I64)


class Walk(NamedTuple):
    metric: Metric
    norm: float  # 1, 2 or inf: the filter's
    budget: int  # points and boxes that a query may look at before it is abandoned
    nodes: np.ndarray  # stack
    bounds: np.ndarray  # stack
    point: np.ndarray  # (feature,) scratch
    sums: np.ndarray  # (LEAF_LANES,) scratch


@kernel
def search_tree(
    tree: Tree,
    walk: Walk,
    queries: np.ndarray,
    order: np.ndarray,
    groups: Groups,
    best: Best,
    abandoned: np.ndarray,
    stop_flag: np.ndarray,
) -> None:
    """Answer float64 queries in the given order."""
    metric, norm, point, sums = walk.metric, walk.norm, walk.point, walk.sums
    for query in order:
        own, budget = queries[query], walk.budget
        limit = sum_within(metric, norm == 2, best.farthest[query])
        walk.nodes[0], walk.bounds[0], depth = 1, 0.0, 1
        while depth and budget >= 0 and not stop_flag[0]:
            depth -= 1
            if walk.bounds[depth] > limit:
                continue
            node, bound, one_point = walk.nodes[depth], 0.0, True
            box = tree.boxes[np.uint64(node)]
            for j in range(len(own)):
                gap = larger(larger(box[0, j] - own[j], own[j] - box[1, j]), 0.0)
                bound = plus_gap(norm, bound, gap)
                one_point &= box[0, j] == box[1, j]
            budget -= LEAF_LANES
            if bound > limit:
                continue
            while node < len(tree.split_values) and not one_point:
                inner = np.uint64(node)
                gap = own[tree.split_features[inner]] - tree.split_values[inner]
                node = 2 * node + (gap > 0)
                walk.nodes[np.uint64(depth)] = node ^ 1
                walk.bounds[np.uint64(depth)] = plus_gap(norm, 0.0, abs(gap))
                depth += 1
            first, stop = tree.spans[node, 0], tree.spans[node, 1]
            while first < stop:
                _sum_leaf(tree.points, first, own, norm, sums)
                mask = _within(sums, limit) & (1 << smaller(stop - first, LEAF_LANES)) - 1
                budget, size = budget - LEAF_LANES, 0
                while mask:
                    lane = lowest_bit(mask)
                    mask &= mask - 1
                    position = np.uint64(first + lane)
                    found, row = from_sum(metric, sums[np.uint64(lane)]), tree.rows[position]
                    if math.isnan(found):
                        for j in range(len(own)):
                            point[j] = tree.points[j, position]
                        found = distance(metric, own, point)
                    best.tray[0][np.uint64(size)], best.tray[1][np.uint64(size)] = found, row
                    size += not is_hidden(groups, query, row)
                if size:
                    offer_tray(best, query, size)
                    farthest, last_row = best.farthest[query], best.last_rows[query]
                    limit = sum_within(metric, norm == 2, farthest)
                    if one_point and is_after(found, row, farthest, last_row):
                        break  # the copies that follow have higher rows
                first += LEAF_LANES
        abandoned[query] = depth > 0
