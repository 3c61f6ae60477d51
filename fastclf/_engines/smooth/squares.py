"""Matrices of products, and their factors, for least squares."""

from typing import Any

import numpy as np
import scipy.linalg

from fastclf._core.workers import Workers
from fastclf._engines.pairwise.gram.base import Function
from fastclf._engines.pairwise.gram.choice import exact_gram

BLOCK_CELLS = 1 << 17
WIDE = 256  # a matrix's side, from which the products take longer than the passes


def add_squares(block: np.ndarray, total: np.ndarray, by_row: bool = False) -> None:
    """Add block.T @ block, or block @ block.T, to the upper triangle of a Fortran matrix."""
    syrk = scipy.linalg.get_blas_funcs("syrk", [total])
    syrk(1.0, block.T, 1.0, total, trans=by_row, overwrite_c=True)


def fill_byte_products(rows: np.ndarray, out: np.ndarray, workers: Workers) -> None:
    """out[:] = rows @ rows.T, exactly."""
    exact_gram(rows, Function("linear"), workers).fill_square(out, 0, np.arange(len(rows)), workers)


def cholesky(matrix: np.ndarray, diagonal: Any) -> tuple[np.ndarray, bool]:
    """Cholesky's factor of the upper triangle plus a diagonal, raised as far as rounding needs."""
    own, shift = matrix.diagonal() + diagonal, 0.0
    own = np.where(own > 0, own, 1)
    while True:
        trial = matrix.copy("F")
        np.fill_diagonal(trial, own * (1 + shift))
        try:
            factor = scipy.linalg.cho_factor(trial, overwrite_a=True, check_finite=False)
            if (
                np.square(factor[0].diagonal() / np.sqrt(own)).min()
                > 8 * np.finfo(matrix.dtype).eps
            ):
                return factor
        except np.linalg.LinAlgError:
            pass
        shift = max(10 * shift, 64 * float(np.finfo(matrix.dtype).eps))
