"""Turning columns into rows, a square of vectors at a time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastclf.kernels.jit import kernel
from fastclf.kernels.vectors import I32, I64, Emitter, Value, emitted

_SIDE = 8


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
    height, width = len(out) & -_SIDE, len(columns) & -_SIDE
    for left in range(0, width, _SIDE):
        for top in range(0, height, _SIDE):
            _turn_square(columns, first + top, out, top, left)
    for j in range(len(columns)):
        for i in range(height if j < width else 0, len(out)):
            out[np.uint64(i), j] = columns[j, np.uint64(first + i)]
