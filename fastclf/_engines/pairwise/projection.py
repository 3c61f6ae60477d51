"""A short sketch of each row whose distances never exceed the rows' own.

For any matrix P with spectral norm at most 1, take (Px, sqrt(|x|^2 - |Px|^2)). The last entry is
the length of Rx, where R^2 = I - P'P, and |Rx| - |Ry| <= |R(x - y)|, so sketches are at most as
far apart as rows. P need not be orthonormal: it is rounded to bytes, applied to the rows' codes
exactly, and divided by its norm. The closer its rows are to the data's leading directions, the
more pairs the sketches rule out.
"""

import numpy as np
import scipy.fft

from fastclf._core.rows import sample_rows
from fastclf._core.workers import Workers, spans
from fastclf._engines.pairwise.frames import Frame
from fastclf._engines.pairwise.packing import as_stored, pack, pair_sums
from fastclf.kernels.codes import SLACK, SQUARES, STEP, Coded, encode
from fastclf.kernels.dense import invert_cholesky
from fastclf.kernels.tiles import CODE_ZERO, CodeProducts, Products

DIRECTIONS = 128
# The remainder is the longest entry; spreading it over several keeps the codes' step small.
_REMAINDER_ENTRIES = 4
SKETCH_WIDTH = DIRECTIONS + _REMAINDER_ENTRIES
SAMPLE_ROWS = 768
_PROBES = 48
_PIECE_ROWS = 480


def _product(a: np.ndarray, b: np.ndarray, workers: Workers) -> np.ndarray:
    """a @ b.T in float32, or exactly for codes.

    On our own tiles, because BLAS's threads would keep spinning beside the search's.
    """
    is_codes = a.dtype == np.uint8
    panels = pack(CodeProducts, b) if is_codes else pack(Products, b.astype(np.float32, copy=False))
    source = as_stored(a if is_codes else np.ascontiguousarray(a, np.float32))
    pieces = workers.map(
        lambda span: pair_sums(panels, source, span, len(b)),
        spans(len(a), -(-len(a) // workers.threads)),
        seconds=a.size * len(b) * 1e-11,
    )
    return np.concatenate(pieces)


def _orthonormal_columns(columns: np.ndarray, workers: Workers, mix: bool = False) -> np.ndarray:
    """Nearly orthonormal columns with the same span, if the columns are independent."""
    scaled = (columns / max(np.abs(columns).max(), 1.0)).astype(np.float32)
    gram = _product(scaled.T, scaled.T, workers)
    gram.flat[:: len(gram) + 1] += 1e-6 * np.trace(gram) / len(gram) + 1e-30
    whitening = np.zeros_like(gram)
    invert_cholesky(gram, whitening)
    if mix:  # a rotation evens out the entries of a sketch, which suits their shared step
        whitening = scipy.fft.dct(whitening, norm="ortho", axis=0)
    return _product(scaled, whitening, workers)


def _as_codes(values: np.ndarray) -> np.ndarray:
    """Transposed, as codes with one step for all."""
    steps = np.rint(values * (127 / max(np.abs(values).max(), 1e-300)))
    return (steps + CODE_ZERO).astype(np.uint8).T.copy()


def _spectral_norm_bound(basis: np.ndarray, workers: Workers) -> float:
    """At least the spectral norm of a matrix of codes whose rows are nearly orthogonal."""
    gram = _product(basis, basis, workers)
    typical = max(float(np.trace(gram)) / len(gram), 1.0)
    excess = gram / typical - np.eye(len(gram))
    # |E|^2 = |E^2| <= the Frobenius norm of E^2; the second term covers its float32 rounding.
    squared = np.sqrt(np.square(_product(excess, excess, workers)).sum())
    squared += 2.0**-15 * np.square(excess).sum()
    return float(np.sqrt(typical * (1 + np.sqrt(squared)))) * (1 + 2.0**-20)


class Projection:
    """Directions learned from a sample of coded rows, by one step of subspace iteration."""

    def __init__(self, coded: Coded, workers: Workers) -> None:
        picked = sample_rows(np.arange(len(coded.codes)), SAMPLE_ROWS + 2 * _PROBES)
        sample = coded.codes[picked[2 * _PROBES :]]
        mixtures = _orthonormal_columns(_product(sample, sample[:DIRECTIONS], workers), workers)
        directions = _product(sample.T.copy(), _as_codes(mixtures), workers)
        basis = _as_codes(_orthonormal_columns(directions, workers, mix=True))
        self._panels = pack(CodeProducts, basis)
        self._norm = _spectral_norm_bound(basis, workers)
        self._held_out = Coded(*(part[picked[: 2 * _PROBES]] for part in coded))
        self._probes = self._sketch(self._held_out, slice(0, 2 * _PROBES))
        self._frame = Frame(np.median(self._probes, axis=0), 1.0)

    def tightness(self, workers: Workers) -> tuple[float, float]:
        """On held-out pairs: sketch distance over distance, and the spread of log distances."""
        codes, facts = self._held_out
        products = _product(codes, codes, workers) * np.outer(facts[:, STEP], facts[:, STEP])
        true = facts[:, SQUARES, None] + facts[:, SQUARES] - 2 * products
        centred = self._probes - self._frame.centre
        products = _product(centred, centred, workers)
        sketched = products.diagonal()[:, None] + products.diagonal() - 2 * products
        return true, sketched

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
            encode(source, 0, piece, np.empty(SKETCH_WIDTH, np.float32))
            # The root of the remainder's float64 rounding is below 2**-20 of the row's length.
            piece.facts[:, SLACK] += facts[:, SLACK] + 2.0**-20 * np.sqrt(facts[:, SQUARES])

        workers.map(sketch_piece, spans(count, _PIECE_ROWS), count * width * DIRECTIONS * 1e-11)
        return out
