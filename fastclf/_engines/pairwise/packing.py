"""Buffers for the tiles of `kernels.tiles`."""

from typing import Any

import numpy as np

from fastclf._core.buffers import aligned_zeros, round_up, staging_room
from fastclf._core.sparse import for_kernels
from fastclf.kernels.cpu import TILE_ROWS
from fastclf.kernels.packing import fill_panels, sum_steps
from fastclf.kernels.tiles import (
    STRIP_ROWS,
    TILES,
    Panels,
    Source,
    panel_width,
    sum_pairs,
)
from fastclf.kernels.transposition import SIDE

_NOTHING = np.empty(0)


def pack(
    term: type[Panels], rows: np.ndarray, members: np.ndarray | None = None, float_dtype: Any = None
) -> Panels:
    """Pack rows[members]: the bytes or words that a term takes, or any rows for a float term."""
    members = np.arange(len(rows)) if members is None else members
    tile = TILES[term]
    dtype = np.dtype(tile.dtype or float_dtype or rows.dtype)
    lanes, lane = panel_width(term, dtype), np.dtype(f"u{dtype.itemsize * tile.step}")
    count, steps = -(-len(members) // lanes), -(-rows.shape[1] // tile.step)
    values = aligned_zeros((count, steps, lanes * tile.step), dtype)
    room = staging_room(SIDE, steps * tile.step, dtype)
    zero = in_type(tile.packed_zero, dtype)
    fill_panels(for_kernels(rows), members, zero, (room, room.view(lane)), values.view(lane))
    initial = np.zeros((blocks := -(-steps // tile.block_steps), count * lanes), np.int32)
    if unshifted := tile.packed_zero - tile.staged_zero:
        by_feature = np.zeros((blocks, count, lanes * tile.step), np.int32)
        sum_steps(values, tile.block_steps, by_feature)
        sums = initial.view(f"i{4 // tile.sums_per_lane}")
        sums[...] = np.einsum("ijk->ij", by_feature.reshape(*sums.shape, -1)) * -unshifted
    return term(values, initial)


def in_type(zero: int, dtype: Any) -> Any:
    """A tile's zero as a scalar of its type. In int8 it wraps, to the same differences."""
    return np.int64(zero).astype(dtype)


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
