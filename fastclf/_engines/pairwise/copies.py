"""The index of rows that repeat often.

No bound tells copies apart, so a filter passes them all. But ties go to the lower row, so only
the first k copies of a row can be among anyone's k nearest.
"""

import numpy as np

from fastclf._core.rows import Rows, sample_rows
from fastclf._core.workers import Workers
from fastclf._engines.pairwise.dense import DenseIndex
from fastclf._engines.pairwise.metrics import Measure
from fastclf._engines.pairwise.requests import Index, Request
from fastclf.kernels.copies import count_earlier_copies

_KEPT_COPIES = 32
_FEWEST_ROWS = 2048
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 128, 64


def earlier_copies(rows: np.ndarray) -> np.ndarray | None:
    """How many each row has, or None if few rows have many."""
    count, width = rows.shape
    if count < _FEWEST_ROWS:
        return None
    glimpse = sample_rows(rows[:, :: -(-width // _SAMPLE_COLUMNS)], _SAMPLE_ROWS)
    if len({row.tobytes() for row in glimpse}) > 0.9 * _SAMPLE_ROWS:
        return None
    raw, copies = rows.view(np.uint8), np.empty(count, np.int32)
    multipliers = np.random.default_rng(0).integers(2**32, size=raw.shape[1], dtype=np.uint32)
    count_earlier_copies(raw, multipliers, np.zeros((2 << count.bit_length(), 2), np.int32), copies)
    return copies if np.mean(copies >= _KEPT_COPIES) > 0.1 else None


class ThinnedIndex(Index):
    """Searches the kept rows where they suffice, and all rows otherwise."""

    def __init__(
        self, rows: np.ndarray, copies: np.ndarray, measure: Measure, workers: Workers
    ) -> None:
        self._rows, self._copies, self._measure = rows, copies, measure
        self._whole = DenseIndex(rows, measure, workers)
        self._thin: dict[int, tuple[Index, np.ndarray] | None] = {}
        self._thinned_for(1, workers)
        self.count, self.seconds_per_query = len(rows), self._whole.seconds_per_query
        self.block_multiple = self._whole.block_multiple

    def _thinned_for(self, k: int, workers: Workers) -> tuple[Index, np.ndarray] | None:
        """An index that holds the first k copies or more, and its rows, if that saves anything."""
        most = _KEPT_COPIES << ((k - 1) // _KEPT_COPIES).bit_length()
        if k and most not in self._thin:
            kept = np.flatnonzero(self._copies < most)
            pays = len(kept) < (0.9 if most == _KEPT_COPIES else 0.5) * len(self._rows)
            index = DenseIndex(self._rows[kept], self._measure, workers) if pays else None
            self._thin[most] = (index, kept) if index else None
        return self._thin[most] if k else None

    def prepare(self, n_queries: int, k: int, workers: Workers) -> None:
        (self._thinned_for(k, workers) or [self._whole])[0].prepare(n_queries, k, workers)

    def block_rows_for(self, k: int) -> int:
        return self._whole.block_rows_for(k)

    def bytes_per_query(self, queries: Rows) -> int:
        return self._whole.bytes_per_query(queries)

    def answer(self, request: Request) -> None:
        thin = self._thinned_for(request.k, request.workers)
        if len(request.groups.of_row) or not thin:
            self._whole.answer(request)
            return
        thin[0].answer(request)
        request.best.rows[...] = thin[1].take(request.best.rows, mode="clip")
