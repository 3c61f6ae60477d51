"""A multilayer perceptron in training: its memory, its epochs and its gradient."""

import time
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastclf._core.buffers import CACHE_LINE, Spares, aligned_zeros, in_vectors, round_up
from fastclf._core.workers import Workers, spans
from fastclf._engines.linear.products import SECONDS_PER_PRODUCT
from fastclf._engines.linear.scores import table_of
from fastclf._engines.smooth.quasi_newton import Objective, Outcome, minimise
from fastclf.kernels import network
from fastclf.kernels.cpu import TILE_ROWS
from fastclf.kernels.losses import Loss
from fastclf.kernels.network import ONLY_GRADIENT, PITCH, UNITS, WEIGHTS, Epoch, Net, Steps

_SECONDS_PER_PRODUCT_BYTE = 5e-12
_LEAST_SHARED_STEP = 8e-5  # seconds; threads lose more on a shorter batch than they gain
_FORWARD_CELLS = 1 << 15
_WHOLE_BATCH_ROOM = 408
_BAND_BYTES = 1 << 15
_MOST_SPARSE_BANDS = 64  # each reads the whole batch


class Layers(NamedTuple):
    """Any numbers that a network has one of for each weight."""

    coefs: list[np.ndarray]
    intercepts: list[np.ndarray]

    @property
    def units(self) -> list[int]:
        return [len(self.coefs[0]), *map(len, self.intercepts)]

    @property
    def dtype(self) -> Any:
        return np.result_type(self.coefs[0], np.float32)


def _starts(sizes: list[int]) -> list[int]:
    return np.cumsum([0, *(round_up(size, CACHE_LINE) for size in sizes)]).tolist()


