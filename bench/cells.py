"""The models and the data sets of the sweep."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from bench import stand_ins
from bench.race import Data
from bench.timing import OURS


class Shape(NamedTuple):
    rows: int
    width: int
    classes: int
    form: str = "float64"

    def __str__(self):
        return f"{self.rows:,} x {self.width:,}, {self.classes} classes, {self.form}"


_FORMS = "float64 float32 uint8 Fortran frame noise tails duplicates"
SHAPES = [
    Shape(150, 4, 3),
    Shape(10_000, 4, 2),
    *(Shape(10_000, 50, 10, form) for form in _FORMS.split()),
    Shape(10_000, 50, 100),
    Shape(10_000, 5000, 10, "sparse"),
    Shape(2000, 3072, 10, "float32"),
    Shape(100_000, 4, 2),
    Shape(1_000_000, 4, 2),
    Shape(1_000_000, 20, 5, "float32"),
]


def generate(shape, rows, queries):
    """Overlapping classes with no negative value, unless the form says otherwise."""
    import pandas as pd
    import scipy.sparse as sp

    rng, count, form = np.random.default_rng(0), rows + queries, shape.form
    y = np.arange(count) % shape.classes
    rng.shuffle(y[:rows])
    centres = rng.normal(size=(shape.classes, shape.width)) * min(1, 3 / shape.width**0.5)
    if form == "sparse":
        columns = (
            shape.width * rng.random((count, 50)) ** 3
            + 7 * y[:, None] * (rng.random((count, 50)) < 0.2)
        ) % shape.width
        places = np.arange(count, dtype=np.int32).repeat(50), columns.astype(np.int32).ravel()
        X = sp.csr_matrix((rng.random(50 * count) / 4, places), (count, shape.width))
    else:
        noise = (
            rng.standard_t(2, (count, shape.width))
            if form == "tails"
            else rng.normal(size=(count, shape.width))
        )
        X = rng.random(noise.shape) if form == "noise" else np.abs(centres[y] + noise + 2)
        X = X[:1].repeat(count, axis=0) if form == "duplicates" else X
    convert = {
        "float32": np.float32,
        "uint8": lambda part: np.minimum(30 * part, 255).astype(np.uint8),
        "Fortran": np.asfortranarray,
        "frame": lambda part: pd.DataFrame(part).add_prefix("x"),
    }.get(form, lambda part: part)
    return Data(convert(X[:rows]), y[:rows], convert(X[rows:]), y[rows:])


class Model(NamedTuple):
    """`peer` is a path in the peer's library, by default ours, or it makes a stand-in.

    A data set is cut to `most_rows` and `most_cells`. Its large ones are left out instead.
    """

    path: str
    parameters: dict = {}  # noqa: RUF012
    most_rows: int = 10**6
    most_cells: float = 1e9
    peer: str | Callable | None = None
    leaves_out: tuple = ()  # forms that it or its peer does not take
    power: int = 1  # of the rows, in the time to fit them and answer as many
    megabytes: float = 0  # that its settings or its answer may take, whatever a smaller input did

    def make(self, library):
        """Raises ImportError or AttributeError if the library has no such model."""
        if self.path == "metrics.pairwise_distances":
            return stand_ins.Distances(library, **self.parameters)
        if library == "sklearn" and callable(self.peer):
            return self.peer(**self.parameters)
        path = self.peer if library != OURS and isinstance(self.peer, str) else self.path
        estimator = resolve_name(f"{library}.{path}")(**self.parameters)
        is_parallel = library != OURS and any(
            part in path for part in ("neighbors", "SGD", "Percep")
        )
        return estimator.set_params(n_jobs=-1) if is_parallel else estimator

    def __str__(self):
        shown = {
            k: v for k, v in self.parameters.items() if k not in ("random_state", "max_iter", "tol")
        }
        return " ".join([self.path.split(".")[1], *(f"{k}={v}" for k, v in shown.items())])


_SEED, _DENSE = {"random_state": 0}, ("sparse",)
_STEPS = {"max_iter": 5, "tol": 0, **_SEED}
_ONLY_BYTES = tuple({shape.form for shape in SHAPES} - {"uint8"})
_PAIRS = {"power": 2}
_MACHINE = {"power": 2, "megabytes": 1200}  # cache_size
_LINEAR_SVC = {"most_rows": 10**5, "most_cells": 5e5}
MODELS = [
    Model("neighbors.KNeighborsClassifier", most_cells=7e6, **_PAIRS),
    Model(
        "neighbors.KNeighborsClassifier",
        {"n_neighbors": 500, "weights": "distance"},
        10**5,
        **_PAIRS,
    ),
    Model("neighbors.KNeighborsClassifier", {"metric": "manhattan"}, 10**4, 1e6, **_PAIRS),
    Model("neighbors.KNeighborsRegressor", {"metric": "cosine"}, 10**4, **_PAIRS),
    Model("neighbors.NearestNeighbors", {"radius": 7.5}, 10**4, **_PAIRS),
    Model(
        "neighbors.KNeighborsClassifierCV",
        {"n_neighbors": (1, 5, 9)},
        3000,
        1e6,
        stand_ins.neighbour_grid,
        **_PAIRS,
    ),
    Model(
        "neighbors.ParzenClassifier",
        {"bandwidth": 1.0},
        2000,
        1e6,
        stand_ins.KernelDensities,
        _DENSE,
        **_PAIRS,
    ),
    *(
        Model("metrics.pairwise_distances", {"metric": metric}, 2000, power=2, megabytes=900)
        for metric in ("euclidean", "cosine")
    ),
    Model("svm.SVC", most_rows=3000, most_cells=2e6, **_MACHINE),
    Model("svm.SVR", most_rows=3000, most_cells=2e6, **_MACHINE),
    Model(
        "svm.SVCCV",
        {"Cs": (1, 10), "gammas": ("scale",), "kernels": ("rbf",)},
        1000,
        5e5,
        stand_ins.machine_grid,
        **_MACHINE,
    ),
    Model("svm.LinearSVC", **_LINEAR_SVC),
    Model(
        "ensemble.AdaBoostClassifier", {"n_estimators": 10}, 10**5, 5e5, leaves_out=("duplicates",)
    ),
    Model("tree.DecisionTreeClassifier", _SEED, 10**5, 5e5),
    Model("naive_bayes.GaussianNB", leaves_out=_DENSE),
    Model("naive_bayes.MultinomialNB"),
    Model("naive_bayes.ComplementNB"),
    Model("naive_bayes.BernoulliNB", {"binarize": 0.1}),
    Model(
        "naive_bayes.CategoricalNB",
        {"min_categories": 256},
        leaves_out=_ONLY_BYTES,
    ),
    Model("naive_bayes.NaiveBayes", peer="naive_bayes.GaussianNB", leaves_out=_DENSE),
    Model(
        "bayes.GaussianBayes",
        most_cells=4e6,
        peer="discriminant_analysis.QuadraticDiscriminantAnalysis",
        leaves_out=_DENSE,
    ),
    Model("linear_model.LogisticRegression", most_cells=7e6),
    Model("linear_model.RidgeClassifier"),
    Model("linear_model.SGDClassifier", _STEPS | {"tol": None}, most_cells=7e6),
    Model("linear_model.Perceptron", _STEPS | {"tol": None}, 10**5),
    Model("neural_network.MLPClassifier", _STEPS, 10**5),
    Model("cluster.KMeans", _STEPS | {"max_iter": 20}),
    Model("mixture.GaussianMixture", {"n_components": 4, **_STEPS}, 10**5, 5e5, leaves_out=_DENSE),
    Model(
        "cluster.FuzzyCMeans",
        {"n_clusters": 4, **_STEPS},
        10**5,
        peer=stand_ins.CMeans,
        leaves_out=_DENSE,
    ),
    Model(
        "neural_network.RBFNetworkClassifier",
        _SEED,
        10**4,
        peer=stand_ins.RadialNetwork,
        leaves_out=_DENSE,
    ),
    # These have no peer in Python, so only their growth is checked.
    *(
        Model(f"bayes.{name}", most_rows=0)
        for name in ("SPODE", "AODE", "TAN", "BayesNetClassifier")
    ),
    *(
        Model(f"semi_supervised.{name}", _SEED, 0, **_MACHINE)
        for name in ("SemiBoost", "LaplacianSVC", "TransductiveSVC")
    ),
]
