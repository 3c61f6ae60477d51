"""Fitting a linear model under a smooth loss."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.rows import sample_rows
from fastclf._core.workers import Workers
from fastclf._engines.linear.lasso import lasso_problem
from fastclf._engines.linear.products import SECONDS_PER_PRODUCT, product
from fastclf._engines.smooth.curvature import ByColumns, ByFreeColumns, ByRows, weighted_sample
from fastclf._engines.smooth.design import DenseDesign, Design, SparseDesign, design_for
from fastclf._engines.smooth.quasi_newton import Objective, minimise
from fastclf.kernels.hinge_dual import Sweep
from fastclf.kernels.lasso import descend_lasso
from fastclf.kernels.losses import SIGMOID, SOFTMAX, SQUARED, Loss

_PASS_OVERHEAD = 1e-4  # seconds
# A guess at the Hessian may cost this many passes, or this share of those so far.
_GUESS_PASSES, _GUESS_SHARE = 4, 1.2
_GUESS_SPACING = 2.3  # each guess serves this much longer than the last
_HESSIAN_CELLS = 1 << 23
_ROWS_PER_COLUMN = 12  # a larger sample gains little
_WIDE_SAMPLE = 512
_GLIMPSE, _LEAST_LIKENESS = 48, 1.5
_THINNING, _FEWEST_SAMPLED, _ROWS_PER_WEIGHT = 16, 3000, 30
_ROUGH_GOAL = 3e-3, 30
_DAMPING = 2.0  # of a guess under an L1 penalty, against the steepest slope
_HARD = 100  # steps, after which even wide outputs each get a guess of their own
# Wide rows that float32 holds are multiplied in it, unless the tolerance is too fine for that.
_LEAST_SINGLE_WIDTH, _LEAST_SINGLE_TOL = 256, 5e-5
# Of the curvature at the start. Far less is left near the optimum, most of all in rare columns.
_TYPICAL_SHARE = 0.02


class Penalty(NamedTuple):
    ridge: float
    lasso: float
    is_positive: bool = False  # no weight may fall below 0; only for the squared loss


class LinearFit(NamedTuple):
    coef: np.ndarray
    intercept: np.ndarray
    iterations: int
    converged: bool


Watcher = Callable[[np.ndarray, np.ndarray], bool]  # of coef and intercept; True ends the fit


class LinearObjective(Objective):
    def __init__(self, design: Design, workers: Workers, watcher: Watcher | None = None) -> None:
        self._design, self._workers, self._watcher = design, workers, watcher

    def evaluate(self, x: np.ndarray, gradient: np.ndarray) -> float:
        shape = self._design.shape
        return self._design.evaluate(x.reshape(shape), gradient.reshape(shape))

    def _model(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coef, intercept = self._design.model_of(x.reshape(self._design.shape))
        if self._design.loss.kind == SOFTMAX:
            intercept -= intercept.mean()
            coef -= 0 if len(self.lasso) else coef.mean(axis=0)
        return coef, intercept

    def is_enough(self, x: np.ndarray) -> bool:
        return self._watcher is not None and self._watcher(*self._model(x))

    def solve(self, start: np.ndarray, goal: tuple[float, int]) -> LinearFit:
        """`goal` is (tol, max_iter)."""
        found = minimise(self, start.reshape(-1), *goal, self._workers)
        return LinearFit(*self._model(found.x), found.iterations, found.converged)


class _SampledObjective(LinearObjective):
    """Each output has its own guess at its Hessian where that is cheap; else they share one."""

    is_warm = False  # whether the start is not 0

    def __init__(self, design: Design, workers: Workers, watcher: Watcher | None) -> None:
        super().__init__(design, workers, watcher)
        self._guesses: list[Any] = []
        self._due = 0.0

    def _sample_size(self, guesses: int, iteration: int) -> int:
        """The rows that each of so many guesses can afford: more, the longer a fit has run."""
        design, side = self._design, self._design.shape[0]
        seconds = max(_GUESS_PASSES, _GUESS_SHARE * iteration) * (design.seconds + _PASS_OVERHEAD)
        affordable = int(seconds / (SECONDS_PER_PRODUCT * guesses * side * side / 2)) - 2 * side
        return min(affordable, max(_ROWS_PER_COLUMN * side + 256, design.count // 64))

    def _is_ample(self, size: int) -> bool:
        return size >= min(2 * self._design.shape[0], self._design.count)

    def _affords_one_each(self, iteration: int) -> bool:
        side, outputs = self._design.shape
        fits = outputs * side * side <= _HESSIAN_CELLS
        return fits and self._is_ample(self._sample_size(outputs, iteration))

    def _guess_count(self, iteration: int) -> int:
        """One for each output, one for all, or none."""
        design, (side, outputs) = self._design, self._design.shape
        differ = (iteration > 0 or self.is_warm) and design.loss.kind != SQUARED  # in Hessian
        if self._affords_one_each(iteration):
            return outputs if differ else 1
        if isinstance(design, SparseDesign) and self._sample_size(1, iteration) < 2 * side:
            return 0
        fits = outputs * _WIDE_SAMPLE * side <= 4 * _HESSIAN_CELLS
        return outputs if differ and fits and iteration >= _HARD else 1

    @cached_property
    def _is_correlated(self) -> bool:
        """Whether rows are much more alike than those of independent columns would be."""
        design, side = self._design, self._design.width  # without the constant
        rows = design.sample(sample_rows(np.arange(design.count), _GLIMPSE))
        products = product(rows, len(rows), rows[:, :side].T.copy(), 0, self._workers) ** 2
        lengths = np.sqrt(products.diagonal())
        apart, chance = products.sum() - products.trace(), lengths.sum() ** 2 - products.trace()
        return bool(apart * side > _LEAST_LIKENESS * chance)

    def _factored(self, rows: np.ndarray, diagonal: np.ndarray) -> Any:
        return (ByRows if len(rows) < len(diagonal) else ByColumns)(rows, diagonal, self._workers)

    def adapt(self, iteration: int) -> None:
        if iteration < self._due:
            return
        self._due = 3 + _GUESS_SPACING * iteration
        if not (count := self._guess_count(iteration)):
            return
        (side, outputs), size = self._design.shape, self._sample_size(count, iteration)
        if not self._is_ample(size):
            if (
                count == 1
                and min(side, self._design.count) > _WIDE_SAMPLE
                and not self._is_correlated
            ):
                return  # so few rows would show only their own noise
            size = 2 * side if side <= _WIDE_SAMPLE else _WIDE_SAMPLE
        self._guesses = self._workers.map(
            lambda own: self._factored(*weighted_sample(self._design, own, size)),
            [(0, outputs)] if count == 1 else [(c, c + 1) for c in range(outputs)],
            count * (size + 2 * side) * side * side * SECONDS_PER_PRODUCT * (count > 1),
        )
        self.is_preconditioned = True

    def precondition(self, vector: np.ndarray) -> np.ndarray:
        table = vector.reshape(self._design.shape).copy()
        if len(self._guesses) == 1:
            self._guesses[0].solve(table)
            return table.reshape(-1)
        self._workers.map(
            lambda c: self._guesses[c].solve(table[:, c : c + 1]),
            range(len(self._guesses)),
            table.size * len(table) * 3e-10,
        )
        # Adding one weight to all classes changes no probability, and only adds penalty.
        if self._design.loss.kind == SOFTMAX and not len(self.lasso):
            table -= np.add.reduce(table, 1, keepdims=True) / table.shape[1]
        return table.reshape(-1)

    def _best_shifts(self, table: np.ndarray) -> tuple[Any, np.ndarray]:
        """Some rows of the table, and what to take from each so that its penalty is least."""
        return slice(None), table.mean(axis=1, keepdims=True)

    def shortcut(self, x: np.ndarray, gradient: np.ndarray) -> float:
        """Shift a column's weights in all classes alike, which softmax does not see.

        The guesses see one class each, so steps would only creep that way.
        """
        design = self._design
        if design.loss.kind != SOFTMAX:
            return 0.0
        chosen, shifts = self._best_shifts(table := x.reshape(design.shape))
        old, pulls = table[chosen].copy(), design.ridge[chosen, None] * shifts
        table[chosen] = new = old - shifts
        gradient.reshape(design.shape)[chosen] -= pulls
        lasso = self.lasso.reshape(design.shape)[chosen] if len(self.lasso) else 0
        return float((lasso * (abs(old) - abs(new)) + pulls * (old + new) / 2).sum())


class _LassoObjective(_SampledObjective):
    """Each output has its own free variables, so none can share a guess."""

    def __init__(
        self, design: Design, workers: Workers, watcher: Watcher | None, penalty: Penalty
    ) -> None:
        super().__init__(design, workers, watcher)
        # Any lasso at all makes a weight stop at 0.
        lasso = np.maximum(penalty.lasso * design.scale, 1e-300 * penalty.is_positive)
        self.lasso = np.repeat(np.append(lasso, 0), design.shape[1])
        self.is_positive = penalty.is_positive

    def _guess_count(self, iteration: int) -> int:
        return self._design.shape[1] if self._affords_one_each(iteration) else 0

    def _factored(self, rows: np.ndarray, diagonal: np.ndarray) -> ByFreeColumns:
        return ByFreeColumns(rows, diagonal, self._workers)

    def _best_shifts(self, table: np.ndarray) -> tuple[Any, np.ndarray]:
        """The median of a row's weights and of the minima of its penalty's quadratic pieces."""
        outputs = table.shape[1]
        chosen = np.flatnonzero(2 * np.count_nonzero(table[:-1], axis=1) >= outputs)
        rows, ridge = table[chosen], self._design.ridge[chosen, None]
        slopes = self.lasso[chosen * outputs, None] * np.arange(-outputs, outputs + 1, 2) / outputs
        with np.errstate(over="ignore"):
            minima = rows.mean(axis=1, keepdims=True) * (ridge > 0) + slopes / (ridge + 1e-300)
        return chosen, np.partition(np.hstack([rows, minima]), outputs)[:, outputs, None]

    def restrict(self, free: np.ndarray, slopes: np.ndarray) -> None:
        # The penalty has a slope along collinear columns, where the loss has no curvature. An
        # undamped step would run off along them.
        damping = _DAMPING * float(np.abs(slopes).max())
        for guess, own in zip(self._guesses, free.reshape(self._design.shape).T, strict=False):
            guess.restrict(own, damping)


def _by_coordinates(
    design: SparseDesign, lasso: float, start: np.ndarray, goal: tuple[float, int], workers: Workers
) -> LinearFit:
    """One sigmoid under an L1 penalty. Most of its steps read only the columns in use."""
    (tol, max_iter), w, signs = goal, start.reshape(-1), 2.0 * design.loss.targets[:, 0] - 1
    penalties = np.append(lasso * design.scale, 0)
    problem = lasso_problem(True, signs, design.loss.weights, penalties, design.ridge)
    sweep = Sweep(np.empty(len(w) + 1, np.int32), 0, np.inf, float(max_iter), workers.stop)
    with workers.progress(1, "fitting", "problem"):
        [(steps, converged)] = workers.map(
            lambda _: descend_lasso(design.columns, problem, sweep, 100 * tol * tol, w),
            [None],
            100 * design.seconds,
        )
    return LinearFit(*design.model_of(start + 0.0), steps, converged)


def _head_start(
    rows: Any, loss: Loss, penalty: Penalty, has_intercept: bool, workers: Workers
) -> tuple[np.ndarray, np.ndarray] | None:
    """With many rows for each weight, the fit of a sample saves most passes over all of them."""
    count, width = rows.shape
    if count // _THINNING < max(_FEWEST_SAMPLED, _ROWS_PER_WEIGHT * (width + 1) * loss.outputs):
        return None
    members = np.sort(sample_rows(np.arange(count), count // _THINNING))
    if not (share := loss.weights[members].sum()) > 0.25 / _THINNING:
        return None
    own = loss._replace(targets=loss.targets[members], weights=loss.weights[members] / share)
    penalty = penalty._replace(ridge=penalty.ridge / share, lasso=penalty.lasso / share)
    return fit_linear(rows[members], own, penalty, has_intercept, _ROUGH_GOAL, None, workers)[:2]


def _float32_holds(scales: np.ndarray) -> bool:
    return bool((np.abs(np.log10(scales[scales > 0])) < 30).all())


def fit_linear(
    rows: Any,
    loss: Loss,
    penalty: Penalty,
    has_intercept: bool,
    goal: tuple[float, int],
    start: tuple[np.ndarray, np.ndarray] | None,
    workers: Workers,
    watcher: Watcher | None = None,
) -> LinearFit:
    """Minimise the loss, whose weights sum to 1, plus the penalty."""
    classes, worst_start = max(2, loss.outputs) if loss.kind == SOFTMAX else 2, np.inf
    if start is None and not watcher and goal[1] > _ROUGH_GOAL[1]:
        start = _head_start(rows, loss, penalty, has_intercept, workers)
        if start:  # The sample may have missed huge values. This is at least the loss at 0.
            worst_start = np.log(classes) * (1 if loss.kind == SOFTMAX else loss.outputs)
    curvature = _TYPICAL_SHARE * (1.0 if loss.kind == SQUARED else (classes - 1) / classes**2)
    design = design_for(rows)(rows, loss, has_intercept, curvature, penalty.ridge, workers)
    table = np.zeros(design.shape) if start is None else design.table_of(*start)
    if loss.kind == SOFTMAX and not penalty.lasso:
        table -= table.mean(axis=1, keepdims=True)
    is_one_sigmoid = loss.kind == SIGMOID and loss.outputs == 1
    if penalty.lasso and is_one_sigmoid and isinstance(design, SparseDesign) and not watcher:
        return _by_coordinates(design, penalty.lasso, table, goal, workers)

    def descend(table: np.ndarray, steps: int) -> LinearFit:
        objective = (
            _LassoObjective(design, workers, watcher, penalty)
            if penalty.lasso or penalty.is_positive
            else _SampledObjective(design, workers, watcher)
        )
        objective.is_warm, objective.worst_start = bool(table.any()), worst_start
        return objective.solve(table, (tol, steps))

    (tol, max_iter), used = goal, 0
    is_wide = design.width >= _LEAST_SINGLE_WIDTH and rows.dtype != np.float64
    may_round = is_wide and tol >= _LEAST_SINGLE_TOL and not watcher
    if isinstance(design, DenseDesign) and may_round and _float32_holds(design.scale):
        design.compute_in(np.float32)
        rough = descend(table, max_iter)
        if rough.converged or rough.iterations == max_iter:
            return rough
        design.compute_in(np.float64)  # rounding has stopped it
        table, used = design.table_of(rough.coef, rough.intercept), rough.iterations
    found = descend(table, max_iter - used)
    return found._replace(iterations=used + found.iterations)
