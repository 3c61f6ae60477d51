"""Greedy k-means++ (Arthur and Vassilvitskii, 2007), with scikit-learn's draws."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.buffers import round_up
from fastclf.kernels.narrow_centres import AT_ONCE, LANES
from fastclf.kernels.seeding import choose_seed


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
        is_last, draws = len(chosen) + 1 == count, np.empty(tries, np.int64)
        ends = np.array([span.stop for span in pieces])
        fractions = random.uniform(size=0 if is_last else tries)
        best, total = choose_seed(np.array(sums), ends, (gaps, weights), fractions, draws)
        chosen.append(candidates[best])
        if is_last or not total:  # every row is a seed's copy, so all further draws hit row 0
            random.uniform(size=tries * max(0, count - len(chosen) - 1))  # for later runs
            return np.array(chosen + [0] * (count - len(chosen)))
        candidates = draws.tolist()
