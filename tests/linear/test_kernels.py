"""The products, losses and gradients, against NumPy and finite differences."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import log_expit, log_softmax

from fastclf._core.buffers import in_vectors, round_up
from fastclf._core.workers import Workers
from fastclf._engines.smooth.design import design_for
from fastclf._engines.smooth.network import Trainer, WholeLoss
from fastclf.kernels.losses import SIGMOID, SOFTMAX, SQUARED, Loss
from fastclf.kernels.matmul import ADDING, DOT_ROWS, FLIPPED, dots, multiply
from fastclf.kernels.network import ACTIVATIONS
from twins import seeds


@pytest.mark.vectors
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(st.integers(1, 14), st.sampled_from([1, 7, 130, 600]), st.integers(1, 120), seeds)
def test_products(dtype, count, depth, width, seed):
    rng, width, mode, first = np.random.default_rng(seed), in_vectors(width, dtype), seed % 4, 2
    a, b, out = (
        rng.integers(-9, 9, shape).astype(dtype)
        for shape in ((first + count, depth + 1), (depth, width + 3), (count, width))
    )
    expected = a[first:, :depth] @ b[:, :width] + out * bool(mode & ADDING)
    multiply(a.T.copy() if mode & FLIPPED else a, first, b, out, mode)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.vectors
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(st.integers(1, 9), st.sampled_from([1, 40, 1024, 2100]), st.integers(1, 12), seeds)
def test_dots(dtype, count, depth, lines, seed):
    rng, depth, room = (
        np.random.default_rng(seed),
        in_vectors(depth, dtype),
        round_up(count, DOT_ROWS),
    )
    a, b, out = (
        rng.integers(-9, 9, shape).astype(dtype)
        for shape in ((room, depth + 3), (lines, depth), (room, lines + 1))
    )
    expected = np.column_stack([a[:, :depth] @ b.T, out[:, -1]])
    dots(a, count, b, out)
    np.testing.assert_array_equal(out[:count], expected[:count])


def random_loss(kind, count, outputs, rng):
    shape, values = ((count, 1), outputs) if kind == SOFTMAX else ((count, outputs), 2)
    targets = rng.integers(values, size=shape, dtype=np.int32)
    return Loss(kind, outputs, targets, rng.dirichlet(np.full(count, 5)))


def plain_loss(loss, scores):
    signs = 2 * loss.targets - 1
    if loss.kind == SOFTMAX:
        return -loss.weights @ np.take_along_axis(log_softmax(scores, 1), loss.targets, 1)[:, 0]
    each = -log_expit(signs * scores) if loss.kind == SIGMOID else np.square(scores - signs) / 2
    return loss.weights @ each.sum(axis=1)


def assert_is_gradient(gradient, function, x, directions):
    for direction in directions:
        slope = (function(x + 1e-6 * direction) - function(x - 1e-6 * direction)) / 2e-6
        assert_allclose(np.vdot(gradient, direction), slope, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    "form", [pytest.param(np.asarray, marks=pytest.mark.vectors), sp.csr_array]
)
@settings(max_examples=40)
@given(
    st.sampled_from([SOFTMAX, SIGMOID, SQUARED]),
    st.sampled_from([2, 7, 110]),
    st.sampled_from([1, 5, 300]),
    st.sampled_from([1, 3, 10, 20, 37]),
    seeds,
)
def test_linear_gradients(form, kind, count, width, outputs, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(2, size=(count, width)) * (rng.random((count, width)) < rng.random(width))
    loss, rows = random_loss(kind, count, outputs, rng), form(X)
    design = design_for(rows)(rows, loss, seed % 2 == 0, 0.2, 0.01, Workers())

    def objective(table):
        coef, intercept = design.model_of(table)
        return plain_loss(loss, X @ coef.T + intercept) + 0.005 * np.square(coef).sum()

    table, gradient = rng.normal(size=design.shape) / width**0.5, np.empty(design.shape)
    assert_allclose(design.evaluate(table, gradient), objective(table), rtol=1e-10, atol=1e-13)
    assert_is_gradient(gradient, objective, table, rng.normal(size=(3, *design.shape)))


TWINS = {
    "relu": lambda z: np.maximum(z, 0),
    "identity": lambda z: z,
    "tanh": np.tanh,
    "logistic": lambda z: 1 / (1 + np.exp(-z)),
}


@pytest.mark.parametrize(
    "form", [pytest.param(np.asarray, marks=pytest.mark.vectors), sp.csr_array]
)
@settings(max_examples=40)
@given(
    st.sampled_from(ACTIVATIONS),
    st.sampled_from([SOFTMAX, SIGMOID]),
    st.lists(st.sampled_from([1, 3, 8, 16, 70]), min_size=2, max_size=4),
    st.sampled_from([1, 10, 23]),
    seeds,
)
def test_network_gradients(form, activation, kind, units, room, seed):
    rng = np.random.default_rng(seed)
    X, loss = rng.normal(size=(23, units[0])), random_loss(kind, 23, units[-1], rng)
    trainer = Trainer(form(X), units, activation, room, float, Workers())

    def random_vector():
        return trainer.packed(trainer.views(rng.normal(0, 0.3, len(trainer.net.weights))))

    def objective(x):
        values, (coefs, intercepts) = X, trainer.views(x)
        for layer, (coef, intercept) in enumerate(zip(coefs, intercepts, strict=True)):
            values = (TWINS[activation](values) if layer else values) @ coef + intercept
        return plain_loss(loss, values) + 0.05 * sum(np.square(coef).sum() for coef in coefs)

    x, gradient = random_vector(), trainer.new_vector()
    assert_allclose(WholeLoss(trainer, loss, 0.1).evaluate(x, gradient), objective(x), rtol=1e-10)
    assert_is_gradient(gradient, objective, x, [random_vector() for _ in range(3)])
