"""Exact neighbours among training rows that stay on a cluster's workers."""

from typing import Any, NamedTuple, Self

import dask
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fastclf._core.cluster import shared
from fastclf._core.targets import encode_labels, places_among
from fastclf.distributed._collections import blocks_of, fitted_parts, merged, stacked
from fastclf.neighbors import KNeighborsClassifier
from fastclf.neighbors._voting import vote


class _Found(NamedTuple):
    """Each is (query, neighbour), nearest first."""

    distances: np.ndarray
    rows: np.ndarray
    codes: np.ndarray


def _outline(shard: Any) -> Any:
    return shard and (shard.n_samples_fit_, shard.classes_)


def _search(shard: Any, queries: Any, k: int, first: int, places: np.ndarray) -> _Found:
    k = min(k, shard.n_samples_fit_)
    distances, rows = (
        shard.kneighbors(queries, k)
        if queries.shape[0]
        else (np.empty((0, k)), np.empty((0, k), int))
    )
    return _Found(distances, rows + first, places[shard._y[rows]])


def _nearest(parts: list[_Found], k: int) -> _Found:
    """The parts come in the order of their rows, so a stable sort gives ties to the lower row."""
    found = [np.hstack(arrays) for arrays in zip(*parts, strict=True)]
    order = np.argsort(found[0], axis=1, kind="stable")[:, :k]
    return _Found(*(np.take_along_axis(values, order, 1) for values in found))


def _voted(found: _Found, estimator: Any, classes: np.ndarray, with_shares: bool) -> np.ndarray:
    if not len(found.rows):
        return np.empty((0, len(classes))) if with_shares else classes[:0]
    winners, shares = vote(
        found.codes, estimator._weigh(found.distances, found.rows), len(classes), with_shares
    )
    return shares if with_shares else classes[winners]


class ShardedNeighbors:
    """A `KNeighborsClassifier` with an index for each partition of its training rows.

    Every block of queries meets every shard, and the answers equal one machine's, ties included.
    Its methods take Dask arrays or frames and return lazy arrays. A shard whose worker dies is
    built again from its partition.

    Attributes
    ----------
    classes_ : array of (classes,)
    n_samples_fit_ : int
    """

    def __init__(self, estimator: KNeighborsClassifier | None = None) -> None:
        self.estimator = KNeighborsClassifier() if estimator is None else estimator

    def fit(self, X: Any, y: Any) -> Self:
        if (
            type(self.estimator) is not KNeighborsClassifier
            or self.estimator.metric == "precomputed"
        ):
            raise TypeError(
                "ShardedNeighbors takes a KNeighborsClassifier that computes its own distances."
            )
        shards = dask.persist(*fitted_parts(voter := clone(self.estimator), X, y))
        outlines = dask.compute(*map(dask.delayed(_outline), shards))
        if not (
            filled := [(shard, *own) for shard, own in zip(shards, outlines, strict=True) if own]
        ):
            raise ValueError("X has no rows.")
        shards, sizes, classes = zip(*filled, strict=True)
        self.classes_, self.n_samples_fit_ = encode_labels(np.concatenate(classes))[0], sum(sizes)
        places = [places_among(own, self.classes_) for own in classes]
        self._shards = [*zip(shards, np.cumsum([0, *sizes]).tolist(), places, strict=False)]
        voter._sample_weight, self._voter = None, voter
        return self

    def _found(self, X: Any, k: int | None) -> tuple[list[Any], int]:
        if not hasattr(self, "_shards"):
            raise NotFittedError("This ShardedNeighbors is not fitted yet. Call 'fit' first.")
        k = self._voter.n_neighbors if k is None else k
        if not 0 < k <= self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors = {k}, but there are {self.n_samples_fit_} training rows."
            )
        search = dask.delayed(_search)
        return [
            merged(
                [search(shard, block, k, first, places) for shard, first, places in self._shards],
                _nearest,
                k,
            )
            for block in blocks_of(X)
        ], k

    def kneighbors(self, X: Any, n_neighbors: int | None = None) -> tuple[Any, Any]:
        """Distances, and positions among all training rows."""
        found, k = self._found(X, n_neighbors)
        return stacked([f[0] for f in found], X, (k,), float), stacked(
            [f[1] for f in found], X, (k,), np.int64
        )

    def _votes(self, X: Any, with_shares: bool) -> list[Any]:
        found, voter = self._found(X, None)[0], shared(self._voter)
        return [dask.delayed(_voted)(own, voter, self.classes_, with_shares) for own in found]

    def predict(self, X: Any) -> Any:
        return stacked(self._votes(X, False), X, (), self.classes_.dtype)

    def predict_proba(self, X: Any) -> Any:
        return stacked(self._votes(X, True), X, self.classes_.shape, float)
