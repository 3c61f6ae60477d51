"""The rows of an output file."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastclf._core.workers import Workers
from fastclf.batch._labels import as_arrow, spellings
from fastclf.batch._model import Answers, Model
from fastclf.io._output import PREDICTION, SHARE_PREFIX, write_tables
from fastclf.io._schema import Column, positions_of
from fastclf.io._source import Reading


class Order(NamedTuple):
    """What to write for each row, and how to read the rows."""

    proba: bool
    keep: Any
    label: Column | None
    reading: Reading


def tables_of(
    model: Model, inputs: Sequence[Any], order: Order, workers: Workers
) -> Iterator[pa.RecordBatch]:
    """The output's rows, in pieces. Without any row, there is one empty piece."""
    classes, names, is_empty = as_arrow(model.classes_), None, True
    shares = [SHARE_PREFIX + label for label in spellings(model.classes_)] * order.proba

    def table(answers: Answers) -> pa.RecordBatch:
        labels = pa.DictionaryArray.from_arrays(answers.codes.astype(np.int32), classes)
        columns: Any = (
            [] if answers.shares is None else np.ascontiguousarray(answers.shares.T, float)
        )
        return pa.record_batch([*answers.kept, labels, *columns], names)

    for data in inputs:
        with model.open(data, order.reading) as source:
            kept = positions_of(source, order.keep)
            if names is None:
                names = [*map(source.column_name, kept), PREDICTION, *shares]
            if len({*names}) < len(names):
                raise source.error(f"with --keep, the output's columns {names} would share a name.")
            parts = model.answers(
                source, workers, proba=order.proba, keep=order.keep, label=order.label
            )
            with closing(parts):
                for answers in parts:
                    is_empty = False
                    yield table(answers)
    if is_empty:
        nothing = np.empty((0, len(shares))) if order.proba else None
        yield table(
            Answers(np.empty(0, np.int32), nothing, None, [pa.array([], pa.string())] * len(kept))
        )


def write_predictions(
    model: Model, inputs: Sequence[Any], out: Any, order: Order, workers: Workers
) -> None:
    tables: Any = tables_of(model, inputs, order, workers)
    with closing(tables):
        write_tables(out, tables, workers)
