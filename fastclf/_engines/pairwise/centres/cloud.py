"""The rows to cluster, and the passes that compare them with centres."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.blocks import UNWEIGHTED, Labelled
from fastclf._core.buffers import Spares, aligned_zeros, in_vectors, round_up, staging_room
from fastclf._core.rows import Rows, refuse_overflow, sample_rows
from fastclf._core.workers import Workers, spans
from fastclf._engines.gaussian.moments import moments_of
from fastclf._engines.pairwise.centres.seeding import Trial, greedy_seeds
from fastclf._engines.pairwise.postings import lines_of
from fastclf.kernels import centres as kernels
from fastclf.kernels.centres import Bounds, Centres, Points, Room
from fastclf.kernels.codes import UNIT_ROUNDOFF
from fastclf.kernels.narrow_centres import LANES, assign_across, estimate_across, lay_across
from fastclf.kernels.seeding import try_centres
from fastclf.kernels.transposition import SIDE

_BLOCK_CELLS = 1 << 16
_TILED_CELLS = 1 << 18
_SPAN_SECONDS = 1e-3
_NO_TABLE, _NO_SQUARES = np.empty((0, 0), np.float32), np.empty((0, 3))
_EACH_WIDTH, _EACH_CENTRES = 64, 24  # from which a bound for each centre pays
_SPARE_BYTES = 1 << 27  # what those bounds, or tiles, may take beyond X's size
_NARROW_WIDTH, _NARROW_PRODUCTS = 128, 100 * LANES


def dense_rows(rows: Any, members: Any) -> np.ndarray:
    part = rows[members]
    return np.array(part.toarray() if sp.issparse(part) else part, float, order="C")


class Cloud:
    """Rows in the kernels' form, in a frame around `near`: a few dense rows from among them."""

    def __init__(self, rows: Any, near: np.ndarray, workers: Workers) -> None:
        self.rows, self.workers, (self.count, self.width) = rows, workers, rows.shape
        self._is_sparse, self._rooms = sp.issparse(rows), defaultdict[int, Spares[Room]](Spares)
        self.table = lines_of(rows) if self._is_sparse else rows
        self.cells_per_row = rows.size / self.count
        with np.errstate(over="ignore", invalid="ignore"):
            origin = np.zeros(self.width) if self._is_sparse else near.mean(axis=0)
            size = float(np.abs(near - origin).max())
        # Narrower rows move into the frame in float32, with the same one rounding.
        dtype, most = (
            (float, 400) if self._is_sparse or rows.dtype == np.float64 else (np.float32, 60)
        )
        with np.errstate(over="ignore"):
            origin = origin.astype(dtype)
        self._frame = origin, math.ldexp(1.0, -min(max(math.frexp(size)[1], -most), most))
        terms = 0 if self._is_sparse else min(self.width, 512) + self.width // 64
        rounding = (2 * terms + 16) * UNIT_ROUNDOFF  # of the products, and of a row's own square
        scales = np.full(self.width, self._frame[1], dtype)
        self._points = Points(self.table, origin, scales, np.empty(0), rounding)
        self._tiles: np.ndarray | None = None

    def _refuse_overflow(self) -> None:
        """For rows whose length float32 cannot hold. It may also be NaN."""
        gaps = self.gaps(self._frame[0][None].astype(float), np.zeros(self.count, np.int32))
        refuse_overflow(gaps.max(), 1e300)

    def _centres(self, places: np.ndarray) -> Centres:
        shape = self.width + 1, in_vectors(len(places), np.float32)
        table = aligned_zeros(shape, float if self._is_sparse else np.float32)
        longest = kernels.fill_table(places, *self._frame, table)
        return Centres(places, self._squares(places), table, longest, _NO_TABLE)

    def _squares(self, places: np.ndarray) -> np.ndarray:
        if not self._is_sparse:
            return _NO_SQUARES
        kernels.split_squares(places, squares := np.empty((len(places), 3)))
        return squares

    def _spans(self, columns: int, share: float = 1) -> tuple[list[slice], float]:
        """They depend on the shapes alone. Also the time, if `share` of the rows need products."""
        per_cell = 3e-10 + columns * (3e-10 if self._is_sparse else 2e-11)
        per_row = 2e-8 + self.cells_per_row * per_cell
        pieces = spans(self.count, max(192, int(_SPAN_SECONDS / per_row)))
        return pieces, self.count * (3e-9 + share * per_row) * (len(pieces) > 1)

    def _map(
        self, function: Callable[[slice, Room], Any], centres: Centres, share: float = 1
    ) -> list[Any]:
        """Over spans of rows, each with scratch memory. The first pass must score every row."""
        columns = centres.table.shape[1]
        rooms = self._rooms[columns]
        if is_first := not len(self._points.lengths):
            self._points = self._points._replace(lengths=np.full(self.count, -1.0))

        def run(span: slice) -> Any:
            room = rooms.take(lambda: self._new_room(columns))
            result = function(span, room)
            rooms.give(room)
            return result

        results = self.workers.map(run, *self._spans(columns, share))
        if is_first and not self._points.lengths.max() < 1e18:
            self._refuse_overflow()
        return results

    def _new_room(self, columns: int) -> Room:
        width = 0 if self._is_sparse else self.width
        count = min(self.count, 96, max(6, _BLOCK_CELLS // (width + columns) // 6 * 6))
        staged = staging_room(count, width + 1, np.float32)
        staged[:, width] = 1
        scores = aligned_zeros((count, columns), np.float32)
        return Room(np.empty(count, np.int64), staged, scores, np.empty(columns))

    def gaps(self, places: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's squared distance to its own centre."""
        out = np.empty(self.count)
        centres = Centres(places, self._squares(places), _NO_TABLE, 0.0, _NO_TABLE)
        self.workers.map_rows(
            lambda span: kernels.own_gaps(self.table, span.start, centres, labels, out[span]),
            self.count,
            int(4 * self.cells_per_row) + 16,
        )
        return out

    def variance(self) -> float:
        """The mean of the columns' variances."""
        known = Labelled(np.zeros(self.count, np.int32), UNWEIGHTED, 1)
        moments = moments_of(Rows(self.rows, checked=True), known, None, self.workers)
        return float(moments[2].mean()) / self.count

    def _is_narrow(self, centres: int) -> bool:
        if self._is_sparse or 4 * self.rows.size > self.rows.nbytes + _SPARE_BYTES:
            return False
        return self.width <= _NARROW_WIDTH and centres * (self.width + 8) <= _NARROW_PRODUCTS

    @cached_property
    def _origins(self) -> np.ndarray:
        return self._frame[0][None].repeat(LANES, axis=0).ravel()

    def _map_tiles(
        self, function: Callable[[slice, np.ndarray], Any], centres: int, will_return: bool
    ) -> list[Any]:
        """Over spans of rows and their tiles, which are kept if there will be another pass."""
        parts = self.count * (self.width + 4) // _TILED_CELLS
        size = round_up(-(-self.count // max(1, round_up(parts, 2))), LANES)
        if is_first := self._tiles is None:
            count = -(-self.count // LANES) * will_return
            kept = aligned_zeros((count, self.width + 1, LANES), np.float32) if count else None
        else:
            kept = self._tiles
        overflows = False

        def run(span: slice) -> Any:
            nonlocal overflows
            first, stop = span.start // LANES, -(-span.stop // LANES)
            shape = stop - first, self.width + 1, LANES
            tiles = np.empty(shape, np.float32) if kept is None else kept[first:stop]
            if is_first:
                scratch = np.zeros((2, LANES * (self.width + SIDE)), np.float32)
                frame = self._origins, self._points.scales[0]
                if not lay_across(self.rows[span].ravel(), frame, scratch, tiles):
                    overflows = True
            return function(span, tiles)

        pieces = spans(self.count, size)
        seconds = self.count * (self.width + 8) * (3e-11 + 2e-11 * centres + 3e-10 * is_first)
        results = self.workers.map(run, pieces, seconds * (len(pieces) > 1))
        if overflows:
            self._refuse_overflow()
        self._tiles = kept
        return results

    def new_bounds(self, centres: int, will_move: bool) -> Bounds:
        labels, each = np.zeros(self.count + LANES, np.int32), _NO_TABLE
        if self._is_narrow(centres):
            return Bounds(labels, np.empty(0), np.empty(0), each)
        pays = not self._is_sparse and self.width >= _EACH_WIDTH and centres >= _EACH_CENTRES
        if pays and will_move and 4 * self.count * centres <= self.rows.nbytes + _SPARE_BYTES:
            each = np.zeros((self.count, centres), np.float32)
        return Bounds(labels, np.full(self.count, np.inf), np.zeros(self.count), each)

    def nearest(self, places: np.ndarray) -> np.ndarray:
        return self.assign(places, self.new_bounds(len(places), False), will_move=False)

    def assign(
        self, places: np.ndarray, bounds: Bounds, drifts: Any = None, will_move: bool = True
    ) -> np.ndarray:
        """The labels, after bringing `bounds` up to date."""
        centres, share = self._centres(places), 1 if drifts is None else 0.4
        if not len(bounds.upper):

            def label(span: slice, tiles: np.ndarray) -> None:
                assign_across(self._points, tiles, span.start, centres, bounds.labels)

            self._map_tiles(label, len(places), will_move)
            return bounds.labels[: self.count]
        kernel = kernels.assign
        if drifts is None:
            drifts = np.zeros((len(places), 2))
        elif len(bounds.each):
            kernel = kernels.assign_by_each
            centres = centres._replace(turned=centres.table.T.copy())
            with np.errstate(over="ignore"):
                drifts = np.nextafter((drifts[:, 0] * self._frame[1]).astype(np.float32), np.inf)

        def run(span: slice, room: Room) -> None:
            kernel(self._points, (span.start, span.stop), centres, drifts, room, bounds)

        self._map(run, centres, share)
        return bounds.labels[: self.count]

    def seeds(self, count: int, weights: np.ndarray, random: Any) -> np.ndarray:
        return dense_rows(self.rows, self.seed_rows(count, weights, random))

    def seed_rows(self, count: int, weights: np.ndarray, random: Any) -> np.ndarray:
        return greedy_seeds(self._try_rows, count, weights, random)

    def _try_rows(self, members: list[int], best: int, trial: Trial) -> list[Any]:
        """As `TryRows` describes."""
        centres, (weights, closest, gaps) = self._centres(dense_rows(self.rows, members)), trial
        is_narrow = self._is_narrow(len(gaps))
        estimate = estimate_across if is_narrow else kernels.estimate

        def run(span: slice, room: Any) -> tuple[slice, np.ndarray]:
            ends, totals = (span.start, span.stop), np.empty(len(members))
            closest[span] = gaps[best, span]
            estimate(self._points, ends, centres, room, gaps)
            try_centres(self._points, ends, centres, (closest, weights), gaps, totals)
            return span, totals

        return self._map_tiles(run, 3 * len(gaps), True) if is_narrow else self._map(run, centres)


def cloud_of(rows: Any, workers: Workers) -> Cloud:
    members = sample_rows(np.arange(rows.shape[0]), max(2, min(32, (1 << 18) // rows.shape[1])))
    return Cloud(rows, dense_rows(rows, members), workers)
