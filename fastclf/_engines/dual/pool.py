"""Solving in rounds, on a pool of rows whose Gram values fit in memory.

The pool holds the free variables and the worst violators. After SMO has solved for those, the
others' residuals follow from one product with the rows that moved. Values of rows that stay in
the pool are kept, and rows far from violating sleep until the rest is solved.
"""

from collections.abc import Callable

import numpy as np

from fastclf._core.rows import sample_rows
from fastclf._core.workers import Workers
from fastclf._engines.dual.problems import Problems, Settings, Solution
from fastclf._engines.dual.workspace import Workspace, capacity
from fastclf._engines.pairwise.gram.base import Gram
from fastclf.kernels.gram import pick_cells
from fastclf.kernels.smo import Batch

_PROBE_ROWS = 384
_FEWEST_NEW, _MOST_NEW = 256, 2048
_ROUND_SHARE = 0.1  # of the gap, which a round leaves within the pool
_SLEEPY_SHARE = 0.25
_CANDIDATES = 8  # for each place in a round


class Pool:
    """Some of a solver's rows, with their block of Gram values."""

    def __init__(
        self, gram: Gram, members: np.ndarray, workspace: Workspace, workers: Workers
    ) -> None:
        self.gram, self.members, self.workers = gram, members, workers
        self.capacity = capacity(workspace.memory, gram.dtype)
        self.largest = 0.0  # of the diagonal values seen
        self._workspace = workspace
        self._rows = np.empty(0, np.intp)
        self._block = workspace.block(0, gram.dtype)

    def hold(self, rows: np.ndarray) -> np.ndarray:
        """Hold just these rows. Returns the order in which the block has them."""
        wanted = np.full(len(self.members), -1)
        wanted[rows] = np.arange(len(rows))
        staying = np.flatnonzero(wanted[self._rows] >= 0)
        kept, order = len(staying), wanted[self._rows[staying]]
        if kept < len(self._rows):
            pick_cells(self._block, staying, staying, self._block)
        wanted[self._rows] = -1
        order = np.concatenate([order, wanted[wanted >= 0]])
        self._rows = rows[order]
        self._block = block = self._workspace.resized(self._block, kept, len(rows))
        old, new = np.split(self.members[self._rows], [kept])
        if len(new):
            self.gram.fill_square(block, kept, new, self.workers)
            if kept:
                self.gram.fill_strip(block, (0, kept), old, self.gram.columns(new), self.workers)
            self.largest = float(np.abs(block.diagonal()).max(initial=self.largest))
        return order

    def solve(
        self,
        problem: Problems,
        state: Solution,
        goal: tuple[float, int, bool],
        go_on: Callable[[], bool],
    ) -> None:
        """Solve one problem on the rows held, in their order."""
        batch, (cache,) = Batch(problem, state), self._workspace.caches(self._block, 1)
        while not batch.advance(self._block, cache, np.zeros(1, np.int64), goal):
            if self.workers.stop[0] or not go_on():
                return

    def support_share(self, problems: Problems, settings: Settings) -> float:
        """The share of support vectors in a sample of the first problem; more than in all of it."""
        sample = np.unique(
            sample_rows(np.arange(problems.starts[1]), min(_PROBE_ROWS, self.capacity))
        )
        sample = sample[self.hold(problems.rows[sample])]
        probe = problems.only(sample)
        state = Solution.cold(probe)
        self.solve(probe, state, (0.1, 10 * _PROBE_ROWS, True), lambda: False)
        return np.count_nonzero(state.coef) / len(sample)


