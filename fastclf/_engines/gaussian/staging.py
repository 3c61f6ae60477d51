"""Passes of soft clustering over dense rows, a staged block at a time."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from fastclf._core.buffers import Spares, aligned_zeros, in_vectors, round_up
from fastclf._core.workers import Workers, spans
from fastclf.kernels.class_scores import STRIP
from fastclf.kernels.mixtures import stage

_BLOCK_CELLS = 1 << 15
_LONGEST_KEPT, _KEPT_BYTES = 256, 1 << 26
_STRIPE_SECONDS, _MOST_STRIPES, _STRIPES_BYTES = 5e-4, 32, 1 << 28


class Room:
    """One thread's memory. `extras` is for whatever else a pass makes once."""

    def __init__(self, size: int, width: int, columns: int, components: int) -> None:
        self.staged = np.zeros((size, max(columns, width + 2)))
        self.staged[:, width] = 1
        self.scores = aligned_zeros((size, in_vectors(components, float)))
        self.rows = self.staged  # the block as it was given
        self.extras: dict[str, Any] = {}


class Staging:
    """Rows less `centre`, then a 1, then their squares if `with_squares`, or else the sum."""

    def __init__(
        self,
        rows: np.ndarray,
        centre: np.ndarray,
        with_squares: bool,
        components: int,
        workers: Workers,
    ) -> None:
        self.rows, self.centre, self.workers, self.with_squares = (
            rows,
            centre,
            workers,
            with_squares,
        )
        self.count, self.width = rows.shape
        self.columns, self.components = self.width * (1 + with_squares) + 1, components
        size = max(2 * STRIP, _BLOCK_CELLS // (self.columns + components + 8))
        self.size = round_up(min(size, self.count), STRIP)
        self._rooms, self._keeps = Spares[Room](), False
        self._kept: dict[tuple[int, int], np.ndarray] = {}

    def for_many_passes(self) -> Self:
        """Short rows take longer to stage than to read staged."""
        self._keeps = self.width <= _LONGEST_KEPT and 8 * self.count * self.columns <= _KEPT_BYTES
        return self

    def row_seconds(self) -> float:
        return 1e-8 + self.components * 5e-9 + self.columns * (3e-10 + self.components * 8e-11)

    def map[Result](
        self,
        function: Callable[[Iterator[tuple[slice, np.ndarray, np.ndarray]], Room], Result],
        row_seconds: float,
        state_bytes: int = 1,
    ) -> list[Result]:
        """function(blocks, room) for each stripe, where a block is (span, staged rows, scores).

        The stripes depend on the shapes alone, so that sums round alike on any number of threads.
        """
        seconds = self.count * row_seconds
        most = min(seconds / _STRIPE_SECONDS, _MOST_STRIPES, _STRIPES_BYTES / state_bytes)
        stripes = spans(self.count, -(-self.count // (1 << max(1, int(most)).bit_length() - 1)))

        def blocks(stripe: slice, room: Room) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
            for start in range(stripe.start, stripe.stop, self.size):
                if self.workers.stop[0]:
                    return
                span = slice(start, min(start + self.size, stripe.stop))
                room.rows, count = self.rows[span], span.stop - start
                if (staged := self._kept.get((start, count))) is None:
                    stage(room.rows, self.centre, self.with_squares, staged := room.staged[:count])
                    if self._keeps and self.with_squares == (self.columns > self.width + 1):
                        self._kept[start, count] = staged.copy()
                yield span, staged, room.scores[:count]

        def run(stripe: slice) -> Result:
            room = self._rooms.take(
                lambda: Room(self.size, self.width, self.columns, self.components)
            )
            result = function(blocks(stripe, room), room)
            self._rooms.give(room)
            return result

        return self.workers.map(run, stripes, seconds if len(stripes) > 1 or seconds > 0.1 else 0)

    def new_sums(self) -> np.ndarray:
        """For staged.T @ scores."""
        return np.zeros((self.columns, in_vectors(self.components, float)))
