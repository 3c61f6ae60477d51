"""What every Bayes model does to predict: score pieces of rows on threads, and decide."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.workers import Workers, spans
from fastclf.kernels.posterior import best_classes, normalise, share_odds

_PIECE_SECONDS = 4e-4
_PIECE_SCORES = 1 << 15
_SECONDS_PER_SCORE = 3e-9

Finish = Callable[[np.ndarray, np.ndarray, np.ndarray], None]


class Job(NamedTuple):
    """Consecutive rows that are ready to be scored."""

    count: int  # type: ignore[assignment]
    row_seconds: float
    score: Callable[[slice], np.ndarray]  # a new C-ordered (row, class) array of log joints
    least_rows: int = 8
    uses_blas: bool = False  # which has threads of its own


class Scorer:
    """A fitted model in the form that scores rows."""

    width: int
    log_prior: np.ndarray
    names: Any = None  # of the columns, for messages

    def jobs(self, source: Any, workers: Workers, relative: bool) -> Iterator[Job]:
        """If `relative`, scores may be off by a number for each row."""
        raise NotImplementedError

    def evidence(self, source: Any) -> tuple[np.ndarray, np.ndarray]:
        """One row's log joint, split into a prior (class) and terms (column, class)."""
        raise NotImplementedError

    def check_width(self, source: Any) -> None:
        if source.shape[1] != self.width:
            raise ValueError(f"X has {source.shape[1]} features, but the model has {self.width}.")

    def answer(self, source: Any, finish: Finish, out: np.ndarray, workers: Workers) -> np.ndarray:
        """Fill `out` by finish(scores, log prior, those rows of `out`)."""
        self.check_width(source)
        done = 0
        with workers.progress(len(out), "predict", "rows"):
            for job in self.jobs(source, workers, finish is not joint):
                self._run(job, finish, out[done : done + job.count], workers)
                done += job.count
        return out

    def _run(self, job: Job, finish: Finish, out: np.ndarray, workers: Workers) -> None:
        classes = len(self.log_prior)
        seconds = job.row_seconds + classes * _SECONDS_PER_SCORE
        size = min(int(_PIECE_SECONDS / seconds), _PIECE_SCORES // classes)

        def run(span: slice) -> None:
            finish(job.score(span), self.log_prior, out[span])
            workers.advance(span.stop - span.start)

        pieces = spans(job.count, max(job.least_rows, size - size % job.least_rows))
        workers.map(run, pieces, 0 if job.uses_blas or len(pieces) < 2 else seconds * job.count)


decide: Finish = best_classes


def joint(scores: np.ndarray, _log_prior: np.ndarray, out: np.ndarray) -> None:
    out[:] = scores


def posterior(scores: np.ndarray, log_prior: np.ndarray, out: np.ndarray) -> None:
    normalise(scores, log_prior, False, (scores.reshape(-1), out.reshape(-1)))


def log_posterior(scores: np.ndarray, log_prior: np.ndarray, out: np.ndarray) -> None:
    normalise(scores, log_prior, True, (scores.reshape(-1), out.reshape(-1)))


def logarithm(values: Any) -> np.ndarray:
    """log, with -inf for 0 and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def posteriors(scores: np.ndarray, as_log: bool = False) -> np.ndarray:
    """The softmax of scores, which it overwrites. One column is the log odds of two classes."""
    if scores.shape[1] == 1 and not as_log:
        both = np.empty((len(scores), 2))
        share_odds(np.ascontiguousarray(scores[:, 0], np.float64), both.reshape(-1))
        return both
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    scores = np.ascontiguousarray(scores, np.float64)
    out = np.empty(scores.shape)
    (log_posterior if as_log else posterior)(scores, np.zeros(scores.shape[1]), out)
    return out
