"""Training from a file, whole or in chunks."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from fastclf._core.parameters import integer
from fastclf._core.workers import Workers
from fastclf.batch._estimators import estimator_for
from fastclf.batch._labels import codes_of, keyed_by_code, spellings
from fastclf.batch._model import Model, classes_of, finds_clusters
from fastclf.batch._preparation import Preparer
from fastclf.batch._survey import Survey
from fastclf.io._formats import open_source
from fastclf.io._reader import ROLES, default_label
from fastclf.io._records import Records, Request, read_records, read_whole
from fastclf.io._schema import LAST, Column, Schema, as_list, positions_of
from fastclf.io._source import Reading, Source

_PILE_BYTES = 1 << 26


class TrainingFile:
    """An open source, with the roles of its columns."""

    def __init__(
        self,
        data: Any,
        estimator: Any,
        label: Column | None,
        options: dict[str, Any],
        twice: bool = False,
    ) -> None:
        choices = {role: options.get(role) for role in ROLES}
        reading = Reading(**{name: value for name, value in options.items() if name not in ROLES})
        self.source: Source = open_source(data, reading, twice=twice)
        try:
            has_labels = not finds_clusters(estimator)
            chosen = default_label(self.source, LAST) if label is None and has_labels else label
            schema = Schema.of(self.source, chosen, choices)
            named = choices["categorical"]
            is_all = as_list(named) == ["all"]
            self._trusted = {*(schema.categories if is_all else positions_of(self.source, named))}
        except BaseException:
            self.source.resources.close()
            raise
        if schema.label is not None and (label is not None or self.source.has_own_label):
            self._trusted.add(schema.label)
        labels = "some" if hasattr(estimator, "unlabelled") else "all" if has_labels else "none"
        self.request = Request(schema, labels)

    def survey(self, parts: Iterable[Records]) -> Survey:
        survey = Survey(self.source, self.request.schema, self._trusted, Workers())
        for records in parts:
            survey.add(records)
        return survey


class Lesson:
    """An unfitted estimator, with the classes and the preparation that a survey has found."""

    def __init__(self, estimator: Any, survey: Survey, schema: Schema, scale: bool) -> None:
        self.estimator = clone(estimator)
        self._schema = schema._replace(facts=schema.facts | survey.date_facts())
        self.classes = None if finds_clusters(estimator) else survey.classes()
        self._preparation = survey.preparation(estimator, scale)
        self.prepare = Preparer(schema, self._preparation)
        if self.classes is not None:
            self.known = spellings(self.classes)
            self.estimator.set_params(**keyed_by_code(estimator.get_params(), self.known))
        if hasattr(estimator, "unlabelled"):
            self.estimator.set_params(unlabelled=len(self.known))

    def __call__(self, records: Records) -> tuple[Any, np.ndarray | None]:
        """X and y. A row without a label gets the code after the last class's."""
        if self.classes is None:
            return self.prepare(records), None
        codes = codes_of(records.labels, [*self.known])
        return self.prepare(records), np.where(codes < 0, len(self.known), codes)

    def model(self) -> Model:
        """Once the estimator is fitted. It leaves out a class whose weight is 0."""
        codes = classes_of(self.estimator)
        classes = codes if self.classes is None else self.classes[codes]
        return Model.of(self.estimator, classes, self._schema, self._preparation)


def _regrouped(parts: Iterable[Records], rows: int) -> Iterator[Records]:
    """Joined until each has so many rows."""
    waiting: list[Records] = []
    for part in parts:
        waiting.append(part)
        if sum(own.length for own in waiting) >= rows:
            yield Records.joined(waiting)
    if waiting:
        yield Records.joined(waiting)


