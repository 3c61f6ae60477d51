import numpy as np

from families import Subject, weight_checks
from fastclf.cluster import FuzzyCMeans, KMeans
from fastclf.image import ConvFeatures


def _long_fit(estimator):
    X = np.random.default_rng(0).normal(size=(100_000, 100))
    return lambda: estimator.set_params(n_clusters=1000, n_init=10).fit(X)


def _long_fuzzy_fit(estimator):
    X = np.random.default_rng(0).normal(size=(100_000, 20))
    return lambda: estimator.set_params(n_clusters=100, m=1.1, tol=0).fit(X)


def _long_transform(estimator):
    X = np.random.default_rng(0).integers(256, size=(20, 300, 300), dtype=np.uint8)
    estimator.set_params(n_filters=64, patch_size=9, image_shape=None).fit(X[:1, :, :])
    return lambda: estimator.transform(np.broadcast_to(X[0], (5000, 300, 300)))


_DRAWS = weight_checks("repeated rows change the random draws")

SUBJECTS = [
    Subject(KMeans(3), slow=_long_fit, failing_checks=_DRAWS),
    Subject(FuzzyCMeans(3, 1.5), slow=_long_fuzzy_fit),
    Subject(ConvFeatures(4, patch_size=2, pool_grid=1, image_shape=(2, 3)), slow=_long_transform),
]

SKLEARN_CLASSES = [KMeans]
SKLEARN_MODULES = ["sklearn.cluster.tests.test_k_means"]
_PRIVATE = "uses a private attribute"
SKLEARN_OTHERS = ["*MiniBatchKMeans*", "test_minibatch*"]
SKLEARN_LEAST_SHARE = 0.85
SKLEARN_FAILURES = {
    "test_kmeans_init_auto_with_initial_centroids[KMeans-*": _PRIVATE,
    "test_kmeans_tol_scaled_by_mean_feature_variance[*": _PRIVATE,
    "test_kmeans_blas_limited_in_openmp_loop": "patches a private function",
    "test_n_init_auto[KMeans-*": _PRIVATE,
    "test_sample_weight_init[*": _PRIVATE,
    "test_sample_weight_zero[*": _PRIVATE,
    "test_kmeans_verbose[*": "deliberate: verbose shows a progress bar",
    "test_warning_elkan_1_cluster": "deliberate: algorithm is a hint",
}
