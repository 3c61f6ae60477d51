"""The returned models satisfy the optimality conditions, recomputed in float64."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn import svm as libsvm

from fastclf import SVC, SVR
from fastclf._core import workers
from svm_twins import (
    assert_optimal,
    assert_svc_optimal,
    dual_objectives,
    gram,
    model_gram,
    overlapping,
)

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

TINY_CACHE = 0.05  # megabytes: a pool of 64 rows
KERNELS = st.sampled_from(["rbf", "linear", "poly", "sigmoid"])
CACHES = st.sampled_from([TINY_CACHE, 1, 1024])
SEEDS = st.integers(0, 999)


@given(st.integers(5, 260), st.integers(1, 9), st.integers(2, 5), KERNELS, CACHES, SEEDS)
def test_classifiers(count, width, classes, kernel, cache_size, seed):
    X, y = overlapping(count, width, classes, seed)
    rng = np.random.default_rng(seed)
    weights, C = rng.choice([0.1, 1, 3], count), rng.choice([0.01, 1, 30])
    model = SVC(C=C, kernel=kernel, coef0=0.5, cache_size=cache_size, shrinking=seed % 3 > 0)
    assert_svc_optimal(model.fit(X, y, weights), model_gram(model, X), y, weights)


@given(st.integers(1, 260), st.sampled_from([0, 0.1, 5]), KERNELS, CACHES, SEEDS)
def test_regressors(count, epsilon, kernel, cache_size, seed):
    X, noise = overlapping(count, 3, 3, seed)
    y, costs = np.sin(X[:, 0]) + noise + 100, np.random.default_rng(seed).choice([0.5, 2], count)
    model = SVR(kernel=kernel, epsilon=epsilon, cache_size=cache_size).fit(X, y, costs)
    coef = np.zeros(count)
    coef[model.support_] = model.dual_coef_[0]
    K, intercept = model_gram(model, X), model.intercept_[0]
    assert_optimal(K, y, coef, intercept, (-costs, costs), model.tol, epsilon)
    np.testing.assert_allclose(model.predict(X), K @ coef + intercept, atol=1e-9)


HARD_FOR_FLOAT32 = {
    "plain": (lambda X: X, {}),
    "large C": (lambda X: X, {"C": 1e4}),
    "tiny gamma": (lambda X: X, {"gamma": 1e-7, "C": 1e6}),
    "unscaled columns": (lambda X: X * [1e3, 1, 1e-3, 10, 1], {"C": 100}),
    "large offset": (lambda X: X + 1e7, {"gamma": 0.2}),
    "large offset, float32": (lambda X: (X + 1e4).astype(np.float32), {"gamma": 0.2}),
    "large offset, sparse": (lambda X: sp.csr_array(X + 1e6), {"gamma": 0.2}),
    "far clusters": (lambda X: X + 1e6 * (np.arange(len(X)) % 2)[:, None], {"gamma": 0.2}),
    "bytes": (lambda X: np.clip(X * 30 + 128, 0, 255).astype(np.uint8), {"C": 1e3}),
    "repeated rows": (np.round, {"C": 100}),
    "tight tol": (lambda X: X, {"tol": 1e-8}),
}


@pytest.mark.parametrize("cache_size", [1, 1024])
@pytest.mark.parametrize("case", HARD_FOR_FLOAT32)
def test_no_worse_than_libsvm(case, cache_size):
    (change, parameters), (X, y) = HARD_FOR_FLOAT32[case], overlapping(600)
    X = change(X)
    model = SVC(cache_size=cache_size, **parameters).fit(X, y)
    K = model_gram(model, X)
    assert_svc_optimal(model, K, y)
    theirs = libsvm.SVC(kernel="precomputed", C=model.C, tol=model.tol).fit(K, y)
    ours, reference = (dual_objectives(one, K, y)[0] for one in (model, theirs))
    assert ours <= reference + 1e-6 * abs(reference)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_linear_kernel_far_from_the_origin(form):
    X, y = overlapping(300)
    near, far = (SVC(kernel="linear", tol=1e-6).fit(form(X + at), y) for at in (0, 1e7))
    assert_svc_optimal(far.set_params(tol=1e-5), gram(X, X, "linear"), y, with_intercept=False)
    np.testing.assert_allclose(far.decision_function(X + 1e7), near.decision_function(X), atol=1e-4)


@pytest.mark.parametrize(("classes", "cache_size"), [(2, 4), (2, 1024), (3, 1024), (40, 8)])
def test_many_rows_on_any_number_of_threads(classes, cache_size, monkeypatch):
    X, y = overlapping(2400, 8, classes)
    alone = SVC(cache_size=cache_size, n_jobs=1).fit(X, y)
    assert_svc_optimal(alone, model_gram(alone, X), y)
    monkeypatch.setattr(workers, "allowed_threads", lambda: 5)
    together = SVC(cache_size=cache_size).fit(X, y)
    np.testing.assert_array_equal(together.dual_coef_, alone.dual_coef_)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_repeated_binary_rows_at_large_c(kernel):
    rng = np.random.default_rng(0)
    X = (rng.random((1500, 12)) < 0.25).astype(float)
    y = (X[:, :4].sum(axis=1) + rng.normal(size=1500) > 1).astype(int)
    model = SVC(kernel=kernel, C=100).fit(X, y)
    assert_svc_optimal(model, model_gram(model, X), y)


def test_a_hard_margin():
    X, y = overlapping(100)
    X[:, 0] += 10 * y
    model = SVC(kernel="linear", C=np.inf).fit(X, y)
    assert abs(((2 * y - 1) * model.decision_function(X)).min() - 1) < 1e-3
