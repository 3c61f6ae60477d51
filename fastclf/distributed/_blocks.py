"""A model on each block of rows."""

import uuid
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastclf._core.cluster import shared
from fastclf.batch._model import Model, classes_of
from fastclf.distributed._collections import blocks_of, fitted_parts, merged
from fastclf.io._formats import is_path
from fastclf.storage import load


def _answer(rows: Any, model: Any, method: str, empty: Any) -> Any:
    values = getattr(model, method)(rows) if rows.shape[0] else np.asarray(empty)
    if not hasattr(empty, "iloc"):
        return values.astype(empty.dtype, copy=False)
    names = {"name": empty.name} if empty.ndim == 1 else {"columns": empty.columns}
    return type(empty)(values, index=rows.index, **names)


def _lazily(model: Any, X: Any, method: str) -> Any:
    model = load(model) if is_path(model) else model
    is_model = isinstance(model, Model)
    classes = model.classes_ if is_model else classes_of(model)
    getattr(model.estimator if is_model else model, method)  # fails here, not on a worker
    empty = classes[:0] if method == "predict" else np.empty((0, len(classes)))
    own = shared(model)
    if isinstance(X, da.Array):
        axes = tuple(range(X.ndim))  # X.ndim then names the axis of the classes
        return da.blockwise(
            _answer,
            (0, X.ndim)[: empty.ndim],
            *(X.rechunk(dict.fromkeys(axes[1:], -1)), axes, own, None),
            name=f"{method}-{uuid.uuid4().hex}",
            new_axes={X.ndim: len(classes)} if empty.ndim == 2 else None,
            concatenate=True,
            meta=empty,
            method=method,
            empty=empty,
        )
    blocks, answer = blocks_of(X), dask.delayed(_answer)
    import dask.dataframe as dd
    import pandas as pd

    index = X._meta.index
    meta = (
        pd.Series(classes[:1], name="prediction")[:0].set_axis(index)
        if empty.ndim == 1
        else pd.DataFrame(empty, index, classes)
    )
    parts = [answer(block, own, method, meta) for block in blocks]
    return dd.from_delayed(parts, meta, X.divisions, verify_meta=False)


def predict(model: Any, X: Any) -> Any:
    """The labels of a Dask array as an array, or of a Dask frame as a series, lazily.

    `model` is any fitted classifier, a `fastclf.batch.Model`, or the path of one.
    """
    return _lazily(model, X, "predict")


def predict_proba(model: Any, X: Any) -> Any:
    """As `predict`, with a column for each class."""
    return _lazily(model, X, "predict_proba")


def _merge(models: list[Any]) -> Any:
    models = [model for model in models if model is not None]
    return models[0].merge(*models[1:]) if models else None


def fit(estimator: Any, X: Any, y: Any) -> Any:
    """Fit a naive Bayes model or `GaussianBayes` on each partition, and merge them.

    The result equals one `fit` on all rows, up to rounding. It is computed at once.
    """
    if not hasattr(estimator, "merge"):
        raise TypeError(f"{type(estimator).__name__} cannot be fitted in parts: it has no merge.")
    if (model := merged(fitted_parts(estimator, X, y), _merge).compute()) is None:
        raise ValueError("X has no rows.")
    return model
