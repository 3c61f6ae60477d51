"""Turning columns into rows, a square of vectors at a time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.jit import kernel
from fastclf.kernels.vectors import I32, I64, Emitter, Value, emitted, smaller

_SIDE = 8
_BAND = 128  # rows that stay in cache until they are full


@emitted(types.void)
def _turn_square(
    emit: Emitter, kinds: Any, columns: Value, at: Value, out: Value, top: Value, left: Value
) -> None:
    """out[top:, left:] = columns[left:, at:].T, for one square."""
    build, half = emit.ir, _SIDE // 2
    vector = ir.VectorType(emit.context.get_data_type(kinds[0].dtype), _SIDE)
    lines = [
        emit.load(emit.address(kinds[0], columns, build.add(left, I64(j)), at), 0, vector)
        for j in range(_SIDE)
    ]
    zips = [
        ir.VectorType(I32, _SIDE)([first + k // 2 + k % 2 * _SIDE for k in range(_SIDE)])
        for first in (0, half)
    ]
    for _ in range(_SIDE.bit_length() - 1):  # each perfect shuffle rotates the index by a bit
        lines = [build.shuffle_vector(*lines[j::half], z) for j in range(half) for z in zips]
    for i, line in enumerate(lines):
        emit.store(emit.address(kinds[2], out, build.add(top, I64(i)), left), 0, line)


@kernel
def transpose(columns: np.ndarray, first: int, out: np.ndarray) -> None:
    """out[:] = columns[:, first:first + len(out)].T"""
    height, width = out.shape
    if height < _SIDE or width < _SIDE:
        for j in range(width):
            values = columns[j, first:]
            for i in range(height):
                out[i, j] = values[i]
        return
    for band in range(0, height, _BAND):
        for column in range(0, width, _SIDE):
            for row in range(band, smaller(band + _BAND, height), _SIDE):
                # The last squares overlap their neighbours.
                top, left = smaller(row, height - _SIDE), smaller(column, width - _SIDE)
                _turn_square(columns, first + top, out, top, left)
