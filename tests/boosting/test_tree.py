import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from sklearn import tree
from sklearn.datasets import load_iris

from boosting import twins
from families import blobs
from fastclf.tree import DecisionTreeClassifier, export_text, plot_tree


@given(st.integers(0, 2**32 - 1), st.sampled_from([3, 70]), st.sampled_from(["best", "random"]))
def test_rows_follow_the_path_that_the_arrays_describe(seed, width, splitter):
    rng = np.random.default_rng(seed)
    table = twins.awkward_table(rng, 200, width)
    X, Q, y = table[:60], table[60:], rng.integers(3, size=60)
    model = DecisionTreeClassifier(splitter=splitter, random_state=0).fit(X, y)
    paths = [twins.path_of(model.tree_, row) for row in Q]
    leaves = [path[-1] for path in paths]
    for form in (np.asarray, np.asfortranarray, sp.csr_array):
        assert model.apply(form(Q)).tolist() == leaves
    assert model.decision_path(Q).tolil().rows.tolist() == paths
    np.testing.assert_array_equal(model.predict_proba(Q), model.tree_.value[leaves, 0])
    np.testing.assert_array_equal(model.predict_proba(Q), model.tree_.predict(Q))
    np.testing.assert_array_equal(model.decision_path(X).sum(0).flat, model.tree_.n_node_samples)


@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 4},
        {"criterion": "entropy", "max_depth": 4},
        {"min_samples_split": 0.1},
        {"min_weight_fraction_leaf": 0.03},
        {"max_leaf_nodes": 12},
        {"min_impurity_decrease": 0.004},
        {"criterion": "entropy", "min_impurity_decrease": 0.01},
        {"ccp_alpha": 0.004},
        {"class_weight": "balanced", "max_depth": 3},
    ],
    ids=str,
)
def test_limits_give_scikit_learns_tree(options):
    X, y = blobs(1000)
    # With inexact sums of weights, scikit-learn may take a pure node for a mixed one.
    X, weights = X.astype(np.float32), np.random.default_rng(0).integers(200, 1024, 1000) / 1024
    ours, theirs = (
        kind(min_samples_leaf=20, random_state=0, **options).fit(X, y, weights)
        for kind in (DecisionTreeClassifier, tree.DecisionTreeClassifier)
    )
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    assert export_text(ours, show_weights=True) == export_text(theirs, show_weights=True)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("label", [0, 1])
def test_nan_goes_to_the_better_side(form, label):
    X, y = [[1], [2], [3], [4], [np.nan]], [0, 0, 1, 1, label]
    model = DecisionTreeClassifier(max_depth=1).fit(form(np.array(X)), y)
    assert model.predict(X).tolist() == y


@pytest.mark.parametrize("options", [{}, {"max_features": 1}, {"splitter": "random"}], ids=str)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_infinity_is_refused_wherever_it_lies(options, form):
    X, y = blobs(500, 70)
    X[333, 69] = -np.inf
    with pytest.raises(ValueError, match="infinity"):
        DecisionTreeClassifier(**options).fit(form(X), y)


def test_rules():
    iris = load_iris(as_frame=True)
    X, y = iris.data.iloc[:, 3:].set_axis(["width"], axis=1), iris.target_names[iris.target]
    model = DecisionTreeClassifier(max_depth=2).fit(X, y)
    assert model.rules(digits=3).splitlines() == [
        "IF width <= 0.8 THEN setosa (100% of 50)",
        "IF 0.8 < width <= 1.75 THEN versicolor (91% of 54)",
        "IF width > 1.75 THEN virginica (98% of 46)",
    ]
    with pytest.raises(ValueError, match="1 names"):
        model.rules(["a", "b"])
    assert model.fit([[1], [1]], [7, 7]).rules() == "IF TRUE THEN 7 (100% of 2)"


@given(st.integers(0, 2**32 - 1))
def test_each_row_meets_the_rule_of_its_leaf_alone(seed):
    rng = np.random.default_rng(seed)
    X = twins.awkward_table(rng, 30, 3)
    model = DecisionTreeClassifier(max_depth=4).fit(X, rng.integers(2, size=30))
    leaves = np.flatnonzero(model.tree_.children_left == -1)
    text = model.rules([f"row[{i}]" for i in range(3)], missing=True)
    python = {"AND": "and", "OR": "or", "TRUE": "True", "is missing": "not in known"}
    for word, code in (python | {"is not missing": "in known"}).items():
        text = text.replace(word, code)
    premises = [line[3:].partition(" THEN")[0] for line in text.splitlines()]
    for row, leaf in zip(X, model.apply(X), strict=True):
        met = [eval(premise, {"row": row, "known": row[row == row]}) for premise in premises]
        assert leaves[met].tolist() == [leaf]


def test_a_large_frame_is_read_by_the_columns_in_use():
    X = np.random.default_rng(0).integers(9, size=(43_000, 100), dtype=np.int16)
    y = (X[:, 5] > 3) ^ (X[:, 90] > 6)
    model = DecisionTreeClassifier().fit(pd.DataFrame(X), y)
    np.testing.assert_array_equal(model.predict(pd.DataFrame(X)), y)


@pytest.mark.parametrize(
    ("row", "value"), [(0, 0), (0, 10**6), (0, -5), (1, -1), (1, 1), (2, 6), (2, -1), (2, 2**32)]
)
def test_altered_links_are_refused_at_load(row, value):
    model = DecisionTreeClassifier(max_depth=3).fit(*blobs())
    model._links[row, 0] = value
    with pytest.raises(ValueError, match="Node"):
        pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("name", ["_links", "_measures", "_values", "classes_"])
def test_shortened_arrays_are_refused_at_load(name):
    model = DecisionTreeClassifier(max_depth=3).fit(*blobs())
    setattr(model, name, getattr(model, name)[:-1])
    with pytest.raises(ValueError, match="do not match"):
        pickle.loads(pickle.dumps(model))


def test_a_reversed_view_gives_the_tree_of_its_copy():
    X, y = blobs()
    view = X[::-1, ::-1]
    first, second = (DecisionTreeClassifier().fit(each, y[::-1]) for each in (view, view.copy()))
    assert first.rules() == second.rules()


@pytest.mark.filterwarnings("error:Glyph")
def test_the_plot_finds_a_font_for_its_names():
    model, ax = DecisionTreeClassifier().fit([[0], [1]], [0, 1]), pyplot.subplots()[1]
    root, *_ = plot_tree(model, feature_names=["Ⓐ"], ax=ax)  # the default font lacks it
    ax.figure.draw_without_rendering()
    pyplot.close(ax.figure)
    assert root.get_text().startswith("Ⓐ <= 0.5")


def test_class_weight_finds_labels_that_spell_numbers():
    model = DecisionTreeClassifier(class_weight={"01": 3}).fit([[0], [0]], ["01", "1"])
    assert model.predict_proba([[0]]).tolist() == [[0.75, 0.25]]


def test_sparse_columns_that_share_a_bit_of_the_sketch():
    rng = np.random.default_rng(0)
    X = np.zeros((400, 3100))
    X[:, 5::512] = rng.normal(size=(400, 7))
    X *= rng.random(X.shape) < 0.5
    model = DecisionTreeClassifier().fit(X, rng.integers(3, size=400))
    np.testing.assert_array_equal(model.apply(sp.csr_array(X)), model.apply(X))
