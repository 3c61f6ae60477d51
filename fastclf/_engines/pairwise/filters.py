"""Running one filter over a block of queries: scan, review, and scan on."""

import math
from typing import NamedTuple

import numpy as np

from fastclf._core.buffers import aligned_zeros, round_up
from fastclf._engines.pairwise.exhaustive import query_room
from fastclf._engines.pairwise.forecast import filtering_pays
from fastclf._engines.pairwise.packing import new_strip
from fastclf._engines.pairwise.requests import Request, forget, new_best
from fastclf.kernels.codes import Coded
from fastclf.kernels.cpu import PATH
from fastclf.kernels.shortlist import (
    ABANDONED,
    Judges,
    Ledger,
    Lists,
    Scratch,
    Sieve,
    review,
    scan,
    scan_singly,
    set_limits,
)
from fastclf.kernels.sieve import CHUNK, SIEVE_LANES, Seeds, Sums
from fastclf.kernels.tiles import CODE_ZERO, STRIP_ROWS, Panels, Source
from fastclf.kernels.topk import ABSENT

UNLIMITED = np.iinfo(np.int64).max
_LISTING_COST = 1500 if PATH.bits == 512 else 700  # of a row that passes, as in `Filter.cost`
_FEWEST_SEEDED = 400  # rows
_MOST_PADDED_K = 1024  # seeds take the memory of CHUNK queries, however few there are
_NO_SEEDS = Seeds(np.empty((0, 0), np.float32), np.empty((0, 0), np.int32))


class Filter(NamedTuple):
    panels: Panels
    source: Source
    sieve: Sieve
    looseness: int = 1  # about how many rows pass for each that is wanted

    @property
    def cost(self) -> int:
        """Of a pair of rows, in steps of a tile."""
        return int(self.panels.values.shape[1]) + 6


def _new_scratch(panels: Panels) -> Scratch:
    shapes = (STRIP_ROWS, CHUNK), (3, round_up(panels.initial.shape[1], CHUNK)), (STRIP_ROWS, 3)
    sums = Sums(*(aligned_zeros(shape, np.float32) for shape in shapes))
    hits = np.empty(STRIP_ROWS * CHUNK // SIEVE_LANES, np.int64)
    return Scratch(new_strip(panels), sums, hits, np.empty((STRIP_ROWS, 2), np.int64))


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
            set_limits(judges.metric, judges.scale, request.best.farthest, self._lists.limits)
        uppers = new_best(count, request.k) if len(judges.coded_rows.codes) else request.best
        scratch = np.empty(room + 1, np.uint32), query_room(judges.queries, judges.rows)
        self._ledger = Ledger(np.full(count, budget), uppers, *scratch)

    def _review(self, longer_than: int, passes: int = 4) -> None:
        best, stop = self._request.best, self._request.workers.stop
        review(self._judges, self._ledger, self._lists, best, longer_than, passes, stop)

    def _list(self, rows: np.ndarray) -> None:
        """Fill each query's list with its own rows."""
        lists, groups, length = self._lists, self._request.groups, rows.shape[-1]
        lists.rows[:, :length], lists.bounds[:, :length], lists.counts[:] = rows, 0, length
        if len(groups.of_row):
            own = groups.of_row[rows]
            lists.bounds[:, :length][(own == ABSENT) | (own == groups.of_query[:, None])] = np.nan

    def _seed(self, by: Filter, strips: np.ndarray, scratch: Scratch) -> None:
        """Set low limits from a sample's most promising rows, then forget those rows.

        Picking them takes no branch, whereas each row that passes a loose limit takes a wrong one.
        """
        request, count = self._request, len(self._request.queries)
        piles = min(2 * request.k + by.looseness, self._length)
        sampled = math.sqrt(
            _LISTING_COST * request.k * by.looseness * len(strips) * STRIP_ROWS / by.cost
        )
        strips = strips[: max(int(sampled), 2 * piles) // STRIP_ROWS + 1]
        shape = piles, scratch.sums.of_query.shape[1]
        seeds = Seeds(aligned_zeros(shape, np.float32), aligned_zeros(shape, np.int32))
        seeds.keys.fill(np.inf)
        scan(*by[:3], strips, request.groups, self._lists, seeds, scratch, request.workers.stop)
        self._list(seeds.rows[:, :count].T)
        self._lists.bounds[:, :piles][np.inf == seeds.keys[:, :count].T] = np.nan
        self._review(0, passes=1)
        self._lists.counts.fill(0)
        forget(self._ledger.uppers)
        forget(request.best)

    def filter(self, by: Filter, strips: np.ndarray) -> np.ndarray:
        """Search the strips through a filter. Returns the queries that ran out of budget."""
        request, lists, stop = self._request, self._lists, self._request.workers.stop
        scratch = _new_scratch(by.panels)
        fits = request.k <= _MOST_PADDED_K or 2 * len(request.queries) >= CHUNK
        if request.k and fits and len(strips) * STRIP_ROWS > _FEWEST_SEEDED + 12 * request.k:
            self._seed(by, strips, scratch)
        while len(strips) and not stop[0] and lists.limits.max() > ABANDONED:
            done = scan(*by[:3], strips, request.groups, lists, _NO_SEEDS, scratch, stop)
            strips = strips[done:]
            self._review(self._length // 3 if len(strips) else 0)
        return np.flatnonzero(lists.limits == ABANDONED)

    def filter_singly(self, queries: Coded, rows: Coded, strips: np.ndarray) -> bool:
        """Search the strips by codes, for queries too few to fill a tile.

        False, with nothing recorded, if a radius holds too many rows for that to pay.
        """
        request, (count, width) = self._request, queries.codes.shape
        padded = np.full((count, round_up(width, PATH.bits // 8)), CODE_ZERO, np.uint8)
        padded[:, :width] = queries.codes
        queries, stop = Coded(padded, queries.facts), request.workers.stop
        sums, is_first = np.empty(STRIP_ROWS), True
        while len(strips) and not stop[0]:
            done = scan_singly(queries, rows, strips, request.groups, self._lists, sums, stop)
            share = self._lists.counts.sum() / (count * done * STRIP_ROWS)
            if is_first and not request.k and not filtering_pays(width, share):
                return False
            strips, is_first = strips[done:], False
            self._review(0)
        return True
