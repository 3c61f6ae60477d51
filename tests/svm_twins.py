"""Slow, direct versions of what the support vector machines compute."""

from itertools import combinations

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist


def dense(rows):
    return np.asarray(rows.toarray() if sp.issparse(rows) else rows, np.float64)


def gram(A, B, kernel="rbf", gamma=1.0, coef0=0.0, degree=3):
    A, B = dense(A), dense(B)
    if kernel == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if kernel == "linear":
        return A @ B.T
    inner = gamma * (A @ B.T) + coef0
    return np.tanh(inner) if kernel == "sigmoid" else inner**degree


def model_gram(model, X):
    return gram(X, X, model.kernel, model._gamma, model.coef0, model.degree)


def duels(model, y):
    """For each pair: its rows, their targets and coefficients, and its intercept."""
    coef, sign = np.zeros((len(model.classes_) - 1, len(y))), -1 if len(model.classes_) == 2 else 1
    coef[:, model.support_] = sign * dense(model.dual_coef_)
    for pair, (low, high) in enumerate(combinations(range(len(model.classes_)), 2)):
        rows = np.flatnonzero(np.isin(y, model.classes_[[low, high]]))
        is_low = y[rows] == model.classes_[low]
        own = np.where(is_low, coef[high - 1, rows], coef[low, rows])
        yield rows, np.where(is_low, 1.0, -1.0), own, sign * model.intercept_[pair]


def assert_optimal(K, targets, coef, intercept, limits, tol, epsilon=0.0):
    """The coefficients are feasible, and no slope beats the intercept by more than `tol`."""
    lower, upper = limits
    assert (lower <= coef).all()
    assert (coef <= upper).all()
    assert abs(coef.sum()) <= 1e-10 * np.abs(coef).sum()
    residual = targets - K @ coef
    highest = (residual - np.where(coef >= 0, epsilon, -epsilon))[coef < upper].max(initial=-np.inf)
    lowest = (residual + np.where(coef <= 0, epsilon, -epsilon))[coef > lower].min(initial=np.inf)
    assert highest - lowest <= tol
    if intercept is not None:
        assert highest - tol <= intercept <= lowest + tol


def assert_svc_optimal(model, K, y, weights=None, with_intercept=True):
    costs = model.C * (np.ones(len(y)) if weights is None else weights)
    for rows, targets, coef, intercept in duels(model, y):
        limits = np.minimum(targets * costs[rows], 0), np.maximum(targets * costs[rows], 0)
        intercept = intercept if with_intercept else None
        assert_optimal(K[np.ix_(rows, rows)], targets, coef, intercept, limits, model.tol)


def dual_objectives(model, K, y):
    return np.array(
        [
            coef @ K[np.ix_(rows, rows)] @ coef / 2 - targets @ coef
            for rows, targets, coef, _ in duels(model, y)
        ]
    )


def overlapping(count, width=5, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(count) % classes
    return rng.normal(size=(count, width)) + rng.normal(size=(classes, width))[y] * 0.7, y
