"""The index of dense rows: a ladder of filters, cheapest first.

A query that a filter fails to narrow down runs out of budget there and starts again on the
next. The last rung has no budget.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.rows import as_bytes
from fastclf._core.workers import Workers, spans
from fastclf._engines.pairwise.filters import UNLIMITED, Filter, Shortlists
from fastclf._engines.pairwise.frames import choose_frame
from fastclf._engines.pairwise.metrics import Measure
from fastclf._engines.pairwise.packing import as_stored, pack
from fastclf._engines.pairwise.projection import DIRECTIONS, SAMPLE_ROWS, SKETCH_WIDTH, Projection
from fastclf._engines.pairwise.requests import Index, Request
from fastclf.kernels import tiles
from fastclf.kernels.codes import SLACK, UNIT_ROUNDOFF, Coded
from fastclf.kernels.shortlist import ExactJudge, Sieve, code_judge
from fastclf.kernels.tiles import BLOCK_STEPS, STRIP_ROWS, CodeProducts, Panels, panel_width

_FLOAT_TERMS = {2.0: tiles.SquaredGaps, 1.0: tiles.Gaps, math.inf: tiles.LargestGap}
_BYTE_TERMS = {1.0: tiles.ByteGaps, math.inf: tiles.LargestByteGap}
_NO_FACTS = np.empty((0, 3))

_PANEL_BYTES = 768 << 10
_WIDEST_TILED = 1 << 18  # wider rows would make a thread's buffers too large
_NARROWEST_JUDGED_BY_CODES = 96
_PLAIN_SCAN_CELLS = 1 << 15  # setting up a tile takes longer than measuring this many values


def scattered_strips(count: int) -> np.ndarray:
    """The first rows of all strips, in an order that sees sorted data as a random sample."""
    strips = -(-count // STRIP_ROWS)
    stride = int(strips * 0.618) | 1
    while math.gcd(stride, strips) > 1:
        stride += 1
    return np.arange(strips) * stride % strips * STRIP_ROWS


class DenseIndex(Index):
    can_share = True

    def __init__(self, rows: np.ndarray, measure: Measure, workers: Workers) -> None:
        self._rows, self._norm = rows, measure.norm
        self.count, self._width = rows.shape
        self._metric = measure.for_kernels(self._width)
        self._frame = choose_frame(rows, unit_rows=measure.name == "cosine")
        self._source = self._frame.source(rows)
        self._coded = self._frame.encode(self._source, workers) if self._norm == 2 else None
        self._strips = scattered_strips(self.count)
        self._projected: tuple[Projection, Coded] | None = None
        self._tried_projection = False
        self.block_multiple = panel_width(CodeProducts)
        self.block_rows = max(self.block_multiple, min(256, _PANEL_BYTES // (2 * self._width)))
        self.seconds_per_query = self.count * (self._width + 16) * 2e-11

    def prepare(self, n_queries: int, k: int, workers: Workers) -> None:
        if self._coded is None or self._tried_projection or self._metric.p != 2:
            return
        if self._width < 3 * DIRECTIONS or n_queries < 300 or self.count < 4 * SAMPLE_ROWS:
            return
        projection = Projection(self._coded, workers)
        self._projected = projection, projection.apply(self._coded, workers)
        self._tried_projection = True

    def answer(self, request: Request) -> None:
        queries = request.queries
        if sp.issparse(queries):
            queries = queries.toarray()
        if self._rows.dtype == np.uint8 and (narrow := as_bytes(queries)) is not None:
            queries = narrow
        ladder: list[Callable[[_Block], Any]] = [_Block.by_floats]
        if self._coded is not None:
            ladder.insert(0, _Block.by_codes)
            if self._projected:
                ladder.insert(0, _Block.by_sketches)
        elif queries.dtype == self._rows.dtype == np.uint8:
            ladder = [_Block.by_bytes]
        self._climb(request._replace(queries=queries), ladder)

    def _climb(self, request: Request, ladder: list[Callable[["_Block"], Any]]) -> None:
        block, count = _Block(self, request), len(request.queries)
        # A tile works on a whole panel of queries, however few there are.
        too_few = count * (self._width + 128) < self._width * self.block_multiple // 4
        small = count * self.count * (self._width + 32) < _PLAIN_SCAN_CELLS
        if too_few or small or self._width > _WIDEST_TILED:
            block.by_measuring()
        elif len(abandoned := ladder[0](block)) and not request.workers.stop[0]:
            request.redo(abandoned, lambda rest: self._climb(rest, ladder[1:]))


class _Block:
    """One block of queries, and the rungs it can take. Each returns the queries it gave up on."""

    def __init__(self, index: DenseIndex, request: Request) -> None:
        self.index, self.request = index, request
        self.strips = np.ascontiguousarray(index._strips[request.share])

    @cached_property
    def coded(self) -> Coded:
        frame = self.index._frame
        return frame.encode(frame.source(self.request.queries), self.request.workers)

    def _lists(
        self, length: int, scale: float, by_codes: float = 0, exactly: float = math.inf
    ) -> Shortlists:
        """Budgets are shares of the rows; without one, codes do not judge."""
        index, request = self.index, self.request

        def budget(share: float) -> int:
            expected = 64 + 32 * request.k + 4 * request.best.rows.shape[1] * (not request.k)
            return int(min(share * len(self.strips) * STRIP_ROWS + expected, UNLIMITED // 2))

        judges: list[tuple[Any, int]] = []
        if by_codes and index._coded is not None and index._width >= _NARROWEST_JUDGED_BY_CODES:
            judges.append((code_judge(self.coded, index._coded, request.k), budget(by_codes)))
        judges.append((ExactJudge(request.queries, index._rows, request.best), budget(exactly)))
        return Shortlists(request, index._metric, scale, judges, length)

    def _filter(self, by: Filter, scale: float, **budgets: float) -> np.ndarray:
        # Longer lists put off measuring until limits are low, which pays when measuring is dear.
        length = 3 * self.request.k + min(self.index._width // 2, 768) if self.request.k else 512
        return self._lists(length, scale, **budgets).filter(by, self.strips)

    def _by_products(self, queries: Coded, rows: Coded, **budgets: float) -> np.ndarray:
        panels = pack(CodeProducts, queries.codes)
        rounding = (len(panels.initial) + 12) * UNIT_ROUNDOFF
        sieve = Sieve(queries.facts, rows.facts, True, rounding)
        by = Filter(panels, as_stored(rows.codes), sieve)
        return self._filter(by, self.index._frame.scale, **budgets)

    def by_sketches(self) -> np.ndarray:
        assert self.index._projected
        projection, rows = self.index._projected
        queries = projection.apply(self.coded, self.request.workers)
        return self._by_products(queries, rows, by_codes=1 / 6, exactly=1 / 24)

    def by_codes(self) -> np.ndarray:
        assert self.index._coded
        return self._by_products(self.coded, self.index._coded, by_codes=1 / 6, exactly=1 / 24)

    def _by_gaps(self, panels: Panels, source: tiles.Source, slack: Any) -> np.ndarray:
        facts = np.zeros((len(self.request.queries), 3))
        facts[:, SLACK] = slack
        steps = min(self.index._width, BLOCK_STEPS) + len(panels.initial)
        sieve = Sieve(facts, _NO_FACTS, self.index._norm == 2, (steps + 16) * UNIT_ROUNDOFF)
        return self._filter(Filter(panels, source, sieve), source.scale)

    def by_bytes(self) -> np.ndarray:
        panels = pack(_BYTE_TERMS[self.index._norm], self.request.queries)
        return self._by_gaps(panels, as_stored(self.index._rows), 0)

    def by_floats(self) -> np.ndarray:
        index = self.index
        with np.errstate(all="ignore"):
            placed = index._frame.place(self.request.queries)
            lengths = np.linalg.norm(placed, index._norm, axis=1)
            panels = pack(_FLOAT_TERMS[index._norm], placed.astype(np.float32))
        # Rounding moves a row by UNIT_ROUNDOFF of its length, which is at most the query's length
        # plus their distance. The last term covers underflow.
        slack = np.where(lengths < 1e18, 4 * UNIT_ROUNDOFF * lengths + 1e-18, np.inf)
        return self._by_gaps(panels, index._source, slack)

    def by_measuring(self) -> None:
        index = self.index
        worth_coding = index.count * index._width > _PLAIN_SCAN_CELLS
        length = min(len(self.strips), 256) * STRIP_ROWS
        lists = self._lists(length, index._frame.scale, by_codes=math.inf if worth_coding else 0)
        lists.measure_all(self.strips, index.count)
