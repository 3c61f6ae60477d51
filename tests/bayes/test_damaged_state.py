"""A model whose arrays do not fit together is refused when it is loaded."""

import numpy as np
import pytest
from sklearn.base import clone

from families import blobs
from families.bayes import SUBJECTS
from fastclf import TAN, GaussianBayes

# Reports, which nothing reads back.
UNUSED = {"epsilon_", "feature_all_", "n_categories_", "mutual_information_", "shrinkage_"}
FREE_LENGTH = {"_edges", "_super_parents", "_extra"}
CASES = [(subject.estimator, subject.data(60, 6, 0)) for subject in SUBJECTS]
CASES += [(GaussianBayes(), blobs(9, 30)), (GaussianBayes("diagonal", estimation="bayes"), blobs())]


def load(model, **changes):
    type(model).__new__(type(model)).__setstate__(model.__getstate__() | changes)


def spoiled(value):
    if isinstance(value, list):
        return [value[:-1], [value[0][None], *value[1:]], "text"]
    longer = [np.insert(value, 0, 1, axis) for axis in range(value.ndim)]
    return [*longer, value[None], value.astype(complex), "text"]


@pytest.mark.parametrize(("estimator", "data"), CASES, ids=[repr(case[0]) for case in CASES])
def test_every_array_is_checked(estimator, data):
    model = clone(estimator).fit(*data)
    load(model)
    for name, value in model.__getstate__().items():
        if isinstance(value, np.ndarray | list) and name not in UNUSED:
            for wrong in spoiled(value)[-3 if name in FREE_LENGTH else 0 :]:
                with pytest.raises(ValueError, match=r"damaged|do not match"):
                    load(model, **{name: wrong})


@pytest.mark.parametrize("index", [-1, 10**6])
def test_indices_are_checked(index):
    for model, name in [
        (TAN().fit(*blobs()), "_edges"),
        (GaussianBayes().fit(*blobs(9, 30)), "_labels"),
    ]:
        with pytest.raises(ValueError, match=name):
            load(model, **{name: np.full_like(getattr(model, name), index)})
