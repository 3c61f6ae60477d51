"""Fitting a linear model under a smooth loss."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.workers import Workers
from fastclf._engines.linear.lasso import lasso_problem
from fastclf._engines.linear.products import SECONDS_PER_PRODUCT
from fastclf._engines.smooth.curvature import Curvature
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
_HARD = 100  # steps, after which even wide outputs each get a guess of their own
# Wide rows that float32 holds are multiplied in it, unless the tolerance is too fine for that.
_LEAST_SINGLE_WIDTH, _LEAST_SINGLE_TOL = 256, 5e-5
# Of the curvature at the start. Far less is left near the optimum, most of all in rare columns.
_TYPICAL_SHARE = 0.02


class Penalty(NamedTuple):
    ridge: float
    lasso: float


class LinearFit(NamedTuple):
    coef: np.ndarray
    intercept: np.ndarray
    iterations: int
    converged: bool


Watcher = Callable[[np.ndarray, np.ndarray], bool]  # of coef and intercept; True ends the fit


class LinearObjective(Objective):
    watcher: Watcher | None = None

    def __init__(self, design: Design, workers: Workers) -> None:
        self._design, self._workers = design, workers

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
        return self.watcher is not None and self.watcher(*self._model(x))

    def solve(self, start: np.ndarray, goal: tuple[float, int]) -> LinearFit:
        """`goal` is (tol, max_iter)."""
        found = minimise(self, start.reshape(-1), *goal, self._workers)
        return LinearFit(*self._model(found.x), found.iterations, found.converged)


class _SampledObjective(LinearObjective):
    """Each output has its own guess at its Hessian where that is cheap; else they share one."""

    def __init__(self, design: Design, lasso: float, workers: Workers) -> None:
        super().__init__(design, workers)
        if lasso:
            self.lasso = np.repeat(np.append(lasso * design.scale, 0), design.shape[1])
        self._curvatures: list[Curvature] = []
        self._due = 0.0

    def _refresh(self, iteration: int) -> None:
        """The more passes a fit has taken, the more a new guess may cost."""
        design, (side, outputs), has_lasso = self._design, self._design.shape, len(self.lasso) > 0
        seconds = max(_GUESS_PASSES, _GUESS_SHARE * iteration) * (design.seconds + _PASS_OVERHEAD)

        def rows_for(count: int) -> int:
            affordable = int(seconds / (SECONDS_PER_PRODUCT * count * side * side / 2)) - 2 * side
            return min(affordable, _ROWS_PER_COLUMN * side + 256)

        fits = outputs * side * side <= _HESSIAN_CELLS
        if fits and rows_for(outputs) >= min(2 * side, design.count):
            is_shared = not has_lasso and (not iteration or design.loss.kind == SQUARED)
        elif has_lasso or not (isinstance(design, DenseDesign) or rows_for(1) >= 2 * side):
            return
        else:
            is_hard = iteration >= _HARD and design.loss.kind != SQUARED
            is_shared = not (is_hard and outputs * _WIDE_SAMPLE * side <= 4 * _HESSIAN_CELLS)
        ranges = [(0, outputs)] if is_shared else [(c, c + 1) for c in range(outputs)]
        size = rows_for(len(ranges))
        if size < min(2 * side, design.count):
            size = 2 * side if side <= _WIDE_SAMPLE else _WIDE_SAMPLE
        self._curvatures = self._workers.map(
            lambda own: Curvature(design, own, size, not has_lasso, self._workers),
            ranges,
            len(ranges) * (size + 2 * side) * side * side * SECONDS_PER_PRODUCT * (len(ranges) > 1),
        )
        self.is_preconditioned = True

    def adapt(self, iteration: int, free: np.ndarray | None) -> None:
        if iteration >= self._due:
            self._refresh(iteration)
            self._due = 3 + _GUESS_SPACING * iteration
        for output, curvature in enumerate(self._curvatures):
            curvature.restrict(
                None if free is None else free.reshape(self._design.shape)[:, output]
            )

    def precondition(self, vector: np.ndarray) -> np.ndarray:
        table, is_shared = vector.reshape(self._design.shape).copy(), len(self._curvatures) == 1
        # Adding one row of weights to all classes changes no probability, and only adds penalty.
        is_centred = self._design.loss.kind == SOFTMAX and not len(self.lasso) and not is_shared

        def solve(output: int) -> None:
            self._curvatures[output].solve(table if is_shared else table[:, output : output + 1])

        seconds = table.size * len(table) * 3e-10 * (not is_shared)
        self._workers.map(solve, range(len(self._curvatures)), seconds)
        if is_centred:
            table -= np.add.reduce(table, 1, keepdims=True) / table.shape[1]
        return table.reshape(-1)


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
    classes = max(2, loss.outputs) if loss.kind == SOFTMAX else 2
    curvature = _TYPICAL_SHARE * (1.0 if loss.kind == SQUARED else (classes - 1) / classes**2)
    design = design_for(rows)(rows, loss, has_intercept, curvature, penalty.ridge, workers)
    table = np.zeros(design.shape) if start is None else design.table_of(*start)
    if loss.kind == SOFTMAX and not penalty.lasso:
        table -= table.mean(axis=1, keepdims=True)
    is_one_sigmoid = loss.kind == SIGMOID and loss.outputs == 1
    if penalty.lasso and is_one_sigmoid and isinstance(design, SparseDesign) and not watcher:
        return _by_coordinates(design, penalty.lasso, table, goal, workers)

    def descend(table: np.ndarray, steps: int) -> LinearFit:
        objective = _SampledObjective(design, penalty.lasso, workers)
        objective.watcher = watcher
        return objective.solve(table, (tol, steps))

    (tol, max_iter), used = goal, 0
    is_wide = design.width >= _LEAST_SINGLE_WIDTH and rows.dtype != np.float64
    if isinstance(design, DenseDesign) and is_wide and tol >= _LEAST_SINGLE_TOL and not watcher:
        design.compute_in(np.float32)
        rough = descend(table, max_iter)
        if rough.converged or rough.iterations == max_iter:
            return rough
        design.compute_in(np.float64)  # rounding has stopped it
        table, used = design.table_of(rough.coef, rough.intercept), rough.iterations
    found = descend(table, max_iter - used)
    return found._replace(iterations=used + found.iterations)
