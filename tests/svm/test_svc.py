"""SVC and SVR as users meet them: scikit-learn's answers, input forms, weights, bad input."""

import itertools
import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm as libsvm
from sklearn.base import clone
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning

from fastclf import SVC, SVR, LaplacianSVC, RBFNetworkClassifier
from svm_twins import assert_svc_optimal, dense, gram, overlapping


def column(*values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "sigmoid"])
def test_attributes_and_signs_are_scikit_learns(kernel, classes):
    (X, y), Q = overlapping(120, 6, classes), overlapping(200, 6, classes, 1)[0]
    given = {"kernel": kernel, "gamma": 0.02, "coef0": 0.1, "tol": 1e-9, "class_weight": {0: 2}}
    ours, theirs = SVC(**given).fit(X, y), libsvm.SVC(**given).fit(X, y)
    for name in ("support_", "n_support_", "support_vectors_", "class_weight_", "shape_fit_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), name)
    for name in ("dual_coef_", "intercept_", *["coef_"] * (kernel == "linear")):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-3, err_msg=name)
    for shape, break_ties in [("ovo", False), ("ovr", False), ("ovr", True)]:
        for model in (ours, theirs):
            model.set_params(decision_function_shape=shape, break_ties=break_ties)
        assert_allclose(ours.decision_function(Q), theirs.decision_function(Q), atol=1e-4)
        assert_array_equal(ours.predict(Q), theirs.predict(Q))


def test_svr_is_scikit_learns():
    X, y = overlapping(150, 3, 7)
    ours, theirs = (kind(C=3, tol=1e-8).fit(X, y) for kind in (SVR, libsvm.SVR))
    assert_array_equal(ours.support_, theirs.support_)
    assert_allclose(ours.predict(X + 0.1), theirs.predict(X + 0.1), atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("width", [8, 4000])
def test_any_mix_of_input_forms(kernel, width):
    rng = np.random.default_rng(0)
    X, y = np.zeros((90, width)), np.arange(90) % 3
    X[np.arange(90)[:, None], rng.integers(width, size=(90, 4))] = rng.integers(9, size=(90, 4))
    X[:, 0] = y + rng.integers(2, size=90)
    forms = [np.float64, np.float32, np.uint8, sp.csr_array, sp.coo_matrix]
    expected = libsvm.SVC(kernel=kernel, tol=1e-8).fit(X, y)
    for at_fit in forms:
        model = SVC(kernel=kernel, tol=1e-8, decision_function_shape="ovo").fit(at_fit(X), y)
        expected.decision_function_shape = "ovo"
        for form, Q in [*zip(forms, itertools.repeat(X[:9])), (sp.csr_array, X[:9] * -0.3)]:
            assert_allclose(
                model.decision_function(form(Q)), expected.decision_function(Q), atol=1e-4
            )


@pytest.mark.parametrize("cache_size", [0.05, 1024])
def test_precomputed_and_callable_kernels(cache_size):
    (X, y), Q = overlapping(200, 4, 3), overlapping(30, 4, 3, 1)[0]
    weights = np.arange(200) % 4
    model = SVC(gamma=1, tol=1e-8, cache_size=cache_size, decision_function_shape="ovo")
    expected = model.fit(X, y, weights).decision_function(Q)
    called = clone(model).set_params(kernel=gram).fit(X, y, weights)
    stored = clone(model).set_params(kernel="precomputed").fit(gram(X, X), y, weights)
    assert_allclose(called.decision_function(Q), expected, atol=1e-6)
    assert_allclose(stored.decision_function(gram(Q, X)), expected, atol=1e-6)


def test_a_kernel_on_texts():
    def shared_letters(down, across):
        return np.array([[len(set(a) & set(b)) for b in across] for a in down])

    model = SVC(kernel=shared_letters).fit(["ab", "abc", "xy", "xyz"], [0, 0, 1, 1])
    assert list(model.predict(["ba", "zy", "cab"])) == [0, 1, 0]


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("probability", [False, True])
def test_weight_0_is_an_absent_row_or_class(class_weight, probability):
    X, y = overlapping(120, 4, 4)
    kept = (y != 1) & (np.arange(120) % 5 > 0)
    X[~kept] *= 100  # which would change gamma="scale"
    model = SVC(class_weight=class_weight, probability=probability, random_state=0)
    weighed, absent = clone(model).fit(X, y, kept * 1.0), model.fit(X[kept], y[kept])
    assert list(weighed.classes_) == [0, 2, 3]
    assert_array_equal(weighed.support_, np.flatnonzero(kept)[absent.support_])
    assert_array_equal(weighed.decision_function(X), absent.decision_function(X))


def test_a_class_weight_of_0_is_an_absent_class():
    X, y = overlapping(90, 4, 3)
    weighed, absent = SVC(class_weight={1: 0}).fit(X, y), SVC().fit(X[y != 1], y[y != 1])
    assert_array_equal(weighed.decision_function(X), absent.decision_function(X))


def test_support_counts_rows_of_weight_0():
    model = SVC(kernel="linear", C=10).fit(column(-9, 0, 1, 5, 6), [0, 0, 0, 1, 1], [0, 1, 1, 1, 1])
    assert list(model.support_) == [2, 3]


def test_64_bit_sparse_indices(tmp_path):
    (tmp_path / "rows").write_text("1 1:1\n1 1:2\n-1 2:1\n-1 2:3\n")
    X, y = load_svmlight_file(tmp_path / "rows")
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert_array_equal(SVC().fit(X, y).predict(X), y)


def test_memory_is_bounded_by_cache_size():
    X, y = overlapping(12_000, 6)  # whose Gram matrix takes 550 MB in float32
    SVC(cache_size=1).fit(X[:2000], y[:2000])
    tracemalloc.start()
    SVC(cache_size=16).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32 << 20


def test_huge_columns_are_solved_or_blamed():
    X, y = 1e5 * column(1, 2, 3, 4, 5, 6), np.array([0, 1, 0, 1, 1, 0])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = SVC(kernel="linear").fit(X, y)
    assert len(caught) == model.fit_status_
    if caught:
        assert "scaling" in str(caught[0].message)
    else:
        assert_svc_optimal(model, gram(X, X, "linear"), y)


def test_duplicate_rows_of_opposite_labels():
    X, y = np.repeat(overlapping(20)[0], 2, axis=0), np.arange(40) % 2
    for kernel in ("rbf", "linear"):
        assert_array_equal(np.abs(SVC(kernel=kernel, C=1e3).fit(X, y).dual_coef_), [[1e3] * 40])
    with pytest.warns(ConvergenceWarning, match="very large C"):
        assert SVC(C=np.inf).fit(X, y).fit_status_ == 1


def test_an_indefinite_kernel():
    noise, y = np.random.default_rng(0).normal(size=(200, 200)), np.arange(200) % 2
    assert_svc_optimal(SVC(kernel="precomputed").fit(noise + noise.T, y), noise + noise.T, y)


def test_a_matrix_that_is_not_symmetric_gets_a_warning():
    noise, y = np.random.default_rng(0).normal(size=(50, 50)), np.arange(50) % 2
    with pytest.warns(UserWarning, match="symmetric"):
        SVC(kernel="precomputed").fit(noise, y)
    with pytest.warns(UserWarning, match="symmetric"):
        SVC(kernel=lambda A, B: A @ noise @ B.T).fit(noise, y)


@pytest.mark.parametrize("cache_size", [0.05, 1024])
def test_max_iter(cache_size):
    with pytest.warns(ConvergenceWarning, match="max_iter=7"):
        model = SVC(max_iter=7, cache_size=cache_size).fit(*overlapping(200))
    assert (model.fit_status_, list(model.n_iter_)) == (1, [7])


X, Y = overlapping(30)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (SVC(), (X, np.zeros(30)), "1 class"),
        (SVC(), (X, Y, Y), "same class"),
        (SVC(), (X, Y, Y + np.nan), "NaN"),
        (SVC(class_weight={0: -1}), (X, Y), "class_weight"),
        (SVC(), (np.zeros((5000, 1)), np.arange(5000)), "at most 4,096"),
        (SVC(kernel="precomputed"), (X, Y), "square"),
        (SVC(kernel=lambda A, B: A), (X, Y), r"returned shape \(30, 5\)"),
        (SVC(kernel=lambda A, B: A @ B.T * np.nan), (X, Y), "Gram matrix contains NaN"),
        (SVC(kernel="poly", degree=400, gamma=100), (X, Y), "overflows"),
        (SVC(kernel="linear"), (X * 1e200, Y), "overflows"),
        (SVR(), (X * 1e200, Y), "overflows"),
    ],
)
def test_bad_fits(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)


