"""Training a multilayer perceptron.

A layer's table has a row for each input and one for the bias, padded with 0 to whole vectors.
Each batch has two phases: slices of its rows go forward and back, then bands of the tables take
their gradients and steps. Threads draw these tasks from one queue, and wait only for the phase
before. No sum depends on who does what.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastclf.kernels.cpu import TILE_ROWS
from fastclf.kernels.exponential import exp_all
from fastclf.kernels.jit import any_order_kernel, by_type, kernel, subroutine, viewer
from fastclf.kernels.lines import Table, entries, entry
from fastclf.kernels.losses import Loss, to_slopes
from fastclf.kernels.matmul import flipped_times, stage_rows, times
from fastclf.kernels.vectors import I64, Emitter, Value, as_matrix, emitted, larger, smaller

ACTIVATIONS = "relu", "identity", "tanh", "logistic"
ADAM, MOMENTUM, NESTEROV, ONLY_GRADIENT = range(4)
# A row of `Net.layout`, for each level of units: their number, the length of a row of them, where
# their values start, and where the table that leads on from them and its transpose start.
UNITS, PITCH, VALUES, WEIGHTS, TURNED = range(5)
_TAKEN, _DONE = 0, 16  # counters, a cache line apart
_PATIENCE = 100_000  # looks at the queue before a thread gives way
_NEGLIGIBLE = 1e-30  # smaller moments and weights become 0: denormal numbers are slow


class Net(NamedTuple):
    """Flat arrays of one float type."""

    layout: np.ndarray
    activation: int
    room: int  # rows of a batch
    weights: np.ndarray
    turned: np.ndarray  # the transposed tables, from the second on
    values: np.ndarray
    deltas: np.ndarray  # laid out as `values`
    spare: np.ndarray  # likewise
    no_frame: np.ndarray


class Steps(NamedTuple):
    method: int
    numbers: np.ndarray  # the decay of each moment, 1 less each, and epsilon
    gradient: np.ndarray
    first: np.ndarray  # moments, or the velocity
    second: np.ndarray
    rates: np.ndarray  # for each batch
    ridges: np.ndarray


class Epoch(NamedTuple):
    order: np.ndarray
    slice_rows: int  # a multiple of TILE_ROWS
    bands: np.ndarray  # (layer, first row, end)
    # Each batch adds its loss times its size: a cell for each TILE_ROWS rows, then for each band.
    losses: np.ndarray
    queue: np.ndarray
    stop: np.ndarray


@viewer
def _level(net: Net, cells: np.ndarray, level: int, top: int, count: int) -> Any:
    pitch = net.layout[level, PITCH]
    return as_matrix(cells, net.layout[level, VALUES] + top * pitch, count, pitch)


@viewer
def _band(net: Net, cells: np.ndarray, layer: int, first: int, end: int) -> Any:
    pitch = net.layout[layer + 1, PITCH]
    return as_matrix(cells, net.layout[layer, WEIGHTS] + first * pitch, end - first, pitch)


@viewer
def _turned(net: Net, layer: int) -> Any:
    layout = net.layout
    return as_matrix(
        net.turned, layout[layer, TURNED], layout[layer + 1, UNITS], layout[layer, PITCH]
    )


def _enter(rows: Table, members: np.ndarray, net: Net, top: int) -> None:
    """The first layer's sums."""


@by_type(_enter)
def _enter_for(rows: Any, *_: Any) -> Callable[..., None]:
    def dense(rows: Table, members: np.ndarray, net: Net, top: int) -> None:
        count, width = len(members), net.layout[0, UNITS]
        staged = _level(net, net.values, 0, top, count)
        stage_rows(rows, members, net.no_frame, net.no_frame, staged)
        times(
            staged, _band(net, net.weights, 0, 0, width + 1), _level(net, net.values, 1, top, count)
        )

    def sparse(rows: Table, members: np.ndarray, net: Net, top: int) -> None:
        table = _band(net, net.weights, 0, 0, net.layout[0, UNITS] + 1)
        sums = _level(net, net.values, 1, top, len(members))
        for k in range(len(members)):
            for c in range(sums.shape[1]):
                sums[k, c] = table[len(table) - 1, c]
            start, stop = entries(rows, members[k])
            for at in range(start, stop):
                j, value = entry(rows, members[k], at)
                for c in range(sums.shape[1]):
                    sums[k, c] += value * table[j, c]

    return dense if isinstance(rows, types.Array) else sparse


def _first_gradient(
    rows: Table, members: np.ndarray, net: Net, first: int, out: Any, adding: bool
) -> None:
    """A band of the first table's gradient."""


