import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.neighbors
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import DistanceMetric

import twins
from fastclf import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors


def column(values):
    return np.array(values, float)[:, None]


@pytest.mark.parametrize("padding", [0, 15, 200])
def test_a_large_offset(padding):
    X, query = (np.pad(1.7e9 + column(v), ((0, 0), (0, padding))) for v in ([0, 3, 6, 9], [7]))
    np.testing.assert_array_equal(NearestNeighbors().fit(X).kneighbors(query, 1), [[[1]], [[2]]])


def test_a_training_row_is_at_distance_0_from_itself():
    X = np.random.default_rng(0).random((200, 50))
    distances, rows = NearestNeighbors().fit(X).kneighbors(X, 1)
    assert not distances.any()
    np.testing.assert_array_equal(rows[:, 0], np.arange(200))


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
def test_equal_distances_go_to_the_lower_row(algorithm):
    X = column([*range(1, 41), *range(-1, -41, -1)])
    assert NearestNeighbors(algorithm=algorithm).fit(X).kneighbors([[0]], 1)[1] == 0


def test_a_weight_multiplies_a_vote():
    model = KNeighborsClassifier(3).fit(column([0, 1, 2]), [0, 0, 1], sample_weight=[1, 1, 5])
    assert model.predict([[1]]) == 1
    np.testing.assert_allclose(model.predict_proba([[1]]), [[2 / 7, 5 / 7]])


@given(twins.seeds, st.integers(1, 9), st.sampled_from(["uniform", "distance"]), st.booleans())
def test_votes_and_means(seed, k, rule, weighted):
    rng = np.random.default_rng(seed)
    X, Q = np.split(rng.integers(6, size=(70, 2)), [50])
    y, own = np.arange(50) % 4, rng.integers(1, 4, 50) if weighted else None
    distances, rows = twins.nearest(twins.distances(Q, X), k)
    weights = np.ones(rows.shape)
    if rule == "distance":
        with np.errstate(divide="ignore"):
            weights = np.where(distances[:, :1] == 0, distances == 0, 1 / distances)
    weights *= own[rows] if weighted else 1
    tallies = np.array([np.bincount(y[r], w, 4) for r, w in zip(rows, weights, strict=True)])
    shares = tallies / tallies.sum(axis=1, keepdims=True)
    model = KNeighborsClassifier(k, weights=rule).fit(X, y, own)
    np.testing.assert_allclose(model.predict_proba(Q), shares)
    np.testing.assert_array_equal(model.predict(Q), shares.argmax(axis=1))
    means = KNeighborsRegressor(k, weights=rule).fit(X, y, own).predict(Q)
    np.testing.assert_allclose(means, shares @ np.arange(4))


@pytest.mark.parametrize("width", [2, 30])
@pytest.mark.parametrize("n_queries", [1, 90])
def test_weight_0_removes_a_row_and_a_class(width, n_queries):
    rng = np.random.default_rng(0)
    X, y, Q = rng.random((400, width)), rng.integers(4, size=400), rng.random((n_queries, width))
    weights = rng.integers(3, size=400) * (y != 1)
    kept = weights > 0
    model = KNeighborsClassifier().fit(X, y, weights)
    without = KNeighborsClassifier().fit(X[kept], y[kept], weights[kept])
    np.testing.assert_array_equal(model.classes_, [0, 2, 3])
    np.testing.assert_array_equal(model.predict_proba(Q), without.predict_proba(Q))
    np.testing.assert_array_equal(model.predict(None)[kept], without.predict(None))
    assert kept[model.kneighbors(Q)[1]].all()
    with pytest.raises(ValueError, match="weight 0 do not count"):
        model.kneighbors(Q, kept.sum() + 1)


def test_extreme_weights_stay_finite():
    X, y = column([0, 1e-310, 3e-308, 1]), [0, 1, 1, 0]
    model = KNeighborsClassifier(3, weights="distance").fit(X, y, np.full(4, 1e308))
    np.testing.assert_allclose(model.predict_proba([[1.5e-308]]).sum(), 1)


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a"],
        [True, False],
        [10**12, -5],
        np.array([b"y", b"x"]),
        np.array(["2027-01-02", "1999-12-31"], "datetime64[D]"),
        pd.Categorical(["z", "y"]),
        pd.array(["z", "y"], "string"),
    ],
)
def test_any_label_type_and_a_tied_vote(labels):
    model = KNeighborsClassifier(1).fit([[0], [1]], labels)
    assert list(model.predict([[0], [1]])) == list(labels)
    assert model.set_params(n_neighbors=2).predict([[0]])[0] == labels[1]


