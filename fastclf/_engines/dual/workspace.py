"""The memory of one solver: a square block of Gram values, and SMO's cache of packed rows."""

import math
from typing import Any

import numpy as np

_LINE = 64
_BLOCK_SHARE = 0.8
_LEAST_ROWS = 64  # whatever the limit
_MOST_ROWS = 1 << 17  # SMO's scans hold a position in 20 bits


def _stride(count: int, itemsize: int) -> int:
    """An odd number of cache lines, so that a column is spread over the cache."""
    return (-(-count * itemsize // _LINE) | 1) * _LINE // itemsize


def capacity(memory: int, dtype: Any) -> int:
    """How many rows have room for their block in `memory` bytes."""
    fitting = math.isqrt(int(memory * _BLOCK_SHARE) // np.dtype(dtype).itemsize) - 32
    return min(_MOST_ROWS, max(_LEAST_ROWS, fitting))


def memory_for(count: int) -> int:
    """The bytes that give `count` rows room in any precision."""
    return int(8 * (count + 34) ** 2 / _BLOCK_SHARE)


class Workspace:
    """Pages are only touched, and so only count as used, as a block reaches them."""

    def __init__(self, memory: int) -> None:
        self.memory = max(memory, memory_for(_LEAST_ROWS))
        buffer = np.empty(self.memory + 2 * _LINE, np.uint8)
        skip = -buffer.ctypes.data % _LINE
        self._buffer = buffer[skip : skip + self.memory // _LINE * _LINE]

    def block(self, count: int, dtype: np.dtype[Any]) -> np.ndarray:
        stride = _stride(count, dtype.itemsize)
        return self._buffer.view(dtype)[: count * stride].reshape(count, stride)

    def caches(self, block: np.ndarray, count: int) -> list[np.ndarray]:
        """Up to `count` equal parts of what the block leaves, each for two rows or more."""
        rest = self._buffer.view(block.dtype)[block.size :][: max(block.size // 2, 1 << 16)]
        size = max(len(rest) // count, 2 * len(block))
        return [rest[at : at + size] for at in range(0, len(rest) - size + 1, size)][:count]

    def resized(self, block: np.ndarray, kept: int, count: int) -> np.ndarray:
        """A block for `count` rows that keeps the top left corner of an earlier one."""
        new = self.block(count, block.dtype)
        if new.shape[1] != block.shape[1]:
            tops = range(0, kept, 32)
            for top in reversed(tops) if new.shape[1] > block.shape[1] else tops:
                rows = slice(top, min(top + 32, kept))
                new[rows, :kept] = block[rows, :kept]
        return new