def _shuffled(parts: Iterable[Records], piles: int, epochs: int) -> Iterator[Records]:
    """All rows in a new random order for each epoch, by way of piles on disk.

    Files are often sorted by class, and gradient steps in that order forget all but the last.
    """
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory(prefix="fastclf-") as folder:
        counts = np.zeros(piles, int)
        for records in parts:
            shares = np.array_split(random.permutation(records.length), min(piles, records.length))
            for pile, rows in zip(random.permutation(piles), shares, strict=False):
                with Path(folder, str(pile)).open("ab") as file:
                    pickle.dump(records.take(rows), file, protocol=5)
                counts[pile] += 1
        for _ in range(epochs):
            for pile in random.permutation(np.flatnonzero(counts)):
                with Path(folder, str(pile)).open("rb") as file:
                    records = Records.joined([pickle.load(file) for _ in range(counts[pile])])
                yield records.take(random.permutation(records.length))


def _train_in_chunks(
    file: TrainingFile, estimator: Any, scale: bool, epochs: int, workers: Workers
) -> Model:
    def parts(
        task: str, then: Callable[[Records], Any] = lambda part: part, rows: int = file.request.rows
    ) -> Any:
        return read_records(file.source, file.request._replace(rows=rows), then, workers, task)

    survey = file.survey(
        parts("surveying", rows=4096 if file.request.schema.texts else file.request.rows)
    )
    survey.question()
    lesson = Lesson(estimator, survey, file.request.schema, scale)
    assert lesson.classes is not None
    row_bytes = max(lesson.prepare.row_bytes, survey.bytes // survey.count)
    if hasattr(estimator, "merge"):  # its sums depend on no order
        chunks = parts(
            "training", lesson, max(1, min(file.request.rows, _PILE_BYTES // 4 // row_bytes))
        )
    else:
        piles = 1 + survey.count * row_bytes // _PILE_BYTES
        groups = _regrouped(parts("shuffling"), survey.count // piles)  # each writes to every pile
        chunks = map(lesson, _shuffled(groups, piles, epochs))
    for X, y in chunks:
        lesson.estimator.partial_fit(X, y, classes=np.arange(len(lesson.classes)))
    return lesson.model()


def train(
    model: Any,
    data: Any,
    *,
    label: Column | None = None,
    parameters: Mapping[str, Any] | None = None,
    scale: bool = False,
    stream: bool = False,
    epochs: int = 5,
    verbose: bool = False,
    **options: Any,
) -> Model:
    """Fit a model, with the preparation that its columns need. `fastclf.save` stores the result.

    Parameters
    ----------
    model : a short name such as "knn", or an estimator
    data : a path, "-" for standard input, a data frame or an array
    label : name or position
        By default the format's own, or the last column. Clusterers need none.
    parameters : dict
        The estimator's.
    scale : bool
        Whether to give numeric columns the mean 0 and the variance 1.
    stream, epochs
        Whether to train in chunks, and how often a model of gradient steps then sees each row.
    verbose : bool
        Whether to show progress bars.
    **options
        As for `fastclf.io.read`.
    """
    estimator, workers = estimator_for(model, parameters), Workers(None, verbose)
    integer(1).check(epochs, "epochs", "train")
    if stream and not hasattr(estimator, "partial_fit"):
        raise ValueError(
            f"{type(estimator).__name__} cannot train in chunks. Leave out --stream, or use sgd, "
            "perceptron, mlp, gaussian-bayes, or any of the naive Bayes models."
        )
    file = TrainingFile(data, estimator, label, options, twice=stream)
    with file.source:
        if stream:
            return _train_in_chunks(file, estimator, scale, epochs, workers)
        records = read_whole(file.source, file.request, workers)
    survey = file.survey([records])
    survey.question()
    lesson = Lesson(estimator, survey, file.request.schema, scale)
    X, y = lesson(records)
    del records
    shows_bars = verbose and "verbose" in estimator.get_params()
    lesson.estimator.set_params(**{"verbose": True} if shows_bars else {}).fit(X, y)
    for own in (lesson.estimator, getattr(lesson.estimator, "estimator_", None)) * shows_bars:
        if hasattr(own, "verbose"):  # later runs may have no terminal
            own.verbose = False  # type: ignore[union-attr]
    lesson.estimator.predict(X[:1])  # some parameters fail only now, such as too many neighbours
    return lesson.model()
