"""Smoothed shares of counts. They read (class, column) and write (column, class), as rows score.

Each fills `out` from column `first` on. `alphas` has one entry, or one for each column.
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
    """(count + alpha) / total; unless `everyone` is empty, with the other classes' count."""
    step = np.uint64(len(alphas) > 1)
    for c in range(len(counts)):
        own, total = counts[c, first:], totals[c]
        for j in range(len(out)):
            at = np.uint64(first + j)
            count = everyone[at] - own[j] if len(everyone) else own[j]
            out[j, c] = _share(count + alphas[at * step], total)


@kernel
def event_rates(
    counts: np.ndarray,
    trials: np.ndarray,
    alphas: np.ndarray,
    first: int,
    on: np.ndarray,
    off: np.ndarray,
) -> None:
    """The chances of on and of off; even for no trial. `trials` may have one column for all."""
    alpha_step, trial_step = np.uint64(len(alphas) > 1), np.uint64(trials.shape[1] > 1)
    for c in range(len(counts)):
        own = counts[c, first:]
        for j in range(len(on)):
            at = np.uint64(first + j)
            tried, alpha = larger(trials[c, at * trial_step], 0.0), alphas[at * alpha_step]
            alpha = alpha if tried + alpha > 0 else 1.0
            rest = tried - own[j]
            rest = rest if rest > 1e-12 * tried else 0.0  # weights were summed in another order
            on[j, c] = _share(own[j] + alpha, tried + 2 * alpha)
            off[j, c] = _share(rest + alpha, tried + 2 * alpha)
