import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import twins
from fastclf import pairwise_distances
from fastclf._engines.pairwise import matrix

pytestmark = pytest.mark.vectors

METRICS = ["euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine"]


def assert_close(found, expected, metric):
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-14 * (metric == "cosine"))
    if metric != "cosine":  # which also rounds to 0 for rows that are nearly parallel
        np.testing.assert_array_equal(found[expected == 0], 0)


@pytest.mark.parametrize("kind", twins.KINDS)
@pytest.mark.parametrize("width", [3, 40, 1100])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_copies_have_a_cosine_distance_of_zero(kind, width, form):
    X = twins.KINDS[kind](np.random.default_rng(1), (21, width))
    found = pairwise_distances(form(X), form(X.copy()), "cosine").diagonal()
    np.testing.assert_array_equal(found, ~X.any(axis=1))


@pytest.mark.parametrize("metric", METRICS)
@given(twins.training_and_queries(counts=(1, 7, 49, 200)))
def test_dense_rows(metric, rows):
    X, Q = rows
    assert_close(pairwise_distances(Q, X, metric), twins.distances(Q, X, metric), metric)


@pytest.mark.parametrize("metric", METRICS[:1] + METRICS[2:])
@given(twins.training_and_queries(counts=(1, 7, 49)), st.integers(1, 3))
def test_sparse_rows(metric, rows, sides):
    forms = [sp.csr_array(part) if sides >> i & 1 else part for i, part in enumerate(rows)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matrix, "dense_if_faster", lambda rows, _: rows)
        assert_close(pairwise_distances(*forms, metric), twins.distances(*rows, metric), metric)


@pytest.mark.parametrize("kind", ["bytes", "offset"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_matrix_of_one_set_is_symmetric_with_a_zero_diagonal(kind, metric, monkeypatch):
    monkeypatch.setattr(matrix, "_BLOCK_VALUES", 1 << 12)
    X = twins.KINDS[kind](np.random.default_rng(0), (333, 60))
    found = pairwise_distances(X, metric=metric)
    assert_close(found, twins.distances(X, X, metric), metric)
    np.testing.assert_array_equal(found, found.T)


def test_parameters_and_other_metrics():
    X, Y = np.split(np.random.default_rng(0).random((30, 5)), [10])
    for metric, parameters in [("minkowski", {"p": 3}), ("canberra", {}), ("hamming", {})]:
        found = pairwise_distances(X, Y, metric, **parameters)
        np.testing.assert_allclose(found, cdist(X, Y, metric, **parameters))
    np.testing.assert_allclose(pairwise_distances(X, Y, squared=True), cdist(X, Y, "sqeuclidean"))


def test_allowing_gaps_costs_no_digits():
    X = np.float32([[1, 2], [3, 5], [np.nan, 0]])
    assert pairwise_distances(X[:2], ensure_all_finite=False)[0, 1] == np.float64(13**0.5)
    assert np.isnan(pairwise_distances(X, None, "sqeuclidean", ensure_all_finite=False)[0, 2])


def test_bad_input():
    with pytest.raises(ValueError, match="Incompatible dimension"):
        pairwise_distances(np.ones((2, 3)), np.ones((2, 4)))
    with pytest.raises(ValueError, match="Input Y contains NaN"):
        pairwise_distances([[1.0]], [[np.nan]])
    with pytest.raises(ValueError, match="no parameter 'p'"):
        pairwise_distances([[1.0]], metric="cosine", p=3)


def test_the_cosine_of_a_row_of_zeros():
    np.testing.assert_array_equal(
        pairwise_distances(np.zeros((2, 3)), metric="cosine"), 1 - np.eye(2)
    )


@pytest.mark.parametrize("tiny_side", [0, 1])
def test_gaps_too_small_to_square_among_many_copies(tiny_side):
    sides = np.ones((2, 300, 20))
    sides[:, :, 0] = 0
    sides[tiny_side, 7, 0] = 1e-200
    expected = np.abs(sides[0, :, :1] - sides[1, :, 0])
    np.testing.assert_allclose(pairwise_distances(*sides), expected, rtol=1e-15)
