"""Multinomial, complement and Bernoulli naive Bayes: sums by class, and scores linear in a row."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.blocks import (
    Labelled,
    Sparse,
    accumulate,
    block,
    cleared,
    parts_of,
    refuse_infinity,
    refuse_values,
    total_of,
)
from fastclf._core.rows import Rows
from fastclf._core.workers import Workers, spans
from fastclf._engines.linear.products import Linear, piece_of, row_seconds
from fastclf._engines.scoring import Job, Scorer
from fastclf.kernels import class_sums as sums
from fastclf.kernels.class_sums import Reading
from fastclf.kernels.shares import event_rates, event_shares
from fastclf.kernels.transposition import transpose

_STAGED = 256
_CHUNK_CELLS = 1 << 16
_OWN = np.empty(0)
_GAPS = sums.MISSING, 0.0


class Events(NamedTuple):
    """How values are read: as counts, or as whether they are above a threshold."""

    owner: str
    names: Any
    threshold: float | None = None

    def reading(self, rows: Any) -> Reading:
        if self.threshold is None:
            return sums.VALUE, 0.0
        dtype = (rows.parts[2] if isinstance(rows, Sparse) else rows).dtype
        # As in NumPy, float32 0.1 is not above the threshold 0.1.
        return sums.ABOVE, float(np.float32(self.threshold) if dtype == "f" else self.threshold)

    def check(self, found: int, rows: Any) -> bool:
        """Refuse bad values, and return whether there were gaps."""
        if found & sums.HAS_INFINITY:
            refuse_infinity(rows, self.names)
        if found & sums.HAS_NEGATIVE and self.threshold is None:
            problem = f"Negative values in data passed to {self.owner} (input X)"
            refuse_values(rows, lambda values: values < 0, problem, self.names)
        return bool(found & sums.HAS_NAN)


def _sum_part(
    source: Any, known: Labelled, read: Callable[[Any], Reading], events: Events, workers: Workers
) -> tuple[np.ndarray, bool]:
    shape, gaps = (known.classes, source.shape[1]), []

    def add(rows: np.ndarray, part: Labelled, totals: np.ndarray) -> None:
        found = sums.sum_dense(rows, part.labels, part.weights, read(rows), totals)
        gaps.append(events.check(found, rows))

    if not isinstance(source, Sparse):
        return total_of(accumulate(source, known, shape, add, workers)), any(gaps)
    totals = np.empty(shape)

    def add_class(task: tuple[np.ndarray, np.ndarray]) -> None:
        members, total, staged = task[0], cleared(task[1]), np.empty(_STAGED)
        found = sums.sum_sparse(source.parts, members, known.weights, read(source), staged, total)
        gaps.append(events.check(found, source))
        workers.advance(len(members))

    tasks = [*zip(known.members(), totals, strict=True)]
    workers.map(add_class, tasks, source.size * 2e-9 + totals.size * 5e-10)
    return totals, any(gaps)


def class_sums(
    rows: Rows, known: Labelled, events: Events, count_gaps: bool, workers: Workers
) -> tuple[np.ndarray, np.ndarray | None]:
    """The weighted sum of each (class, column), and if asked the weight of its gaps, if any."""
    totals, missing = None, None
    for span, source in parts_of(rows, events.threshold is not None):
        part, has_gaps = _sum_part(source, known.take(span), events.reading, events, workers)
        totals = part if totals is None else totals + part
        if has_gaps and count_gaps:
            again = Workers(workers.threads)
            part, _ = _sum_part(source, known.take(span), lambda _: _GAPS, events, again)
            missing = part if missing is None else missing + part
    assert totals is not None
    return totals, missing


def _turned_logs(
    fill: Callable[[np.ndarray, int, np.ndarray], Any],
    alpha: Any,
    shape: tuple[int, ...],
    workers: Workers,
) -> np.ndarray:
    """Logs as (plane, column, class), of shares of `shape`, which is (plane, class, column).

    fill(alphas, first column, out) gives the shares of a run of columns that stays in cache.
    """
    planes, classes, width = shape
    logs, size = np.empty((planes, width, classes)), min(width, max(8, _CHUNK_CELLS // classes))
    common = None if np.ndim(alpha) else np.full(size, alpha)

    def run(span: slice) -> None:
        shares = np.empty((planes, classes, span.stop - span.start))
        fill(alpha[span] if common is None else common, span.start, shares)
        for plane, out in zip(np.log(shares, out=shares), logs, strict=True):
            transpose(block(plane), 0, out[span])

    with np.errstate(divide="ignore"):
        workers.map(run, spans(width, size), logs.size * 2e-9)
    return logs


def log_shares(
    counts: np.ndarray, alpha: Any, workers: Workers, everyone: np.ndarray = _OWN
) -> np.ndarray:
    """(column, class): log of each column's smoothed share of its class; uniform for no count.

    Given the counts of `everyone`, it is minus that of all the other classes.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        totals = np.einsum("cj->c", counts)
        totals = totals.sum() - totals if len(everyone) else totals
        totals += alpha.sum() if np.ndim(alpha) else alpha * counts.shape[1]
    if not np.isfinite(totals).all():
        raise ValueError("The counts in X are too large: their sum overflows.")

    def fill(alphas: np.ndarray, first: int, out: np.ndarray) -> None:
        event_shares(counts, everyone, alphas, totals, first, out[0])

    logs = _turned_logs(fill, alpha, (1, *counts.shape), workers)[0]
    if not totals.all():
        logs[:, totals == 0] = np.log(len(logs)) * (1 if len(everyone) else -1)
    return logs


