"""L-BFGS with a preconditioner, and with an L1 penalty by orthant-wise steps (OWL-QN)."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.workers import Workers, spans
from fastclf.kernels import quasi_newton as passes

NO_LASSO = np.empty(0)
_NOTHING = np.empty(0, np.float32)
_SPAN = 1 << 17
_SECONDS_PER_VARIABLE = 2e-9
_MOST_PAIRS, _FEWEST_PAIRS, _HISTORY_CELLS = 24, 4, 1 << 21
_SUFFICIENT = 1e-4  # of the decrease that the slopes predict
_TRIES, _FAINT_TRIES = 40, 6
_LEAST_TOL = 1e-14
_FAINT = 1e-12  # of the value; rounding may hide a smaller change
_IDLE_STEPS = 24  # faint ones that promise no less than an earlier one
_DEAR_PRECONDITIONING = 1 << 14  # variables
_SMALL_LOSS = 1e-3  # below this, the tolerance is no longer relative


class Objective:
    """A smooth function of a vector, about 1 at the start, plus `lasso` @ abs(x)."""

    lasso = NO_LASSO
    is_positive = False  # whether variables with a `lasso` may not fall below 0
    is_preconditioned = False
    worst_start = math.inf  # a start with a higher value gives way to 0

    def evaluate(self, x: np.ndarray, gradient: np.ndarray) -> float:
        """The smooth part's value. Its gradient is written too."""
        raise NotImplementedError

    def adapt(self, iteration: int) -> None:
        """Called after each accepted evaluation."""

    def shortcut(self, x: np.ndarray, gradient: np.ndarray) -> float:
        """Before a step that is faint or has a `lasso`: may move x and its gradient, for a gain."""
        return 0.0

    def restrict(self, free: np.ndarray, slopes: np.ndarray) -> None:
        """With a `lasso`, before each step: only the `free` variables will move."""

    def is_enough(self, x: np.ndarray) -> bool:
        """Called at the start and after each step. True ends the search."""
        return False

    def precondition(self, vector: np.ndarray) -> np.ndarray:
        """A guess at the inverse Hessian, times a vector."""
        raise NotImplementedError


class Outcome(NamedTuple):
    x: np.ndarray
    value: float
    iterations: int
    converged: bool


