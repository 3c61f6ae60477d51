"""Moving the centres of k-means to the means of their rows."""

import math

import numpy as np

from fastclf.kernels.centres import ROUNDED_UP
from fastclf.kernels.jit import kernel
from fastclf.kernels.lines import Table, add_row, plus_product
from fastclf.kernels.vectors import larger, smaller


@kernel
def transfer(
    rows: Table,
    moved: np.ndarray,
    labels: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    share: tuple[int, int],
    totals: tuple[np.ndarray, np.ndarray],
) -> None:
    """Move rows from the sums of their old centres, or of none (-1), to those of their new ones.

    Only the centres in `share` change. `totals` is their sums, and their weights and counts.
    """
    sums, sizes = totals
    for i in moved:
        for side in range(2):
            c, sign = labels[side][i], 2.0 * side - 1
            if share[0] <= c < share[1]:
                add_row(rows, i, sign * weights[i], sums[c])
                sizes[c, 0] += sign * weights[i]
                sizes[c, 1] += sign


@kernel
def move_centres(
    sums: np.ndarray, sizes: np.ndarray, places: np.ndarray, drifts: np.ndarray
) -> float:
    """Put each centre that has rows at their mean. Fills `drifts`; returns their squares' sum."""
    farthest, second, total = 0.0, 0.0, 0.0
    for c in range(len(places)):
        place, own, weight, square = places[c], sums[c], sizes[c, 0], 0.0
        for j in range(len(place) if sizes[c, 1] > 0 and weight > 0 else 0):
            mean = own[j] / weight
            square, place[j] = plus_product(square, mean - place[j], mean - place[j]), mean
        drifts[c, 0] = drift = math.sqrt(square) * ROUNDED_UP
        farthest, second = larger(farthest, drift), larger(second, smaller(farthest, drift))
        total += square
    for c in range(len(places)):
        drifts[c, 1] = second if drifts[c, 0] == farthest else farthest
    return total