def test_bad_queries():
    with pytest.raises(ValueError, match="overflows"):
        SVC(kernel="poly").fit(X, Y).predict(X * 1e150)
    with pytest.raises(ValueError, match="30 features"):
        SVC(kernel="precomputed").fit(X @ X.T, Y).predict(X)


@pytest.mark.parametrize(
    ("name", "alter"),
    [
        ("_n_support", lambda counts: counts + 1),
        ("_n_support", lambda counts: counts + np.array([99, -99, 0])),
        ("_dual_coef_", lambda coef: coef[:1]),
        ("_dual_coef_", np.ravel),
        ("_support_rows", lambda rows: rows[1:]),
        (
            "_support_rows",
            lambda rows: sp.csr_array((rows.data, rows.indices + 9, rows.indptr), rows.shape),
        ),
        ("intercept_", lambda values: values[1:]),
        ("probA_", lambda _: np.ones(2)),
        ("classes_", lambda classes: classes[1:]),
        ("n_features_in_", lambda width: width + 1),
    ],
)
def test_an_altered_model_is_refused_at_load(name, alter):
    model = SVC().fit(sp.csr_array(X), np.arange(30) % 3)
    assert dense(model.support_vectors_).shape[1] == 5
    setattr(model, name, alter(getattr(model, name)))
    with pytest.raises(ValueError, match=r"damaged|malformed"):
        pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("cache_size", [200, 0.05])
def test_rounding_in_balanced_weights_does_not_set_the_intercept(cache_size):
    X, y = overlapping(300, 30)
    for count in range(61, 300, 14):
        model = SVC(C=1e-3, class_weight="balanced", cache_size=cache_size)
        model.fit(X[:count], y[:count])
        assert abs(model.intercept_[0]) < 0.1
        assert model.score(X, y) > 0.9


@pytest.mark.parametrize("value", [None, "1", [1.0], np.nan])
@pytest.mark.parametrize(
    ("model", "name"),
    [
        (SVC(), "_gamma"),
        (SVR(), "_coef0"),
        (SVC(kernel=lambda a, b: a @ b.T), "_degree"),
        (RBFNetworkClassifier(5), "gamma_"),
        (LaplacianSVC(), "_kernel"),
    ],
)
def test_a_kernel_parameter_of_the_wrong_type_does_not_load(model, name, value):
    state = model.fit(*overlapping(30)).__getstate__()
    state[name] = ["rbf", value, 0.0, 3] if name == "_kernel" else value
    with pytest.raises(ValueError, match=f"damaged: `{name}`"):
        clone(model).__setstate__(state)
