"""scikit-learn's own tests, and its estimator checks, against our classes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn
from sklearn.utils import all_estimators, get_tags
from sklearn.utils.estimator_checks import check_estimator

import fastclf
from families import FAMILIES, SUBJECTS, blobs


@pytest.mark.skipif(
    not sklearn.__version__.startswith("1.10."), reason="the cases are listed for scikit-learn 1.10"
)
@pytest.mark.parametrize("family", [name for name in FAMILIES if FAMILIES[name].SKLEARN_MODULES])
def test_installed_test_modules(family, tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "sklearn_swap", "--family", family]
    command += ["-p", "no:cacheprovider", "--tb=short", "--disable-warnings"]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    print(run.stdout[-20_000:], run.stderr[-5_000:])
    assert run.returncode == 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("subject", SUBJECTS, ids=str)
def test_estimator_checks(subject):
    if not get_tags(subject.estimator).input_tags.two_d_array:
        pytest.skip("the checks give 2-D input, and this takes images")
    results = check_estimator(
        subject.estimator, expected_failed_checks=subject.failing_checks, on_fail=None
    )
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failed, "\n".join(f"{name}: {error!r}" for name, error in failed.items())
    assert sum(result["status"] == "passed" for result in results) > 20


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_its_default_parameters_are_accepted():
    X, y = blobs()
    for name, theirs in all_estimators():
        if hasattr(fastclf, name):
            parameters = theirs().get_params()
            parameters.pop("categorical_features", None)  # see docs/compatibility.md
            model = getattr(fastclf, name)(**parameters).fit(abs(X), y)
            assert hasattr(model, "predict_proba") == hasattr(theirs(), "predict_proba"), name
