"""A short sketch of each row whose distances never exceed the rows' own.

For any matrix P with spectral norm at most 1, take (Px, sqrt(|x|^2 - |Px|^2)). The last entry is
the length of Rx, where R^2 = I - P'P, and |Rx| - |Ry| <= |R(x - y)|, so sketches are at most as
far apart as rows. P need not be orthonormal: it is rounded to bytes, applied to the rows' codes
exactly, and divided by its norm. The closer its rows are to the data's leading directions, the
more pairs the sketches rule out.
"""

import math

import numpy as np
import scipy.fft

from fastclf._core.buffers import aligned_zeros, round_up
from fastclf._core.rows import sample_rows
from fastclf._core.workers import Workers, spans
from fastclf._engines.pairwise.forecast import (
    PIECE_ROWS,
    TRIAL_ROWS,
    code_products,
    coded_distances,
    surviving_share,
)
from fastclf._engines.pairwise.frames import Frame
from fastclf._engines.pairwise.packing import as_stored, pack, pair_sums
from fastclf.kernels.codes import SLACK, SQUARES, STEP, Coded, encode
from fastclf.kernels.dense import ROW_MULTIPLE, orthonormalise
from fastclf.kernels.tiles import CODE_ZERO, CodeProducts

DIRECTIONS = 128
# The remainder is the longest entry; spreading it over several keeps the codes' step small.
_REMAINDER_ENTRIES = 4
SKETCH_WIDTH = DIRECTIONS + _REMAINDER_ENTRIES
SAMPLE_ROWS = 672

# Nothing here calls BLAS, whose threads spin for 0.1 s afterwards and would halve the search's.


def _orthonormal_codes(spanning: np.ndarray) -> np.ndarray:
    """Nearly orthogonal rows of codes, all with one step, that span the given rows."""
    count, width = spanning.shape
    padded = aligned_zeros((count, round_up(width, ROW_MULTIPLE)), np.float32)
    rows = padded[:, :width]
    rows[...] = spanning
    orthonormalise(padded)
    # A rotation evens out the entries of the rows and of sketches, which suits a shared step.
    rows = scipy.fft.dct(rows, norm="ortho", axis=0, overwrite_x=True)
    rows *= 127 / max(rows.max(), -rows.min(), 1e-30)
    rows += CODE_ZERO + 0.5
    return rows.astype(np.uint8, order="C")


def _spectral_norm_bound(basis: np.ndarray, workers: Workers) -> float:
    """At least the spectral norm of a matrix of codes; close to it for nearly orthogonal rows."""
    gram = code_products(basis, basis, workers)
    typical = max(float(np.trace(gram)) / len(gram), 1.0)
    excess = gram / typical - np.eye(len(gram))
    # For symmetric E, |E|^2 = |E^2|, which is at most the Frobenius norm of E^2.
    largest = np.square(np.einsum("ik,jk->ij", excess, excess)).sum() ** 0.25
    return math.sqrt(typical * (1 + largest)) * (1 + 2.0**-20)


class Projection:
    """Directions learned from a sample of coded rows, by one step of subspace iteration."""

    def __init__(self, coded: Coded, workers: Workers) -> None:
        picked = sample_rows(np.arange(len(coded.codes)), TRIAL_ROWS + SAMPLE_ROWS)
        sample = coded.codes[picked[TRIAL_ROWS:]]
        mixtures = _orthonormal_codes(code_products(sample, sample[:DIRECTIONS], workers))
        basis = _orthonormal_codes(code_products(sample.T, mixtures, workers))
        self._panels = pack(CodeProducts, basis)
        self._norm = _spectral_norm_bound(basis, workers)
        held_out = Coded(*(part[picked[:TRIAL_ROWS]] for part in coded))
        sketches = self._sketch(held_out, slice(0, TRIAL_ROWS))
        self._frame = Frame(np.sort(sketches, axis=0)[TRIAL_ROWS // 2], 1.0)
        self._trial = [
            coded_distances(rows, workers) for rows in (held_out, self.apply(held_out, workers))
        ]

    def surviving_share(self, wanted_share: float) -> float:
        return surviving_share(self._trial[0], self._trial[1], wanted_share)

    def _sketch(self, coded: Coded, span: slice) -> np.ndarray:
        facts = coded.facts[span]
        sketch = np.empty((len(facts), SKETCH_WIDTH))
        sums = pair_sums(self._panels, as_stored(coded.codes), span, DIRECTIONS)
        leading = np.multiply(sums, facts[:, STEP, None] / self._norm, out=sketch[:, :DIRECTIONS])
        remainder = np.maximum(facts[:, SQUARES] - np.einsum("ij,ij->i", leading, leading), 0)
        sketch[:, DIRECTIONS:] = np.sqrt(remainder / _REMAINDER_ENTRIES)[:, None]
        return sketch

    def apply(self, coded: Coded, workers: Workers) -> Coded:
        """The coded sketches of coded rows. Their slack includes the rows' own."""
        count, width = coded.codes.shape
        out = Coded(np.empty((count, SKETCH_WIDTH), np.uint8), np.empty((count, 3)))

        def sketch_piece(span: slice) -> None:
            piece, facts = Coded(out.codes[span], out.facts[span]), coded.facts[span]
            source = self._frame.source(self._sketch(coded, span))
            encode(source, 0, piece, np.empty((3, SKETCH_WIDTH), np.float32), False)
            # The root of the remainder's float64 rounding is below 2**-20 of the row's length.
            piece.facts[:, SLACK] += facts[:, SLACK] + 2.0**-20 * np.sqrt(facts[:, SQUARES])

        workers.map(sketch_piece, spans(count, PIECE_ROWS), count * width * DIRECTIONS * 1e-11)
        return out
