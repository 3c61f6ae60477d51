import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import linear_model as theirs

from families import blobs
from fastclf import Perceptron, SGDClassifier
from fastclf._core import workers
from fastclf.kernels.stochastic import LOSSES

IN_ORDER = {"shuffle": False, "tol": None, "max_iter": 3}
OPTIONS = [{"loss": loss, "learning_rate": "constant"} for loss in LOSSES if "sigmoid" not in loss]
OPTIONS += [
    {},
    {"penalty": "l1", "alpha": 0.01},
    {"penalty": "elasticnet", "class_weight": {0: 3}},
    {"learning_rate": "invscaling", "power_t": 0.3, "fit_intercept": False},
    {"average": 100},
    {"learning_rate": "pa1", "penalty": None},
    {"learning_rate": "pa2", "penalty": None},
]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_steps_are_scikit_learns(form, classes, options):
    (X, y), weights = blobs(), np.linspace(0.5, 1.5, 240)
    ours, reference = (
        kind(**IN_ORDER, **options).fit(form(X * (X > 0.5)), y % classes, sample_weight=weights)
        for kind in (SGDClassifier, theirs.SGDClassifier)
    )
    assert_allclose(ours.coef_, reference.coef_, rtol=1e-7, atol=1e-9)
    assert_allclose(ours.intercept_, reference.intercept_, rtol=1e-7, atol=1e-9)


def test_one_seed_gives_scikit_learns_model_of_two_classes():
    X, y = blobs()
    ours, reference = (
        kind(random_state=3).fit(X, y == 1) for kind in (Perceptron, theirs.Perceptron)
    )
    assert ours.n_iter_ == reference.n_iter_
    assert_allclose(ours.coef_, reference.coef_)


def test_the_logistic_unit_follows_the_delta_rule():
    X, y = blobs()
    inputs, w = np.column_stack([X, np.ones(len(y))]), np.zeros(7)
    for row, wanted in [*zip(inputs, y == 1, strict=True)] * 3:
        output = expit(row @ w)
        w += 0.5 * (wanted - output) * output * (1 - output) * row
    model = SGDClassifier(
        "squared_sigmoid", penalty=None, learning_rate="constant", eta0=0.5, **IN_ORDER
    )
    assert_allclose(model.fit(X, y == 1).predict_proba(X)[:, 1], expit(inputs @ w))


def test_the_average_of_lasso_steps_is_the_mean_of_the_models():
    X, y = blobs(30)
    options = {"penalty": "elasticnet", "alpha": 0.05, "shuffle": False}
    stepwise = SGDClassifier(**options)
    models = [stepwise.partial_fit(X[[i]], y[[i]], [0, 1, 2]).coef_ for i in range(30)]
    averaged = SGDClassifier(average=True, **options)
    for i in range(30):
        averaged.partial_fit(X[[i]], y[[i]], [0, 1, 2])
    assert_allclose(averaged.coef_, np.mean(models, axis=0), atol=1e-12)


@pytest.mark.parametrize("average", [False, True])
def test_chunks_equal_one_epoch(average):
    X, y = blobs()
    whole = SGDClassifier(average=average, **IN_ORDER | {"max_iter": 1}).fit(X, y)
    model = SGDClassifier(average=average, shuffle=False)
    for part in np.split(np.arange(240), [1, 100]):
        model.partial_fit(X[part], y[part], classes=[0, 1, 2])
    assert_allclose(model.decision_function(X), whole.decision_function(X))
    with pytest.raises(ValueError, match="do not exist"):
        model.partial_fit(X[:1], [7])


def test_the_perceptron_separates_what_can_be_separated():
    X = np.random.default_rng(0).normal(size=(300, 4))
    X = X[np.abs(X.sum(axis=1)) > 0.3]
    assert Perceptron().fit(X, X.sum(axis=1) > 0).score(X, X.sum(axis=1) > 0) == 1


def test_a_diverging_rate_is_an_error():
    model = SGDClassifier("squared_error", learning_rate="constant", eta0=1e300, penalty=None)
    with pytest.raises(ValueError, match="lower learning rate"):
        model.fit(*blobs())


@pytest.mark.parametrize("options", [{}, {"early_stopping": True, "learning_rate": "adaptive"}])
def test_threads_change_no_bit(options, monkeypatch):
    X, y = blobs(6000, 60)
    alone = SGDClassifier(n_jobs=1, random_state=0, **options).fit(X, y)
    monkeypatch.setattr(workers, "allowed_threads", lambda: 5)
    assert_array_equal(SGDClassifier(random_state=0, **options).fit(X, y).coef_, alone.coef_)
    assert alone.score(X, y) > 0.99


def test_errors_name_their_cause():
    X, y = blobs()
    with pytest.raises(ValueError, match="class_weight must be"):
        SGDClassifier(class_weight={0: -1}).partial_fit(X, y, [0, 1, 2])
    with pytest.raises(ValueError, match="coef_init contains NaN"):
        SGDClassifier().fit(X, y, np.full((3, 6), np.nan))
    with pytest.raises(ValueError, match=r"warm start, has shape \(3, 6\)"):
        SGDClassifier(warm_start=True).fit(X, y).fit(X[:, :2], y)
    with pytest.raises(ValueError, match="rare"):
        SGDClassifier(early_stopping=True).fit(X, ["rare", *y[1:].astype(str)])


def test_a_model_built_by_hand_predicts_and_learns_on():
    (X, y), model = blobs(), SGDClassifier(**IN_ORDER)
    known = theirs.LogisticRegression().fit(X, y)
    model.coef_, model.intercept_, model.classes_ = known.coef_, known.intercept_, known.classes_
    assert_allclose(model.decision_function(X), known.decision_function(X))
    whole = SGDClassifier(**IN_ORDER | {"max_iter": 1}).fit(X, y, known.coef_, known.intercept_)
    assert_allclose(model.partial_fit(X, y).coef_, whole.coef_)
