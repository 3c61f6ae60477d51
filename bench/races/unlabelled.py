from functools import partial
from pkgutil import resolve_name

import numpy as np

from bench import data
from bench.race import Race, Result
from bench.races.linear import fashion, letter


def blobs(count, width, centres):
    from sklearn.datasets import make_blobs

    X, y = make_blobs(count, width, centers=centres, cluster_std=width**0.5, random_state=0)
    return data.Data(X, y, X, y)


def mixture(name, load, count, kind, steps=20):
    """One seed gives both the same start and the same steps."""

    def by(package):
        def prepare(given):
            model, X = resolve_name(f"{package}.mixture.GaussianMixture"), given.X.astype(float)

            def run():
                fitted = model(
                    count, covariance_type=kind, max_iter=steps, tol=0, random_state=0
                ).fit(X)
                return Result(None, lambda: -fitted.score(X))

            return run

        return prepare

    name = f"GaussianMixture, {count} {kind}, {steps} steps, {name}"
    return Race(name, load, by("fastclf"), {"scikit-learn": by("sklearn")})


def fuzzy(name, load, count, m, steps=100):
    def start(given):
        return np.random.default_rng(0).dirichlet(np.ones(count), len(given.X))

    def ours(given):
        from fastclf import FuzzyCMeans

        model = FuzzyCMeans(count, m, init=start(given), max_iter=steps, tol=0)
        return lambda: Result(None, partial(float, model.fit(given.X).objective_))

    def theirs(given):
        from skfuzzy import cmeans

        X, init = given.X.astype(float).T, start(given).T
        return lambda: Result(None, partial(float, cmeans(X, count, m, 0, steps, init=init)[4][-1]))

    return Race(
        f"FuzzyCMeans, {count} clusters, m = {m}, {steps} steps, {name}",
        load,
        ours,
        {"scikit-fuzzy": theirs},
        10,
    )


def two_classes():
    from sklearn.datasets import make_classification

    X, y = make_classification(51_000, 50, n_informative=10, random_state=0)
    return data.Data(X[1000:], np.where(np.arange(50_000) < 100, y[1000:], -1), X[:1000], y[:1000])


def at_size(name):
    def prepare(given):
        kind = resolve_name(f"fastclf.{name}")
        return lambda: kind(random_state=0).fit(given.X, given.y).predict(given.Q)

    return Race(f"{name}, 50,000 x 50, 100 labels", two_classes, prepare, {}, most_megabytes=2000)


RACES = [
    *(mixture("letter", letter, 26, kind) for kind in ("full", "tied", "diag", "spherical")),
    mixture("200,000 x 2", partial(blobs, 200_000, 2, 5), 5, "full"),
    mixture("5,000 x 200", partial(blobs, 5000, 200, 5), 5, "full"),
    mixture("Fashion-MNIST 10,000", fashion, 10, "diag"),
    mixture("iris", data.iris, 3, "full"),
    mixture("iris", data.iris, 3, "diag"),
    fuzzy("letter", letter, 26, 2),
    fuzzy("letter", letter, 26, 1.3),
    fuzzy("200,000 x 2", partial(blobs, 200_000, 2, 5), 5, 2),
    fuzzy("Fashion-MNIST 10,000", data.first(data.fashion, 10_000), 10, 1.3),
    fuzzy("iris", data.iris, 3, 2, 20),
    *map(at_size, ["SemiBoost", "LaplacianSVC", "TransductiveSVC"]),
]
