"""Published answers, and small inputs that other libraries get wrong."""

import csv

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB as TheirGaussianNB

from bayes_twins import assert_close
from fastclf import AODE, TAN, CategoricalNB, GaussianNB, MinimumRiskClassifier, NaiveBayes


def joint(model, Q):
    return np.exp(model.predict_joint_log_proba(Q))[0]


def test_bayes_rule():
    model = CategoricalNB(alpha=0, class_prior=[0.6, 0.4])
    model.fit([[1], [0], [1], [0]], [0, 0, 1, 1], [8, 2, 4, 6])
    assert_close(model.predict_proba([[1]]), [[0.75, 0.25]])


def test_ten_melons():
    good = np.arange(6)[:, None] < [4, 4, 2]
    bad = np.arange(4)[:, None] < [1, 1, 1]
    model = NaiveBayes(alpha=0).fit(np.vstack([good, bad]), [0] * 6 + [1] * 4)
    assert_close(joint(model, [[True] * 3]), [4 / 45, 1 / 160])


@pytest.mark.parametrize("kind", [NaiveBayes, CategoricalNB])
def test_marry(kind, data_file):
    table = pd.read_csv(data_file("marry.csv"))
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    model = kind(alpha=0).fit(X, y)
    query = pd.DataFrame([["不帅", "不好", "矮", "不上进"]], columns=X.columns)
    assert model.classes_.tolist() == ["不嫁", "嫁"]
    assert_close(joint(model, query), [1 / 48, 1 / 864])
    assert_close(model.predict_proba(query)[0, 1], 1 / 19)


def test_watermelons(data_file):
    table = pd.read_csv(data_file("watermelon_3.csv"))
    X, y = table.iloc[:, 1:-1], table.iloc[:, -1]
    for ddof, expected in enumerate([[4.36588e-5, 0.0445523], [6.85842e-5, 0.0523787]]):
        model = NaiveBayes(alpha=0, ddof=ddof).fit(X, y)
        np.testing.assert_allclose(joint(model, X[:1]), expected, rtol=2e-6)
    model = NaiveBayes(smooth_prior=True).fit(X, y)
    assert_close(np.exp(model.class_log_prior_), [10 / 19, 9 / 19])
    green = model.categories_[0].tolist().index("青绿")
    assert_close(np.exp(model.feature_log_prob_[0][1, green]), 4 / 11)


@pytest.mark.parametrize(
    ("name", "wekas"), [("kr-vs-kp", (941, 982, 992)), ("vote", (133, 136, 137))]
)
def test_wekas_results(name, wekas, data_file):
    lines = data_file(f"{name}.arff").read_text().lower().partition("\n@data")[2].splitlines()
    rows = csv.reader((line for line in lines if line and line[0] != "%"), quotechar="'")
    cells = np.array([[None if cell == "?" else cell for cell in row] for row in rows], object)
    X, y, test = cells[:, :-1], cells[:, -1], np.arange(len(cells)) % 3 == 0
    # Weka fills a gap with the commonest value for TAN, which moves a few rows of vote.
    models = NaiveBayes(smooth_prior=True), NaiveBayes(), AODE(), TAN()
    right = [(m.fit(X[~test], y[~test]).predict(X[test]) == y[test]).sum() for m in models]
    assert right[0] == right[1] == wekas[0]
    assert np.abs(np.subtract(right[2:], wekas[1:])).max() <= 4


def test_cifar_as_scikit_learn(cifar):
    X, y, Q, _ = cifar
    ours, theirs = (kind().fit(X[:2000], y[:2000]) for kind in (GaussianNB, TheirGaussianNB))
    np.testing.assert_array_equal(ours.predict(Q[:300]), theirs.predict(Q[:300]))


def test_an_unseen_value_is_no_evidence():
    model = CategoricalNB().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1])
    for unseen in (2, 255, 256, 2**32, -1, 0.5, np.nan, None, "new"):
        assert_close(model.predict_proba([[0, unseen]]), [[0.75, 0.25]])


def test_colour_and_size():
    model = NaiveBayes().fit([["red", 0], ["red", 2], ["blue", 2], ["blue", 4]], [0, 0, 1, 1])
    assert_close(model.predict_proba([["red", 2]]), [[0.75, 0.25]])


def test_a_missing_number():
    model = GaussianNB().fit([[0, 5], [2, 6], [2, 7], [4, 9]], [0, 0, 1, 1])
    assert_close(model.predict_proba([[1, np.nan]]), [[0.8808, 0.1192]], atol=5e-5)


def test_fractions_are_not_merged():
    model = CategoricalNB().fit([[0.25], [0.75]], [0, 1])
    assert model.categories_[0].tolist() == [0.25, 0.75]
    assert model.predict([[0.25], [0.75]]).tolist() == [0, 1]


def test_three_class_costs():
    X, y = np.zeros((10, 1)), [0] * 5 + [1] * 3 + [2] * 2
    model = MinimumRiskClassifier(DummyClassifier(), {2: {0: 10, 1: 10}}).fit(X, y)
    assert_close(model.predict_risk(X[:1]), [[2.3, 2.5, 0.8]])
    assert model.predict(X[:1]).tolist() == [2]
