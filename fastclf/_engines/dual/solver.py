"""Solving dual problems on one set of rows, in whichever way their size allows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclf._core.workers import Workers, spans
from fastclf._engines.dual.pool import Pool, Rounds
from fastclf._engines.dual.problems import Problems, Settings, Solution
from fastclf._engines.dual.workspace import Workspace, capacity, memory_for
from fastclf._engines.pairwise.gram.base import Columns, Gram
from fastclf._engines.pairwise.gram.expansion import exposure
from fastclf.kernels.smo import Batch

TICKS = 100  # of the progress bar, for one solve
_SECONDS_PER_CELL = 4e-10  # to mirror a value and have SMO read it
_POOL_SECONDS = 2e-3  # the overhead of a pool's rounds
_ROUNDING = 2.0**-52

OVERFLOW = (
    "The dual coefficients or intercepts are not finite: the kernel overflows on this data. "
    "Scale the columns, for example with StandardScaler, or lower gamma, degree or C."
)


class Part(NamedTuple):
    """Some of a solver's rows, and what it may share with other solvers."""

    members: np.ndarray
    square: np.ndarray | None = None  # their Gram values with each other
    columns: list[Columns] | None = None


def is_small(gram: Gram, count: int) -> bool:
    """Whether all the Gram values of so many rows cost less than finding out which are needed."""
    return count <= 1024 or count * count * (gram.seconds + _SECONDS_PER_CELL) / 2 < _POOL_SECONDS


class Solver:
    """Keeps its Gram values from one solve to the next. `solves_again` says that many will come.

    Float32 values are used for as long as their errors, at the size that the coefficients have
    reached, fit in the half of `tol` that is left for them. Then float64 takes over.
    """

    def __init__(
        self,
        gram: Gram,
        settings: Settings,
        workers: Workers,
        parts: list[Part] | None = None,
        workspace: Workspace | None = None,
    ) -> None:
        self.gram, self.settings, self.workers = gram, settings, workers
        self._parts = parts or [Part(np.arange(len(gram)))]
        self.members = np.concatenate([part.members for part in self._parts])
        self._workspace = workspace or Workspace(
            min(settings.memory, memory_for(len(self.members)))
        )
        self._block: np.ndarray | None = None
        self._pool: Pool | None = None
        self._largest = 0.0  # of the diagonal values seen
        self._ticks = 0
        self.solves_again = False
        self.worst_gap = 0.0  # of all solves, as a share of their `tol`, rounding included

    def solve(
        self, problems: Problems, start: Solution | None = None, tol: float | None = None
    ) -> Solution:
        settings = self.settings if tol is None else self.settings._replace(tol=tol)
        solution, self._ticks = start or Solution.cold(problems), 0
        with np.errstate(all="ignore"):

            def may_go_on(gap: float, p: int) -> bool:
                self._show(gap, settings)
                error = self._error(problems, solution)[p]
                return bool(error <= settings.goal if self.gram.noise else error < gap)

            while True:
                self._attempt(problems, solution, settings, may_go_on)
                errors = self._error(problems, solution)
                if not self.gram.noise or errors.max() <= settings.goal:
                    break
                self._use_float64()
                solution.settled[:], solution.residual[:] = 0, problems.targets
            worst = float(np.maximum(solution.gaps, errors).max())
        if not math.isfinite(worst + solution.intercepts.sum()):
            raise ValueError(OVERFLOW)
        self.worst_gap = max(self.worst_gap, worst / settings.tol)
        self.workers.advance(TICKS - self._ticks)
        return solution

    def _error(self, problems: Problems, solution: Solution) -> np.ndarray:
        """How far rounding may have moved each gap."""
        squares = problems.sums(np.square(solution.coef))
        if self.gram.noise:
            return 2 * self.gram.noise * exposure(squares, problems.sums(np.abs(solution.coef)))
        largest = max(self._largest, self._pool.largest if self._pool else 0)
        return _ROUNDING * largest * np.sqrt(squares)

    def _show(self, gap: float, settings: Settings) -> None:
        if settings.goal < gap < 2:
            ticks = int(TICKS * math.log(2 / gap) / math.log(2 / settings.goal))
        else:
            ticks = 0
        self.workers.advance(max(0, ticks - self._ticks))
        self._ticks = max(ticks, self._ticks)

    def _use_float64(self) -> None:
        self.gram, self._block, self._pool = self.gram.exact, None, None
        self._parts = [Part(part.members) for part in self._parts]

    def _attempt(
        self,
        problems: Problems,
        solution: Solution,
        settings: Settings,
        may_go_on: Callable[[float, int], bool],
    ) -> None:
        if self._block is None and self._pool is None:
            self._choose_memory(problems, settings)
        if self._pool is None:
            self._solve_whole(problems, solution, settings, may_go_on)
            return
        for p in range(len(solution.gaps)):
            Rounds(self._pool, problems, solution, p, settings).run(may_go_on)

    def _choose_memory(self, problems: Problems, settings: Settings) -> None:
        """Hold all the Gram values if they fit and enough of them will be needed."""
        count, seconds = len(self.members), self.gram.seconds
        fits = count <= capacity(self._workspace.memory, self.gram.dtype)
        is_reused = self.solves_again or self._parts[0].square is not None
        if not (fits and (is_reused or is_small(self.gram, count))):
            pool = Pool(self.gram, self.members, self._workspace, self.workers)
            whole = (seconds + _SECONDS_PER_CELL) / 2
            passes = 1.5 * pool.support_share(problems, settings) if fits else 0
            if passes * (self.gram.times_seconds - _SECONDS_PER_CELL) < whole:
                self._pool = pool
                return
        self._block = self._assemble()
        self._largest = float(np.abs(self._block.diagonal()).max())

    def _assemble(self) -> np.ndarray:
        block, at = self._workspace.block(len(self.members), self.gram.dtype), 0
        for members, square, columns in self._parts:
            end = at + len(members)
            if square is None:
                self.gram.fill_square(block, at, members, self.workers)
            else:
                block[at:end, at:end] = square
            if end < len(self.members):
                columns = columns or self.gram.columns(members)
                self.gram.fill_strip(block, (end, at), self.members[end:], columns, self.workers)
            at = end
        return block

    def _solve_whole(
        self,
        problems: Problems,
        solution: Solution,
        settings: Settings,
        may_go_on: Callable[[float, int], bool],
    ) -> None:
        block, batch, count = self._block, Batch(problems, solution), len(solution.gaps)
        assert block is not None
        if not math.isfinite(self._largest):
            raise ValueError(OVERFLOW)
        goal = settings.goal, settings.step_limit(len(block)), settings.shrinking
        seconds = len(problems.rows) * (len(problems.rows) / count + 500) * 3e-10
        caches = self._workspace.caches(block, self.workers.threads_for(seconds * (count > 1)))
        size = -(-count // (8 * len(caches))) if len(caches) > 1 else count
        # Problems on the same rows go one after another, to share their packed Gram values.
        order = np.lexsort(
            (problems.rows[problems.starts[:-1]], problems.rows[problems.starts[1:] - 1])
        )
        pending = iter(spans(count, size))

        def drain(cache: np.ndarray) -> None:
            for span in pending:
                queue = order[span]
                while len(queue := queue[batch.advance(block, cache, queue, goal) :]):
                    if self.workers.stop[0]:
                        return
                    p = queue[0]
                    if solution.steps[p] and not may_go_on(solution.gaps[p], p):
                        queue = queue[1:]

        self.workers.map(drain, caches, seconds * (len(caches) > 1))
