"""Tables as people bring them, and what holds for all the models that take them."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone

from bayes_twins import Counter, assert_close, labels, normal_joint, with_gaps
from fastclf import (
    AODE,
    SPODE,
    TAN,
    BayesNetClassifier,
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianBayes,
    GaussianNB,
    MultinomialNB,
    NaiveBayes,
)

MIXED = [NaiveBayes(), SPODE(), AODE(), TAN(), BayesNetClassifier({0: 1, 2: [0, 1]})]
DAY = datetime.datetime(2020, 1, 1)


def cells(count, seed=0):
    """Columns as lists, with None for a gap; and labels."""
    rng = np.random.default_rng(seed)
    y = labels(count, 3, rng)
    columns = {
        "colour": np.array(["red", "绿", "", "nan"])[y + rng.integers(2, size=count)].tolist(),
        "size": rng.normal(y).tolist(),
        "ripe": (rng.normal(y) > 1).tolist(),
        "seeds": rng.poisson(3 + y).tolist(),
        "picked": [DAY + datetime.timedelta(int(days)) for days in rng.poisson(9 + y)],
    }
    return {k: [None if rng.random() < 0.1 else x for x in v] for k, v in columns.items()}, y


def chunked(columns):
    halves = [{k: v[part] for k, v in columns.items()} for part in (slice(9), slice(9, None))]
    tables = [pa.table(half) for half in halves]
    return pa.concat_tables(t.set_column(0, "colour", t[0].dictionary_encode()) for t in tables)


FORMS = {
    "pandas": pd.DataFrame,
    "objects": lambda c: pd.DataFrame(c, dtype=object),
    "nullable": lambda c: pd.DataFrame(c).convert_dtypes(),
    "arrow-backed": lambda c: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype),
    "category": lambda c: pd.DataFrame(c).astype({"colour": "category", "ripe": "category"}),
    "polars": pl.DataFrame,
    "polars categorical": lambda c: pl.DataFrame(c).cast({"colour": pl.Categorical}),
    "arrow": pa.table,
    "arrow dictionaries": chunked,
}


def listed(columns):
    return [list(row) for row in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", [NaiveBayes(), CategoricalNB(), TAN()], ids=repr)
@pytest.mark.parametrize("count", [30, 200])
def test_every_library_gives_the_same_answer(form, model, count):
    (X, y), (Q, _) = cells(count), cells(count, 1)
    expected = clone(model).fit(listed(X), y).predict_joint_log_proba(listed(Q))
    model = clone(model).fit(FORMS[form](X), y)
    assert model.feature_names_in_.tolist() == list(X)
    for query in (FORMS[form], pl.DataFrame):
        assert_close(model.predict_joint_log_proba(query(Q)), expected)


def test_naive_bayes_against_counting():
    rng = np.random.default_rng(0)
    codes, numbers = (
        with_gaps(x, rng) for x in (rng.integers(4, size=(70, 3)), rng.random((70, 2)))
    )
    y, weights = labels(70, 3, rng), rng.uniform(0.1, 2, 70)
    X, counter = np.hstack([codes, numbers]), Counter(codes, y, weights, 0.5)
    model = NaiveBayes(alpha=0.5, categorical=[0, 1, 2]).fit(X, y, weights)
    expected = np.log([counter.joint(row, {}) for row in codes]) - model.class_log_prior_
    assert_close(
        model.predict_joint_log_proba(X), expected + normal_joint(numbers, y, numbers, weights)
    )


@pytest.mark.parametrize("model", MIXED, ids=repr)
def test_kinds_of_columns(model):
    X, y = cells(60)
    X = pd.DataFrame(X)
    assert clone(model).fit(X, y).is_categorical_.tolist() == [1, 0, 1, 0, 0]
    model = clone(model).set_params(categorical=["seeds"], numeric=["ripe"])
    assert model.fit(X, y).is_categorical_.tolist() == [1, 0, 0, 1, 0]
    for parameters, message in [
        ({"categorical": ["sedes"]}, "unknown column 'sedes'"),
        ({"numeric": ["colour"]}, "'colour' must hold numbers"),
        ({"numeric": ["seeds"]}, "'seeds'.* in both"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(model).set_params(**parameters).fit(X, y)


def test_an_iterator_of_columns_is_refused_not_ignored():
    for model in (NaiveBayes(categorical=iter([0])), BayesNetClassifier({0: iter([1])})):
        with pytest.raises(ValueError, match="list of"):
            model.fit([[0, 1], [1, 0]], [0, 1])


@pytest.mark.parametrize("number", [float, np.float32, Decimal])
def test_a_dirty_cell_does_not_turn_numbers_into_categories(number):
    X = pd.DataFrame({"price": [number(1.5), number(2.5), "n/a", number(4)]})
    with pytest.raises(ValueError, match="'price' mixes fractions with 'n/a'"):
        NaiveBayes().fit(X, [0, 0, 1, 1])


@pytest.mark.parametrize("dtype", ["U", "S", "T"])
def test_arrays_of_text(dtype):
    X = np.random.default_rng(0).integers(700, size=(2000, 2))
    y, text = X[:, 0] % 2, X.astype("U3").astype(dtype)
    expected = NaiveBayes(categorical="all").fit(X, y).predict_proba(X)
    assert_close(NaiveBayes().fit(text, y).predict_proba(text), expected)


@pytest.mark.parametrize("model", [*MIXED, GaussianNB(), GaussianBayes()], ids=repr)
@pytest.mark.parametrize("unit", [1e-9, 0.1, 1e9])
def test_units_change_nothing(model, unit):
    rng = np.random.default_rng(0)
    y = labels(150, 3, rng)
    X = np.c_[rng.normal(y), 2 * rng.poisson(1 + y), rng.poisson(40 + y), rng.normal(size=150)]
    Q = X + 1  # midway between the values of the second column
    expected = clone(model).fit(X, y).predict_proba(Q)
    X, Q = (rows * [1, unit, unit, unit] + 32 * unit * np.array([0, 1, 1, 1]) for rows in (X, Q))
    assert_close(clone(model).fit(X, y).predict_proba(Q), expected, atol=1e-8)


@pytest.mark.parametrize("model", [*MIXED[:4], GaussianNB(), GaussianBayes()], ids=repr)
@pytest.mark.parametrize("constant", [0.1, np.nan])
def test_a_constant_column_is_harmless(model, constant):
    rng = np.random.default_rng(0)
    y = labels(90, 3, rng)
    X = rng.normal(y[:, None], size=(90, 3))
    expected = clone(model).fit(X, y).predict_proba(X)
    model = clone(model).fit(np.insert(X, 0, constant, axis=1), y)
    assert_close(model.predict_proba(np.insert(X, 0, 77, axis=1)), expected)


@pytest.mark.parametrize(
    "model", [*MIXED, GaussianNB(), GaussianBayes(), GaussianBayes("shared")], ids=repr
)
def test_nothing_known_gives_the_prior(model):
    X, y = np.arange(12.0).reshape(4, 3) % 5, [0, 1, 1, 1]
    assert_close(clone(model).fit(X, y).predict_proba([[np.nan] * 3]), [[0.25, 0.75]])
    assert_close(clone(model).fit(0 * X, y).predict_proba(X[:1]), [[0.25, 0.75]])


@pytest.mark.parametrize("model", [*MIXED, CategoricalNB()], ids=repr)
def test_shares_add_up_to_the_log_odds(model):
    X, y = cells(120)
    X = pd.DataFrame(X)
    model = clone(model).fit(X, y)
    logs = model.predict_log_proba(X)
    for i in range(12):
        told = model.explain(X.iloc[i])
        assert [told.label, told.against] == np.argsort(-logs[i])[:2].tolist()
        assert_close(told.log_odds, logs[i, told.label] - logs[i, told.against])
        assert_close(told.prior + sum(told.shares.values()), told.log_odds)
        assert all(told.shares[name] == 0 for name in X if pd.isna(X[name][i]))
        for row in (X[i : i + 1], X.iloc[i].dropna().to_dict(), X.iloc[i].tolist()):
            assert_close([*model.explain(row).shares.values()], [*told.shares.values()])


@pytest.mark.parametrize("kind", [GaussianNB, MultinomialNB, ComplementNB, BernoulliNB])
def test_explaining_numbers(kind):
    rng = np.random.default_rng(0)
    X, y = with_gaps(rng.poisson(1, (50, 6)), rng), labels(50, 3, rng)
    model = kind().fit(X, y)
    for row, logs in zip(X[:9], model.predict_log_proba(X), strict=False):
        told = model.explain(row, label=2, against=0)
        assert_close(told.prior + sum(told.shares.values()), logs[2] - logs[0])


def test_an_explanation_by_hand():
    X = pd.DataFrame({"colour": ["red", "red", "blue", "blue"], "size": [0, 2, 2, 4]})
    model = NaiveBayes().fit(X, ["a", "a", "b", "b"])
    told = model.explain({"colour": "red", "size": 1})
    assert told.shares == pytest.approx({"colour": np.log(3), "size": 2})
    lines = ["+3.099  a against b", "+2.000  size", "+1.099  colour", "+0.000  (prior)"]
    assert [line.strip() for line in str(told).splitlines()] == lines
    for arguments, message in [
        (({"color": "red"},), "unknown columns"),
        ((X,), "one row"),
        ((["red"],), "1 features"),
        ((["red", 1], "c"), "Unknown label 'c'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.explain(*arguments)
