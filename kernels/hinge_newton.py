"""Newton's method on |w|^2 / 2 plus a piecewise quadratic loss of each row's slack.

With slack = 1 - sign * output, a row pulls with the force clip(base + stiffness * slack, 0,
upper). That is the squared hinge for base 0 and no upper limit, and otherwise one step of the
method of multipliers for the hinge.

Directions come from conjugate gradients. Once those have cost as much as the Hessian would,
its Cholesky factor becomes their preconditioner, and the columns' scales stop mattering.
"""

from typing import NamedTuple

import numpy as np

from fastclf.kernels.cholesky import factorise, solve_factored
from fastclf.kernels.jit import inlined, kernel, subroutine
from fastclf.kernels.lines import Table, add_row, entries, entry, plus_product, row_dot, vector_dot
from fastclf.kernels.vectors import larger, smaller

_MOST_CONJUGATE_STEPS = 250
VECTORS = 7


class Springs(NamedTuple):
    signs: np.ndarray
    base: np.ndarray
    stiffness: np.ndarray
    upper: np.ndarray
    bias: float


class Room(NamedTuple):
    vectors: np.ndarray  # (VECTORS, weights)
    changes: np.ndarray  # for each row
    bent: np.ndarray  # int32: the rows on the quadratic part of their loss
    held: np.ndarray  # the stiffness with which each row is in `hessian`; starts as 0
    hessian: np.ndarray  # the lower triangle, without |w|^2; starts as 0; empty if too large
    factor: np.ndarray
    row_cost: float  # of adding a row to the Hessian, in conjugate gradient visits to it


@subroutine
def _factorise(table: Table, springs: Springs, room: Room, count: int, stop: np.ndarray) -> None:
    """Bring the Hessian up to date for the first `count` bent rows, and factor it."""
    hessian, factor, wanted, last = room.hessian, room.factor, room.changes, len(room.hessian) - 1
    for i in range(len(wanted)):
        wanted[i] = 0.0
    for i in room.bent[:count]:
        wanted[i] = springs.stiffness[i]
    differing = 0
    for i in range(len(wanted)):
        differing += wanted[i] != room.held[i]
    if differing >= count:
        for i in range(len(wanted)):
            room.held[i] = 0.0
        for a in range(len(hessian)):
            for b in range(a + 1):
                hessian[a, b] = 0.0
    for i in range(len(wanted)):
        weight = wanted[i] - room.held[i]
        if weight != 0 and not stop[0]:
            room.held[i], (start, end) = wanted[i], entries(table, i)
            for at in range(start, end):
                a, value = entry(table, i, at)
                if value:
                    line = hessian[a]
                    for other in range(start, _past(at, end)):
                        b, partner = entry(table, i, other)
                        line[b] += weight * value * partner
            add_row(table, i, weight * springs.bias, hessian[last])
            hessian[last, last] += weight * springs.bias * springs.bias
    factorise(hessian, 1.0, factor)


@inlined
def _past(at: np.uint64, end: np.uint64) -> np.uint64:
    """Past entry `at`, and on to a whole number of vectors, which costs less than a remainder."""
    rounded = (at | np.uint64(7)) + np.uint64(1)
    return rounded if rounded < end else end


@subroutine
def _precondition(room: Room, is_factored: bool) -> None:
    diagonal, residual, out, factor = room.vectors[1], room.vectors[3], room.vectors[4], room.factor
    for j in range(len(out)):
        out[j] = residual[j] if is_factored else residual[j] / diagonal[j]
    if is_factored:
        solve_factored(factor, room.vectors[4:5])


@subroutine
def _find_direction(
    table: Table, springs: Springs, room: Room, plan: tuple[int, int, bool], stop: np.ndarray
) -> int:
    """Conjugate gradients; `plan` is (bent rows, most steps, is factored). Returns the steps."""
    (count, most_steps, is_factored), vectors, bias = plan, room.vectors, springs.bias
    downhill, direction, residual, scaled = vectors[0], vectors[2], vectors[3], vectors[4]
    search, bend, last = vectors[5], vectors[6], vectors.shape[1] - 1
    for j in range(last + 1):
        direction[j], search[j], residual[j] = 0.0, 0.0, downhill[j]
    size, gained, steps = 1.0, 0.0, 0
    while steps < most_steps and not stop[0]:
        _precondition(room, is_factored)
        before, size = size, vector_dot(residual, scaled)
        if not size > 1e-8 * gained:
            break
        for j in range(last + 1):
            bend[j] = search[j] = scaled[j] + size / before * search[j]
        for i in room.bent[:count]:
            force = springs.stiffness[i] * (row_dot(table, i, search) + bias * search[last])
            add_row(table, i, force, bend)
            bend[last] += force * bias
        length = size / vector_dot(search, bend)
        for j in range(last + 1):
            direction[j] += length * search[j]
            residual[j] -= length * bend[j]
        gained, steps = gained + length * size, steps + 1
        if steps * length * size < 0.1 * gained:  # Nash and Sofer's rule
            break
    return steps


