"""Checking sparse matrices. Neither SciPy's routines nor our kernels check bounds."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config


def checked_csr(matrix: Any, name: str = "X") -> Any:
    """A 2-D sparse matrix as a well-formed CSR array, which may share the caller's memory."""
    try:
        if matrix.format == "coo":  # the constructor checks the coordinates
            matrix = sp.coo_array((matrix.data, matrix.coords), shape=matrix.shape)
        elif matrix.format == "lil":
            if [*map(len, matrix.rows)] != [*map(len, matrix.data)]:
                raise ValueError("rows and data differ in length")
        elif matrix.format in ("csc", "bsr"):
            _check_compressed(matrix)
        matrix = matrix.tocsr()
        _check_compressed(matrix)
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}.") from error
    # A new object, because the old one remembers whether its indices were once sorted.
    return sp.csr_array((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)


def _check_compressed(matrix: Any) -> None:
    blocks = getattr(matrix, "blocksize", (1, 1))
    shape = matrix.shape[0] // blocks[0], matrix.shape[1] // blocks[1]
    lines, width = shape[::-1] if matrix.format == "csc" else shape
    starts, indices = matrix.indptr, matrix.indices
    if starts.dtype.kind not in "iu" or indices.dtype.kind not in "iu":
        raise ValueError("indptr and indices must hold integers")
    if starts.shape != (lines + 1,) or starts[0] != 0 or (starts[1:] < starts[:-1]).any():
        raise ValueError(f"indptr must be {lines + 1} offsets that rise from 0")
    if indices.shape != matrix.data.shape[:1] or starts[-1] > len(indices):
        raise ValueError("indices and data must be equally long, and reach the end of indptr")
    used = indices[: starts[-1]]
    if len(used) and (used.min() < 0 or used.max() >= width):
        raise ValueError(f"indices run from {used.min()} to {used.max()}, outside 0..{width - 1}")


def for_kernels(values: Any, dtype: Any = None) -> np.ndarray:
    """C-ordered, aligned and writable, copied if need be: Numba compiles each other form anew."""
    return np.require(np.asarray(values), dtype, ["C", "A", "W"])


def csr_parts(matrix: Any, dtype: Any = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """indptr, indices and data in the one form that kernels take: int64, int32 and `dtype`."""
    return (
        for_kernels(matrix.indptr, np.int64),
        for_kernels(matrix.indices, np.int32),
        for_kernels(matrix.data, dtype),
    )


def public_csr(data: np.ndarray, indices: np.ndarray, starts: np.ndarray, width: int) -> Any:
    """A result for the user, as the matrix or array that scikit-learn is configured to give."""
    container = sp.csr_array if get_config()["sparse_interface"] == "sparray" else sp.csr_matrix
    return container((data, indices, starts), shape=(len(starts) - 1, width))


def moved(rows: Any, centre: np.ndarray | None) -> Any:
    """rows - centre, sparse if the rows are."""
    if centre is None:
        return rows
    if not sp.issparse(rows):
        return rows - centre
    repeated = sp.csr_array(centre[None])[np.zeros(rows.shape[0], np.intp)]
    return sp.csr_array(rows - repeated)


def commonest_first(rows: Any) -> tuple[Any, np.ndarray]:
    """CSR rows without their empty columns, and the columns that are left.

    Those go from the commonest, so that the weights in most use share cache lines.
    """
    indices = rows.indices[: rows.nnz]
    counts = np.minimum(np.bincount(indices, minlength=rows.shape[1]), 2**15 - 1).astype(np.int16)
    columns = np.argsort(-counts, kind="stable")[: max(1, np.count_nonzero(counts))]
    places = np.empty(rows.shape[1], np.int32)
    places[columns] = np.arange(len(columns))
    parts = rows.data[: rows.nnz], places.take(indices), rows.indptr
    return sp.csr_array(parts, shape=(rows.shape[0], len(columns))), columns
