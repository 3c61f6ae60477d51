"""Classifying files into files."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastclf._core.workers import Workers
from fastclf.batch._labels import as_arrow, spellings
from fastclf.batch._model import Answers, Model, as_model
from fastclf.io._output import PREDICTION, SHARE_PREFIX, ending_of, refuse_overwriting, write_tables
from fastclf.io._schema import Column, positions_of
from fastclf.io._source import DataError, Reading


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
                own = [
                    source.names[j]
                    if source.names
                    else "file"
                    if j < 0
                    else "label"
                    if source.has_own_label and j == source.width - 1
                    else str(j)
                    for j in kept
                ]
                names = [*own, PREDICTION, *shares]
            if len({*names}) < len(names):
                raise source.error(f"with --keep, the output's columns {names} would share a name.")
            parts = model.answers(
                source, workers, proba=order.proba, keep=kept and order.keep, label=order.label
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


def predict(
    model: Any,
    data: Any,
    out: Any = None,
    *,
    proba: bool = False,
    keep: Column | Sequence[Column] = (),
    label: Column | None = None,
    scheduler: Any = None,
    verbose: bool = False,
    **reading: Any,
) -> None:
    """Classify each row of one file or several, in order, a few megabytes at a time.

    Parameters
    ----------
    model : a `Model`, any fitted classifier or pipeline, or the path of one
    data : a path, a list of paths, "-" for standard input, a data frame or an array
    out : path, binary file or None
        CSV, Parquet or npy by its ending; None is standard output. A folder, or a path that ends
        in a slash, gets a CSV file for each input; a path with * has each input's name there.
    proba : bool
        Whether to add each class's probability.
    keep : columns
        Copied to the output, before the prediction.
    label : column
        One to pass over where columns are matched by position.
    scheduler : address or dask.distributed.Client
        Share the files among that cluster's workers, which must see the same paths.
    verbose : bool
        Whether to show a progress bar.
    **reading
        As for `fastclf.io.read`.
    """
    from fastclf.batch._parts import has_parts, predict_in_parts

    is_list = isinstance(data, list | tuple) and all(isinstance(d, str | os.PathLike) for d in data)
    inputs, order = [*data] if is_list else [data], Order(proba, keep, label, Reading(**reading))
    if not inputs:
        raise ValueError("There is no file to classify.")
    if ending_of(out) == ".npy" and keep not in ((), []):
        raise DataError("A .npy file has no room for --keep. Write CSV or Parquet.")
    protected = [*inputs, model, order.reading.y]
    refuse_overwriting([out], protected)
    out, workers = sys.stdout.buffer if out is None or out == "-" else out, Workers(None, verbose)
    if scheduler is not None or has_parts(out):
        predict_in_parts(as_model(model), inputs, out, order, protected, scheduler, workers)
    else:
        write_predictions(as_model(model), inputs, out, order, workers)