@by_type(_first_gradient)
def _first_gradient_for(rows: Any, *_: Any) -> Callable[..., None]:
    def dense(
        rows: Table, members: np.ndarray, net: Net, first: int, out: Any, adding: bool
    ) -> None:
        inputs, deltas = (
            _level(net, net.values, 0, 0, net.room),
            _level(net, net.deltas, 1, 0, len(members)),
        )
        flipped_times(inputs, first, deltas, out, adding)

    def sparse(
        rows: Table, members: np.ndarray, net: Net, first: int, out: Any, adding: bool
    ) -> None:
        deltas, bias = _level(net, net.deltas, 1, 0, len(members)), net.layout[0, UNITS] - first
        for j in range(0 if adding else len(out)):
            for c in range(out.shape[1]):
                out[j, c] = 0
        for k in range(len(members)):
            start, stop = entries(rows, members[k])
            for at in range(start, stop + np.uint64(1)):
                j, value = bias, 1.0
                if at < stop:
                    column, value = entry(rows, members[k], at)
                    j = int(column) - first
                if 0 <= j < len(out):
                    for c in range(out.shape[1]):
                        out[j, c] += value * deltas[k, c]

    return dense if isinstance(rows, types.Array) else sparse


@subroutine
def _activate(kind: int, cells: np.ndarray, spare: np.ndarray) -> None:
    zero, one = cells.dtype.type(0), cells.dtype.type(1)
    if kind == 0:
        for j in range(len(cells)):
            cells[j] = larger(zero, cells[j])
    elif kind > 1:
        gain = cells.dtype.type(-2 if kind == 2 else -1)
        for j in range(len(cells)):
            spare[j] = gain * abs(cells[j])
        exp_all(spare)
        for j in range(len(cells)):
            e = spare[j]
            above, below = (one - e, e - one) if kind == 2 else (one, e)
            cells[j] = (above if cells[j] > 0 else below) / (one + e)


@subroutine
def forward(rows: Table, members: np.ndarray, net: Net, top: int) -> None:
    """Fill in the values of a batch's rows from `top` on. The last level's are plain scores."""
    layout, count = net.layout, len(members)
    _enter(rows, members, net, top)
    for level in range(1, len(layout) - 1):
        units, pitch = layout[level, UNITS], layout[level, PITCH]
        start, values = (
            layout[level, VALUES] + top * pitch,
            _level(net, net.values, level, top, count),
        )
        end = start + count * pitch
        _activate(net.activation, net.values[start:end], net.spare[start:end])
        for k in range(count):
            values[k, units] = 1
        table = _band(net, net.weights, level, 0, units + 1)
        times(values, table, _level(net, net.values, level + 1, top, count))


@kernel
def score_rows(rows: Table, members: np.ndarray, net: Net, out: np.ndarray) -> None:
    """The last level's scores, a batch at a time."""
    for first in range(0, len(members), net.room):
        batch = members[first : first + net.room]
        forward(rows, batch, net, np.int64(0))
        scores = _level(net, net.values, len(net.layout) - 1, 0, len(batch))
        for k in range(len(batch)):
            for c in range(out.shape[1]):
                out[first + k, c] = scores[k, c]


