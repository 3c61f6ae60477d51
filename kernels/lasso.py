"""Minimising a loss of margins plus penalties @ |w| + ridges @ w**2 / 2, by proximal Newton steps.

Each step runs coordinate descent on a quadratic model, over the weights that are not 0 or want
to move (Yuan, Ho and Lin, JMLR 13, 2012). Under the squared hinge, rows outside the margin get a
share of their curvature that grows when a step overshoots. The table holds the columns of X as
its rows.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclf.kernels.exponential import exp, log1p
from fastclf.kernels.hinge_dual import Sweep, shuffle
from fastclf.kernels.jit import inlined, kernel, subroutine
from fastclf.kernels.lines import Table, add_row, entries, entry, four_dots, plus_product, row_dot
from fastclf.kernels.vectors import larger, smaller

_MOST_PASSES, _MOST_HESSIAN_PASSES = 40, 400
_BAND = 4
MARGINS, PULLS, BENDS, CHANGES, SPARE = range(5)
BY_ROW = SPARE + _BAND
PROPOSED, CURVATURES, FORCES, BY_WEIGHT = range(4)


class Lasso(NamedTuple):
    is_logistic: bool  # else the loss is the squared hinge
    signs: np.ndarray
    costs: np.ndarray
    penalties: np.ndarray
    ridges: np.ndarray
    by_row: np.ndarray  # (BY_ROW, rows) zeros
    by_weight: np.ndarray  # (BY_WEIGHT, weights) scratch
    hessian: np.ndarray  # square scratch, used while the moving weights fit it


@inlined
def _violation(pull: float, weight: float, penalty: float) -> float:
    if weight:
        return abs(pull - math.copysign(penalty, weight))
    return larger(abs(pull) - penalty, 0.0)


@inlined
def _best_weight(old: float, pull: float, curvature: float, penalty: float) -> float:
    free = old + pull / curvature
    return math.copysign(larger(abs(free) - penalty / curvature, 0.0), free)


@subroutine
def _solve_by_columns(table: Table, problem: Lasso, sweep: Sweep, count: int, goal: float) -> int:
    """Returns the passes that it took."""
    pulls, bends, order = problem.by_row[PULLS], problem.by_row[BENDS], sweep.order
    proposed, curvatures = problem.by_weight[PROPOSED], problem.by_weight[CURVATURES]
    for j in order[:count]:
        (start, end), total = entries(table, j), 1e-300 + problem.ridges[j]
        for at in range(start, end):
            i, value = entry(table, j, at)
            total = plus_product(total, value * value, bends[i])
        curvatures[j] = total
    state = sweep.seed + count
    for passes in range(_MOST_PASSES):
        state, violation, kept = shuffle(order, count, state), 0.0, 0
        for k in range(count):
            j = order[k]
            old, penalty = proposed[j], problem.penalties[j]
            pull = row_dot(table, j, pulls) - problem.ridges[j] * old
            if (not old and abs(pull) < 0.9 * penalty) or sweep.stop[0]:
                continue
            order[k], order[kept] = order[kept], j
            kept += 1
            violation += _violation(pull, old, penalty)
            proposed[j] = _best_weight(old, pull, curvatures[j], penalty)
            change = proposed[j] - old
            if change != 0:
                start, end = entries(table, j)
                for at in range(start, end):
                    i, value = entry(table, j, at)
                    pulls[i] -= change * value * bends[i]
        count = kept
        if not violation > goal:
            return passes + 1
    return _MOST_PASSES


@subroutine
def _fill_band(table: Table, problem: Lasso, moving: np.ndarray, first: int) -> None:
    """Four rows of the Hessian, and their mirror image, from one pass over the later columns."""
    bends, spare, hessian = problem.by_row[BENDS], problem.by_row[SPARE:], problem.hessian
    band = moving[first : first + _BAND]
    for a in range(len(band)):
        start, end = entries(table, band[a])
        for at in range(start, end):
            i, value = entry(table, band[a], at)
            spare[a, i] = value * bends[i]
    for b in range(first, len(moving)):
        dots = four_dots(table, moving[b], spare)
        for a in range(len(band)):
            hessian[first + a, b] = hessian[b, first + a] = dots[a]
    for a in range(len(band)):
        start, end = entries(table, band[a])
        for at in range(start, end):
            spare[a, entry(table, band[a], at)[0]] = 0.0


@subroutine
def _solve_by_hessian(table: Table, problem: Lasso, sweep: Sweep, count: int, goal: float) -> None:
    """The Hessian costs about count / 6 passes over the columns. A pass on it is nearly free."""
    order = sweep.order
    proposed, forces = problem.by_weight[PROPOSED], problem.by_weight[FORCES][:count]
    hessian = problem.hessian
    for first in range(0, count, _BAND):
        if sweep.stop[0]:
            return
        _fill_band(table, problem, order[:count], first)
    for a in range(count):
        j = order[a]
        hessian[a, a] += 1e-300 + problem.ridges[j]
        forces[a] = row_dot(table, j, problem.by_row[PULLS]) - problem.ridges[j] * proposed[j]
    for _ in range(_MOST_HESSIAN_PASSES):
        violation = 0.0
        for a in range(count):
            j, line = order[a], hessian[a]
            old, penalty = proposed[j], problem.penalties[j]
            violation += _violation(forces[a], old, penalty)
            proposed[j] = _best_weight(old, forces[a], line[a], penalty)
            change = proposed[j] - old
            for b in range(count if change else 0):
                forces[b] -= change * line[b]
        if not violation > goal:
            return


@inlined
def _logistic(margin: float) -> float:
    return log1p(exp(-abs(margin))) + larger(-margin, 0.0)


@subroutine
def _linearise(problem: Lasso, caution: float) -> float:
    """Fill in each row's pull and bend, and return the loss."""
    by_row, costs, signs, total = problem.by_row, problem.costs, problem.signs, 0.0
    margins, pulls, bends = by_row[MARGINS], by_row[PULLS], by_row[BENDS]
    by_row[CHANGES].fill(0.0)
    # A loop for each loss, here and below, so that they vectorise.
    if problem.is_logistic:
        for i in range(len(margins)):
            wrong = 1 / (1 + exp(margins[i]))
            pulls[i] = costs[i] * signs[i] * wrong
            bends[i] = costs[i] * (wrong * (1 - wrong) + 1e-12)
            total = plus_product(total, costs[i], _logistic(margins[i]))
    else:
        for i in range(len(margins)):
            slack = larger(1 - margins[i], 0.0)
            pulls[i] = costs[i] * signs[i] * 2 * slack
            bends[i] = costs[i] * (2.0 if slack else 2 * caution)
            total = plus_product(total, costs[i], slack * slack)
    return total


