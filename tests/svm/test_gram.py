"""Gram blocks and their weighed sums against the direct formula."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from fastclf import SVC
from fastclf._core.workers import Workers
from fastclf._engines.pairwise.gram.base import Function
from fastclf._engines.pairwise.gram.choice import training_gram
from svm_twins import gram, overlapping

FORMS = {
    "flags": lambda X: (X[:, :1] < X).astype(np.uint8),
    "bytes": lambda X: (X * 255).astype(np.uint8),
    "float32": lambda X: X.astype(np.float32),
    "float64": lambda X: X,
}
KERNELS = st.sampled_from(["rbf", "poly", "sigmoid", "linear"])


def check_gram(rows, kernel, seed):
    rng, (count, width) = np.random.default_rng(seed), rows.shape
    gamma = 1 / width / (255**2 if rows.max() > 1 else 1)
    function, workers = Function(kernel, gamma, -0.3, seed % 6), Workers()
    source = training_gram(rows, function, workers)[0]
    members, coef = rng.permutation(count), rng.normal(size=count)
    expected = gram(rows[members], rows[members], *function)
    for one in (source, source.exact) if source.noise else (source,):
        block, split = np.full((count, count + 3), np.nan, one.dtype), count // 3
        one.fill_square(block, split, members[split:], workers)
        if split:
            one.fill_square(block, 0, members[:split], workers)
            one.fill_strip(
                block, (split, 0), members[split:], one.columns(members[:split]), workers
            )
        room = 1e-12 * np.abs(expected).max() + 10 * one.noise
        np.testing.assert_allclose(block[:, :count], expected, rtol=0, atol=room)
        assert np.isnan(block[:, count:]).all()
        product = one.times(members, members, coef, workers)
        np.testing.assert_allclose(product, expected @ coef, rtol=0, atol=room * count**0.5 * 3)


@pytest.mark.vectors
@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=25)
@given(
    st.sampled_from([16, 17, 47, 65, 130, 421]),
    st.sampled_from([1, 3, 17, 64, 67, 530, 1100]),
    KERNELS,
    st.integers(0, 99),
)
def test_dense_rows(form, count, width, kernel, seed):
    check_gram(FORMS[form](np.random.default_rng(seed).random((count, width))), kernel, seed)


@settings(max_examples=25)
@given(st.sampled_from([16, 50, 421]), st.sampled_from([20, 300]), KERNELS, st.integers(0, 99))
def test_sparse_rows(count, width, kernel, seed):
    check_gram(sp.random_array((count, width), density=0.1, format="csr", rng=seed), kernel, seed)


@pytest.mark.vectors
@pytest.mark.parametrize(("classes", "queries"), [(2, 1), (3, 7), (11, 50)])
def test_margins_of_many_classes(classes, queries):
    X, y = overlapping(150, 4, classes)
    model, Q = SVC(gamma=0.3, decision_function_shape="ovo").fit(X, y), X[:queries] + 0.1
    values, owner = gram(Q, model.support_vectors_, gamma=0.3), y[model.support_]
    expected = [
        values
        @ (model.dual_coef_[high - 1] * (owner == low) + model.dual_coef_[low] * (owner == high))
        for low, high in zip(*np.triu_indices(classes, 1), strict=True)
    ]
    margins = model.decision_function(Q).reshape(queries, -1)
    np.testing.assert_allclose(margins, np.transpose(expected) + model.intercept_, atol=1e-11)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_model_of_flags_takes_any_queries(kernel):
    rng = np.random.default_rng(0)
    X, y = rng.random((90, 21)) > 0.6, np.arange(90) % 2
    model = SVC(kernel=kernel, gamma=0.1).fit(X, y)
    for Q in (X[:9], X[:9] * np.uint8(3), X[:9] * 0.5, X[:2]):
        values = gram(Q.astype(float), model.support_vectors_, kernel, 0.1, 0.0, 3)
        expected = values @ model.dual_coef_[0] + model.intercept_
        np.testing.assert_allclose(model.decision_function(Q), expected, atol=1e-11)
