"""Turning values into codes. A code at or above its column's size stands for "not known"."""

import numpy as np

from fastclf.kernels.jit import kernel
from fastclf.kernels.vectors import larger, smaller


@kernel
def whole_numbers(values: np.ndarray, unknown: int, out: np.ndarray) -> tuple[int, bool]:
    """Copy the integers in range(unknown), and write `unknown` for any other value.

    Returns the highest one copied, and whether all the others were NaN.
    """
    highest, others = 0, 0
    for k in range(len(values)):
        value = np.float64(values[k])
        code = np.int64(smaller(larger(value, 0.0), np.float64(unknown - 1)))
        is_code = code == value
        out[k] = code if is_code else unknown
        highest = larger(highest, code)
        others |= (not is_code) & (value == value)
    return highest, others == 0


@kernel
def translate(codes: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """out[i, j] = table[j, codes[i, j]]; the last entry serves all higher codes."""
    last = table.shape[1] - 1
    for i in range(len(codes)):
        for j in range(codes.shape[1]):
            out[i, j] = table[j, np.uint64(smaller(np.int64(codes[i, j]), last))]


@kernel
def bin_numbers(rows: np.ndarray, cuts: np.ndarray, unknown: int, out: np.ndarray) -> bool:
    """Count the cuts[:, j] below each value of column j. Returns whether all were finite or NaN."""
    infinite = 0
    for i in range(len(rows)):
        row, codes = rows[i], out[i]
        for j in range(len(row)):
            value = np.float64(row[j])
            infinite |= abs(value) == np.inf
            below, step = 0, (len(cuts) + 1) >> 1  # len(cuts) is one less than a power of two
            while step:
                below += step * (cuts[np.uint64(below + step - 1), j] < value)
                step >>= 1
            codes[j] = below if value == value else unknown
    return infinite == 0


@kernel
def number_keys(keys: np.ndarray, slots: np.ndarray, firsts: np.ndarray, out: np.ndarray) -> int:
    """Number the distinct rows of `keys` (uint32) as they appear, and return their count.

    firsts[code] becomes the first row with that code. Returns -1 if `firsts` is too short.
    `slots` is a longer hash table of -1, a power of two in length.
    """
    count, mask = 0, np.uint64(len(slots) - 1)
    for i in range(len(keys)):
        mixed = np.uint64(0)
        for k in range(keys.shape[1]):
            mixed = (mixed + np.uint64(keys[i, k])) * np.uint64(0x9E3779B97F4A7C15)
        slot = (mixed >> np.uint64(32)) & mask
        while slots[slot] >= 0:
            first, differs = firsts[slots[slot]], 0
            for k in range(keys.shape[1]):
                differs |= keys[first, k] ^ keys[i, k]
            if not differs:
                break
            slot = (slot + np.uint64(1)) & mask
        if slots[slot] < 0:
            if count == len(firsts):
                return -1
            slots[slot], firsts[count] = count, i
            count += 1
        out[i] = slots[slot]
    return count
