"""Hashed character n-grams of UTF-8 text. Saved models depend on the hash: never change it."""

import numpy as np

from fastclf.kernels.jit import kernel

LONGEST, BUCKET_BITS = 4, 20


@kernel
def find_ngrams(
    text: np.ndarray,
    offsets: np.ndarray,
    columns: np.ndarray,
    last_row: np.ndarray,
    out: tuple[np.ndarray, np.ndarray],
) -> None:
    """The distinct n-grams of each text, as the indptr and indices of a CSR matrix.

    columns[bucket] is a column or -1, and `last_row` starts as -1 for each column. There are at
    most LONGEST indices for each byte.
    """
    starts, indices = out
    starts[0] = count = 0
    for row in range(len(offsets) - 1):
        end = offsets[row + 1]
        for first in range(offsets[row], end):
            key, at = np.uint64(0xCBF29CE484222325), first  # FNV-1a
            for _ in range(0 if text[first] >> 6 == 2 else LONGEST):
                if at == end:
                    break
                while True:
                    key, at = (key ^ np.uint64(text[at])) * np.uint64(0x100000001B3), at + 1
                    if at == end or text[at] >> 6 != 2:
                        break
                column = columns[key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - BUCKET_BITS)]
                if column >= 0:
                    indices[count] = column
                    count += last_row[column] != row
                    last_row[column] = row
        starts[row + 1] = count
