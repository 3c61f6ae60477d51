from functools import partial
from pkgutil import resolve_name

import numpy as np
from scipy.special import log_softmax

from bench import data
from bench.data import doubles, first, shuffled_news, sparse_a9a
from bench.race import Race, Result, UnavailableError, estimator, one_by_one, with_objective

LOGISTIC, MLP = "linear_model.LogisticRegression", "neural_network.MLPClassifier"
RIDGE, SGD = "linear_model.RidgeClassifier", "linear_model.SGDClassifier"


def cifar():
    return data.standardised(data.cifar())


def letter():
    return data.standardised(data.letter(), np.float64)


def fashion(rows=10_000):
    return data.transformed(first(data.fashion, rows)(), lambda X: X / np.float32(255))


def cancer():
    from sklearn.datasets import load_breast_cancer

    X, y = load_breast_cancer(return_X_y=True)
    return data.Data(X, y, X, y)


def floats(rows):
    return doubles(rows) if rows.dtype != np.float32 else rows


def cross_entropy(C, model, X, y):
    scores, ratio = model.decision_function(X).astype(float), model.l1_ratio
    scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
    penalty = ratio * np.abs(model.coef_).sum() + (1 - ratio) * np.square(model.coef_).sum() / 2
    return penalty / C - log_softmax(scores, axis=1)[np.arange(len(y)), y].sum()


def squared_errors(model, X, y):
    scores = model.decision_function(X).astype(float).reshape(len(y), -1)
    signs = np.where(y[:, None] == model.classes_[-scores.shape[1] :], 1, -1)
    return np.square(scores - signs).sum() + model.alpha * np.square(model.coef_).sum()


def logistic(name, load, target=2, solver="lbfgs", **parameters):
    objective = partial(cross_entropy, parameters.get("C", 1))

    def peer(package, solver):
        chosen = {"solver": solver, **parameters}
        return with_objective(f"{package}.{LOGISTIC}", objective, floats, chosen)

    def intel(data):
        try:
            resolve_name(f"sklearnex.{LOGISTIC}")()
        except TypeError:
            raise UnavailableError("it needs scikit-learn 1.9 in FASTCLF_INTEL_PATH") from None
        return peer("sklearnex", solver)(data)

    peers = {"scikit-learn": peer("sklearn", "auto"), "sklearnex": intel}
    if solver != "lbfgs":
        peers[f"scikit-learn, {solver}"] = peer("sklearn", solver)
    ours = with_objective(f"fastclf.{LOGISTIC}", objective, lambda rows: rows, parameters)
    return Race(f"Logistic, {name}", load, ours, peers, target)


def ridge(name, load):
    ours = with_objective(f"fastclf.{RIDGE}", squared_errors, lambda rows: rows, {})
    peers = {"scikit-learn": with_objective(f"sklearn.{RIDGE}", squared_errors, floats, {})}
    return Race(f"Ridge, {name}", load, ours, peers, least_agreement=0.98)


def same_steps(name, path, load, **parameters):
    """Both take the same steps in the same order, so their answers agree."""
    threads = {"n_jobs": -1} if path == SGD else {}
    peers = {"scikit-learn": estimator(f"sklearn.{path}", convert=floats, **parameters, **threads)}
    return Race(name, load, estimator(f"fastclf.{path}", **parameters), peers, least_agreement=0.97)


def sgd(name, load, **parameters):
    steps = {"shuffle": False, "tol": None, "max_iter": 10, "learning_rate": "invscaling"}
    return same_steps(f"SGD, 10 epochs, {name}", SGD, load, **steps, **parameters)


def mlp(name, load, epochs):
    return same_steps(f"MLP, {epochs} epochs, {name}", MLP, load, max_iter=epochs, random_state=0)


def one_query(name, path):
    ours, peer = (
        one_by_one(f"{package}.{path}", random_state=0) for package in ("fastclf", "sklearn")
    )
    return Race(f"{name}, one query at a time, iris", data.iris, ours, {"scikit-learn": peer})


def inertia(centres, X):
    from fastclf import NearestNeighbors

    return np.square(NearestNeighbors(n_neighbors=1).fit(centres).kneighbors(X)[0]).sum()


