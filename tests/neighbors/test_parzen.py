import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp
from sklearn.datasets import load_digits
from sklearn.neighbors import KernelDensity

import twins
from families import blobs
from fastclf import KNeighborsClassifier, ParzenClassifier
from fastclf._engines.pairwise import windows

pytestmark = pytest.mark.vectors


def gaussian_log_posterior(table, y, bandwidth):
    logs = -0.5 * np.square(table / bandwidth)
    return log_softmax([logsumexp(logs[:, y == c], axis=1) for c in np.unique(y)], axis=0).T


@given(twins.seeds, twins.widths, st.sampled_from([1, 9, 70]), st.sampled_from([0.01, 1, 30]))
def test_gaussian_windows_in_log_space(seed, width, n_queries, bandwidth):
    rng = np.random.default_rng(seed)
    X, Q = np.split(1e6 + rng.normal(size=(150 + n_queries, width)), [150])
    y = rng.integers(4, size=150)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "_TABLE_CELLS", 100)
        found = ParzenClassifier(bandwidth).fit(X, y).predict_log_proba(Q)
    expected = gaussian_log_posterior(twins.distances(Q, X), y, bandwidth)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "tophat", "epanechnikov", "linear"])
def test_equals_bayes_rule_on_kernel_density(kernel):
    (X, y), Q = blobs(width=3), blobs(40, 3, seed=1)[0]
    weights, priors = 1 + np.arange(len(y)) % 5, [0.5, 0.2, 0.3]
    density = KernelDensity(bandwidth=2.5, kernel=kernel)
    logs = [
        density.fit(X[y == c], sample_weight=weights[y == c]).score_samples(Q) for c in range(3)
    ]
    joint = np.exp(logs).T * priors
    model = ParzenClassifier(2.5, kernel=kernel, priors=priors).fit(X, y, weights)
    np.testing.assert_allclose(model.predict_proba(Q), joint / joint.sum(1)[:, None], atol=1e-9)


def test_the_kth_neighbours_distance():
    (X, y), Q = blobs(width=40), blobs(50, 40, seed=1)[0]
    table = twins.distances(Q, X)
    model = ParzenClassifier("knn", n_neighbors=7).fit(X, y)
    expected = gaussian_log_posterior(table, y, np.sort(table)[:, 6:7])
    np.testing.assert_allclose(model.predict_log_proba(Q), expected)
    votes = KNeighborsClassifier(7).fit(X, y).predict_proba(Q)
    np.testing.assert_allclose(model.set_params(kernel="tophat").fit(X, y).predict_proba(Q), votes)


def test_a_bandwidth_of_0_counts_the_copies_of_the_query():
    model = ParzenClassifier("knn", n_neighbors=2).fit([[0], [0], [0], [1]], [0, 1, 1, 0])
    np.testing.assert_allclose(model.predict_proba([[0]]), [[1 / 3, 2 / 3]])


def test_a_query_outside_every_window_gets_the_priors():
    model = ParzenClassifier(1, kernel="tophat").fit([[0], [1], [2]], [0, 1, 1])
    np.testing.assert_allclose(model.predict_proba([[9]]), [[1 / 3, 2 / 3]])


def test_bandwidths_are_scored_by_leaving_one_out():
    (X, y), widths = blobs(), [0.05, 0.8, 40]
    table = twins.distances(X, X)
    np.fill_diagonal(table, np.inf)
    scores = [np.mean(gaussian_log_posterior(table, y, h).argmax(axis=1) == y) for h in widths]
    model = ParzenClassifier(widths).fit(X, y)
    np.testing.assert_allclose(model.cv_results_["mean_test_score"], scores)
    assert model.bandwidth_ == widths[np.argmax(scores)]


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "epanechnikov"])
def test_the_default_bandwidth_follows_the_unit(kernel):
    X, y = load_digits(return_X_y=True)
    plain, scaled = (ParzenClassifier(kernel=kernel).fit(X[::2] * s, y[::2]) for s in (1, 2.0**-30))
    assert scaled.bandwidth_ == pytest.approx(plain.bandwidth_ * 2.0**-30)
    assert plain.score(X[1::2], y[1::2]) > (0.9 if kernel == "epanechnikov" else 0.975)


def test_sparse_rows():
    X = sp.random_array((120, 5000), density=0.004, format="csr", rng=0)
    y, Q = np.arange(100) % 2, X[100:]
    expected = gaussian_log_posterior(twins.distances(Q.toarray(), X[:100].toarray()), y, 0.5)
    np.testing.assert_allclose(ParzenClassifier(0.5).fit(X[:100], y).predict_log_proba(Q), expected)


def test_bad_input():
    with pytest.raises(ValueError, match="priors must be 3 numbers"):
        ParzenClassifier(priors=[0.5, 0.5]).fit(*blobs())
    with pytest.raises(ValueError, match="n_neighbors = 500"):
        ParzenClassifier("knn", n_neighbors=500).fit(*blobs())
    with pytest.raises(ValueError, match="overflows"):
        ParzenClassifier(1).fit(*blobs()).predict(np.full((1, 6), 1e200))


@pytest.mark.parametrize("bandwidth", ["cv", "knn", 1e-200])
def test_rows_too_small_to_square(bandwidth):
    X, y = np.array([[0], [1], [8], [9]]) * 1e-200, [0, 0, 1, 1]
    with pytest.raises(ValueError, match="too small"):
        ParzenClassifier(bandwidth).fit(X, y)
    assert ParzenClassifier(bandwidth, kernel="exponential").fit(X, y).score(X, y) == 1
