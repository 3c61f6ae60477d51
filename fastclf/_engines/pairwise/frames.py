"""The origin and unit in which filters see rows, and the rows' 8-bit codes.

Any frame gives right answers. A good one puts the bulk of the rows near the origin at a size
near 1, where float32 and codes lose least.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclf._core.rows import as_bytes, sample_rows
from fastclf._core.workers import Workers
from fastclf.kernels.codes import Coded, describe_bytes, encode, encode_on_grid, inverse_lengths
from fastclf.kernels.tiles import (
    CODE_ZERO,
    CoarseCodeProducts,
    CodeProducts,
    Panels,
    Source,
    WordProducts,
)

_SAMPLE = 63
# Bytes that vary less than this are coded anew: next to their distance from CODE_ZERO, their
# differences would drown in the filter's rounding.
_LEAST_BYTE_SPREAD = 16
_TYPICAL_CODE = 110  # of the value that is farthest out in its row
_NO_GAINS = np.empty(0)


def unit_gains(rows: np.ndarray) -> np.ndarray:
    """What gives each row length 1. NaN for a row too short or too long for that."""
    gains = np.empty(len(rows))
    inverse_lengths(rows, gains)
    return gains


class Frame(NamedTuple):
    centre: np.ndarray
    scale: float  # a power of two, so that scaling is exact
    unit_rows: bool = False  # rows are first brought to length 1, for the cosine
    bytes_are_codes: bool = False
    grid_scale: float = 1.0

    def source(self, rows: np.ndarray) -> Source:
        gains = unit_gains(rows) if self.unit_rows else _NO_GAINS
        return Source(rows, gains, self.centre, self.scale)

    def place(self, rows: np.ndarray) -> np.ndarray:
        """The rows in this frame, in float64."""
        with np.errstate(all="ignore"):
            placed = rows * unit_gains(rows)[:, None] if self.unit_rows else rows
            return np.asarray((placed - self.centre) * self.scale)

    def encode(self, source: Source, workers: Workers, term: type[Panels] = CodeProducts) -> Coded:
        """Codes for one of the terms that multiply them."""
        rows, coarse = source.rows, term is CoarseCodeProducts
        own = as_bytes(rows) if self.bytes_are_codes and term is CodeProducts else None
        dtype = np.int16 if term is WordProducts else np.uint8
        codes = np.empty(rows.shape, dtype) if own is None else own
        facts = np.empty((len(rows), 3))

        def encode_piece(span: slice) -> None:
            out = Coded(codes[span], facts[span])
            if own is None:
                encode(source, span.start, out, np.empty((3, rows.shape[1]), np.float32), coarse)
            else:
                describe_bytes(out)

        workers.map_rows(encode_piece, len(rows), rows.shape[1], passes=2 if own is None else 0.4)
        return Coded(codes, facts)

    def on_grid(self, rows: np.ndarray, workers: Workers) -> Coded:
        """Codes that all have the step 1 / grid_scale, for the terms that subtract them."""
        source = Source(rows, _NO_GAINS, self.centre, self.grid_scale)
        out = Coded(np.empty(rows.shape, np.uint8), np.zeros((len(rows), 3)))
        workers.map_rows(
            lambda span: encode_on_grid(source, span.start, Coded(*(part[span] for part in out))),
            len(rows),
            rows.shape[1],
            passes=2,
        )
        return out


def choose_frame(rows: np.ndarray, unit_rows: bool = False) -> Frame:
    """Medians of a sample, so that outliers do not move the frame."""
    sample = sample_rows(rows, max(3, min(_SAMPLE, 2**21 // rows.shape[1], len(rows) // 16)))
    if unit_rows:
        sample = np.nan_to_num(sample * unit_gains(sample)[:, None])
    elif rows.dtype == np.uint8:
        spread = np.diff(sample[:16].astype(np.float32), axis=0)
        if spread.size and np.square(spread).mean() >= 2 * _LEAST_BYTE_SPREAD**2:
            return Frame(np.full(rows.shape[1], float(CODE_ZERO)), 1.0, bytes_are_codes=True)
    centre = np.sort(sample.T.astype(np.float64, order="C"), axis=1)[:, len(sample) // 2].copy()
    with np.errstate(over="ignore"):
        sizes = np.sort(np.abs(sample - centre).max(axis=1))
    sizes = sizes[sizes > 0]
    typical = min(max(float(sizes[len(sizes) // 2]), 2.0**-900), 2.0**900) if len(sizes) else 0.5
    scale = math.ldexp(1.0, -math.frexp(typical)[1])
    return Frame(centre, scale, unit_rows, grid_scale=_TYPICAL_CODE / typical)
