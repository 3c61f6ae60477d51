"""Formats with typed columns: Parquet, ARFF, and data frames."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, repeat
from typing import Any

import pyarrow as pa

from fastclf._core.workers import ahead
from fastclf.io._cells import DATE_LIKE, as_matrix, as_numbers, holds_categories, is_text
from fastclf.io._source import PIECE_BYTES, Batch, Piece, Source, Wanted, row_places
from fastclf.io._streams import Stored, open_text

_SAMPLE_ROWS = 1 << 14
REPEATED_HEADER = "this repeats the header, as files that were joined do. Remove the line."


class Columnar(Source):
    """A source whose rows come as Arrow columns."""

    decimal: str | None = None

    def _refusal(self, j: int, value: Any, others: str) -> str:
        text = str(value).strip()
        if self.names and text == self.names[j]:
            return REPEATED_HEADER
        advice = "Mend it, leave it empty as a gap, or train with --categorical for this column."
        if re.match(r"\d{4}-\d\d-\d\d", text) and others == "numbers":
            advice = "If those are dates too, write them all as this one is."
        elif re.match(DATE_LIKE, text) and others == "numbers":
            advice = "Write dates as in 2024-03-01, or train with --ignore for this column."
        elif re.fullmatch(r"[-+]?\d*([.,\s]\d+)+", text) and others == "numbers":
            advice = "Name the decimal mark with --decimal. Or: m" + advice[1:]
        return f"{self.title(j)} holds {others}, but here it has {value!r}. {advice}"

    def _batch(
        self, columns: Any, wanted: Wanted, place: Callable[[int], str], share: float
    ) -> Batch:
        """columns[j] is an array, for each wanted j."""

        def refuse(j: int, row: int, others: str) -> Exception:
            return self.error(self._refusal(j, columns[j][row].as_py(), others), place(row))

        count = len(columns[next(iter([*wanted.numbers[:1], *wanted.cells]))])
        read = [as_numbers(columns[j], self.decimal, partial(refuse, j)) for j in wanted.numbers]
        dates = frozenset(at for at, (_, are_dates) in enumerate(read) if are_dates)
        numbers = as_matrix([own for own, _ in read], count)
        return Batch(numbers, {j: columns[j] for j in wanted.cells}, place, share, dates)

    def _rows_at_once(self, wanted: Wanted) -> int:
        row_bytes = 8 * len(wanted.numbers) + 64 * len(wanted.cells)
        return max(
            1, min(wanted.rows, max(PIECE_BYTES // row_bytes, min(2048, (1 << 25) // row_bytes)))
        )


class _Typed(Columnar):
    _types: list[pa.DataType]

    def _record_batches(self, positions: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError

    def category_columns(self, among: Sequence[int]) -> list[int]:
        for j in among:
            if pa.types.is_nested(self._types[j]):
                raise self.error(
                    f"{self.title(j)} is of the type {self._types[j]}. Drop it with --ignore."
                )
        columns = {j: pa.array([], self._types[j]) for j in among}
        if texts := [j for j in among if is_text(self._types[j])]:
            for first in islice(self._record_batches(texts, _SAMPLE_ROWS), 1):
                columns.update(zip(texts, first.columns, strict=True))
        return [j for j in among if holds_categories(columns[j])]

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        positions, done = sorted({*wanted.numbers, *wanted.cells}), 0
        for rows in self._record_batches(positions, self._rows_at_once(wanted)):
            columns = dict(zip(positions, rows.columns, strict=True))
            yield partial(self._batch, columns, wanted, row_places(done), len(rows))
            done += len(rows)


class ParquetSource(_Typed):
    names: list[str]

    def open(self, data: Stored) -> None:
        from pyarrow import parquet

        file = self.resources.enter_context(pa.OSFile(str(data.on_disk(self.resources))))
        # With a buffer, pages are read as they are needed, however large a row group is.
        self._file = parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        fields = [f for f in self._file.schema_arrow if not f.name.startswith("__index_level_")]
        # pandas stores a named index last, where it would pass for the label.
        index = (self._file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        fields.sort(key=lambda field: field.name not in index)
        self.index_columns = range(sum(field.name in index for field in fields))
        self.names, self._types = [f.name for f in fields], [f.type for f in fields]
        self.width, self.size = len(fields), self._file.metadata.num_rows

    def _record_batches(self, positions: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        names = [self.names[j] for j in positions]
        batches = self._file.iter_batches(rows, columns=names)
        for batch in ahead(repeat(partial(next, batches, None)), 1):
            if batch is None:
                return
            yield batch.select(names)


def _from_pandas(column: Any) -> Any:
    """As text if Arrow has no plain type for it: mixed objects, or the intervals of `cut`."""
    with suppress(pa.ArrowException, OverflowError):
        cells = pa.array(column, from_pandas=True)
        if not isinstance(getattr(cells.type, "value_type", cells.type), pa.BaseExtensionType):
            return cells
    return pa.array(column.astype("string"))


class FrameSource(_Typed):
    """A pandas, polars or Arrow table."""

    def open(self, data: Any) -> None:
        if hasattr(data, "iloc"):
            columns = [_from_pandas(column) for _, column in data.items()]
            self._table = pa.table(columns, [*map(str, data.columns)])
        else:
            self._table = pa.table(data)
        self.names, self._types = self._table.column_names, self._table.schema.types
        self.size, self.width = self._table.shape

    def _record_batches(self, positions: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        return iter(self._table.select(positions).to_batches(rows))


class ArffSource(Columnar):
    # liac-arff cuts the fractions off "integer" columns, and does not know dates.
    _TYPE = re.compile(
        r"(?i)^(\s*@attribute)\s+(\"[^\"]*\"|'[^']*'|[^\s{]+)\s*(?:(integer)\b.*|(date)\b.*|(.*))"
    )

    def _lines(self) -> Iterator[str]:
        text, is_data = open_text(self, self._stored)[0], False
        for self._line, line in enumerate(io.TextIOWrapper(text, "utf-8"), 1):
            if not is_data and (found := self._TYPE.match(line)):
                kind = "numeric" if found[3] else "string" if found[4] else found[5].strip()
                line = f"@attribute {found[2]} {kind}"
            is_data = is_data or line.strip().lower().startswith("@data")
            yield line if is_data else " ".join(line.strip().split(None, 1))

    def _parsed(self, parse: Callable[[], Any]) -> Any:
        import arff

        try:
            return parse()
        except arff.ArffException as error:
            problem = error.message.replace("%d", str(self._line))  # str() trips on a cell's %
            raise self.error(problem, f"line {self._line}") from error
        except UnicodeError:
            raise
        except ValueError as error:
            raise self.error(f"this is not ARFF ({error}).", f"line {self._line}") from error

    def _start(self) -> Any:
        import arff

        self._line = 0
        return self._parsed(lambda: arff.load(self._lines(), return_type=arff.DENSE_GEN))

    def open(self, data: Stored) -> None:
        self._stored = data
        self._unread = self._start()
        self.names = [name for name, _ in self._unread["attributes"]]
        self._is_number = [kind in ("NUMERIC", "REAL") for _, kind in self._unread["attributes"]]
        self.width = len(self.names)

    def category_columns(self, among: Sequence[int]) -> list[int]:
        return [j for j in among if not self._is_number[j]]

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        content, self._unread = self._unread or self._start(), None
        rows = ((*row, self._line) for row in content["data"])
        size = min(wanted.rows, 1 + (1 << 18) // self.width)
        while part := self._parsed(lambda: [*islice(rows, size)]):
            *cells, lines = zip(*part, strict=True)
            columns = [
                pa.array(values, pa.float64() if is_number else pa.string())
                for values, is_number in zip(cells, self._is_number, strict=True)
            ]
            place = partial(lambda lines, row: f"line {lines[row]}", lines)
            yield partial(self._batch, columns, wanted, place, len(part))
