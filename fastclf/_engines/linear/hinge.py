"""Choosing and running a solver for each problem of a linear SVM."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastclf._core.rows import Rows, refuse_overflow
from fastclf._core.sparse import commonest_first
from fastclf._core.workers import Workers
from fastclf._engines.linear.lasso import lasso_problem
from fastclf._engines.linear.scores import table_of
from fastclf.kernels.hinge_dual import Classes, Margins, Sweep, descend_dual, descend_jointly
from fastclf.kernels.hinge_newton import VECTORS, Room, Springs, descend_newton
from fastclf.kernels.lasso import descend_lasso
from fastclf.kernels.lines import add_rows, dot_rows, squared_lengths

_WIDEST_HESSIAN = 1025
_DUAL_PASSES = 40  # a problem that needs more is ill-conditioned, and Newton's method takes over
_WARMING_PASSES = 4  # where Newton's steps are cheap
_ROUNDING = 1e-15
_CACHED_WEIGHTS = 1 << 15


class Fit(NamedTuple):
    weights: np.ndarray  # the last is the constant feature's
    iterations: int
    converged: bool


class Options(NamedTuple):
    bias: float  # the constant feature, or 0
    tol: float
    max_iter: int
    seed: int


class _Solver:
    def __init__(self, rows: Any, options: Options, workers: Workers) -> None:
        self._options, self._stop, (self._count, self._width) = options, workers.stop, rows.shape
        self._table, self._lengths = table_of(rows), np.empty(self._count)
        squared_lengths(self._table, np.zeros(self._width), self._lengths)
        self._lengths += options.bias**2
        refuse_overflow(self._lengths.max(), 1e150)

    def _sweep(self, count: int, tol: float, most_visits: float) -> Sweep:
        order = np.empty(count, np.int32)
        return Sweep(order, self._options.seed, tol, float(most_visits), self._stop)

    def _passes(self, visits: int) -> int:
        return min(math.ceil(visits / (self._count + 1)), self._options.max_iter)


class RidgeSolver(_Solver):
    """The L2 penalty, with the hinge or its square."""

    def __init__(self, rows: Any, squared: bool, options: Options, workers: Workers) -> None:
        self._squared = squared
        self._has_hessian = rows.shape[1] < min(_WIDEST_HESSIAN, 8 * rows.shape[0])
        if self._has_hessian and sp.issparse(rows):
            rows = Rows(rows, checked=True).read()  # the Hessian's loop needs sorted columns
        self._given_width, self._columns = rows.shape[1], None
        if sp.issparse(rows) and rows.shape[1] > _CACHED_WEIGHTS:
            rows, self._columns = commonest_first(rows)
        super().__init__(rows, options, workers)
        is_wide = self._count < self._width or (sp.issparse(rows) and not self._has_hessian)
        self._dual_first = is_wide or not squared
        is_tall = self._has_hessian and self._count > 16 * self._width
        self._dual_passes = _WARMING_PASSES if is_tall else _DUAL_PASSES
        constant = options.bias**2
        share = (self._lengths.mean() - constant) / (10 * constant) if constant else 1.0
        self._share = min(max(share, 0.1), 1.0)
        self._damped_lengths = self._lengths - (1 - self._share) * constant
        per_row = rows.size / self._count
        self._row_cost = per_row * (0.25 if sp.issparse(rows) else 0.4)

    def solve(self, signs: np.ndarray, costs: np.ndarray) -> Fit:
        found = self._solve(signs, costs)
        if self._columns is None:
            return found
        weights = np.zeros(self._given_width + 1)
        weights[self._columns], weights[-1] = found.weights[:-1], found.weights[-1]
        return found._replace(weights=weights)

    def _solve(self, signs: np.ndarray, costs: np.ndarray) -> Fit:
        bias, tol, max_iter, _ = self._options
        w, alpha, zeros = np.zeros(self._width + 1), np.zeros(len(costs)), np.zeros(len(costs))
        unlimited, used = np.full(len(costs), np.inf), 0
        if self._dual_first:
            ridge, upper = (0.5 / costs, unlimited) if self._squared else (zeros, costs)
            passes = min(max_iter, self._dual_passes)
            sweep = self._sweep(len(costs), tol, passes * (len(costs) + 1))
            problem = Margins(signs, ridge, upper, self._damped_lengths, bias, self._share)
            visits, converged = descend_dual(self._table, problem, sweep, alpha, w)
            used = self._passes(visits)
            if converged or used == max_iter:
                return Fit(w, used, converged)
        if not self._squared:
            return self._by_multipliers(Springs(signs, alpha, costs.copy(), costs, bias), w, used)
        springs = Springs(signs, zeros, 2 * costs, unlimited, bias)
        state, goal = (w, self._slacks(signs, w)), (max(tol / 100, _ROUNDING), max_iter - used)
        steps, converged = descend_newton(
            self._table, springs, self._room(), state, goal, self._stop
        )
        return Fit(w, used + steps, converged)

    def _slacks(self, signs: np.ndarray, w: np.ndarray) -> np.ndarray:
        outputs = np.zeros(self._count)
        if w.any():
            dot_rows(self._table, np.arange(self._count), w, outputs)
        return 1 - signs * (outputs + self._options.bias * w[-1])

    def _room(self) -> Room:
        count, side = self._count, (self._width + 1) * self._has_hessian
        vectors, bent = np.empty((VECTORS, self._width + 1)), np.empty(count + 1, np.int32)
        hessian, factor = np.zeros((2, side, side))
        return Room(
            vectors, np.empty(count), bent, np.zeros(count), hessian, factor, self._row_cost
        )

    def _by_multipliers(self, springs: Springs, w: np.ndarray, used: int) -> Fit:
        """The hinge, as ever stiffer springs, until the duality gap is small."""
        (signs, alpha, stiffness, costs, bias), (_, tol, max_iter, _) = springs, self._options
        slacks, room, share = self._slacks(signs, w), self._room(), 1e-3
        np.maximum(stiffness, 1 / self._lengths.mean(), out=stiffness)
        while used < max_iter and not self._stop[0]:
            goal = max(share, _ROUNDING), min(max_iter - used, 50)
            used += descend_newton(self._table, springs, room, (w, slacks), goal, self._stop)[0]
            np.clip(alpha + stiffness * slacks, 0, costs, out=alpha)
            support, implied = np.flatnonzero(alpha), np.zeros(len(w))
            add_rows(self._table, support, (alpha * signs)[support], implied)
            implied[-1] = bias * (alpha * signs).sum()
            primal = np.square(w).sum() / 2 + (costs * np.maximum(slacks, 0)).sum()
            gap = 1 - (alpha.sum() - np.square(implied).sum() / 2) / primal
            if gap <= max(tol / 10, 100 * _ROUNDING):
                return Fit(w, used, True)
            share = min(share / 2, gap * 1e-3)
            if (stiffness * self._lengths).max() < 1e12:
                stiffness *= 4
        return Fit(w, used, False)


class JointSolver(_Solver):
    """Crammer and Singer's one problem for all classes."""

    def solve(self, codes: np.ndarray, costs: np.ndarray, n_classes: int) -> Fit:
        bias, tol, max_iter, _ = self._options
        w, alpha = np.zeros((n_classes, self._width + 1)), np.zeros((self._count, n_classes))
        problem = Classes(codes.astype(np.int32), costs, self._lengths, bias, np.empty(n_classes))
        # A pass over few rows says little, so small problems get the visits of larger ones.
        rows = max(self._count + 1, 10_000)
        sweep = self._sweep(self._count, tol, max_iter * rows)
        visits, converged = descend_jointly(self._table, problem, sweep, alpha, w)
        return Fit(w, min(math.ceil(visits / rows), max_iter), converged)


