"""From moments and scatter to class densities, by maximum likelihood or under a conjugate prior.

Either way a covariance is diag(base) + gains * scatter * gains + extra.T @ extra.
"""

from typing import NamedTuple

import numpy as np

from fastclf._core.blocks import Labelled
from fastclf._engines.gaussian.covariance import Covariance, Dense, from_factor
from fastclf._engines.gaussian.moments import Summary, freedom
from fastclf._engines.gaussian.scatter import deviations
from fastclf._engines.gaussian.statistics import Statistics


class Recipe(NamedTuple):
    """A group is a class, or all classes if they share a covariance."""

    means: np.ndarray  # (class, column)
    base: np.ndarray  # (group, column); 0 for a constant column
    gains: np.ndarray  # (group, column)
    extra: np.ndarray  # (group, any, column)

    def variances(self, squares: np.ndarray) -> np.ndarray:
        """The diagonals, from those of the scatter."""
        spread = self.gains**2 * squares + (self.extra**2).sum(axis=1)
        return np.where(self.base > 0, self.base + spread, 0)

    def covariances(self, statistics: Statistics) -> list[Covariance]:
        """Each group's, over the columns that are not constant; none if all are."""
        if not self.base.any():
            return []
        if statistics.scatter is not None:
            return self._from_products(statistics.scatter.products)
        assert statistics.rows is not None
        assert statistics.known is not None
        return self._from_rows(statistics.rows, statistics.known, statistics.moments[1])

    def _from_products(self, products: np.ndarray) -> list[Covariance]:
        used = np.flatnonzero(self.base[0])
        covariances: list[Covariance] = []
        for scatter, base, gains, extra in zip(products, *self[1:], strict=True):
            matrix = scatter * gains[:, None]
            matrix *= gains
            if len(extra):
                matrix += extra.T @ extra
            matrix.flat[:: len(base) + 1] += base
            covariances.append(Dense(matrix if len(used) == len(base) else matrix[used][:, used]))
        return covariances

    def _from_rows(self, rows: np.ndarray, known: Labelled, means: np.ndarray) -> list[Covariance]:
        """`means` are those of the rows themselves."""
        used = self.base[0] > 0
        groups = known.members() if len(self.base) > 1 else [np.arange(len(rows))]
        covariances = []
        for members, base, gains, extra in zip(groups, *self[1:], strict=True):
            part = known.take(members)
            gaps = deviations(rows[members], means[part.labels], part.weights)
            gaps[gaps != gaps] = 0
            gaps *= gains
            factor = np.concatenate([gaps, extra]) if len(extra) else gaps
            covariances.append(from_factor(base[used], factor if used.all() else factor[:, used]))
        return covariances


def within_variance(moments: np.ndarray, summary: Summary) -> np.ndarray:
    """Each column's variance inside the classes; if there is none, its whole variance."""
    within = moments[2].sum(axis=0) / freedom(moments[0].sum(axis=0), 0)
    return np.where(within > 0, within, summary.variance) * (summary.variance > 0)


def by_likelihood(
    moments: np.ndarray, summary: Summary, shared: bool, ddof: int, shrinkage: np.ndarray
) -> Recipe:
    """Each group's covariance gives up its share `shrinkage` to the variances inside classes."""
    weights, lost = moments[0], ddof
    if shared:
        weights, lost = weights.sum(axis=0, keepdims=True), ddof * np.count_nonzero(weights, axis=0)
    shrinkage = shrinkage[:, None]
    base = np.where(weights > 0, shrinkage * within_variance(moments, summary), summary.variance)
    gains = np.sqrt((1 - shrinkage) / freedom(weights, lost))
    return Recipe(summary.means, base, gains, np.empty((len(base), 0, base.shape[1])))


class Prior(NamedTuple):
    """Normal-inverse-Wishart, by its expected mean and variances and what each is worth in rows."""

    mean: np.ndarray
    mean_strength: float
    variances: np.ndarray
    variance_strength: float


def by_posterior(moments: np.ndarray, rows: np.ndarray, shared: bool, prior: Prior) -> Recipe:
    """The posterior means of the parameters. `rows` is each group's weight, in all or by column."""
    weights, seen_means = moments[0], moments[1]
    share = weights / (weights + prior.mean_strength)
    means = seen_means * share + prior.mean * (1 - share)
    conflict = np.sqrt(prior.mean_strength * share) * (seen_means - prior.mean)
    if shared:
        weights = weights.sum(axis=0, keepdims=True)
    total = rows + prior.variance_strength
    base = prior.variances * np.where(weights > 0, prior.variance_strength / total, 1)
    gains = np.sqrt(rows / freedom(weights, 0) / total)
    extra = (conflict[None] if shared else conflict[:, None]) / np.sqrt(total)[:, None]
    return Recipe(means, base, gains, extra)


def predictive_tails(rows: np.ndarray, class_rows: np.ndarray, prior: Prior) -> np.ndarray:
    """Student's degrees of freedom, and the ratio of its scale to the posterior covariance."""
    freedom = rows + prior.variance_strength + 2
    inflation = (freedom - 2) / freedom * (1 + 1 / (class_rows + prior.mean_strength))
    return np.array(np.broadcast_arrays(freedom, inflation))