@subroutine
def _backward(
    members: np.ndarray, net: Net, top: int, loss: Loss, losses: np.ndarray, size: int
) -> None:
    layout, count, last = net.layout, len(members), len(net.layout) - 1
    scores, slopes = (
        _level(net, net.values, last, top, count),
        _level(net, net.deltas, last, top, count),
    )
    spare = net.spare[layout[last, VALUES] + top * layout[last, PITCH] :]
    for k in range(count):
        for c in range(scores.shape[1]):
            slopes[k, c] = scores[k, c]
    for k in range(0, count, TILE_ROWS):
        part = members[k : k + TILE_ROWS]
        losses[(top + k) // TILE_ROWS] += size * to_slopes(loss, part, slopes[k:], spare)
    zero, one, kind = net.values.dtype.type(0), net.values.dtype.type(1), net.activation
    for level in range(last - 1, 0, -1):
        later = _level(net, net.deltas, level + 1, top, count)
        times(later, _turned(net, level), _level(net, net.deltas, level, top, count))
        start = layout[level, VALUES] + top * layout[level, PITCH]
        values, deltas = (
            net.values[start:],
            net.deltas[start : start + count * layout[level, PITCH]],
        )
        for j in range(0 if kind == 1 else len(deltas)):
            value = values[j]
            smooth = one - value * value if kind == 2 else value * (one - value)
            deltas[j] *= smooth if kind else one if value > 0 else zero


@any_order_kernel
def _step(
    weights: np.ndarray, steps: Steps, start: int, stop: int, rate: float, ridge: float
) -> float:
    """Move some weights, and return their sum of squares before."""
    kind = weights.dtype.type
    w, gradient = weights[start:stop], steps.gradient[start:stop]
    first, second, numbers = steps.first[start:stop], steps.second[start:stop], steps.numbers
    keep, keep_second, take, take_second = numbers[0], numbers[1], numbers[2], numbers[3]
    epsilon, zero, tiny, squares = numbers[4], kind(0), kind(_NEGLIGIBLE), kind(0)
    speed, decay = kind(rate), kind(ridge)
    for j in range(len(w)):
        squares += w[j] * w[j]
    if steps.method == ADAM:
        for j in range(len(w)):
            slope = gradient[j] + decay * w[j]
            slope = zero if abs(slope) < kind(1e-18) else slope
            mean = keep * first[j] + take * slope
            square = keep_second * second[j] + take_second * slope * slope
            first[j], second[j] = (
                zero if abs(mean) < tiny else mean,
                zero if square < tiny else square,
            )
            w[j] -= speed * mean / (kind(math.sqrt(square)) + epsilon)
    else:
        for j in range(len(w)):
            push = speed * (gradient[j] + decay * w[j])
            velocity = keep * first[j] - push
            first[j] = zero if abs(velocity) < tiny else velocity
            w[j] += keep * velocity - push if steps.method == NESTEROV else velocity
    return np.float64(squares)


@kernel
def turn(net: Net, layer: int, first: int, end: int) -> None:
    """Copy rows of a table after the first, not its bias, to the transposed table."""
    table, turned = _band(net, net.weights, layer, 0, end), _turned(net, layer)
    for c in range(len(turned)):
        for j in range(first, end):
            turned[c, j] = table[j, c]


@subroutine
def _learn(
    rows: Table, members: np.ndarray, net: Net, steps: Steps, band: np.ndarray, batch: int
) -> float:
    """One band's gradient and step. Returns its L2 penalty."""
    layer, first, end = band[0], band[1], band[2]
    out, only_gradient = (
        _band(net, steps.gradient, layer, first, end),
        steps.method == ONLY_GRADIENT,
    )
    if layer:
        inputs = _level(net, net.values, layer, 0, net.room)
        deltas = _level(net, net.deltas, layer + 1, 0, len(members))
        flipped_times(inputs, first, deltas, out, only_gradient and batch > 0)
    else:
        _first_gradient(rows, members, net, first, out, only_gradient and batch > 0)
    if only_gradient:
        return 0.0
    origin, pitch = net.layout[layer, WEIGHTS], net.layout[layer + 1, PITCH]
    bias, rate, ridge = (
        smaller(end, net.layout[layer, UNITS]),
        steps.rates[batch],
        steps.ridges[batch],
    )
    squares = _step(net.weights, steps, origin + first * pitch, origin + bias * pitch, rate, ridge)
    _step(net.weights, steps, origin + bias * pitch, origin + end * pitch, rate, np.float64(0))
    if layer:
        turn(net, layer, first, bias)
    return ridge / 2 * squares


@emitted(types.int64)
def _count_up(emit: Emitter, kinds: Any, counters: Value, at: Value) -> Value:
    return emit.ir.atomic_rmw("add", emit.address(kinds[0], counters, at), I64(1), "seq_cst")


@emitted(types.int64)
def _look_at(emit: Emitter, kinds: Any, counters: Value, at: Value) -> Value:
    return emit.ir.load_atomic(emit.address(kinds[0], counters, at), "acquire", 8)


@kernel
def work(rows: Table, net: Net, loss: Loss, steps: Steps, epoch: Epoch, ticket: int) -> int:
    """Do an epoch's tasks, starting with `ticket` unless it is -1.

    Returns -1 at the end, or the task in hand after a long wait: call again with that.
    """
    slices = -(-net.room // epoch.slice_rows)
    per_batch, count = slices + len(epoch.bands), len(epoch.order)
    while not epoch.stop[0]:
        ticket = _count_up(epoch.queue, _TAKEN) if ticket < 0 else ticket
        batch, task = ticket // per_batch, ticket % per_batch
        if batch * net.room >= count:
            break
        needed, looks = batch * per_batch + (slices if task >= slices else 0), 0
        while _look_at(epoch.queue, _DONE) < needed:
            looks += 1
            if looks > _PATIENCE:
                return ticket
        members = epoch.order[batch * net.room : (batch + 1) * net.room]
        top = task * epoch.slice_rows
        if task >= slices:
            penalty = _learn(rows, members, net, steps, epoch.bands[task - slices], batch)
            epoch.losses[slices - task - 1] += penalty * len(members)
        elif top < len(members):
            part = members[top : top + epoch.slice_rows]
            forward(rows, part, net, top)
            _backward(part, net, top, loss, epoch.losses, len(members))
        _count_up(epoch.queue, _DONE)
        ticket = -1
    return -1