@subroutine
def _rise(problem: Lasso, w: np.ndarray, moved: np.ndarray, length: float) -> float:
    """How much the objective grows with a step, summed so that small changes keep their digits."""
    margins, changes, total = problem.by_row[MARGINS], problem.by_row[CHANGES], 0.0
    costs, signs = problem.costs, problem.signs
    if problem.is_logistic:
        for i in range(len(margins)):
            after = margins[i] + length * signs[i] * changes[i]
            total = plus_product(total, costs[i], _logistic(after) - _logistic(margins[i]))
    else:
        for i in range(len(margins)):
            after = margins[i] + length * signs[i] * changes[i]
            old, new = larger(1 - margins[i], 0.0), larger(1 - after, 0.0)
            total = plus_product(total, costs[i], (new - old) * (new + old))
    for j in moved:
        step = length * (problem.by_weight[PROPOSED, j] - w[j])
        total += problem.penalties[j] * (abs(w[j] + step) - abs(w[j]))
        total += problem.ridges[j] * step * (w[j] + step / 2)
    return total


@kernel
def descend_lasso(
    table: Table, problem: Lasso, sweep: Sweep, least_gain: float, w: np.ndarray
) -> tuple[int, bool]:
    """From `w`, for `most_visits` steps or until it has converged.

    That is when the summed violation has shrunk by `tol`, and a step has gained no more than the
    share `least_gain` of the objective.
    """
    margins, pulls, changes = (
        problem.by_row[MARGINS],
        problem.by_row[PULLS],
        problem.by_row[CHANGES],
    )
    proposed, order, penalties = problem.by_weight[PROPOSED], sweep.order, problem.penalties
    goal, caution, gained, passes = 0.0, 0.1, np.inf, 0
    for j in range(len(w)):
        if w[j]:
            add_row(table, j, w[j], margins)
    for i in range(len(margins)):
        margins[i] *= problem.signs[i]
    for step in range(int(sweep.most_visits)):
        objective, violation, count = _linearise(problem, caution), 0.0, 0
        for j in range(len(w)):
            own = _violation(
                row_dot(table, j, pulls) - problem.ridges[j] * w[j], w[j], penalties[j]
            )
            order[count], proposed[j] = j, w[j]
            violation, count = violation + own, count + (own > 0 or w[j] != 0)
            objective += penalties[j] * abs(w[j]) + problem.ridges[j] * w[j] * w[j] / 2
        goal = goal if step else sweep.tol * violation
        if (
            sweep.stop[0]
            or not violation
            or (violation <= goal and gained <= least_gain * objective)
        ):
            return step, True
        if count <= len(problem.hessian) and 25 * passes > count:
            _solve_by_hessian(table, problem, sweep, count, 0.02 * violation)
        else:
            passes = _solve_by_columns(table, problem, sweep, count, 0.2 * violation)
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
        for i in range(len(margins)):
            margins[i] += length * problem.signs[i] * changes[i]
    return int(sweep.most_visits), False
