import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning

from families import blobs
from fastclf import KMeans
from fastclf._core import workers
from fastclf._engines.pairwise.centres import cloud_of
from twins import seeds

SPOILERS = {
    "plain": lambda X: X,
    "offset": lambda X: X + 1.7e9,
    "tiny": lambda X: X * 1e-100,
    "far groups": lambda X: X + 1e7 * (np.arange(len(X)) % 2)[:, None],
    "an outlier": lambda X: X * np.where(np.arange(len(X)) == 7, 1e60, 1)[:, None],
}


def squared_gaps(X, centres):
    return np.square(X[:, None] - centres).sum(axis=2)


@pytest.mark.vectors
@settings(max_examples=40)
@given(
    st.sampled_from([*SPOILERS]), st.sampled_from([1, 3, 70]), st.sampled_from([1, 2, 9, 40]), seeds
)
def test_lloyds_steps(spoiler, width, count, seed):
    X = SPOILERS[spoiler](np.random.default_rng(seed).normal(size=(200, width)))
    centres = X[:count]
    for _ in range(4):
        labels = squared_gaps(X, centres).argmin(axis=1)
        if len(set(labels)) < count:
            return
        centres = np.array([X[labels == c].mean(axis=0) for c in range(count)])
    model = KMeans(count, init=X[:count], max_iter=4, tol=0).fit(X)
    assert_allclose(model.cluster_centers_, centres, rtol=1e-12, atol=1e-12 * np.abs(X[0]).max())
    gaps = squared_gaps(X, model.cluster_centers_)
    assert_array_equal(model.labels_, gaps.argmin(axis=1))
    assert_array_equal(model.predict(X), model.labels_)
    assert_allclose(model.inertia_, gaps.min(axis=1).sum())


@pytest.mark.parametrize("shape", [(600, 700), (70_000, 3)], ids=["each centre's bound", "spans"])
def test_long_runs_take_scikit_learns_steps(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1]))
    ours, reference = (
        kind(40, init=X[:40], max_iter=25, tol=0).fit(X) for kind in (KMeans, cluster.KMeans)
    )
    assert_array_equal(ours.labels_, reference.labels_)
    assert_allclose(ours.cluster_centers_, reference.cluster_centers_, atol=1e-10)


def test_equal_distances_go_to_the_first_centre():
    centres = np.array([[2, 0], [0, 2], [-2, 0], [0, -2]])
    model = KMeans(4, init=centres).fit(centres)
    assert model.predict([[0, 0], [-1, 1], [-1, -1], [1, -1]]).tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_one_seed_gives_scikit_learns_clusters(form, init):
    X, weights = blobs(500)[0], np.linspace(0.5, 2, 500)
    ours, reference = (
        kind(12, init=init, n_init=2, random_state=0).fit(form(X * (X > 1)), sample_weight=weights)
        for kind in (KMeans, cluster.KMeans)
    )
    assert_array_equal(ours.labels_, reference.labels_)
    assert_allclose(ours.transform(form(X)), reference.transform(X))
    assert_allclose(ours.score(X, sample_weight=weights), reference.score(X, sample_weight=weights))


def test_an_empty_cluster_takes_the_farthest_row():
    model = KMeans(2, init=[[0], [1000]]).fit([[0], [1], [2], [10]])
    assert model.cluster_centers_.tolist() == [[1], [10]]


def test_more_clusters_than_distinct_rows():
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        model = KMeans(5).fit(np.repeat([[0.1], [0.7]], 9, axis=0))
    assert model.inertia_ < 1e-30


def test_threads_change_no_bit(monkeypatch):
    X = blobs(20_000, 40)[0].astype(np.float32)
    alone = KMeans(9, n_jobs=1, random_state=0, max_iter=10).fit(X)
    monkeypatch.setattr(workers, "allowed_threads", lambda: 5)
    shared = KMeans(9, random_state=0, max_iter=10).fit(X)
    assert_array_equal(shared.cluster_centers_, alone.cluster_centers_)
    assert_array_equal(shared.labels_, alone.predict(X))


@pytest.mark.parametrize("offset", [1e4, 1.7e9])
def test_a_large_sparse_column_costs_no_digits(offset):
    rng = np.random.default_rng(0)
    X = np.c_[np.full(300, offset), rng.normal(size=(300, 9)) * (rng.random((300, 9)) < 0.3)]
    model = KMeans(5, random_state=0).fit(sp.csr_array(X))
    gaps = squared_gaps(X, model.cluster_centers_)
    assert_array_equal(model.labels_, gaps.argmin(axis=1))
    assert_allclose(model.inertia_, gaps.min(axis=1).sum(), rtol=1e-11)


@pytest.mark.vectors
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(33, 1), (1000, 17), (70_001, 4), (9000, 130)])
def test_seeds_are_scikit_learns(shape, form):
    """The larger shapes are seeded in several spans."""
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=shape), rng.integers(3, size=shape[0]) / 2
    cloud = cloud_of(form(X), workers.Workers())
    expected = cluster.kmeans_plusplus(X, 9, sample_weight=weights, random_state=0)[1]
    assert_array_equal(cloud.seed_rows(9, weights, np.random.RandomState(0)), expected)


@pytest.mark.vectors
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("width", [1, 7, 8, 9, 17, 128, 129])
def test_every_row_and_column_at_a_tiles_edge(width, form):
    X = np.random.default_rng(2).normal(size=(97, width))
    model = KMeans(5, random_state=0).fit(X)
    labels = squared_gaps(X, model.cluster_centers_).argmin(axis=1)
    for count in (1, 15, 16, 17, 31, 32, 33, 96, 97):
        assert_array_equal(model.predict(form(X[:count])), labels[:count])
        for value, cause in [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "too large")]:
            for corner in (0, -1):
                spoilt = X[:count].copy()
                spoilt[corner, corner] = value
                with pytest.raises(ValueError, match=cause):
                    model.predict(form(spoilt))


def test_too_few_clusters_name_their_cause():
    X = np.arange(4.0)[:, None]
    with pytest.warns(ConvergenceWarning, match="too small"):
        KMeans(3).fit(X * 1e-200)
    for weights in ([1, 1, 0, 0], [1e300, 1e300, 1e-300, 1e-300]):
        with pytest.raises(ValueError, match="weight 0"):
            KMeans(3, init="random").fit(X, sample_weight=weights)


@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_array])
def test_few_distinct_rows_are_their_own_centres_at_once(form):
    X = form(np.random.default_rng(0).random((3, 5)).repeat(100, axis=0))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(8, tol=0, random_state=0).fit(X)
    assert (model.inertia_, model.n_iter_) == (0, 1)
    assert_array_equal(model.cluster_centers_[model.labels_], sp.csr_array(X).toarray())
    assert_array_equal(model.predict(X), model.labels_)
