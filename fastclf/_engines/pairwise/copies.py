"""The index of rows that repeat often.

No bound tells copies apart, so a filter passes them all. But ties go to the lower row, so only
the first k copies of a row can be among anyone's k nearest.
"""

from collections.abc import Callable

import numpy as np

from fastclf._core.rows import Rows, sample_rows
from fastclf._core.workers import Workers
from fastclf._engines.pairwise.requests import Index, Request
from fastclf.kernels.copies import count_earlier_copies

_KEPT_COPIES = 32
_FEWEST_ROWS = 2048
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 128, 64


def rows_worth_keeping(rows: np.ndarray) -> np.ndarray | None:
    """The rows other than late copies, or None if that is nearly all of them."""
    count, width = rows.shape
    if count < _FEWEST_ROWS:
        return None
    glimpse = sample_rows(rows[:, :: -(-width // _SAMPLE_COLUMNS)], _SAMPLE_ROWS)
    if len({row.tobytes() for row in glimpse}) > 0.9 * _SAMPLE_ROWS:
        return None
    raw, copies = rows.view(np.uint8), np.empty(count, np.int32)
    multipliers = np.random.default_rng(0).integers(2**32, size=raw.shape[1], dtype=np.uint32)
    count_earlier_copies(raw, multipliers, np.zeros((2 << count.bit_length(), 2), np.int32), copies)
    kept = np.flatnonzero(copies < _KEPT_COPIES)
    return kept if len(kept) < 0.9 * count else None


class ThinnedIndex(Index):
    """Searches the kept rows where they suffice, and all rows otherwise."""

    def __init__(
        self, rows: np.ndarray, kept: np.ndarray, build: Callable[[np.ndarray], Index]
    ) -> None:
        self._whole, self._thin, self._kept = build(rows), build(rows[kept]), kept
        self.count, self.seconds_per_query = len(rows), self._whole.seconds_per_query
        self.block_rows, self.block_multiple = self._whole.block_rows, self._whole.block_multiple

    def prepare(self, n_queries: int, k: int, workers: Workers) -> None:
        (self._thin if 0 < k <= _KEPT_COPIES else self._whole).prepare(n_queries, k, workers)

    def bytes_per_query(self, queries: Rows) -> int:
        return self._whole.bytes_per_query(queries)

    def answer(self, request: Request) -> None:
        if len(request.groups.of_row) or not 0 < request.k <= _KEPT_COPIES:
            self._whole.answer(request)
            return
        self._thin.answer(request)
        request.best.rows[...] = self._kept.take(request.best.rows, mode="clip")
