"""The vector passes of L-BFGS, each over the variables from `start` to `stop`.

With many variables they are bound by memory, so each does all that it can, and the history of
steps and of changes in the gradient is float32.
"""

import numpy as np

from fastclf.kernels.jit import any_order_kernel, kernel
from fastclf.kernels.vectors import smaller

_RUN = 1024  # variables that stay in the L1 cache while the history passes by


@any_order_kernel
def look_back(
    start: int, stop: int, history: np.ndarray, v: np.ndarray, also: np.ndarray, out: np.ndarray
) -> None:
    """out[0] = history @ v, and out[1] = history @ also unless that is empty."""
    for i in range(len(history)):
        out[0, i] = out[1, i] = 0.0
    for first in range(start, stop, _RUN):
        last = smaller(first + _RUN, stop)
        part, other = v[first:last], also[first:last]
        for i in range(len(history)):
            past, total, second = history[i, first:last], 0.0, 0.0
            for j in range(len(part)):
                total += past[j] * part[j]
            for j in range(len(other)):
                second += np.float64(past[j]) * other[j]
            out[0, i] += total
            out[1, i] += second


@any_order_kernel
def combine(
    start: int,
    stop: int,
    gain: float,
    v: np.ndarray,
    history: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
) -> None:
    """out = gain * v + factors @ history."""
    for first in range(start, stop, _RUN):
        last = smaller(first + _RUN, stop)
        part, result = v[first:last], out[first:last]
        for j in range(len(result)):
            result[j] = gain * part[j]
        for i in range(len(history)):
            past, factor = history[i, first:last], factors[i]
            for j in range(len(result)):
                result[j] += factor * past[j]


@any_order_kernel
def advance(
    start: int,
    stop: int,
    point: tuple[np.ndarray, np.ndarray],
    step: float,
    direction: np.ndarray,
    lasso: np.ndarray,
    trial: np.ndarray,
    out: np.ndarray,
) -> None:
    """trial = x + step * direction, for a `point` of (x, its slopes).

    A variable with a `lasso` weight stops at 0, and leaves it only downhill. out[:, 0] is the
    change that the slopes predict, and the L1 penalty.
    """
    x, slopes, moves = point[0][start:stop], point[1][start:stop], direction[start:stop]
    weights, result, change, penalty = lasso[start:stop], trial[start:stop], 0.0, 0.0
    for j in range(len(x)):
        value = x[j] + step * moves[j]
        if len(weights):
            side = x[j] if x[j] != 0 else -slopes[j]
            value = value if (value * np.sign(side) > 0) | (weights[j] == 0) else 0.0
            penalty += weights[j] * abs(value)
        result[j] = value
        change += slopes[j] * (value - x[j])
    out[0, 0], out[1, 0] = change, penalty


@any_order_kernel
def record(
    start: int,
    stop: int,
    before: tuple[np.ndarray, np.ndarray],
    after: tuple[np.ndarray, np.ndarray],
    pair: tuple[np.ndarray, np.ndarray],
    out: np.ndarray,
) -> None:
    """Store the step s and the change y between two (x, gradient). out[:, 0] is s @ y and y @ y."""
    x, gradient = before[0][start:stop], before[1][start:stop]
    new_x, new_gradient = after[0][start:stop], after[1][start:stop]
    steps, changes, product, square = pair[0][start:stop], pair[1][start:stop], 0.0, 0.0
    for j in range(len(x)):
        s, y = new_x[j] - x[j], new_gradient[j] - gradient[j]
        steps[j], changes[j] = s, y
        product += s * y
        square += y * y
    out[0, 0], out[1, 0] = product, square


@kernel
def steepest(
    start: int, stop: int, x: np.ndarray, gradient: np.ndarray, lasso: np.ndarray, out: np.ndarray
) -> None:
    """The smallest slopes that the L1 penalty allows."""
    for j in range(np.uint64(start), np.uint64(stop)):
        up, down = gradient[j] + lasso[j], gradient[j] - lasso[j]
        at_zero = up if up < 0 else down if down > 0 else 0.0
        out[j] = up if x[j] > 0 else down if x[j] < 0 else at_zero


@kernel
def substitute(products: np.ndarray, order: np.ndarray, values: np.ndarray, back: bool) -> None:
    """One loop of the two-loop recursion, on products[i, j] = s_i @ y_j for pair i no newer than j.

    `order` lists the pairs from the oldest. Going back, `values` turn from s @ g into the factors
    of the y; going forward, from what each s still owes into its factor.
    """
    count = len(order)
    for a in range(count):
        i = order[count - 1 - a if back else a]
        for b in range(a):
            j = order[count - 1 - b if back else b]
            values[i] -= values[j] * (products[i, j] if back else products[j, i])
        values[i] /= products[i, i]


@any_order_kernel
def add_ridge(ridge: np.ndarray, table: np.ndarray, gradient: np.ndarray) -> float:
    """The L2 penalty with a weight for each row of `table`. Its slopes are added to `gradient`."""
    total = 0.0
    for j in range(len(table)):
        values, slopes, weight, squares = table[j], gradient[j], ridge[j], 0.0
        for c in range(len(values)):
            slopes[c] += weight * values[c]
            squares += values[c] * values[c]
        total += weight * squares
    return total / 2
