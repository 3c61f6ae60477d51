"""The same classifiers from fastclf and scikit-learn, on data that needs no download."""

import statistics
import time
import warnings
from collections.abc import Iterator
from importlib import import_module
from typing import NamedTuple

from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

_CLASSIFIERS = {
    "KNeighborsClassifier": "neighbors",
    "SVC": "svm",
    "AdaBoostClassifier": "ensemble",
    "LogisticRegression": "linear_model",
    "MultinomialNB": "naive_bayes",
}
_RUNS = 7


class Entry(NamedTuple):
    classifier: str
    library: str
    accuracy: float
    seconds: float  # the median, which leaves out the run that compiles


def race_on_digits() -> Iterator[Entry]:
    X, y = load_digits(return_X_y=True)
    for name, module in _CLASSIFIERS.items():
        for library, package in (("fastclf", "fastclf"), ("scikit-learn", "sklearn")):
            kind, times = getattr(import_module(f"{package}.{module}"), name), []
            for _ in range(_RUNS):
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    start = time.perf_counter()
                    predicted = kind().fit(X[::2], y[::2]).predict(X[1::2])
                    times.append(time.perf_counter() - start)
            yield Entry(name, library, (predicted == y[1::2]).mean(), statistics.median(times))
