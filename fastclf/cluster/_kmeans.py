"""k-means clustering."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import ARRAY, BOOLEAN, CALLABLE, SEED, Rule, integer, number, one_of
from fastclf._core.rows import Rows, as_rows, query_rows, sample_rows, training_rows
from fastclf._core.state import CheckedState
from fastclf._core.targets import check_weights
from fastclf._engines.pairwise.centres import (
    Cloud,
    Clustering,
    cloud_of,
    dense_rows,
    lloyd,
    sparse_distances,
)
from fastclf._engines.pairwise.matrix import distance_matrix
from fastclf._engines.pairwise.metrics import resolve, squares_vanish


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, CheckedState):
    """Lloyd's algorithm. A row's centre is exactly the nearest; of equals, the first.

    Parameters
    ----------
    n_clusters : int
    init : "k-means++", "random", an array of centres, or a callable
        A callable takes X, `n_clusters` and `random_state`, and returns the centres.
    n_init : int or "auto"
        Runs from new centres, of which the best is kept. "auto" is 10 for "random" and a
        callable, else 1.
    max_iter : int
    tol : float
        A run ends when the centres' squared moves add up to this share of a column's variance.
    random_state : int, RandomState or None
    copy_x, algorithm
        Have no effect: X is never changed, and bounds always skip what they can.
    n_jobs : int or None
        The most threads to use. None means all cores.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    cluster_centers_ : array of (clusters, features)
    labels_ : array of (rows,)
    inertia_ : float
        The weighted sum of squared distances to the nearest centre.
    n_iter_ : int
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **Estimator._rules,
        "n_clusters": integer(1),
        "init": one_of("k-means++", "random") | CALLABLE | ARRAY,
        "n_init": one_of("auto") | integer(1),
        "max_iter": integer(1),
        "tol": number(0),
        "random_state": SEED,
        "copy_x": BOOLEAN,
        "algorithm": one_of("lloyd", "elkan"),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: Any = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.n_jobs = n_jobs

    def _start(self, cloud: Cloud, weights: np.ndarray, random: Any) -> np.ndarray:
        count, init = int(self.n_clusters), self.init
        if isinstance(init, str):
            if init == "k-means++":
                return cloud.seeds(count, weights, random)
            members = random.choice(cloud.count, count, False, weights / weights.sum())
            return dense_rows(cloud.rows, members)
        if callable(init):
            init = init(cloud.rows.astype(float, copy=False), count, random_state=random)
        places = dense_rows(as_rows(init, "init").read(), slice(None))
        for size, wanted, what in zip(
            places.shape, (count, cloud.width), ("clusters", "features of the data"), strict=True
        ):
            if size != wanted:
                raise ValueError(
                    f"The shape of the initial centers {places.shape} does not match the number "
                    f"of {what} {wanted}."
                )
        return places

    def _runs(self) -> int:
        is_given = not (isinstance(self.init, str) or callable(self.init))
        if self.n_init == "auto":
            return 1 if is_given or self.init == "k-means++" else 10
        if is_given and self.n_init > 1:
            message = "Explicit initial center position passed: performing only one init."
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        return 1 if is_given else int(self.n_init)

    @fits
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """A row of weight 0 gets a label, and has no other effect."""
        given, workers = training_rows(self, X), self._workers()
        weights, random = check_weights(sample_weight, given), check_random_state(self.random_state)
        rows = given.narrowest(workers)
        weights = np.ones(len(given)) if weights is None else weights
        weights = weights / (heaviest := float(weights.max()))
        if not weights.all():
            rows, weights = rows[weights > 0], weights[weights > 0]
        if len(weights) < self.n_clusters:
            hint = " Rows of weight 0 do not count." * (len(weights) < len(given))
            raise ValueError(
                f"n_samples={len(weights)} should be >= n_clusters={self.n_clusters}.{hint}"
            )
        cloud, dtype = cloud_of(rows, workers), np.float32 if given.holds_singles else float
        best: Clustering | None = None
        goal = self.tol and self.tol * cloud.variance(), int(self.max_iter)
        with workers.progress(None, "fitting", "step"):
            for _ in range(self._runs()):
                found = lloyd(cloud, self._start(cloud, weights, random), weights, goal, dtype)
                best = found if best is None or found.inertia < best.inertia * (1 - 1e-12) else best
        assert best is not None
        self.cluster_centers_, self.labels_ = best.centres.astype(dtype), best.labels
        self.inertia_, self.n_iter_ = best.inertia * heaviest, best.iterations
        if len(weights) < len(given):
            self.labels_ = self._nearest(given)
        if (distinct := np.count_nonzero(np.bincount(best.labels))) < self.n_clusters:
            cause = "Possibly due to duplicate points in X."
            if squares_vanish(rows):
                cause = "X is too small: its squares vanish. Scale it up."
            warnings.warn(
                f"Number of distinct clusters ({distinct}) found smaller than n_clusters "
                f"({self.n_clusters}). {cause}",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _check_loaded(self) -> None:
        self._expect("cluster_centers_", None, self.n_features_in_)
        self._require(len(self.cluster_centers_), "cluster_centers_")

    def _nearest(self, rows: Rows, as_gaps: bool = False) -> np.ndarray:
        """Each row's centre, or its squared distance from that."""
        places, workers = np.array(self.cluster_centers_, float, order="C"), self._workers()
        self._require(places.shape[1:] == rows.shape[1:] and len(places), "cluster_centers_")
        near = sample_rows(places, 32)

        def answer(batch: Rows) -> np.ndarray:
            cloud = Cloud(Rows(batch.source, checked=True).read(), near, workers)
            try:  # the rows' lengths show a bad value, which saves a pass
                labels = cloud.nearest(places)
            except ValueError:
                batch.read()
                raise
            return cloud.gaps(places, labels) if as_gaps else labels

        return rows.answer(answer, 40, workers)

    def predict(self, X: Any) -> np.ndarray:
        return self._nearest(query_rows(self, X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X."""
        rows = query_rows(self, X)
        weights, gaps = check_weights(sample_weight, rows), self._nearest(rows, as_gaps=True)
        return -float((gaps if weights is None else gaps * weights).sum())

    def transform(self, X: Any) -> np.ndarray:
        """The distance to each centre."""
        rows, places, workers = query_rows(self, X), self.cluster_centers_, self._workers()
        if rows.is_sparse:
            distances = sparse_distances(rows.read(), np.array(places, float, order="C"), workers)
        else:
            distances = distance_matrix(rows, as_rows(places), resolve("euclidean", {}), workers)
        return distances.astype(places.dtype if rows.holds_singles else float, copy=False)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
