"""The data sets that several families race on."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from bench.race import Data, UnavailableError


def data_file(name):
    path = Path(os.environ.get("FASTCLF_DATA", ""), name)
    if not path.exists():
        raise UnavailableError(f"{name} is not in the folder FASTCLF_DATA")
    return path


@cache
def _cifar():
    if path := os.environ.get("FASTCLF_CIFAR"):
        from fastclf.datasets import load_cifar10

        return Data(*load_cifar10(path))
    try:
        arrays = np.load(data_file("cifar10_subset.npz"))
    except UnavailableError:
        raise UnavailableError("FASTCLF_CIFAR does not name the CIFAR-10 download") from None
    X, y, Q, truth = (arrays[key] for key in ("x_train", "y_train", "x_test", "y_test"))
    return Data(X.reshape(len(X), -1), y.ravel(), Q.reshape(len(Q), -1), truth.ravel())


def cifar(rows=10_000, queries=1000):
    """The first images, as uint8. Shifted and mirrored copies stand in for any that are missing."""
    X, y, Q, truth = _cifar()
    return Data(*_extended(X, y, rows), *_extended(Q, truth, queries))


def _extended(X, y, count):
    if count <= len(X):
        return X[:count], y[:count]
    images = X.reshape(-1, 32, 32, 3)
    shifts = [(0, 0), (2, 0), (0, 2), (-2, 0), (0, -2), (2, 2), (-2, -2), (2, -2), (-2, 2), (3, 0)]
    copies = [
        np.roll(images[:, :, :: -1 if copy % 2 else 1], shifts[copy % len(shifts)], (1, 2))
        for copy in range(-(-count // len(X)))
    ]
    return np.concatenate(copies)[:count].reshape(count, -1), np.tile(y, len(copies))[:count]


def transformed(data, function):
    return data._replace(X=function(data.X), Q=function(data.Q))


def standardised(data, dtype=np.float32):
    mean, spread = data.X.mean(axis=0), data.X.std(axis=0)
    spread[spread == 0] = 1
    return transformed(data, lambda rows: ((rows - mean) / spread).astype(dtype))


def relu_features():
    """CIFAR through a random layer of 768 rectified units, in float32."""
    weights = np.random.default_rng(0).normal(0, 3072**-0.5, (3072, 768)).astype(np.float32)
    return transformed(standardised(cifar()), lambda rows: np.maximum(rows @ weights, 0))


def fashion():
    from fastclf.datasets import load_mnist

    folder = Path(os.environ.get("FASTCLF_FASHION", "/usr/share/datasets/fashion-mnist"))
    if not folder.is_dir():
        raise UnavailableError("FASTCLF_FASHION does not name the folder of Fashion-MNIST")
    return Data(*load_mnist(folder))


def letter():
    cells = np.loadtxt(data_file("letter-recognition.data"), str, delimiter=",")
    X, y = cells[:, 1:].astype(np.float64), np.unique(cells[:, 0], return_inverse=True)[1]
    return Data(X[:16_000], y[:16_000], X[16_000:], y[16_000:])


def a9a(dense=True):
    from sklearn.datasets import load_svmlight_files

    X, y, Q, truth = load_svmlight_files([data_file("a9a"), data_file("a9a.t")])
    data = Data(X, (y > 0).astype(int), Q, (truth > 0).astype(int))
    return transformed(data, lambda rows: rows.toarray()) if dense else data


@cache
def newsgroups(tfidf=True):
    """20 Newsgroups as TF-IDF vectors or as word counts, in CSR."""
    import tarfile

    from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

    posts = {"train": [], "test": []}
    with tarfile.open(data_file("20news-bydate.tar.gz"), "r|gz") as archive:
        for member in archive:
            if member.isfile():
                folder, group, _ = member.name.split("/")[-3:]
                text = archive.extractfile(member).read().decode("latin-1")
                posts[folder.rpartition("-")[2]].append((text, group))
    (train, y), (test, truth) = (zip(*part, strict=True) for part in posts.values())
    vectoriser, groups = TfidfVectorizer() if tfidf else CountVectorizer(), np.unique(y)
    X = vectoriser.fit_transform(train)
    return Data(X, groups.searchsorted(y), vectoriser.transform(test), groups.searchsorted(truth))


def iris():
    from sklearn.datasets import load_iris

    X, y = load_iris(return_X_y=True)
    return Data(X, y, X + 0.013, y)


def normal_points(rows, queries, width, dtype=np.float64):
    """Labelled by the signs of the first two features."""
    points = np.random.default_rng(0).normal(size=(rows + queries, width)).astype(dtype)
    labels = (points[:, 0] > 0) + 2 * (points[:, 1] > 0)
    return Data(points[:rows], labels[:rows], points[rows:], labels[rows:])


def first(load, rows=None, queries=None):
    """What loads the first rows and queries of a data set."""

    def cut():
        X, y, Q, truth = load()
        return Data(X[:rows], y[:rows], Q[:queries], truth[:queries])

    return cut


def singles(rows):
    return rows.astype(np.float32)


def doubles(rows):
    """As LIBSVM and LIBLINEAR take them: float64, with sorted 32-bit indices if sparse."""
    if not sp.issparse(rows):
        return rows.astype(np.float64)
    parts = rows.data.astype(np.float64), rows.indices.astype("i4"), rows.indptr.astype("i4")
    return sp.csr_matrix(parts, rows.shape).sorted_indices()


def sparse_a9a():
    return a9a(dense=False)


def shuffled_news():
    X, y, Q, truth = newsgroups()
    train, test = (np.random.default_rng(0).permutation(len(labels)) for labels in (y, truth))
    return Data(X[train], y[train], Q[test], truth[test])
