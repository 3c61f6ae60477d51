"""Greedy k-means++ (Arthur and Vassilvitskii, 2007), with scikit-learn's draws."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.buffers import round_up
from fastclf.kernels.narrow_centres import AT_ONCE, LANES


class Trial(NamedTuple):
    """Squared distances from each row to its nearest seed."""

    weights: np.ndarray
    closest: np.ndarray  # (row,) among the seeds so far
    gaps: np.ndarray  # (candidate, row), both padded: if that candidate were a seed too


# Takes the candidate rows, and which of the last ones became a seed. Updates the trial, and
# gives spans of rows, each with its weighted sum of gaps for each candidate.
TryRows = Callable[[list[int], int, Trial], list[tuple[slice, np.ndarray]]]


def greedy_seeds(try_rows: TryRows, count: int, weights: np.ndarray, random: Any) -> np.ndarray:
    """The rows to start from."""
    tries, best, chosen = 2 + int(math.log(count)), 0, list[int]()
    gaps = np.empty((round_up(tries, AT_ONCE), round_up(len(weights), LANES)))
    gaps[best], trial = np.inf, Trial(weights, np.empty(len(weights)), gaps)
    shares = np.cumsum(weights)
    candidates = [int(np.searchsorted(shares[:-1], random.uniform() * shares[-1], "right"))]
    while True:
        pieces, sums = zip(*try_rows(candidates, best, trial), strict=True)
        running = np.cumsum(sums, axis=0)
        best = int(running[-1].argmin())
        chosen.append(candidates[best])
        if len(chosen) == count:
            return np.array(chosen)
        # First the span that a draw falls in, which spares a running sum of all rows.
        draws, candidates = random.uniform(size=tries) * running[-1, best], []
        within: dict[int, np.ndarray] = {}
        for draw, at in zip(draws, running[:-1, best].searchsorted(draws), strict=True):
            span = pieces[at]
            if at not in within:
                within[at] = (gaps[best, span] * weights[span]).cumsum()[:-1]
            left = draw - running[at - 1, best] if at else draw
            candidates.append(span.start + int(within[at].searchsorted(left)))
