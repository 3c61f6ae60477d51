import numpy as np

from families import Subject
from fastclf.svm import SVC, SVCCV, SVR, LinearSVC


def _long_fit(estimator):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100_000, 16)), rng.integers(3, size=100_000)
    return lambda: estimator.fit(X, y)


def _long_linear_fit(estimator):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20_000, 300)), rng.integers(200, size=20_000)
    return lambda: estimator.set_params(C=100, tol=1e-12).fit(X, y)


_TOLERANCE = {
    f"check_sample_weight_equivalence_on_{kind}_data": "the solver stops at a tolerance"
    for kind in ("dense", "sparse")
}

SUBJECTS = [
    Subject(SVC(), slow=_long_fit, failing_checks=_TOLERANCE),
    Subject(SVC(kernel="linear", probability=True), slow=_long_fit, failing_checks=_TOLERANCE),
    Subject(SVR(), slow=_long_fit, failing_checks=_TOLERANCE),
    Subject(SVCCV([1, 10], [0.1], cv=2), slow=_long_fit, failing_checks=_TOLERANCE),
    Subject(LinearSVC(), slow=_long_linear_fit, failing_checks=_TOLERANCE),
]

SKLEARN_CLASSES = [SVC, SVR, LinearSVC]
SKLEARN_MODULES = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"]
SKLEARN_FAILURES = {}
