"""Small symmetric positive definite systems, for loops that cannot call threaded LAPACK."""

import math

import numpy as np

from fastclf.kernels.jit import kernel
from fastclf.kernels.lines import vector_dot
from fastclf.kernels.vectors import larger


@kernel
def factorise(matrix: np.ndarray, ridge: float, factor: np.ndarray) -> None:
    """The lower Cholesky factor of a semidefinite matrix plus `ridge` > 0 on its diagonal.

    Only the lower triangles are used, and they may be the same one.
    """
    for a in range(len(factor)):
        line, given = factor[a], matrix[a]
        for b in range(a):
            line[b] = (given[b] - vector_dot(line[:b], factor[b])) / factor[b, b]
        least = ridge + 1e-13 * given[a]  # rounding must not make a pivot smaller than it can be
        line[a] = math.sqrt(larger(given[a] + least - vector_dot(line[:a], line), least))


@kernel
def solve_factored(factor: np.ndarray, vectors: np.ndarray) -> None:
    """Replace each row of `vectors` by the solution for it."""
    for k in range(len(vectors)):
        out = vectors[k]
        for a in range(len(factor)):
            out[a] = (out[a] - vector_dot(factor[a][:a], out)) / factor[a, a]
        for a in range(len(factor) - 1, -1, -1):
            line = factor[a]
            out[a] = own = out[a] / line[a]
            for b in range(a):
                out[b] -= own * line[b]
