"""The dual problems, their solutions and the settings of a solve."""

from typing import NamedTuple

import numpy as np

from fastclf.kernels.smo import Batch

MEGABYTE = 1 << 20
DEFAULT_CACHE_SIZE = 1024  # megabytes


class Problems(NamedTuple):
    """Problems on one set of rows, laid end to end. None is empty. Each is:

        minimise    c'Kc / 2 - targets'c + epsilon * sum(|c|)
        subject to  lower <= c <= upper and sum(c) = 0, where lower <= 0 <= upper

    A classifier has targets of +1 and -1, and bounds [0, C] and [-C, 0]. A row whose bounds are
    both 0 takes no part, but still gets its output.
    """

    starts: np.ndarray  # int64; problem p has the variables starts[p]:starts[p + 1]
    rows: np.ndarray  # int32; each variable's position among the solver's rows
    targets: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    epsilon: float = 0.0

    def span(self, p: int) -> slice:
        return slice(self.starts[p], self.starts[p + 1])

    def only(self, variables: np.ndarray) -> Problems:
        """One problem on some of the variables, whose rows are numbered anew."""
        targets, lower, upper = (values[variables] for values in self[2:5])
        return single(targets, lower, upper, self.epsilon)

    def sums(self, terms: np.ndarray) -> np.ndarray:
        """Each problem's sum over its variables."""
        return np.add.reduceat(terms, self.starts[:-1])

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Each problem's value, for each of its variables."""
        return np.repeat(values, np.diff(self.starts))

    def copies(self, costs: np.ndarray) -> Problems:
        """The classification problems once for each row of costs[copy, variable]."""
        count, length = costs.shape
        starts = (self.starts[:-1] + length * np.arange(count)[:, None]).ravel()
        rows, targets = np.tile(self.rows, count), np.tile(self.targets, count)
        return classification(np.append(starts, costs.size), rows, targets, costs.ravel())


def classification(
    starts: np.ndarray, rows: np.ndarray, targets: np.ndarray, costs: np.ndarray
) -> Problems:
    limits = targets * costs
    return Problems(starts, rows, targets, np.minimum(limits, 0), np.maximum(limits, 0))


def single(targets: np.ndarray, lower: np.ndarray, upper: np.ndarray, epsilon: float) -> Problems:
    """One problem on all of a solver's rows."""
    starts, rows = np.array([0, len(targets)]), np.arange(len(targets), dtype=np.int32)
    return Problems(starts, rows, targets, lower, upper, float(epsilon))


class Solution(NamedTuple):
    """The state of `Problems`, which the solver changes in place. Any state is a warm start."""

    coef: np.ndarray
    residual: np.ndarray  # targets - K @ settled
    settled: np.ndarray  # equal to `coef` after a solve
    gaps: np.ndarray  # for each problem, as are the next two
    intercepts: np.ndarray
    steps: np.ndarray

    @classmethod
    def at(cls, problems: Problems, coef: np.ndarray, residual: np.ndarray) -> Solution:
        count = len(problems.starts) - 1
        gaps, intercepts = np.zeros((2, count))
        return cls(coef, residual, coef.copy(), gaps, intercepts, np.zeros(count, np.int64))

    @classmethod
    def cold(cls, problems: Problems) -> Solution:
        return cls.at(problems, np.zeros(len(problems.rows)), problems.targets.copy())

    def warm(self, problems: Problems) -> Solution:
        """A start for problems with other bounds, or for `copies` of the solved ones."""
        count = len(problems.rows) // len(self.coef)
        start = Solution.at(problems, np.tile(self.coef, count), np.tile(self.residual, count))
        Batch(problems, start).make_feasible()
        return start

    def outputs(self, problems: Problems) -> np.ndarray:
        """The model's value at each variable's row."""
        return problems.targets - self.residual + problems.spread(self.intercepts)


class Settings(NamedTuple):
    tol: float
    max_steps: int  # for each problem; -1 for a limit that only a hopeless problem meets
    shrinking: bool
    memory: int  # bytes of Gram values

    @property
    def goal(self) -> float:
        """The gap to reach. The other half of `tol` is left for rounding in the Gram values."""
        return self.tol / 2

    def step_limit(self, variables: int) -> int:
        return max(10**7, 1000 * variables) if self.max_steps < 0 else min(self.max_steps, 2**53)
