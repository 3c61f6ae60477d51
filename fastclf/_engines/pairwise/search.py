"""Searching an index: queries in bounded batches, blocks of a batch on threads."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.buffers import round_up
from fastclf._core.rows import Rows
from fastclf._core.workers import Workers, spans
from fastclf._engines.pairwise.requests import Index, Request, new_best
from fastclf.kernels.tiles import STRIP_ROWS
from fastclf.kernels.topk import NO_ROW, Best, Groups, gather_found, sort_best

_BATCH_NEIGHBOURS = 1 << 20
_WORKING_BYTES = 96 << 20  # for the blocks of all threads together
_RADIUS_SLOTS = 1 << 18  # for the queries of one request
_FIRST_QUERIES = 8  # show how many rows a radius holds
_FIRST_RADIUS_ROOM, _LEAST_RADIUS_ROOM = 4096, 64
_NO_GROUPS = np.empty(0, np.int32)
EVERY_ROW = Groups(_NO_GROUPS, _NO_GROUPS)


class Neighbours(NamedTuple):
    span: slice  # of the queries
    distances: np.ndarray  # (query, k), nearest first
    rows: np.ndarray


class Within(NamedTuple):
    """The rows found in the radii of some queries, query after query."""

    distances: np.ndarray
    rows: np.ndarray
    counts: np.ndarray


class Search(NamedTuple):
    """`groups.of_query` may be empty while `groups.of_row` is not: then no query has a group."""

    within: Index
    queries: Rows
    workers: Workers
    groups: Groups = EVERY_ROW

    def nearest(self, k: int) -> Iterator[Neighbours]:
        """The k nearest rows of each query, batch by batch."""
        index = self.within.narrowed(k, len(self.queries), self.groups, self.workers)
        search = self._replace(within=index)
        skipped = index.prepare(len(self.queries), k, 0.0, self.workers)
        with self.workers.progress(len(self.queries), "searching", " queries"):
            for span, batch in self.queries.batches(max(1, _BATCH_NEIGHBOURS // k)):
                distances, rows = search._nearest(batch, span.start, k, set(skipped))
                _check_found(self.within, distances, rows)
                yield Neighbours(span, distances, rows)

    def all_nearest(self, k: int, with_distances: bool = True) -> tuple[Any, np.ndarray]:
        count = len(self.queries)
        distances = np.empty((count, k)) if with_distances else None
        rows = np.empty((count, k), np.intp)
        for found in self.nearest(k):
            rows[found.span] = found.rows
            if distances is not None:
                distances[found.span] = found.distances
        return distances, rows

    def _blocks(self, batch: Rows, room: int) -> tuple[list[slice], int, float]:
        """Blocks of queries, the number of parts to cut the rows into, and the likely time."""
        index, count = self.within, len(batch)
        seconds = max(count, index.block_multiple / 4) * index.seconds_per_query
        seconds += count * room * 5e-8
        threads = self.workers.threads_for(seconds)
        query_bytes = 96 * room + index.bytes_per_query(batch)
        size = max(1, min(index.block_rows_for(room), _WORKING_BYTES // (threads * query_bytes)))
        even = -(-count // round_up(-(-count // size), threads))
        blocks = spans(count, min(size, round_up(even, index.block_multiple)))
        parts = threads // len(blocks) if index.can_share else 1
        return blocks, max(1, min(parts, index.count // (1024 + 16 * room))), seconds

    def _request(
        self, batch: Rows, first: int, block: slice, best: Best, skipped: set[Any]
    ) -> Request:
        groups = self.groups
        if len(groups.of_query):
            groups = Groups(groups.of_query[first:][block], groups.of_row)
        elif len(groups.of_row):
            groups = Groups(np.full(len(best.rows), -1, np.int32), groups.of_row)
        return Request(batch.read(block), groups, best, self.workers, skipped, best.k)

    def _nearest(
        self, batch: Rows, first: int, k: int, skipped: set[Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        blocks, parts, seconds = self._blocks(batch, k)
        shares = spans(self.within.count, round_up(-(-self.within.count // parts), STRIP_ROWS))
        shape = (parts := len(shares)), len(batch), k
        distances, rows = np.empty(shape), np.empty(shape, np.int64)

        def answer(task: tuple[slice, int]) -> None:
            block, part = task
            best = new_best(block.stop - block.start, k)
            request = self._request(batch, first, block, best, skipped)
            self.within.answer(request._replace(share=shares[part] if parts > 1 else request.share))
            if best.rows.shape[1] > k:
                _sort(best, by_distance=True)
            gather_found(best, distances[part, block].ravel(), rows[part, block].ravel())
            self.workers.advance(len(best.rows) * (part == 0))

        self.workers.map(answer, [(b, part) for b in blocks for part in range(parts)], seconds)
        if parts == 1:
            return distances[0], rows[0]
        distances, rows = np.hstack(list(distances)), np.hstack(list(rows))
        order = np.lexsort((rows, distances))[:, :k]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)

    def in_radius(self, radii: np.ndarray, by_distance: bool) -> list[Within]:
        """All rows within each query's radius, for one run of queries after another."""
        skipped = self.within.prepare(len(radii), 0, float(radii[len(radii) // 2]), self.workers)
        pieces: list[Within] = []
        with self.workers.progress(len(self.queries), "searching", " queries"):
            for span, batch in self.queries.batches(_BATCH_NEIGHBOURS):
                pieces += self._in_radius(batch, span.start, radii[span], by_distance, set(skipped))
        return pieces

    def _in_radius(
        self, batch: Rows, first: int, radii: np.ndarray, by_distance: bool, skipped: set[Any]
    ) -> list[Within]:
        (blocks, _, seconds), index = self._blocks(batch, _LEAST_RADIUS_ROOM), self.within
        most, mean = -1, 0.0  # of the rows that queries have found lately

        def answer(block: slice) -> list[Within]:
            """In pieces, with the room that earlier ones needed. One that overflows is redone."""
            nonlocal most, mean
            pieces: list[Within] = []
            start = block.start
            while start < block.stop and not self.workers.stop[0]:
                room = _FIRST_RADIUS_ROOM if most < 0 else max(_LEAST_RADIUS_ROOM, 2 * most)
                room = min(max(room, _RADIUS_SLOTS // (block.stop - start)), index.count + 1)
                # Large results get huge pages, which take a fifth of the time to fill.
                slots = _RADIUS_SLOTS * (4 if 4 * mean > room else 1)
                size = min(slots // room, _FIRST_QUERIES if most < 0 else len(batch))
                piece = slice(start, min(start + max(1, size), block.stop))
                best = new_best(piece.stop - start, room, radii[piece])
                request = self._request(batch, first, piece, best, skipped)
                index.answer(request._replace(expected=mean))
                most = max(longest := int(best.counts.max()), most)
                mean = int(best.counts.sum()) / len(best.counts)
                if longest < room:
                    pieces.append(_in_order(best, by_distance))
                    self.workers.advance(len(best.counts))
                    start = piece.stop
                if longest < most // 4:  # one crowded query must not keep the pieces small
                    most //= 2
            return pieces

        return [piece for pieces in self.workers.map(answer, blocks, seconds) for piece in pieces]


def _sort(best: Best, by_distance: bool) -> None:
    room = best.rows.shape[1]
    spare = np.empty(room), np.empty(room, np.int64), np.empty((2, room), np.int32)
    sort_best(best, by_distance, spare)


def _in_order(best: Best, by_distance: bool) -> Within:
    _sort(best, by_distance)
    distances, rows = np.empty(total := best.counts.sum()), np.empty(total, np.int64)
    gather_found(best, distances, rows)
    return Within(distances, rows, best.counts)


def _check_found(index: Index, distances: np.ndarray, rows: np.ndarray) -> None:
    if distances[:, -1].max() < np.inf:
        return
    fewest, k = (rows != NO_ROW).sum(axis=1).min(), rows.shape[1]
    if fewest < k:
        raise ValueError(
            f"{k} neighbors per sample are required, but some samples have a distance to only "
            f"{fewest} training rows. {index.if_missing}"
        )
    raise ValueError(index.if_infinite)
