"""Gaussian mixtures and fuzzy c-means."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning

from families import blobs
from fastclf import FuzzyCMeans, GaussianMixture
from fastclf._core import workers
from twins import seeds

KINDS = "full", "tied", "diag", "spherical"
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.vectors
@settings(max_examples=50)
@given(
    st.sampled_from(KINDS),
    st.sampled_from(["kmeans", "random"]),
    st.sampled_from([1, 3, 8, 23, 50]),
    st.sampled_from([1, 2, 5, 9]),
    seeds,
)
def test_em_takes_scikit_learns_steps(kind, start, width, count, seed):
    X = blobs(701, width, seed)[0]
    options = {
        "covariance_type": kind,
        "init_params": start,
        "reg_covar": 1e-3,
        "max_iter": 6,
        "tol": 0,
    }
    ours, theirs = (
        k(count, random_state=0, **options).fit(X)
        for k in (GaussianMixture, mixture.GaussianMixture)
    )
    for name in ("lower_bounds_", "weights_", "means_", "covariances_", "precisions_cholesky_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, atol=1e-7)
    for name in ("predict", "predict_proba", "score_samples", "bic", "aic"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_the_likelihood_never_falls(kind):
    options = {"init_params": "random", "reg_covar": 0, "tol": 0, "random_state": 0}
    bounds = GaussianMixture(4, covariance_type=kind, **options).fit(blobs(600)[0]).lower_bounds_
    assert np.diff(bounds).min() > -1e-12
    assert bounds[-1] > bounds[0]


@pytest.mark.vectors
@pytest.mark.parametrize("kind", KINDS)
def test_far_groups_keep_their_digits(kind):
    noise, groups = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) % 2
    near, far = (
        GaussianMixture(2, covariance_type=kind, random_state=0).fit(
            X := offset + noise + gap * groups[:, None]
        )
        for offset, gap in ((0, 100), (1.7e9, 1e9))
    )
    assert_allclose(np.sort(far.covariances_, None), np.sort(near.covariances_, None), atol=1e-5)
    assert far.score(X := 1.7e9 + noise + 1e9 * groups[:, None]) == pytest.approx(
        near.lower_bound_, abs=1e-5
    )
    assert len({*zip(far.predict(X), groups, strict=True)}) == 2


@pytest.mark.parametrize("kind", KINDS)
def test_a_mixture_built_by_hand(kind):
    X, options = blobs(300, 40)[0], {"covariance_type": kind, "random_state": 0}
    known, model = mixture.GaussianMixture(2, **options).fit(X), GaussianMixture(2, **options)
    model.weights_, model.means_ = known.weights_, known.means_
    model.covariances_ = known.covariances_
    assert_allclose(model.sample(5)[0], known.sample(5)[0])
    root = np.linalg.cholesky if kind in ("full", "tied") else np.sqrt  # a lower triangle
    model.precisions_cholesky_ = root(known.precisions_)
    assert_allclose(model.score_samples(X), known.score_samples(X))


@pytest.mark.parametrize("kind", KINDS)
def test_collapsed_components(kind):
    X = np.repeat([[0.0, 1], [5e6, 1]], 10, axis=0)
    model = GaussianMixture(4, covariance_type=kind, random_state=0).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
    with pytest.raises(ValueError, match="reg_covar"):
        model.set_params(reg_covar=0).fit(X)
    with pytest.raises(ValueError, match="overflow"):
        model.fit(X * 1e160)


def fuzzy_steps(X, memberships, m, steps):
    for _ in range(steps):
        centres = (memberships**m).T @ X / (memberships**m).sum(axis=0)[:, None]
        gaps = np.square(X[:, None] - centres).sum(axis=2)
        memberships = 1 / ((gaps[:, :, None] / gaps[:, None]) ** (1 / (m - 1))).sum(axis=2)
    return centres, memberships, (memberships**m * gaps).sum()


@pytest.mark.vectors
@settings(max_examples=40)
@given(
    st.sampled_from([1, 3, 40]), st.sampled_from([1, 2, 9]), st.sampled_from([1.2, 2, 3.5]), seeds
)
def test_fuzzy_steps(width, count, m, seed):
    X, start = (
        blobs(301, width, seed)[0],
        np.random.default_rng(seed).dirichlet(np.ones(count), 301),
    )
    model = FuzzyCMeans(count, m, init=start, max_iter=5, tol=0).fit(X + 1e6)
    centres, memberships, objective = fuzzy_steps(X + 1e6 - 1e6, start, m, model.n_iter_)
    assert_allclose(model.cluster_centers_ - 1e6, centres, atol=1e-7)
    assert_allclose(model.memberships_, memberships, atol=1e-5)
    assert_allclose(model.predict_proba(X + 1e6), memberships, atol=1e-5)
    assert model.objective_ == pytest.approx(objective)
    assert (np.diff(model.objectives_) <= 1e-12 * objective).all()


@pytest.mark.parametrize("m", [1.001, 2, 9])
def test_rows_on_centres(m):
    X = np.repeat([[0.0, 1], [3, 1], [0.1, 7]], 4, axis=0)
    model = FuzzyCMeans(3, m, init=X[::4]).fit(X)
    assert_allclose(model.memberships_, np.eye(3).repeat(4, axis=0), atol=1e-3)
    with pytest.warns(ConvergenceWarning, match="coincide"):
        model = FuzzyCMeans(5, m, random_state=0).fit(X)
    assert_allclose(model.memberships_.sum(axis=1), 1)


@pytest.mark.parametrize(
    "model", [GaussianMixture(3, max_iter=4), FuzzyCMeans(3, max_iter=4)], ids=str
)
def test_threads_change_no_digit(model, monkeypatch):
    X = blobs(60_000)[0]
    alone = model.set_params(random_state=0, n_jobs=1).fit(X).predict_proba(X)
    monkeypatch.setattr(workers, "allowed_threads", lambda: 5)
    assert_array_equal(model.set_params(n_jobs=None).fit(X).predict_proba(X), alone)
