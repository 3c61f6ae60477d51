import numpy as np

from families import Subject
from fastclf.semi_supervised import LaplacianSVC, SemiBoost, TransductiveSVC


def _long_fit(estimator):
    rng = np.random.default_rng(0)
    X, y = (
        rng.normal(size=(60_000, 60)),
        np.where(np.arange(60_000) < 3000, rng.integers(20, size=60_000), -1),
    )
    return lambda: estimator.fit(X, y)


_MARKER = {"check_classifiers_classes": "-1 marks an unlabelled row, as for scikit-learn's own"}

SUBJECTS = [
    Subject(kind(), slow=_long_fit, failing_checks=_MARKER)
    for kind in (SemiBoost, LaplacianSVC, TransductiveSVC)
]
SKLEARN_MODULES = []
