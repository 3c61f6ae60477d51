"""Cross-validating several models on one file."""

import pickle
import time
import warnings
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold

from fastclf._core.parameters import NONE, integer, one_of
from fastclf._core.plotting import axes
from fastclf._core.workers import Workers
from fastclf._names import COMPARED
from fastclf.batch._estimators import estimator_for
from fastclf.batch._labels import codes_of
from fastclf.batch._model import finds_clusters
from fastclf.batch._preparation import UnseenCategoryWarning
from fastclf.batch._report import grid
from fastclf.batch._training import Lesson, TrainingFile
from fastclf.io._records import read_whole
from fastclf.io._schema import Column

OURS, PEER = "fastclf", "sklearn"


class Entry(NamedTuple):
    """Means over the folds. If the model cannot take the data, `error` says why."""

    model: str
    library: str
    accuracy: float | None = None
    accuracy_std: float | None = None
    fit_seconds: float | None = None
    predict_seconds: float | None = None
    model_bytes: int | None = None
    error: str | None = None


class Comparison(NamedTuple):
    entries: list[Entry]
    rows: int
    folds: int

    def as_dict(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "folds": self.folds,
            "results": [e._asdict() for e in self.entries],
        }

    def _finished(self) -> list[Any]:
        return [entry for entry in self.entries if entry.error is None]

    def __str__(self) -> str:
        rows = [
            [
                e.model,
                e.library,
                f"{e.accuracy:.4f}",
                f"{e.accuracy_std:.4f}",
                f"{1000 * e.fit_seconds:,.1f}",
                f"{1000 * e.predict_seconds:,.1f}",
                f"{e.model_bytes / 1000:,.1f}",
            ]
            for e in self._finished()
        ]
        table = grid(
            ["model", "library", "accuracy", "std", "fit ms", "predict ms", "size kB"], rows, 2
        )
        return "\n".join(
            [
                table,
                *(f"{e.model} ({e.library}) failed: {e.error}" for e in self.entries if e.error),
            ]
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw accuracy beside the time to fit and predict. Returns the two axes."""
        ax, entries = axes(ax), self._finished()
        ax.set_axis_off()
        left, right = ax.inset_axes((0, 0, 0.47, 1)), ax.inset_axes((0.53, 0, 0.47, 1))
        models, libraries = (list(dict.fromkeys(e[field] for e in entries)) for field in (0, 1))
        for at, library in enumerate(libraries):
            own, height = [e for e in entries if e.library == library], 0.8 / len(libraries)
            places = [models.index(e.model) - 0.4 + (at + 0.5) * height for e in own]
            bars = left.barh(places, [e.accuracy for e in own], height, label=library)
            left.bar_label(bars, fmt="{:.1%}", label_type="center", color="white", fontsize=8)
            bars = right.barh(
                places, [1000 * (e.fit_seconds + e.predict_seconds) for e in own], height
            )
            right.bar_label(bars, fmt="{:,.1f}", padding=2, fontsize=8)
        limits = len(models) - 0.5, -0.5
        left.set(
            yticks=range(len(models)),
            yticklabels=models,
            ylim=limits,
            xlim=(0, 1),
            xlabel="accuracy",
        )
        right.set(yticks=[], ylim=limits, xscale="log", xlabel="fit + predict, ms")
        right.set_xlim(right.get_xlim()[0] / 2, right.get_xlim()[1] * 4)
        is_short = right.get_xlim()[1] < 300 * right.get_xlim()[0]
        right.tick_params(which="minor", labelbottom=False)  # they overlap in a short range
        right.xaxis.set_major_formatter("{x:,g}")
        right.xaxis.get_major_locator().set_params(subs=(1, 3) if is_short else (1,))
        left.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
        return left, right


def _namesake(estimator: Any) -> Any:
    """scikit-learn's, with the parameters that are not our defaults, on all cores; or None."""
    kind = type(estimator)
    try:
        peer = getattr(import_module(f"sklearn.{kind.__module__.split('.')[1]}"), kind.__name__)()
    except ImportError, AttributeError, IndexError:
        return None
    defaults = kind().get_params()
    chosen = {
        k: v
        for k, v in estimator.get_params().items()
        if k in peer.get_params() and v != defaults.get(k)
    }
    threads = (
        {"n_jobs": -1}
        if kind.__name__ in ("KNeighborsClassifier", "SGDClassifier", "Perceptron")
        else {}
    )
    return peer.set_params(**chosen | threads)


def _entrants(models: Sequence[Any], against: str | None) -> Iterator[tuple[str, str, Any]]:
    for model in models:
        estimator = estimator_for(model)
        name = model if isinstance(model, str) else type(model).__name__
        if finds_clusters(estimator):
            raise ValueError(f"{name} finds clusters, so it has no accuracy to compare.")
        yield name, OURS, estimator
        if against and (peer := _namesake(estimator)) is not None:
            yield name, PEER, peer


def _narrowed(X: Any) -> Any:
    """scikit-learn takes only 32-bit indices."""
    return (
        sp.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), shape=X.shape)
        if sp.issparse(X)
        else X
    )


