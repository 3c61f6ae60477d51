"""Each solver against a slow, direct version of its paper."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel

import fastclf
from families import blobs
from fastclf import SVC, LaplacianSVC, SemiBoost, TransductiveSVC, batch

KINDS = pytest.mark.parametrize("kind", [SemiBoost, LaplacianSVC, TransductiveSVC])


def hidden(y, each, seed=0):
    rng, shown = np.random.default_rng(seed), np.full(len(y), -1)
    for label in np.unique(y):
        shown[rng.choice(np.flatnonzero(y == label), each, replace=False)] = label
    return shown


def dense_graph(X, k):
    gaps = euclidean_distances(X) + np.diag(np.full(len(X), np.inf))
    reach = np.sort(gaps, axis=1)[:, k - 1]
    is_edge = (gaps <= reach[:, None]) | (gaps <= reach[:, None]).T
    return np.exp(-3 * gaps**2 / np.outer(reach, reach)) * is_edge


@pytest.fixture
def few():
    X, y = blobs(90, 3, 4)
    return X, hidden((y > 0) * 1, 5)


@pytest.mark.parametrize("degree", [1, 2])
def test_laplacian_svc_solves_belkins_dual(few, degree):
    (X, y), options = few, {"gamma": 0.4, "graph_weight": 3.0, "graph_degree": degree, "tol": 1e-7}
    model, K, W, known = (
        LaplacianSVC(C=0.3, **options).fit(X, y),
        rbf_kernel(X, gamma=0.4),
        dense_graph(X, 7),
        y >= 0,
    )
    L = np.linalg.matrix_power((np.diag(W.sum(axis=1)) - W) / W.sum(axis=1).mean(), degree)
    lift = np.linalg.inv(np.eye(90) + 3 * L @ K)[:, known]
    dual = svm.SVC(C=model.C_, kernel="precomputed", tol=1e-7).fit((K @ lift)[known], y[known])
    assert_allclose(model.decision_function(X), dual.decision_function(K @ lift), atol=1e-4)
    nearly_all = LaplacianSVC(C=0.3, max_basis=88, random_state=0, **options).fit(X, y)
    assert len(nearly_all.basis_) == 88
    assert_allclose(
        nearly_all.decision_function(X)[known], model.decision_function(X)[known], atol=0.02
    )


@pytest.mark.parametrize("n_switches", [1, None])
def test_transductive_svc_follows_joachims(few, n_switches):
    (X, y), options = few, {"gamma": 0.4, "tol": 1e-7}
    rest, signs = np.flatnonzero(y < 0), 2.0 * y - 1
    scores = svm.SVC(**options).fit(X[y >= 0], y[y >= 0]).decision_function(X[rest])
    signs[rest], cost, switched = np.where(scores > np.median(scores), 1, -1), 1e-5, 0
    while True:
        machine = svm.SVC(**options).fit(X, signs, np.where(y < 0, cost, 1))
        slacks = 1 - signs * machine.decision_function(X)
        sides = (sorted(rest[signs[rest] == side], key=lambda i: -slacks[i]) for side in (1, -1))
        pairs = [
            [i, j]
            for i, j in zip(*sides, strict=True)
            if min(slacks[[i, j]]) > 0 and slacks[i] + slacks[j] > 2 + 1e-7
        ]
        if not pairs and cost == 1:
            break
        signs[np.array(pairs[:n_switches], int)] *= -1
        cost, switched = cost if pairs else min(2 * cost, 1), switched + len(pairs)
    model = TransductiveSVC(n_switches=n_switches, **options).fit(X, y)
    assert switched
    assert_array_equal(model.transduction_, signs > 0)
    assert_allclose(model.decision_function(X), machine.decision_function(X), atol=1e-4)


def test_semiboost_follows_its_paper(few):
    (X, y), S = few, dense_graph(few[0], 30)
    known, rest, H, weights = np.flatnonzero(y >= 0), np.flatnonzero(y < 0), np.zeros(90), []
    for _ in range(6):
        p, q = (
            np.array(
                [
                    sum(S[i, j] * np.exp(-2 * side * H[i]) for j in known if 2 * y[j] - 1 == side)
                    + 10 / 80 / 2 * sum(S[i, j] * np.exp(side * (H[j] - H[i])) for j in rest)
                    for i in rest
                ]
            )
            for side in (1, -1)
        )
        top = np.argsort(-abs(p - q))[:8]
        learner = SVC().fit(X[[*known, *rest[top]]], [*(2 * y[known] - 1), *np.sign(p - q)[top]])
        is_up = (h := learner.predict(X))[rest] > 0
        weights.append(
            np.log((p[is_up].sum() + q[~is_up].sum()) / (p[~is_up].sum() + q[is_up].sum())) / 4
        )
        H += weights[-1] * h
    model = SemiBoost(n_estimators=6, n_neighbors=30, sample_share=0.1).fit(X, y)
    assert_allclose(model.estimator_weights_, weights)
    assert_allclose(model.decision_function(X), H, atol=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("classes", [2, 3])
def test_with_all_labels_and_no_graph_they_are_svc(kernel, classes):
    (X, y), options = blobs(), {"C": 2, "kernel": kernel, "tol": 1e-6}
    expected = SVC(**options).fit(X, y % classes).decision_function(X)
    for model in LaplacianSVC(graph_weight=0, **options), TransductiveSVC(**options):
        assert_allclose(model.fit(X, y % classes).decision_function(X), expected, atol=1e-4)


@pytest.mark.parametrize(("count", "basis"), [(200, 3000), (2000, 300)])
def test_two_moons_from_one_label_each(count, basis):
    (X, y), (Q, truth) = (make_moons(count, noise=0.05, random_state=seed) for seed in (0, 1))
    model = LaplacianSVC(max_basis=basis, random_state=0).fit(X, hidden(y, 1))
    assert_array_equal(model.transduction_, y)
    assert model.score(Q, truth) > 0.99


@KINDS
def test_unlabelled_digits_help(kind):
    X, y = load_digits(return_X_y=True)
    shown = hidden(y, 10)
    alone = SVC().fit(X[shown >= 0], y[shown >= 0]).score(X, y)
    assert kind().fit(X, shown).score(X, y) > alone + 0.01


@KINDS
def test_markers(kind, few):
    X, y = few
    expected, names = kind().fit(X, y).predict(X), np.array(["no", "yes", -1], object)
    with pytest.raises(ValueError, match=r"-1 marks unlabelled rows.*unlabelled=0"):
        kind().fit(X, np.where(y > 0, 1, -1))
    with pytest.raises(ValueError, match="No row has a label"):
        kind().fit(X, np.full(90, -1))
    signs = np.array([-1, 1, 0])
    assert_array_equal(kind(unlabelled=0).fit(X, signs[y]).predict(X), signs[expected])
    for labels in names[y], names[y].tolist(), names[y].astype(str):
        assert_array_equal(kind().fit(X, labels).predict(X), names[expected])
    for labels in np.where(y < 0, np.nan, y), [None if label < 0 else label for label in y]:
        assert_array_equal(kind(unlabelled=None).fit(X, labels).predict(X), expected)
    assert_array_equal(kind().fit(sp.csr_array(X), y).predict(X), expected)


@KINDS
@pytest.mark.parametrize("rows", ["islands", "copies", "two"])
def test_degenerate_graphs(kind, rows):
    X = (
        np.random.default_rng(0).normal(size=(60, 2)) * (rows != "copies")
        + 1e4 * (np.arange(60) // 20)[:, None]
    )
    y = np.full(60, -1)
    y[[0, 20]] = 0, 1
    X, y = (X[y >= 0], y[y >= 0]) if rows == "two" else (X, y)
    model = kind().fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    assert model.predict(X[y >= 0]).tolist() == [0, 1]


@KINDS
def test_an_empty_cell_is_no_label(kind, few, tmp_path):
    X, y = few
    pd.DataFrame(X).add_prefix("x").assign(y=np.array(["-1", "1", ""])[y]).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    fastclf.save(batch.train(kind.__name__, path), tmp_path / "m")
    assert_array_equal(
        fastclf.load(tmp_path / "m").predict(path) == "1", kind().fit(X, y).predict(X)
    )


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_laplacian_svc_ignores_an_offset(few, form, kernel):
    X, y = few
    near, far = (
        LaplacianSVC(kernel=kernel, graph_weight=10.0, tol=1e-6)
        .fit(rows, y)
        .decision_function(rows)
        for rows in (form(X), form(X + 1e7))
    )
    assert_allclose(far, near, atol=1e-3)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("scale", [10, 1e4, 1e8])
@pytest.mark.parametrize("options", [{"kernel": "linear"}, {"kernel": "poly", "gamma": 1}])
def test_laplacian_svc_with_large_gram_values(options, scale):
    X, y = (part[:400] for part in load_digits(return_X_y=True))  # a graph in three parts
    model = LaplacianSVC(graph_weight=1e6, degree=2, **options)
    plain = model.fit(X, hidden(y, 4)).predict(X)
    assert np.mean(model.fit(X * scale, hidden(y, 4)).predict(X * scale) == plain) > 0.99
    assert np.mean(plain == y) > 0.85


@KINDS
def test_nan_labels_name_the_marker_to_use(few, kind):
    X, y = few
    with pytest.raises(ValueError, match="unlabelled=None"):
        kind().fit(X, np.where(y < 0, np.nan, y))
