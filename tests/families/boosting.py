import numpy as np

from families import Subject
from fastclf.ensemble import AdaBoostClassifier
from fastclf.tree import DecisionTreeClassifier


def _long_fit(estimator):
    rng = np.random.default_rng(0)
    X = rng.random((100_000, 40), np.float32)
    if isinstance(estimator, AdaBoostClassifier):
        estimator.set_params(n_estimators=100_000)
        y = X.sum(axis=1) > 20
    else:
        X[:, 0] = np.arange(len(X))
        X[:, 1:] = X[:, :1]
        y = np.arange(len(X)) % 2  # each split takes off one row
    return lambda: estimator.fit(X, y)


SUBJECTS = [
    Subject(AdaBoostClassifier(), slow=_long_fit),
    Subject(AdaBoostClassifier(n_estimators=10, loss="log")),
    Subject(DecisionTreeClassifier(), slow=_long_fit),
]

SKLEARN_CLASSES = [AdaBoostClassifier, DecisionTreeClassifier]
SKLEARN_MODULES = [
    "sklearn.ensemble.tests.test_weight_boosting",
    "sklearn.tree.tests.test_tree",
    "sklearn.tree.tests.test_monotonic_tree",
    "sklearn.tree.tests.test_export",
]
SKLEARN_FAILURES = {}
