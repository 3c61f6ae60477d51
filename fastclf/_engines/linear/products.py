"""rows @ table, for dense or sparse rows and a table with one column a class."""

from functools import cached_property
from typing import Any

import numpy as np

from fastclf._core.blocks import Sparse, block
from fastclf.kernels.class_scores import BLOCK, CLASSES, LANES, ROWS, linear_scores
from fastclf.kernels.class_sums import Reading, score_sparse

_NO_CENTRE = np.empty(0)


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros that begin on a cache line, so that no vector load spans two."""
    size = 1
    for length in shape:
        size *= length
    memory = np.zeros(size + 8)
    start = -memory.__array_interface__["data"][0] % 64 // 8
    return memory[start : start + size].reshape(shape)


def packed(*planes: np.ndarray) -> np.ndarray:
    """Arrays of (class, column) as one model for the kernels of `class_scores`."""
    classes, width = planes[0].shape
    model = aligned_zeros(len(planes), round_up(classes, CLASSES), round_up(width, LANES))
    for target, plane in zip(model, planes, strict=True):
        target[:classes, :width] = plane
    return model


def tile_room(count: int, model: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`staged` and `out` for those kernels."""
    return aligned_zeros(ROWS, BLOCK), np.zeros((round_up(count, ROWS), model.shape[1]))


def piece_of(source: Any, span: slice) -> Any:
    return source.rows(span) if isinstance(source, Sparse) else block(source, span)


def row_seconds(source: Any, classes: int) -> float:
    """About what one row's scores take."""
    if isinstance(source, Sparse):
        return source.size / source.shape[0] * (2e-9 + 2e-10 * classes) + 1e-8
    return source.shape[1] * (3e-10 + 3e-11 * classes) + 1e-8


class Linear:
    """A table of (column, class). A centre is subtracted from dense rows first."""

    def __init__(self, table: np.ndarray, centre: np.ndarray = _NO_CENTRE) -> None:
        self.table = np.require(table, np.float64, "CAW")
        self._centre = centre

    @cached_property
    def _model(self) -> np.ndarray:
        return packed(self.table.T)

    def __call__(self, rows: Any, reading: Reading) -> tuple[np.ndarray, int]:
        """The products of a `piece_of` rows, and the flags of what they held."""
        count, classes = rows.shape[0], self.table.shape[1]
        if isinstance(rows, Sparse):
            out = np.zeros((count, classes))
            return out, score_sparse(rows.parts, reading, self.table, np.empty(BLOCK), out)
        staged, out = tile_room(count, self._model)
        found = linear_scores(rows, reading, self._model, self._centre, staged, out)
        return out[:count, :classes], found
