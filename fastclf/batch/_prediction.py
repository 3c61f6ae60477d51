"""Classifying files into files."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from fastclf._core.workers import Workers
from fastclf.batch._answers import Order, write_predictions
from fastclf.batch._model import as_model
from fastclf.batch._parts import has_parts, predict_in_parts
from fastclf.io._formats import is_path
from fastclf.io._output import format_of, refuse_overwriting
from fastclf.io._schema import Column, as_list
from fastclf.io._source import DataError, Reading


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
    data : a path, a list or iterator of paths, "-" for standard input, a data frame or an array
    out : path, open file or None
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
    data = [*data] if isinstance(data, Iterator) and not hasattr(data, "read") else data
    is_list = isinstance(data, list | tuple) and all(map(is_path, data))
    inputs, order = [*data] if is_list else [data], Order(proba, keep, label, Reading(**reading))
    if not inputs:
        raise ValueError("There is no file to classify.")
    if format_of(out)[0] == "npy" and as_list(keep):
        raise DataError("A .npy file has no room for --keep. Write CSV or Parquet.")
    protected = [*inputs, model, order.reading.y]
    refuse_overwriting([out], protected)
    if out is None or out == "-":
        sys.stdout.flush()  # what was printed comes first
        out = getattr(sys.stdout, "buffer", sys.stdout)
    workers = Workers(None, verbose)
    if scheduler is not None or has_parts(out):
        predict_in_parts(as_model(model), inputs, out, order, protected, scheduler, workers)
    else:
        write_predictions(as_model(model), inputs, out, order, workers)
