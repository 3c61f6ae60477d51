"""Published results."""

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import MinMaxScaler

from fastclf import SVC
from svm_twins import assert_svc_optimal, model_gram


def test_cifar(cifar):
    X, y, Q, truth = cifar
    assert abs((SVC().fit(X, y).predict(Q) == truth).sum() - 464) <= 2


@pytest.mark.parametrize(
    ("scaled", "C", "gamma", "right"),
    [(False, 1, 0.25, 2677), (True, 1, 0.25, 3846), (True, 2, 2, 3875)],
)
def test_the_libsvm_guide(data_file, scaled, C, gamma, right):
    (X, y), (Q, truth) = (
        load_svmlight_file(data_file(name)) for name in ("svmguide1", "svmguide1.t")
    )
    if scaled:
        scaler = MinMaxScaler((-1, 1)).fit(X.toarray())
        X, Q = scaler.transform(X.toarray()), scaler.transform(Q.toarray())
    # In the second case one query's margin, 2e-4, is within the solvers' tolerance.
    assert abs((SVC(C=C, gamma=gamma).fit(X, y).predict(Q) == truth).sum() - right) <= (
        right == 3846
    )


def test_heart_scale(data_file):
    X, y = load_svmlight_file(data_file("heart_scale"))
    model = SVC(gamma=1 / 13).fit(X, y)
    assert ((model.predict(X) == y).sum(), len(model.support_)) == (234, 132)
    assert -model.intercept_[0] == pytest.approx(0.4245, abs=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("parameters", [{"gamma": 0.05}, {"kernel": "linear", "C": 100}], ids=str)
def test_a9a_is_solved(data_file, parameters):
    X, y = (part[:2400] for part in load_svmlight_file(data_file("a9a")))
    model = SVC(**parameters).fit(X, y)
    assert_svc_optimal(model, model_gram(model, X), np.asarray(y))
