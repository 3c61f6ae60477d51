"""Learning filters from patches of images, and applying them (Coates, Lee and Ng, 2011)."""

from typing import Any

import numpy as np

from fastclf._core.buffers import aligned_zeros, in_vectors, staging_room
from fastclf._core.workers import Workers, spans
from fastclf._engines.pairwise.centres import cloud_of, lloyd
from fastclf.kernels.convolution import Patching, Room, convolve, cut_patches, stage_image
from fastclf.kernels.matmul import FLIPPED, multiply

CONTRAST_FLOOR = 0.003  # of the pixels' variance, so that flat patches stay faint
WHITENING_FLOOR = 0.1
_PATCHES_PER_FILTER = 200
KMEANS_STEPS = 8
_AT_ONCE = 48
_SECONDS_PER_PRODUCT = 2.5e-11


def _product(a: np.ndarray, count: int, b: np.ndarray, mode: int) -> np.ndarray:
    """Not by BLAS, whose threads would go on spinning beside ours."""
    padded = aligned_zeros((len(b), in_vectors(b.shape[1], b.dtype)), b.dtype)
    padded[:, : b.shape[1]] = b
    multiply(a, 0, padded, out := aligned_zeros((count, padded.shape[1]), b.dtype), mode)
    return out[:, : b.shape[1]]


def learn_filters(
    images: np.ndarray,
    shape: tuple[int, ...],
    how: Patching,
    count: int,
    random: Any,
    workers: Workers,
) -> tuple[np.ndarray, np.ndarray]:
    """(filter, pixel) weights for normalised patches, with the whitening folded in, and biases."""
    each, side = -(-count * _PATCHES_PER_FILTER // len(images)), how.size**2 * how.channels
    patches = np.empty((len(images), each, side), np.float32)
    staged = np.empty((shape[0], shape[1] * how.channels), np.float32)
    corners = random.randint(np.subtract(shape[:2], how.size - 1), size=(len(images), each, 2))
    for image, own, out in zip(images, corners.astype(np.int64), patches, strict=True):
        stage_image(image, how, staged)
        cut_patches(staged, own, how, out)
    patches = patches.reshape(-1, side)
    patches -= (mean := patches.mean(axis=0, dtype=np.float64))
    variances, axes = np.linalg.eigh(
        _product(patches, side, patches, FLIPPED).astype(float) / len(patches)
    )
    whitening = np.einsum("ik,jk->ij", axes / np.sqrt(np.abs(variances) + WHITENING_FLOOR), axes)
    white = np.ascontiguousarray(_product(patches, len(patches), whitening.astype(np.float32), 0))
    seeds = white[random.choice(len(white), count, replace=False)]
    centres = lloyd(cloud_of(white, workers), seeds, np.ones(len(white)), (0, KMEANS_STEPS)).centres
    centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-12)
    filters = np.einsum("fi,ij->fj", centres, whitening)
    return filters, -np.einsum("fj,j->f", filters, mean)


class Convolution:
    """The summed, rectified responses in a grid of cells: (image, cell, side and filter)."""

    def __init__(
        self,
        shape: tuple[int, ...],
        how: Patching,
        filters: np.ndarray,
        biases: np.ndarray,
        grid: int,
    ) -> None:
        self._shape, self._how, self._filters, self._cells = shape, how, len(filters), grid * grid
        self._table = aligned_zeros(
            (filters.shape[1] + 1, in_vectors(len(filters), np.float32)), np.float32
        )
        self._table[:, : len(filters)] = np.column_stack([filters, biases]).T
        down, across = (length - how.size + 1 for length in shape[:2])
        rows, columns = np.divmod(np.arange(down * across), across)
        cells = rows * grid // down * grid + columns * grid // across
        self._places = np.column_stack([rows, columns, cells])
        self.width = 2 * self._filters * self._cells

    def apply(
        self, images: np.ndarray, threshold: float, finish: Any, out: np.ndarray, workers: Workers
    ) -> None:
        """`finish` gets each piece of `out`, while that is in cache."""
        side, seconds = (
            len(self._table) - 1,
            len(self._places) * self._table.size * _SECONDS_PER_PRODUCT,
        )

        def run(span: slice) -> None:
            staged = np.empty((self._shape[0], self._shape[1] * self._how.channels), np.float32)
            patches = staging_room(_AT_ONCE, side + 1, np.float32)
            patches[:, side] = 1
            room = Room(
                staged, patches, aligned_zeros((_AT_ONCE, self._table.shape[1]), np.float32)
            )
            (sums := out[span]).fill(0)
            cells = sums.reshape(len(sums), self._cells, 2, self._filters)
            convolve(images[span], self._how, self._places, self._table, threshold, room, cells)
            finish(sums)
            workers.advance(len(sums))

        workers.map(run, spans(len(images), max(1, int(5e-3 / seconds))), len(images) * seconds)
