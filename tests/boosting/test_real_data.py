import numpy as np
import pytest
from sklearn import ensemble, tree
from sklearn.datasets import load_svmlight_file

from fastclf.ensemble import AdaBoostClassifier
from fastclf.tree import DecisionTreeClassifier


@pytest.fixture(scope="module")
def letter(data_file):
    cells = np.loadtxt(data_file("letter-recognition.data"), str, delimiter=",")
    return cells[:, 1:].astype(np.float32), cells[:, 0]


def assert_same_rounds(X, y, rounds=50):
    """Stumps may name different columns only where both part the rows alike."""
    ours = AdaBoostClassifier(n_estimators=rounds).fit(X, y)
    theirs = ensemble.AdaBoostClassifier(n_estimators=rounds, random_state=0).fit(X, y)
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, rtol=1e-9)
    np.testing.assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, rtol=1e-9)
    for own, other in zip(ours.estimators_, theirs.estimators_, strict=True):
        np.testing.assert_array_equal(own.predict(X), other.predict(X))
        if own.tree_.feature[0] == other.tree_.feature[0]:
            assert own.tree_.threshold[0] == other.tree_.threshold[0]
        else:
            assert own.tree_.feature[0] < other.tree_.feature[0]
            assert len(set(zip(own.apply(X), other.apply(X), strict=True))) == 2


def test_the_published_cifar_result(cifar):
    X, y, Q, truth = cifar
    assert (AdaBoostClassifier().fit(X, y).predict(Q) == truth).sum() == 242


def test_rounds_on_cifar(cifar):
    assert_same_rounds(cifar[0][:2000, ::16], cifar[1][:2000], 30)


def test_rounds_on_letter(letter):
    assert_same_rounds(*letter)


@pytest.mark.parametrize("name", ["a9a", "svmguide1", "heart_scale"])
def test_rounds_on_libsvm_files(data_file, name):
    X, y = load_svmlight_file(data_file(name), dtype=np.float32)
    dense = X.toarray()
    assert_same_rounds(dense, y)
    assert AdaBoostClassifier().fit(X, y).rules() == AdaBoostClassifier().fit(dense, y).rules()


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_a_full_tree_on_letter(letter, criterion):
    X, y = letter
    ours, theirs = (
        kind(criterion=criterion, random_state=0).fit(X[:16_000], y[:16_000])
        for kind in (DecisionTreeClassifier, tree.DecisionTreeClassifier)
    )
    assert ours.score(X[:16_000], y[:16_000]) == 1
    assert ours.get_n_leaves() == pytest.approx(theirs.get_n_leaves(), rel=0.01)
    assert ours.score(X[16_000:], y[16_000:]) > theirs.score(X[16_000:], y[16_000:]) - 0.005