class Trainer:
    """`units` counts each level from the features to the outputs. `room` is a batch's rows."""

    def __init__(
        self, rows: Any, units: list[int], activation: str, room: int, dtype: Any, workers: Workers
    ) -> None:
        self._rows, self._workers, self.dtype = table_of(rows), workers, np.dtype(dtype)
        is_sparse, line = sp.issparse(rows), CACHE_LINE // self.dtype.itemsize
        pitches = [0 if is_sparse else (units[0] // line + 1 | 1) * line]
        pitches += [in_vectors(count + 1, dtype) for count in units[1:-1]]
        pitches.append(in_vectors(units[-1], dtype))
        values = _starts([room * pitch for pitch in pitches])
        weights = _starts(
            [(count + 1) * pitch for count, pitch in zip(units, pitches[1:], strict=False)]
        )
        turned = _starts(
            [0, *(count * pitch for count, pitch in zip(units[2:], pitches[1:], strict=False))]
        )
        layout = np.column_stack([units, pitches, values[:-1], weights, turned])
        sizes = weights[-1], turned[-1], values[-1], values[-1], values[-1]
        arrays = [aligned_zeros((size,), dtype) for size in sizes]
        self.net = Net(layout, network.ACTIVATIONS.index(activation), room, *arrays, np.empty(0))  # type: ignore[call-arg]
        if not is_sparse:
            self.net.values[units[0] : room * pitches[0] : pitches[0]] = 1
        self._is_sparse = is_sparse
        inputs = [rows.size / rows.shape[0], *units[1:-1]]
        products = 2.5 * room * sum(a * b for a, b in zip(inputs, pitches[1:], strict=True))
        self._seconds = (
            (products + 40 * weights[-1]) * self.dtype.itemsize * _SECONDS_PER_PRODUCT_BYTE
        )

    @cached_property
    def _gradient(self) -> np.ndarray:
        return self.new_vector()

    @cached_property
    def _bands(self) -> np.ndarray:
        return np.array([*self._cut_bands()])

    def _cut_bands(self) -> Any:
        for layer, (own, following) in enumerate(pairwise(self.net.layout.tolist())):
            size = max(4 * TILE_ROWS, _BAND_BYTES // (following[PITCH] * self.dtype.itemsize))
            if self._is_sparse and not layer:
                size = max(size, own[UNITS] // _MOST_SPARSE_BANDS)
            for band in spans(own[UNITS] + 1, round_up(size, 4 * TILE_ROWS)):
                yield layer, band.start, band.stop

    def new_vector(self) -> np.ndarray:
        return aligned_zeros(self.net.weights.shape, self.dtype)

    def views(self, vector: np.ndarray) -> Layers:
        """The layers' parts of a vector that is laid out as the weights are."""
        tables = [
            vector[own[WEIGHTS] :][: (own[UNITS] + 1) * following[PITCH]].reshape(
                own[UNITS] + 1, -1
            )[:, : following[UNITS]]
            for own, following in pairwise(self.net.layout.tolist())
        ]
        return Layers([table[:-1] for table in tables], [table[-1] for table in tables])

    def packed(self, layers: Layers, out: np.ndarray | None = None) -> np.ndarray:
        vector = self.new_vector() if out is None else out
        for targets, given in zip(self.views(vector), layers, strict=True):
            for target, values in zip(targets, given, strict=True):
                target[...] = values
        return vector

    def unpacked(self, vector: np.ndarray, dtype: Any = None) -> Layers:
        return Layers(
            *([np.array(part, dtype, order="C") for part in parts] for parts in self.views(vector))
        )

    def set_weights(self, vector: np.ndarray) -> None:
        self.net.weights[:] = vector
        for layer in range(1, len(self.net.layout) - 1):
            network.turn(self.net, layer, 0, int(self.net.layout[layer, UNITS]))

    def steps(self, method: int, numbers: Any, moments: list[np.ndarray]) -> Steps:
        """`rates` and `ridges` are left to fill in."""
        numbers, nothing = np.array(numbers, self.dtype), np.empty(0)
        return Steps(method, numbers, self._gradient, moments[0], moments[-1], nothing, nothing)

    def run(self, order: np.ndarray, loss: Loss, steps: Steps) -> float:
        """One epoch. Returns the sum of each batch's loss times its rows."""
        net, workers = self.net, self._workers
        seconds = self._seconds * len(order) / net.room
        threads = workers.threads_for(seconds) if self._seconds > _LEAST_SHARED_STEP else 1
        slice_rows = min(round_up(-(-net.room // threads), TILE_ROWS), 34 * TILE_ROWS)
        losses = np.zeros(-(-net.room // TILE_ROWS) + len(self._bands))
        epoch = Epoch(order, slice_rows, self._bands, losses, np.zeros(32, np.int64), workers.stop)

        def help_out(_: int) -> None:
            ticket = -1
            while (ticket := network.work(self._rows, net, loss, steps, epoch, ticket)) >= 0:
                time.sleep(0)

        workers.map(help_out, range(threads), seconds if threads > 1 or seconds > 0.1 else 0)
        return float(losses.sum())

    def scores(self, members: np.ndarray) -> np.ndarray:
        out = np.empty((len(members), self.net.layout[-1, UNITS]), self.dtype)
        network.score_rows(self._rows, members, self.net, out)
        return out


def outputs_of(
    rows: Any, layers: Layers, activation: str, dtype: Any, workers: Workers
) -> np.ndarray:
    """The last layer's scores. Each thread has a network, whose batches stay in cache."""
    units, spares = layers.units, Spares[Trainer]()
    room = round_up(
        min(max(_FORWARD_CELLS // sum(units[sp.issparse(rows) :]), 48), 2048), TILE_ROWS
    )

    def new_network() -> Trainer:
        trainer = Trainer(rows, units, activation, room, dtype, workers)
        trainer.packed(layers, trainer.net.weights)  # only training needs their transposes
        return trainer

    def run(span: slice) -> np.ndarray:
        scores = (trainer := spares.take(new_network)).scores(np.arange(span.start, span.stop))
        spares.give(trainer)
        return scores

    seconds = rows.shape[0] * sum(coef.size + 24 * coef.shape[1] for coef in layers.coefs)
    seconds *= SECONDS_PER_PRODUCT
    return np.concatenate(workers.map(run, spans(rows.shape[0], 4 * room), seconds))


class WholeLoss(Objective):
    """The loss of all rows, whose weights sum to 1, plus the L2 penalty. It takes float64."""

    def __init__(self, trainer: Trainer, loss: Loss, ridge: float) -> None:
        self._trainer, self._loss, self._ridges = trainer, loss, trainer.new_vector()
        for table in trainer.views(self._ridges).coefs:
            table.fill(ridge)
        self._steps = trainer.steps(ONLY_GRADIENT, [0] * 5, [np.empty(0)])
        # Batches of one size, so that the sum of loss times size is a multiple of the loss.
        count, room = len(loss.weights), trainer.net.room
        self._orders = [
            order for order in np.split(np.arange(count), [count - count % room]) if len(order)
        ]

    def evaluate(self, x: np.ndarray, gradient: np.ndarray) -> float:
        self._trainer.set_weights(x)
        value = float(np.einsum("i,i", np.multiply(self._ridges, x, out=gradient), x)) / 2
        for order in self._orders:
            total = self._trainer.run(order, self._loss, self._steps)
            value += total / min(len(order), self._trainer.net.room)
            gradient += self._steps.gradient
        return value


def fit_whole(
    rows: Any,
    start: Layers,
    activation: str,
    loss: Loss,
    alpha: float,
    goal: tuple[float, int],
    workers: Workers,
) -> tuple[Layers, Outcome]:
    """L-BFGS on all rows at once. `goal` is (tol, max_iter)."""
    room, total = min(_WHOLE_BATCH_ROOM, rows.shape[0]), loss.weights.sum()
    trainer = Trainer(rows, start.units, activation, room, float, workers)
    objective = WholeLoss(trainer, loss._replace(weights=loss.weights / total), alpha / total)
    found = minimise(objective, trainer.packed(start), *goal, workers)
    return trainer.unpacked(found.x, start.dtype), found
