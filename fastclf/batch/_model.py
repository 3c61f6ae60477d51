"""An estimator together with how its columns are found and prepared."""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier, is_clusterer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from fastclf._core.estimator import Estimator
from fastclf._core.state import ANY_KIND, CheckedState
from fastclf._core.workers import Workers
from fastclf.batch._preparation import Preparation, Preparer
from fastclf.io._formats import is_path, open_source
from fastclf.io._libsvm import MAX_INDEX
from fastclf.io._records import Records, Request, read_records
from fastclf.io._schema import Column, Schema, positions_of
from fastclf.io._source import Hints, Reading, Source
from fastclf.naive_bayes._base import TableClassifier
from fastclf.storage import load

_BATCH_BYTES, _MOST_ROWS = 1 << 24, 1 << 17


class Answers(NamedTuple):
    codes: np.ndarray  # positions in `classes_`
    shares: np.ndarray | None
    labels: Any
    kept: list[Any]


class Model(CheckedState):
    """What `train` returns and a command line's model file holds.

    Its methods take a path, a data frame or an array, and the options of `fastclf.io.read`.

    Attributes
    ----------
    estimator : the fitted estimator. Its own classes are codes for `classes_`, in their order.
    classes_ : the labels, as the training file spells them
    schema, preparation : dicts that describe the columns, and how they are prepared
    """

    _derived: Preparer

    def __init__(self, estimator: Any, schema: dict[str, Any], preparation: dict[str, Any]) -> None:
        self.estimator = estimator
        self.schema = schema
        self.preparation = preparation

    @classmethod
    def of(
        cls, estimator: Any, classes: np.ndarray, schema: Schema, preparation: Preparation
    ) -> Model:
        model = cls(estimator, schema._asdict(), preparation._asdict())
        model.classes_, model.n_features_in_ = classes, schema.features
        model._derived = model._derive()
        return model

    def __repr__(self, *_: Any) -> str:
        return f"Model({self.estimator!r})"

    @property
    def columns(self) -> Schema:
        return Schema(**self.schema)

    def __sklearn_is_fitted__(self) -> bool:
        return True  # so that a file which lacks a part is refused

    def _derive(self) -> Preparer:
        return Preparer(self.columns, Preparation(**self.preparation))

    def _check_loaded(self) -> None:
        schema = self.columns
        self._expect("classes_", None, kinds=ANY_KIND)
        self._require(schema.is_consistent() and schema.width <= MAX_INDEX + 2, "schema")
        self._require(schema.facts.get("indices", 0) <= MAX_INDEX + 1, "schema")
        self._require(Preparation(**self.preparation).fits(schema), "preparation")
        own = classes_of(self.estimator)
        self._require(len(own) == len(self.classes_) and (own[:-1] < own[1:]).all(), "classes_")

    def open(self, data: Any, reading: Reading) -> Source:
        schema, categories = self.columns, self.preparation["categories"]
        hints = Hints(schema.facts, schema.features, schema.feature_names, categories)
        return open_source(data, reading, hints)

    def _typed_by(self, source: Source, found: Schema) -> tuple[Schema, Preparer]:
        """An estimator that prepares its own columns leaves their kinds to the file."""
        with source.blaming():
            texts = {*source.category_columns(found.numbers)}
        own, schemas = self.columns, []
        for schema in (found, own):
            pairs = [*zip(schema.numbers, found.numbers, strict=True)]
            numbers, categories = (
                [j for j, at in pairs if (at in texts) == side] for side in (False, True)
            )
            schemas.append(schema._replace(numbers=numbers, categories=categories))
        return schemas[0], Preparer(schemas[1], Preparation("frame"))

    def answers(
        self,
        source: Source,
        workers: Workers,
        *,
        proba: bool = False,
        keep: Sequence[Column] = (),
        label: Column | None = None,
        labelled: bool = False,
    ) -> Generator[Answers]:
        """For each piece of an open source. With `labelled`, every row must have its label."""
        if proba and not hasattr(self.estimator, "predict_proba"):
            advice = " Train it with -p probability=true." * hasattr(self.estimator, "probability")
            raise ValueError(
                f"This {type(self.estimator).__name__} gives no probabilities.{advice}"
            )
        schema, prepare = self.columns.within(source, label), self._derived
        if self.preparation["form"] == "frame":
            schema, prepare = self._typed_by(source, schema)
        if schema.label is None and not schema.facts and source.width - 1 not in schema.positions:
            schema = schema._replace(label=source.width - 1)
        if labelled and schema.label is None:
            raise source.error(
                "it has no labels. Name their column with --label, or their array with --y."
            )
        row_bytes = prepare.row_bytes + 48 * len(self.classes_) * proba + 64
        rows = min(
            _MOST_ROWS, max(_BATCH_BYTES // row_bytes, min(2048, 4 * _BATCH_BYTES // row_bytes), 1)
        )
        request = Request(schema, "all" if labelled else "none", positions_of(source, keep), rows)

        own = classes_of(self.estimator)
        are_codes = own.dtype.kind == "i" and np.array_equal(own, np.arange(len(own)))

        def prepared(records: Records) -> tuple[Any, ...]:
            return prepare(records), records.labels, records.kept

        for X, labels, kept in read_records(source, request, prepared, workers, "classifying"):
            shares = self.estimator.predict_proba(X) if proba else None
            found = self.estimator.predict(X)
            yield Answers(found if are_codes else np.searchsorted(own, found), shares, labels, kept)

    def _all(self, data: Any, proba: bool, reading: dict[str, Any]) -> list[Answers]:
        with self.open(data, Reading(**reading)) as source:
            return [*self.answers(source, Workers(), proba=proba)]

    def predict(self, data: Any, **reading: Any) -> np.ndarray:
        """The label of each row."""
        codes = [part.codes for part in self._all(data, False, reading)]
        return np.asarray(self.classes_[np.concatenate([np.empty(0, np.intp), *codes])])

    def predict_proba(self, data: Any, **reading: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        shares: list[Any] = [part.shares for part in self._all(data, True, reading)]
        return np.concatenate([np.empty((0, len(self.classes_))), *shares])


def finds_clusters(estimator: Any) -> bool:
    return (
        bool(is_clusterer(estimator)) or get_tags(estimator).estimator_type == "density_estimator"
    )


def classes_of(estimator: Any) -> np.ndarray:
    """Of a fitted classifier, or the numbers of a clusterer's clusters."""
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    centres = getattr(last, "cluster_centers_", getattr(last, "means_", None))
    if finds_clusters(last) and centres is not None:
        return np.arange(len(centres))
    classes = getattr(estimator, "classes_", None)
    if not is_classifier(last) or not isinstance(classes, np.ndarray):
        raise ValueError(
            f"This {type(last).__name__} is not a fitted classifier or clusterer with one output."
        )
    return classes


def as_model(model: Any) -> Model:
    """From a `Model`, any fitted classifier or pipeline, or the file of one."""
    model = load(model) if is_path(model) else model
    if isinstance(model, Model):
        return model
    classes, first = classes_of(model), model[0] if isinstance(model, Pipeline) else model
    if hasattr(first, "analyzer"):  # a vectoriser
        schema, form = Schema(None, 2, 1, range(0), [], [0], {}), "documents"
    else:
        width, names = int(model.n_features_in_), getattr(model, "feature_names_in_", None)
        schema = Schema(
            None if names is None else [*names, ""], width + 1, width, range(width), [], [], {}
        )
        takes_numbers = names is None and not isinstance(first, TableClassifier)
        takes_sparse = isinstance(model, Estimator) and get_tags(model).input_tags.sparse
        form = "frame" if not takes_numbers else "sparse" if takes_sparse else "dense"
    return Model.of(model, classes, schema, Preparation(form))
