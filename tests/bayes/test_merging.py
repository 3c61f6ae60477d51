"""Chunks, merges, weights and threads all equal one plain fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from bayes_twins import assert_close, labels, with_gaps
from fastclf import (
    AODE,
    TAN,
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianBayes,
    GaussianNB,
    MultinomialNB,
    NaiveBayes,
)
from twins import seeds

MODELS = [
    GaussianNB(ddof=1),
    MultinomialNB(smooth_prior=True),
    ComplementNB(norm=True),
    BernoulliNB(binarize=2),
    CategoricalNB(),
    NaiveBayes(categorical=[0]),
    *(
        GaussianBayes(kind, estimation=estimation)
        for kind in ("full", "shared", "diagonal")
        for estimation in ("ml", "bayes")
    ),
]


def assert_chunks_equal_one_fit(model, X, y, chunks):
    rows = getattr(X, "iloc", X)
    expected = clone(model).fit(X, y).predict_joint_log_proba(X)
    streamed = clone(model)
    for chunk in chunks:
        streamed.partial_fit(rows[chunk], y[chunk], np.unique(y))
    first, *others = (clone(model).fit(rows[chunk], y[chunk]) for chunk in chunks)
    before = first.predict_proba(X)
    for result in (streamed, first.merge(*others)):
        np.testing.assert_allclose(result.predict_joint_log_proba(X), expected, 1e-6, 1e-9)
    np.testing.assert_array_equal(first.predict_proba(X), before)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@settings(max_examples=12)
@given(seed=seeds, shape=st.sampled_from([(70, 3), (24, 20), (20, 50)]), gaps=st.booleans())
def test_any_chunks_in_any_order(model, seed, shape, gaps):
    rng = np.random.default_rng(seed)
    X, y = with_gaps(rng.poisson(4, shape), rng, 0.1 * gaps), labels(shape[0], 3, rng)
    order = np.argsort(-y) if seed % 2 else rng.permutation(len(y))
    assert_chunks_equal_one_fit(model, X, y, np.split(order, [1, 4, rng.integers(5, len(y))]))


@pytest.mark.parametrize("model", [NaiveBayes(), CategoricalNB()], ids=repr)
def test_categories_and_values_that_come_late(model):
    X = pd.DataFrame(
        {
            "town": [None, None, "b", "c", "a", "b", "z", "a"],
            "code": pd.Series([3, 0, 7, 3, -1, 3, 0.5, 3], dtype=object),
            "size": [1.0, 2, None, None, 3, 5, 8, 1],
        }
    )
    chunks = np.arange(8).reshape(4, 2)
    for order in (chunks, chunks[::-1], chunks[[1, 0, 3, 2]]):
        assert_chunks_equal_one_fit(model, X, np.array(list("xxyxyyzz")), order)


@pytest.mark.parametrize("model", [*MODELS, AODE(), TAN()], ids=repr)
def test_weights_are_repeats(model):
    rng = np.random.default_rng(0)
    X, y = with_gaps(rng.poisson(4, (90, 4)), rng), labels(90, 3, rng)
    repeats = rng.integers(4, size=90)
    expected = clone(model).fit(X.repeat(repeats, axis=0), y.repeat(repeats)).predict_proba(X)
    assert_close(clone(model).fit(X, y, repeats).predict_proba(X), expected)


@pytest.mark.parametrize("model", MODELS[:8], ids=repr)
def test_many_rows_on_threads_equal_small_chunks(model):
    rng = np.random.default_rng(0)
    X, y = np.asfortranarray(rng.poisson(4, (30_000, 20)) * 1.0), labels(30_000, 3, rng)
    assert_chunks_equal_one_fit(model, X, y, np.split(np.arange(len(y)), 5))


def test_models_that_cannot_merge():
    X, y = pd.DataFrame({"a": [1, 2], "b": [3, 4]}), [0, 1]
    model = NaiveBayes().fit(X, y)
    for other, message in [
        (NaiveBayes(alpha=2).fit(X, y), "differ in `alpha`"),
        (NaiveBayes().fit(X[["b", "a"]], y), "different columns"),
        (NaiveBayes().fit(X.astype({"b": str}), y), "'b' is numbers in one"),
        (NaiveBayes().fit(X, ["x", "y"]), "one sortable type"),
        (NaiveBayes(), "not fitted"),
        (GaussianNB().fit(X, y), "cannot merge with GaussianNB"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            model.merge(other)
