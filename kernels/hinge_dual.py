"""Coordinate descent on the duals of linear SVMs, a row at a time.

A weight vector has one more entry than a row, for a constant feature of value `bias`. The work
is counted in visits to a row. Rows that stay outside the margin are skipped until the rest has
converged (Hsieh, Chang, Lin, Keerthi and Sundararajan, ICML 2008).
"""

from typing import NamedTuple

import numpy as np

from fastclf.kernels.jit import inlined, kernel
from fastclf.kernels.lines import Table, add_row, prefetch, prefetch_row, prefetch_start, row_dot
from fastclf.kernels.vectors import larger, smaller

_OVER_RELAXATION = 1.15


class Sweep(NamedTuple):
    order: np.ndarray  # int32 scratch, a cell for each row
    seed: int
    tol: float
    most_visits: float
    stop: np.ndarray


@inlined
def shuffle(order: np.ndarray, count: int, state: int) -> int:
    """Shuffle order[:count], and return the generator's next state."""
    bits = np.uint64(state)
    for k in range(count - 1, 0, -1):
        bits = bits * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = (bits >> np.uint64(32)) * np.uint64(k + 1) >> np.uint64(32)
        order[k], order[other] = order[other], order[k]
    return np.int64(bits)  # type: ignore[return-value]


class Margins(NamedTuple):
    """Minimise |w|^2 / 2 + sum(ridge * alpha^2 / 2 - alpha) over 0 <= alpha <= upper.

    w is the sum of alpha * sign * row. The constant feature couples all rows, which makes steps
    short. So within a pass its weight takes only `share` of each change, and the rest is made up
    between passes: a proximal step, with the same optimum.
    """

    signs: np.ndarray
    ridge: np.ndarray
    upper: np.ndarray
    lengths: np.ndarray  # squared, with `share` of the bias
    bias: float
    share: float


@kernel
def descend_dual(
    table: Table, problem: Margins, sweep: Sweep, alpha: np.ndarray, w: np.ndarray
) -> tuple[int, bool]:
    """Returns the visits made, and whether the projected slopes span at most `tol`."""
    signs, ridge, upper, lengths, bias, share = problem
    order, state, last, anchor = sweep.order, sweep.seed, len(w) - 1, 0.0
    is_check = False
    for i in range(len(order)):
        order[i] = i
    count, visits, far, recheck = len(order), 0, np.inf, 0.0
    while visits < sweep.most_visits and not sweep.stop[0]:
        if is_check:  # it only looks for stragglers, and the stored order reads faster
            for i in range(count):
                order[i] = i
        else:
            state = shuffle(order, count, state)
        highest, lowest, kept, is_whole = 0.0, 0.0, 0, count == len(order)
        for k in range(count):
            i = order[k]
            prefetch_row(table, order[smaller(k + 1, count - 1)])
            coming = int(np.int64(order[smaller(k + 3, count - 1)]))
            prefetch_start(table, coming)
            prefetch(alpha, coming)
            old = alpha[i]
            slope = signs[i] * (row_dot(table, i, w) + bias * w[last]) - 1 + ridge[i] * old
            if (old == 0 and slope > far) or (old == upper[i] and slope < -far):
                continue
            order[k], order[kept] = order[kept], i
            kept += 1
            if (old == 0 and slope >= 0) or (old == upper[i] and slope <= 0):
                continue
            highest, lowest = larger(highest, slope), smaller(lowest, slope)
            step = _OVER_RELAXATION * slope / (lengths[i] + ridge[i])
            alpha[i] = smaller(larger(old - step, 0.0), upper[i])
            add_row(table, i, (alpha[i] - old) * signs[i], w)
            w[last] += (alpha[i] - old) * signs[i] * bias * share
        owed, anchor = (1 - share) * (w[last] - anchor), w[last]
        w[last] += owed
        worst = larger(highest - lowest, abs(owed * bias))
        visits += count + 1
        count, far, is_check = kept, 0.5 * worst, False
        if is_whole:
            if not worst > sweep.tol:
                return visits, True
            recheck = larger(0.5 * sweep.tol, 1e-5 * worst)
        elif not worst > recheck:
            count, is_check = len(order), True
    return visits, False


class Classes(NamedTuple):
    """Crammer and Singer's joint problem. alpha[i] sums to 0; it is at most costs[i] for the
    row's own class and at most 0 for the others."""

    codes: np.ndarray
    costs: np.ndarray
    lengths: np.ndarray
    bias: float
    slopes: np.ndarray  # scratch, a cell for each class


@inlined
def _level(heights: np.ndarray, volume: float) -> float:
    """The level above which `heights` add up to `volume`."""
    level, before = -np.inf, len(heights) + 1
    while True:
        total, count = 0.0, 0
        for height in heights:
            if height > level:
                total, count = total + height, count + 1
        if count >= before or not count:
            return level
        level, before = (total - volume) / count, count


@kernel
def descend_jointly(
    table: Table, problem: Classes, sweep: Sweep, alpha: np.ndarray, w: np.ndarray
) -> tuple[int, bool]:
    """As `descend_dual`, with a row of `w` and a column of `alpha` for each class."""
    codes, costs, lengths, bias, slopes = problem
    order, state, last = sweep.order, sweep.seed, w.shape[1] - 1
    for i in range(len(order)):
        order[i] = i
    count, visits, far, recheck = len(order), 0, np.inf, 0.0
    while visits < sweep.most_visits and not sweep.stop[0]:
        state = shuffle(order, count, state)
        worst, kept, is_whole = 0.0, 0, count == len(order)
        for k in range(count):
            i = order[k]
            highest, second, lowest, movable = -np.inf, -np.inf, np.inf, 0
            for c in range(len(w)):
                slopes[c] = row_dot(table, i, w[c]) + bias * w[c, last] + (c != codes[i])
                highest, second = (
                    larger(highest, slopes[c]),
                    larger(second, smaller(highest, slopes[c])),
                )
                if alpha[i, c] < (costs[i] if c == codes[i] else 0.0):
                    lowest, movable = smaller(lowest, slopes[c]), movable + 1
            if not lengths[i] or (movable == 1 and lowest - second > far):
                continue
            order[k], order[kept] = order[kept], i
            kept += 1
            if not highest > lowest:
                continue
            worst = larger(worst, highest - lowest)
            for c in range(len(w)):
                slopes[c] += lengths[i] * ((costs[i] if c == codes[i] else 0.0) - alpha[i, c])
            level = _level(slopes, lengths[i] * costs[i])
            for c in range(len(w)):
                new = (costs[i] if c == codes[i] else 0.0) - larger(
                    slopes[c] - level, 0.0
                ) / lengths[i]
                if new != alpha[i, c]:
                    add_row(table, i, new - alpha[i, c], w[c])
                    w[c, last] += (new - alpha[i, c]) * bias
                    alpha[i, c] = new
        visits += count + 1
        count, far = kept, 0.5 * worst
        if is_whole:
            if not worst > sweep.tol:
                return visits, True
            recheck = larger(0.7 * sweep.tol, 0.1 * worst)
        elif not worst > recheck:
            count = len(order)
    return visits, False
