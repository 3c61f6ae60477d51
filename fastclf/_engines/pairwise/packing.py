"""Buffers for the tiles of `kernels.tiles`."""

from typing import Any

import numpy as np

from fastclf._core.buffers import aligned_zeros, round_up, staging_room
from fastclf.kernels.cpu import TILE_ROWS
from fastclf.kernels.tiles import (
    STRIP_ROWS,
    TILES,
    Panels,
    Source,
    panel_width,
    sum_pairs,
)

_NOTHING = np.empty(0)


def pack(term: type[Panels], rows: np.ndarray) -> Panels:
    """Pack the bytes or words that a term takes, or float32 or float64 rows for a float term."""
    tile, (count, width) = TILES[term], rows.shape
    dtype, lanes = np.dtype(tile.dtype or rows.dtype), panel_width(term, rows.dtype)
    steps, padded_count = -(-width // tile.step), round_up(count, lanes)
    padded = np.zeros((padded_count, steps * tile.step), dtype)
    zero = np.array(tile.packed_zero).astype(dtype)  # int8 wraps, to the same difference
    np.subtract(rows, zero, out=padded[:count, :width], dtype=dtype, casting="unsafe")
    values = aligned_zeros((padded_count // lanes, steps, lanes * tile.step), dtype)
    lane = np.dtype(f"u{dtype.itemsize * tile.step}")
    values.view(lane)[...] = padded.view(lane).reshape(-1, lanes, steps).transpose(0, 2, 1)
    initial = np.zeros((-(-steps // tile.block_steps), padded_count), np.int32)
    if unshifted := tile.packed_zero - tile.staged_zero:
        sums = initial.view(f"i{4 // tile.sums_per_lane}")
        for block, start in enumerate(range(0, steps, tile.block_steps)):
            by_feature = values[:, start : start + tile.block_steps].sum(1, sums.dtype)
            by_sum = by_feature.reshape(sums.shape[1], -1).sum(1, sums.dtype)
            sums[block] = by_sum * -unshifted
    return term(values, initial)


def new_strip(panels: Panels) -> np.ndarray:
    """Room to stage rows for these panels. Each thread needs its own."""
    width = panels.values.shape[1] * TILES[type(panels)].step
    return staging_room(STRIP_ROWS, width, panels.values.dtype)


def as_stored(rows: np.ndarray) -> Source:
    """A source that float tiles see unchanged."""
    return Source(rows, _NOTHING, np.zeros(rows.shape[1]), 1.0)


def padded_sums(panels: Panels, source: Source, span: slice, dtype: Any = np.float64) -> np.ndarray:
    """The sums of the source's rows in `span` (down) and the packed rows (across), and padding."""
    count = span.stop - span.start
    out = np.empty((round_up(count, TILE_ROWS), panels.initial.shape[1]), dtype)
    sum_pairs(panels, source, span.start, count, new_strip(panels), out)
    return out


def pair_sums(
    panels: Panels, source: Source, span: slice, packed_count: int, dtype: Any = np.float64
) -> np.ndarray:
    """A view of `padded_sums` without the padding."""
    return padded_sums(panels, source, span, dtype)[: span.stop - span.start, :packed_count]
