"""The vector kernels against NumPy, on shapes around their tiles' edges."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

from bayes_twins import assert_close, labels, normal_joint, with_gaps
from fastclf import GaussianNB
from fastclf._core.blocks import Sparse, block
from fastclf._engines import scoring
from fastclf._engines.gaussian.covariance import Dense
from fastclf._engines.linear.products import Linear
from fastclf.kernels.class_sums import HAS_NAN, HAS_NEGATIVE, VALUE
from twins import seeds

pytestmark = pytest.mark.vectors
counts = st.sampled_from([1, 3, 8, 9, 47, 49, 100])
widths = st.sampled_from([1, 2, 7, 8, 9, 17, 64, 255, 257, 530])
class_counts = st.sampled_from([1, 2, 3, 4, 5, 8, 9, 16, 17, 33, 70])


@given(seeds, counts, widths, class_counts)
def test_linear_scores(seed, count, width, classes):
    rng = np.random.default_rng(seed)
    X, table = rng.normal(size=(count, width)), rng.normal(size=(width, classes))
    bias, centre = rng.normal(size=classes), rng.normal(size=width)
    X = with_gaps(X * (rng.random(X.shape) < 0.7), rng, 0.01)
    filled = np.nan_to_num(X)
    flags = HAS_NAN * np.isnan(X).any() + HAS_NEGATIVE * (X < 0).any()
    for rows in (block(X), Sparse.of(sp.csr_array(X), False)):
        scores, found = Linear(table, bias)(rows, (VALUE, 0.0))
        assert_close(scores, filled @ table + bias)
        assert found == flags
    centred = Linear(table, bias, centre)(block(X), (VALUE, 0.0))[0]
    assert_close(centred, (filled - centre) @ table + bias)


@given(seeds, counts, widths, st.integers(1, 5), st.sampled_from(["u1", "f4", "f8", "gaps"]))
def test_moments_and_normal_densities(seed, count, width, classes, kind):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 255, (count + 3 * classes + 11, min(width, 257)))
    X = with_gaps(X, rng) if kind == "gaps" else X.astype(kind)
    X, Q = X[11:], X[:11]
    y, weights = labels(len(X), classes, rng), rng.uniform(0.1, 3, len(X))
    actual = GaussianNB().fit(X, y, weights).predict_joint_log_proba(Q)
    np.testing.assert_allclose(actual, normal_joint(X, y, Q, weights), rtol=1e-7, atol=1e-12)


@given(seeds, counts, st.sampled_from([1, 2, 7, 16, 17, 49, 130]))
def test_mahalanobis_distances(seed, count, width):
    rng = np.random.default_rng(seed)
    root, X, mean = (rng.normal(size=size) for size in ((width, width), (count, width), width))
    matrix = root @ root.T + np.eye(width)
    covariance, gaps = Dense(matrix), X - mean
    expected = (np.linalg.solve(matrix, gaps.T).T * gaps).sum(axis=1)
    assert_close(covariance.distances(block(X), mean), expected)
    assert_close(covariance.log_det, np.linalg.slogdet(matrix)[1])


@given(seeds, widths, st.integers(0, 9), st.sampled_from(["u1", "f4", "f8"]))
def test_columns_turn_into_rows(seed, width, first, dtype):
    X = np.random.default_rng(seed).uniform(0, 255, (5000 // width + 20, width)).astype(dtype)
    np.testing.assert_array_equal(block(np.asfortranarray(X), slice(first, None)), X[first:])


@given(seeds, counts, class_counts)
def test_posteriors(seed, count, classes):
    scores = np.random.default_rng(seed).normal(-1e4, 200, (count, classes))
    for finish, twin in ((scoring.posterior, softmax), (scoring.log_posterior, log_softmax)):
        finish(scores.copy(), np.zeros(classes), out := np.empty(scores.shape))
        expected = twin(scores, axis=1)
        floor = 1e-300 if twin is softmax else 1e-14
        np.testing.assert_allclose(out, expected, rtol=1e-13, atol=floor)
