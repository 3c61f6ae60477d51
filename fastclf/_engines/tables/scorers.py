"""The fitted table models, as they score a table."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastclf._core.blocks import Labelled, block
from fastclf._core.workers import Workers, spans
from fastclf._engines.gaussian.diagonal import DiagonalNormals
from fastclf._engines.scoring import Job, Scorer, decide
from fastclf._engines.tables.bins import Discretiser
from fastclf._engines.tables.codes import Coder
from fastclf._engines.tables.layout import LogTables
from fastclf._engines.tables.pairs import ParentScores
from fastclf._engines.tables.table import Table
from fastclf.kernels.counts import sum_parents

_PARENT_SCORES = 1 << 16  # at once


def _priors(log_prior: np.ndarray, count: int) -> np.ndarray:
    return log_prior[None].repeat(count, axis=0)


class NaiveScorer(Scorer):
    """Independent columns: tables for some, and normal densities for the others."""

    def __init__(
        self,
        categories: list[np.ndarray],
        tables: LogTables,
        log_prior: np.ndarray,
        normals: tuple[np.ndarray, DiagonalNormals] | None = None,
    ) -> None:
        """`categories` and `tables` cover the columns that `normals` does not list."""
        self._numeric = normals[0] if normals else np.empty(0, int)
        self._normals = normals[1] if normals else None
        self.width = len(categories) + len(self._numeric)
        self.log_prior, self.tables = log_prior, tables
        self._categorical = np.delete(np.arange(self.width), self._numeric)
        self._coder = Coder(self._categorical, categories)

    def jobs(self, source: Table, workers: Workers, relative: bool) -> Iterator[Job]:
        seconds = self.tables.row_seconds + len(self._numeric) * 1e-9
        for table in source.batches():
            numbers = table.numbers(self._numeric) if self._normals else None
            codes, names = self._coder.codes(table, workers), table.names_of(self._numeric)
            yield Job(len(table), seconds, partial(self._score, codes, numbers, names))

    def _score(self, codes: np.ndarray, numbers: Any, names: Any, span: slice) -> np.ndarray:
        if self._normals is None:
            scores = _priors(self.log_prior, span.stop - span.start)
        else:
            scores = self._normals(block(numbers, span), names, self.log_prior)
        return self.tables.add(codes, span, scores) if codes.shape[1] else scores

    def evidence(self, source: Table) -> tuple[np.ndarray, np.ndarray]:
        terms = np.empty((self.width, len(self.log_prior)))
        terms[self._categorical] = self.tables.terms(self._coder.codes(source, Workers())[0])
        if self._normals is not None:
            terms[self._numeric] = self._normals.terms(source.numbers(self._numeric)[0])
        return self.log_prior, terms


class NetworkScorer(Scorer):
    """Each column depends on the class and on its parents."""

    def __init__(self, discretiser: Discretiser, tables: LogTables, log_prior: np.ndarray) -> None:
        self.width, self.log_prior = len(discretiser.sizes), log_prior
        self._discretiser, self.tables = discretiser, tables
        self._row_seconds = tables.row_seconds

    def jobs(self, source: Table, workers: Workers, relative: bool) -> Iterator[Job]:
        for table in source.batches():
            codes = self._discretiser.codes(table, workers)
            yield Job(len(table), self._row_seconds, partial(self._score, codes))

    def _score(self, codes: np.ndarray, span: slice) -> np.ndarray:
        return self.tables.add(codes, span, _priors(self.log_prior, span.stop - span.start))

    def evidence(self, source: Table) -> tuple[np.ndarray, np.ndarray]:
        return self.log_prior, self.tables.terms(self._discretiser.codes(source, Workers())[0])


class AveragedScorer(NetworkScorer):
    """The mean joint over the columns that can be a row's parent; with none, naive Bayes."""

    def __init__(
        self,
        discretiser: Discretiser,
        naive: LogTables,
        log_prior: np.ndarray,
        scores: ParentScores,
    ) -> None:
        super().__init__(discretiser, naive, log_prior)
        self.by_parent, self._row_seconds = scores, scores.row_seconds

    def _score(self, codes: np.ndarray, span: slice) -> np.ndarray:
        rows, classes = block(codes, span), len(self.log_prior)
        scores = np.empty((len(rows), classes))
        for part in spans(len(rows), max(1, _PARENT_SCORES // (self.width * classes))):
            sum_parents(self.by_parent(rows[part]), np.empty(self.width), scores[part])
        members = np.count_nonzero(self.by_parent.parents(rows), axis=1)
        scores -= np.log(np.maximum(members, 1))[:, None]
        if not members.all():
            scores[members == 0] = self.naive(rows[members == 0])
        return scores

    def naive(self, codes: np.ndarray) -> np.ndarray:
        return super()._score(codes, slice(0, len(codes)))

    def evidence(self, source: Table) -> tuple[np.ndarray, np.ndarray]:
        """log mean(exp(t)) = sum(r * (t - log(r * len(t)))), for r in proportion to exp(t)."""
        codes = block(self._discretiser.codes(source, Workers()))
        parents = np.flatnonzero(self.by_parent.parents(codes)[0])
        if not len(parents):
            return super().evidence(source)
        joints = self.by_parent(codes)[0, parents]
        totals = np.logaddexp.reduce(joints, axis=0)
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = np.where(totals > -np.inf, np.exp(joints - totals), 1 / len(parents))
            terms = np.zeros((self.width, len(totals)))
            for parent, share in zip(parents.tolist(), shares, strict=True):
                own = self.by_parent.terms(codes[0], parent)
                own[parent] -= self.log_prior + np.log(share * len(parents))
                terms += np.where(share > 0, share * own, 0)
        return self.log_prior, terms


def parent_accuracies(
    scorer: AveragedScorer, codes: np.ndarray, known: Labelled, workers: Workers
) -> np.ndarray:
    """The weighted share of these rows that each column gets right as the only super-parent."""

    def hits(span: slice) -> np.ndarray:
        rows, part = block(codes, span), known.take(span)
        scores = scorer.by_parent(rows)
        if not (parents := scorer.by_parent.parents(rows)).all():
            scores = np.where(parents[:, :, None], scores, scorer.naive(rows)[:, None])
        best = np.empty(rows.size, np.int32)
        decide(scores.reshape(rows.size, -1), scorer.log_prior, best)
        right = best.reshape(rows.shape) == part.labels[:, None]
        return (right * part.weights[:, None] if len(part.weights) else right).sum(axis=0)

    pieces = spans(len(codes), max(1, _PARENT_SCORES // (scorer.width * known.classes)))
    totals = workers.map(hits, pieces, len(codes) * scorer.by_parent.row_seconds)
    return np.sum(totals, axis=0) / known.totals().sum()
