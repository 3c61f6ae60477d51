"""Products of pairs of columns about the class means, in a form that merges.

A missing value counts as its class's mean, which keeps every matrix positive semi-definite.
The mean moves when rows are added, so with gaps more sums are kept to follow it.
"""

from typing import NamedTuple

import numpy as np

from fastclf._core.blocks import UNWEIGHTED, Labelled, spread
from fastclf._core.workers import Workers, spans
from fastclf._engines.linear.products import NARROW, narrow_squares

MAX_BYTES = 1 << 33
_BLOCK_CELLS = 1 << 17
_BLOCK_ROWS = 2048
_SERIAL_PRODUCTS = 1 << 18  # too few for BLAS to wake its threads


def deviations(rows: np.ndarray, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """sqrt(weight) * (row - mean), with NaN still in it."""
    gaps = rows - means
    if len(weights):
        gaps *= np.sqrt(weights)[:, None]
    return gaps


def _squares(gaps: np.ndarray, workers: Workers) -> np.ndarray:
    count, width = gaps.shape
    if width > NARROW or gaps.size * width < _SERIAL_PRODUCTS:
        return np.asarray(gaps.T @ gaps)
    return narrow_squares(
        lambda span, out: np.copyto(out[:, :width], gaps[span]), count, width, workers
    )


def check_size(matrices: int, width: int) -> None:
    if 8 * matrices * width**2 > MAX_BYTES:
        raise ValueError(
            f"{matrices} matrices of {width:,} by {width:,} features would pass the limit of "
            f"{MAX_BYTES >> 30} GiB. Use a shared or diagonal covariance, or fewer features."
        )


class Scatter(NamedTuple):
    """Sums over the rows in which columns j and k are both known."""

    products: np.ndarray  # (class, or one for all; j; k): weight * deviation j * deviation k
    pairs: np.ndarray | None  # (2, class, j, k): weight, and weight * deviation j; None if no gaps

    @classmethod
    def of(
        cls,
        source: np.ndarray,
        known: Labelled,
        moments: np.ndarray,
        shared: bool,
        workers: Workers,
    ) -> Scatter:
        """`moments` are those of the same rows."""
        width, groups = source.shape[1], 1 if shared else known.classes
        has_gaps = source.dtype.kind == "f" and bool(np.isnan(source.min(initial=0)))
        check_size(groups + 2 * known.classes * has_gaps, width)
        products = np.zeros((groups, width, width))
        pairs = np.zeros((2, known.classes, width, width)) if has_gaps else None
        for label, members in enumerate(known.members()):
            for span in spans(len(members), max(_BLOCK_ROWS, _BLOCK_CELLS // width)):
                rows = members[span]
                weights = known.weights[rows] if len(known.weights) else UNWEIGHTED
                gaps = deviations(source.take(rows, axis=0), moments[1, label], weights)
                if pairs is not None:
                    present = deviations((gaps == gaps) * 1.0, np.zeros(width), weights)
                    gaps[present == 0] = 0
                    pairs[0, label] += present.T @ present
                    pairs[1, label] += gaps.T @ present
                products[0 if shared else label] += _squares(gaps, workers)
        return cls(products, pairs)

    def spread(self, places: np.ndarray, classes: int, shared: bool) -> Scatter:
        """The same sums, with class c as places[c] of `classes`."""
        products = self.products if shared else spread(self.products, 0, places, classes)
        return Scatter(
            products, None if self.pairs is None else spread(self.pairs, 1, places, classes)
        )

    def about(self, moments: np.ndarray, means: np.ndarray, with_pairs: bool) -> Scatter:
        """The sums about other means, from those about moments[1]."""
        products, pairs = self.products.copy(), self.pairs
        if with_pairs:
            check_size(len(products) + 2 * len(means), means.shape[1])
            pairs = (
                np.zeros((2, len(means), *products.shape[1:])) if pairs is None else pairs.copy()
            )
            if self.pairs is None:
                pairs[0] = moments[0, :, :1, None]
        for label, shift in enumerate(np.where(moments[0] > 0, moments[1] - means, 0)):
            total = products[label % len(products)]
            if pairs is None:
                total += np.outer(moments[0, label] * shift, shift)
            else:
                weight, pull = pairs[:, label]
                total += pull * shift + (pull * shift).T + weight * np.outer(shift, shift)
                pull += weight * shift[:, None]
        return Scatter(products, pairs)


def merged_scatter(parts: list[tuple[Scatter, np.ndarray]], means: np.ndarray) -> Scatter:
    """Of all rows, whose means are given, from that of each part and its moments."""
    with_pairs = any(scatter.pairs is not None for scatter, _ in parts)
    total, *others = (scatter.about(moments, means, with_pairs) for scatter, moments in parts)
    for other in others:
        total.products[:] += other.products
        if total.pairs is not None:
            total.pairs[:] += other.pairs
    return total
