"""Cross-validating many values of C at once, on one set of Gram values."""

from typing import NamedTuple

import numpy as np

from fastclf._core.workers import Workers
from fastclf._engines.dual.pairs import Duels, Tournament, pair_mixture
from fastclf._engines.dual.problems import Problems, Settings, Solution
from fastclf._engines.dual.solver import Solver
from fastclf._engines.pairwise.gram.base import Gram


class Fold(NamedTuple):
    weights: np.ndarray  # of each row in training; 0 outside it
    tested: np.ndarray


def _along_path(solution: Solution, before: Problems, after: Problems, ratio: float) -> Solution:
    """A start for a C that is `ratio` times larger: the best multiple of the last solution."""
    outputs = before.targets - solution.residual
    with np.errstate(all="ignore"):
        best = before.sums(before.targets * solution.coef) / before.sums(outputs * solution.coef)
    scales = before.spread(np.where(best > 1, np.minimum(best, ratio), 1))
    scaled = Solution.at(after, solution.coef * scales, before.targets - scales * outputs)
    return scaled.warm(after)


class Paths:
    """The models of some folds for rising `Cs`, and their margins on the held-out rows."""

    def __init__(self, gram: Gram, codes: np.ndarray, Cs: list[float], folds: list[Fold]) -> None:
        self._gram, self._codes, self._Cs, self._folds = gram, codes, Cs, folds
        self._counts, self._order = np.bincount(codes), np.argsort(codes, kind="stable")
        self._weights = np.array([fold.weights for fold in folds])
        shape, n_classes = (len(folds), len(Cs)), len(self._counts)
        self._coef = np.zeros((*shape, n_classes - 1, len(codes)))
        self._intercepts = np.empty((*shape, n_classes * (n_classes - 1) // 2))
        self._outputs = np.empty((*shape, len(codes) if n_classes == 2 else 0))

    def solve(self, settings: Settings, workers: Workers) -> float:
        """Returns the worst gap, as a share of `tol`."""
        tournament = Tournament(self._gram, self._order, self._counts, settings)
        with workers.progress(None, "fitting", "tick"):
            tournament.play(self._solve_task, workers)
        return tournament.worst_gap

    def _solve_task(self, solver: Solver, duels: Duels) -> None:
        pairs, weights = duels.problems(np.ones(len(self._codes))), self._weights[:, duels.members]
        solver.solves_again, last = len(self._folds) * len(self._Cs) > 2, None
        for at, C in enumerate(self._Cs):
            problems = pairs.copies(np.where(weights > 0, C, 0) * weights)
            start = last and _along_path(*last, problems, C / self._Cs[at - 1])
            solution = solver.solve(problems, start)
            last = solution, problems
            self._coef[:, at, duels.rivals, duels.members] = solution.coef.reshape(weights.shape)
            self._intercepts[:, at, duels.pairs] = solution.intercepts.reshape(len(weights), -1)
            if self._outputs.size:
                self._outputs[:, at, duels.members] = solution.outputs(problems).reshape(
                    weights.shape
                )
        if not solver.gram.noise:
            self._gram = solver.gram

    def margins(self, fold: int, workers: Workers) -> np.ndarray:
        """(C, held-out row, pair), with a positive margin for the lower class."""
        tested = self._folds[fold].tested
        if self._outputs.size:
            return self._outputs[fold][:, tested, None]
        coef, n_classes = self._coef[fold].reshape(-1, len(self._codes)), len(self._counts)
        support = self._order[coef.any(axis=0)[self._order]]
        mixture = pair_mixture(
            coef[:, support], np.bincount(self._codes[support], minlength=n_classes)
        )
        sums = mixture.apply(self._gram, tested, support, workers)
        margins = sums.reshape(len(tested), len(self._Cs), -1).swapaxes(0, 1).copy()
        margins += self._intercepts[fold][:, None]
        return margins
