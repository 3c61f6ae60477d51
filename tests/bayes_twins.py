"""Slow, obvious versions of the Bayes models, and the tables to compare them on."""

import itertools
import math

import numpy as np

RTOL = 1e-9


def assert_close(actual, expected, atol=1e-10):
    np.testing.assert_allclose(actual, expected, rtol=RTOL, atol=atol, equal_nan=False)


def with_gaps(X, rng, share=0.15):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def labels(count, classes, rng):
    """Every class occurs."""
    return rng.permutation(np.arange(count) % classes)


def linked_codes(count, sizes, classes, rng):
    """Columns that depend on the class and on the column before. Every value occurs."""
    y, X = labels(count, classes, rng), np.zeros((count, len(sizes)), np.int64)
    for j, size in enumerate(sizes):
        follows = rng.random(count) < 0.5
        X[:, j] = np.where(follows, X[:, j - 1] + y, rng.integers(size, size=count)) % size
        X[rng.permutation(count)[:size], j] = np.arange(size)
    return X, y


def normal_joint(X, y, Q, weights):
    joint = np.zeros((len(Q), y.max() + 1)) + np.log(np.bincount(y, weights) / weights.sum())

    def moments(values, rows):
        mean = np.average(values[rows], weights=weights[rows])
        return mean, np.average((values[rows] - mean) ** 2, weights=weights[rows])

    for values, queries in zip(X.T.astype(float), Q.T.astype(float), strict=True):
        known = ~np.isnan(values)
        if len(set(values[known])) < 2:
            continue
        floor = 1e-9 * moments(values, known)[1]
        for c in range(joint.shape[1]):
            own = known & (y == c)
            mean, variance = moments(values, own if own.any() else known)
            variance += floor
            logs = -((queries - mean) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
            joint[:, c] += np.nan_to_num(logs)
    return joint


class Counter:
    """Probabilities by counting matching rows. NaN is a gap."""

    def __init__(self, X, y, weights=None, alpha=1.0):
        self.X, self.y, self.alpha = X, y, alpha
        self.weights = np.ones(len(y)) if weights is None else weights
        self.values = [sorted({value for value in column if value == value}) for column in X.T]
        self.classes = range(y.max() + 1)

    def weight(self, c, given):
        rows = self.y == c
        for j, value in given.items():
            rows = rows & (self.X[:, j] == value)
        return self.weights[rows].sum()

    def known(self, row):
        return [j for j, value in enumerate(row) if value in self.values[j]]

    def conditional(self, c, j, row, parents):
        given = {p: row[p] for p in parents}
        counts = {v: self.weight(c, given | {j: v}) + self.alpha for v in self.values[j]}
        total = sum(counts.values())
        return counts[row[j]] / total if total else 1 / len(counts)

    def joint(self, row, parents):
        known = self.known(row)
        return np.array(
            [
                self.weight(c, {})
                / self.weights.sum()
                * math.prod(
                    self.conditional(c, j, row, [p for p in parents.get(j, ()) if p in known])
                    for j in known
                )
                for c in self.classes
            ]
        )

    def averaged_joint(self, row, least=0):
        joints = [
            self.joint(row, {j: [p] for j in range(len(row)) if j != p})
            for p in self.known(row)
            if len(self.values[p]) > 1
            and sum(self.weight(c, {p: row[p]}) for c in self.classes) >= least
        ]
        return np.mean(joints, axis=0) if joints else self.joint(row, {})

    def information(self, j, k):
        cells = itertools.product(self.classes, self.values[j], self.values[k])
        p = np.array([self.weight(c, {j: a, k: b}) for c, a, b in cells])
        p = p.reshape(len(self.classes), len(self.values[j]), -1) / p.sum()
        with np.errstate(all="ignore"):
            apart = p.sum(1, keepdims=True) * p.sum(2, keepdims=True) / p.sum((1, 2), keepdims=True)
            return np.nansum(p * np.log(p / apart))
