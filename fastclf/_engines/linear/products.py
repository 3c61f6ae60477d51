"""rows @ table, for dense or sparse rows and a table with one column a class."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastclf._core.blocks import Sparse, block
from fastclf._core.buffers import aligned_zeros, in_vectors, round_up, staging_room
from fastclf._core.sparse import for_kernels
from fastclf._core.workers import Workers, spans
from fastclf.kernels import class_scores
from fastclf.kernels.class_scores import BLOCK, CLASSES, LANES, PANEL, ROWS, STRIP
from fastclf.kernels.class_sums import Reading, score_sparse
from fastclf.kernels.matmul import ADDING, FLIPPED, multiply

SECONDS_PER_PRODUCT = 4e-11
_LEAST_BAND = 48  # rows of a product that one task takes
NARROW = 96
_STAGED_ROWS, _STRIPE_SECONDS = 768, 4e-4
_NO_CENTRE = np.empty(0)
_TILE_OVERHEAD = 100  # instructions that sum a tile's lanes
_ROW_OVERHEAD = 30  # and that stage a row by itself


def product(a: np.ndarray, count: int, b: np.ndarray, mode: int, workers: Workers) -> np.ndarray:
    """The first rows of a @ b, or with FLIPPED of a.T @ b, in their own type.

    Not by BLAS, whose threads would go on spinning beside ours.
    """
    padded, width = b, b.shape[1]
    if in_vectors(width, b.dtype) > width:
        padded = aligned_zeros((len(b), in_vectors(width, b.dtype)), b.dtype)
        padded[:, :width] = b
    out = aligned_zeros((count, padded.shape[1]), b.dtype)
    bands = spans(count, max(_LEAST_BAND, count // 8))
    seconds = out.size * len(b) * SECONDS_PER_PRODUCT
    workers.map(lambda band: multiply(a, band.start, padded, out[band], mode), bands, seconds)
    return out[:, :width]


def lower_squares(rows: np.ndarray, side: int, workers: Workers) -> np.ndarray:
    """The lower triangle of rows.T @ rows, for `side` columns that are padded to whole vectors."""
    out = np.empty((side, side))

    def fill(band: slice) -> None:
        part = aligned_zeros((band.stop - band.start, in_vectors(band.stop, float)))
        multiply(rows, band.start, rows, part, FLIPPED)
        out[band, : band.stop] = part[:, : band.stop]

    bands = spans(side, _LEAST_BAND)[::-1]
    workers.map(fill, bands, len(rows) * side * side * SECONDS_PER_PRODUCT / 2)
    return out


def narrow_squares(
    stage: Callable[[slice, np.ndarray], None], count: int, width: int, workers: Workers
) -> np.ndarray:
    """Z.T @ Z, where stage(span, out) writes some rows of Z to the first columns of `out`.

    Up to NARROW columns this is as fast as BLAS, whose threads would slow the next call.
    """

    def add_stripe(stripe: slice) -> np.ndarray:
        room = staging_room(min(count, _STAGED_ROWS), width, np.float64)
        total = aligned_zeros((width, in_vectors(width, np.float64)))
        for start in range(stripe.start, stripe.stop, len(room)):
            part = room[: stripe.stop - start]
            stage(slice(start, start + len(part)), part)
            multiply(part, 0, part, total, FLIPPED + ADDING)
        return total

    seconds = count * (width + 16) ** 2 * SECONDS_PER_PRODUCT
    stripes = spans(count, -(-count // min(max(1, int(seconds / _STRIPE_SECONDS)), 32)))
    return np.add.reduce(workers.map(add_stripe, stripes, seconds))[:, :width]


def packed(*planes: np.ndarray) -> np.ndarray:
    """Arrays of (class, column) as one model for the kernels of `class_scores`."""
    classes, width = planes[0].shape
    model = aligned_zeros((len(planes), round_up(classes, CLASSES), round_up(width, LANES)))
    for target, plane in zip(model, planes, strict=True):
        target[:classes, :width] = plane
    return model


def tile_room(count: int, model: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`staged` and `out` for those kernels."""
    return aligned_zeros((ROWS, BLOCK)), np.zeros((round_up(count, ROWS), model.shape[1]))


def piece_of(source: Any, span: slice) -> Any:
    return source.rows(span) if isinstance(source, Sparse) else block(source, span)


def row_seconds(source: Any, classes: int) -> float:
    """About what one row's scores take."""
    if isinstance(source, Sparse):
        return source.size / source.shape[0] * (2e-9 + 2e-10 * classes) + 1e-8
    return source.shape[1] * (3e-10 + 3e-11 * classes) + 1e-8


def unpadded(padded: np.ndarray, count: int, factor: float, bias: np.ndarray) -> np.ndarray:
    out = np.empty((count, len(bias)))
    class_scores.unpad(padded, factor, bias, out)
    return out


class Linear:
    """A table of (column, class), and a bias. A centre is subtracted from dense rows first."""

    def __init__(self, table: np.ndarray, bias: Any = 0, centre: np.ndarray = _NO_CENTRE) -> None:
        self.table = for_kernels(table, np.float64)
        width, classes = table.shape
        self._bias, self._centre = np.full(classes, bias, np.float64), centre
        self._lanes = LANES if classes <= LANES else 3 * LANES
        if round_up(classes, PANEL) < round_up(classes, self._lanes):
            self._lanes = PANEL
        across = width * round_up(classes, self._lanes) / LANES * ROWS
        along = -(-classes // CLASSES) * (width / LANES * ROWS * CLASSES + _TILE_OVERHEAD)
        self._is_short = width <= BLOCK and across < along + ROWS * _ROW_OVERHEAD

    @cached_property
    def _model(self) -> np.ndarray:
        return packed(self.table.T)

    @cached_property
    def _panels(self) -> tuple[np.ndarray, np.ndarray]:
        lines = np.concatenate([self.table, self._bias[None]])
        panels = aligned_zeros((-(-lines.shape[1] // self._lanes), len(lines), self._lanes))
        for p, panel in enumerate(panels):
            part = lines[:, p * self._lanes : (p + 1) * self._lanes]
            panel[:, : part.shape[1]] = part
        return panels, self._centre[None].repeat(STRIP, axis=0).ravel()

    def __call__(self, rows: Any, reading: Reading) -> tuple[np.ndarray, int]:
        """The scores of a `piece_of` rows, and the flags of what they held."""
        (count, width), classes = rows.shape, len(self._bias)
        if isinstance(rows, Sparse):
            out, staged = np.empty((count, classes)), np.empty(BLOCK)
            return out, score_sparse(rows.parts, reading, self.table, self._bias, staged, out)
        if self._is_short:
            (panels, centre), staged = self._panels, np.zeros(STRIP * width)
            out = np.empty(round_up(count, ROWS) * classes + self._lanes)
            found = class_scores.panel_scores(
                rows.reshape(-1), reading, panels, classes, centre, staged, out
            )
            return out[: count * classes].reshape(count, classes), found
        staged, out = tile_room(count, self._model)
        found = class_scores.linear_scores(rows, reading, self._model, self._centre, staged, out)
        return unpadded(out, count, 1.0, self._bias), found
