"""The split search against trying every cut."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from boosting import twins
from fastclf._core import workers
from fastclf._core.rows import as_rows
from fastclf._engines.splits.growth import Limits, TreeGrower
from fastclf.ensemble import AdaBoostClassifier
from fastclf.tree import DecisionTreeClassifier

SEEDS = st.integers(0, 2**32 - 1)
CRITERIA = st.sampled_from(["gini", "entropy", "error"])


def labels_for(rng, X, n_classes):
    """Labels that follow one column, more or less."""
    order = np.nan_to_num(X[:, rng.integers(X.shape[1])]).argsort().argsort()
    noise = rng.random(len(X)) < rng.choice([0, 0.3, 1])
    return np.where(noise, rng.integers(n_classes, size=len(X)), order * n_classes // len(X))


@settings(max_examples=150)
@given(SEEDS, CRITERIA, st.sampled_from([1, 1, 2, 5]), st.sampled_from([0, 0, 0.125]))
def test_small_trees_match_brute_force(seed, criterion, least_rows, least_share):
    rng = np.random.default_rng(seed)
    X = twins.awkward_table(rng, rng.integers(2, 40), rng.integers(1, 12))
    y = labels_for(rng, X, rng.choice([2, 3, 7]))
    weights = rng.integers(rng.integers(2), 4, len(X)) * 1.0
    weights[0] = 1
    present = weights > 0
    limits = criterion, least_rows, least_share * weights.sum()
    expected = twins.grow(X[present], twins.one_hot(y, weights)[present], 12, *limits)
    model = DecisionTreeClassifier(
        criterion=criterion,
        max_depth=12,
        min_samples_leaf=least_rows,
        min_weight_fraction_leaf=least_share,
    )
    for form in (np.asarray, np.asfortranarray, sp.csr_array):
        assert twins.nodes_of(model.fit(form(X), y, weights)) == expected


@given(SEEDS, CRITERIA)
def test_stumps_on_long_columns_match_brute_force(seed, criterion):
    """Long enough for full histograms, for skipping, and for the coarse pass."""
    rng = np.random.default_rng(seed)
    X = twins.awkward_table(rng, rng.choice([170, 300, 700]), rng.integers(1, 6))
    y = labels_for(rng, X, rng.choice([2, 3, 12]))
    weights = rng.lognormal(0, rng.choice([0, 0.5, 2]), len(X))
    expected = twins.grow(X, twins.one_hot(y, weights), 1, criterion)
    model = DecisionTreeClassifier(criterion=criterion, max_depth=1)
    for form in (np.asarray, sp.csc_array):
        assert twins.nodes_of(model.fit(form(X), y, weights)) == expected


@settings(max_examples=25)
@given(SEEDS, st.sampled_from(["gini", "entropy"]))
def test_several_outputs_match_brute_force(seed, criterion):
    rng = np.random.default_rng(seed)
    X = twins.awkward_table(rng, rng.integers(2, 100), 4)
    y = np.column_stack([labels_for(rng, X, count) for count in (2, 4, 3)])
    amounts = twins.one_hot(y, np.ones(len(X)))
    model = DecisionTreeClassifier(criterion=criterion, max_depth=3).fit(X, y)
    assert twins.nodes_of(model) == twins.grow(X, amounts, 3, criterion)
    assert model.tree_.impurity[0] == pytest.approx(twins.cost(amounts, criterion) / len(X))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "error"])
@pytest.mark.parametrize(("depth", "least_share", "spread"), [(1, 0, 0), (2, 0.2, 1), (1, 0, 30)])
def test_kept_histograms_change_no_tree(criterion, depth, least_share, spread):
    rng = np.random.default_rng(0)
    X = rng.integers(0, rng.choice([2, 9, 256], 60), (3000, 60), np.uint8)
    labels, weights = rng.integers(5, size=3000, dtype=np.int32), rng.lognormal(0, spread, 3000)
    X = np.hstack([X, X])  # twin columns, which differ by less than the memo can show
    X[:20], weights[:20] = rng.permuted(X[:20], axis=0), weights.max() * 1e-9
    limits = Limits(criterion, depth, min_weight_fraction_leaf=least_share)
    arguments = as_rows(X), limits, workers.Workers(), 5
    grower = TreeGrower(*arguments)
    for turn in range(60):
        changed = (labels == rng.integers(5)) & (rng.random(3000) < 0.5)
        weights[changed] = rng.permutation(weights[changed])
        if turn % 7 == 0:
            labels[changed] = rng.permutation(labels)[changed]
        present = [True, True, True, labels != 2, labels == 1, np.arange(3000) < 90][turn % 6]
        expected = TreeGrower(*arguments, reusable=False).grow(labels, weights * present)
        np.testing.assert_equal(grower.grow(labels, weights * present), expected)


@settings(max_examples=25)
@given(SEEDS, CRITERIA)
def test_one_grower_serves_changing_labels_and_rows(seed, criterion):
    rng = np.random.default_rng(seed)
    X = twins.awkward_table(rng, 50, 6)
    grower = TreeGrower(as_rows(X, allow_nan=True), Limits(criterion, 2), workers.Workers(), 3, 3)
    labels = np.tile(np.arange(3, dtype=np.int32), (50, 1))
    for share in (1, 0.5, 1):
        present = rng.random(50) < share
        amounts = rng.integers(1, 9, (50, 3)) * 1.0 * present[:, None]
        tree = grower.grow(labels, amounts)
        found = zip(tree.links[2], tree.measures[0], *tree.links[3:], strict=True)
        assert list(found) == twins.grow(X[present], amounts[present, None], 2, criterion)


@given(SEEDS, CRITERIA, st.sampled_from([1, 1, 4]))
def test_tables_of_flags_and_bytes_match_brute_force(seed, criterion, least_rows):
    rng = np.random.default_rng(seed)
    shape = rng.choice([5, 60, 200]), rng.choice([9, 64, 70, 140])
    highest = rng.choice([1, 3], shape[1], p=[[1, 0], [0.8, 0.2]][rng.integers(2)])
    X = rng.integers(1, highest + 1, shape) * (rng.random(shape) < rng.random(shape[1]) * 1.2 - 0.1)
    X[rng.integers(len(X)), 0] = rng.choice([1, 2, 300])  # which a sample of rows may miss
    y, weights = labels_for(rng, X, rng.choice([2, 5])), rng.integers(1, 4, len(X)) * 1.0
    expected = twins.grow(X, twins.one_hot(y, weights), 2, criterion, least_rows)
    model = DecisionTreeClassifier(criterion=criterion, max_depth=2, min_samples_leaf=least_rows)
    assert twins.nodes_of(model.fit(X * 1.0, y, weights)) == expected


@pytest.mark.parametrize("criterion", ["gini", "entropy", "error"])
def test_every_form_of_the_same_numbers_gives_one_model(criterion):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 128, (900, 75)) * (rng.random((900, 75)) < np.linspace(0, 1, 75))
    y = (X[:, 3] > 0) + (X[:, 60] + X[:, 70] > 100) + rng.integers(2, size=900)
    types = np.uint8, np.int8, np.int32, np.uint64, np.float16, np.float32, ">f8"
    forms = [X.astype(dtype) for dtype in types]
    forms += [np.asfortranarray(X, np.uint8), np.repeat(X * 1.0, 2, axis=1)[:, ::2], X.tolist()]
    forms += [X[::-1].astype(np.uint8)[::-1], pd.DataFrame(X), sp.coo_array(X.astype(np.uint8))]
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=3, criterion=criterion))
    expected = model.set_params(n_estimators=8).fit(X, y).rules(), model.predict_proba(X).tolist()
    for form in forms:
        assert (model.fit(form, y).rules(), model.predict_proba(form).tolist()) == expected


@pytest.mark.parametrize(
    "options", [{}, {"max_features": 5}, {"splitter": "random"}, {"max_leaf_nodes": 40}]
)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_threads_do_not_change_the_tree(options, form, monkeypatch):
    rng = np.random.default_rng(1)
    X = twins.awkward_table(rng, 6000, 40)
    y, weights = rng.integers(4, size=6000), rng.random(6000)
    model = DecisionTreeClassifier(random_state=0, n_jobs=1, max_depth=14, **options)
    expected = twins.nodes_of(model.fit(X, y, weights))
    monkeypatch.setattr(workers, "allowed_threads", lambda: 5)
    monkeypatch.setattr(workers, "INLINE_SECONDS", 1e-5)
    assert twins.nodes_of(model.set_params(n_jobs=None).fit(form(X), y, weights)) == expected


@pytest.mark.parametrize(
    "values",
    [
        [1.0, np.nextafter(1, 2)],
        [np.nextafter(1, 2), np.nextafter(np.nextafter(1, 2), 2)],
        [0, 5e-324],
        [-5e-324, 0],
        [-1.79e308, 1.79e308],
        [1.7e308, 1.79e308],
        np.float32([1, np.nextafter(np.float32(1), 2)]),
        [2**53 - 1, 2**53],
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_any_two_values_can_be_told_apart(values, form):
    X = form(np.reshape(values, (2, 1)))
    assert DecisionTreeClassifier().fit(X, [0, 1]).predict(X).tolist() == [0, 1]


def test_the_two_zeros_are_one_value():
    X = np.array([[0.0], [-0.0], [1], [1]])
    assert DecisionTreeClassifier().fit(X, [0, 1, 1, 1]).get_n_leaves() == 2


@pytest.mark.parametrize("count", [255, 256, 257, 5000])
def test_no_value_is_lost_to_binning(count):
    X = np.random.default_rng(0).permutation(count)[:, None] * 1e-9 + 1
    y = X[:, 0].argsort().argsort() % 2
    assert DecisionTreeClassifier().fit(X, y).get_n_leaves() == count


def test_light_rows_count_once_they_have_a_node_of_their_own():
    X, y = np.arange(6.0)[:, None], [0, 1, 2, 3, 3, 2]
    model = DecisionTreeClassifier().fit(X, y, [1e300, 1e300, 1e-40, 1e-40, 1e-40, 1e-300])
    assert model.predict(X).tolist() == y
