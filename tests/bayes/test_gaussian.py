"""GaussianBayes against SciPy's densities."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from bayes_twins import assert_close, labels, with_gaps
from fastclf import GaussianBayes, GaussianNB

KINDS = ["full", "shared", "diagonal"]


def correlated(count, width, classes=3):
    rng = np.random.default_rng(0)
    y = labels(count, classes, rng)
    X = rng.normal(y[:, None], size=(count, width)) @ rng.normal(size=(width, width))
    Q = X[:12] + rng.normal(size=(12, width))
    return X, y, np.vstack([Q[:6], with_gaps(Q[6:9], rng), with_gaps(Q[9:], rng, 0.6)])


def marginals(density, Q, mean, matrix):
    return [
        density(mean[k], matrix[np.ix_(k, k)]).logpdf(row[k]) if k.any() else 0
        for row, k in zip(Q, ~np.isnan(Q), strict=True)
    ]


def assert_scores(model, Q, logs):
    joint = np.transpose(logs) + np.log(model.class_prior_)
    np.testing.assert_allclose(model.predict_joint_log_proba(Q), joint, rtol=1e-7)
    assert_close(model.predict_proba(Q), softmax(joint, axis=1), atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ddof", [0, 1])
@pytest.mark.parametrize(
    ("count", "width", "shrinkage"), [(90, 5, 0), (60, 19, 0.2), (15, 130, 0.3)]
)
def test_maximum_likelihood(kind, ddof, count, width, shrinkage):
    X, y, Q = correlated(count, width)
    means = np.array([X[y == c].mean(axis=0) for c in range(3)])
    gaps = X - means[y]
    own = np.array([np.cov(X[y == c].T, ddof=ddof) for c in range(3)])
    matrices = {
        "full": own,
        "shared": np.array([gaps.T @ gaps / (count - 3 * ddof)] * 3),
        "diagonal": own * np.eye(width),
    }[kind]
    matrices = (1 - shrinkage) * matrices + np.diag(shrinkage * gaps.var(0) + 1e-9 * X.var(0))
    model = GaussianBayes(kind, ddof=ddof, shrinkage=shrinkage).fit(X, y)
    shown = {"full": matrices, "shared": matrices[0], "diagonal": matrices.diagonal(0, 1, 2)}
    assert_close(model.covariance_, shown[kind], atol=1e-8)
    pairs = zip(means, matrices, strict=True)
    assert_scores(model, Q, [marginals(stats.multivariate_normal, Q, *pair) for pair in pairs])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("count", "width"), [(60, 4), (15, 70)])
def test_the_posterior_predictive(kind, count, width):
    X, y, Q = correlated(count, width)
    centre, kappa, variance, strength = 0.5, 2.0, 3.0, 4.0
    size, seen = count // 3, np.array([X[y == c].mean(axis=0) for c in range(3)])
    scatters = [
        size * np.cov(X[y == c].T, ddof=0)
        + kappa * size / (kappa + size) * np.outer(seen[c] - centre, seen[c] - centre)
        for c in range(3)
    ]
    freedom = strength + 2 + (count if kind == "shared" else size)
    logs = []
    for c in range(3):
        scatter = sum(scatters) if kind == "shared" else scatters[c]
        mean = (kappa * centre + size * seen[c]) / (kappa + size)
        shape = (strength * variance * np.eye(width) + scatter) * (1 + 1 / (kappa + size)) / freedom
        if kind == "diagonal":
            logs.append(np.nansum(stats.t(freedom, mean, shape.diagonal() ** 0.5).logpdf(Q), 1))
        else:
            logs.append(marginals(lambda m, s: stats.multivariate_t(m, s, freedom), Q, mean, shape))
    model = GaussianBayes(
        kind,
        estimation="bayes",
        mean_prior=centre,
        mean_strength=kappa,
        variance_prior=variance,
        variance_strength=strength,
    )
    assert_scores(model.fit(X, y), Q, logs)


def test_a_diagonal_covariance_is_naive_bayes():
    X, y, Q = correlated(60, 5)
    expected = GaussianNB().fit(X, y).predict_proba(Q)
    assert_close(GaussianBayes("diagonal").fit(X, y).predict_proba(Q), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("estimation", ["ml", "bayes"])
def test_far_more_columns_than_rows(kind, estimation):
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = rng.normal(y[:, None], size=(60, 30_000))  # one square matrix would take 7 GB
    model = GaussianBayes(kind, estimation=estimation).fit(X[:40], y[:40])
    assert model.score(X[40:], y[40:]) == 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("estimation", ["ml", "bayes"])
def test_degenerate_columns_classes_and_units(kind, estimation):
    X, y, _ = correlated(60, 4)
    X, y[0] = np.c_[X, X[:, 0], y], 3
    model, units = GaussianBayes(kind, estimation=estimation), np.logspace(-9, 9, 6)
    expected = model.fit(X, y).predict_proba(X)
    assert model.score(X, y) > 0.95
    assert_close(model.fit(X * units, y).predict_proba(X * units), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"mean_prior": 1}, "only applies with estimation='bayes'"),
        ({"estimation": "bayes", "ddof": 1}, "only applies with estimation='ml'"),
        ({"estimation": "bayes", "mean_prior": [1, 2]}, "or 4 of them"),
        ({"priors": [0.5, 0.4, 0.3]}, "sum of the priors"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        GaussianBayes(**parameters).fit(*correlated(30, 4)[:2])


@pytest.mark.parametrize("kind", [GaussianNB, GaussianBayes])
def test_a_column_too_small_to_square_is_not_left_out_silently(kind):
    X, y, _ = correlated(60, 3)
    with pytest.warns(UserWarning, match="column 2 differ too little"):
        kind().fit(X * [0, 1, 1e-160] + [0.1, 0, 0], y)
