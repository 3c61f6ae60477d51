from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np

from bench import data
from bench.data import singles
from bench.race import Race, estimator, one_by_one

K = 5
OURS = "fastclf.KNeighborsClassifier"
SKLEARN = "sklearn.neighbors.KNeighborsClassifier"
SKLEARNEX = "sklearnex.neighbors.KNeighborsClassifier"
CORES = joblib.cpu_count()


def majority(y, neighbours):
    labels, n_classes = y[neighbours].astype(np.intp), int(y.max()) + 1
    cells = (np.arange(len(labels))[:, None] * n_classes + labels).ravel()
    return np.bincount(cells, minlength=len(labels) * n_classes).reshape(-1, n_classes).argmax(1)


def lowest(table):
    return np.argpartition(table, K, axis=1)[:, :K].copy()  # a view would keep the whole table


def in_blocks(function, Q, threads):
    blocks = np.array_split(Q, max(threads, len(Q) // 500))
    with ThreadPoolExecutor(threads) as pool:
        return np.vstack(list(pool.map(function, blocks)))


def by_numpy(given):
    X, Q = singles(given.X), singles(given.Q)

    def run():
        halves = np.einsum("ij,ij->i", X, X) / 2

        def nearest(block):
            table = block @ X.T
            return lowest(np.subtract(halves, table, out=table))

        blocks = np.array_split(Q, -(-len(Q) // 1000))
        return majority(given.y, np.vstack([nearest(block) for block in blocks]))

    return run


def by_numkong(given):
    import numkong

    def run():
        packed = numkong.dots_pack(given.X, dtype="uint8")

        def nearest(block):
            return lowest(np.asarray(numkong.euclideans_packed(block, packed)))

        return majority(given.y, in_blocks(nearest, given.Q, CORES))

    return run


def by_faiss(given):
    import faiss

    X, Q = singles(given.X), singles(given.Q)
    return lambda: majority(given.y, faiss.knn(Q, X, K)[1])


def by_opencv(given):
    import cv2

    def run():
        found = cv2.batchDistance(given.Q, given.X, cv2.CV_32S, normType=cv2.NORM_L1, K=K)
        return majority(given.y, found[1])

    return run


def by_pykdtree(given):
    from pykdtree.kdtree import KDTree

    return lambda: majority(given.y, KDTree(given.X).query(given.Q, K)[1])


def knn(name, load, target, peers, slow=False, **parameters):
    """Every race has scikit-learn in it, as a slow peer where it takes many seconds."""
    sklearn = {"scikit-learn": estimator(SKLEARN, K, n_jobs=-1, convert=floats, **parameters)}
    peers, slow_peers = (peers, sklearn) if slow else (sklearn | peers, {})
    # Peers break ties their own way, and most round to float32.
    return Race(name, load, estimator(OURS, K, **parameters), peers, target, slow_peers, 0.97)


def floats(rows):
    return singles(rows) if rows.dtype == np.uint8 else rows


def choosing_k(ours):
    def prepare(given):
        if ours:
            from fastclf import KNeighborsClassifierCV

            model, X, Q = KNeighborsClassifierCV(range(1, 11), cv=5), given.X, given.Q
        else:
            from sklearn.model_selection import GridSearchCV
            from sklearn.neighbors import KNeighborsClassifier

            model = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": range(1, 11)}, cv=5)
            X, Q = singles(given.X), singles(given.Q)
        return lambda: model.fit(X, given.y).predict(Q)

    return prepare


def one_query(name, load):
    peers = {"scikit-learn": one_by_one(SKLEARN, K, convert=floats)}
    return Race(f"KNN, one query at a time, {name}", load, one_by_one(OURS, K), peers, 2, {}, 0.97)


def by_kernel_density(given):
    from sklearn.neighbors import KernelDensity

    def run():
        parts = [given.X[given.y == label] for label in np.unique(given.y)]
        logs = [KernelDensity().fit(X).score_samples(given.Q) + np.log(len(X)) for X in parts]
        return np.argmax(logs, axis=0)

    return run


def whole_matrix(module):
    def prepare(given):
        function = __import__(module, fromlist=["pairwise_distances"]).pairwise_distances
        return lambda: given.y[function(given.Q, given.X).argmin(axis=1)]

    return prepare


def many_queries(given):
    """The model is fitted outside the clock, so that only predicting counts towards memory."""
    from fastclf import KNeighborsClassifier

    model = KNeighborsClassifier(50).fit(given.X, given.y)
    return lambda: model.predict(given.Q)


NUMPY, FAISS = {"NumPy float32": by_numpy}, {"faiss": by_faiss}
NUMKONG = {"NumKong": by_numkong}
INTEL = {"sklearnex": estimator(SKLEARNEX, K, convert=singles)}
FLOAT_PEERS = NUMPY | FAISS | INTEL

RACES = [
    knn("KNN, CIFAR 10,000 x 1,000, uint8", data.cifar, 2.5, NUMKONG | FLOAT_PEERS),
    knn(
        "KNN, CIFAR / 255, float64",
        lambda: data.transformed(data.cifar(), lambda rows: rows / 255.0),
        2,
        FLOAT_PEERS,
    ),
    knn(
        "KNN, CIFAR standardised, float32",
        lambda: data.standardised(data.cifar()),
        2.5,
        FLOAT_PEERS,
    ),
    knn("KNN, 768 ReLU features, float32", data.relu_features, 2, FLOAT_PEERS),
    knn("KNN, CIFAR 1,000 x 100", partial(data.cifar, 1000, 100), 2, NUMKONG | FLOAT_PEERS),
    knn("KNN, CIFAR 5,000 x 500", partial(data.cifar, 5000, 500), 2, NUMKONG | FLOAT_PEERS),
    knn("KNN, CIFAR 50,000 x 10,000", partial(data.cifar, 50_000, 10_000), 6, NUMKONG, slow=True),
    knn("KNN, Fashion-MNIST 60,000 x 10,000", data.fashion, 4, NUMKONG, slow=True),
    knn("KNN, CIFAR, Manhattan", data.cifar, 5, {"OpenCV": by_opencv}, slow=True, p=1),
    knn("KNN, letter, 16 features", data.letter, 2, FAISS | INTEL),
    knn(
        "KNN, 1,000,000 x 100,000 points in 3-D",
        partial(data.normal_points, 1_000_000, 100_000, 3),
        2,
        INTEL | {"pykdtree": by_pykdtree},
    ),
    knn("KNN, 20 Newsgroups TF-IDF, cosine", data.newsgroups, 2, {}, metric="cosine"),
    knn("KNN, iris", data.iris, 2, {}),
    one_query("iris", data.iris),
    one_query("CIFAR", partial(data.cifar, 10_000, 20)),
    Race(
        "KNN, choose k from 1..10, 5-fold, CIFAR",
        data.cifar,
        choosing_k(ours=True),
        {"GridSearchCV": choosing_k(ours=False)},
        target=100,
        least_agreement=0.99,
    ),
    Race(
        "KNN, memory for 2,000,000 queries, k = 50",
        partial(data.normal_points, 2000, 2_000_000, 32, np.float32),
        many_queries,
        {},
        most_megabytes=256,
    ),
    Race(
        "Parzen, letter",
        data.letter,
        estimator("fastclf.ParzenClassifier", 1.0),
        {"KernelDensity": by_kernel_density},
        least_agreement=0.97,
    ),
    Race(
        "pairwise_distances, CIFAR uint8",
        data.cifar,
        whole_matrix("fastclf"),
        {"scikit-learn": whole_matrix("sklearn.metrics")},
        least_agreement=1,
    ),
]
