"""The index of dense rows: a ladder of filters, cheapest first.

A query that a filter fails to narrow down runs out of budget there and starts again on the
next. The last rung has no budget.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastclf._core.rows import Rows, as_bytes, sample_rows
from fastclf._core.workers import Workers
from fastclf._engines.pairwise.exhaustive import measure_all
from fastclf._engines.pairwise.filters import UNLIMITED, Filter, Shortlists
from fastclf._engines.pairwise.forecast import (
    CODE_COST,
    NARROWEST_JUDGED_BY_CODES,
    TILE_ADVANTAGE,
    TRIAL_ROWS,
    codes_fit,
    filtering_pays,
    scanning_costs,
)
from fastclf._engines.pairwise.frames import choose_frame
from fastclf._engines.pairwise.metrics import Measure
from fastclf._engines.pairwise.packing import as_stored, pack
from fastclf._engines.pairwise.projection import DIRECTIONS, SAMPLE_ROWS, SKETCH_WIDTH, Projection
from fastclf._engines.pairwise.requests import LARGEST_LATE_BYTES, Index, Request
from fastclf.kernels import tiles
from fastclf.kernels.codes import SLACK, STEP, UNIT_ROUNDOFF, Coded
from fastclf.kernels.shortlist import OVERHEAD, Judges, Sieve, set_limits
from fastclf.kernels.sieve import CHUNK
from fastclf.kernels.tiles import HAS_COARSE_TILE, STRIP_ROWS, TILES, Panels, Source, panel_width

_NO_CODES = Coded(np.empty((0, 0), np.uint8), np.empty((0, 3)))

_PANEL_BYTES = 400 << 10
_LISTED_ROWS = 1 << 15
_WIDEST_TILED = 1 << 18  # wider rows would make a thread's buffers too large
_PLAIN_SCAN_CELLS = 1 << 15  # setting up a tile takes longer than measuring this many values
_SHORTCUT_LOOSENESS = 16
_LEAST_SAVING = 0.55 if HAS_COARSE_TILE else 0.68
_FEWEST_FORECAST, _LEAST_FORECAST_WORK = 256, 3e8  # queries, and products


def scattered_strips(count: int) -> np.ndarray:
    """The first rows of all strips, in an order that sees sorted data as a random sample."""
    strips = -(-count // STRIP_ROWS)
    stride = int(strips * 0.618) | 1
    while math.gcd(stride, strips) > 1:
        stride += 1
    return np.arange(strips) * stride % strips * STRIP_ROWS


def _list_length(width: int, k: int) -> int:
    """Longer lists put off measuring until limits are low, which pays when measuring is dear."""
    return 3 * k + min(16 + width // 2, 768) if k else 768


class Shortcut(NamedTuple):
    """Codes that are quicker to scan than the full ones, and looser."""

    rows: Coded
    projection: Projection | None  # None for coarse codes of the rows themselves


class DenseIndex(Index):
    can_share = True

    def __init__(self, rows: np.ndarray, measure: Measure, workers: Workers) -> None:
        self.rows, self.measure, self.norm = rows, measure, measure.norm
        self.count, self.width = rows.shape
        self.metric = measure.for_kernels(self.width)
        self.frame = choose_frame(rows, unit_rows=measure.name == "cosine")
        self.source = self.frame.source(rows)
        self.coded = self.words = self.grid = _NO_CODES
        if self.norm == 2:
            self.coded = self.frame.encode(self.source, workers)
        elif self.norm == 1 and rows.dtype != np.uint8:
            self.grid = self.frame.on_grid(rows, workers)
        self.strips = scattered_strips(self.count)
        self.block_multiple = panel_width(tiles.CodeProducts)
        self.block_rows = max(CHUNK, min(2048, _PANEL_BYTES // self.width // CHUNK * CHUNK))
        self.seconds_per_query = self.count * (self.width + 16) * 2e-11
        self.shortcut: Shortcut | None = None
        self._projection: Projection | None = None
        if self.count * SKETCH_WIDTH > LARGEST_LATE_BYTES:
            self._try_projection(self.count, 5, workers)

    def prepare(self, n_queries: int, k: int, radius: float, workers: Workers) -> set[Any]:
        if self.metric.p != 2:
            return set()
        if not self._is_projected and self.count * SKETCH_WIDTH <= LARGEST_LATE_BYTES:
            self._try_projection(n_queries, k, workers)
        is_small = self.count < 4 * TRIAL_ROWS or n_queries * self.rows.size < _LEAST_FORECAST_WORK
        is_small |= n_queries < _FEWEST_FORECAST
        if is_small or self._is_projected or not codes_fit(self.rows.shape, 1):
            return set()
        set_limits(self.metric, self.frame.scale, np.array([radius]), limit := np.empty(1))
        costs = scanning_costs(self.rows, self.frame, n_queries, (k, limit[0]), workers)
        if self.width < NARROWEST_JUDGED_BY_CODES and not self.has_small_values:
            costs.pop(tiles.CoarseCodeProducts, None)  # listing what they pass outweighs the tile
        term = min(costs, key=costs.__getitem__)
        if term is tiles.CoarseCodeProducts:
            self.shortcut = self.shortcut or Shortcut(
                self.frame.encode(self.source, workers, term), None
            )
            return {_Block.by_words}
        if term is tiles.WordProducts:
            if not len(self.words.codes):
                self.words = self.frame.encode(self.source, workers, term)
            return {_Block.by_shortcut, _Block.by_codes}
        return {_Block.by_shortcut}

    @property
    def _is_projected(self) -> bool:
        return bool(self.shortcut and self.shortcut.projection)

    @cached_property
    def has_small_values(self) -> bool:
        """Whether even coarse codes hold most rows exactly."""
        if self.rows.dtype != np.uint8 or self.frame.unit_rows:
            return False
        sample = self.frame.source(sample_rows(self.rows, 32))
        facts = self.frame.encode(sample, Workers(1), tiles.CoarseCodeProducts).facts
        return bool(np.mean(facts[:, STEP] == self.frame.scale) > 0.9)

    @cached_property
    def largest_slack(self) -> float:
        return float(self.grid.facts[:, SLACK].max())

    def _saving(self, n_queries: int) -> float:
        """The share of the tile's work that a projection saves, if every pair could be skipped."""
        count, width = self.count, self.width
        sketching = DIRECTIONS * width * (1 + (count + 8 * SAMPLE_ROWS) / n_queries)
        return 1 - (count * SKETCH_WIDTH + sketching) / (count * width * CODE_COST)

    def _projection_may_pay(self, n_queries: int) -> bool:
        fits = self.count >= 2 * SAMPLE_ROWS and self.width * SAMPLE_ROWS <= LARGEST_LATE_BYTES // 4
        return self.metric.p == 2 and fits and self._saving(n_queries) > _LEAST_SAVING

    def _try_projection(self, n_queries: int, k: int, workers: Workers) -> None:
        if not self._projection_may_pay(n_queries):
            return
        self._projection = projection = self._projection or Projection(self.coded, workers)
        survivors = projection.surviving_share(min(1.0, (k or 16) / self.count))
        if survivors * TILE_ADVANTAGE <= CODE_COST * max(0, self._saving(n_queries)):
            self.shortcut = Shortcut(projection.apply(self.coded, workers), projection)
            self.block_rows = max(self.block_rows, 512)

    def block_rows_for(self, k: int) -> int:
        """So few that their lists stay in cache."""
        return min(self.block_rows, max(2 * CHUNK, _LISTED_ROWS // k // CHUNK * CHUNK))

    def bytes_per_query(self, queries: Rows) -> int:
        return 32 * self.width + 10 * _list_length(self.width, 0)

    def answer(self, request: Request) -> None:
        queries = request.queries
        if sp.issparse(queries):
            queries = queries.toarray()
        if self.rows.dtype == np.uint8 and (narrow := as_bytes(queries)) is not None:
            queries = narrow
        ladder: list[Callable[[_Block], Any]] = [_Block.by_floats]
        if self.norm == 2:
            ladder = [_Block.by_words] * bool(len(self.words.codes)) + ladder
            ladder = [_Block.by_shortcut] * bool(self.shortcut) + [_Block.by_codes, *ladder]
        elif len(self.grid.codes):
            ladder = [_Block.by_grid, *ladder]
        elif queries.dtype == self.rows.dtype == np.uint8:
            ladder = [_Block.by_bytes]
        ladder = [rung for rung in ladder if rung not in request.skipped]
        self._climb(request._replace(queries=queries), ladder)

    def _climb(self, request: Request, ladder: list[Callable[[_Block], Any]]) -> None:
        block, count = _Block(self, request), len(request.queries)
        # A tile works on a whole panel of queries, however few there are.
        too_few = count * (self.width + 128) < self.width * self.block_multiple // 4
        small = count * self.count * (self.width + 32) < _PLAIN_SCAN_CELLS
        if small or not filtering_pays(self.width, request.expected / self.count):
            measure_all(request, self.rows, self.measure)
        elif too_few or self.width > _WIDEST_TILED:
            block.singly()
        elif len(abandoned := ladder[0](block)) and not request.workers.stop[0]:
            if 2 * len(abandoned) > count:
                request.skipped.add(ladder[0])
            request.redo(abandoned, lambda rest: self._climb(rest, ladder[1:]))


class _Block:
    """One block of queries, and the rungs it can take. Each returns the queries it gave up on."""

    def __init__(self, index: DenseIndex, request: Request) -> None:
        self.index, self.request = index, request
        strips, share = index.strips, request.share
        if share.stop is not None:
            strips = strips[(strips >= share.start) & (strips < share.stop)]
        # A radius never shrinks, so nothing is gained by scattering, and the rows come out sorted.
        self.strips = strips if request.k else np.sort(strips)

    @cached_property
    def source(self) -> Source:
        return self.index.frame.source(self.request.queries)

    @cached_property
    def coded(self) -> Coded:
        return self.index.frame.encode(self.source, self.request.workers)

    def _judges(self, scale: float, by_codes: bool) -> Judges:
        index = self.index
        by_codes = by_codes and index.width >= NARROWEST_JUDGED_BY_CODES
        codes = (self.coded, index.coded) if by_codes else (_NO_CODES, _NO_CODES)
        return Judges(index.metric, scale, self.request.queries, index.rows, *codes)

    def _filter(self, by: Filter, judges: Judges, budget: int = UNLIMITED) -> np.ndarray:
        length = _list_length(self.index.width, self.request.k)
        return Shortlists(self.request, judges, length, budget).filter(by, self.strips)

    @property
    def _budget(self) -> int:
        """About what the next rung would cost, plus what any rung must measure."""
        width, needed = self.index.width, self.request.wanted
        needed = 96 + int(needed * (1.2 + (width < NARROWEST_JUDGED_BY_CODES)))
        measuring = width * self.index.rows.itemsize + OVERHEAD
        return len(self.strips) * STRIP_ROWS * (width + 16) // 4 + needed * measuring

    def _by_products(self, term: type[Panels], queries: Coded, rows: Coded) -> np.ndarray:
        index, panels = self.index, pack(term, queries.codes)
        rounding = (len(panels.initial) + 12) * UNIT_ROUNDOFF
        sieve = Sieve(queries.facts, rows.facts, True, rounding, rows is index.coded)
        is_finest = term is tiles.WordProducts
        is_exact = term is tiles.CoarseCodeProducts and index.has_small_values
        looseness = 1 if rows is index.coded or is_finest or is_exact else _SHORTCUT_LOOSENESS
        by = Filter(panels, as_stored(rows.codes), sieve, looseness)
        return self._filter(by, self._judges(index.frame.scale, not is_finest), self._budget)

    def by_shortcut(self) -> np.ndarray:
        assert self.index.shortcut
        (rows, projection), workers = self.index.shortcut, self.request.workers
        if projection:
            return self._by_products(
                tiles.CodeProducts, projection.apply(self.coded, workers), rows
            )
        queries = self.index.frame.encode(self.source, workers, tiles.CoarseCodeProducts)
        return self._by_products(tiles.CoarseCodeProducts, queries, rows)

    def by_codes(self) -> np.ndarray:
        return self._by_products(tiles.CodeProducts, self.coded, self.index.coded)

    def by_words(self) -> np.ndarray:
        queries = self.index.frame.encode(self.source, self.request.workers, tiles.WordProducts)
        return self._by_products(tiles.WordProducts, queries, self.index.words)

    def _by_gaps(
        self, panels: Panels, source: Source, slack: Any, budget: int = UNLIMITED
    ) -> np.ndarray:
        facts = np.zeros((len(self.request.queries), 3))
        facts[:, STEP], facts[:, SLACK] = 1, slack
        roundings = min(self.index.width, TILES[type(panels)].block_steps) + len(panels.initial)
        sieve = Sieve(
            facts, _NO_CODES.facts, self.index.norm == 2, (roundings + 16) * UNIT_ROUNDOFF
        )
        judges = self._judges(source.scale, False)
        return self._filter(Filter(panels, source, sieve), judges, budget)

    def by_grid(self) -> np.ndarray:
        frame, rows = self.index.frame, self.index.grid
        queries = frame.on_grid(self.request.queries, self.request.workers)
        source = as_stored(rows.codes)._replace(scale=frame.grid_scale)
        slack = queries.facts[:, SLACK] + self.index.largest_slack
        return self._by_gaps(pack(tiles.ByteGaps, queries.codes), source, slack, self._budget)

    def by_bytes(self) -> np.ndarray:
        panels = pack(tiles.BYTE_TERMS[self.index.norm], self.request.queries)
        return self._by_gaps(panels, as_stored(self.index.rows), 0)

    def by_floats(self) -> np.ndarray:
        index = self.index
        with np.errstate(all="ignore"):
            placed = index.frame.place(self.request.queries)
            lengths = np.linalg.norm(placed, index.norm, axis=1)
            panels = pack(tiles.FLOAT_TERMS[index.norm], placed.astype(np.float32))
        # Rounding moves a row by UNIT_ROUNDOFF of its length, which is at most the query's length
        # plus their distance. The last term covers underflow.
        slack = np.where(lengths < 1e18, 4 * UNIT_ROUNDOFF * lengths + 1e-18, np.inf)
        return self._by_gaps(panels, index.source, slack)

    def singly(self) -> None:
        index, request = self.index, self.request
        if index.norm == 2 and index.count * (index.width + 32) > 2 * _PLAIN_SCAN_CELLS:
            judges, length = self._judges(index.frame.scale, False), _list_length(512, request.k)
            lists = Shortlists(request, judges, length, UNLIMITED)
            if lists.filter_singly(self.coded, index.coded, self.strips):
                return
        measure_all(request, index.rows, index.measure)
