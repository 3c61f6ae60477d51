"""Stochastic gradient descent of linear models, one class against the rest.

A class's weights are scale * w, so that shrinking them all takes one multiplication, and their
sum over time is sums + held * w. The L1 penalty is applied lazily, by the cumulative rule of
Tsuruoka, Tsujii and Ananiadou (2009).
"""

import math
from typing import NamedTuple

import numpy as np

from fastclf.kernels.jit import inlined, kernel, subroutine
from fastclf.kernels.lines import (
    Table,
    add_row,
    entries,
    entry,
    plus_product,
    prefetch,
    prefetch_row,
    prefetch_start,
    row_dot,
)
from fastclf.kernels.vectors import larger, smaller

LOSSES = (
    "hinge",
    "perceptron",
    "log_loss",
    "squared_sigmoid",
    "modified_huber",
    "squared_hinge",
    "squared_error",
    "huber",
    "epsilon_insensitive",
    "squared_epsilon_insensitive",
)
RATES = "constant", "adaptive", "optimal", "invscaling", "pa1", "pa2"
_OPTIMAL, _INVERSE, _PA1, _PA2 = range(2, 6)
# Each class's row of `Models.facts`.
BIAS, SCALE, HELD, BIAS_SUM, OWED, SQUARES, SIZES, RATE, OBJECTIVE = range(9)
_STEEPEST, _LEAST_SCALE = 1e12, 1e-6


class Recipe(NamedTuple):
    loss: int  # positions in LOSSES and RATES
    schedule: int
    epsilon: float
    ridge: float
    lasso: float
    alpha: float
    shift: float  # of the time, in the optimal schedule
    power: float
    bias_gain: float
    average_from: float


class Models(NamedTuple):
    """A row for each class. `sums` and `paid` have no columns where they are not needed."""

    w: np.ndarray
    sums: np.ndarray
    paid: np.ndarray  # of the L1 penalty
    facts: np.ndarray
    costs: np.ndarray  # the weight of the class's own rows, and of the others


class Stream(NamedTuple):
    order: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    lengths: np.ndarray  # of the rows, squared
    first_code: int  # of the class of model 0
    time: float


@subroutine
def loss_at(kind: int, margin: float, epsilon: float) -> tuple[float, float]:
    """The loss, and how fast it falls as the margin grows."""
    gap = 1 - margin
    if kind <= 1:
        gap -= kind
        return larger(gap, 0.0), 1.0 if gap >= 0 else 0.0
    if kind <= 3:
        odds = math.exp(-abs(margin))
        wrong = (odds if margin > 0 else 1.0) / (1 + odds)
        if kind == 2:
            return math.log(1 + odds) + larger(-margin, 0.0), wrong
        return wrong * wrong / 2, wrong * wrong * (1 - wrong)
    if kind <= 5:
        gap = larger(gap, 0.0)
        return (-4 * margin, 4.0) if kind == 4 and gap > 2 else (gap * gap, 2 * gap)
    side, size = 1.0 if gap > 0 else -1.0, abs(gap)
    if kind == 6 or (kind == 7 and size <= epsilon):
        return gap * gap / 2, gap
    if kind == 7:
        return epsilon * (size - epsilon / 2), side * epsilon
    size = larger(size - epsilon, 0.0)
    return (size, side * (size > 0)) if kind == 8 else (size * size, 2 * side * size)


@kernel
def settle(models: Models, c: int) -> None:
    """Fold a class's scale into its weights and its sums, and measure them anew."""
    w, sums, facts = models.w[c], models.sums[c], models.facts[c]
    held, scale, squares, sizes = facts[HELD], facts[SCALE], 0.0, 0.0
    for j in range(len(sums)):
        sums[j] += held * w[j]
    for j in range(len(w)):
        w[j] = value = w[j] * scale
        squares, sizes = plus_product(squares, value, value), plus_product(sizes, abs(value), 1.0)
    facts[SCALE], facts[HELD], facts[SQUARES], facts[SIZES] = 1.0, 0.0, squares, sizes


