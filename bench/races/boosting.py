from functools import partial
from importlib import import_module

import numpy as np

from bench import data
from bench.race import Race, estimator

ADABOOST, TREE = "ensemble.AdaBoostClassifier", "tree.DecisionTreeClassifier"
# Ties decide much of a full tree, so scikit-learn's own accuracy moves this far with its seed.
TIED_SPLITS_ROOM = 0.015


def by_column(rows):
    """scikit-learn's trees work in float32, and read a column at a time."""
    return np.asfortranarray(rows, np.float32) if isinstance(rows, np.ndarray) else rows.astype("f")


def by_mlpack(given):
    import mlpack

    X, Q, y = given.X.astype(np.float64), given.Q.astype(np.float64), given.y.astype(np.uint64)

    def run():
        model = mlpack.adaboost_train(training=X, labels=y, iterations=50)["output_model"]
        return mlpack.adaboost_classify(input_model=model, test=Q)["predictions"]

    return run


def race(name, path, load, target=2, others=None, slow=False, megabytes=None, **parameters):
    """Only scikit-learn's stumps must agree: deep trees have ties, and mlpack's stumps differ."""
    sklearn = estimator(f"sklearn.{path}", convert=by_column, random_state=0, **parameters)
    peers, slow_peers = (others or {}), {"scikit-learn": sklearn}
    if not slow:
        peers, slow_peers = slow_peers | peers, {}
    ours = estimator(f"fastclf.{path}", random_state=0, **parameters)
    agreement = 0.97 if path == ADABOOST and not others else 0
    room = TIED_SPLITS_ROOM if path == TREE else 0.005
    return Race(name, load, ours, peers, target, slow_peers, agreement, megabytes, room)


def boosted_trees(package, depth):
    def prepare(given):
        tree = import_module(f"{package}.tree").DecisionTreeClassifier(max_depth=depth)
        convert = by_column if package == "sklearn" else None
        return estimator(f"{package}.{ADABOOST}", tree, convert=convert, random_state=0)(given)

    return prepare


def predicting(name, path, load, one_by_one=False):
    """The model is fitted outside the clock."""

    def entrant(package, given):
        module, _, kind = f"{package}.{path}".rpartition(".")
        model = getattr(import_module(module), kind)(random_state=0).fit(given.X, given.y)
        Q = given.Q.astype(np.float32)
        batches = [row[None] for row in Q] if one_by_one else [Q]
        return lambda: np.concatenate([model.predict(batch) for batch in batches])

    return Race(
        name, load, partial(entrant, "fastclf"), {"scikit-learn": partial(entrant, "sklearn")}
    )


MLPACK = {"mlpack": by_mlpack}
MILLION = partial(data.normal_points, 1_000_000, 10_000, 100, np.float32)

RACES = [
    race("AdaBoost, CIFAR, uint8", ADABOOST, data.cifar, 20, MLPACK, slow=True),
    race("AdaBoost, 768 ReLU features, float32", ADABOOST, data.relu_features, 6, MLPACK, True),
    race("AdaBoost, a9a dense", ADABOOST, data.a9a, 20),
    race("AdaBoost, a9a sparse", ADABOOST, partial(data.a9a, dense=False)),
    race("AdaBoost, 20 Newsgroups TF-IDF", ADABOOST, data.newsgroups),
    race("AdaBoost, 200,000 x 4", ADABOOST, partial(data.normal_points, 200_000, 10_000, 4)),
    race("AdaBoost, 1,000,000 x 100, float32", ADABOOST, MILLION, slow=True, megabytes=1200),
    race("AdaBoost, iris", ADABOOST, data.iris),
    Race(
        "AdaBoost, trees of depth 5, letter",
        data.letter,
        boosted_trees("fastclf", 5),
        {"scikit-learn": boosted_trees("sklearn", 5)},
    ),
    predicting("AdaBoost, predict, a9a dense", ADABOOST, data.a9a),
    predicting("AdaBoost, one query at a time, iris", ADABOOST, data.iris, one_by_one=True),
    race("Tree, CIFAR, uint8", TREE, data.cifar, 5),
    race("Tree, letter", TREE, data.letter),
    race("Tree, letter, entropy", TREE, data.letter, criterion="entropy"),
    race("Tree, 768 ReLU features, float32", TREE, data.relu_features),
    race("Tree, 20 Newsgroups TF-IDF", TREE, data.newsgroups),
    race("Tree, iris", TREE, data.iris),
    predicting("Tree, predict, letter", TREE, data.letter),
    predicting("Tree, one query at a time, iris", TREE, data.iris, one_by_one=True),
]
