"""Labels with sample and class weights, where a weight of 0 is the same as an absent row."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import compute_class_weight, compute_sample_weight

from fastclf._core.parameters import NONE, instance, one_of
from fastclf._core.rows import Rows
from fastclf._core.targets import check_tags, encode_labels
from fastclf._core.workers import Workers

CLASS_WEIGHT = one_of("balanced") | instance("a dict", dict) | NONE


class WeighedLabels(NamedTuple):
    """The rows of weight above 0, and the classes that have such rows."""

    classes: np.ndarray
    class_weights: np.ndarray
    kept: np.ndarray  # the rows' positions in the input
    codes: np.ndarray
    weights: np.ndarray  # sample weight times class weight

    def rows_of(self, given: Rows, workers: Workers) -> Any:
        """The kept rows, for a linear model: sparse ones may be unsorted."""
        rows = given.read_unsorted() if given.is_sparse else given.narrowest(workers)
        return rows[self.kept] if len(self.kept) < len(given) else rows

    def shares(self) -> tuple[np.ndarray, float]:
        """The weights as shares above 0 of their total, and that total, which may be infinite."""
        heaviest = float(self.weights.max())
        shares = np.maximum(self.weights / heaviest, 1e-200)
        return shares / shares.sum(), heaviest * float(shares.sum())


def balanced(codes: np.ndarray, n_classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Class weights that give each class with any rows the same total."""
    totals = np.bincount(codes, weights, n_classes)
    return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)


def listed_factors(class_weight: dict[Any, float], classes: np.ndarray) -> np.ndarray:
    """Each class's weight in a dict, or 1."""
    labels = classes.tolist()  # scikit-learn would look the label "1" up as the number
    if class_weight.keys() <= {*labels} or class_weight.keys() >= {*labels}:
        factors = np.array([class_weight.get(label, 1) for label in labels], np.float64)
    else:
        factors = compute_class_weight(class_weight, classes=classes, y=classes)
    return checked_factors(factors, class_weight)


def checked_factors(factors: Any, class_weight: Any) -> np.ndarray:
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative: {class_weight}.")
    return np.asarray(factors)


def weigh_labels(
    y: np.ndarray, weights: np.ndarray | None, class_weight: Any, balance_rows: bool = False
) -> WeighedLabels:
    """With `balance_rows`, "balanced" counts a class's rows instead of adding their weights."""
    classes, codes = encode_labels(y)
    weights = np.ones(len(y)) if weights is None else weights
    factors = np.ones(len(classes))
    if isinstance(class_weight, dict):
        factors = listed_factors(class_weight, classes)
    elif class_weight is not None:
        factors = balanced(codes, len(classes), 1.0 * (weights > 0) if balance_rows else weights)
    if class_weight is not None:
        weights = weights * factors[codes]
    kept = np.flatnonzero(weights)
    if len(kept) < len(y):
        present, codes = np.unique(codes[kept], return_inverse=True)
        classes, factors, weights = classes[present], factors[present], weights[kept]
    if len(classes) < 2:
        raise ValueError(
            f"The number of classes has to be greater than one; got {len(classes)} class"
            + (" among the rows of weight above 0." if len(kept) < len(y) else ".")
        )
    return WeighedLabels(classes, factors, kept, codes, weights)


def weigh_tags(y: np.ndarray, weights: np.ndarray | None, class_weight: Any) -> WeighedLabels:
    """For several labels a row. The classes are y's column numbers, and the codes its rows."""
    tags, weights = check_tags(y), np.ones(len(y)) if weights is None else weights
    if class_weight is not None:
        weights = weights * checked_factors(compute_sample_weight(class_weight, tags), class_weight)
    kept, count = np.flatnonzero(weights), tags.shape[1]
    return WeighedLabels(np.arange(count), np.ones(count), kept, tags[kept], weights[kept])
