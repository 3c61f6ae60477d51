"""Turning a table of sums into distances, in place.

A cell whose sum may have cancelled, overflowed or underflowed becomes NaN, to be measured on its
own. Each kernel returns how many there are.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclf.kernels.distances import LARGEST_SUM, cosine_distance
from fastclf.kernels.jit import kernel

_LEAST_COSINE = 2.0**-10


class Expansion(NamedTuple):
    """The sum over a pair's gaps is down[i] + across[j] + factor * table[i, j]."""

    down: np.ndarray
    across: np.ndarray
    factor: float
    least_share: float  # of down + across, below which the sum is not trusted
    least_sum: float


@kernel
def finish_norms(table: np.ndarray, expansion: Expansion, root: bool) -> int:
    across, factor, share, least = expansion[1:]
    doubtful = 0
    for i in range(len(expansion.down)):
        cells, down = table[i], expansion.down[i]
        for j in range(len(across)):
            sizes = down + across[j]
            total = sizes + factor * cells[j]
            trusted = (total >= share * sizes + least) & (total < LARGEST_SUM)
            total = total if trusted else np.nan
            cells[j] = math.sqrt(total) if root else total
            doubtful += not trusted
    return doubtful


@kernel
def finish_cosines(table: np.ndarray, down: np.ndarray, across: np.ndarray) -> int:
    """From dot products and the rows' sums of squares, which may be NaN."""
    doubtful = 0
    for i in range(len(down)):
        cells, squares = table[i], down[i]
        for j in range(len(across)):
            found = cosine_distance(cells[j], squares * across[j])  # 0 for NaN
            cells[j] = found if found > _LEAST_COSINE else np.nan
            doubtful += found <= _LEAST_COSINE
    return doubtful
