"""Trying and drawing the first centres of k-means, by greedy k-means++."""

import math

import numpy as np

from fastclf.kernels.centres import Centres, Points, squared_gap
from fastclf.kernels.jit import kernel
from fastclf.kernels.lines import plus_product
from fastclf.kernels.vectors import smaller


@kernel
def try_centres(
    points: Points,
    span: tuple[int, int],
    centres: Centres,
    known: tuple[np.ndarray, np.ndarray],
    gaps: np.ndarray,
    totals: np.ndarray,
) -> None:
    """What each centre would make of the rows' squared distances to their nearest one so far.

    `known` is those and the rows' weights. `gaps` holds estimates, and gets the new distances;
    `totals` gets their weighted sums.
    """
    (first, stop), unit = span, np.float64(points.scales[0]) ** -2
    closest, weights = known[0][first:stop], known[1][first:stop]
    for c in range(len(totals)):
        own, total, doubts = gaps[c][first:stop], 0.0, 0
        for k in range(len(closest)):
            own[k] = gap = smaller(closest[k], own[k] * unit)
            total = plus_product(total, weights[k], 0.0 if math.isnan(gap) else gap)
            doubts += math.isnan(gap)
        for k in range(len(closest) * (doubts > 0)):
            if math.isnan(own[k]):
                own[k] = smaller(squared_gap(points.rows, first + k, centres, c), closest[k])
                total += weights[k] * own[k]
        totals[c] = total


@kernel
def choose_seed(
    totals: np.ndarray,
    ends: np.ndarray,
    rows: tuple[np.ndarray, np.ndarray],
    shares: np.ndarray,
    draws: np.ndarray,
) -> tuple[int, float]:
    """The candidate with the least weighted gaps, and their sum. Draws rows by shares of that.

    totals[span, candidate] are from `try_centres`, for the spans up to `ends`; `rows` is its gaps
    and the weights. Finding the span first spares a running sum of all rows.
    """
    for span in range(1, len(totals)):
        for c in range(totals.shape[1]):
            totals[span, c] += totals[span - 1, c]
    best, last = 0, len(totals) - 1
    for c in range(totals.shape[1]):
        best = c if totals[last, c] < totals[last, best] else best
    gaps, weights = rows[0][best], rows[1]
    for draw in range(len(shares)):
        left, span, running = shares[draw] * totals[last, best], 0, 0.0
        while span < last and totals[span, best] < left:
            span += 1
        row, left = (ends[span - 1], left - totals[span - 1, best]) if span else (0, left)
        while row < ends[span] - 1:
            running += gaps[np.uint64(row)] * weights[np.uint64(row)]
            if not running < left:
                break
            row += 1
        draws[draw] = row
    return best, totals[last, best]
