"""What the shared tests need to know of each family of estimators.

A module here defines:

SUBJECTS        a `Subject` for each estimator, for the contract test and the estimator checks
SKLEARN_CLASSES the classes that replace scikit-learn's namesakes in its own tests
SKLEARN_FUNCTIONS optional, the functions that do so
SKLEARN_MODULES the test modules of scikit-learn to run that way
SKLEARN_FAILURES {pattern of a test's name and id: reason} for the cases that we fail; `*` is a
                wildcard, and a pattern that no failing case matches is an error
SKLEARN_UNSTEADY optional, those patterns whose cases hang on rounding, and pass on some CPUs
SKLEARN_OTHERS  optional, patterns of slow cases that use none of our classes, to leave out
SKLEARN_LEAST_SHARE optional, where listed cases are more than a tenth of the family's
SKLEARN_BASES   optional, {name: our class}: where a test picks its arguments by `issubclass` with
                a private base of that name, our class counts too
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np


def blobs(count=240, width=6, seed=0):
    """Three overlapping classes of rows with no negative value."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 3
    return np.abs(rng.normal(size=(count, width)) + 2 * (np.arange(width) % 3 == y[:, None])), y


def weight_checks(reason):
    """`failing_checks` for an estimator in which a weight is not exactly a repeated row."""
    kinds = "dense", "sparse"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}


@dataclass(frozen=True)
class Subject:
    estimator: Any
    data: Callable = blobs  # data(count, width, seed) gives X and integer labels
    # slow(estimator) prepares a call that would run for many seconds, and returns it. None if
    # the estimator only makes a pass or two over its input.
    slow: Callable | None = None
    failing_checks: dict[str, str] = field(default_factory=dict)  # of `check_estimator`
    takes_text: bool = False  # any value can be a category, so infinity and text are no error

    def __str__(self):
        return " ".join(repr(self.estimator).split())


FAMILIES = {
    module.name: import_module(f"{__name__}.{module.name}")
    for module in pkgutil.iter_modules(__path__)
}
SUBJECTS = [subject for family in FAMILIES.values() for subject in family.SUBJECTS]
