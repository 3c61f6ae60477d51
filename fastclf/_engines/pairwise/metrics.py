"""From a metric's name and parameters to what the kernels compute."""

import math
from typing import Any, NamedTuple

from sklearn.metrics import DistanceMetric
from sklearn.neighbors import VALID_METRICS

from fastclf._core.parameters import CALLABLE, Rule, instance, number, one_of
from fastclf.kernels import distances
from fastclf.kernels.distances import Metric

_KINDS = {
    "euclidean": (distances.Euclidean, 2.0),
    "sqeuclidean": (distances.SquaredEuclidean, 2.0),
    "cosine": (distances.Cosine, 2.0),
    "manhattan": (distances.Manhattan, 1.0),
    "chebyshev": (distances.Chebyshev, math.inf),
}
_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
_PER_SQUARE = {"sqeuclidean": 1.0, "cosine": 0.5}
_NAME_OF_POWER = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}
# Far above the relative error of a float64 sum of MAX_DENSE_WIDTH terms.
_ROUNDING_ROOM = 1 + 2.0**-20
_SMALLEST_SQUARED = 1e-153

POWER = number(0, ends="(]")
METRIC: Rule = (
    one_of(*sorted({*VALID_METRICS["brute"], *_ALIASES, "pyfunc"}))
    | CALLABLE
    | instance("a DistanceMetric", DistanceMetric)
)


class Measure(NamedTuple):
    """A metric in its simplest spelling, as `effective_metric_` and `effective_metric_params_`."""

    name: Any
    params: dict[str, Any]

    @property
    def is_compiled(self) -> bool:
        return self.name in _KINDS or (self.name == "minkowski" and self.params["w"] is None)

    @property
    def is_foreign(self) -> bool:
        return not self.is_compiled and self.name != "precomputed"

    @property
    def is_sum(self) -> bool:
        """Whether the distance follows from one sum over the gaps, in the filter's norm."""
        return self.name not in ("cosine", "minkowski")

    @property
    def p(self) -> float:
        return float(self.params["p"]) if self.name == "minkowski" else _KINDS[self.name][1]

    @property
    def norm(self) -> float:
        """The norm that filters work in: 1, 2 or infinity."""
        return 1.0 if self.p < 2 else 2.0 if self.p <= 8 else math.inf

    def for_kernels(self, width: int) -> Metric:
        kind = distances.Minkowski if self.name == "minkowski" else _KINDS[self.name][0]
        # Hölder's inequality bounds a lower norm by a higher one.
        stretch = width ** max(0.0, 1 / self.norm - 1 / self.p) * _ROUNDING_ROOM
        floor = (width + 16) * 2.0**-50 if kind is distances.Cosine else 1e-300
        return kind(self.p, stretch, floor, _PER_SQUARE.get(self.name, 0.0))


def squares_vanish(rows: Any) -> bool:
    """Whether all values are so small that squared distances lose their digits, but not all 0."""
    return 0 < max(float(rows.max()), -float(rows.min())) < _SMALLEST_SQUARED


def resolve(metric: Any, params: dict[str, Any], p: float | None = 2) -> Measure:
    """`params` may override `p`. A parameter that a compiled metric does not take is refused."""
    name, params = _ALIASES.get(metric, metric) if isinstance(metric, str) else metric, {**params}
    if name == "pyfunc":
        CALLABLE.check(params.get("func"), "func", "metric='pyfunc'")
        name = params.pop("func")
    if name == "minkowski":
        p, weights = params.pop("p", p), params.pop("w", None)
        POWER.check(p, "p", "metric='minkowski'")
        if weights is None and p in _NAME_OF_POWER:
            name = _NAME_OF_POWER[p]
        elif not params:
            return Measure(name, {"p": p, "w": weights})
    if params and name in (*_KINDS, "minkowski", "precomputed"):
        raise ValueError(f"metric={metric!r} takes no parameter {min(params)!r}.")
    return Measure(name, params)
