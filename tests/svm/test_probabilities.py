import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.svm import SVC as LIBSVM

from fastclf import SVC
from fastclf.kernels.duels import couple, fit_sigmoids
from svm_twins import overlapping


@given(st.integers(5, 150), st.integers(2, 5), st.sampled_from([1e-3, 1, 100]), st.integers(0, 99))
def test_all_answers_agree(count, classes, C, seed):
    (X, y), Q = overlapping(count, 3, classes, seed), overlapping(300, 3, classes, seed + 1)[0]
    model = SVC(C=C, probability=True, random_state=seed).fit(X, y)
    shares, scores = model.predict_proba(Q), model.decision_function(Q)
    assert_allclose(shares.sum(axis=1), 1)
    assert_array_equal(model.predict(Q), shares.argmax(axis=1))
    assert_array_equal(model.predict(Q), scores > 0 if classes == 2 else scores.argmax(axis=1))
    assert_allclose(*((expit(scores), shares[:, 1]) if classes == 2 else (np.exp(scores), shares)))
    plain = SVC(C=C, decision_function_shape="ovo").fit(X, y)
    model.set_params(decision_function_shape="ovo")
    assert_array_equal(model.decision_function(Q), plain.decision_function(Q))


def test_two_rows():
    model = SVC(probability=True).fit([[0], [9]], [0, 1])
    assert list(model.predict([[0], [9]])) == [0, 1]
    assert list(model.predict_proba([[0], [9]]).argmax(axis=1)) == [0, 1]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("classes", "cache_size"), [(2, 1024), (2, 0.5), (4, 1024)])
def test_probabilities_come_from_held_out_rows(classes, cache_size):
    X, y = overlapping(3000, 5, classes)
    overfitting = {"C": 100, "gamma": 1}
    ours = SVC(probability=True, random_state=0, cache_size=cache_size, **overfitting)
    theirs = LIBSVM(probability=True, random_state=0, **overfitting)
    own, reference = (
        log_loss(y[600:], model.fit(X[:600], y[:600]).predict_proba(X[600:]))
        for model in (ours, theirs)
    )
    assert own < reference + 0.02


@given(st.integers(2, 12), st.integers(0, 99))
def test_coupling_solves_its_linear_system(classes, seed):
    low, high = np.triu_indices(classes, 1)
    odds, wins = np.random.default_rng(seed).normal(0, 3, len(low)), np.zeros((classes, classes))
    wins[low, high], wins[high, low] = expit(-odds), expit(odds)
    system = np.ones((classes + 1, classes + 1))
    system[:-1, :-1], system[-1, -1] = np.diag((wins**2).sum(axis=0)) - wins * wins.T, 0
    out = np.empty((1, classes))
    couple(odds[None].copy(), np.empty((classes + 1, classes)), out)
    assert_allclose(out[0], np.linalg.solve(system, np.eye(classes + 1)[-1])[:-1], atol=1e-6)


@pytest.mark.parametrize("distance", [0, 1, 20])
def test_sigmoids_minimise_the_cross_entropy(distance):
    rng = np.random.default_rng(0)
    goals, weights = rng.choice([0.02, 0.97], 80), rng.random(80)
    margins, out = rng.normal(size=80) + distance * goals, np.empty((2, 1))
    fit_sigmoids(np.array([0, 80]), margins, goals, weights, out)

    def loss(line):
        odds = line[0] * margins + line[1]
        return weights @ (np.logaddexp(0, odds) - (1 - goals) * odds)

    assert_allclose(out[:, 0], minimize(loss, [0, 0]).x, atol=1e-3)


def test_probabilities_are_off_by_default():
    model = SVC().fit(*overlapping(20))
    assert not hasattr(model, "predict_proba")
    with pytest.raises(AttributeError, match="fitted with probability=False"):
        model.set_params(probability=True).predict_proba(np.zeros((1, 5)))
