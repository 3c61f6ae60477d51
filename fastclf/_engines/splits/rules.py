"""A tree as IF-THEN rules: one for each leaf, with all it asks of a feature in one condition."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastclf._engines.splits.trees import LEAF, Tree


class _Range(NamedTuple):
    """The values of a feature that reach a node."""

    above: float = -math.inf
    up_to: float = math.inf
    missing: bool = True


class Wording(NamedTuple):
    """How conditions are written."""

    names: Sequence[str] | None  # None for x0, x1, ...
    digits: int | None  # of a threshold; None for as many as identify it
    missing: bool  # say where NaN goes

    def number(self, value: float) -> str:
        return repr(value) if self.digits is None else f"{value:.{self.digits}g}"

    def condition(self, feature: int, allowed: _Range) -> str:
        name = f"x{feature}" if self.names is None else self.names[feature]
        above, up_to = self.number(allowed.above), self.number(allowed.up_to)
        if allowed.above == math.inf:
            return f"{name} is missing"
        if allowed.above == -math.inf and allowed.up_to == math.inf:
            return f"{name} is not missing"
        if allowed.above == -math.inf:
            text = f"{name} <= {up_to}"
        elif allowed.up_to == math.inf:
            text = f"{name} > {above}"
        else:
            text = f"{above} < {name} <= {up_to}"
        return f"({text} OR {name} is missing)" if self.missing and allowed.missing else text


def wording(model: Any, names: Any, digits: int | None, missing: bool) -> Wording:
    """Check the arguments of a fitted model's `rules`."""
    if names is None:
        names = getattr(model, "feature_names_in_", None)
    if names is not None and (isinstance(names, str) or len(names) != model.n_features_in_):
        raise ValueError(f"feature_names must be a list of {model.n_features_in_} names.")
    if digits is not None and (not isinstance(digits, int | np.integer) or digits < 1):
        raise ValueError(f"digits must be None or an int of at least 1, not {digits!r}.")
    return Wording(None if names is None else [str(name) for name in names], digits, missing)


def premises(tree: Tree, words: Wording) -> Iterator[tuple[int, str]]:
    """Each leaf, from left to right, and the IF part of its rule."""
    left, right, features, missing_left = tree.links[:4].tolist()
    thresholds = tree.measures[0].tolist()
    pending: list[tuple[int, dict[int, _Range]]] = [(0, {})]
    while pending:
        node, ranges = pending.pop()
        if left[node] == LEAF:
            conditions = (words.condition(*item) for item in ranges.items())
            yield node, f"IF {' AND '.join(conditions) or 'TRUE'}"
            continue
        feature, threshold = features[node], thresholds[node]
        above, up_to, missing = ranges.get(feature, _Range())
        low = _Range(above, min(up_to, threshold), missing and bool(missing_left[node]))
        high = _Range(max(above, threshold), up_to, missing and not missing_left[node])
        pending += [(right[node], ranges | {feature: high}), (left[node], ranges | {feature: low})]