@pytest.mark.parametrize("labels", [["a", None], ["a", np.nan], ["a", 1], [0.5, 1], [0, np.nan]])
def test_bad_labels(labels):
    with pytest.raises(ValueError, match=r"label type|NaN"):
        KNeighborsClassifier(1).fit([[0], [1]], labels)


def test_several_outputs():
    rng = np.random.default_rng(0)
    X, y, Q = rng.random((80, 4)), rng.integers(1, [3, 5, 9], (80, 3)), rng.random((20, 4))
    for ours in (KNeighborsClassifier, KNeighborsRegressor):
        theirs = getattr(sklearn.neighbors, ours.__name__)(weights="distance").fit(X, y)
        np.testing.assert_allclose(ours(weights="distance").fit(X, y).predict(Q), theirs.predict(Q))


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("seuclidean", {"V": np.array([1.0, 4.0])}),
        ("mahalanobis", {"V": np.array([[2.0, 1.0], [1.0, 2.0]])}),
        ("minkowski", {"w": np.array([1.0, 9.0])}),
        ("haversine", None),
        ("canberra", None),
        (DistanceMetric.get_metric("braycurtis"), None),
        (lambda a, b, power: (np.abs(a - b) ** power).sum(), {"power": 3}),
    ],
)
def test_other_metrics_match_scikit_learn(metric, params):
    X, Q = np.split(np.random.default_rng(0).random((70, 2)), [60])
    ours, theirs = (
        kind(metric=metric, metric_params=params).fit(X, X[:, 0]).kneighbors(Q)
        for kind in (KNeighborsRegressor, sklearn.neighbors.KNeighborsRegressor)
    )
    np.testing.assert_allclose(ours, theirs)


def test_precomputed_tables_and_graphs():
    X, Q = np.split(np.random.default_rng(0).integers(5, size=(90, 3)), [70])
    direct, given = NearestNeighbors().fit(X), NearestNeighbors(metric="precomputed")
    given.fit(twins.distances(X, X))
    np.testing.assert_array_equal(given.kneighbors(twins.distances(Q, X)), direct.kneighbors(Q))
    np.testing.assert_array_equal(given.kneighbors(), direct.kneighbors())
    graph = direct.kneighbors_graph(Q, 8, "distance")
    assert not graph.data.all(), "stored zeros must count as distances"
    np.testing.assert_array_equal(given.kneighbors(graph), direct.kneighbors(Q))
    with pytest.raises(ValueError, match="9 neighbors per sample"):
        given.kneighbors(graph, 9)
    with pytest.raises(ValueError, match="Negative"):
        given.kneighbors(-graph)


def test_a_messy_sparse_matrix_is_summed_and_left_alone():
    messy = sp.csr_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    model = NearestNeighbors().fit(messy)
    np.testing.assert_array_equal(model.kneighbors([[2, 0, 5]], 1), [[[0]], [[0]]])
    np.testing.assert_array_equal(messy.indices, [2, 0, 2])


@pytest.mark.parametrize("weights", [lambda d: d[:, :1], lambda d: -d, lambda d: d * np.nan])
def test_a_bad_weights_function(weights):
    with pytest.raises(ValueError, match="weights function"):
        KNeighborsClassifier(2, weights=weights).fit([[0], [1]], [0, 1]).predict([[3]])


def test_k_above_the_row_count():
    model = KNeighborsClassifier(3).fit(column([0, 1, 2]), [0, 1, 1])
    with pytest.raises(ValueError, match="n_neighbors < n_samples_fit"):
        model.predict(None)
    with pytest.raises(ValueError, match="n_neighbors = 4, n_samples_fit = 3"):
        model.set_params(n_neighbors=4).predict([[0]])


def test_distances_of_minus_0_or_below_take_the_whole_vote():
    table = -np.log([[1, 0.5], [0.5, 1]])
    model = KNeighborsClassifier(2, weights="distance", metric="precomputed").fit(table, [0, 1])
    np.testing.assert_array_equal(model.predict_proba(table), np.eye(2))
    model = KNeighborsRegressor(3, weights="distance", metric=lambda a, b: a[0] - b[0])
    assert model.fit(column([0, 2, 3]), [100, 2, 4]).predict([[1]]) == 3


@pytest.mark.parametrize(
    ("metric", "cause"),
    [("correlation", "gave NaN"), (lambda a, b: np.inf, "gave an infinite"), ("seuclidean", "'V'")],
)
def test_a_metric_without_an_answer(metric, cause):
    with pytest.raises(ValueError, match=cause):
        NearestNeighbors(metric=metric).fit(np.eye(6)).kneighbors(np.ones((1, 6)))
