"""Small dense linear algebra, for callers that must not wake BLAS's threads."""

import math

import numpy as np

from fastclf.kernels.jit import any_order_kernel


@any_order_kernel
def invert_cholesky(gram: np.ndarray, out: np.ndarray) -> None:
    """Fill the zeroed `out` with the inverse of L, where gram = L L'. Overwrites `gram`.

    A row that depends on the earlier ones stays 0.
    """
    for i in range(len(gram)):
        row, inverse = gram[i], out[i]
        inverse[i] = 1.0
        for j in range(i + 1):
            other, total = gram[j], row[j]
            for k in range(j):
                total -= row[k] * other[k]
            if j < i:
                row[j] = total * out[j, j]
                factor, earlier = row[j], out[j]
                for k in range(j + 1):
                    inverse[k] -= factor * earlier[k]
            else:
                factor = 1 / math.sqrt(total) if total > 0 else 0.0
                for k in range(i + 1):
                    inverse[k] *= factor
