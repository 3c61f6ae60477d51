import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from bayes_twins import assert_close
from families import blobs
from fastclf import GaussianNB, MinimumRiskClassifier, MultinomialNB

X, CODES = blobs()
Y = np.array(["a", "b", "c"])[CODES]
MATRIX = np.array([[0, 2, 3], [4, -1, 6], [70, 8, 0]])
LONG = {"true": ["c", "a", "b"], "b": [8, 2, -1], "c": [0, 3, 6], "a": [70, 0, 4]}


@pytest.mark.parametrize(
    "costs",
    [
        {"c": {"b": 8, "a": 70}, "a": {"b": 2, "c": 3}, "b": {"a": 4, "b": -1, "c": 6}},
        pd.DataFrame(LONG).set_index("true"),
        pl.DataFrame(LONG),
        pa.table(LONG),
    ],
    ids=["dicts", "pandas", "polars", "arrow"],
)
def test_costs_are_matched_by_label(costs):
    model = MinimumRiskClassifier(GaussianNB(), costs).fit(X, Y)
    risks = GaussianNB().fit(X, Y).predict_proba(X) @ MATRIX
    assert_close(model.predict_risk(X), risks)
    np.testing.assert_array_equal(model.predict(X), model.classes_[risks.argmin(axis=1)])


def test_without_costs_it_is_the_most_probable_class():
    inner = GaussianNB().fit(X[:50], Y[:50])
    model = MinimumRiskClassifier(FrozenEstimator(inner), {}).fit(X, Y)
    np.testing.assert_array_equal(model.predict(X), inner.predict(X))


def test_a_text_pipeline():
    texts, y = ["win cash", "win now", "see you", "you win"], ["spam", "spam", "ham", "ham"]
    inner = make_pipeline(CountVectorizer(), MultinomialNB())
    assert MinimumRiskClassifier(inner, {}).fit(texts, y).predict(["cash"]) == ["spam"]
    careful = MinimumRiskClassifier(inner, {"ham": {"spam": 9}})
    assert careful.fit(texts, y).predict(["cash"]) == ["ham"]


@pytest.mark.parametrize(
    ("estimator", "costs", "message"),
    [
        (GaussianNB(), {"d": {"a": 1}}, "unknown label 'd'"),
        (GaussianNB(), {"a": {"B": 1}}, "unknown label 'B'"),
        (GaussianNB(), pd.DataFrame(MATRIX), "unknown label 0"),
        (GaussianNB(), pd.DataFrame(MATRIX, [*"aab"], [*"abc"]), "'a' twice"),
        (GaussianNB(), {"a": {"b": np.nan}}, r"costs\['a'\]\['b'\] must be a finite"),
        (GaussianNB(), pl.DataFrame(MATRIX, [*"abc"]), "must hold the true labels"),
        (GaussianNB(), MATRIX, "transposed unnoticed"),
        (LinearSVC(), {}, "predict_proba"),
    ],
)
def test_refusals(estimator, costs, message):
    with pytest.raises(ValueError, match=message):
        MinimumRiskClassifier(estimator, costs).fit(X, Y)
