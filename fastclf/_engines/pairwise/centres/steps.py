"""Lloyd's steps. The centres' sums are kept, and only rows that change centre are added again."""

from typing import Any, NamedTuple

import numpy as np

from fastclf._core.workers import spans
from fastclf._engines.pairwise.centres.cloud import Cloud
from fastclf.kernels.centre_means import move_centres, transfer

_SMALL_TOTALS, _TRANSFER_ROWS = 1 << 12, 1 << 15


class Clustering(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    inertia: float
    iterations: int
    converged: bool


class _Totals:
    """For each centre, the weighted sum of the rows counted for it, their weight and number."""

    def __init__(self, cloud: Cloud, weights: np.ndarray, centres: int) -> None:
        self._cloud, self._weights = cloud, weights
        self.sums, self.sizes = np.zeros((centres, cloud.width)), np.zeros((centres, 2))
        self.labels = np.full(cloud.count, -1, np.int32)

    def count(self, labels: np.ndarray) -> int:
        """Count the rows for these centres instead. Returns how many moved."""
        by_span = self.sums.size <= _SMALL_TOTALS and len(labels) > _TRANSFER_ROWS
        moved = self._count_by_span(labels) if by_span else self._count_by_centre(labels)
        self.labels[:] = labels
        return moved

    def _count_by_centre(self, labels: np.ndarray) -> int:
        cloud, centres, totals = self._cloud, len(self.sums), (self.sums, self.sizes)
        moved = np.flatnonzero(self.labels != labels)
        seconds = len(moved) * (cloud.cells_per_row * 4e-10 + 4e-9)
        threads = cloud.workers.threads_for(seconds) if cloud.cells_per_row > 16 else 1

        def run(share: slice) -> None:
            ends = share.start, share.stop
            transfer(cloud.table, moved, (self.labels, labels), self._weights, ends, totals)

        cloud.workers.map(run, spans(centres, -(-centres // threads)), seconds * (threads > 1))
        return len(moved)

    def _count_by_span(self, labels: np.ndarray) -> int:
        """Each span of rows has totals of its own, so no thread reads another's rows."""
        cloud, every = self._cloud, (0, len(self.sums))

        def run(span: slice) -> tuple[Any, ...]:
            moved = span.start + np.flatnonzero(self.labels[span] != labels[span])
            own = np.zeros(self.sums.shape), np.zeros(self.sizes.shape)
            transfer(cloud.table, moved, (self.labels, labels), self._weights, every, own)
            return *own, len(moved)

        parts = cloud.workers.map(run, spans(cloud.count, _TRANSFER_ROWS), cloud.count * 1e-8)
        sums, sizes, moved = map(sum, zip(*parts, strict=True))
        self.sums += sums
        self.sizes += sizes
        return int(moved)


def _refill(gaps: np.ndarray, labels: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """Labels that give each empty centre one of the rows farthest from their own."""
    labels = labels.copy()
    farthest = np.argsort(-gaps, kind="stable")[: len(empty)]
    farthest = farthest[gaps[farthest] > 0]
    labels[farthest] = empty[: len(farthest)]
    return labels


def lloyd(
    cloud: Cloud,
    places: np.ndarray,
    weights: np.ndarray,
    goal: tuple[float, int],
    dtype: Any = np.float64,
) -> Clustering:
    """`goal` is the squared movement of all centres that ends it, and the most steps.

    The last centres are rounded to `dtype` before they get their rows.
    """
    places, (tol, max_iter) = np.array(places, float, order="C"), goal
    bounds = cloud.new_bounds(len(places), will_move=True)
    totals, drifts = _Totals(cloud, weights, len(places)), np.empty((len(places), 2))
    labels = cloud.assign(places, bounds)
    for iteration in range(1, max_iter + 1):
        moved = totals.count(labels)
        if len(empty := np.flatnonzero(totals.sizes[:, 1] == 0)):
            gaps = cloud.gaps(places, labels)
            if not gaps.any() and (places == places.astype(dtype)).all():  # too few distinct rows
                return Clustering(places, labels, 0.0, iteration, True)
            totals.count(_refill(gaps, labels, empty))
        converged = move_centres(totals.sums, totals.sizes, places, drifts) <= tol or not moved
        if is_last := converged or iteration == max_iter:
            # Sums that rows have entered and left keep the rounding of those rows.
            afresh, again = _Totals(cloud, weights, len(places)), np.empty(drifts.shape)
            afresh.count(totals.labels)
            move_centres(afresh.sums, afresh.sizes, places, again)
            drifts += again
            rounded = places.astype(dtype).astype(np.float64)
            move_centres(rounded, np.ones(drifts.shape), places, again)
            drifts += again
        cloud.assign(places, bounds, drifts)
        cloud.workers.advance()
        if is_last:
            break
    inertia = float(np.einsum("i,i", cloud.gaps(places, labels), weights))
    return Clustering(places, labels, inertia, iteration, converged)
