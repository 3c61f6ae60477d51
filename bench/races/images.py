import numpy as np

from bench import data
from bench.race import Race

SIZE, FILTERS = 6, 256


def images():
    return data.transformed(data.cifar(), lambda rows: rows.reshape(-1, 32, 32, 3))


def ours(given):
    from sklearn.pipeline import make_pipeline

    from fastclf import ConvFeatures, LogisticRegression

    model = make_pipeline(ConvFeatures(random_state=0), LogisticRegression())
    return lambda: model.fit(given.X, given.y).predict(given.Q)


def patches_of(batch):
    windows = np.lib.stride_tricks.sliding_window_view(batch / np.float32(64), (SIZE, SIZE), (1, 2))
    patches = windows.reshape(-1, 3 * SIZE * SIZE)
    patches -= patches.mean(axis=1, keepdims=True)
    patches /= np.sqrt(np.einsum("ij,ij->i", patches, patches) / patches.shape[1] + 0.03)[:, None]
    return patches


def by_numpy(given):
    """The same recipe, in float32, in batches that stay in cache."""
    from sklearn.cluster import KMeans
    from sklearn.linear_model import LogisticRegression

    middles = (np.arange(27) // 3 + 0.5) / 3 - 0.5
    side = np.maximum(0, 1 - np.abs(middles - np.arange(3)[:, None]))
    pools = np.kron(side, side).astype(np.float32)

    def run():
        sample = np.random.default_rng(0).permutation(patches_of(given.X[:500]))[: 200 * FILTERS]
        mean, (variances, axes) = sample.mean(axis=0), np.linalg.eigh(np.cov(sample.T))
        whitening = (axes / np.sqrt(variances + 0.05) @ axes.T).astype(np.float32)
        clusters = KMeans(FILTERS, init="random", n_init=1, max_iter=8, random_state=0)
        centres = clusters.fit((sample - mean) @ whitening).cluster_centers_
        filters = whitening @ (centres / np.linalg.norm(centres, axis=1, keepdims=True)).T

        def pooled(batch):
            responses = ((patches_of(batch) - mean) @ filters).reshape(len(batch), -1, FILTERS)
            sides = [pools @ np.maximum(side, 0) for side in (responses - 0.5, -0.5 - responses)]
            return np.sqrt(np.hstack(sides)).reshape(len(batch), -1)

        X, Q = (np.vstack([*map(pooled, np.split(part, len(part) // 4))]) for part in given[::2])
        level, spread = X.mean(axis=0), X.var(axis=0)
        scale = 8 / np.sqrt((spread + 0.1 * spread.mean()) * len(spread))
        return LogisticRegression().fit((X - level) * scale, given.y).predict((Q - level) * scale)

    return run


# The two draw other patches, which moves the accuracy on 1,000 images by a point or so.
RACES = [
    Race(
        "ConvFeatures and logistic, CIFAR",
        images,
        ours,
        {"NumPy": by_numpy},
        4,
        accuracy_room=0.015,
    )
]
