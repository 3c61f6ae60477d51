"""Running stochastic gradient descent: epochs, threads and when to stop."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastclf._core.workers import Workers, spans
from fastclf._engines.linear.scores import linear_scores, table_of
from fastclf.kernels.lines import squared_lengths
from fastclf.kernels.stochastic import (
    BIAS,
    OBJECTIVE,
    RATE,
    RATES,
    Models,
    Recipe,
    Stream,
    descend,
    reorder,
)

_CACHED_WEIGHTS = 1 << 15  # of the classes that share a pass over the rows
_SPARSE_GROUP = 2  # classes, however wide: sparse rows mostly use the same few weights
_LEAST_RATE = 1e-6


class Stopping(NamedTuple):
    max_iter: int
    tol: float  # -inf never stops
    patience: int
    held_out: np.ndarray | None  # rows whose accuracy is watched instead of the objective


class Lessons(NamedTuple):
    """Rows in the kernels' form, their classes and weights, and the seed of their order, if any."""

    rows: Any
    codes: np.ndarray
    weights: np.ndarray
    seed: int | None


def _accuracies(lessons: Lessons, held_out: np.ndarray, models: Models, workers: Workers) -> Any:
    outputs = np.arange(len(models.w)) + (len(models.w) == 1)
    scores = linear_scores(lessons.rows[held_out], models.w, workers) + models.facts[:, BIAS]
    is_right = (scores > 0) == (lessons.codes[held_out, None] == outputs)
    return np.average(is_right, axis=0, weights=lessons.weights[held_out])


def run_epochs(
    lessons: Lessons, recipe: Recipe, models: Models, time: float, until: Stopping, workers: Workers
) -> tuple[np.ndarray, int]:
    """Train `models` in place. Returns each class's epochs, and the rows in one epoch."""
    (count, width), outputs, table = lessons.rows.shape, len(models.w), table_of(lessons.rows)
    order = np.arange(count, dtype=np.int32)
    if until.held_out is not None:
        order = np.delete(order, until.held_out)
    squared_lengths(table, np.zeros(width), lengths := np.empty(count))
    stream = Stream(order, lessons.codes, lessons.weights, lengths, int(outputs == 1), time)
    seconds = lessons.rows.size * (1.5e-9 if sp.issparse(lessons.rows) else 3e-10) + count * 2e-8
    most_grouped = max(_CACHED_WEIGHTS // width, _SPARSE_GROUP if sp.issparse(lessons.rows) else 1)
    best, waited = np.full(outputs, np.inf), np.zeros(outputs, np.int64)
    epochs, going = np.zeros(outputs, np.int64), np.ones(outputs, bool)

    def run(group: np.ndarray) -> None:
        descend(table, stream, recipe, models, group, workers.stop)

    with workers.progress(None, "fitting", "epoch"):
        for epoch in range(1, until.max_iter + 1):
            if lessons.seed is not None:
                reorder(order, lessons.seed)
            active = np.flatnonzero(going)
            share = -(-len(active) // workers.threads_for(seconds * len(active)))
            groups = spans(len(active), -(-share // -(-share // most_grouped)))
            workers.map(run, [active[group] for group in groups], seconds * len(active))
            stream, epochs[active] = stream._replace(time=stream.time + len(order)), epoch
            if not np.isfinite(models.facts).all():
                raise ValueError(
                    f"Floating-point under-/overflow occurred at epoch #{epoch}. Scaling input "
                    "data with StandardScaler or MinMaxScaler might help, or a lower learning rate."
                )
            workers.advance()
            if until.held_out is None:
                losses = models.facts[:, OBJECTIVE] / len(order)
            else:
                losses = -_accuracies(lessons, until.held_out, models, workers)
            waited = (waited + 1) * (losses > best - until.tol if until.tol > -np.inf else 0)
            best, stalled = np.minimum(best, losses), waited >= until.patience
            if RATES[recipe.schedule] == "adaptive":
                slowing = stalled & going & (models.facts[:, RATE] > _LEAST_RATE)
                models.facts[slowing, RATE] /= 5
                waited[slowing], stalled[slowing] = 0, False
            going &= ~stalled
            if not going.any():
                break
    return epochs, len(order)
