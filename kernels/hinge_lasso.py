"""Minimising sum(penalties * |w|) + sum(costs * max(0, slack)^2), by proximal Newton steps.

Each step runs coordinate descent on a quadratic model, over the weights that are not 0 or want
to move (Yuan, Ho and Lin, JMLR 13, 2012). Rows outside the margin get a share of their
curvature that grows when a step overshoots. The table holds the columns of X as its rows.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclf.kernels.hinge_dual import Sweep, shuffle
from fastclf.kernels.jit import inlined, kernel, subroutine
from fastclf.kernels.lines import Table, add_row, entries, entry, plus_product, row_dot
from fastclf.kernels.vectors import larger, smaller

_MOST_INNER_PASSES = 40


class Lasso(NamedTuple):
    signs: np.ndarray
    costs: np.ndarray
    penalties: np.ndarray
    by_row: np.ndarray  # (4, rows) scratch
    by_weight: np.ndarray  # (2, weights) scratch


@inlined
def _violation(pull: float, weight: float, penalty: float) -> float:
    if weight:
        return abs(pull - math.copysign(penalty, weight))
    return larger(abs(pull) - penalty, 0.0)


@subroutine
def _solve_model(table: Table, problem: Lasso, sweep: Sweep, count: int, goal: float) -> None:
    pulls, bends = problem.by_row[1], problem.by_row[2]
    proposed, curvatures, order = problem.by_weight[0], problem.by_weight[1], sweep.order
    for j in order[:count]:
        (start, end), total = entries(table, j), 1e-300
        for at in range(start, end):
            i, value = entry(table, j, at)
            total = plus_product(total, value * value, bends[i])
        curvatures[j] = total
    state = sweep.seed + count
    for _ in range(_MOST_INNER_PASSES):
        state, violation, kept = shuffle(order, count, state), 0.0, 0
        for k in range(count):
            j = order[k]
            pull, old, penalty = row_dot(table, j, pulls), proposed[j], problem.penalties[j]
            if (not old and abs(pull) < 0.9 * penalty) or sweep.stop[0]:
                continue
            order[k], order[kept] = order[kept], j
            kept += 1
            violation += _violation(pull, old, penalty)
            free = old + pull / curvatures[j]
            proposed[j] = math.copysign(larger(abs(free) - penalty / curvatures[j], 0.0), free)
            change = proposed[j] - old
            if change != 0:
                start, end = entries(table, j)
                for at in range(start, end):
                    i, value = entry(table, j, at)
                    pulls[i] -= change * value * bends[i]
        count = kept
        if not violation > goal:
            return


@subroutine
def _rise(problem: Lasso, w: np.ndarray, moved: np.ndarray, length: float) -> float:
    """How much the objective grows with a step, summed so that small changes keep their digits."""
    slacks, changes, proposed, total = (
        problem.by_row[0],
        problem.by_row[3],
        problem.by_weight[0],
        0.0,
    )
    for i in range(len(slacks)):
        old = larger(slacks[i], 0.0)
        new = larger(slacks[i] - length * problem.signs[i] * changes[i], 0.0)
        total = plus_product(total, problem.costs[i] * (new - old), new + old)
    for j in moved:
        total += problem.penalties[j] * (abs(w[j] + length * (proposed[j] - w[j])) - abs(w[j]))
    return total


@kernel
def descend_lasso(table: Table, problem: Lasso, sweep: Sweep, w: np.ndarray) -> tuple[int, bool]:
    """From w = 0, for `most_visits` steps or until the summed violation has shrunk by `tol`."""
    signs, costs, penalties, by_row, by_weight = problem
    slacks, pulls, bends, changes = by_row[0], by_row[1], by_row[2], by_row[3]
    proposed, order, goal, caution, gained = by_weight[0], sweep.order, 0.0, 0.1, np.inf
    for i in range(len(slacks)):
        slacks[i] = 1.0
    for step in range(int(sweep.most_visits)):
        objective = 0.0
        for i in range(len(slacks)):
            pulls[i], changes[i] = 2 * costs[i] * signs[i] * larger(slacks[i], 0.0), 0.0
            bends[i] = 2 * costs[i] * (1.0 if slacks[i] > 0 else caution)
            objective = plus_product(objective, pulls[i] * signs[i], slacks[i] / 2)
        violation, count = 0.0, 0
        for j in range(len(w)):
            own = _violation(row_dot(table, j, pulls), w[j], penalties[j])
            order[count], proposed[j] = j, w[j]
            violation, count = violation + own, count + (own > 0 or w[j] != 0)
            objective += penalties[j] * abs(w[j])
        goal = goal if step else sweep.tol * violation
        if sweep.stop[0] or not violation or (violation <= goal and gained <= 1e-4 * objective):
            return step, True
        _solve_model(table, problem, sweep, count, 0.2 * violation)
        moved = 0
        for j in order[:count]:
            if proposed[j] != w[j]:
                add_row(table, j, proposed[j] - w[j], changes)
                order[moved], moved = j, moved + 1
        length = 1.0
        while True:
            gained = -_rise(problem, w, order[:moved], length)
            if gained > 0:
                break
            length /= 2
            if length < 1e-6:  # rounding hides whatever is left
                return step + 1, gained == gained
        caution = caution / 4 if length == 1 else smaller(1.0, 8 * caution / length)
        caution = larger(caution, 1e-6)
        for j in order[:moved]:
            w[j] = proposed[j] if length == 1 else w[j] + length * (proposed[j] - w[j])
        for i in range(len(slacks)):
            slacks[i] -= length * signs[i] * changes[i]
    return int(sweep.most_visits), False
