"""The index of rows that repeat often.

No bound tells copies apart, so a filter passes them all. But ties go to the lower row, so only
the first k copies of a row can be among anyone's k nearest.
"""

import numpy as np

from fastclf._core.rows import sample_rows
from fastclf._core.workers import Workers
from fastclf._engines.pairwise.dense import DenseIndex
from fastclf._engines.pairwise.metrics import Measure
from fastclf._engines.pairwise.requests import LARGEST_LATE_BYTES, Index, Request
from fastclf.kernels.copies import count_earlier_copies
from fastclf.kernels.topk import ABSENT, Groups

_KEPT_COPIES = 32
_FEWEST_ROWS, _FEWEST_REGROUPED = 2048, 1024  # rows, and queries
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 128, 64


def earlier_copies(rows: np.ndarray) -> np.ndarray | None:
    """How many each row has, or None if few rows have many."""
    count, width = rows.shape
    if count < _FEWEST_ROWS:
        return None
    glimpse = sample_rows(rows[:, :: -(-width // _SAMPLE_COLUMNS)], _SAMPLE_ROWS)
    if len({row.tobytes() for row in glimpse}) > 0.9 * _SAMPLE_ROWS:
        return None
    copies = _count_copies(rows.view(np.uint8))
    return copies if np.mean(copies >= _KEPT_COPIES) > 0.1 else None


def _count_copies(raw: np.ndarray) -> np.ndarray:
    copies = np.empty(len(raw), np.int32)
    slots = np.zeros((2 << len(raw).bit_length(), 2), np.int32)
    multipliers = np.random.default_rng(0).integers(2**32, size=raw.shape[1], dtype=np.uint32)
    count_earlier_copies(raw, multipliers, slots, copies)
    return copies


class _Subset(DenseIndex):
    """Searches some of the rows, under their numbers among all."""

    def __init__(self, whole: DenseIndex, kept: np.ndarray, workers: Workers) -> None:
        super().__init__(whole.rows[kept], whole.measure, workers)
        self._kept = kept

    def answer(self, request: Request) -> None:
        if len((groups := request.groups).of_row):
            groups = groups._replace(of_row=groups.of_row[self._kept])
        super().answer(request._replace(groups=groups))
        request.best.rows[...] = self._kept.take(request.best.rows, mode="clip")


class ThinnedIndex(DenseIndex):
    """Searches the first copies where they suffice, and all rows otherwise."""

    def __init__(
        self, rows: np.ndarray, copies: np.ndarray, measure: Measure, workers: Workers
    ) -> None:
        super().__init__(rows, measure, workers)
        self._copies = copies
        self._thin = {_KEPT_COPIES: self._keeping(copies < _KEPT_COPIES, 0.9, workers)}

    def _keeping(self, is_kept: np.ndarray, most_share: float, workers: Workers) -> Index | None:
        pays = is_kept.mean() < most_share
        return _Subset(self, np.flatnonzero(is_kept), workers) if pays else None

    def narrowed(self, k: int, n_queries: int, groups: Groups, workers: Workers) -> Index:
        if not len(groups.of_row):
            most = _KEPT_COPIES << ((k - 1) // _KEPT_COPIES).bit_length()
            if most not in self._thin:
                self._thin[most] = self._keeping(self._copies < most, 0.5, workers)
            return self._thin[most] or self
        # This one is built for each search, from a copy of the rows with a hash table and codes.
        size = 2 * self.rows.nbytes + self.rows.size + 64 * self.count
        if n_queries < _FEWEST_REGROUPED or size > 2 * LARGEST_LATE_BYTES:
            return self
        # A query may not see the first copies. Keep k of each group, or so many that k are left.
        is_present = groups.of_row != ABSENT
        sizes = np.bincount(groups.of_row[is_present])
        is_by_group = k * len(sizes) <= k + sizes.max()
        keys = groups.of_row if is_by_group else is_present
        copies = _count_copies(
            np.hstack([part.view(np.uint8) for part in (self.rows, keys[:, None])])
        )
        is_kept = is_present & (copies < (k if is_by_group else k + sizes.max()))
        return self._keeping(is_kept, 0.9, workers) or self
