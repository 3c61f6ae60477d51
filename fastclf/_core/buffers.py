"""Memory in the sizes and places that vector kernels need."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastclf.kernels.cpu import PATH

CACHE_LINE = 64
_FEWEST_ALIGNED = 128


class Spares[Room]:
    """Scratch memory that threads borrow, so that no more is made than is in use at once."""

    def __init__(self) -> None:
        self._free: list[Room] = []

    def take(self, make: Callable[[], Room]) -> Room:
        try:
            return self._free.pop()
        except IndexError:
            return make()

    def give(self, room: Room) -> None:
        self._free.append(room)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two.

    Aligning a few cells takes longer than it can save. No kernel depends on it.
    """
    if math.prod(shape) < _FEWEST_ALIGNED:
        return np.zeros(shape, dtype)
    size = np.dtype(dtype).itemsize * math.prod(shape)
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.__array_interface__["data"][0] % CACHE_LINE)


def in_vectors(count: int, dtype: Any) -> int:
    """`count` values, rounded up to whole vectors."""
    return round_up(count, PATH.bits // (8 * np.dtype(dtype).itemsize))


def staging_room(count: int, width: int, dtype: Any) -> np.ndarray:
    """Zeros for rows of at least `width`. An odd count of cache lines spreads them out."""
    line = CACHE_LINE // np.dtype(dtype).itemsize
    return aligned_zeros((count, (-(-width // line) | 1) * line), dtype)
