"""Reducing neighbours and distances to support for each class."""

import math
from typing import NamedTuple

import numpy as np

from fastclf.kernels.exponential import exp
from fastclf.kernels.jit import inlined, kernel
from fastclf.kernels.vectors import larger, smaller

WINDOWS = ("gaussian", "exponential", "tophat", "epanechnikov", "linear")
GAUSSIAN, EXPONENTIAL, TOPHAT, EPANECHNIKOV, LINEAR = range(len(WINDOWS))
_EDGE = 1 + 2.0**-40  # a row on a window's edge is inside it, however its distance was rounded


@kernel
def count_votes(
    labels: np.ndarray, weights: np.ndarray, shares: np.ndarray, winners: np.ndarray
) -> None:
    """Find each query's class from its neighbours' labels; a tie goes to the lowest.

    `weights` is like `labels`, or empty. `shares` is zeros: a row of scratch, after a row for
    each query if their shares are wanted.
    """
    tally, k = shares[-1], labels.shape[1]
    for query in range(len(labels)):
        own, total = labels[query], 0.0
        for j in range(k):
            weight = weights[query, j] if len(weights) else 1.0
            tally[np.uint32(own[j])] += weight
            total += weight
        winner, most = own[0], 0.0
        for label in own:
            share = tally[np.uint32(label)] / total
            wins = (share > most) | ((share == most) & (label < winner))
            winner, most = label if wins else winner, larger(share, most)
            if len(shares) > 1:
                shares[query, np.uint32(label)] = share
        winners[query] = winner
        for label in own:
            tally[np.uint32(label)] = 0.0


class Densities(NamedTuple):
    """Running sums of windows. Those that never reach 0 are kept relative to the nearest row."""

    window: int
    # (bandwidth, query): what a squared distance (Gaussian) or a distance is multiplied by
    rates: np.ndarray
    sums: np.ndarray  # (class, bandwidth, query)
    nearest: np.ndarray  # (class, query); starts as inf
    scratch: np.ndarray  # (query,)


@inlined
def _fall(far: float, nearest: float, rate: float) -> float:
    """0 if both are infinite."""
    return exp(larger((nearest - far) * rate, -math.inf))


@kernel
def add_windows(
    table: np.ndarray, labels: np.ndarray, weights: np.ndarray, densities: Densities
) -> None:
    """Add the rows of table[row, query], which are sorted by label. inf is an absent row."""
    window, rates, before = densities.window, densities.rates, densities.scratch
    start, queries = 0, len(before)
    while start < len(labels):
        label, stop = labels[start], start
        nearest, sums = densities.nearest[label], densities.sums[label]
        for query in range(queries):
            before[query] = nearest[query]
        while stop < len(labels) and labels[stop] == label:
            cells = table[stop]
            for query in range(queries):
                nearest[query] = smaller(cells[query], nearest[query])
            stop += 1
        for band in range(len(rates)):
            total, rate = sums[band], rates[band]
            if window <= EXPONENTIAL:
                for query in range(queries):
                    total[query] *= _fall(before[query], nearest[query], rate[query])
            for row in range(start, stop):
                cells, weight = table[row], weights[row]
                if window <= EXPONENTIAL:
                    for query in range(queries):
                        total[query] += weight * _fall(cells[query], nearest[query], rate[query])
                else:
                    for query in range(queries):
                        far = cells[query] * rate[query]
                        height = 1 - (far if window == LINEAR else far * far)
                        height = np.float64(far <= _EDGE) if window == TOPHAT else height
                        total[query] += weight * larger(height, 0.0)
        start = stop
