"""fastclf's side of every race under pytest-benchmark: `python -m pytest bench`."""

import numpy as np
import pytest

from bench.race import Result, UnavailableError
from bench.races import RACES


@pytest.mark.parametrize("name", RACES)
def test_race(benchmark, name):
    try:
        data = RACES[name].data()
    except UnavailableError as error:
        pytest.skip(str(error))
    run = RACES[name].ours(data)
    results = run(), benchmark.pedantic(run, rounds=5)
    first, last = (r.predictions if isinstance(r, Result) else r for r in results)
    if last is not None:
        benchmark.extra_info["accuracy"] = float(np.mean(last == data.truth))
    np.testing.assert_array_equal(last, first)