def _column_sums(table: np.ndarray) -> np.ndarray:
    """table.sum(axis=0), which NumPy is slow at if rows are short."""
    whole = len(table) - len(table) % 64
    folded = table[:whole].reshape(-1, 64, table.shape[1]).sum(axis=0)
    return folded.sum(axis=0) + table[whole:].sum(axis=0)


def complement_weights(
    counts: np.ndarray, everyone: np.ndarray, alpha: Any, norm: bool, workers: Workers
) -> np.ndarray:
    """(column, class). Scaled to a sum of 1, infinite weights share it, as in the limit."""
    weights = log_shares(counts, alpha, workers, everyone)
    if norm:
        if not np.all(alpha):
            weights[everyone + alpha == 0] = 0
            infinite = np.isinf(weights)
            weights = np.where(infinite.any(axis=0), infinite, weights)
        totals = _column_sums(weights)
        weights /= np.where(totals > 0, totals, 1)
    return weights


def log_rates(counts: np.ndarray, trials: np.ndarray, alpha: Any, workers: Workers) -> np.ndarray:
    """(2, column, class): the smoothed log chances of on and of off; even for no trial."""
    return _turned_logs(partial(event_rates, counts, trials), alpha, (2, *counts.shape), workers)


def _split_infinite(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The finite part, and the sign of the rest. What is infinite in every class says nothing."""
    infinite = np.isinf(logs)
    signs = np.sign(logs) * (infinite & ~infinite.all(axis=1, keepdims=True))
    return np.where(infinite, 0.0, logs), signs


class _Sums:
    """Each column adds x * present + (1 - x) * absent, or nothing if x is missing."""

    def __init__(self, present: np.ndarray, absent: np.ndarray | None, bias: Any = 0) -> None:
        self._present, self._bias = present, bias
        self._absent = None if absent is None else Linear(absent)

    @cached_property
    def _slopes(self) -> Linear:
        if self._absent is None:
            return Linear(self._present, self._bias)
        absent = self._absent.table
        return Linear(self._present - absent, self._bias + _column_sums(absent))

    def prepare(self) -> None:
        """Build what predicting needs once, before threads ask for it."""
        _ = self._slopes

    def __call__(self, rows: Any, events: Events) -> np.ndarray:
        scores, found = self._slopes(rows, events.reading(rows))
        if found and events.check(found, rows) and self._absent is not None:
            scores -= self._absent(rows, _GAPS)[0]
        return scores

    def terms(self, row: np.ndarray, events: Events) -> np.ndarray:
        mode, threshold = events.reading(row)
        values = row > threshold if mode == sums.ABOVE else np.nan_to_num(row)
        terms = values[:, None] * self._slopes.table
        return terms if self._absent is None else terms + self._absent.table * (row == row)[:, None]


class EventScorer(Scorer):
    """Infinite logs, which only arise without smoothing, are summed apart: 0 * inf is NaN."""

    def __init__(
        self,
        logs: tuple[np.ndarray, np.ndarray | None],
        events: Events,
        log_prior: np.ndarray,
        all_finite: bool,
    ) -> None:
        """`logs` are (column, class), for an event and, if that counts, for its absence."""
        present, absent = logs
        self.width, self.log_prior, self._events = len(present), log_prior, events
        self._signs: _Sums | None = None
        if all_finite:
            self._finite = _Sums(present, absent, log_prior)
        else:
            on, on_signs = _split_infinite(present)
            off, off_signs = (None, None) if absent is None else _split_infinite(absent)
            self._finite, self._signs = _Sums(on, off, log_prior), _Sums(on_signs, off_signs)

    def jobs(self, source: Rows, workers: Workers, relative: bool) -> Iterator[Job]:
        self._finite.prepare()
        for _, part in parts_of(source, self._events.threshold is not None):
            seconds = row_seconds(part, len(self.log_prior))
            yield Job(part.shape[0], seconds, partial(self._score, part))

    def _score(self, part: Any, span: slice) -> np.ndarray:
        rows = piece_of(part, span)
        scores = self._finite(rows, self._events)
        if self._signs is not None:
            _make_infinite(scores, self._signs(rows, self._events))
        return scores

    def evidence(self, source: Rows) -> tuple[np.ndarray, np.ndarray]:
        row = source.read()
        row = (row.toarray() if source.is_sparse else row)[0]
        terms = self._finite.terms(row, self._events)
        if self._signs is not None:
            _make_infinite(terms, self._signs.terms(row, self._events))
        return self.log_prior, terms


def _make_infinite(scores: np.ndarray, signs: np.ndarray) -> None:
    scores[signs < 0] = -np.inf
    scores[signs > 0] = np.inf
