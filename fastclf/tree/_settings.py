"""From a tree's parameters to the engine's limits, weights and seed."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, compute_sample_weight

from fastclf._core.class_weights import checked_factors, listed_factors
from fastclf._core.parameters import NONE, SEED, Rule, instance, integer, number, one_of
from fastclf._core.rows import MAX_LENGTH
from fastclf._core.targets import encode_labels
from fastclf._engines.splits.growth import LIGHTEST, Limits

CRITERION = one_of("gini", "entropy", "log_loss", "error")


def _fraction(ends: str) -> Rule:
    inside = number(0, 1, ends)
    return Rule(
        f"a float in the range {ends[0]}0.0, 1.0{ends[1]}",
        lambda value: not isinstance(value, Integral) and inside.allows(value),
    )


TREE_RULES = {
    "criterion": CRITERION,
    "splitter": one_of("best", "random"),
    "max_depth": NONE | integer(1),
    "min_samples_split": integer(2) | _fraction("(]"),
    "min_samples_leaf": integer(1) | _fraction("()"),
    "min_weight_fraction_leaf": number(0, 0.5, "[]"),
    "max_features": NONE | integer(1) | _fraction("(]") | one_of("sqrt", "log2"),
    "random_state": SEED,
    "max_leaf_nodes": NONE | integer(2),
    "min_impurity_decrease": number(0),
    "class_weight": NONE | one_of("balanced") | instance("a dict or a list of dicts", dict, list),
    "ccp_alpha": number(0),
    "monotonic_cst": NONE | Rule("an array", lambda value: np.ndim(value) == 1),
}


def count_features(max_features: Any, width: int) -> int:
    if max_features is None:
        return width
    if isinstance(max_features, Integral):
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(width) if max_features == "sqrt" else math.log2(width)))
    return max(1, int(max_features * width))


def limits_of(tree: Any, shape: tuple[int, int], n_classes: list[int]) -> Limits:
    """`n_classes` has a count for each output."""

    def rows(value: Any) -> int:
        count = value if isinstance(value, Integral) else math.ceil(value * shape[0])
        return min(int(count), shape[0] + 1)

    if tree.criterion == "error" and len(n_classes) > 1:
        raise ValueError("criterion='error' is not supported with multiple outputs.")
    drawn, random_cuts = count_features(tree.max_features, shape[1]), tree.splitter == "random"
    return Limits(
        tree.criterion,
        min(int(tree.max_depth or MAX_LENGTH), MAX_LENGTH),
        rows(tree.min_samples_split),
        rows(tree.min_samples_leaf),
        tree.min_weight_fraction_leaf,
        tree.min_impurity_decrease,
        tree.max_leaf_nodes,
        tree.ccp_alpha,
        min(drawn, shape[1]) if random_cuts or drawn < shape[1] else 0,
        random_cuts,
        _trends(tree.monotonic_cst, shape[1], n_classes),
        len(n_classes),
    )


def _trends(constraints: Any, width: int, n_classes: list[int]) -> np.ndarray | None:
    if constraints is None:
        return None
    if len(n_classes) > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    trends = np.asarray(constraints)
    if len(trends) != width:
        raise ValueError(
            f"monotonic_cst has shape {len(trends)} but the input data X has {width} features."
        )
    if not np.isin(trends, (-1, 0, 1)).all():
        raise ValueError(
            "monotonic_cst must be None or an array-like of -1, 0 or 1, "
            f"but got {np.unique(trends)}"
        )
    if n_classes[0] > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification"
        )
    return trends.astype(np.int8)


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(MAX_LENGTH))


def class_factors(class_weight: Any, y: np.ndarray) -> np.ndarray:
    """The weight of each row's class."""
    if isinstance(class_weight, dict) and y.ndim == 1:
        classes, codes = encode_labels(y)
        return listed_factors(class_weight, classes)[codes]
    return checked_factors(compute_sample_weight(class_weight, y), class_weight)


def in_range(weights: np.ndarray, factors: np.ndarray | None) -> tuple[np.ndarray, int]:
    """weights * factors / 2**exponent, where the heaviest is about 1, and that exponent."""
    exponent = math.frexp(weights.max())[1]
    scaled = np.ldexp(weights, -exponent)
    present = weights > 0
    if factors is not None:
        present &= factors > 0
        if not present.any():
            raise ValueError("class_weight gives every row a weight of zero.")
        scaled, rest = in_range(scaled * factors, None)
        exponent += rest
    return np.maximum(scaled, LIGHTEST * present, out=scaled), exponent
