"""Turning a table of sums into distances, in place.

A cell whose sum may have cancelled, overflowed or underflowed becomes NaN, to be measured on its
own. Each kernel returns how many there are.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastclf.kernels.distances import LARGEST_SUM, cosine_distance
from fastclf.kernels.jit import kernel
from fastclf.kernels.tiles import TILES, Products
from fastclf.kernels.vectors import Emitter, Value, emitted, smaller

_BLOCK = TILES[Products].block_steps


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
def finish_cosines(table: np.ndarray, down: np.ndarray, across: np.ndarray, least: float) -> int:
    """From dot products and the rows' sums of squares, which may be NaN. Trusts `least` and up."""
    doubtful = 0
    for i in range(len(down)):
        cells, own = table[i], down[i]
        for j in range(len(across)):
            squares = own * across[j]
            found = cosine_distance(cells[j], squares)
            trusted = (found >= least) & (squares > 0)
            cells[j] = found if trusted else np.nan
            doubtful += not trusted
    return doubtful


@emitted(types.float64)
def _plus_square(emit: Emitter, _kinds: Any, total: Value, value: Value) -> Value:
    return emit.math("fmuladd", value, value, total)


@kernel
def square_as_tiles(rows: np.ndarray, out: np.ndarray) -> None:
    """Each row's product with itself, rounded as by the tile, so that copies have a cosine of 1.

    `out` is zeros, with room for a multiple of four rows.
    """
    last = len(rows) - 1
    for i in range(0, len(rows), 4):
        w, x = rows[i], rows[smaller(i + 1, last)]
        y, z = rows[smaller(i + 2, last)], rows[smaller(i + 3, last)]
        for first in range(0, rows.shape[1], _BLOCK):
            a = b = c = d = 0.0
            for j in range(np.uint64(first), np.uint64(smaller(first + _BLOCK, rows.shape[1]))):
                a, b = _plus_square(a, np.float64(w[j])), _plus_square(b, np.float64(x[j]))
                c, d = _plus_square(c, np.float64(y[j])), _plus_square(d, np.float64(z[j]))
            for offset, total in enumerate((a, b, c, d)):
                out[i + offset] += total
