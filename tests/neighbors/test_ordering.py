"""Selecting and sorting, against NumPy."""

import numba
import numpy as np
import pytest

from fastclf.kernels import ordering

pytestmark = pytest.mark.vectors

KEYS = {
    "even": lambda rng, size: rng.random(size),
    "ties": lambda rng, size: rng.integers(3, size=size) * 1.0,
    "equal": lambda rng, size: np.ones(size),
    "crowded": lambda rng, size: 10 ** rng.uniform(-300, 300, size),
    "signed": lambda rng, size: rng.choice([-1e308, -1, -0.0, 0, 1e308], size),
    "infinite": lambda rng, size: rng.choice([-np.inf, 1, 2, np.inf], size),
    "subnormal": lambda rng, size: rng.integers(9, size=size) * 5e-324,
}
SIZES = 1, 2, 15, 16, 17, 100, 700


# Python cannot call a kernel's parts itself.
@numba.njit
def about_the_kth(values, k):
    return ordering.about_the_kth(values, k)


@numba.njit
def heap_sort(keys, others):
    ordering.heap_sort(keys, others)


@numba.njit
def try_to_sort(pairs, spare, tallies):
    return ordering.try_to_sort(pairs, spare, tallies)


def shuffled_pairs(kind):
    rng = np.random.default_rng(0)
    for size in SIZES:
        keys, others = KEYS[kind](rng, size), rng.permutation(size)
        yield keys, others, sorted(zip(keys, others, strict=True))


@pytest.mark.parametrize("kind", KEYS)
def test_a_heap_sorts_any_pairs(kind):
    for keys, others, expected in shuffled_pairs(kind):
        heap_sort(keys, others)
        assert list(zip(keys, others, strict=True)) == expected


@pytest.mark.parametrize("kind", KEYS)
def test_buckets_sort_or_give_up_and_lose_no_pair(kind):
    for keys, others, expected in shuffled_pairs(kind):
        spare, tallies = (keys.copy(), others.copy()), np.empty((2, len(keys)), np.int32)
        is_sorted = try_to_sort((keys, others), spare, tallies)
        found = list(zip(keys, others, strict=True))
        assert (found if is_sorted else sorted(found)) == expected
        assert is_sorted or kind != "even"


@pytest.mark.parametrize("kind", KEYS)
def test_at_least_k_values_reach_the_kth(kind):
    for keys, _, _ in shuffled_pairs(kind):
        for k in {1, len(keys) // 2 + 1, len(keys), len(keys) + 1}:
            reached = (keys <= about_the_kth(np.r_[np.nan, keys, np.nan], k)).sum()
            assert reached >= min(k, len(keys))
            assert reached <= k + k // 32 or kind != "even"