@subroutine
def _step_length(
    springs: Springs, slacks: np.ndarray, changes: np.ndarray, wd: float, dd: float
) -> float:
    """The minimum along a direction, by Newton's method inside a bracket."""
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(40):
        slope, bend = wd + length * dd, dd
        for i in range(len(slacks)):
            force = springs.base[i] + springs.stiffness[i] * (slacks[i] - length * changes[i])
            clipped = smaller(larger(force, 0.0), springs.upper[i])
            slope = plus_product(slope, -clipped, changes[i])
            bend = plus_product(
                bend, springs.stiffness[i] * (clipped == force), changes[i] * changes[i]
            )
        if not abs(slope) > 1e-4 * length * bend:
            return length - slope / bend
        low, high = (low, length) if slope > 0 else (length, high)
        length -= slope / bend
        if not low < length < high:
            length = (low + high) / 2
    return low


@kernel
def descend_newton(
    table: Table,
    springs: Springs,
    room: Room,
    state: tuple[np.ndarray, np.ndarray],
    goal: tuple[float, int],
    stop: np.ndarray,
) -> tuple[int, bool]:
    """Improve (w, slacks). Returns the steps, and whether the last gained next to nothing.

    `goal` is (that gain as a share of the objective, most steps).
    """
    (w, slacks), (share, most_steps), (signs, base, stiffness, upper, bias) = state, goal, springs
    downhill, diagonal, direction = room.vectors[0], room.vectors[1], room.vectors[2]
    last, is_factored, spent = len(w) - 1, False, 4.0
    for step in range(most_steps):
        count, objective, stale = 0, vector_dot(w, w) / 2, 0
        for j in range(len(w)):
            downhill[j], diagonal[j] = -w[j], 1.0
        for i in range(len(slacks)):
            force = base[i] + stiffness[i] * slacks[i]
            clipped = smaller(larger(force, 0.0), upper[i])
            if clipped:
                objective += clipped * abs(slacks[i]) / 2
                add_row(table, i, clipped * signs[i], downhill)
                downhill[last] += clipped * signs[i] * bias
            room.bent[count], is_bent = i, 0 < force < upper[i]
            count += is_bent
            stale += room.held[i] != stiffness[i] * is_bent
        price = (smaller(stale, count) * room.row_cost + len(w) ** 2 / 6) / (count + 1)
        if len(room.hessian) and spent >= price:
            _factorise(table, springs, room, count, stop)
            is_factored, spent, allowed = True, 4.0, 1 + (step % 4 == 3)
        else:
            allowed = _MOST_CONJUGATE_STEPS
        for i in room.bent[: 0 if is_factored else count]:
            start, end = entries(table, i)
            for at in range(start, end):
                column, value = entry(table, i, at)
                diagonal[column] += 0.01 * stiffness[i] * value * value
            diagonal[last] += 0.01 * stiffness[i] * bias * bias
        spent += _find_direction(table, springs, room, (count, allowed, is_factored), stop)
        gain = vector_dot(downhill, direction)
        if stop[0] or not gain > 0:
            return step + 1, gain == 0 or gain < 0
        for i in range(len(slacks)):
            room.changes[i] = signs[i] * (row_dot(table, i, direction) + bias * direction[last])
        wd, dd = vector_dot(w, direction), vector_dot(direction, direction)
        length = _step_length(springs, slacks, room.changes, wd, dd)
        for j in range(len(w)):
            w[j] += length * direction[j]
        for i in range(len(slacks)):
            slacks[i] -= length * room.changes[i]
        if gain * larger(length, 1.0) <= share * objective:
            return step + 1, True
    return most_steps, False