class LassoSolver(_Solver):
    """The L1 penalty, with the squared hinge."""

    def __init__(self, rows: Any, options: Options, workers: Workers) -> None:
        super().__init__(rows, options, workers)
        constant = np.full((1, self._count), options.bias > 0, rows.dtype)
        if sp.issparse(rows):
            columns = sp.vstack([rows.T.tocsr(), sp.csr_array(constant)], "csr")
            columns.sum_duplicates()
            self._table = table_of(columns)
        else:
            self._table = columns = np.empty((self._width + 1, self._count), rows.dtype)
            columns[-1] = constant
            for top in range(0, self._count, 256):
                columns[:-1, top : top + 256] = rows[top : top + 256].T
        # A constant of 1 fits any type of table; its penalty makes up for that.
        self._penalties = np.append(np.ones(self._width), 1 / (options.bias or 1))

    def solve(self, signs: np.ndarray, costs: np.ndarray) -> Fit:
        w = np.zeros(self._width + 1)
        rarer = min(np.count_nonzero(signs > 0), np.count_nonzero(signs < 0)) / self._count
        sweep = self._sweep(len(w) + 1, self._options.tol * rarer, self._options.max_iter)
        problem = lasso_problem(False, signs, costs, self._penalties, np.zeros(len(w)))
        steps, converged = descend_lasso(self._table, problem, sweep, 1e-4, w)
        w[-1] *= self._penalties[-1]
        return Fit(w + 0.0, steps, converged)
