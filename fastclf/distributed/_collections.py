"""Dask collections as blocks of whole rows, and blocks as collections."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.base import clone

from fastclf._core.cluster import shared

_MERGED_AT_ONCE = 8


def blocks_of(X: Any) -> list[Any]:
    if not dask.is_dask_collection(X):
        raise TypeError(f"A Dask array or frame is needed, not {type(X).__name__}.")
    if not isinstance(X, da.Array):
        return list(X.to_delayed())
    return [*np.ravel((X.rechunk({1: -1}) if X.ndim > 1 else X).to_delayed())]


def _fitted(estimator: Any, X: Any, y: Any) -> Any:
    return clone(estimator).fit(X, y) if X.shape[0] or len(y) else None


def fitted_parts(estimator: Any, X: Any, y: Any) -> list[Any]:
    """A delayed model of each block of rows, or None for an empty block."""
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        y = y.to_dask_array(lengths=True) if hasattr(y, "to_dask_array") else da.asarray(y)
        if not np.isnan(y.shape[0]):
            if y.shape != X.shape[:1]:
                raise ValueError(f"X has {X.shape[0]:,} rows, but y has the shape {y.shape}.")
            y = y.rechunk(X.chunks[:1])
    rows, labels = blocks_of(X), blocks_of(y)
    if len(rows) != len(labels):
        raise ValueError(
            f"X has {len(rows)} partitions and y has {len(labels)}; they must be cut alike."
        )
    own = shared(clone(estimator))
    return [dask.delayed(_fitted)(own, *pair) for pair in zip(rows, labels, strict=True)]


def merged(parts: list[Any], merge: Callable[..., Any], *arguments: Any) -> Any:
    """merge(list of parts, *arguments), as a tree that keeps their order."""
    while True:
        groups = [parts[at : at + _MERGED_AT_ONCE] for at in range(0, len(parts), _MERGED_AT_ONCE)]
        if len(parts := [dask.delayed(merge)(group, *arguments) for group in groups]) == 1:
            return parts[0]


def stacked(blocks: list[Any], like: Any, tail: tuple[int, ...], dtype: Any) -> Any:
    """An array of one delayed block for each block of `like`."""
    lengths = like.chunks[0] if isinstance(like, da.Array) else [np.nan] * len(blocks)
    return da.concatenate(
        [da.from_delayed(b, (n, *tail), dtype) for b, n in zip(blocks, lengths, strict=True)]
    )
