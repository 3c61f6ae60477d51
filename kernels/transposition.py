"""Turning columns into rows, a square of vectors at a time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.jit import kernel
from fastclf.kernels.vectors import I32, I64, Emitter, Value, emitted, smaller

SIDE = 8
_BAND = 128  # rows that stay in cache until they are full


@emitted(types.void)
def turn_square(
    emit: Emitter, kinds: Any, columns: Value, at: Value, out: Value, top: Value, left: Value
) -> None:
    """out[top:, left:] = columns[left:, at:].T, for one square."""
    build, half = emit.ir, SIDE // 2
    vector = ir.VectorType(emit.context.get_data_type(kinds[0].dtype), SIDE)
    lines = [
        emit.load(emit.address(kinds[0], columns, build.add(left, I64(j)), at), 0, vector)
        for j in range(SIDE)
    ]
    zips = [
        ir.VectorType(I32, SIDE)([first + k // 2 + k % 2 * SIDE for k in range(SIDE)])
        for first in (0, half)
    ]
    for _ in range(SIDE.bit_length() - 1):  # each perfect shuffle rotates the index by a bit
        lines = [build.shuffle_vector(*lines[j::half], z) for j in range(half) for z in zips]
    for i, line in enumerate(lines):
        emit.store(emit.address(kinds[2], out, build.add(top, I64(i)), left), 0, line)


@kernel
def transpose(columns: np.ndarray, first: int, out: np.ndarray) -> None:
    """out[:] = columns[:, first:first + len(out)].T"""
    height, width = out.shape
    if height < SIDE or width < SIDE:
        for j in range(width):
            values = columns[j, first:]
            for i in range(height):
                out[i, j] = values[i]
        return
    for band in range(0, height, _BAND):
        for column in range(0, width, SIDE):
            for row in range(band, smaller(band + _BAND, height), SIDE):
                # The last squares overlap their neighbours.
                top, left = smaller(row, height - SIDE), smaller(column, width - SIDE)
                turn_square(columns, first + top, out, top, left)
