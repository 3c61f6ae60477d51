"""Files that a release wrote must open in every later one. Never rewrite them.

To add the files of new estimators: PYTHONPATH=tests python tests/storage/test_released.py
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from sklearn.base import clone

import fastclf
from families import SUBJECTS

FOLDER = Path(__file__).with_name("released")
METHODS = "predict", "predict_proba", "decision_function", "transform", "kneighbors"


def answers(model, Q):
    return {name: np.asarray(getattr(model, name)(Q)) for name in METHODS if hasattr(model, name)}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.model")), ids=lambda path: path.stem)
def test_a_released_file_gives_its_answers(path):
    with np.load(path.with_suffix(".npz")) as expected:
        found = answers(fastclf.load(path), expected["Q"])
        assert {*found, "Q"} >= {*expected}
        for name in {*expected} - {"Q"}:
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-4)


def test_every_estimator_has_a_file():
    assert {type(s.estimator).__name__ for s in SUBJECTS} <= {p.stem for p in FOLDER.iterdir()}


TABLE = pa.table(
    {
        "note": ["win a prize", "see you at noon", "免费中奖", "中午见", "a prize at noon", "你好"],
        "size": [1.5, None, 0.25, 4.0, 2.0, 3.0],
        "hue": ["red", "blue", None, "blue", "red", "07"],
        "kind": ["spam", "01", "spam", "01", "spam", "1"],
    }
)


@pytest.mark.parametrize("name", ["logistic", "nb"])
def test_a_released_file_of_the_command_line(name):
    model = fastclf.load(FOLDER / "tables" / f"{name}.model")
    assert model.classes_.tolist() == ["01", "1", "spam"]
    expected = np.load(FOLDER / "tables" / f"{name}.npy")
    np.testing.assert_allclose(model.predict_proba(TABLE), expected, rtol=1e-4)


if __name__ == "__main__":
    (FOLDER / "tables").mkdir(exist_ok=True)
    for name in ("logistic", "nb"):
        if not (path := FOLDER / "tables" / f"{name}.model").exists():
            fastclf.save(
                model := fastclf.batch.train(name, TABLE[1:], text="note", scale=True), path
            )
            np.save(path.with_suffix(".npy"), model.predict_proba(TABLE))
    for subject in SUBJECTS:
        if not (path := FOLDER / f"{type(subject.estimator).__name__}.model").exists():
            model, Q = clone(subject.estimator), subject.data(6, 6, 1)[0]
            if "n_estimators" in model.get_params():
                model.set_params(n_estimators=4)
            fastclf.save(model.fit(*subject.data(45, 6, 0)), path)
            np.savez(path.with_suffix(".npz"), Q=Q, **answers(model, Q))