def _trial(lesson: Lesson, training: Any, test: Any, warm_up: bool) -> list[float]:
    (X, y), Q = lesson(training), _narrowed(lesson.prepare(test))
    X, truth = _narrowed(X), codes_of(test.labels, [*lesson.known])
    if warm_up:  # compiling is not timed
        clone(lesson.estimator).fit(X, y).predict(Q)
    start = time.perf_counter()
    lesson.estimator.fit(X, y)
    fitted = time.perf_counter()
    predictions = lesson.estimator.predict(Q)
    seconds = fitted - start, time.perf_counter() - fitted
    return [float(np.mean(predictions == truth)), *seconds, len(pickle.dumps(lesson.estimator))]


def _entry(name: str, library: str, trials: list[list[float]] | str) -> Entry:
    if isinstance(trials, str):
        return Entry(name, library, error=trials)
    accuracy, fit, predict, size = np.mean(trials, axis=0).tolist()
    spread = float(np.std(trials, axis=0)[0])
    return Entry(name, library, accuracy, spread, fit, predict, round(size))


def compare(
    data: Any,
    models: Sequence[Any] = COMPARED,
    *,
    against: str | None = None,
    folds: int = 5,
    label: Column | None = None,
    scale: bool = False,
    verbose: bool = False,
    **options: Any,
) -> Comparison:
    """Cross-validate each model, by short name or as an estimator, on the same shuffled folds.

    The preparation is learnt from each fold's training rows alone, and is not timed. With
    `against="sklearn"`, a model's namesake there runs too. The other arguments are `train`'s.
    """
    integer(2).check(folds, "folds", "compare")
    (one_of(PEER) | NONE).check(against, "against", "compare")
    entrants = [*_entrants([models] if isinstance(models, str) else models, against)]
    workers = Workers(None, verbose)
    file = TrainingFile(data, estimator_for("nb"), label, options)
    with file.source:
        records = read_whole(file.source, file.request, workers)
    file.survey([records]).question()
    if records.length < folds:
        raise file.source.error(f"it has {records.length} rows, too few for {folds} folds.")
    codes = codes_of(records.labels, [])
    splitter = (StratifiedKFold if np.bincount(codes).max() >= folds else KFold)(
        folds, shuffle=True, random_state=0
    )
    trials: list[Any] = [[] for _ in entrants]
    with (
        workers.progress(folds * len(entrants), "comparing", "fit"),
        warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning),
    ):
        with warnings.catch_warnings(action="ignore"):  # of classes with fewer rows than folds
            splits = [*splitter.split(codes, codes)]
        for rows in splits:
            training, test = map(records.take, rows)
            survey = file.survey([training])
            for at, (_, library, estimator) in enumerate(entrants):
                try:
                    if isinstance(trials[at], list):
                        lesson = Lesson(estimator, survey, file.request.schema, scale)
                        trials[at].append(
                            _trial(lesson, training, test, library == OURS and not trials[at])
                        )
                except (ValueError, TypeError) as error:
                    trials[at] = str(error).strip().splitlines()[0]
                workers.advance()
    entries = [_entry(*entrant[:2], own) for entrant, own in zip(entrants, trials, strict=True)]
    if all(entry.error for entry in entries):
        raise file.source.error(f"no model could take it. {entries[0].model}: {entries[0].error}")
    return Comparison(entries, records.length, folds)
