import numpy as np

from families import Subject
from fastclf.neighbors import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    NearestNeighbors,
    ParzenClassifier,
)
from fastclf.neighbors._base import Neighbors


def _noise(count):
    rng = np.random.default_rng(0)
    return rng.random((count, 64), np.float32), rng.integers(3, size=count)


def _long_search(estimator):
    X, y = _noise(300_000)
    method = getattr(estimator.fit(X, y), "predict", None) or estimator.kneighbors
    return lambda: method(X)


def _long_fit(estimator):
    X, y = _noise(300_000)
    return lambda: estimator.fit(X, y)


_VOTES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "weights are votes, not copies of a row"
    for kind in ("dense", "sparse")
}

SUBJECTS = [
    Subject(KNeighborsClassifier(), slow=_long_search, failing_checks=_VOTES),
    Subject(KNeighborsRegressor(), slow=_long_search, failing_checks=_VOTES),
    Subject(NearestNeighbors(), slow=_long_search),
    Subject(KNeighborsClassifierCV(), slow=_long_fit, failing_checks=_VOTES),
    Subject(ParzenClassifier(), failing_checks=_VOTES),
    Subject(ParzenClassifier(0.7), slow=_long_search),
]

SKLEARN_CLASSES = [KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors]
SKLEARN_MODULES = [
    "sklearn.neighbors.tests.test_neighbors",
    "sklearn.neighbors.tests.test_neighbors_pipeline",
]
SKLEARN_BASES = {"KNeighborsMixin": Neighbors}
SKLEARN_FAILURES = {
    "test_auto_algorithm[*": "reads the private _fit_method",
    "test_neighbors_minkowski_semimetric_algo_warn[*": "deliberate: p < 1 gives no warning",
    "test_isomap": "Isomap hands its searcher to a function that demands a private mixin",
    "test_k_and_radius_neighbors_duplicates[*": "deliberate: equal distances go to the lower row",
    "test_precomputed_sparse_invalid[*": "deliberate: leaving one out needs k stored distances "
    "to other rows, and no stored diagonal",
    "test_predict_sparse_ball_kd_tree[*": "deliberate: sparse queries work with every algorithm",
}
