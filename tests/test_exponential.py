import numba
import numpy as np
import pytest

from fastclf.kernels.exponential import exp, log1p

pytestmark = pytest.mark.vectors


@numba.njit
def exponentials(values, out):
    for i in range(len(values)):
        out[i] = exp(values[i])
    return out


def test_within_two_units_in_the_last_place():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.uniform(-708, 709, 50_000), rng.normal(size=50_000)])
    np.testing.assert_array_max_ulp(exponentials(values, np.empty_like(values)), np.exp(values), 2)


def test_ends():
    values = np.array([0, -709, -1e300, -np.inf, 710, 1e300, np.inf, np.nan])
    expected = [1, 0, 0, 0, np.inf, np.inf, np.inf, np.nan]
    np.testing.assert_array_equal(exponentials(values, np.empty_like(values)), expected)


def test_log1p_keeps_the_digits_of_small_values():
    @numba.njit
    def logs(values):
        return np.array([log1p(value) for value in values])

    values = np.concatenate([np.linspace(0, 1, 5001), np.geomspace(1e-300, 1, 5001)])
    np.testing.assert_allclose(logs(values), np.log1p(values), rtol=1e-15, atol=0)
