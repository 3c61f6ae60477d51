"""The public readers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from fastclf._core.workers import Workers
from fastclf.io._formats import open_source
from fastclf.io._records import Records, Request, read_records, read_whole
from fastclf.io._schema import LAST, Column, Schema
from fastclf.io._source import Reading, Source

ROLES = "ignore", "text", "categorical", "numeric"


class Data(NamedTuple):
    """X is an array or CSR matrix if all features are numbers, and else an Arrow table."""

    X: Any
    y: np.ndarray | None
    feature_names: list[str] | None


def as_columns(schema: Schema, records: Records) -> dict[int, Any]:
    """The features, by their positions in the file."""
    numbers = records.numbers.toarray() if sp.issparse(records.numbers) else records.numbers
    columns = [
        *np.ascontiguousarray(numbers.T),
        *(c.dictionary_decode() for c in records.categories),
        *records.texts,
    ]
    return dict(zip([*schema.numbers, *schema.categories, *schema.texts], columns, strict=True))


def as_table(schema: Schema, columns: dict[int, Any]) -> pa.Table:
    return pa.table(
        {schema.names[j] if schema.names else str(j): columns[j] for j in sorted(columns)}
    )


def default_label(source: Source, label: Column | None) -> Column | None:
    """The last column is a format's own label, or a table's by default. Images have no other."""
    if label == LAST and "shape" in source.facts and not source.has_own_label:
        raise source.error(
            "it has images without labels. Name the labels with --y, "
            "or sort image files into a subfolder for each class."
        )
    return label


def _opened(data: Any, label: Column | None, options: dict[str, Any]) -> tuple[Source, Request]:
    choices = {role: options.pop(role, None) for role in ROLES}
    source = open_source(data, Reading(**options))
    try:
        return source, Request(Schema.of(source, default_label(source, label), choices), "some")
    except BaseException:
        source.resources.close()
        raise


def _as_data(schema: Schema, records: Records) -> Data:
    is_numeric = len(schema.numbers) == schema.features
    X = records.numbers if is_numeric else as_table(schema, as_columns(schema, records))
    y = None if records.labels is None else records.labels.to_numpy(zero_copy_only=False)
    return Data(X, y, schema.feature_names or None)


def read(data: Any, label: Column | None = LAST, **options: Any) -> Data:
    """Read a file of any supported format.

    Parameters
    ----------
    data : path, or "-" for standard input
    label : name, position or None
        By default the last column, or the format's own. Labels in text stay as they are spelled.
    **options
        `ignore`, `text`, `categorical` and `numeric` each name columns. The others are `format`,
        `encoding`, `sep`, `quote`, `decimal`, `skip_rows`, `header`, `sheet`, `x` and `y`.
    """
    source, request = _opened(data, label, options)
    with source:
        return _as_data(request.schema, read_whole(source, request, Workers()))


def read_batches(data: Any, label: Column | None = LAST, **options: Any) -> Iterator[Data]:
    """As `read`, a few megabytes at a time. Each column has one kind in all batches."""
    source, request = _opened(data, label, options)
    with source:
        yield from read_records(
            source, request, lambda part: _as_data(request.schema, part), Workers(), "reading"
        )