def _evenly(items: np.ndarray, count: int) -> np.ndarray:
    return items if len(items) <= count else items[np.arange(count) * len(items) // count]


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    """The positions of the highest values, leaving out -inf."""
    positions = np.flatnonzero(values > -np.inf)
    if len(positions) <= count:
        return positions
    values = values[positions]
    least = np.partition(values, -count)[-count]
    above = positions[values > least]
    # All tie at the start. Rows are often in some order, so those are picked from all over.
    return np.concatenate([above, _evenly(positions[values == least], count - len(above))])


class Rounds:
    """The solve of problem p."""

    def __init__(
        self, pool: Pool, problems: Problems, solution: Solution, p: int, settings: Settings
    ) -> None:
        self._pool, self._p, self._settings = pool, p, settings
        self._problems, self._solution, self._batch = problems, solution, Batch(problems, solution)
        span = problems.span(p)
        self._span, self._rows = span, problems.rows[span]
        self._coef, self._residual, self._settled = (values[span] for values in solution[:3])
        self._members, count = pool.members[self._rows], len(self._rows)
        self._slopes = np.empty((2, count))
        self._limit = settings.step_limit(count)
        self._awake = np.empty(0, np.intp)
        # Groups of variables, each with the coefficients for which its residuals hold.
        self._asleep = [(np.arange(count), self._settled.copy())]

    def run(self, may_go_on: Callable[[float, int], bool]) -> None:
        self._wake()
        goal, going, steps = self._settings.goal, True, self._solution.steps
        while not self._pool.workers.stop[0]:
            self._batch.slopes(self._p, *self._slopes)
            rising, falling = self._slopes.take(self._awake, axis=1)
            gap = rising.max() - falling.min()
            if going and gap > goal:
                going = steps[self._p] < self._limit and may_go_on(gap, self._p)
            if going and gap > goal:
                chosen = self._awake[self._choose(rising, falling)]
                if self._settings.shrinking:
                    self._send_to_sleep(rising, falling, chosen)
                going = self._solve_for(chosen, max(goal, _ROUND_SHARE * gap), may_go_on)
            elif self._asleep:
                self._wake()
            else:
                break
        self._settled[:] = self._coef
        self._batch.measure(self._p)

    def _follow(self, variables: np.ndarray, moved: np.ndarray, by: np.ndarray) -> None:
        """Update some residuals for a change in some coefficients."""
        members, pool = self._members, self._pool
        change = pool.gram.times(members[variables], members[moved], by, pool.workers)
        self._residual[variables] -= change

    def _wake(self) -> None:
        for variables, coef in self._asleep:
            moved = np.flatnonzero(self._coef != coef)
            self._follow(variables, moved, self._coef[moved] - coef[moved])
        self._awake, self._asleep = np.arange(len(self._rows)), []

    def _send_to_sleep(self, rising: np.ndarray, falling: np.ndarray, chosen: np.ndarray) -> None:
        idle = np.zeros(len(self._rows), bool)
        idle[self._awake] = (rising < falling.min()) & (falling > rising.max())
        idle[chosen] = False
        if np.count_nonzero(idle) > _SLEEPY_SHARE * len(self._awake):
            self._asleep.append((np.flatnonzero(idle), self._coef.copy()))
            self._awake = self._awake[~idle[self._awake]]

    def _choose(self, rising: np.ndarray, falling: np.ndarray) -> np.ndarray:
        """The free variables, and as many from each end of the violation."""
        is_free, room = rising == falling, self._pool.capacity
        free = np.flatnonzero(is_free)
        new = max(min(max(len(self._rows) // 24, _FEWEST_NEW), _MOST_NEW), len(free) // 2)
        new = min(new, max(room - len(free), room // 4))
        if len(free) > room - new:
            ranked, half = free[np.argsort(rising[free], kind="stable")], (room - new) // 2
            free = np.concatenate([ranked[:half], ranked[-half:]])
        chosen = np.zeros(len(rising), bool)
        chosen[free] = True
        worst, others = new // 8, new // 2 - new // 8
        for slopes in (rising, -falling):
            chosen[_highest(np.where(chosen, -np.inf, slopes), worst)] = True
            # The very worst are much alike, so that moving a few of them mends the rest.
            bad = _highest(np.where(chosen, -np.inf, slopes), _CANDIDATES * others)
            chosen[_evenly(bad, others)] = True
        return np.flatnonzero(chosen)

    def _solve_for(
        self, chosen: np.ndarray, goal: float, may_go_on: Callable[[float, int], bool]
    ) -> bool:
        """One round. Returns whether it got anywhere."""
        chosen = chosen[self._pool.hold(self._rows[chosen])]
        problem, before = self._problems.only(self._span.start + chosen), self._coef[chosen]
        state = Solution.at(problem, before.copy(), self._residual[chosen])
        state.steps[0] = self._solution.steps[self._p]

        def go_on() -> bool:
            self._coef[chosen] = state.coef
            return may_go_on(max(state.gaps[0], goal / _ROUND_SHARE), self._p)

        self._pool.solve(problem, state, (goal, self._limit, self._settings.shrinking), go_on)
        self._coef[chosen], self._residual[chosen] = state.coef, state.residual
        self._solution.steps[self._p] = state.steps[0]
        outside = np.ones(len(self._rows), bool)
        outside[chosen] = False
        moved = np.flatnonzero(state.coef != before)
        self._follow(self._awake[outside[self._awake]], chosen[moved], (state.coef - before)[moved])
        return len(moved) > 0 and bool(state.gaps[0] <= goal)
