"""All that class covariances need to know of the training rows, in the smaller of two forms."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.blocks import UNWEIGHTED, Labelled, parts_of, spread
from fastclf._core.rows import Rows
from fastclf._core.workers import Workers
from fastclf._engines.gaussian.moments import class_moments, merged
from fastclf._engines.gaussian.scatter import Scatter, merged_scatter


class Statistics(NamedTuple):
    """Moments; and unless the covariance is diagonal, either the scatter or the rows themselves."""

    kind: str  # "full", "shared" or "diagonal"
    moments: np.ndarray
    scatter: Scatter | None = None
    rows: np.ndarray | None = None
    known: Labelled | None = None  # of `rows`

    @classmethod
    def of(cls, kind: str, rows: Rows, known: Labelled, names: Any, workers: Workers) -> Statistics:
        def of_part(source: np.ndarray, part: Labelled) -> Statistics:
            found = cls(kind, class_moments(source, part, names, workers))
            if kind == "diagonal":
                return found
            if len(part.weights) and not part.weights.all():
                source, part = source[part.weights > 0], part.take(part.weights > 0)
            if found._is_wide(len(rows)):
                return found._replace(rows=np.array(source, np.float64, order="C"), known=part)
            return found._replace(
                scatter=Scatter.of(source, part, found.moments, kind == "shared", workers)
            )

        return reduce(cls.plus, (of_part(source, known.take(at)) for at, source in parts_of(rows)))

    def _is_wide(self, count: int) -> bool:
        """Whether that many rows take less than half the room of their scatter."""
        _, classes, width = self.moments.shape
        return 2 * count < width * (classes if self.kind == "full" else 1)

    def _as_scatter(self) -> Scatter:
        if self.scatter is not None:
            return self.scatter
        assert self.rows is not None
        assert self.known is not None
        return Scatter.of(self.rows, self.known, self.moments, self.kind == "shared", Workers(1))

    def plus(self, other: Statistics) -> Statistics:
        if self.kind != other.kind:
            raise ValueError(
                f"A {self.kind} covariance cannot go on as a {other.kind} one: fit anew."
            )
        total = Statistics(self.kind, merged(self.moments, other.moments))
        if self.kind == "diagonal":
            return total
        if self.known is not None and other.known is not None:
            known = _joined(self.known, other.known)
            if total._is_wide(len(known.labels)):
                return total._replace(rows=np.concatenate([self.rows, other.rows]), known=known)
        parts = [(part._as_scatter(), part.moments) for part in (self, other)]
        return total._replace(scatter=merged_scatter(parts, total.moments[1]))

    def spread(self, places: np.ndarray, classes: int) -> Statistics:
        """The same, with class c as places[c] of `classes`."""
        return self._replace(
            moments=spread(self.moments, 1, places, classes),
            scatter=self.scatter and self.scatter.spread(places, classes, self.kind == "shared"),
            known=self.known and Labelled(places[self.known.labels], self.known.weights, classes),
        )


def _joined(*parts: Labelled) -> Labelled:
    weights = UNWEIGHTED
    if any(len(part.weights) for part in parts):
        weights = np.concatenate(
            [p.weights if len(p.weights) else np.ones(len(p.labels)) for p in parts]
        )
    return Labelled(np.concatenate([part.labels for part in parts]), weights, parts[0].classes)
