"""Smoothed shares of the counts of events, for a run of columns from `first` on.

Counts and results are (class, column). `alphas` covers the run alone.
"""

import numpy as np

from fastclf.kernels.jit import inlined, kernel
from fastclf.kernels.vectors import larger


@inlined
def _share(part: float, whole: float) -> float:
    """Never rounded to 0, which would make the event impossible."""
    return larger(part / whole, 1e-307) if part > 0 else 0.0


@kernel
def event_shares(
    counts: np.ndarray,
    everyone: np.ndarray,
    alphas: np.ndarray,
    totals: np.ndarray,
    first: int,
    out: np.ndarray,
) -> None:
    """(count + alpha) / total; unless `everyone` is empty, its inverse for the other classes."""
    everyone = everyone[first:]
    for c in range(len(counts)):
        own, shares, total = counts[c, first:], out[c], totals[c]
        for j in range(len(shares)):
            if len(everyone):
                shares[j] = 1 / _share(everyone[j] - own[j] + alphas[j], total)
            else:
                shares[j] = _share(own[j] + alphas[j], total)


@kernel
def event_rates(
    counts: np.ndarray, trials: np.ndarray, alphas: np.ndarray, first: int, out: np.ndarray
) -> None:
    """The chances of on and of off; even for no trial. `trials` may have one column for all."""
    varies = trials.shape[1] > 1
    for c in range(len(counts)):
        own, on, off = counts[c, first:], out[0, c], out[1, c]
        each, common = trials[c, first * varies :], trials[c, 0]
        for j in range(len(on)):
            tried = larger(each[j] if varies else common, 0.0)
            alpha = alphas[j] if tried + alphas[j] > 0 else 1.0
            rest = tried - own[j]
            rest = rest if rest > 1e-12 * tried else 0.0  # weights were summed in another order
            on[j] = _share(own[j] + alpha, tried + 2 * alpha)
            off[j] = _share(rest + alpha, tried + 2 * alpha)
