"""Platt's sigmoids, fitted to margins of held-out rows on Gram values that are already there."""

import numpy as np

from fastclf._engines.dual.problems import Problems, Solution
from fastclf._engines.dual.solver import Solver
from fastclf.kernels.duels import fit_sigmoids

FOLDS = 5
_ENOUGH_HELD_OUT = 1000  # rows of each class; a sigmoid has only two parameters
_HELD_OUT_TOL = 0.05  # far below what leaving out a fifth of the rows does to a margin


def deal_folds(counts: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """A fold for each row, in order of class. A class's only row gets none: -1."""
    codes = np.repeat(np.arange(len(counts)), counts)
    folds = np.empty(len(codes), np.int8)
    folds[np.argsort(codes + rng.random_sample(len(codes)) / 2)] = np.arange(len(codes)) % FOLDS
    return np.where(counts[codes] > 1, folds, -1)


def folds_needed(problems: Problems) -> int:
    positives = problems.sums(problems.targets > 0)
    fewest = int(np.minimum(positives, np.diff(problems.starts) - positives).min())
    return min(FOLDS, -(-FOLDS * _ENOUGH_HELD_OUT // fewest))


def _sigmoids(problems: Problems, margins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # Platt's goals stop short of 0 and 1, so that separable margins give a finite slope.
    is_positive, used = problems.targets > 0, weights > 0
    positives, negatives = (problems.sums(used & side) for side in (is_positive, ~is_positive))
    high, low = problems.spread(1 - 1 / (positives + 2)), problems.spread(1 / (negatives + 2))
    out = np.empty((2, len(positives)))
    fit_sigmoids(problems.starts, margins, np.where(is_positive, high, low), weights, out)
    return out


def calibrate(
    solver: Solver, problems: Problems, solution: Solution, folds: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """A and B of each problem, from each variable's fold and weight."""
    held = folds == np.arange(folds_needed(problems))[:, None]
    trials = problems.copies(np.where(held, 0, problems.upper - problems.lower))
    found = solver.solve(trials, solution.warm(trials), max(solver.settings.tol, _HELD_OUT_TOL))
    fitted = solution.outputs(problems)
    margins = (found.outputs(trials).reshape(held.shape) * held).sum(axis=0) + fitted * (folds < 0)
    sigmoids = _sigmoids(problems, margins, weights * (folds < len(held)))
    # With a handful of rows, held-out margins can point the wrong way by chance.
    if (backwards := ~(sigmoids[0] < 0)).any():
        sigmoids[:, backwards] = _sigmoids(problems, fitted, weights)[:, backwards]
    return sigmoids
