"""Learning filters from patches of images, and applying them (Coates, Lee and Ng, 2011)."""

from typing import Any

import numpy as np

from fastclf._core.buffers import aligned_zeros, in_vectors, staging_room
from fastclf._core.workers import Workers, spans
from fastclf._engines.linear.products import product
from fastclf._engines.pairwise.centres import cloud_of, lloyd
from fastclf.kernels.convolution import Patching, Room, convolve, cut_patches, stage_image
from fastclf.kernels.matmul import FLIPPED, multiply

CONTRAST_FLOOR = 0.03  # of the pixels' variance, so that flat patches stay faint
_WHITENING_FLOOR = 0.05
_PATCHES_PER_FILTER = 200
_KMEANS_STEPS = 8
_AT_ONCE = 48
_CELLS_PER_POOL = 3  # along each side
_SECONDS_PER_PRODUCT = 2.5e-11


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
    patches: np.ndarray = np.empty((len(images), each, side), np.float32)
    staged = np.empty((shape[0], shape[1] * how.channels), np.float32)
    corners = random.randint(np.subtract(shape[:2], how.size - 1), size=(len(images), each, 2))
    for image, own, out in zip(images, corners.astype(np.int64), patches, strict=True):
        stage_image(image, how, staged)
        cut_patches(staged, own, how, out)
    patches = patches.reshape(-1, side)
    patches -= (mean := patches.mean(axis=0, dtype=np.float64))
    variances, axes = np.linalg.eigh(
        product(patches, side, patches, FLIPPED, workers).astype(float) / len(patches)
    )
    whitening = np.einsum("ik,jk->ij", axes / np.sqrt(np.abs(variances) + _WHITENING_FLOOR), axes)
    white = np.ascontiguousarray(
        product(patches, len(patches), whitening.astype(np.float32), 0, workers)
    )
    seeds = white[random.choice(len(white), count, replace=False)]
    centres = lloyd(
        cloud_of(white, workers), seeds, np.ones(len(white)), (0, _KMEANS_STEPS)
    ).centres
    centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-12)
    filters = np.einsum("fi,ij->fj", centres, whitening)
    return filters, -np.einsum("fj,j->f", filters, mean)


def _pooling(length: int, grid: int) -> tuple[np.ndarray, np.ndarray]:
    """Each position's cell along one side, and (pool, cell) weights: triangles that overlap."""
    cells = min(length, _CELLS_PER_POOL * grid)
    middles = (np.arange(cells) + 0.5) * grid / cells - 0.5
    weights = np.maximum(0, 1 - np.abs(middles - np.arange(grid)[:, None]))
    return np.arange(length) * cells // length, weights


class Convolution:
    """The rectified responses in a grid of pools: (image, pool, side and filter)."""

    def __init__(
        self,
        shape: tuple[int, ...],
        how: Patching,
        filters: np.ndarray,
        biases: np.ndarray,
        grid: int,
    ) -> None:
        self._shape, self._how, self._filters = shape, how, len(filters)
        self._table = aligned_zeros(
            (filters.shape[1] + 1, in_vectors(len(filters), np.float32)), np.float32
        )
        self._table[:, : len(filters)] = np.column_stack([filters, biases]).T
        (down, tall), (across, wide) = (
            _pooling(length - how.size + 1, grid) for length in shape[:2]
        )
        rows, columns = np.divmod(np.arange(len(down) * len(across)), len(across))
        self._places = np.column_stack(
            [rows, columns, down[rows] * wide.shape[1] + across[columns]]
        )
        self._pools = np.kron(tall, wide).astype(np.float32)
        self.width = 2 * self._filters * len(self._pools)

    def _new_room(self) -> Room:
        side, columns = self._table.shape
        patches = staging_room(_AT_ONCE, side, np.float32)
        patches[:, side - 1] = 1
        shapes = (_AT_ONCE, columns), (self._pools.shape[1], 2 * columns)
        image = np.empty((self._shape[0], self._shape[1] * self._how.channels), np.float32)
        return Room(image, patches, *(aligned_zeros(shape, np.float32) for shape in shapes))

    def apply(
        self, images: np.ndarray, threshold: float, finish: Any, out: np.ndarray, workers: Workers
    ) -> None:
        """`finish` gets each piece of `out`, while that is in cache."""
        seconds = len(self._places) * self._table.size * _SECONDS_PER_PRODUCT + 5e-6

        def run(span: slice) -> None:
            room, pools = self._new_room(), len(self._pools)
            pooled = np.empty((span.stop - span.start, pools, room.sums.shape[1]), np.float32)
            for image, own in zip(images[span], pooled, strict=True):
                convolve(image, self._how, self._places, self._table, threshold, room)
                multiply(self._pools, 0, room.sums, own, 0)
            out[span] = pooled.reshape(len(pooled), pools, 2, -1)[..., : self._filters].reshape(
                len(pooled), -1
            )
            finish(out[span])
            workers.advance(len(pooled))

        workers.map(run, spans(len(images), max(1, int(8e-3 / seconds))), len(images) * seconds)
