"""Gram values of dense rows, on the register tiles."""

from typing import Any

import numpy as np

from fastclf._core.buffers import Spares, aligned_zeros, round_up
from fastclf._core.workers import Workers
from fastclf._engines.pairwise.gram.base import COLUMN_STEP, Columns, Function, Gram, one_output
from fastclf._engines.pairwise.packing import in_type, new_strip, pack
from fastclf.kernels.cpu import PATH, TILE_ROWS
from fastclf.kernels.gram import (
    OUTPUT_LANES,
    Formula,
    Strip,
    Weights,
    dense_values,
    row_moments,
    shape_values,
)
from fastclf.kernels.tiles import (
    CODE_ZERO,
    STRIP_ROWS,
    TILES,
    CodeProducts,
    DifferingBits,
    Panels,
    Products,
    SquaredGaps,
)

_SECONDS_PER_BYTE_PAIR = 2.2e-12 * 512 / PATH.bits
_SLOWNESS = {CodeProducts: 1 if PATH.byte_dot else 3, DifferingBits: 6}  # against floats
_SECONDS_TO_SHAPE = 6e-11  # for each byte of a value
_PANEL_BYTES = 3 << 18  # of the columns packed in one piece, which should stay in cache
_STRIP_VALUES = 1 << 14
_NO_WEIGHTS = one_output(np.empty(0)), np.empty((0, 1))

SpareStrips = dict[Any, Spares[Strip]]  # scratch, which Grams of one width and function may share


def moments(rows: np.ndarray, origin: float, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    """Each row's sum of (value - origin), and of its square."""
    sums, squares = np.empty(len(rows)), np.empty(len(rows))
    workers.map_rows(
        lambda span: row_moments(rows[span], origin, sums[span], squares[span]),
        len(rows),
        rows[0].nbytes,
        passes=0.3,
    )
    return sums, squares


def exact_tile_dtype(rows: np.ndarray) -> np.dtype[Any]:
    if rows.dtype != np.uint8:
        return np.dtype(np.float64)
    return np.dtype(bool if rows[0].max() <= 1 and rows.max() <= 1 else np.uint8)


def _listed(formula: Formula, most: int) -> Formula:
    """For sums from 0 to `most`. Looking one up is faster than an exponential in float64."""
    sums, values = np.arange(most + 1.0)[None], np.empty((1, most + 1))
    shape_values(formula, sums, np.zeros(1), np.zeros(most + 1), values, 0)
    return formula._replace(by_sum=values[0])


class DenseGram(Gram):
    """`tile_dtype` is what the sums are computed in: bool or uint8 (exact), float32 or float64.

    `by_products` gets float64 gaps from products, which is faster but cancels far from the origin.
    """

    def __init__(
        self,
        rows: np.ndarray,
        function: Function,
        tile_dtype: Any,
        workers: Workers,
        dtype: Any = np.float64,
        strips: SpareStrips | None = None,
        by_products: bool = False,
    ) -> None:
        self.rows, self.dtype, self.tile_dtype = rows, np.dtype(dtype), np.dtype(tile_dtype)
        self._term: type[Panels] = SquaredGaps if function.of_gaps else Products
        factor, terms, width = 1.0, np.zeros(len(rows)), rows.shape[1]
        self._stored = rows
        if self.tile_dtype == np.bool_:
            self._term, self._stored = DifferingBits, np.packbits(rows, axis=1)
            if not function.of_gaps:
                factor, terms = -0.5, moments(rows, 0.0, workers)[0] / 2
        elif self.tile_dtype == np.uint8:
            self._term = CodeProducts
            sums, squares = moments(rows, float(CODE_ZERO), workers)
            factor = -2.0 if function.of_gaps else 1.0
            terms = squares if function.of_gaps else CODE_ZERO * (sums + CODE_ZERO * width / 2)
        elif by_products and function.of_gaps and self.tile_dtype == np.float64:
            self._term, factor, terms = Products, -2.0, moments(rows, 0.0, workers)[1]
        row_bytes = self._stored.shape[1] * self.tile_dtype.itemsize
        seconds = row_bytes * _SECONDS_PER_BYTE_PAIR * _SLOWNESS.get(self._term, 1)
        seconds += self.dtype.itemsize * _SECONDS_TO_SHAPE
        formula = function.formula(factor)
        if self._term is DifferingBits and function.of_gaps and self.dtype == np.float64:
            formula = _listed(formula, width)
        super().__init__(formula, terms, seconds)
        self.columns_at_once = round_up(
            min(2048, max(1024, _PANEL_BYTES // row_bytes)), COLUMN_STEP
        )
        self._strips = {} if strips is None else strips

    def _pack(self, members: np.ndarray) -> Panels:
        return pack(self._term, self._stored, members, self.tile_dtype)

    def _new_strip(self, panels: Panels, count: int, room: int) -> Strip:
        # A row of sums ends off a multiple of the page size, to spread a tile over the cache.
        shape = round_up(count, TILE_ROWS), room + 16
        summed_in = self.dtype if self.tile_dtype == np.bool_ else self.tile_dtype
        return Strip(
            new_strip(panels),
            in_type(TILES[self._term].staged_zero, panels.values.dtype),
            np.empty(count),
            aligned_zeros(shape, np.float32 if summed_in == np.float32 else np.float64),
            aligned_zeros(shape, self.dtype),
            np.empty((TILE_ROWS, OUTPUT_LANES)),
        )

    def _run(self, members: np.ndarray, columns: Columns, block: Any, weighed: Any) -> None:
        panels, side = columns.packed, (self._stored, self.terms, members)
        room = 1 << (panels.initial.shape[1] - 1).bit_length()
        # Narrow rows are bound by their sums' trip through the cache, wide ones by the panels'.
        is_narrow = panels.values.nbytes < _PANEL_BYTES // 2
        count = round_up(_STRIP_VALUES // room, TILE_ROWS) if is_narrow else STRIP_ROWS
        count = min(count, STRIP_ROWS, 1 << (len(self) - 1).bit_length())
        spare = self._strips.setdefault((count, room, self.tile_dtype), Spares())
        strip = spare.take(lambda: self._new_strip(panels, count, room))
        dense_values(panels, columns.terms, self.formula, side, strip, block, weighed)
        spare.give(strip)

    def fill(self, members: np.ndarray, columns: Columns, out: np.ndarray, left: int) -> None:
        self._run(members, columns, (out, left), _NO_WEIGHTS)

    def weigh(
        self, members: np.ndarray, columns: Columns, weights: Weights, out: np.ndarray
    ) -> None:
        self._run(members, columns, (np.empty((0, 0), self.dtype), 0), (weights, out))
