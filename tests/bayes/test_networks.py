"""SPODE, AODE, TAN and given structures, against counting and enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.model_selection import cross_val_score

from bayes_twins import Counter, assert_close, linked_codes, with_gaps
from fastclf import AODE, SPODE, TAN, BayesNetClassifier, NaiveBayes
from twins import seeds

NETWORKS = [SPODE, AODE, TAN, BayesNetClassifier]


@st.composite
def problems(draw):
    """A counter over training rows, the weights as `fit` takes them, and queries."""
    rng = np.random.default_rng(draw(seeds))
    sizes = draw(st.lists(st.integers(1, 4), min_size=1, max_size=5))
    X, y = linked_codes(draw(st.sampled_from([30, 200, 700])), sizes, draw(st.integers(2, 4)), rng)
    X = with_gaps(X, rng) if draw(st.booleans()) else X * 1.0
    weights = rng.uniform(0.1, 2, len(y)) if draw(st.booleans()) else None
    Q = with_gaps(rng.integers(np.add(sizes, 1), size=(4, len(sizes))), rng)
    return Counter(X, y, weights, draw(st.sampled_from([0, 0.5, 1]))), weights, Q


def fitted(kind, problem, **parameters):
    counter, weights, _ = problem
    model = kind(alpha=counter.alpha, categorical="all", **parameters)
    return model.fit(counter.X, counter.y, weights)


def assert_joints(model, Q, expected):
    assert_close(np.exp(model.predict_joint_log_proba(Q)), expected, atol=0)


@given(problems(), st.randoms())
def test_a_given_structure(problem, random):
    counter, _, Q = problem
    order = random.sample(range(Q.shape[1]), Q.shape[1])
    parents = {j: random.sample(order[:at], random.randint(0, at)) for at, j in enumerate(order)}
    model = fitted(BayesNetClassifier, problem, parents=parents)
    assert model.parents_ == parents
    # A row that lacks a parent still counts where the query lacks it too.
    assert_joints(model, Q, [counter.joint(row, parents) for row in Q])


@given(problems(), st.sampled_from([0, 10, 60, 10_000]))
def test_aode(problem, least):
    counter, _, Q = problem
    model = fitted(AODE, problem, min_frequency=least)
    assert_joints(model, Q, [counter.averaged_joint(row, least) for row in Q])


@settings(max_examples=30)
@given(problems())
def test_tan_is_the_heaviest_tree(problem):
    counter, _, Q = problem
    model, width = fitted(TAN, problem), Q.shape[1]
    information = np.zeros((width, width))
    for j, k in itertools.permutations(range(width), 2):
        information[j, k] = counter.information(j, k)
    assert_close(model.mutual_information_, information)
    best = 9 * (width - 1) - minimum_spanning_tree(9 - information).sum()
    assert_close(sum(information[j, p].sum() for j, p in model.parents_.items()), best)
    assert max(map(len, model.parents_.values())) <= 1
    assert_joints(model, Q, [counter.joint(row, model.parents_) for row in Q])


@pytest.mark.parametrize(
    "model", [SPODE(2), AODE(), TAN(root=3), BayesNetClassifier({0: [1, 3], 1: 3, 2: 0})], ids=repr
)
def test_the_joint_sums_to_one_over_all_rows(model):
    sizes = 2, 3, 4, 3
    model.fit(*linked_codes(80, sizes, 3, np.random.default_rng(0)))
    every_row = np.array([*itertools.product(*map(range, sizes))])
    assert_close(np.exp(model.predict_joint_log_proba(every_row)).sum(), 1)


def test_more_categories_than_a_byte_holds():
    X, y = linked_codes(900, (300, 2, 3), 2, np.random.default_rng(0))
    counter = Counter(X, y)
    assert_joints(AODE(categorical="all").fit(X, y), X[:2], [*map(counter.averaged_joint, X[:2])])


@pytest.mark.parametrize("categorical", [None, "all"])
def test_spode_chooses_as_cross_validation_does(categorical):
    rng = np.random.default_rng(0)
    X, y = linked_codes(150, (3, 2, 40, 3), 2, rng)
    X = with_gaps(X, rng, 0.05)
    model = SPODE(cv=3, categorical=categorical).fit(X, y)
    scores = [cross_val_score(SPODE(j, categorical=categorical), X, y, cv=3) for j in range(4)]
    assert_close(model.cv_results_["mean_test_score"], np.mean(scores, axis=1))
    assert model.super_parent_ == np.mean(scores, axis=1).argmax()


def test_without_its_super_parent_spode_is_naive():
    X, y = linked_codes(90, (3, 2, 4), 2, np.random.default_rng(0))
    Q = X * [np.nan, 1, 1]
    expected = NaiveBayes(categorical="all").fit(X, y).predict_proba(Q)
    assert_close(SPODE(0).fit(X, y).predict_proba(Q), expected)


@pytest.mark.parametrize("kind", [SPODE, AODE, TAN])
def test_parents_learn_exclusive_or_of_numbers(kind):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    y = X[:, 1] * X[:, 2] > 0
    assert kind().fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.88


def test_bins_have_equal_weight():
    X = np.arange(100.0)[:, None] ** 2
    edges = TAN(n_bins=4).fit(X, np.arange(100) % 2).bin_edges_[0]
    assert np.bincount(np.searchsorted(edges, X[:, 0])).tolist() == [25] * 4


def named(count=60):
    X, y = linked_codes(count, (3, 2, 4), 2, np.random.default_rng(0))
    return pd.DataFrame(X, columns=["a", "b", "c"]), y


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (BayesNetClassifier({"a": "b", "b": "c", "c": "a"}), "cycle: 'a' -> 'c' -> 'b' -> 'a'"),
        (BayesNetClassifier({"b": ["b"]}), "cycle: 'b' -> 'b'"),
        (BayesNetClassifier({"a": "z"}), "unknown column 'z'"),
        (SPODE("z"), "unknown column 'z'"),
        (TAN(root=3), "unknown column 3"),
    ],
)
def test_bad_structures(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*named())


@pytest.mark.parametrize(
    "model", [SPODE(), SPODE("id"), AODE(), TAN(), BayesNetClassifier({"ref": "id"})], ids=repr
)
def test_an_id_column_is_refused_by_name(model):
    X, y = named(20_000)
    X = X.assign(id=X.index.astype(str), ref=(X.index // 2).astype(str))
    with pytest.raises(ValueError, match=r"limit of 1,024 MiB. Column 'id' has [\d,]+ categories"):
        model.fit(X, y)


def test_a_family_too_large_for_64_bits_is_refused():
    X, y = linked_codes(30, [3] * 50, 2, np.random.default_rng(0))
    with pytest.raises(ValueError, match="above the limit"):
        BayesNetClassifier({0: range(1, 50)}).fit(X, y)