def kmeans(name, load, count, steps=20):
    """The same steps from the same rows."""

    def start(X):
        return X[np.random.default_rng(0).choice(len(X), count, replace=False)]

    def by_class(package):
        def prepare(given):
            kind, X = resolve_name(f"{package}.cluster.KMeans"), given.X
            X = X if package == "fastclf" or X.dtype.kind == "f" else X.astype(np.float32)

            def run():
                centres = kind(count, init=start(X), max_iter=steps, tol=0).fit(X).cluster_centers_
                return Result(None, lambda: inertia(centres, X))

            return run

        return prepare

    def by_faiss(given):
        import faiss

        X = given.X.astype(np.float32)

        def run():
            model = faiss.Kmeans(X.shape[1], count, niter=steps, max_points_per_centroid=len(X))
            model.train(X, init_centroids=start(X))
            model.assign(X)
            return Result(None, lambda: inertia(model.centroids, X))

        return run

    peers = {
        "scikit-learn": by_class("sklearn"),
        "sklearnex": by_class("sklearnex"),
        "faiss": by_faiss,
    }
    return Race(f"KMeans, {count} centres, {steps} steps, {name}", load, by_class("fastclf"), peers)


def seeded_kmeans(name, load, count):
    def by(package):
        def prepare(given):
            kind = resolve_name(f"{package}.cluster.KMeans")

            def run():
                model = kind(count, random_state=0).fit(given.X)
                return Result(None, lambda: model.inertia_)

            return run

        return prepare

    name = f"KMeans, {count} centres from k-means++, {name}"
    return Race(name, load, by("fastclf"), {"scikit-learn": by("sklearn")})


def radial_by_sklearn(given):
    from sklearn.cluster import KMeans
    from sklearn.linear_model import RidgeClassifier
    from sklearn.metrics.pairwise import rbf_kernel

    def run():
        centres = KMeans(200, max_iter=10, tol=0, random_state=0).fit(given.X).cluster_centers_
        units = partial(rbf_kernel, Y=centres, gamma=1 / given.X.var(axis=0).sum())
        return RidgeClassifier(1e-3).fit(units(given.X), given.y).predict(units(given.Q))

    return run


def radial(name, load):
    ours = estimator("fastclf.RBFNetworkClassifier", random_state=0)
    return Race(f"RBF network, {name}", load, ours, {"scikit-learn": radial_by_sklearn})


RACES = [
    logistic("CIFAR standardised, C = 0.001", cifar, 4, C=0.001),
    logistic("20 Newsgroups TF-IDF, C = 10", data.newsgroups, 8, C=10),
    logistic("letter standardised", letter),
    logistic("a9a dense", data.a9a),
    logistic("a9a sparse", sparse_a9a),
    logistic("a9a sparse, 5,000 rows, L1", first(sparse_a9a, 5000), solver="liblinear", l1_ratio=1),
    logistic("breast cancer, unscaled", cancer),
    logistic("iris", data.iris),
    one_query("Logistic", LOGISTIC),
    ridge("CIFAR, uint8", data.cifar),
    ridge("CIFAR standardised, float32", cifar),
    ridge("CIFAR, 1,000 rows", first(cifar, 1000)),
    ridge("20 Newsgroups TF-IDF", data.newsgroups),
    ridge("letter", letter),
    ridge("iris", data.iris),
    sgd("Fashion-MNIST 10,000", fashion),
    sgd("20 Newsgroups TF-IDF", shuffled_news),
    sgd("letter, log loss, elastic net", letter, loss="log_loss", penalty="elasticnet"),
    sgd("a9a sparse", sparse_a9a),
    sgd("iris", data.iris),
    mlp("Fashion-MNIST 10,000", fashion, 10),
    mlp("letter", letter, 20),
    mlp("iris", data.iris, 200),
    one_query("MLP", MLP),
    kmeans("Fashion-MNIST", data.fashion, 10),
    kmeans("768 ReLU features", data.relu_features, 256),
    kmeans("500,000 points in 8-D", partial(data.normal_points, 500_000, 1, 8, np.float32), 16),
    seeded_kmeans("letter", letter, 26),
    seeded_kmeans("iris", data.iris, 3),
    radial("letter", letter),
    radial("Fashion-MNIST 10,000", fashion),
]
