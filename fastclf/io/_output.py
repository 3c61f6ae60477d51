"""Writing predictions as CSV, Parquet or npy. A file appears whole or not at all."""

import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib import format as npy

from fastclf._core.atomic import replacing
from fastclf._core.workers import Workers, ahead
from fastclf.io._cells import is_text, matches
from fastclf.io._formats import OTHER_FORMATS, format_named, is_path, unpacked
from fastclf.io._images import IMAGE_ENDINGS
from fastclf.io._source import DataError

PREDICTION, SHARE_PREFIX = "prediction", "proba_"
_PACKINGS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
_FORMULA = r"^\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|^[\t\r]"
_SIGNED_NUMBER = r"^ *[-+](\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)? *$"


def _escaped(cells: pa.Array) -> pa.Array:
    """As CSV cells. A quote mark before a formula keeps it text in a spreadsheet."""
    if pa.types.is_dictionary(cells.type):
        return _escaped(cells.dictionary).take(cells.indices).fill_null("")
    text = cells.cast(pa.string()).fill_null("")
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return text
    # Spreadsheets may split on semicolons and tabs, whatever the file's ending.
    special = '[",;\t\r\n]'
    if not matches(text, f"{_FORMULA}|{special}").any():
        return text
    is_formula = matches(text, _FORMULA) & ~matches(text, _SIGNED_NUMBER)
    text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(matches(text, special), quoted, text)


def _lines(columns: list[pa.Array], sep: str) -> pa.Buffer:
    if len(columns) == 1 and pa.types.is_dictionary(columns[0].type):
        ended = pc.binary_join_element_wise(_escaped(columns[0].dictionary), "\n", "")
        lines = ended.take(columns[0].indices)
    else:
        parts = [part for column in columns for part in (_escaped(column), sep)]
        lines = pc.binary_join_element_wise(*parts[:-1], "\n", "")
    return lines.buffers()[2][: int(np.frombuffer(lines.buffers()[1], np.int32)[len(lines)])]


def _write_text(file: IO[bytes], tables: Iterable[pa.RecordBatch], sep: str, threads: int) -> None:
    def jobs() -> Iterator[Any]:
        for count, table in enumerate(tables):
            if not count:
                if nested := [f.name for f in table.schema if pa.types.is_nested(f.type)]:
                    raise DataError(f"Only Parquet can keep the nested column {nested[0]!r}.")
                yield partial(_lines, [pa.array([name]) for name in table.column_names], sep)
            if len(table):
                yield partial(_lines, table.columns, sep)

    with closing(ahead(jobs(), threads)) as done:
        for lines in done:
            file.write(lines)


def _decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _typed_as(table: pa.RecordBatch, first: pa.Schema) -> pa.RecordBatch:
    """Text is never cast, which would turn 007 into 7."""
    for own, kind in zip(table.schema, first.types, strict=True):
        if is_text(own.type) and not is_text(kind):
            raise DataError(
                f"The column {own.name!r} is {kind} in the first input, and text in a later one. "
                "Write CSV, or a file for each input."
            )
    return table.cast(first)


def _write_parquet(file: IO[bytes], tables: Iterable[pa.RecordBatch]) -> None:
    from pyarrow import parquet

    with ExitStack() as resources:

        def jobs() -> Iterator[Any]:
            writer = None
            for table in tables:
                table = pa.record_batch([*map(_decoded, table.columns)], table.column_names)
                if writer is None:
                    writer = parquet.ParquetWriter(file, table.schema, use_dictionary=[PREDICTION])
                    resources.enter_context(writer)
                yield partial(writer.write_batch, _typed_as(table, writer.schema))

        for _ in ahead(jobs(), 1):
            pass


def _write_npy(file: IO[bytes], tables: Iterable[pa.RecordBatch]) -> None:
    """NumPy pads the header so that it can be written again with the final length."""
    count, header = 0, dict[str, Any]()
    for table in tables:
        if table.num_columns > 1:
            values = np.column_stack(table.columns[1:])
        else:
            classes = np.array(table[0].dictionary.to_pylist())
            values = classes[np.asarray(table[0].indices)]
        if not header:
            header = npy.header_data_from_array_1_0(values) | {"fortran_order": False}
            npy.write_array_header_1_0(file, header)
        file.write(values.tobytes())
        count += len(values)
    file.seek(0)
    npy.write_array_header_1_0(file, header | {"shape": (count, *values.shape[1:])})


def format_of(out: Any) -> tuple[str, str | None]:
    """The format that the readers take the name to mean, and Arrow's name for its packing."""
    name, packing = unpacked(Path(out).name if is_path(out) else "")
    form = format_named(name) or "csv"
    allowed = ("csv", "tsv") if packing else ("csv", "tsv", "parquet", "npy")
    if form not in allowed or name.endswith(OTHER_FORMATS) or packing not in (None, *_PACKINGS):
        raise DataError(
            f"Cannot write {out}: predictions go to .parquet, .npy, or to .csv or .tsv, "
            "which may also end in .gz, .bz2 or .zst."
        )
    return form, packing and _PACKINGS[packing]


def refuse_overwriting(outputs: Iterable[Any], inputs: Iterable[Any]) -> None:
    """Also by way of a link, as an image in a folder, or as the file behind standard input."""

    def identity(path: Path) -> tuple[int, int]:
        return (status := path.stat()).st_dev, status.st_ino

    paths = [Path("/dev/stdin" if given == "-" else given) for given in inputs if is_path(given)]
    taken = {identity(path): path for path in paths if path.exists()}
    for out in (Path(out) for out in outputs if is_path(out) and Path(out).is_file()):
        folders = out.resolve().parents if out.name.lower().endswith(IMAGE_ENDINGS) else ()
        for place in (out, *folders):
            if identity(place) in taken:
                raise DataError(
                    f"Cannot write {out}: it would overwrite the input {taken[identity(place)]}."
                )


class _Decoding(NamedTuple):
    """For a file that takes text, as a notebook's standard output does."""

    file: io.TextIOBase

    def write(self, lines: pa.Buffer) -> None:
        self.file.write(lines.to_pybytes().decode())


@contextmanager
def _opened(out: Any, packing: str | None) -> Iterator[Any]:
    if not is_path(out):
        yield _Decoding(out) if isinstance(out, io.TextIOBase) else out
        return
    with replacing(out) as partial_file, partial_file.open("wb") as file:
        if packing is None:
            yield file
        else:
            with pa.CompressedOutputStream(file, packing) as packed:
                yield packed


def write_tables(out: Any, tables: Iterable[pa.RecordBatch], workers: Workers) -> None:
    """`out` is a path, or an open file for CSV. There is one table at least."""
    form, packing = format_of(out)
    with _opened(out, packing) as file:
        if form == "npy":
            _write_npy(file, tables)
        elif form == "parquet":
            _write_parquet(file, tables)
        else:
            _write_text(file, tables, "\t" if form == "tsv" else ",", min(workers.threads, 4))