class _Descent:
    def __init__(self, objective: Objective, x: np.ndarray, workers: Workers) -> None:
        self._objective, self._workers, size = objective, workers, len(x)
        self._spans = spans(size, _SPAN)
        room = max(_FEWEST_PAIRS, min(_MOST_PAIRS, _HISTORY_CELLS // size))
        self._steps, self._changes = np.empty((2, room, size), np.float32)
        self._products, self._order = np.empty((room, room)), np.empty(0, np.int64)
        self._sums, self._gain = np.empty((len(self._spans), 2, room)), 1.0
        self.x, (self._gradient, self._trial, self._next, self._direction) = x, np.empty((4, size))
        self.value = objective.evaluate(x, self._gradient)
        if self.value > objective.worst_start:
            x.fill(0)
            self.value = objective.evaluate(x, self._gradient)
        self._has_lasso = len(objective.lasso) > 0
        self._least_promise, self._idle = math.inf, 0  # of the faint steps
        self._slopes, self._free = self._gradient, None
        if self._has_lasso:
            self.value += float(np.abs(x * objective.lasso).sum())
            self._slopes = np.empty(size)

    def _sweep(self, kernel: Callable[..., Any], *arguments: Any) -> None:
        def run(span: slice) -> None:
            kernel(span.start, span.stop, *arguments)

        self._workers.map(run, self._spans, len(self.x) * _SECONDS_PER_VARIABLE)

    def _summed(self, kernel: Callable[..., Any], *arguments: Any) -> np.ndarray:
        """As `_sweep`, for a kernel whose last argument takes sums."""
        if len(self._spans) == 1:
            kernel(0, len(self.x), *arguments, self._sums[0])
            return self._sums[0]

        def run(at: int) -> None:
            kernel(self._spans[at].start, self._spans[at].stop, *arguments, self._sums[at])

        self._sums.fill(0)
        self._workers.map(run, range(len(self._spans)), len(self.x) * _SECONDS_PER_VARIABLE)
        return self._sums.sum(axis=0)

    def arrive(self, iteration: int) -> None:
        self._objective.adapt(iteration)
        if self._has_lasso or self._least_promise < math.inf:
            self.value -= self._objective.shortcut(self.x, self._gradient)
        if self._has_lasso:
            lasso = self._objective.lasso
            self._sweep(passes.steepest, self.x, self._gradient, lasso, self._slopes)
            if self._objective.is_positive:
                self._slopes[(self.x == 0) & (self._slopes > 0) & (lasso > 0)] = 0
            self._free = (self.x != 0) | (self._slopes != 0) | (lasso == 0)
            self._objective.restrict(self._free, self._slopes)
        else:
            self._slopes = self._gradient
        self._is_plain = not (self._objective.is_preconditioned or self._has_lasso)
        # The gain costs one more preconditioning, and changes slowly.
        is_cheap = self._has_lasso or len(self.x) < _DEAR_PRECONDITIONING
        self._is_gain_due = not self._is_plain and (is_cheap or iteration % 3 == 1)

    def _guess(self, vector: np.ndarray) -> np.ndarray:
        if self._free is not None:
            vector *= self._free
        return self._objective.precondition(vector) if self._objective.is_preconditioned else vector

    def aim(self) -> None:
        """Find the direction, by the two-loop recursion in four passes over the history."""
        order, direction, count = self._order, self._direction, len(self._order)
        steps, changes, newest = self._steps[:count], self._changes[:count], _NOTHING
        if count:
            newest = changes[order[-1]]
            if self._is_gain_due:
                change = newest.astype(np.float64)
                square = float(np.einsum("i,i", change, self._guess(change)))
                self._gain = self._products[order[-1], order[-1]] / square if square > 0 else 1.0
        sums = self._summed(passes.look_back, steps, self._slopes, newest)
        factors = sums[0, :count].copy()
        if count:
            self._products[order[:-1], order[-1]] = sums[1][order[:-1]]
        passes.substitute(self._products, order, factors, True)
        gain = self._gain
        self._sweep(passes.combine, -gain, self._slopes, changes, gain * factors, direction)
        guess = self._guess(direction)
        owed = self._summed(passes.look_back, changes, guess, _NOTHING)[0, :count]
        owed = -(owed + factors * self._products.diagonal()[:count])
        passes.substitute(self._products, order, owed, False)
        self._sweep(passes.combine, 1.0, guess, steps, owed, direction)

    def _try(self, step: float) -> tuple[float, float]:
        point, lasso = (self.x, self._slopes), self._objective.lasso
        sums = self._summed(passes.advance, point, step, self._direction, lasso, self._trial)
        return float(sums[0, 0]), float(sums[1, 0])

    def search(self, negligible: float) -> bool | None:
        """Step along the direction. False if too little is left to gain; None if stuck."""
        step, (change, penalty) = 1.0, self._try(1.0)
        if abs(change) <= negligible:
            return False
        if abs(change) < _FAINT * (self.value + _SMALL_LOSS):
            return self._search_by_slopes(change, penalty)
        for _ in range(_TRIES):
            shrink = 0.3
            if change < 0:
                value = self._objective.evaluate(self._trial, self._next) + penalty
                if value <= self.value + _SUFFICIENT * change:
                    self._accept(value)
                    return True
                if -change < 1e-15 * self.value:  # rounding hides whatever is left
                    return None
                excess = value - self.value - change
                shrink = min(max(-change / (2 * excess), 0.1), 0.5) if excess < math.inf else 0.01
            step *= shrink
            change, penalty = self._try(step)
        return None

    def _search_by_slopes(self, change: float, penalty: float) -> bool | None:
        """Values give only half the digits of x. The slopes at both ends of a step give the rest.

        This ends when they too are rounding: no step helps, or the promises stop shrinking.
        """
        self._idle = 0 if abs(change) < self._least_promise else self._idle + 1
        self._least_promise, step = min(self._least_promise, abs(change)), 1.0
        if self._idle >= _IDLE_STEPS:
            return False
        for _ in range(_FAINT_TRIES):
            value = self._objective.evaluate(self._trial, self._next) + penalty
            excess = np.einsum("i,i", self._next - self._gradient, self._trial - self.x) / 2
            if 0 < excess < -change and value < self.value + _FAINT * (self.value + _SMALL_LOSS):
                self._accept(value)
                return True
            step *= 0.3
            change, penalty = self._try(step)
        return None if len(self._order) else False

    def _accept(self, value: float) -> None:
        order = self._order
        slot = len(order) if len(order) < len(self._steps) else order[0]
        pair, before = (self._steps[slot], self._changes[slot]), (self.x, self._gradient)
        product, square = self._summed(passes.record, before, (self._trial, self._next), pair)[:, 0]
        self.x, self._trial, self.value = self._trial, self.x, value
        self._gradient, self._next = self._next, self._gradient
        if product > 1e-30 and square < 1e30:
            self._order = np.append(order[len(order) == len(self._steps) :], slot)
            self._products[slot, slot] = product
            self._gain = product / square if self._is_plain else self._gain
        else:
            self.forget()

    def forget(self) -> bool:
        """Start the history again. Returns whether there was any."""
        had_any, self._order, self._gain = len(self._order) > 0, self._order[:0], 1.0
        return had_any


def minimise(
    objective: Objective, x: np.ndarray, tol: float, max_iter: int, workers: Workers
) -> Outcome:
    """Stop when the next step promises less than 10 * tol**2 of the value: a test without units."""
    descent, iteration, moved = _Descent(objective, x, workers), 0, True
    if not math.isfinite(descent.value):
        raise ValueError("The loss overflows at the start. Scale X, as StandardScaler does.")
    with workers.progress(None, "fitting", "step"):
        while True:
            if moved:
                if objective.is_enough(descent.x):
                    return Outcome(descent.x, descent.value, iteration, True)
                descent.arrive(iteration)
            if iteration >= max_iter:
                return Outcome(descent.x, descent.value, iteration, False)
            descent.aim()
            found = descent.search(10 * max(tol, _LEAST_TOL) ** 2 * (descent.value + _SMALL_LOSS))
            if found is False or (found is None and not descent.forget()):
                return Outcome(descent.x, descent.value, iteration, found is False)
            moved = bool(found)
            iteration += moved
            workers.advance(moved, loss=descent.value)
