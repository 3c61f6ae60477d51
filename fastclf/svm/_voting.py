"""The answers that follow from one-vs-one margins."""

from collections.abc import Callable

import numpy as np

from fastclf._core.workers import Workers
from fastclf.kernels.duels import couple, elect, score_classes


def _by_rows(
    work: Callable[[slice], None], margins: np.ndarray, cost: int, workers: Workers
) -> None:
    workers.map_rows(work, len(margins), cost * margins.shape[1])


def winners(margins: np.ndarray, n_classes: int, workers: Workers) -> np.ndarray:
    if n_classes == 2:
        return (margins[:, 0] <= 0).astype(np.intp)
    out = np.empty(len(margins), np.intp)
    _by_rows(
        lambda span: elect(margins[span], np.empty(n_classes, np.int64), out[span]),
        margins,
        8,
        workers,
    )
    return out


def class_scores(margins: np.ndarray, n_classes: int, workers: Workers) -> np.ndarray:
    """scikit-learn's "ovr" decision values."""
    if n_classes == 2:
        return -margins[:, 0]
    out = np.empty((len(margins), n_classes))
    _by_rows(
        lambda span: score_classes(margins[span], np.empty(n_classes), out[span]),
        margins,
        8,
        workers,
    )
    return out


def probabilities(odds: np.ndarray, n_classes: int, workers: Workers) -> np.ndarray:
    """From each pair's log odds for its higher class."""
    out, shape = np.empty((len(odds), n_classes)), (n_classes + 1, n_classes)
    _by_rows(lambda span: couple(odds[span], np.empty(shape), out[span]), odds, 100, workers)
    return out
