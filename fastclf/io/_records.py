"""Rows as a schema sees them: numbers, categories, texts and labels."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from fastclf._core.workers import Workers, ahead
from fastclf.io._cells import as_categories, as_labels, look_like_days
from fastclf.io._schema import Schema
from fastclf.io._source import Batch, Piece, Source, Wanted

_MOST_READERS = 6  # each holds a piece in memory


class Records(NamedTuple):
    numbers: Any  # an array or CSR matrix
    has_gaps: bool  # NaN may be among the numbers
    categories: list[pa.DictionaryArray]
    texts: list[pa.Array]
    labels: pa.Array | None  # null where a row has none
    kept: list[pa.Array]
    dates: frozenset[int] = frozenset()  # as in `Batch`

    @property
    def length(self) -> int:
        return int(self.numbers.shape[0])

    def take(self, rows: np.ndarray) -> Records:
        categories, texts, kept = (
            [c.take(rows) for c in group] for group in (self.categories, self.texts, self.kept)
        )
        labels = None if self.labels is None else self.labels.take(rows)
        return Records(
            self.numbers[rows], self.has_gaps, categories, texts, labels, kept, self.dates
        )

    @classmethod
    def joined(cls, parts: list[Records]) -> Records:
        """It empties `parts`, so that dense rows are never held twice."""
        if len(parts) == 1:
            return parts.pop()

        def columns(field: str) -> list[pa.Array]:
            return [
                _concatenated(arrays)
                for arrays in zip(*(getattr(p, field) for p in parts), strict=True)
            ]

        labels = None if parts[0].labels is None else pa.concat_arrays([p.labels for p in parts])
        others = (
            any(p.has_gaps for p in parts),
            columns("categories"),
            columns("texts"),
            labels,
            columns("kept"),
            frozenset[int]().union(*(p.dates for p in parts)),
        )
        blocks, parts[:] = [part.numbers for part in parts], []
        if sp.issparse(blocks[0]):
            return cls(sp.vstack(blocks, "csr"), *others)
        end = sum(map(len, blocks))
        numbers = np.empty((end, blocks[0].shape[1]), np.result_type(*{b.dtype for b in blocks}))
        while blocks:
            numbers[end - len(blocks[-1]) : end] = blocks[-1]
            end -= len(blocks.pop())
        return cls(numbers, *others)


def _concatenated(arrays: Sequence[pa.Array]) -> pa.Array:
    if not pa.types.is_dictionary(arrays[0].type):
        return pa.concat_arrays(
            [a.cast(pa.large_string()) if a.type == pa.string() else a for a in arrays]
        )
    return pa.concat_arrays(
        [a.dictionary_decode().cast(pa.large_string()) for a in arrays]
    ).dictionary_encode()


class Request(NamedTuple):
    schema: Schema  # within the source
    labels: str = "none"  # or "all" rows must have one, or "some" may
    keep: Sequence[int] = ()
    rows: int = Wanted._field_defaults["rows"]


def _has_gaps(source: Source, batch: Batch, columns: Sequence[int]) -> bool:
    numbers = batch.numbers
    values = numbers.data if sp.issparse(numbers) else numbers
    if values.dtype.kind != "f" or np.isfinite(values).all():
        return False
    if np.isinf(values).any():
        cells = sp.coo_array(numbers)
        row, at = (axis[np.isinf(cells.data).argmax()] for axis in cells.coords)
        raise source.error(f"{source.title(columns[at])} is infinite.", batch.place(int(row)))
    return True


def _check_dates(source: Source, batch: Batch, schema: Schema) -> None:
    """Dates count in seconds, which must not meet dates that are written as numbers."""
    for at in batch.dates.intersection(schema.facts.get("like days", ())):
        title = source.title(schema.numbers[at])
        raise source.error(f"{title} holds dates, but in training it held numbers.")
    for at in sorted({*schema.facts.get("dates", ())} - batch.dates):
        column = batch.numbers[:, [at]]
        values = (column.toarray() if sp.issparse(column) else column).ravel().astype(float)
        if 2 * (are_days := look_like_days(values)).sum() > np.count_nonzero(values == values):
            raise source.error(
                f"{source.title(schema.numbers[at])} held dates in training, but here it has the "
                f"number {values[are_days][0]:.10g}. Write dates as in 2024-03-01.",
                batch.place(int(are_days.argmax())),
            )


def _records(source: Source, batch: Batch, request: Request) -> Records:
    schema, cells, labels = request.schema, batch.cells, None
    _check_dates(source, batch, schema)
    if request.labels != "none" and schema.label is not None:
        labels = as_labels(cells[schema.label])
        if request.labels == "all" and labels.null_count:
            place = batch.place(int(np.argmax(labels.is_null())))
            problem = f"it has no label in {source.title(schema.label)}."
            raise source.error(f"{problem} If that is not the label, pass --label.", place)
    return Records(
        batch.numbers,
        _has_gaps(source, batch, schema.numbers),
        [as_categories(cells[j]) for j in schema.categories],
        [cells[j].cast(pa.string()).fill_null("") for j in schema.texts],
        labels,
        [cells[j] for j in request.keep],
        batch.dates,
    )


def read_records[Result](
    source: Source, request: Request, then: Callable[[Records], Result], workers: Workers, task: str
) -> Generator[Result]:
    """then(records) for each piece that has rows, in order. Threads read ahead of the caller."""
    schema = request.schema
    label = [schema.label] if request.labels != "none" and schema.label is not None else []
    cells = sorted({*schema.categories, *schema.texts, *label, *request.keep})

    def run(piece: Piece) -> tuple[list[Result], float]:
        with source.blaming():
            records = _records(source, batch := piece(), request)
        return [then(records)] if records.length else [], batch.share

    def jobs() -> Iterator[Callable[[], tuple[list[Result], float]]]:
        with source.blaming():
            for piece in source.pieces(Wanted(schema.numbers, cells, request.rows)):
                yield partial(run, piece)

    threads = min(workers.threads, _MOST_READERS)
    with workers.progress(source.size, task, source.unit), closing(ahead(jobs(), threads)) as done:
        for results, share in done:
            yield from results
            workers.advance(share)


def read_whole(source: Source, request: Request, workers: Workers) -> Records:
    if not (parts := [*read_records(source, request, lambda records: records, workers, "reading")]):
        raise source.error("it has no rows.")
    return Records.joined(parts)
