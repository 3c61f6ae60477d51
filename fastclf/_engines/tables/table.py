"""A table as the user brings it: a pandas, polars or Arrow table, an array, or lists."""

import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import validate_data

from fastclf._core.blocks import column_name
from fastclf._core.rows import as_rows, query_rows
from fastclf._core.workers import spans
from fastclf._engines.tables.columns import Column, from_arrow, from_pandas, from_polars

_BATCH_CELLS = 1 << 23
_COLUMNS: dict[str, tuple[Callable[[Any], Any], Callable[[str, Any], Column]]] = {
    "pandas": (lambda frame: (series for _, series in frame.items()), from_pandas),
    "polars": (lambda frame: frame.get_columns(), from_polars),
    "pyarrow": (lambda frame: frame.columns, from_arrow),
}


def library_of(X: Any) -> str | None:
    """The library of a data frame that is read column by column."""
    if isinstance(X, np.ndarray | list) or len(getattr(X, "shape", ())) != 2:
        return None
    homes = (kind.__module__.partition(".")[0] for kind in type(X).__mro__)
    return next((home for home in homes if home in _COLUMNS), None)


def headers_of(frame: Any) -> list[Any]:
    headers = frame.column_names if library_of(frame) == "pyarrow" else frame.columns
    return headers if isinstance(headers, list) else headers.tolist()


def _as_array(X: Any) -> np.ndarray:
    if sp.issparse(X):
        raise TypeError("Sparse data was passed for X, but this model needs a dense table.")
    if np.ma.is_masked(X):
        return np.where(X.mask, np.array(np.nan if X.dtype.kind in "iuf" else None), X.data)
    if not isinstance(X, list | tuple):
        return np.asarray(X)
    # NumPy would turn a number beside a text into text, and a bool beside a number into 0 or 1.
    cells = np.array(X, dtype=object)
    if cells.ndim == 1 and any(isinstance(row, list | tuple | np.ndarray) for row in X):
        raise ValueError("The rows of X differ in length.")
    kinds = set(map(type, cells.flat))
    return np.array(X) if kinds <= {int, float, np.int64, np.float64} else cells


class Table:
    """Columns of numbers or categories, with gaps."""

    def __init__(self, source: Any, names: Any = None) -> None:
        self._library = library_of(source)
        self.source: Any = source if self._library else _as_array(source)
        self.shape: tuple[int, int] = self.source.shape
        self.names = names

    def __len__(self) -> int:
        return self.shape[0]

    def batches(self) -> Iterator[Table]:
        size = max(1, _BATCH_CELLS // self.shape[1])
        if size >= len(self):
            yield self
            return
        for span in spans(len(self), size):
            yield Table(getattr(self.source, "iloc", self.source)[span], self.names)

    @cached_property
    def array(self) -> np.ndarray | None:
        """The whole table, if NumPy holds it as one real type."""
        source = self.source
        if self._library == "pandas" and len(kinds := set(source.dtypes.to_numpy())) == 1:
            kind = kinds.pop()
            source = source.to_numpy() if isinstance(kind, np.dtype) else None
        return source if isinstance(source, np.ndarray) and source.dtype.kind in "biuf" else None

    @cached_property
    def columns(self) -> list[Column]:
        names = [column_name(self.names, j) for j in range(self.shape[1])]
        if self._library and self.array is None:
            split, wrap = _COLUMNS[self._library]
            return [*map(wrap, names, split(self.source), strict=True)]
        return [
            *map(Column, names, (self.source if self.array is None else self.array).T, strict=True)
        ]

    def names_of(self, columns: np.ndarray) -> list[Any]:
        return [j if self.names is None else self.names[j] for j in columns.tolist()]

    def numeric(self, columns: np.ndarray) -> list[bool]:
        """Whether each of these columns holds numbers."""
        if self.array is not None:
            return [self.array.dtype.kind != "b"] * len(columns)
        return [self.columns[j].is_numeric() for j in columns]

    def numbers(self, columns: np.ndarray) -> np.ndarray:
        """These columns as one real array, in any memory order."""
        if self.array is not None:
            return self.array if len(columns) == self.shape[1] else self.array[:, columns]
        return np.array([self.columns[j].numbers() for j in columns]).reshape(-1, len(self)).T


def position_of(column: Any, names: Any, width: int, parameter: str) -> int:
    """A column's position from its name, or from itself if it is an int."""
    if (
        isinstance(column, Integral)
        and not isinstance(column, bool)
        and -width <= int(column) < width
    ):
        return int(column) % width
    if isinstance(column, str) and names is not None and column in names:
        return list(names).index(column)
    known = f"0 to {width - 1}" if names is None else ", ".join(map(repr, names[:20]))
    raise ValueError(f"`{parameter}` names the unknown column {column!r}. X has {known}.")


def _outline(table: Table) -> np.ndarray:
    """Numbers of the table's shape that take no memory, for the checks that arrays get."""
    return np.broadcast_to(np.uint8(0), table.shape)


def training_table(estimator: Any, X: Any) -> Table:
    """Check X for `fit`, and record its width and column names on the estimator."""
    table = Table(X)
    as_rows(X if X is None else _outline(table))
    vars(estimator).pop("feature_names_in_", None)
    if library_of(X):
        validate_data(estimator, X, skip_check_array=True)
    estimator.n_features_in_ = table.shape[1]
    table.names = getattr(estimator, "feature_names_in_", None)
    return table


def query_table(estimator: Any, X: Any) -> Table:
    """Check that the estimator is fitted, and that X has the columns it was fitted on."""
    estimator._check_fitted()
    names = getattr(estimator, "feature_names_in_", None)
    table = Table(X, names)
    is_frame = library_of(X) is not None
    if (is_frame or names is not None) and not (
        is_frame and names is not None and headers_of(X) == names.tolist()
    ):
        validate_data(estimator, X, reset=False, skip_check_array=True, ensure_2d=False)
    if table.shape[1:] != (estimator.n_features_in_,) or not len(table):
        with warnings.catch_warnings(action="ignore"):  # that the outline has no column names
            query_rows(estimator, _outline(table))
    return table
