"""Rows into the panels of `tiles`: a row to a lane."""

from typing import Any

import numpy as np

from fastclf.kernels.jit import kernel
from fastclf.kernels.transposition import SIDE, turn_square
from fastclf.kernels.vectors import smaller


@kernel
def fill_panels(
    rows: np.ndarray, members: np.ndarray, zero: Any, room: tuple[Any, Any], out: np.ndarray
) -> None:
    """Pack rows[members] - zero. Spare lanes repeat the last row.

    `room` is SIDE padded rows of zeros, seen as values and as lanes. `out` is seen as lanes.
    """
    (values, lanes), (_, steps, width) = room, out.shape
    at_once = smaller(SIDE, width)
    turned = steps - steps % SIDE if at_once == SIDE else 0
    for first in range(0, len(out) * width, at_once):
        for i in range(at_once):
            stored, shifted = rows[members[smaller(first + i, len(members) - 1)]], values[i]
            for j in range(len(stored)):
                shifted[j] = stored[j] - zero
        cells = out[first // width][:, first % width :]
        for step in range(0, turned, SIDE):
            turn_square(lanes, step, cells, step, np.int64(0))
        for step in range(turned, steps):
            for i in range(at_once):
                cells[step, i] = lanes[i, step]


@kernel
def sum_steps(values: np.ndarray, block_steps: int, out: np.ndarray) -> None:
    """Add values[panel, step] to out[the step's block, panel]."""
    for panel in range(len(values)):
        for step in range(values.shape[1]):
            cells, sums = values[panel, step], out[step // block_steps, panel]
            for j in range(len(cells)):
                sums[j] += cells[j]
