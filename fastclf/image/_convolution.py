"""Convolution and pooling, with filters learned without labels."""

import math
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state

from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import NONE, SEED, Rule, integer, list_of, number
from fastclf._core.rows import Rows, dense_only, query_rows, refuse_overflow, training_rows
from fastclf._core.state import CheckedState
from fastclf._core.workers import Workers
from fastclf._engines import convolution
from fastclf._engines.convolution import Convolution, learn_filters
from fastclf.kernels.convolution import Patching

_SAMPLE_PIXELS, _SAMPLE_IMAGES, _MEASURED_IMAGES = 1 << 25, 2000, 256
_MOST_PATCH_VALUES, _GRID = 2048, integer(1, 32)
_BATCH_BYTES = 1 << 25
_ROW_LENGTH = 8.0  # about; it makes C = 1 a good penalty


class ConvFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, CheckedState):
    """Turns images of shape (N, H, W) or (N, H, W, C) into float32 features for a linear model.

    The filters are the k-means centres of whitened patches. Each feature is the square root of how
    far one filter's responses pass the threshold, up or down, summed over one of a grid of pools
    that overlap. They are centred and scaled so that `LogisticRegression` needs no tuning. The
    pixels' range does not matter, so long as it stays the same.

    Parameters
    ----------
    n_filters : int
        There are 2 * n_filters * pool_grid**2 features.
    patch_size : int
        The side of a filter.
    pool_grid : int
        The pools along each side, up to 32.
    threshold : float
        In units of a whitened patch's values.
    image_shape : (H, W) or (H, W, C), or None
        For X with one flattened image a row.
    random_state : int, RandomState or None
    n_jobs : int or None
        The most threads to use. None means all cores.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    filters_ : array of (n_filters, patch_size, patch_size, C)
        With the whitening folded in.
    image_shape_ : (H, W, C)
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **Estimator._rules,
        "n_filters": integer(1, 16_384),
        "patch_size": integer(2),
        "pool_grid": _GRID,
        "threshold": number(0),
        "image_shape": NONE
        | Rule("(H, W) or (H, W, C)", lambda v: list_of(integer(1)).allows(v) and len(v) in (2, 3)),
        "random_state": SEED,
    }

    def __init__(
        self,
        n_filters: int = 256,
        *,
        patch_size: int = 6,
        pool_grid: int = 3,
        threshold: float = 0.5,
        image_shape: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.n_filters = n_filters
        self.patch_size = patch_size
        self.pool_grid = pool_grid
        self.threshold = threshold
        self.image_shape = image_shape
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _flattened(self, X: Any) -> tuple[Any, tuple[int, ...]]:
        """One image a row, and an image's (H, W, C)."""
        if self.image_shape is not None:
            return X, (*map(int, self.image_shape), 1)[:3]
        if sp.issparse(X):
            raise TypeError("Sparse data was passed for X, but images must be a dense array.")
        images = np.asanyarray(X)
        if images.ndim not in (3, 4):
            raise ValueError(
                f"X has shape {images.shape}, but images must be (N, H, W) or (N, H, W, C). "
                "Reshape it, as with X.reshape(-1, 32, 32, 3), or pass image_shape."
            )
        return images.reshape(len(images), math.prod(images.shape[1:])), (*images.shape[1:], 1)[:3]

    def _check_shape(self, rows: Rows, shape: tuple[int, ...]) -> None:
        if math.prod(shape) != rows.shape[1]:
            raise ValueError(
                f"X has {rows.shape[1]} features, but image_shape is {self.image_shape}."
            )
        if min(shape[:2]) < self.patch_size + self.pool_grid - 1:
            raise ValueError(
                f"Images of {shape[0]} x {shape[1]} pixels are too small for patch_size="
                f"{self.patch_size} and pool_grid={self.pool_grid}. If the channels come first, "
                "move them last: X.transpose(0, 2, 3, 1)."
            )
        if self.patch_size**2 * shape[2] > _MOST_PATCH_VALUES:
            raise ValueError(
                f"patch_size={self.patch_size} and {shape[2]} channels make patches of more than "
                f"{_MOST_PATCH_VALUES} values. Lower it, or check that the channels come last."
            )

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        flat, shape = self._flattened(X)
        rows, workers = dense_only(training_rows(self, flat)), self._workers()
        self._check_shape(rows, shape)
        random, count = check_random_state(self.random_state), _SAMPLE_PIXELS // rows.shape[1]
        picked = np.sort(random.permutation(len(rows))[: max(1, min(count, _SAMPLE_IMAGES))])
        batches = rows.batches(max(1, _BATCH_BYTES // rows.row_bytes))
        sample = np.vstack(
            [
                b.read()[picked[(picked >= at.start) & (picked < at.stop)] - at.start]
                for at, b in batches
            ]
        )
        measured = sample[random.permutation(len(sample))[:_MEASURED_IMAGES]]
        with np.errstate(over="ignore"):
            level, spread = float(measured.mean(dtype=float)), float(measured.std(dtype=float))
        refuse_overflow(spread)
        self.image_shape_ = shape
        self._pixels = np.array([level, 1 / spread if spread > 1e-150 else 1])
        how = self._patching(int(self.patch_size))
        with workers.progress(None, "fitting", "step"):
            filters, self._biases = learn_filters(
                sample, shape, how, int(self.n_filters), random, workers
            )
        self.filters_ = filters.reshape(len(filters), how.size, how.size, -1)
        self._grid, self._threshold = int(self.pool_grid), float(self.threshold)
        self._derived = self._derive()
        roots = self._roots(Rows(measured, checked=True), None, Workers(self.n_jobs))
        variances = roots.var(axis=0, dtype=float)
        # A feature that seldom fires keeps a small scale.
        scales = _ROW_LENGTH / np.sqrt((variances + (0.1 * variances.mean() or 1)) * len(variances))
        self._frame = np.array([roots.mean(axis=0, dtype=float), scales], np.float32)
        return self

    def _patching(self, size: int) -> Patching:
        level, gain = self._pixels.tolist()
        return Patching(size, self.image_shape_[2], level, gain, convolution.CONTRAST_FLOOR)

    def _check_loaded(self) -> None:
        self._expect("filters_", None, None, None, None)
        (count, size, across, channels), shape = self.filters_.shape, self.image_shape_
        self._require(list_of(integer(1)).allows(shape) and len(shape) == 3, "image_shape_")
        self._require(math.prod(shape) == self.n_features_in_ <= 2**24, "image_shape_")
        self._require(count and size == across > 0 and channels == shape[2], "filters_")
        self._require(_GRID.allows(self._grid) and min(shape[:2]) >= size + self._grid - 1, "_grid")
        self._require(self._rules["threshold"].allows(self._threshold), "_threshold")
        self._expect("_biases", count)
        self._expect("_pixels", 2)
        self._expect("_frame", 2, 2 * count * self._grid**2)

    def _derive(self) -> Convolution:
        how = self._patching(self.filters_.shape[1])
        filters = self.filters_.reshape(len(self.filters_), -1)
        return Convolution(self.image_shape_, how, filters, self._biases, self._grid)

    def _roots(self, rows: Rows, frame: np.ndarray | None, workers: Workers) -> np.ndarray:
        def finish(sums: np.ndarray) -> None:
            np.sqrt(sums, out=sums)
            if frame is not None:
                sums -= frame[0]
                sums *= frame[1]

        out = np.empty((len(rows), self._derived.width), np.float32)
        with workers.progress(len(rows), "transforming", "image"):
            for span, batch in rows.batches(max(1, _BATCH_BYTES // rows.row_bytes)):
                self._derived.apply(
                    batch.read(), float(self._threshold), finish, out[span], workers
                )
        return out

    def transform(self, X: Any) -> np.ndarray:
        self._check_fitted()
        flat, shape = self._flattened(X)
        if shape != tuple(self.image_shape_):
            raise ValueError(
                f"X has images of shape {shape}, but the filters are for {self.image_shape_}."
            )
        rows = dense_only(query_rows(self, flat))
        return self._roots(rows, self._frame, self._workers())

    @property
    def _n_features_out(self) -> int:
        return int(self._frame.shape[1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
