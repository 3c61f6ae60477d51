from functools import partial

import numpy as np

from bench import data
from bench.data import doubles, first, shuffled_news, singles, sparse_a9a
from bench.race import Race, estimator, one_by_one, with_objective

AGREEMENT = 0.98  # solvers stop at a tolerance, and some peers round to float32
GRID = {"C": [0.1, 1, 10, 100], "gamma": [0.01, 0.03, 0.1, 0.3, 1]}


def letter():
    return data.standardised(data.letter(), np.float64)


def fashion_in_two():
    """Even classes against odd ones."""
    X, y, Q, truth = data.fashion()
    return data.Data(X, y % 2, Q, truth % 2)


def machine(name, load, target=2, slow=False, kind="SVC", megabytes=None, **parameters):
    """scikit-learn is a slow peer where it takes many seconds."""
    sklearn = {"scikit-learn": estimator(f"sklearn.svm.{kind}", convert=doubles, **parameters)}
    intel = {
        "sklearnex": estimator(
            f"sklearnex.svm.{kind}", convert=lambda rows: singles(doubles(rows)), **parameters
        )
    }
    peers, slow_peers = (intel, sklearn) if slow else (sklearn | intel, {})
    ours, agreement = estimator(f"fastclf.{kind}", **parameters), AGREEMENT * (kind == "SVC")
    return Race(f"{kind}, {name}", load, ours, peers, target, slow_peers, agreement, megabytes)


def linear_objective(model, X, y):
    """Summed over the classes, with the intercept penalised as LIBLINEAR does."""
    scores = model.decision_function(X).reshape(len(y), -1)
    signs = np.where(y[:, None] == model.classes_[-scores.shape[1] :], 1, -1)
    losses = np.maximum(0, 1 - signs * scores) ** (1 if model.loss == "hinge" else 2)
    weights = np.append(model.coef_, model.intercept_)
    penalty = np.abs(weights).sum() if model.penalty == "l1" else np.square(weights).sum() / 2
    return penalty + model.C * losses.sum()


def linear(name, load, target=2, **parameters):
    ours = with_objective("fastclf.LinearSVC", linear_objective, lambda rows: rows, parameters)
    peer = with_objective("sklearn.svm.LinearSVC", linear_objective, doubles, parameters)
    return Race(f"LinearSVC, {name}", load, ours, {"scikit-learn": peer}, target, {}, AGREEMENT)


def only_fit(**parameters):
    def prepare(given):
        from fastclf import SVC

        def run():
            SVC(**parameters).fit(given.X, given.y)

        return run

    return prepare


def with_probabilities(name, load, **parameters):
    """The target is at most three times the plain fit."""
    ours, plain = only_fit(probability=True, random_state=0, **parameters), only_fit(**parameters)
    return Race(f"SVC, fit with probabilities, {name}", load, ours, {"plain fit": plain}, 1 / 3)


def search(name, load, Cs, gammas, kernels=("linear", "rbf")):
    def by_grid_search(given):
        from sklearn.model_selection import GridSearchCV

        from fastclf import SVC

        grid = [
            {"kernel": [kernel], "C": Cs} | ({} if kernel == "linear" else {"gamma": gammas})
            for kernel in kernels
        ]
        SVC().fit(given.X[:500], given.y[:500]).predict(given.Q[:9])  # compiles
        model = GridSearchCV(SVC(), grid)
        return lambda: model.fit(given.X, given.y).predict(given.Q)

    ours = estimator("fastclf.SVCCV", Cs, gammas, kernels)
    return Race(f"SVCCV, {name}", load, ours, {"GridSearchCV": by_grid_search}, 3, {}, 0.97)


def one_query(kind, name, load):
    ours, peers = one_by_one(f"fastclf.{kind}"), {"scikit-learn": one_by_one(f"sklearn.svm.{kind}")}
    name = f"{kind}, one query at a time, {name}"
    return Race(name, first(load, None, 100), ours, peers, least_agreement=AGREEMENT)


RACES = [
    machine("CIFAR, uint8", data.cifar, 25, slow=True, gamma=8e-8),
    machine(
        "CIFAR standardised, float32",
        lambda: data.standardised(data.cifar()),
        8,
        slow=True,
        gamma=1 / 3072,
    ),
    machine("letter standardised", letter, 8, C=10, gamma=1 / 16),
    machine("a9a dense", data.a9a, 5, slow=True, gamma=0.05),
    machine("Fashion-MNIST, ten classes", data.fashion, 5, slow=True, megabytes=2000),
    machine("Fashion-MNIST, two classes", fashion_in_two, 5, slow=True, megabytes=2000),
    machine("linear kernel, letter", letter, kernel="linear"),
    machine("polynomial kernel, letter", letter, kernel="poly", coef0=1),
    machine(
        "20 Newsgroups TF-IDF, 3,000 posts", first(shuffled_news, 3000, 1000), slow=True, gamma=1
    ),
    machine("iris", data.iris),
    machine("letter, 1,000 rows", first(letter, 1000, 1000)),
    machine("letter, 5,000 rows", first(letter, 5000, 1000), kind="SVR", C=10),
    machine("iris", data.iris, kind="SVR"),
    one_query("SVC", "iris", data.iris),
    one_query("SVC", "letter", first(letter, 4000, 100)),
    with_probabilities("CIFAR", data.cifar),
    with_probabilities("letter", letter, C=10),
    with_probabilities("a9a", data.a9a, gamma=0.05),
    search(
        "CIFAR 3,000", partial(data.cifar, 3000), [0.1, 1, 10, 100], [2e-8, 8e-8, 3e-7], ["rbf"]
    ),
    search("letter 3,000", first(letter, 3000, 1000), GRID["C"], GRID["gamma"]),
    search("a9a 3,000", first(data.a9a, 3000, 1000), GRID["C"], GRID["gamma"]),
    linear("20 Newsgroups TF-IDF", data.newsgroups, 4),
    linear("20 Newsgroups, hinge", data.newsgroups, loss="hinge"),
    linear("20 Newsgroups, L1", data.newsgroups, penalty="l1"),
    linear("a9a sparse", sparse_a9a),
    linear("a9a sparse, hinge", sparse_a9a, loss="hinge"),
    linear("a9a sparse, 5,000 rows, L1", first(sparse_a9a, 5000), penalty="l1"),
    linear("letter standardised", letter),
    linear(
        "Fashion-MNIST 5,000 / 255",
        lambda: data.transformed(first(data.fashion, 5000, 1000)(), lambda rows: rows / 255),
        C=0.1,
    ),
    linear("iris", data.iris),
    one_query("LinearSVC", "iris", data.iris),
]
