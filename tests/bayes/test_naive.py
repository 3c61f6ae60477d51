"""The five models that scikit-learn has too."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn import naive_bayes as theirs

from bayes_twins import assert_close, labels, with_gaps
from fastclf import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from twins import seeds

EVENTS = [MultinomialNB, ComplementNB, BernoulliNB]


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        (MultinomialNB, {"alpha": 0.3}),
        (MultinomialNB, {"fit_prior": False}),
        (ComplementNB, {}),
        (ComplementNB, {"norm": True}),
        (BernoulliNB, {"binarize": 1.5}),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(40, 3, 2), (200, 300, 19), (30, 20_000, 3)])
def test_event_models_equal_scikit_learn(kind, parameters, form, shape):
    rng = np.random.default_rng(0)
    X, y = form(rng.poisson(0.7, shape[:2]) * 1.0), labels(shape[0], shape[2], rng)
    weights = rng.uniform(0.1, 2, len(y))
    ours = kind(**parameters).fit(X, y, weights)
    reference = getattr(theirs, kind.__name__)(**parameters).fit(X, y, weights)
    for name in ("feature_count_", "feature_log_prob_", "class_log_prior_"):
        assert_close(getattr(ours, name), getattr(reference, name))
    assert_close(ours.predict_joint_log_proba(X), reference.predict_joint_log_proba(X))


@given(seeds, st.sampled_from([2, 7, 255, 256, 300]), st.sampled_from(["i8", "f8", "i2"]))
def test_codes_keep_scikit_learns_tables(seed, size, dtype):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(size, size=(90, 4)).astype(dtype), labels(90, 3, rng)
    least = [None, size + 2][seed % 2]
    ours, reference = (
        kind(alpha=0.5, min_categories=least).fit(X, y)
        for kind in (CategoricalNB, theirs.CategoricalNB)
    )
    for pair in zip(ours.feature_log_prob_, reference.feature_log_prob_, strict=True):
        assert_close(*pair)
    Q = rng.integers(X.max(axis=0) + 1, size=(20, 4))
    assert_close(ours.predict_proba(Q), reference.predict_proba(Q))


def test_a_huge_code_is_a_category_and_not_a_table_size():
    model = CategoricalNB().fit([[10**15], [3], [-2]], [0, 1, 2])
    assert model.n_categories_.tolist() == [3]
    assert model.predict([[10**15], [3], [-2]]).tolist() == [0, 1, 2]


def test_gaussian_equals_scikit_learn_on_standardised_columns():
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.1, (60, 9)) * np.logspace(-9, 9, 9), labels(60, 4, rng)
    scaled = X / X.std(axis=0)
    expected = theirs.GaussianNB(var_smoothing=0.01).fit(scaled, y).predict_proba(scaled)
    assert_close(GaussianNB(var_smoothing=0.01).fit(X, y).predict_proba(X), expected)


def test_a_large_offset_costs_no_digits():
    X, y = np.array([[0.0], [2], [4], [10], [11], [12]]), [0, 0, 0, 1, 1, 1]
    np.testing.assert_allclose(GaussianNB().fit(X + 1.7e12, y).var_, [[8 / 3], [2 / 3]], 1e-6)


@given(seeds)
def test_sparse_gaussian_equals_dense(seed):
    rng = np.random.default_rng(seed)
    X = with_gaps(rng.normal(size=(60, 7)) * (rng.random((60, 7)) < 0.5), rng, 0.05)
    X[:, 0], X[:, 1], X[:, 2] = 0, 3.3, 1e6 + rng.normal(size=60)
    y, weights = labels(60, 3, rng), rng.uniform(0.1, 2, 60)
    expected = GaussianNB().fit(X, y, weights).predict_joint_log_proba(X)
    model = GaussianNB().fit(sp.csr_array(X), y, weights)
    assert_close(model.predict_joint_log_proba(sp.csr_array(X)), expected, atol=1e-6)


@pytest.mark.parametrize("kind", [*EVENTS, GaussianNB])
def test_a_cell_stored_twice_is_its_sum(kind):
    X = sp.csr_array(([1.0, 2, 1, 4, 1, 2], [1, 1, 0, 0, 1, 0], [0, 3, 4, 5, 6]), shape=(4, 2))
    y, dense = [0, 0, 1, 1], X.toarray()
    assert_close(kind().fit(X, y).predict_proba(X), kind().fit(dense, y).predict_proba(dense))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_gap_is_neither_on_nor_off(form):
    rng = np.random.default_rng(0)
    X, y = with_gaps(rng.integers(2, size=(80, 5)), rng), labels(80, 3, rng)
    expected = CategoricalNB().fit(X, y).predict_joint_log_proba(X)
    assert_close(BernoulliNB().fit(form(X), y).predict_joint_log_proba(form(X)), expected)


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB, CategoricalNB])
def test_a_row_that_every_class_finds_impossible_gets_the_prior(kind):
    model = kind(alpha=0).fit([[1, 0], [0, 1], [0, 1]], [0, 1, 1])
    Q = [[1, 1], [1, 0]]
    assert (model.predict_joint_log_proba(Q)[0] == -np.inf).all()
    assert_close(model.predict_proba(Q), [[1 / 3, 2 / 3], [1, 0]])
    assert_close(np.exp(model.predict_log_proba(Q)), [[1 / 3, 2 / 3], [1, 0]])
    assert model.predict(Q).tolist() == [1, 0]


@pytest.mark.parametrize("kind", [*EVENTS, CategoricalNB])
@pytest.mark.parametrize("alpha", [0, 5e-324])
@given(seed=seeds)
def test_no_smoothing_gives_no_nan(kind, alpha, seed):
    rng = np.random.default_rng(seed)
    X, Q = (with_gaps(rng.poisson(0.4, (6, 3)), rng) for _ in range(2))
    model = kind(alpha=alpha).partial_fit(X, labels(6, 3, rng), classes=range(4))
    assert not np.isnan(model.predict_joint_log_proba(Q)).any()
    assert_close(model.predict_proba(Q).sum(axis=1), 1)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_query_too_far_to_square_gets_an_answer(form):
    model = GaussianNB().fit([[0, 1], [1, 1], [5, 1], [7, 1]], [0, 0, 1, 1])
    Q = form(np.array([[1e200, 1], [0, 1e200]]))
    assert not np.isnan(model.predict_joint_log_proba(Q)).any()
    assert_close(model.predict_proba(Q).sum(axis=1), 1)
    assert model.predict(Q)[1] == 0


@pytest.mark.parametrize("kind", [MultinomialNB, ComplementNB])
def test_a_negative_count_names_its_column(kind):
    good = pd.DataFrame({"tea": [1.0, 2], "rum": [3.0, 4]})
    bad, model = good.assign(rum=[3.0, -4]), kind().fit(good, [0, 1])
    for call in (lambda: kind().fit(bad, [0, 1]), lambda: model.predict(bad)):
        with pytest.raises(ValueError, match=r"Negative.*'rum' holds -4"):
            call()
    with pytest.raises(ValueError, match=r"Negative.*column 1 holds -4"):
        kind().fit(sp.csr_array(bad.to_numpy()), [0, 1])


@pytest.mark.parametrize(
    ("model", "value", "message"),
    [
        (GaussianNB(), 1e200, "column 0 are too large"),
        (MultinomialNB(), 1e308, "too large"),
        (BernoulliNB(binarize=None), 2, "must not pass 1"),
        (MultinomialNB(alpha=[1, 2], smooth_prior=True), 1, "one alpha"),
        (CategoricalNB(min_categories=10**12), 1, "above the limit"),
    ],
)
def test_refusals(model, value, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[value, value], [0, 0]], [0, 1])
