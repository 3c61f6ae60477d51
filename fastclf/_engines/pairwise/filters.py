"""Running one filter over a block of queries: scan, review, and scan on."""

from typing import NamedTuple

import numpy as np

from fastclf._engines.pairwise.packing import aligned_zeros, new_strip, round_up
from fastclf._engines.pairwise.requests import Request
from fastclf.kernels.shortlist import (
    ABANDONED,
    SIEVE_LANES,
    Judges,
    Ledger,
    Lists,
    Scratch,
    Sieve,
    review,
    scan,
    set_limits,
)
from fastclf.kernels.tiles import STRIP_ROWS, Panels, Source
from fastclf.kernels.topk import ABSENT

UNLIMITED = np.iinfo(np.int64).max


class Filter(NamedTuple):
    panels: Panels
    source: Source
    sieve: Sieve


class Shortlists:
    """The rows still in question for each query. `budget` is as in `Ledger.budgets`."""

    def __init__(self, request: Request, judges: Judges, length: int, budget: int) -> None:
        count, room = len(request.queries), length + STRIP_ROWS
        self._request, self._judges, self._length = request, judges, length
        self._lists = Lists(
            np.empty((count, room), np.float32),
            np.empty((count, room), np.int32),
            np.zeros(count, np.int64),
            np.full(count, np.inf),
        )
        if not request.k:
            set_limits(judges.metric, judges.scale, request.best.radii, self._lists.limits)
        heaps = np.full((count + 1, request.k), np.inf)
        self._ledger = Ledger(np.full(count, budget), heaps, np.empty(room + 1, np.uint32))

    def _review(self, longer_than: int) -> None:
        best, stop = self._request.best, self._request.workers.stop
        review(self._judges, self._ledger, self._lists, best, longer_than, stop)

    def filter(self, by: Filter, strips: np.ndarray) -> np.ndarray:
        """Search the strips through a filter. Returns the queries that ran out of budget."""
        request, lists, stop = self._request, self._lists, self._request.workers.stop
        columns = round_up(by.panels.initial.shape[1], SIEVE_LANES)
        scratch = Scratch(
            new_strip(by.panels),
            aligned_zeros((STRIP_ROWS, columns), np.float32),
            aligned_zeros((3, columns), np.float32),
        )
        while len(strips) and not stop[0] and lists.limits.max() > ABANDONED:
            strips = strips[scan(*by, strips, request.groups, lists, scratch, stop) :]
            self._review(self._length // 3 if len(strips) else 0)
        return np.flatnonzero(lists.limits == ABANDONED)

    def measure_all(self, strips: np.ndarray, n_rows: int) -> None:
        """Search the strips without a filter."""
        lists, groups = self._lists, self._request.groups
        at_once = self._length // STRIP_ROWS
        for start in range(0, len(strips), at_once):
            rows = (strips[start : start + at_once, None] + np.arange(STRIP_ROWS)).ravel()
            rows = rows[rows < n_rows]
            lists.rows[:, : len(rows)], lists.bounds[:, : len(rows)] = rows, 0
            if len(groups.of_row):
                own = groups.of_row[rows]
                hidden = (own == ABSENT) | (own == groups.of_query[:, None])
                lists.bounds[:, : len(rows)][hidden] = np.nan
            lists.counts[:] = len(rows)
            self._review(0)
