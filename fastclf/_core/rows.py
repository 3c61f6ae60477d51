"""Turning the user's X into what kernels take, a piece at a time.

Kernels take C-ordered uint8, float32 or float64, or CSR with sorted, distinct indices. `Rows`
checks shapes at once and values as they are read, so no large input is ever converted whole.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from fastclf._core.sparse import checked_csr, for_kernels
from fastclf._core.workers import Workers

MAX_LENGTH = 2**31 - 1  # rows and sparse features are numbered in 32 bits
MAX_DENSE_WIDTH = 2**24
_LAZY_FRAME_CELLS = 1 << 22
_BATCH_BYTES = 1 << 26


def storage_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The narrowest type for kernels that holds `dtype`; 64-bit integers round to float64."""
    if dtype.kind == "b" or (dtype.kind == "u" and dtype.itemsize == 1):
        return np.dtype(np.uint8)
    return np.dtype(np.float32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else np.float64)


def as_bytes(values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray | None:
    """`values` as uint8, or None if that would change any of them."""
    if out is None:
        if values.dtype == np.uint8:
            return values
        out = np.empty(values.shape, np.uint8)
    with np.errstate(invalid="ignore"):
        np.copyto(out, values, casting="unsafe")
    return out if values.dtype == np.uint8 or (out == values).all() else None


def refuse_overflow(squares: Any, limit: float = np.inf) -> None:
    """`squares` is the largest of some sums of squares of X."""
    if not squares < limit:
        raise ValueError("X is too large: its squares overflow. Scale it, as StandardScaler does.")


def sample_rows(source: Any, count: int) -> Any:
    """Up to `count` rows from all over `source`, always the same ones."""
    length = source.shape[0]
    if length <= count:
        return source
    # Golden-ratio steps spread evenly and follow no period that the rows may have.
    return source[(np.arange(count) * 0.6180339887498949 % 1 * length).astype(np.intp)]


class Rows:
    """A 2-D input of known shape: an array of any numeric type and order, CSR, or a data frame."""

    def __init__(
        self, source: Any, name: str = "X", allow_nan: bool = False, checked: bool = False
    ) -> None:
        self.source = source
        self.checked = checked  # the values are known to be valid
        self.name = name
        self.allow_nan = allow_nan
        self.shape: tuple[int, int] = source.shape
        self.is_sparse: bool = sp.issparse(source)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def row_bytes(self) -> int:
        """About what one row takes once read."""
        if self.is_sparse:
            return 8 + 16 * int(self.source.nnz) // len(self)
        is_array = isinstance(self.source, np.ndarray)
        return self.shape[1] * (storage_dtype(self.source.dtype).itemsize if is_array else 8)

    @property
    def holds_singles(self) -> bool:
        """Whether the user's values are float32, as results should then be."""
        source = self.source if not _is_frame(self.source) else next(self.batches(1))[1].source
        return bool(source.dtype.kind == "f" and source.dtype.itemsize == 4)

    def unnamed(self) -> Any:
        """For an inner estimator that was fitted without column names."""
        return _numeric(self.source, self.name)

    def batches(self, size: int) -> Iterator[tuple[slice, Rows]]:
        """Consecutive parts of at most `size` rows, which threads may read at once."""
        if _is_frame(self.source):
            size = min(size, max(1, _LAZY_FRAME_CELLS // self.shape[1]))
        elif self.is_sparse:
            size = min(size, max(1, 8 * _LAZY_FRAME_CELLS // self.row_bytes))
        for start in range(0, len(self), size):
            span, part = slice(start, min(start + size, len(self))), self.source
            if size < len(self):
                part = getattr(part, "iloc", part)[span]
            yield span, Rows(_numeric(part, self.name), self.name, self.allow_nan, self.checked)

    def answer(
        self, function: Callable[[Rows], np.ndarray], extra_bytes: int, workers: Workers
    ) -> np.ndarray:
        """Join the answers to batches of bounded memory, where a row needs `extra_bytes` more."""
        answers = []
        with workers.progress(len(self), "predicting", "row"):
            for _, batch in self.batches(max(1, _BATCH_BYTES // (self.row_bytes + extra_bytes))):
                answers.append(function(batch))
                workers.advance(len(batch))
        return answers[0] if len(answers) == 1 else np.concatenate(answers)

    def read(self, span: slice = slice(None)) -> Any:
        """Rows in the kernels' form, with checked values. They may be the caller's own memory."""
        whole = span.indices(len(self))[:2] == (0, len(self))
        part = self.source if whole else getattr(self.source, "iloc", self.source)[span]
        if not self.is_sparse:
            part = _numeric(part, self.name)
            values = for_kernels(part, storage_dtype(part.dtype))
            self._check_values(values, part.dtype)
            return values
        if not part.has_canonical_format:
            part = part.copy()
            part.sum_duplicates()
        self._check_values(part.data, part.dtype)
        data = part.data.astype(storage_dtype(part.dtype), copy=False)
        return sp.csr_array((data, part.indices, part.indptr), shape=part.shape)

    def read_unsorted(self) -> Any:
        """As `read`, but sparse entries stay in their order, repeats included.

        Products with a dense vector need no order, and sorting takes longer than they do.
        """
        if not self.is_sparse or self.source.dtype.kind != "f":
            return self.read()
        matrix, count = self.source, self.source.nnz
        values = Rows(matrix.data[None, :count], self.name, checked=self.checked).read()[0]
        return sp.csr_array((values, matrix.indices[:count], matrix.indptr), shape=self.shape)

    def copy(self, workers: Workers) -> Any:
        """All rows in new memory. Dense rows that hold only 0..255 come back as uint8."""
        if self.is_sparse:
            return self.read().copy()
        source = _numeric(self.source, self.name)
        pieces = len(self), self.shape[1] * source.itemsize
        if as_bytes(sample_rows(source, 8)) is not None:
            narrow = np.empty(self.shape, np.uint8)
            fits = workers.map_rows(
                lambda span: as_bytes(source[span], narrow[span]) is not None, *pieces
            )
            if all(fits):
                return narrow
            del narrow
        out = np.empty(self.shape, storage_dtype(source.dtype))

        def copy_piece(span: slice) -> None:
            out[span] = source[span]
            self._check_values(out[span], source.dtype)

        workers.map_rows(copy_piece, *pieces, passes=2)
        return out

    def narrowest(self, workers: Workers) -> Any:
        """All rows, for many passes: as they are if they suit kernels, else from `copy`."""
        source = self.source
        in_order = isinstance(source, np.ndarray) and source.flags.c_contiguous
        if in_order and (source.dtype == np.uint8 or as_bytes(sample_rows(source, 8)) is None):
            values = for_kernels(source, storage_dtype(source.dtype))
            workers.map_rows(
                lambda span: self._check_values(values[span], source.dtype),
                len(self) * (source.dtype.kind == "f"),
                values[0].nbytes,
                passes=0.5,
            )
            return values
        return self.read() if self.is_sparse else self.copy(workers)

    def _check_values(self, values: np.ndarray, given: np.dtype[Any]) -> None:
        if given.kind == "f" and not self.checked and not np.isfinite(values).all():
            if not self.allow_nan and np.isnan(values).any():
                raise ValueError(
                    f"Input {self.name} contains NaN. Drop those rows, or fill the gaps first, "
                    "for example with sklearn.impute.SimpleImputer."
                )
            if np.isinf(values).any():
                raise ValueError(
                    f"Input {self.name} contains infinity or a value too large for "
                    f"{values.dtype!r}."
                )


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and len(getattr(X, "shape", ())) == 2


def _numeric(X: Any, name: str) -> Any:
    """X as a sparse matrix or a NumPy array of real numbers, of any shape."""
    if type(X) in (np.ndarray, np.memmap) and X.dtype.kind in "biuf":
        return np.asarray(X)
    if sp.issparse(X):
        if X.dtype.kind not in "biuf":
            raise ValueError(f"Complex data not supported: {name} has dtype {X.dtype}.")
        return X
    if hasattr(X, "iloc") and _is_frame(X):  # check_array takes longer than a small prediction
        dtypes = set(X.dtypes.to_numpy())
        if dtypes and all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes):
            return np.asarray(X.to_numpy(np.result_type(*dtypes)))
    if np.ma.is_masked(X):
        raise ValueError(f"{name} has masked values. Fill them or drop their rows first.")
    if X is None or isinstance(X, str):
        raise ValueError(f"{name} must be a table of numbers with one row a sample, not {X!r}.")
    array = check_array(
        X,
        ensure_all_finite=False,
        ensure_2d=False,
        allow_nd=True,
        ensure_min_samples=0,
        ensure_min_features=0,
        input_name=name,
    )
    if array.dtype.kind == "O":  # a list that holds None or Decimals
        array = array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, but has dtype {array.dtype}.")
    return np.asarray(array)


def as_rows(X: Any, name: str = "X", allow_nan: bool = False) -> Rows:
    """Check the type and shape of a 2-D input."""
    if not (_is_frame(X) and X.shape[0] * X.shape[1] > _LAZY_FRAME_CELLS):
        X = _numeric(X, name)
    shape = X.shape
    if len(shape) > 2:
        raise ValueError(
            f"Found array with dim {len(shape)} and shape {shape}, but {name} must have one row "
            f"a sample. Flatten images with {name}.reshape(len({name}), -1), or a single image "
            f"with {name}.reshape(1, -1)."
        )
    if len(shape) < 2:
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array of shape {shape} instead. Reshape your "
            f"data with {name}.reshape(-1, 1) if it has a single feature, or with "
            f"{name}.reshape(1, -1) if it is a single sample."
        )
    limits = MAX_LENGTH, MAX_LENGTH if sp.issparse(X) else MAX_DENSE_WIDTH
    for size, limit, what in zip(shape, limits, ("sample(s)", "feature(s)"), strict=True):
        if not 1 <= size <= limit:
            bound = (
                "minimum of 1 is required" if size == 0 else f"maximum of {limit:,} is supported"
            )
            raise ValueError(f"Found array with {size} {what} (shape={shape}) while a {bound}.")
    return Rows(checked_csr(X, name) if sp.issparse(X) else X, name, allow_nan)


def dense_only(rows: Rows) -> Rows:
    if rows.is_sparse:
        raise TypeError("Sparse data was passed for X, but this model needs X.toarray().")
    return rows


def training_rows(estimator: Any, X: Any, allow_nan: bool = False) -> Rows:
    """Check X for `fit`, and record its width and column names on the estimator."""
    rows = as_rows(X, allow_nan=allow_nan)
    if _is_frame(X) or hasattr(estimator, "feature_names_in_"):
        validate_data(estimator, X, skip_check_array=True)
    estimator.n_features_in_ = rows.shape[1]
    return rows


def _has_fitted_names(estimator: Any, X: Any) -> bool:
    """Whether X plainly has the estimator's column names, or neither has any."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is None or not _is_frame(X):
        return names is None and not _is_frame(X)
    headers = X.columns.tolist() if hasattr(X, "iloc") else getattr(X, "column_names", X.columns)
    return list(headers) == names.tolist()


def query_rows(estimator: Any, X: Any, allow_nan: bool = False) -> Rows:
    """Check that the estimator is fitted, and that X has the columns it was fitted on."""
    estimator._check_fitted()
    if not _has_fitted_names(estimator, X):
        validate_data(estimator, X, reset=False, skip_check_array=True, ensure_2d=False)
    rows, width = as_rows(X, allow_nan=allow_nan), estimator.n_features_in_
    if rows.shape[1] != width:
        hint = ""
        if len(rows) == width:
            hint = " It looks transposed: pass X.T, with one row a sample."
        elif len(rows) * rows.shape[1] == width:
            hint = " If it is a single image, reshape it with X.reshape(1, -1)."
        raise ValueError(
            f"X has {rows.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{width} features as input.{hint}"
        )
    return rows