@inlined
def _step_and_truncate(table: Table, i: int, step: float, models: Models, c: int) -> None:
    w, sums, paid, facts = models.w[c], models.sums[c], models.paid[c], models.facts[c]
    scale, owed, held, squares, sizes = facts[SCALE], facts[OWED], facts[HELD], 0.0, 0.0
    (start, stop), inverse = entries(table, i), 1 / scale
    for at in range(start, stop):
        j, value = entry(table, i, at)
        old = w[j] * scale
        moved = old + step * value
        down, up = larger(moved - (owed + paid[j]), 0.0), smaller(moved + (owed - paid[j]), 0.0)
        new = down if moved > 0 else up if moved < 0 else moved
        paid[j] += new - moved
        w[j] = new * inverse
        if len(sums):
            sums[j] -= held * (new - old) * inverse
        squares = plus_product(squares, new - old, new + old)
        sizes = plus_product(sizes, abs(new) - abs(old), 1.0)
    facts[SQUARES] += squares
    facts[SIZES] += sizes


@kernel
def descend(
    table: Table,
    stream: Stream,
    recipe: Recipe,
    models: Models,
    group: np.ndarray,
    stop: np.ndarray,
) -> None:
    """One epoch for a group of classes, which all use a row while it is in cache."""
    order, schedule = stream.order, recipe.schedule
    for c in group:
        models.facts[c, OBJECTIVE] = 0.0
    for k in range(len(order)):
        i, time, shared_rate = order[k], stream.time + k, 0.0
        if stop[0]:
            return
        prefetch_row(table, order[smaller(k + 2, len(order) - 1)])
        coming = int(np.int64(order[smaller(k + 8, len(order) - 1)]))
        prefetch_start(table, coming)
        prefetch(stream.codes, coming)
        prefetch(stream.weights, coming)
        prefetch(stream.lengths, coming)
        if schedule == _OPTIMAL:
            shared_rate = 1 / (recipe.alpha * (recipe.shift + time - 1))
        elif schedule == _INVERSE:
            shared_rate = 1 / (math.sqrt(time) if recipe.power == 0.5 else time**recipe.power)
        for c in group:
            w, facts, is_own = (
                models.w[c],
                models.facts[c],
                stream.codes[i] == c + stream.first_code,
            )
            sign, rate = 1.0 if is_own else -1.0, facts[RATE]
            rate = shared_rate if schedule == _OPTIMAL else rate * (shared_rate or 1.0)
            product = row_dot(table, i, w) * facts[SCALE]
            loss, fall = loss_at(recipe.loss, sign * (product + facts[BIAS]), recipe.epsilon)
            facts[OBJECTIVE] += (
                loss + recipe.ridge / 2 * facts[SQUARES] + recipe.lasso * facts[SIZES]
            )
            step = rate * smaller(larger(fall, -_STEEPEST), _STEEPEST)
            if schedule == _PA1:
                step = smaller(loss / stream.lengths[i], rate) if stream.lengths[i] else 0.0
            elif schedule == _PA2:
                step = loss / (stream.lengths[i] + 0.5 / rate)
            step *= sign * stream.weights[i] * models.costs[c, 1 - is_own]
            shrink = larger(1 - rate * recipe.ridge, 0.0)
            facts[SCALE] *= shrink
            facts[SQUARES] *= shrink * shrink
            facts[SIZES] *= shrink
            if facts[SCALE] < _LEAST_SCALE:
                settle(models, c)
            if recipe.lasso:
                facts[OWED] += rate * recipe.lasso
                _step_and_truncate(table, i, step, models, c)
            elif step:
                add_row(table, i, step / facts[SCALE], w)
                facts[SQUARES] += step * (2 * shrink * product + step * stream.lengths[i])
                if facts[HELD]:
                    add_row(table, i, -facts[HELD] * step / facts[SCALE], models.sums[c])
            facts[BIAS] += step * recipe.bias_gain
            if time >= recipe.average_from:
                facts[HELD] += facts[SCALE]
                facts[BIAS_SUM] += facts[BIAS]
    for c in group:
        settle(models, c)


@kernel
def reorder(order: np.ndarray, seed: int) -> None:
    """Shuffle with Marsaglia's 32-bit xorshift, to the order that scikit-learn's seed gives."""
    state = seed or 1
    for k in range(len(order) - 1):
        state ^= state << 13 & 0xFFFFFFFF
        state ^= state >> 17
        state ^= state << 5 & 0xFFFFFFFF
        other = k + np.uint32(state & 0x7FFFFFFF) % np.uint32(len(order) - k)
        order[k], order[other] = order[other], order[k]
