"""The Gaussian mixture."""

import math
import warnings
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import ARRAY, BOOLEAN, NONE, SEED, Rule, integer, number, one_of
from fastclf._core.rows import dense_only, query_rows, refuse_overflow, sample_rows, training_rows
from fastclf._core.state import CheckedState
from fastclf._engines.gaussian.mixture import (
    KINDS,
    Mixture,
    Sample,
    densities_of,
    is_diagonal,
    row_seconds,
    score_block,
    upper_roots,
)
from fastclf._engines.gaussian.scatter import check_size
from fastclf._engines.gaussian.staging import Room, Staging
from fastclf.kernels.mixtures import to_shares
from fastclf.kernels.posterior import best_classes
from fastclf.mixture._starts import first_mixture, given_parts, shape_of

_BATCH_BYTES = 1 << 26


class GaussianMixture(DensityMixin, CheckedState):
    """A mixture of normal densities, fitted by expectation-maximisation.

    It draws scikit-learn's random numbers, so a seed gives the same model up to rounding. All
    sums are float64, whatever the input.

    Parameters
    ----------
    n_components : int
    covariance_type : "full", "tied", "diag" or "spherical"
        A matrix for each component, one for all, a variance for each column, or one variance.
    tol : float
        A run ends when a step gains less than this in the mean log likelihood.
    reg_covar : float
        Added to every variance, so that a component on a single point stays proper.
    max_iter, n_init : int
        The most steps of a run, and the number of runs, of which the likeliest is kept.
    init_params : "kmeans", "k-means++", "random" or "random_from_data"
    weights_init, means_init, precisions_init : arrays or None
        Those that are given replace the first estimates.
    random_state : int, RandomState or None
    warm_start : bool
        Whether `fit` goes on from the last model.
    verbose : bool
        Whether to show a progress bar. `verbose_interval` has no effect on it.
    n_jobs : int or None
        The most threads to use. None means all cores.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : arrays
    converged_ : bool
    n_iter_ : int
    lower_bound_, lower_bounds_
        The mean log likelihood before the last step, and before each.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **Estimator._rules,
        "n_components": integer(1),
        "covariance_type": one_of(*KINDS),
        "tol": number(0),
        "reg_covar": number(0),
        "max_iter": integer(0),
        "n_init": integer(1),
        "init_params": one_of("kmeans", "k-means++", "random", "random_from_data"),
        **dict.fromkeys(["weights_init", "means_init", "precisions_init"], ARRAY | NONE),
        "random_state": SEED,
        "warm_start": BOOLEAN,
        "verbose_interval": integer(1),
    }
    lower_bound_: float
    _kind: str

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.n_jobs = n_jobs

    def __setattr__(self, name: str, value: Any) -> None:
        """A mixture may be built by hand, without a fit. Its means then tell its width."""
        if name == "means_" and not self.__sklearn_is_fitted__():
            self.n_features_in_, self._kind = np.shape(value)[-1], self.covariance_type
        super().__setattr__(name, value)

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        more = self.warm_start and hasattr(self, "lower_bound_")
        kind, count, workers = self.covariance_type, int(self.n_components), self._workers()
        given = dense_only((query_rows if more else training_rows)(self, X))
        if len(given) < max(2, count):
            raise ValueError(
                "Expected n_samples >= n_components, and at least 2, but got n_components = "
                f"{count}, n_samples = {len(given)}"
            )
        if more and (kind, count) != (self._kind, len(self.means_)):
            raise ValueError(
                "warm_start needs the n_components and covariance_type of the last fit."
            )
        check_size(0 if is_diagonal(kind) else 6 * (count if kind == "full" else 1), given.shape[1])
        rows, parts = given.narrowest(workers), given_parts(self, given.shape[1])
        with np.errstate(over="ignore"):
            centre = sample_rows(rows, 256).mean(axis=0, dtype=float)
        sample = Sample(rows, centre, kind, count, float(self.reg_covar), workers)
        random, goal = check_random_state(self.random_state), (self.tol, self.max_iter)
        with workers.progress(None, "fitting", "step"):
            if more:
                best = sample.climb(self._mixture(), self.lower_bound_, *goal)
            else:
                starts = (first_mixture(sample, self, parts, random) for _ in range(self.n_init))
                runs = (sample.climb(start, -math.inf, *goal) for start in starts)
                best = max(runs, key=lambda run: run.bounds[-1:])
        mixture, self.lower_bounds_, self.converged_ = best
        self.n_iter_ = len(best.bounds)
        self.lower_bound_ = best.bounds[-1] if best.bounds else -math.inf
        self._keep(mixture, given.holds_singles)
        if self.max_iter and not self.converged_:
            warnings.warn(
                "Best performing initialization did not converge. Try different init parameters, "
                "or increase max_iter, tol, or check for degenerate data.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _keep(self, mixture: Mixture, as_singles: bool) -> None:
        roots = mixture.roots
        precisions = roots * roots if is_diagonal(mixture.kind) else roots @ roots.mT
        # Rounded means must stay where they were, in each component's own units.
        as_singles = as_singles and np.abs(mixture.means).max() * np.abs(roots).max() < 1e5
        as_singles = as_singles and max(precisions.max(), mixture.covariances.max()) < 1e30
        kept = partial(np.array, dtype=np.float32 if as_singles else float, order="C")
        self._kind, self.weights_ = mixture.kind, kept(mixture.weights)
        self.means_, self.covariances_ = kept(mixture.means), kept(mixture.covariances)
        self.precisions_, self.precisions_cholesky_ = kept(precisions), kept(roots)

    def _check_loaded(self) -> None:
        self._require(self._kind in KINDS, "_kind")
        self._expect("means_", None, self.n_features_in_)
        self._require(count := len(self.means_), "means_")
        self._expect("weights_", count)
        self._expect("precisions_cholesky_", *shape_of(self._kind, count, self.n_features_in_))

    def _mixture(self) -> Mixture:
        """Read at each call, because users set these arrays to build mixtures of their own."""
        self._check_loaded()
        roots = self.precisions_cholesky_
        if not is_diagonal(self._kind) and np.tril(roots, -1).any():  # kernels read the upper half
            roots = upper_roots(np.matmul(roots, roots.mT, dtype=float))
        covariances = getattr(self, "covariances_", None)
        return Mixture(self._kind, self.weights_, self.means_, covariances, roots)

    def _answer(self, X: Any, wanted: str) -> np.ndarray:
        rows, workers, mixture = dense_only(query_rows(self, X)), self._workers(), self._mixture()
        count, centre = len(mixture.means), np.dot(mixture.weights, mixture.means).astype(float)
        densities, dtype = densities_of(mixture, centre), np.intp if wanted == "labels" else float
        out = np.empty((len(rows), count) if wanted == "shares" else len(rows), dtype)

        def run(blocks: Any, room: Room) -> None:
            for span, staged, scores in blocks:
                score_block(staged, densities, scores, room)
                if wanted == "labels":
                    best_classes(scores, np.zeros(1), labels := np.empty(len(scores), np.int32))
                    part[span] = labels
                else:
                    logs = part[span] if wanted == "logs" else room.extras["whitening"][1]
                    refuse_overflow(-to_shares(scores, scores.reshape(-1), logs))
                    if wanted == "shares":
                        part[span] = scores[:, :count]
                workers.advance(len(scores))

        with workers.progress(len(rows), "predicting", "row"):
            for at, batch in rows.batches(max(1, _BATCH_BYTES // rows.row_bytes)):
                staging = Staging(batch.read(), centre, is_diagonal(self._kind), count, workers)
                part = out[at]
                staging.map(run, row_seconds(staging, self._kind) / 2)
        return out.astype(mixture.means.dtype) if rows.holds_singles and wanted != "labels" else out

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest component of each row."""
        return self._answer(X, "labels")

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X).predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._answer(X, "shares")

    def score_samples(self, X: Any) -> np.ndarray:
        """The log density at each row."""
        return self._answer(X, "logs")

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density."""
        return float(self.score_samples(X).mean(dtype=float))

    def _n_parameters(self) -> int:
        (count, width), kind = self.means_.shape, self._kind
        each = width * (width + 1) // 2 if not is_diagonal(kind) else width if kind == "diag" else 1
        return int(each * (1 if kind == "tied" else count) + count * (width + 1) - 1)

    def _criterion(self, X: Any, price: Any) -> float:
        logs = self.score_samples(X)
        return float(-2 * logs.sum(dtype=float) + self._n_parameters() * price(len(logs)))

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion. Lower is better."""
        return self._criterion(X, math.log)

    def aic(self, X: Any) -> float:
        """Akaike's information criterion. Lower is better."""
        return self._criterion(X, lambda _: 2)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Random rows, and their components in rising order."""
        self._check_fitted()
        if n_samples < 1:
            raise ValueError(f"Invalid value for 'n_samples': {n_samples}. It must be at least 1.")
        random, weights = check_random_state(self.random_state), self.weights_.astype(float)
        sizes, parts = random.multinomial(n_samples, weights / weights.sum()), []
        for c, (mean, size) in enumerate(zip(self.means_, sizes, strict=True)):
            spread = self.covariances_ if self._kind == "tied" else self.covariances_[c]
            if is_diagonal(self._kind):
                parts.append(mean + random.standard_normal((size, len(mean))) * np.sqrt(spread))
            else:
                parts.append(random.multivariate_normal(mean, spread, size))
        return np.vstack(parts), np.arange(len(sizes)).repeat(sizes)
