import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn import linear_model as theirs
from sklearn.callback import FitCallback
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

from families import blobs
from fastclf import LogisticRegression
from fastclf._core import workers
from fastclf._core.rows import sample_rows
from fastclf._engines.smooth import linear

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def objective(model, X, y):
    scores, ratio = model.decision_function(X), model.l1_ratio
    scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
    penalty = ratio * np.abs(model.coef_).sum() + (1 - ratio) * np.square(model.coef_).sum() / 2
    return penalty / model.C - log_softmax(scores, axis=1)[np.arange(len(y)), y].sum()


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"C": np.inf}, {"fit_intercept": False}, {"class_weight": "balanced"}, {"C": 1e-3}],
    ids=str,
)
def test_optimum(form, classes, options):
    (X, y), weights = blobs(200, 2), np.random.default_rng(0).random(200)
    ours = LogisticRegression(tol=1e-9, **options).fit(form(X), y % classes, weights)
    reference = theirs.LogisticRegression(tol=1e-12, solver="newton-cg", **options)
    reference.fit(X, y % classes, weights)
    assert_allclose(ours.coef_, reference.coef_, atol=1e-6)
    assert_allclose(ours.predict_proba(X), reference.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("classes", "ratio", "width"),
    [(2, 1, 9), (2, 0.4, 9), (2, 1, 900), (3, 1, 9), (3, 0.4, 9), (3, 1, 900)],
)
def test_lasso_meets_the_optimality_conditions(form, classes, ratio, width):
    X, y = blobs(120, width)
    X[:, 4:] = np.random.default_rng(1).normal(size=(120, width - 4))
    model = LogisticRegression(C=0.2, l1_ratio=ratio, tol=1e-8).fit(form(X), y % classes)
    errors = (model.predict_proba(X) - np.eye(classes)[y % classes])[:, classes == 2 :]
    slopes, coef = 0.2 * errors.T @ X + (1 - ratio) * model.coef_, model.coef_
    assert 0 < np.count_nonzero(coef) < coef.size
    assert_allclose(slopes[coef != 0], -ratio * np.sign(coef[coef != 0]), atol=1e-4)
    assert np.abs(slopes[coef == 0]).max() <= ratio + 1e-4
    assert_allclose(errors.sum(axis=0), 0, atol=1e-4)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
def test_defaults_converge_on_unscaled_tables(load):
    X, y = load(return_X_y=True)
    tight = LogisticRegression(tol=1e-8).fit(X, y)
    errors = tight.predict_proba(X) - np.eye(y.max() + 1)[y]
    assert_allclose(errors.T[-len(tight.coef_) :] @ X, -tight.coef_, atol=2e-3)
    assert objective(LogisticRegression().fit(X, y), X, y) < objective(tight, X, y) * (1 + 1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(150, 700), (900, 600)])
def test_wide_rows_in_their_own_type(dtype, shape):
    X, y = blobs(*shape)
    X = (3 * X + np.float32(0.5)).astype(dtype)
    tight = LogisticRegression(C=1e-3, tol=1e-8).fit(X.astype(float), y)
    model = LogisticRegression(C=1e-3).fit(X, y)
    assert objective(model, X, y) < objective(tight, X, y) * (1 + 1e-4)


def test_wide_float32_rows_with_an_offset_and_no_penalty():
    rng, y = np.random.default_rng(0), np.arange(400) % 3
    X = (rng.normal(size=(400, 400)) + 0.4 * y[:, None] + 1e4).astype(np.float32)
    model = LogisticRegression(C=np.inf).fit(X[:180], y[:180])
    assert model.score(X[:180], y[:180]) == 1
    assert model.score(X[180:], y[180:]) > 0.6


def test_wide_sparse_rows_with_empty_columns():
    X, y = sp.random_array((300, 5000), density=0.003, format="csr", rng=0), np.arange(300) % 4
    reference = theirs.LogisticRegression(C=10, tol=1e-10, solver="newton-cg").fit(X, y)
    assert_allclose(LogisticRegression(C=10, tol=1e-8).fit(X, y).coef_, reference.coef_, atol=1e-5)


def test_units_and_offsets_change_nothing_without_a_penalty():
    X, y = blobs(200, 3)
    moved = X * [1e-9, 1, 1e12] + [0, 1.7e9, 0]
    plain, other = (LogisticRegression(C=np.inf).fit(rows, y) for rows in (X, moved))
    assert_array_equal(plain.n_iter_, other.n_iter_)
    assert_allclose(plain.predict_proba(X), other.predict_proba(moved), atol=1e-5)


def test_tiny_separable_values_without_a_penalty():
    X, y = 1e-5 * np.array([[1], [2], [3], [7], [8], [9]]), [0, 0, 0, 1, 1, 1]
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.score(X, y) == 1
    assert np.isfinite(model.predict_log_proba(X * 1e200)).all()


@pytest.mark.parametrize("C", [1, np.inf])
def test_collinear_and_constant_columns(C):
    X, y = blobs(200, 2)
    wider = np.column_stack([X, X, np.full(200, 7), np.zeros(200)])
    expected = LogisticRegression(C=2 * C, tol=1e-7).fit(X, y).predict_proba(X)
    model = LogisticRegression(C=C, tol=1e-7).fit(wider, y)
    assert_allclose(model.predict_proba(wider), expected, atol=1e-5)


