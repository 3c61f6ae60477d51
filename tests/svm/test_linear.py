import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm as liblinear
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from fastclf import LinearSVC
from svm_twins import overlapping

KINDS = {"squared hinge": {}, "hinge": {"loss": "hinge"}, "L1": {"penalty": "l1"}}


def objective(model, X, y, weights=1.0):
    scores = (X @ model.coef_.T + model.intercept_).reshape(len(y), -1)
    signs = np.where(y[:, None] == model.classes_[-scores.shape[1] :], 1, -1)
    losses = np.maximum(0, 1 - signs * scores) ** (1 if model.loss == "hinge" else 2)
    w = np.append(model.coef_, model.intercept_ / model.intercept_scaling)
    penalty = np.abs(w).sum() if model.penalty == "l1" else w @ w / 2
    return penalty + model.C * (losses.sum(axis=1) * weights).sum()


def assert_no_worse_than_liblinear(X, y, weights=None, **parameters):
    ours = LinearSVC(**parameters).fit(X, y, weights)
    theirs = liblinear.LinearSVC(tol=1e-6, random_state=0, **parameters).fit(X, y, weights)
    own, reference = (
        objective(one, X, y, 1 if weights is None else weights) for one in (ours, theirs)
    )
    assert own <= reference * (1 + 3e-4) + (ours.loss == "hinge") * ours.C * ours.tol * len(y)


only_ours_must_converge = pytest.mark.filterwarnings(
    "error::sklearn.exceptions.ConvergenceWarning", "ignore:Liblinear failed"
)


@only_ours_must_converge
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=40)
@given(
    st.sampled_from([6, 40, 200]),
    st.sampled_from([1, 7, 90]),
    st.integers(2, 3),
    st.sampled_from([0.01, 1, 30]),
    st.sampled_from([0, 1, 10]),
    st.integers(0, 99),
)
def test_optimum(kind, count, width, classes, C, bias, seed):
    (X, y), rng = overlapping(count, width, classes, seed), np.random.default_rng(seed)
    X *= rng.choice([0.1, 1]) * (rng.random(X.shape) < 0.6)
    intercept = {"fit_intercept": bias > 0, "intercept_scaling": bias or 1}
    X, weights = sp.csr_array(X) if seed % 2 else X, rng.choice([0.5, 2], count)
    assert_no_worse_than_liblinear(X, y, weights, C=C, **intercept, **KINDS[kind])


@only_ours_must_converge
@pytest.mark.parametrize("kind", KINDS)
def test_unscaled_columns_converge(kind):
    assert_no_worse_than_liblinear(*load_breast_cancer(return_X_y=True), **KINDS[kind])


@only_ours_must_converge
@pytest.mark.parametrize("kind", KINDS)
def test_wide_sparse_rows_unsorted_and_with_repeats(kind):
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    columns = rng.integers(1500, size=(300, 12)).astype(np.int32)
    columns[:, 3:8] = y[:, None] + rng.integers(2, size=(300, 1))
    X = sp.csr_array((rng.random(3600) / 3, columns.ravel(), np.arange(301) * 12), (300, 1500))
    model, summed = LinearSVC(**KINDS[kind]).fit(X, y), X.toarray()
    assert_array_equal(X.indices, columns.ravel())
    reference = liblinear.LinearSVC(tol=1e-6, **KINDS[kind]).fit(summed, y)
    assert objective(model, summed, y) <= objective(reference, summed, y) * (1 + 1e-4)
    assert_allclose(model.decision_function(X), model.decision_function(summed), atol=1e-12)


def test_empty_columns_of_very_wide_rows_change_nothing():
    X, y = sp.random_array((300, 1500), density=0.01, format="csr", rng=0), np.arange(300) % 3
    wide = sp.csr_array((X.data, X.indices * 40, X.indptr), (300, 60_000))
    narrow, model = LinearSVC().fit(X, y), LinearSVC().fit(wide, y)
    assert_allclose(model.coef_[:, ::40], narrow.coef_, atol=1e-12)
    assert_allclose(model.intercept_, narrow.intercept_, atol=1e-12)
    assert np.count_nonzero(model.coef_) == np.count_nonzero(narrow.coef_)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{"class_weight": {0: 5}}, {"class_weight": "balanced"}, {"multi_class": "crammer_singer"}],
    ids=str,
)
def test_coefficients_are_scikit_learns(classes, options):
    X, y = overlapping(100, 4, classes)
    y[:20] = 1
    ours, theirs = (
        kind(tol=1e-7, max_iter=10**5, **options).fit(X, y)
        for kind in (LinearSVC, liblinear.LinearSVC)
    )
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)


def test_bytes_are_their_values():
    X, y = overlapping(200, 9, 5)
    X = np.clip(X * 30 + 128, 0, 255).astype(np.uint8)
    narrow, shifted = LinearSVC().fit(X, y), LinearSVC().fit(X + 1e-9, y)
    assert_allclose(narrow.decision_function(X), shifted.decision_function(X + 1e-9), atol=1e-4)


def test_weight_0_is_an_absent_row_or_class():
    X, y = overlapping(120, 4, 4)
    kept = (y != 1) & (np.arange(120) % 5 > 0)
    weighed, absent = LinearSVC().fit(X, y, kept * 1.0), LinearSVC().fit(X[kept], y[kept])
    assert list(weighed.classes_) == [0, 2, 3]
    assert_array_equal(weighed.coef_, absent.coef_)


def test_l1_gives_exact_zeros_that_sparsify_keeps():
    X, y = overlapping(100, 40, 3)
    model = LinearSVC(penalty="l1", C=0.02).fit(X, y)
    scores = model.decision_function(X)
    assert 0 < model.sparsify().coef_.nnz < 60
    assert_allclose(model.decision_function(X), scores, atol=1e-12)
    assert isinstance(model.densify().coef_, np.ndarray)


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_that_has_not_converged_says_so(kind):
    with pytest.warns(ConvergenceWarning, match="scaling"):
        assert LinearSVC(max_iter=1, **KINDS[kind]).fit(*overlapping(100)).n_iter_ == 1


def test_bad_input():
    X, y = overlapping(30)
    with pytest.raises(ValueError, match="1 class"):
        LinearSVC().fit(X, y * 0)
    with pytest.raises(ValueError, match="overflow"):
        LinearSVC().fit(X * 1e200, y)
    with pytest.raises(ValueError, match="NaN"):
        LinearSVC().fit(sp.csr_array(X * np.nan), y)
    with pytest.raises(ValueError, match="needs loss='squared_hinge'"):
        LinearSVC("l1", "hinge").fit(X, y)
    model = LinearSVC().fit(X, y)
    model.coef_ = model.coef_[:, 1:]
    for use in (lambda: model.predict(X), lambda: pickle.loads(pickle.dumps(model))):
        with pytest.raises(ValueError, match="coef_"):
            use()
