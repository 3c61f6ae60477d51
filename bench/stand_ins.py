"""What people use where scikit-learn has no estimator of that name, in an estimator's form."""

from pkgutil import resolve_name

import numpy as np


class Distances:
    def __init__(self, library, metric):
        self._function, self._metric = resolve_name(f"{library}.metrics.pairwise_distances"), metric

    def fit(self, X, y):
        self._rows = X
        return self

    def transform(self, Q):
        return self._function(Q, self._rows, metric=self._metric)


class KernelDensities:
    def __init__(self, bandwidth):
        self._bandwidth = bandwidth

    def fit(self, X, y):
        from sklearn.neighbors import KernelDensity

        self.classes_, self._counts = np.unique(y, return_counts=True)
        self._parts = [
            KernelDensity(bandwidth=self._bandwidth).fit(X[y == c]) for c in self.classes_
        ]
        return self

    def predict(self, Q):
        logs = np.column_stack([part.score_samples(Q) for part in self._parts])
        return self.classes_[(logs + np.log(self._counts)).argmax(axis=1)]


class RadialNetwork:
    def __init__(self, n_centers=200, random_state=None):
        self._count, self._seed = n_centers, random_state

    def _units(self, rows):
        from sklearn.metrics.pairwise import rbf_kernel

        return rbf_kernel(rows, self._centres, self._gamma)

    def fit(self, X, y):
        from sklearn.cluster import KMeans
        from sklearn.linear_model import RidgeClassifier

        clusters = KMeans(min(self._count, len(X)), max_iter=10, tol=0, random_state=self._seed)
        self._centres = clusters.fit(X).cluster_centers_
        self._gamma = 1 / (np.var(np.asarray(X), axis=0).sum() or 1)
        self._last = RidgeClassifier(1e-3).fit(self._units(X), y)
        return self

    def predict(self, Q):
        return self._last.predict(self._units(Q))


class CMeans:
    """scikit-fuzzy's functions."""

    def __init__(self, n_clusters, max_iter, tol, random_state):
        self._count, self._goal, self._seed = n_clusters, (tol, max_iter), random_state

    def fit(self, X, y):
        from skfuzzy import cmeans

        self._centres = cmeans(
            np.asarray(X, float).T, self._count, 2, *self._goal, seed=self._seed
        )[0]

    def predict(self, Q):
        from skfuzzy import cmeans_predict

        return cmeans_predict(np.asarray(Q, float).T, self._centres, 2, 0, 2)[0].argmax(axis=0)


def neighbour_grid(n_neighbors):
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier

    return GridSearchCV(KNeighborsClassifier(n_jobs=-1), {"n_neighbors": n_neighbors})


def machine_grid(Cs, gammas, kernels):
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVC

    return GridSearchCV(SVC(), {"C": Cs, "gamma": gammas, "kernel": kernels})
