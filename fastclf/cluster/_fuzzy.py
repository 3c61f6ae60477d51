"""Fuzzy c-means."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import ARRAY, SEED, Rule, integer, number, one_of
from fastclf._core.rows import Rows, as_rows, dense_only, query_rows, sample_rows, training_rows
from fastclf._core.state import CheckedState
from fastclf._engines.gaussian.fuzzy import Clusters
from fastclf._engines.gaussian.staging import Staging
from fastclf._engines.pairwise.centres import cloud_of


class FuzzyCMeans(ClusterMixin, CheckedState):
    """Clusters in which each row has a share, by Bezdek's alternating steps.

    They minimise the sum of membership ** m times squared distance. A row that lies exactly on
    centres belongs to those alone.

    Parameters
    ----------
    n_clusters : int
    m : float
        Above 1. Near 1, this is k-means. With many features, a high m draws all centres together.
    init : "k-means++", "random" or an array
        "random" draws memberships. An array is (clusters, features) centres, or else
        (rows, clusters) memberships.
    max_iter : int
    tol : float
        The fit ends when no membership changes by more in a step.
    random_state : int, RandomState or None
    n_jobs : int or None
        The most threads to use. None means all cores.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    cluster_centers_ : array of (clusters, features)
    memberships_ : array of (rows, clusters)
    labels_ : array of (rows,)
    objective_, objectives_
        The objective at the end, and after each step.
    n_iter_ : int
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **Estimator._rules,
        "n_clusters": integer(1),
        "m": number(1, 100, "(]"),
        "init": one_of("k-means++", "random") | ARRAY,
        "max_iter": integer(1),
        "tol": number(0),
        "random_state": SEED,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        m: float = 2.0,
        *,
        init: Any = "k-means++",
        max_iter: int = 1000,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _start(self, staging: Staging) -> Clusters:
        shape = staging.count, staging.components
        if not isinstance(self.init, str):
            start = np.array(as_rows(self.init, "init").read(), float)
        elif self.init == "random":
            start = check_random_state(self.random_state).random(shape)
        else:
            cloud = cloud_of(staging.rows, staging.workers)
            seeds = cloud.seeds(shape[1], np.ones(shape[0]), check_random_state(self.random_state))
            return Clusters(staging, self._m, seeds)
        if start.shape == (shape[1], staging.width) and not isinstance(self.init, str):
            return Clusters(staging, self._m, start)
        if (
            start.shape != shape
            or start.min() < 0
            or not (sums := start.sum(axis=1, keepdims=True)).all()
        ):
            raise ValueError(
                f"init has the shape {start.shape}. It must be {(shape[1], staging.width)} "
                f"centres, or {shape} memberships that are not negative and not all 0 in a row."
            )
        clusters = Clusters(staging, self._m, np.tile(staging.centre, (shape[1], 1)))
        clusters.start_from(start / sums)
        return clusters

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        given, workers = dense_only(training_rows(self, X)), self._workers()
        count = int(self.n_clusters)
        if len(given) < count:
            raise ValueError(f"n_samples={len(given)} should be >= n_clusters={count}.")
        rows, self._m = given.narrowest(workers), float(self.m)
        with np.errstate(over="ignore"):
            staging = Staging(
                rows, sample_rows(rows, 256).mean(axis=0, dtype=float), False, count, workers
            )
        clusters, self.objectives_ = self._start(staging.for_many_passes()), []
        with workers.progress(None, "fitting", "step"):
            for left in range(self.max_iter, 0, -1):
                self.objective_, change = clusters.step(is_last=left == 1)
                self.objectives_.append(self.objective_)
                workers.advance()
                if change <= self.tol and len(self.objectives_) > 1:
                    break
        self.cluster_centers_, self.n_iter_ = clusters.centres, len(self.objectives_)
        self.memberships_ = np.ascontiguousarray(clusters.memberships)
        self.labels_ = self.memberships_.argmax(axis=1)
        if len({centre.tobytes() for centre in self.cluster_centers_}) < count:
            message = "Some centres coincide: X may have fewer distinct rows than n_clusters."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        elif change > self.tol > 0:
            message = f"Memberships still changed by {change:.2g} after max_iter={self.max_iter}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _check_loaded(self) -> None:
        self._expect("cluster_centers_", None, self.n_features_in_)
        self._require(len(self.cluster_centers_), "cluster_centers_")
        self._require(self._rules["m"].allows(self._m), "_m")

    def _answer(self, X: Any, finish: Any) -> np.ndarray:
        """`finish` takes a batch's objective and memberships."""
        rows, workers = dense_only(query_rows(self, X)), self._workers()
        self._check_loaded()
        centres = np.asarray(self.cluster_centers_, float)

        def answer(batch: Rows) -> Any:
            staging = Staging(batch.read(), centres.mean(axis=0), False, len(centres), workers)
            clusters = Clusters(staging, float(self._m), centres)
            return finish(clusters.step(is_last=True)[0], clusters.memberships)

        return rows.answer(answer, 8 * len(centres), workers)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's memberships, which add up to 1."""
        return self._answer(X, lambda _, shares: shares)

    def predict(self, X: Any) -> np.ndarray:
        """The cluster of each row's highest membership, which is its nearest."""
        return self._answer(X, lambda _, shares: shares.argmax(axis=1))

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the objective on X."""
        return -float(self._answer(X, lambda objective, _: np.array([objective])).sum())
