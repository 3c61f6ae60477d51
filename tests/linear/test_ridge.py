import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model as theirs

from families import blobs
from fastclf import RidgeClassifier


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(200, 6), (40, 300), (500, 270)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_primal_and_dual(dtype, shape, weighted, intercept):
    X, y = blobs(*shape)
    X, weights = (20 * X).astype(dtype), np.linspace(0.1, 3, len(y)) if weighted else None
    model = RidgeClassifier(30, fit_intercept=intercept, tol=1e-8).fit(X, y, weights)
    reference = theirs.RidgeClassifier(30, fit_intercept=intercept, solver="svd")
    reference.fit(X.astype(float), y, weights)
    assert_allclose(
        model.decision_function(X), reference.decision_function(X.astype(float)), atol=1e-5
    )


@pytest.mark.parametrize("shape", [(300, 5000), (4000, 300)])
@pytest.mark.parametrize("intercept", [False, True])
def test_large_sparse_rows(shape, intercept):
    X, y = sp.random_array(shape, density=0.01, format="csr", rng=0), np.arange(shape[0]) % 3
    weights, options = np.linspace(0.5, 2, len(y)), {"fit_intercept": intercept, "tol": 1e-9}
    model = RidgeClassifier(**options).fit(X, y, weights)
    reference = theirs.RidgeClassifier(**options).fit(X.toarray(), y, weights)
    assert_allclose(model.coef_, reference.coef_, atol=1e-6)
    assert_allclose(model.intercept_, reference.intercept_, atol=1e-6)


@pytest.mark.parametrize("count", [8, 200])
def test_collinear_columns_and_repeated_rows_without_a_penalty(count):
    X, y = blobs(count, 5)
    X = np.column_stack([X, X, X @ np.arange(5), np.ones(count)])
    X[1], y[1] = X[0], y[0]
    signs, design = 2 * np.eye(3)[y] - 1, np.column_stack([X, np.ones(count)])
    expected = design @ np.linalg.lstsq(design, signs)[0]
    assert_allclose(
        RidgeClassifier(0).fit(X + 1e3, y).decision_function(X + 1e3), expected, atol=1e-6
    )


def test_several_labels_and_several_alphas():
    X, y = blobs()
    tags = np.column_stack([y == 0, y > 0, y == 2]).astype(int)
    ours, reference = (
        kind(np.array([1.0, 10, 100])).fit(X, tags)
        for kind in (RidgeClassifier, theirs.RidgeClassifier)
    )
    assert_allclose(ours.coef_, reference.coef_)
    np.testing.assert_array_equal(ours.predict(X), reference.predict(X))


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("shape", "classes"), [((200, 6), 2), ((200, 6), 3), ((40, 700), 3)])
@pytest.mark.parametrize("intercept", [False, True])
def test_positive_weights(form, shape, classes, intercept):
    X, y = blobs(*shape)
    X, y, weights = X - 1, y % classes, np.linspace(0.1, 3, len(y))
    model = RidgeClassifier(5, fit_intercept=intercept, positive=True, tol=1e-9)
    coef = np.atleast_2d(model.fit(form(X), y, weights).coef_)
    signs = (2 * np.eye(classes)[y] - 1)[:, classes == 2 :]
    errors = weights[:, None] * (X @ coef.T + model.intercept_ - signs)
    slopes = errors.T @ X + 5 * coef
    assert coef.min() == 0 < coef.max()
    assert_allclose(slopes[coef > 0], 0, atol=1e-4)
    assert slopes.min() > -1e-4
    assert_allclose(errors.sum(axis=0) * intercept, 0, atol=1e-4)


def wide_case(name, count, dtype):
    """Rows to fit on, 20 more, and the weights."""
    rng = np.random.default_rng(0)
    X, weights = 128 + 25 * rng.normal(size=(count + 20, count + 30)), np.ones(count)
    if name == "weights":
        weights = 10 ** rng.uniform(-4, 4, count)
    elif name == "repeats":
        X[:40] = X[40:80]
    elif name == "offset":
        X += 3e6
    elif name == "large column":
        X[:, 0] = 1e9 * rng.normal(size=len(X))
    return (X.clip(0, 255) if dtype == np.uint8 else X).astype(dtype), weights


@pytest.mark.parametrize(
    ("name", "dtype", "alpha", "intercept"),
    [
        ("plain", np.uint8, 1, True),
        ("plain", np.uint8, 1e9, False),
        ("weights", np.uint8, 1e-3, False),
        ("weights", np.uint8, 1, True),
        ("repeats", np.uint8, 0, True),
        ("plain", np.float32, 1e3, True),
        ("plain", np.float32, 1e30, True),
        ("weights", np.float32, 1, True),
        ("repeats", np.float32, 1e-3, True),
        ("offset", np.float32, 1e3, True),
        ("offset", np.float32, 1, False),
        ("large column", np.float32, 1, True),
        ("large column", np.float64, 1, True),
        ("weights", np.float64, 0, True),
    ],
)
def test_more_columns_than_rows_against_singular_values(name, dtype, alpha, intercept):
    count = 520 if dtype == np.float32 else 260
    (X, weights), y = wide_case(name, count, dtype), np.arange(count) % 3
    signs, roots = 2 * np.eye(3)[y] - 1, np.sqrt(weights)[:, None]
    centre, level = (intercept * np.average(a, 0, weights) for a in (X[:count], signs))
    left, values, right = np.linalg.svd(roots * (X[:count] - centre), full_matrices=False)
    gains = (values > 1e-13 * values[0]) * values / (values**2 + alpha)
    expected = (X - centre) @ (right.T * gains @ (left.T @ (roots * (signs - level)))) + level
    model = RidgeClassifier(alpha, fit_intercept=intercept).fit(X[:count], y, weights)
    assert_allclose(model.decision_function(X), expected, atol=2e-3)


@pytest.mark.parametrize(("offset", "tol", "error"), [(0, 1e-4, 1e-12), (1e12, 1e-12, 1e-10)])
def test_one_step_is_taken_only_where_it_is_enough(offset, tol, error):
    X, y = blobs(1500, 10)
    X = X + offset
    expected = theirs.RidgeClassifier(solver="svd").fit(X - offset, y).coef_
    model = RidgeClassifier(tol=tol).fit(X, y)
    assert_allclose(model.coef_, expected, atol=error * np.abs(expected).max(), rtol=0)
    assert (model.n_iter_[0] == 1) == (not offset)
