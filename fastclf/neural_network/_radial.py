"""The radial basis function network."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from fastclf._core.class_weights import weigh_labels
from fastclf._core.estimator import Estimator, fits
from fastclf._core.parameters import POSITIVE, SEED, Rule, integer, number, one_of
from fastclf._core.rows import Rows, as_rows, training_rows
from fastclf._core.state import ANY_KIND
from fastclf._core.targets import check_labels, check_weights, indicators
from fastclf._core.workers import Workers
from fastclf._engines.linear.scores import Finish
from fastclf._engines.pairwise.centres import cloud_of, lloyd
from fastclf._engines.pairwise.gram.base import Function
from fastclf._engines.pairwise.gram.expansion import Expansion, Mixture
from fastclf._engines.pairwise.gram.units import gram_matrix
from fastclf._engines.smooth.least_squares import fit_least_squares
from fastclf._linear_classifier import ScoringClassifier
from fastclf.kernels.losses import SQUARED, Loss

_KMEANS_STEPS = 10


class RBFNetworkClassifier(ScoringClassifier):
    """Gaussian units on k-means centres, and a least-squares output for each class.

    Parameters
    ----------
    n_centers : int
        The hidden units; never more than there are rows.
    gamma : float or "scale"
        A unit gives exp(-gamma * squared distance). "scale" is 1 / (the columns' summed variance).
    alpha : float
        The L2 penalty of the output weights, against the summed squared errors.
    random_state : int, RandomState or None
        Seeds k-means, which takes up to 10 steps from k-means++.
    n_jobs : int or None
        The most threads to use. None means all cores.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    centers_ : array of (centres, features)
    gamma_ : float
    weights_ : array of (classes, centres), or (1, centres) for two classes
    intercept_ : array with one for each row of `weights_`
    classes_ : array of (classes,)
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **Estimator._rules,
        "n_centers": integer(1),
        "gamma": one_of("scale") | POSITIVE,
        "alpha": number(0),
        "random_state": SEED,
    }

    def __init__(
        self,
        n_centers: int = 200,
        *,
        gamma: Any = "scale",
        alpha: float = 1e-3,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.n_centers = n_centers
        self.gamma = gamma
        self.alpha = alpha
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Weights count in the centres and in the errors."""
        given, workers = training_rows(self, X), self._workers()
        labels = weigh_labels(check_labels(y, given), check_weights(sample_weight, given), None)
        rows = Rows(labels.rows_of(given, workers), checked=True).read()
        shares, total = labels.shares()
        cloud, random = cloud_of(rows, workers), check_random_state(self.random_state)
        with workers.progress(None, "fitting", "step"):
            seeds = cloud.seeds(min(int(self.n_centers), cloud.count), shares, random)
            self.centers_ = lloyd(cloud, seeds, shares, (0, _KMEANS_STEPS)).centres
            spread = cloud.variance() * cloud.width
            self.gamma_ = float(
                self.gamma if self.gamma != "scale" else 1 / spread if spread > 1e-300 else 1
            )
            units = gram_matrix(rows, self.centers_, Function("rbf", self.gamma_), workers)
            targets = indicators(labels.codes, len(labels.classes))
            loss = Loss(SQUARED, targets.shape[1], targets, shares)
            ridge = min(self.alpha / total, 1e300)
            found = fit_least_squares(units, loss, ridge, True, (1e-4, 1000), workers)
        self.weights_, self.intercept_, self.classes_ = found.coef, found.intercept, labels.classes
        return self

    def _check_loaded(self) -> None:
        self._expect("classes_", None, kinds=ANY_KIND)
        self._expect("centers_", None, self.n_features_in_)
        self._require(len(self.centers_) and len(self.classes_) > 1, "centers_")
        outputs = len(self.classes_) if len(self.classes_) > 2 else 1
        self._expect("weights_", outputs, len(self.centers_))
        self._expect("intercept_", outputs)
        self._require(number(0).allows(self.gamma_), "gamma_")

    def _derive(self) -> Expansion:
        mixture = Mixture.dense(self.weights_)
        return Expansion(as_rows(self.centers_).read(), Function("rbf", self.gamma_), mixture)

    def _answer_batch(self, batch: Rows, finish: Finish, workers: Workers) -> np.ndarray:
        return finish(self._derived.evaluate(batch.read(), workers) + self.intercept_)
