"""Finding rows that repeat earlier ones."""

import numpy as np

from fastclf.kernels.jit import kernel

_MOST_PROBES = 16  # then a row counts as new, so that no input takes quadratic time


@kernel
def count_earlier_copies(
    rows: np.ndarray, multipliers: np.ndarray, slots: np.ndarray, out: np.ndarray
) -> None:
    """out[i] is at most the number of earlier rows with the bytes of row i.

    `multipliers` has a random uint32 for each byte of a row. `slots` is a hash table of zeros,
    (a power of two, [a row, its copies so far]).
    """
    for i in range(len(rows)):
        row, total = rows[i], np.uint32(0)
        for j in range(len(row)):
            total = np.uint32(total + row[j] * multipliers[j])
        home, out[i] = np.int64(total) * 0x5BD1E995 >> 24, 0
        for probe in range(_MOST_PROBES):
            slot = slots[(home + probe) & (len(slots) - 1)]
            if slot[1] == 0:
                slot[0] = i
            other, differences = rows[slot[0]], np.uint8(0)
            for j in range(len(row)):
                differences = np.uint8(differences | (row[j] ^ other[j]))
            if differences == 0:
                out[i], slot[1] = slot[1], slot[1] + 1
                break
