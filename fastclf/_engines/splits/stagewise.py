"""Forward stagewise fitting of scores[class] = sum of weight * (a learner votes for the class).

Under either loss the model's posterior is softmax(scores). Each round, a loss says how much each
row matters, judges the learner fitted to that, and takes in the weight which it is given.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from fastclf.kernels import splits

_EPSILON = float(np.finfo(np.float64).eps)
_NO_EDGE = 1e-12  # an advantage over chance that may be mere rounding
_LONGEST_STEP = 40.0


class Verdict(NamedTuple):
    error: float  # weighted, on the training rows
    step: float  # the weight that lowers the loss most; 0 if the learner is of no use


class Standings:
    """The training rows' scores. Those of a class take memory only once it has a vote."""

    def __init__(self, labels: np.ndarray, n_classes: int, weights: np.ndarray) -> None:
        self.labels, self.weights = labels, weights
        self.scores = np.zeros((n_classes, len(labels)))
        self._leaders = np.zeros(len(labels), np.int32)
        self._leads = np.zeros(len(labels))

    def add(self, votes: np.ndarray, weight: float) -> float:
        """Count a learner in, and return the model's training error."""
        splits.add_votes(votes, weight, self.scores, self._leaders, self._leads)
        wrong, right = splits.weigh_outcomes(self._leaders, self.labels, self.weights)
        return wrong / (wrong + right)


class ExponentialLoss:
    """SAMME (Zhu, Zou, Rosset and Hastie, 2009), which is AdaBoost for two classes."""

    per_row = 1

    def __init__(self, standings: Standings) -> None:
        self._labels, self._n_classes = standings.labels, len(standings.scores)
        given = standings.weights
        self._weights = np.maximum(given / given.sum(), _EPSILON * (given > 0))

    def targets(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Labels, and their weights, which sum to 1 or less. None if nothing is left to learn."""
        return self._labels, self._weights

    def judge(self, votes: np.ndarray) -> Verdict:
        wrong, right = self._outcomes = splits.weigh_outcomes(votes, self._labels, self._weights)
        error = wrong / (wrong + right)
        if wrong == 0:
            return Verdict(0, math.inf)
        if error >= 1 - 1 / self._n_classes - _NO_EDGE:
            return Verdict(error, 0)
        return Verdict(error, math.log(right / wrong * (self._n_classes - 1)))

    def accept(self, votes: np.ndarray, weight: float) -> None:
        # Shrinking the right rows, instead of raising the wrong ones, cannot overflow. The wrong
        # ones keep their very bits until the sum has halved, so their histograms stay valid.
        (wrong, right), shrink = self._outcomes, math.exp(-weight)
        total, exponent = math.frexp(wrong + right * shrink)
        factors = math.ldexp(1, -exponent), math.ldexp(shrink, -exponent)
        splits.reweigh(votes, self._labels, self._weights, *factors, _EPSILON * total)


class LogLoss:
    """Cross-entropy: the learner follows the gradient, and its weight comes from a line search.

    The gradient for a row is (1 for its class) - posterior. With two classes that is a weight for
    the row. With more it also says which wrong classes are worse, and a learner that takes `soft`
    labels gets it whole, shifted so that no weight is negative.
    """

    def __init__(self, standings: Standings, soft: bool) -> None:
        self._standings = standings
        n_classes, count = standings.scores.shape
        self.per_row = n_classes if soft and n_classes > 2 else 1
        self._rows = np.arange(count)
        self._own = standings.labels * np.int64(count) + self._rows  # in scores.flat
        self._labels = standings.labels
        if self.per_row > 1:
            self._labels = np.tile(np.arange(n_classes, dtype=np.int32), (count, 1))

    def targets(self) -> tuple[np.ndarray, np.ndarray] | None:
        scores, given = self._standings.scores, self._standings.weights
        rivals = scores - scores.max(axis=0)
        np.exp(rivals, out=rivals)
        rivals /= rivals.sum(axis=0)
        self._belief = rivals.take(self._own)
        rivals.ravel()[self._own] = 0
        self._rivals, self._doubt = rivals, rivals.sum(axis=0)  # 1 - belief would round to 0
        weights = self._weights = self._doubt * given
        if len(scores) == 1:
            weights = self._weights = given
        elif weights.sum() < 1e-200:
            return None
        if self.per_row > 1:
            weights = rivals.max(axis=0) - rivals
            weights.ravel()[self._own] += self._doubt
            weights = np.multiply(weights.T, given[:, None], order="C")
        return self._labels, weights / weights.sum()

    def judge(self, votes: np.ndarray) -> Verdict:
        labels, given = self._standings.labels, self._standings.weights
        is_right = votes == labels
        if not given[~is_right].any():
            return Verdict(0, math.inf)
        wrong, right = splits.weigh_outcomes(votes, labels, self._weights)
        rival = self._rivals.take(votes * np.int64(len(votes)) + self._rows)
        voted = np.where(is_right, self._belief, rival)
        others = np.where(is_right, self._doubt, 1 - rival)
        pulls, pushes = given * others * is_right, given * voted * ~is_right

        def slope(step: float) -> float:
            growth = math.exp(step)
            return float(((pushes * growth - pulls) / (others + voted * growth)).sum())

        error = wrong / (wrong + right)
        if slope(0) >= -_NO_EDGE * (wrong + right):
            return Verdict(error, 0)
        low, high = 0.0, 1.0
        while slope(high) < 0:
            if high >= _LONGEST_STEP:
                return Verdict(error, high)
            low, high = high, min(2 * high, _LONGEST_STEP)
        return Verdict(error, brentq(slope, low, high, xtol=1e-13))

    def accept(self, votes: np.ndarray, weight: float) -> None:
        """The standings hold all that this loss needs."""
