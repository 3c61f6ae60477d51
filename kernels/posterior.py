"""From log joint probabilities, one column a class, to decisions and posteriors.

A row that every class finds impossible takes the scores `fallback`. Classes at +inf share the
row equally.
"""

import math

import numpy as np

from fastclf.kernels.exponential import exp
from fastclf.kernels.jit import inlined, kernel
from fastclf.kernels.vectors import larger


@inlined
def _best(row: np.ndarray) -> tuple[int, float]:
    best, top = 0, -np.inf
    for c in range(len(row)):
        best = c if row[c] > top else best
        top = larger(row[c], top)
    return best, top


@kernel
def best_classes(scores: np.ndarray, fallback: np.ndarray, out: np.ndarray) -> None:
    usual = _best(fallback)[0]
    for i in range(len(scores)):
        best, top = _best(scores[i])
        out[i] = best if top > -np.inf else usual


@kernel
def share_odds(log_odds: np.ndarray, out: np.ndarray) -> None:
    """As `normalise` on the scores (0, log odds), in vectors. `out` is flat."""
    for i in range(len(log_odds)):
        odds, wins = exp(larger(-abs(log_odds[i]), -np.inf)), log_odds[i] > 0
        high, low = 1 / (1 + odds), odds / (1 + odds)
        out[2 * i], out[2 * i + 1] = low if wins else high, high if wins else low


@kernel
def normalise(
    scores: np.ndarray, fallback: np.ndarray, as_log: bool, cells: tuple[np.ndarray, np.ndarray]
) -> None:
    """Write posteriors, or their logarithms, to cells[1]. cells[0] is `scores`, flat."""
    gaps, out = cells
    classes = len(fallback)
    for i in range(len(scores)):
        row = scores[i]
        top = _best(row)[1]
        if top == -np.inf:
            row, top = fallback, _best(fallback)[1]
        for c in range(classes):
            scores[i, c] = 0.0 if row[c] == top else larger(row[c] - top, -np.inf)
    for k in range(len(gaps)):
        out[k] = exp(gaps[k])
    for i in range(len(scores)):
        shares, total = out[i * classes : (i + 1) * classes], 0.0
        for c in range(classes):
            total += shares[c]
        if as_log:
            total = math.log(total)
            for c in range(classes):
                shares[c] = scores[i, c] - total
        else:
            for c in range(classes):
                shares[c] /= total
