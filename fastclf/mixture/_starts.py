"""The first mixture of a run: from the user's arrays, or from the rows."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from fastclf._engines.gaussian.mixture import Mixture, Sample, is_diagonal, roots_of, upper_roots
from fastclf._engines.pairwise.centres import cloud_of, lloyd


def shape_of(kind: str, count: int, width: int) -> tuple[int, ...]:
    shapes = {"full": (count, width, width), "tied": (width, width), "diag": (count, width)}
    return shapes.get(kind, (count,))


def _checked(values: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    array = check_array(values, dtype=float, ensure_2d=False, allow_nd=True, input_name=name)
    if array.shape != shape:
        raise ValueError(
            f"The parameter {name!r} should have the shape of {shape}, but got {array.shape}"
        )
    return np.asarray(array)


def _roots_from(precisions: np.ndarray, kind: str) -> np.ndarray:
    if is_diagonal(kind):
        if (precisions <= 0).any():
            raise ValueError(f"'{kind} precision' should be positive")
        return np.sqrt(precisions)
    try:
        if np.allclose(precisions, precisions.mT):
            return upper_roots(precisions)
    except np.linalg.LinAlgError:
        pass
    raise ValueError(f"'{kind} precision' should be symmetric, positive-definite")


def given_parts(model: Any, width: int) -> dict[str, Any]:
    """The fields of a `Mixture` that the parameters fix."""
    count, kind, parts = int(model.n_components), model.covariance_type, {}
    if model.weights_init is not None:
        parts["weights"] = weights = _checked(model.weights_init, "weights", (count,))
        if weights.min() < 0 or weights.max() > 1:
            raise ValueError(
                "The parameter 'weights' should be in the range [0, 1], but got max value "
                f"{weights.max():.5f}, min value {weights.min():.5f}"
            )
        if abs(weights.sum() - 1) > 1e-6:
            raise ValueError(
                f"The parameter 'weights' should be normalized, "
                f"but got sum(weights) = {weights.sum():.5f}"
            )
    if model.means_init is not None:
        parts["means"] = _checked(model.means_init, "means", (count, width))
    if model.precisions_init is not None:
        precisions = _checked(
            model.precisions_init, f"{kind} precision", shape_of(kind, count, width)
        )
        parts["roots"] = _roots_from(precisions, kind)
        parts["covariances"] = 1 / precisions if is_diagonal(kind) else np.linalg.inv(precisions)
    return parts


def _labels(sample: Sample, method: str, count: int, random: Any) -> np.ndarray:
    """Each row's first component, or -1. The draws are scikit-learn's."""
    rows, workers = sample.staging.rows, sample.staging.workers
    labels, weights = np.full(len(rows), -1), np.ones(len(rows))
    if method == "random_from_data":
        labels[random.choice(len(rows), count, replace=False)] = np.arange(count)
        return labels
    cloud = cloud_of(rows, workers)
    seeds = cloud.seed_rows(count, weights, random)
    if method == "kmeans":
        return lloyd(cloud, rows[seeds], weights, (1e-4 * cloud.variance(), 300)).labels
    labels[seeds] = np.arange(count)
    return labels


def first_mixture(sample: Sample, model: Any, parts: dict[str, Any], random: Any) -> Mixture:
    kind, count, length = model.covariance_type, int(model.n_components), sample.staging.count
    if len(parts) == len(Mixture._fields) - 1:
        return Mixture(kind, **parts)
    if model.init_params == "random":
        shares = random.uniform(size=(length, count))
        found = sample.from_shares(
            lambda span: shares[span] / shares[span].sum(axis=1, keepdims=True)
        )
    else:
        labels = _labels(sample, model.init_params, count, random)
        found = sample.from_shares(lambda span: labels[span, None] == np.arange(count))
    if "roots" not in parts:
        found = found._replace(roots=roots_of(found.covariances, kind))
    return found._replace(**{"weights": found.weights / found.weights.sum()} | parts)
