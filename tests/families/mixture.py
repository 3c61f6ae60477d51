import numpy as np

from families import Subject
from fastclf.mixture import GaussianMixture


def _long_fit(estimator):
    X = np.random.default_rng(0).normal(size=(100_000, 50))
    return lambda: estimator.set_params(n_components=30, init_params="random", tol=0).fit(X)


SUBJECTS = [
    Subject(GaussianMixture(2), slow=_long_fit),
    Subject(GaussianMixture(2, covariance_type="diag")),
]

SKLEARN_CLASSES = [GaussianMixture]
SKLEARN_MODULES = ["sklearn.mixture.tests.test_gaussian_mixture"]
SKLEARN_LEAST_SHARE = 0.85
SKLEARN_FAILURES = {
    "test_check_weights": "deliberate: its message swaps the highest and the lowest weight",
    "test_gaussian_mixture_setting_best_params": "deliberate: with reg_covar=0, a component on "
    "one row is an error, and not left to rounding",
    "test_gaussian_mixture_precisions_init[*": "uses a private method",
    "test_gaussian_mixture_all_init_does_not_estimate*": "mocks a private function",
}
