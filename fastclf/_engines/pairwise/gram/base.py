"""What every source of Gram values offers."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.buffers import round_up
from fastclf._core.workers import Workers, spans
from fastclf.kernels.cpu import TILE_ROWS
from fastclf.kernels.gram import (
    DECAY,
    OUTPUT_LANES,
    PLAIN,
    POWER,
    TANH,
    Formula,
    Weights,
    mirror,
    shape_values,
    weigh_values,
)
from fastclf.kernels.tiles import STRIP_ROWS

COLUMN_STEP = 64  # every panel width divides this
_TASK_SECONDS, _LONGEST_TASK_SECONDS = 4e-3, 0.05
_REUSING_ROWS = 3 * STRIP_ROWS  # fewer would wait for the columns to come from memory
_UNFUSED_VALUES = 1 << 17


class Function(NamedTuple):
    """The SVM's kernel function. "gaps", the squared distance, is what "rbf" is made from."""

    name: str
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1

    @property
    def of_gaps(self) -> bool:
        return self.name in ("rbf", "gaps")

    def formula(self, factor: float = 1.0) -> Formula:
        gamma, coef0 = float(self.gamma), float(self.coef0)
        if self.name == "rbf":
            return Formula(DECAY, 1, -gamma, 0.0, factor)
        if self.name == "sigmoid":
            return Formula(TANH, 1, gamma, coef0, factor)
        if self.name == "poly":
            return Formula(POWER, int(self.degree), gamma, coef0, factor)
        return Formula(PLAIN, 1, 1.0, 0.0, factor)


class Columns(NamedTuple):
    """Rows made ready to be the columns of a block."""

    packed: Any
    terms: np.ndarray


def one_output(coef: np.ndarray) -> Weights:
    return Weights(coef.reshape(-1, 1), np.array([0, len(coef)]), np.zeros((1, 1), np.int32))


class Gram:
    """The Gram values of a set of rows. `members` are int64 positions among those rows.

    A subclass gives `_pack` and `_sums`.
    """

    dtype: np.dtype[Any] = np.dtype(np.float64)
    noise = 0.0  # the typical error of a float32 value
    exact: Gram  # the float64 twin of a float32 Gram
    columns_at_once = 2048

    def __init__(self, formula: Formula, terms: np.ndarray, seconds: float) -> None:
        self.formula = formula
        self.terms = terms
        self.seconds = seconds  # for one value, on one core
        self.times_seconds = seconds  # the same, inside `times`

    def __len__(self) -> int:
        return len(self.terms)

    def _pack(self, members: np.ndarray) -> Any:
        return members

    def _sums(self, members: np.ndarray, packed: Any) -> np.ndarray:
        raise NotImplementedError

    def columns(self, members: np.ndarray) -> list[Columns]:
        """The rows `members` as columns, in pieces of `columns_at_once`."""
        pieces = [members[span] for span in spans(len(members), self.columns_at_once)]
        return [Columns(self._pack(piece), self.terms[piece]) for piece in pieces]

    def fill(self, members: np.ndarray, columns: Columns, out: np.ndarray, left: int) -> None:
        """Write the values to out[i, left + j]."""
        for span in spans(len(members), max(1, _UNFUSED_VALUES // len(columns.terms))):
            sums, terms = self._sums(members[span], columns.packed), self.terms[members[span]]
            shape_values(self.formula, sums, terms, columns.terms, out[span.start :], left)

    def weigh(
        self, members: np.ndarray, columns: Columns, weights: Weights, out: np.ndarray
    ) -> None:
        """Add the weighed values of row members[i] to out[i]."""
        at_once = min(len(members), max(1, _UNFUSED_VALUES // len(columns.terms)))
        values = np.zeros((round_up(at_once, TILE_ROWS), len(columns.terms)), self.dtype)
        lanes = np.empty((TILE_ROWS, OUTPUT_LANES))
        for span in spans(len(members), at_once):
            self.fill(members[span], columns, values, 0)
            weigh_values(values, weights, lanes, out[span])

    def row_tasks(self, count: int, columns: int, workers: Workers) -> list[slice]:
        """Pieces of `count` rows that share out well and are over soon."""
        seconds = count * columns * self.seconds
        threads = workers.threads_for(seconds)
        each = max(2, min(2 * seconds / _TASK_SECONDS, count / _REUSING_ROWS) // threads)
        pieces = max(1, threads * each * (threads > 1), seconds / _LONGEST_TASK_SECONDS)
        return spans(count, round_up(max(STRIP_ROWS, math.ceil(count / pieces)), TILE_ROWS))

    def fill_strip(
        self,
        block: np.ndarray,
        corner: tuple[int, int],
        members: np.ndarray,
        pieces: list[Columns],
        workers: Workers,
    ) -> None:
        """Fill a rectangle of a symmetric block, off its diagonal, and the mirror image."""
        top, width = corner[0], sum(len(piece.terms) for piece in pieces)

        def fill_rows(span: slice) -> None:
            left = corner[1]
            for piece in pieces:
                if workers.stop[0]:
                    return
                self.fill(members[span], piece, block[top + span.start :], left)
                left += len(piece.terms)
            mirror(block, top + span.start, top + span.stop, corner[1], left)

        tasks = self.row_tasks(len(members), width, workers)
        workers.map(fill_rows, tasks, len(members) * width * self.seconds)

    def fill_square(
        self, block: np.ndarray, at: int, members: np.ndarray, workers: Workers
    ) -> None:
        """Fill the square of a symmetric block whose corner is (at, at), computing about half."""
        count = len(members)
        width = min(self.columns_at_once, round_up(max(256, count // 16), COLUMN_STEP))

        def fill_below(span: slice) -> None:
            (piece,), left = self.columns(members[span]), at + span.start
            rows_at_once = round_up(int(0.05 / (width * self.seconds)) + 1, STRIP_ROWS)
            for top in range(span.start, count, rows_at_once):
                if not workers.stop[0]:
                    self.fill(members[top : top + rows_at_once], piece, block[at + top :], left)
            if span.stop < count:
                mirror(block, at + span.stop, at + count, left, at + span.stop)

        workers.map(fill_below, spans(count, width), count * count * self.seconds / 2)

    def add_weighed(
        self,
        members: np.ndarray,
        pieces: list[tuple[Columns, Weights]],
        out: np.ndarray,
        workers: Workers,
    ) -> None:
        """`weigh` on all cores. Each row's sum keeps one order."""
        width = sum(len(columns.terms) for columns, _ in pieces)

        def weigh_rows(span: slice) -> None:
            for columns, weights in pieces:
                if not workers.stop[0]:
                    self.weigh(members[span], columns, weights, out[span])

        tasks = self.row_tasks(len(members), width, workers)
        workers.map(weigh_rows, tasks, len(members) * width * self.seconds)

    def times(
        self, members: np.ndarray, centres: np.ndarray, coef: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """K[members][:, centres] @ coef."""
        out = np.zeros((len(members), 1))
        # Packed columns take as much memory as their rows, so only some are packed at a time.
        for group in spans(len(centres) if len(members) else 0, 4 * self.columns_at_once):
            parts = spans(group.stop - group.start, self.columns_at_once)
            weights = [one_output(coef[group][part]) for part in parts]
            pieces = list(zip(self.columns(centres[group]), weights, strict=True))
            self.add_weighed(members, pieces, out, workers)
        return out[:, 0]
