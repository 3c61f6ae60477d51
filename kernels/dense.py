"""Small dense linear algebra, for callers that must not wake BLAS's threads."""

import math

import numpy as np

from fastclf.kernels.jit import any_order_kernel


@any_order_kernel
def orthonormalise(rows: np.ndarray) -> None:
    """Modified Gram-Schmidt on float32 rows, in place. A row that adds nothing becomes 0."""
    for i in range(len(rows)):
        row, before = rows[i], np.float32(0)
        for earlier in range(i + 1):
            other, product = rows[earlier], np.float32(0)
            for j in range(len(row)):
                product += row[j] * other[j]
            if earlier < i:
                before += product * product
                for j in range(len(row)):
                    row[j] -= product * other[j]
            else:
                factor = np.float32(1 / math.sqrt(product) if product > 1e-10 * before else 0)
                for j in range(len(row)):
                    row[j] *= factor