def test_warm_start_and_the_warning():
    X, y = blobs()
    model = LogisticRegression(warm_start=True, max_iter=2)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model.fit(X, y)
    assert model.set_params(max_iter=100).fit(X, y).n_iter_[0] > 2
    assert model.fit(X, y).n_iter_[0] <= 1
    with pytest.raises(ValueError, match="warm_start needs"):
        model.fit(X[:, :2], y)


@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, OneVsOneClassifier])
def test_in_multiclass_wrappers(wrapper):
    X, y = blobs()
    ours, reference = (
        wrapper(kind(tol=1e-8)).fit(X, y)
        for kind in (LogisticRegression, theirs.LogisticRegression)
    )
    assert_allclose(ours.decision_function(X), reference.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_threads_change_no_bit(form, monkeypatch):
    X, y = blobs(6000, 60)
    alone = LogisticRegression(n_jobs=1).fit(form(X), y)
    monkeypatch.setattr(workers, "allowed_threads", lambda: 5)
    assert_array_equal(LogisticRegression().fit(form(X), y).coef_, alone.coef_)


@pytest.mark.parametrize(("alpha", "C"), [(4, 0.25), (1, 1), (0, np.inf)])
def test_alpha_is_the_inverse_of_C(alpha, C):
    X, y = blobs()
    expected = LogisticRegression(C=C).fit(X, y).coef_
    assert_allclose(LogisticRegression(alpha=alpha).fit(X, y).coef_, expected)
    parameters = theirs.LogisticRegression(alpha=alpha, max_iter=2000).get_params()
    assert_allclose(LogisticRegression(**parameters).fit(X, y).coef_, expected)


def test_alpha_beside_C_is_refused():
    with pytest.raises(ValueError, match="alpha=2 and C=3"):
        LogisticRegression(alpha=2, C=3).fit(*blobs())


def test_a_callback_sees_each_step_and_can_end_the_fit():
    class Impatient(FitCallback):
        scores = ()

        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            if fitted_estimator is not None:
                self.scores += (objective(fitted_estimator, X, y),)
            return len(self.scores) == 3

    (X, y), watcher = load_wine(return_X_y=True), Impatient()
    assert LogisticRegression().set_callbacks(watcher).fit(X, y).n_iter_[0] == 3
    assert watcher.scores[0] > watcher.scores[1] > watcher.scores[2] == watcher.scores[3]


@pytest.mark.parametrize(("classes", "seed"), [(2, 1), (2, 2), (3, 0), (3, 1)])
@pytest.mark.parametrize("C", [1, 100])
def test_lasso_on_collinear_columns(classes, seed, C):
    X, y = make_classification(
        n_classes=classes, n_informative=classes, n_redundant=3, random_state=seed
    )
    model = LogisticRegression(C=C, l1_ratio=1, tol=1e-7).fit(X, y)
    errors = (model.predict_proba(X) - np.eye(classes)[y])[:, classes == 2 :]
    slopes, coef = C * errors.T @ X, model.coef_
    assert_allclose(slopes[coef != 0], -np.sign(coef[coef != 0]), atol=1e-3)
    assert np.abs(slopes).max() < 1.001
    default = LogisticRegression(C=C, l1_ratio=1).fit(X, y)
    assert objective(default, X, y) < objective(model, X, y) * 1.001


@pytest.mark.parametrize("ratio", [0, 0.5])
@pytest.mark.parametrize("tol", [1e-13, 0])
def test_a_fine_tolerance_gets_more_digits_than_the_objective_shows(ratio, tol):
    X, y = blobs()
    coef = (model := LogisticRegression(l1_ratio=ratio, tol=tol).fit(X, y)).coef_
    slopes = (model.predict_proba(X) - np.eye(3)[y]).T @ X + (1 - ratio) * coef
    assert_allclose(slopes[coef != 0], -ratio * np.sign(coef[coef != 0]), rtol=0, atol=1e-9)


def test_separable_classes_end_without_a_tolerance():
    X, y = load_wine(return_X_y=True)
    assert LogisticRegression(C=np.inf, tol=0).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("ratio", [0, 1])
@pytest.mark.parametrize("unseen", ["class", "column", "weight"])
def test_a_start_from_a_sample_that_misleads(form, ratio, unseen, monkeypatch):
    rng, count = np.random.default_rng(0), 48_000
    X, weights = rng.normal(size=(count, 3)), np.ones(count)
    y = (X[:, 1] + rng.logistic(size=count) > 0).astype(int)
    sample = sample_rows(np.arange(count), count // linear._THINNING)
    rare = np.setdiff1d(np.arange(count), sample)[:30]
    if unseen == "class":
        y[rare] = 2
    elif unseen == "column":
        X[:, 0] = 0
        X[rare, 0] = 100
    else:
        weights[rare] = 1000
    fits, fit_linear = [], linear.fit_linear
    monkeypatch.setattr(linear, "fit_linear", lambda *a: fits.append(a) or fit_linear(*a))
    model = LogisticRegression(l1_ratio=ratio, tol=1e-8).fit(form(X), y, weights)
    assert len(fits) == 1
    errors = (model.predict_proba(X) - np.eye(y.max() + 1)[y])[:, -len(model.coef_) :]
    errors, coef = errors * weights[:, None], model.coef_
    slopes = errors.T @ X + (1 - ratio) * coef
    assert_allclose(slopes[coef != 0], -ratio * np.sign(coef[coef != 0]), atol=1e-2)
    assert np.abs(slopes).max() < ratio + 1e-2
    assert_allclose(errors.sum(axis=0), 0, atol=1e-2)


def by_hand(**changes):
    model, coef = LogisticRegression(), np.random.default_rng(0).normal(size=(3, 20))
    model.classes_, model.coef_, model.intercept_ = ["a", "b", "c"], coef, [1, 0, -1]
    vars(model).update(changes)
    return model


QUERIES = [np.ones((4, 20)), np.ones((2000, 20), np.float32), sp.csr_array(np.ones((50, 20)))]


@pytest.mark.parametrize("X", QUERIES, ids=["few", "many", "sparse"])
class TestWeightsSetByHand:
    def test_answers(self, X):
        model, X = by_hand(), X * np.random.default_rng(1).normal(size=X.shape).astype(X.dtype)
        expected = X @ model.coef_.T + model.intercept_
        assert_allclose(model.decision_function(X), expected, atol=1e-9)
        assert_array_equal(model.predict(X), np.take(model.classes_, expected.argmax(axis=1)))

    @pytest.mark.parametrize(
        "changes",
        [
            {"coef_": np.ones((2, 20)), "intercept_": np.ones(2)},
            {"coef_": np.ones((4, 20)), "intercept_": 0},
            {"coef_": np.ones(20)},
            {"coef_": np.ones((3, 19))},
            {"coef_": np.ones((3, 20), complex)},
            {"intercept_": np.ones((3, 1))},
            {"intercept_": None},
        ],
    )
    def test_wrong_ones_are_refused(self, X, changes):
        with pytest.raises(ValueError, match=r"coef_ .*and intercept_"):
            by_hand(**changes).predict(X)

    @pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
    def test_a_weight_of_0_hides_no_bad_value(self, X, value, word):
        X = X.copy()
        X[-1, -1] = value
        with pytest.raises(ValueError, match=word):
            by_hand(coef_=np.zeros((3, 20))).predict(X)


def test_a_head_start_that_missed_huge_values_is_dropped(monkeypatch):
    rng = np.random.default_rng(0)
    X, kept = rng.normal(size=(50_000, 2)), sample_rows(np.arange(50_000), 50_000 // 16)
    y = X[:, 0] + rng.normal(size=len(X)) > 0
    outlier = np.setdiff1d(np.flatnonzero(~y), kept)[0]
    X[outlier, 0] = 1e7
    model = LogisticRegression().fit(X, y)
    monkeypatch.setattr(linear, "_head_start", lambda *_: None)
    cold = LogisticRegression().fit(X, y)
    assert model.n_iter_ == cold.n_iter_
    assert_allclose(model.coef_, cold.coef_)


@pytest.mark.parametrize("shared", [0, 1])
def test_wide_rows_get_a_sampled_hessian_only_if_their_columns_correlate(shared, monkeypatch):
    rng, guesses = np.random.default_rng(0), []
    X = rng.normal(size=(700, 900)) + shared * rng.normal(size=(700, 3)).repeat(300, axis=1)
    y, sample = X[:, ::100].argmax(axis=1) % 3, linear.weighted_sample
    monkeypatch.setattr(linear, "weighted_sample", lambda *a: guesses.append(a) or sample(*a))
    model = LogisticRegression(C=0.01).fit(X, y)
    best = theirs.LogisticRegression(C=0.01, tol=1e-8, solver="newton-cg").fit(X, y)
    assert objective(model, X, y) == pytest.approx(objective(best, X, y), rel=1e-5)
    assert bool(guesses) == bool(shared)


@pytest.mark.parametrize("classes", [2, 3, 7, 41])
@pytest.mark.parametrize("count", [1, 9000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, bool])
def test_scores_of_sparse_rows_with_unsorted_and_repeated_entries(classes, count, dtype):
    rng, model = np.random.default_rng(0), LogisticRegression()
    model.classes_, outputs = np.arange(classes), 1 if classes == 2 else classes
    model.coef_, model.intercept_ = rng.normal(size=(outputs, 50)), rng.normal(size=outputs)
    starts = np.append(0, rng.integers(40, size=count).cumsum())
    values, columns = rng.uniform(1, 9, starts[-1]).astype(dtype), rng.integers(50, size=starts[-1])
    Q = sp.csr_array((values, columns, starts), (count, 50))
    expected = Q.toarray()
    scores = model.decision_function(Q).reshape(count, -1)
    assert_allclose(scores, expected @ model.coef_.T + model.intercept_, atol=1e-4)
    Q = Q.astype(float)
    Q.data[-1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(Q)
