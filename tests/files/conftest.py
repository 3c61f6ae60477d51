import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from fastclf.cli import main


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    kind = np.arange(90) % 3
    return pd.DataFrame(
        {
            "stem length": (5 + 2 * kind + rng.normal(size=90)).round(2),
            "price": (1500 + 900 * kind + 300 * rng.normal(size=90)).round(2),
            "颜色": np.array(["红色", "绿色", "light blue"])[(kind + (rng.random(90) < 0.2)) % 3],
            "leaves": rng.integers(30, size=90),
            "kind": np.array(["玫瑰", "NA", "tulip"])[kind],
        }
    )


@pytest.fixture
def command():
    """command(line) is the result of a run that must succeed, or fail with the text `fails`."""

    def run(line, fails=None, stdin=None):
        result = CliRunner().invoke(main, shlex.split(line), stdin, catch_exceptions=False)
        assert (result.exit_code != 0) == (fails is not None), result.output
        assert (fails or "") in result.stderr
        return result

    return run
