"""Slow, obvious versions of the pairwise kernels, and the awkward rows to compare them on."""

import numpy as np
from hypothesis import strategies as st

LANES = 16
seeds = st.integers(0, 2**32 - 1)
widths = st.sampled_from([1, 2, 3, 5, 7, 15, 16, 17, 33, 64, 97, 130, 300])


def lane_sum(terms):
    """The sum over the last axis, in the order that `kernels.distances` promises."""
    whole = terms.shape[-1] // LANES * LANES
    lanes = np.zeros((*terms.shape[:-1], LANES))
    for start in range(0, whole, LANES):
        lanes += terms[..., start : start + LANES]
    while (count := lanes.shape[-1]) > 1:
        lanes = lanes[..., : count // 2] + lanes[..., count // 2 :]
    total = lanes[..., 0]
    for feature in range(whole, terms.shape[-1]):
        total = total + terms[..., feature]
    return total


def _distances_from(query, X, metric, p):
    gaps = np.abs(X - query)
    if metric == "cosine":
        squares = lane_sum(X * X) * lane_sum(query * query)
        with np.errstate(invalid="ignore"):
            return np.where(squares > 0, 1 - lane_sum(X * query) / np.sqrt(squares), 1).clip(0, 2)
    return {
        "euclidean": lambda: np.sqrt(lane_sum(gaps * gaps)),
        "sqeuclidean": lambda: lane_sum(gaps * gaps),
        "manhattan": lambda: lane_sum(gaps),
        "chebyshev": lambda: gaps.max(axis=1),
        "minkowski": lambda: lane_sum(gaps**p) ** (1 / p),
    }[metric]()


def distances(Q, X, metric="euclidean", p=2):
    X = np.asarray(X, np.float64)
    return np.array([_distances_from(query, X, metric, p) for query in np.asarray(Q, np.float64)])


def nearest(table, k):
    rows = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, rows, axis=1), rows


def _with_outliers(rng, shape):
    rows = rng.normal(size=shape)
    rows[rng.random(shape[0]) < 0.05] *= 1e15
    rows[rng.random(shape) < 0.002] = -1e30
    return rows


def _clusters(rng, shape):
    return rng.normal(size=(4, shape[1]))[rng.integers(4, size=shape[0])]


def smooth(rng, shape):
    """Rows near a few directions, like images."""
    return rng.normal(size=(shape[0], 8)) @ rng.normal(size=(8, shape[1])) + rng.normal(size=shape)


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "float32": lambda rng, shape: rng.normal(size=shape).astype(np.float32),
    "bytes": lambda rng, shape: rng.integers(256, size=shape, dtype=np.uint8),
    "small bytes": lambda rng, shape: rng.integers(16, size=shape, dtype=np.uint8),
    "extreme bytes": lambda rng, shape: rng.choice(np.uint8([0, 255]), shape),
    "pixels / 255": lambda rng, shape: rng.integers(256, size=shape) / 255,
    "float32 pixels / 255": lambda rng, shape: np.float32(rng.integers(256, size=shape) / 255),
    "bools": lambda rng, shape: rng.random(shape) < 0.3,
    "small integers": lambda rng, shape: rng.integers(-2, 3, size=shape, dtype=np.int8),
    "wide integers": lambda rng, shape: rng.integers(-(2**31), 2**31, size=shape),
    "offset": lambda rng, shape: 1.7e9 + rng.integers(10, size=shape),
    "duplicates": _clusters,
    "near duplicates": lambda rng, shape: _clusters(rng, shape) + 1e-12 * rng.normal(size=shape),
    "constant": lambda rng, shape: np.full(shape, 0.1),
    "outliers": _with_outliers,
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "mixed scales": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(-9, 9, shape[1]),
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-60,
    "huge": lambda rng, shape: rng.normal(size=shape) * 1e60,
    "mostly zeros": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.1),
    "sorted": lambda rng, shape: -np.sort(rng.random(shape), axis=0),
    "smooth": smooth,
}


@st.composite
def training_and_queries(draw, counts=(1, 2, 7, 49, 200, 700), query_counts=(1, 5, 33, 70)):
    """The queries are usually of the training rows' kind, and sometimes of another."""
    rng, width = np.random.default_rng(draw(seeds)), draw(widths)
    count, n_queries = draw(st.sampled_from(counts)), draw(st.sampled_from(query_counts))
    kind, other = (list(KINDS)[rng.integers(len(KINDS))] for _ in range(2))
    rows = KINDS[kind](rng, (count + n_queries, width))
    foreign = rng.random() < 0.2
    return rows[:count], KINDS[other](rng, (n_queries, width)) if foreign else rows[count:]
