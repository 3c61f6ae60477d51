"""CSV and its relatives, and spreadsheets by way of them."""

import csv
import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fastclf._core.extras import extra
from fastclf.io._cells import NUMBER_GAPS, holds_categories, matches
from fastclf.io._layout import find_layout
from fastclf.io._source import PIECE_BYTES, Batch, Piece, Wanted, listed
from fastclf.io._streams import Block, Stored, blocks, open_text, scratch_file
from fastclf.io._tables import REPEATED_HEADER, Columnar
from fastclf.kernels.delimited import (
    NO_QUOTE,
    NOT_PLAIN,
    NOT_WANTED,
    Marks,
    gather_cells,
    read_plain,
)

_GAP_KEYS = np.array([int.from_bytes(gap.encode()) for gap in NUMBER_GAPS])


class TextSource(Columnar):
    unit, guesses_kinds = "B", True

    def open(self, data: Stored) -> None:
        self._stored, (text, self._head, self._is_whole) = data, open_text(self, data)
        self._unread: Any = text
        self._layout = layout = find_layout(self, self._head, self._is_whole)
        self.names, self.width, self.decimal = layout.names, len(layout.columns), layout.decimal
        self.facts["sep"], (sep, quote, _) = layout.dialect.sep, layout.dialect
        decimal = ord(layout.decimal or ".")
        # Where the separator is the decimal mark too, only Arrow can tell a number's end.
        self._has_shortcut = decimal != ord(sep)
        self._marks = Marks(ord(sep), ord(quote) if quote else NO_QUOTE, decimal, _GAP_KEYS)
        if data.path and not data.packing and not data.is_pipe:
            self.size = data.path.stat().st_size

    def _blocks(self, text: Any, size: int) -> Iterator[Block]:
        for _ in range(self._layout.first_line - 1):
            text.readline()
        return blocks(self, text, size, self._layout.first_line, self._marks[:2])

    def _place(self, block: Block, row: int) -> str:
        rows = self._layout.dialect.rows(block.text.tobytes(), block.first_line)
        return f"line {next(islice(rows, row, None)).first_line}"

    def _complaint(self, block: Block, error: Exception) -> Exception:
        text, fields = block.text.tobytes(), self._layout.fields
        try:
            text.decode()
        except UnicodeDecodeError as bad:
            line = block.first_line + text.count(b"\n", 0, bad.start)
            return self.error(
                "this is not UTF-8. Name the encoding with --encoding.", f"line {line}"
            )
        for row in self._layout.dialect.rows(text, block.first_line):
            if len(row.cells) != fields:
                problem = f"{len(row.cells)} cells, where {fields} are expected"
                sep = self._layout.dialect.sep
                advice = f"If {sep!r} is not the separator, pass --sep; for a title, --skip-rows."
                return self.error(f"{problem}. {advice}", f"line {row.first_line}")
        return error

    def _by_arrow(self, block: Block) -> list[pa.Array]:
        """Every column as text, without the blank rows."""
        (sep, quote, _), names = self._layout.dialect, [*map(str, range(self._layout.fields))]
        blank = "".join(map(chr, range(33))) + sep + quote
        try:
            # First, because Arrow prints a traceback for an uneven row that it cannot decode.
            pa.array([block.text.data], pa.binary()).cast(pa.string())
            table = arrow_csv.read_csv(
                pa.BufferReader(block.text.data),
                arrow_csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(block.text)
                ),
                arrow_csv.ParseOptions(
                    delimiter=sep,
                    quote_char=quote or False,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid as error:
            raise self._complaint(block, error) from error
        columns = [column.combine_chunks() for column in table.columns]
        unsure = np.arange(len(table))
        for column in columns:
            if len(unsure):
                unsure = unsure[matches(column.take(unsure), r"^[\x00- ]*$")]
        if len(unsure):
            filled = pa.array(np.delete(np.arange(len(table)), unsure))
            columns = [pc.take(column, filled) for column in columns]
        return [columns[j] for j in self._layout.columns]

    def _by_shortcut(self, block: Block, wanted: Wanted, slots: np.ndarray) -> Any:
        room = min(block.lines, len(block.text) // self._layout.fields + 1)
        numbers = np.empty((room, len(wanted.numbers)))
        bounds, cells = np.empty((room, len(wanted.cells), 2), np.int32), {}
        count = read_plain(block.text, self._marks, slots, numbers, bounds)
        if count == NOT_PLAIN:
            return None
        spare = np.empty(len(block.text), np.uint8)
        for slot, j in enumerate(wanted.cells):
            gather_cells(
                block.text, bounds[:count], slot, offsets := np.empty(count + 1, np.int32), spare
            )
            text = spare[: offsets[-1]].copy()
            cells[j] = pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(text))
            try:
                cells[j].validate(full=True)
            except pa.ArrowInvalid as error:
                raise self._complaint(block, error) from error
        return numbers[:count], cells

    def _tightened(self, block: Block) -> Block:
        dialect = self._layout.dialect
        if dialect.sep != " " and not (dialect.is_padded and self._marks.quote in block.text):
            return block
        text = bytearray(dialect.tightened(block.text.tobytes()))
        return block._replace(text=np.frombuffer(text, np.uint8))

    def _note_repeated_header(self, batch: Batch) -> None:
        names = self.names
        if not names or len(batch.cells) < 2 or all(names[j].isdecimal() for j in batch.cells):
            return
        rows = np.arange(len(batch.numbers))
        for at, (j, cells) in enumerate(batch.cells.items()):
            rows = rows[np.asarray(pc.equal(cells.take(rows) if at else cells, names[j]))]
            if not len(rows):
                return
        warnings.warn(str(self.error(REPEATED_HEADER, batch.place(rows[0]))), stacklevel=1)

    def _parse(self, block: Block, wanted: Wanted, slots: np.ndarray) -> Batch:
        size, block = len(block.text), self._tightened(block)
        place = partial(self._place, block)
        if self._has_shortcut and (found := self._by_shortcut(block, wanted, slots)):
            batch = Batch(found[0], found[1], place, size)
        else:
            batch = self._batch(self._by_arrow(block), wanted, place, size)
        if not wanted.numbers:  # which would have refused the names
            self._note_repeated_header(batch)
        return batch

    def category_columns(self, among: Sequence[int]) -> list[int]:
        # The head may end inside a record, so it is asked for less than it has.
        size = len(self._head) + 1 if self._is_whole else len(self._head) * 3 // 4
        for block in islice(self._blocks(io.BytesIO(self._head), size), 1):
            columns = self._by_arrow(self._tightened(block))
            return [j for j in among if holds_categories(columns[j])]
        return []

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        text, self._unread = self._unread or open_text(self, self._stored)[0], None
        slots = np.full((self._layout.fields, 2), NOT_WANTED)
        fields = np.array(self._layout.columns)
        for side, positions in enumerate(wanted[:2]):
            slots[fields[[*positions]], side] = np.arange(len(positions))
        row_bytes = len(self._head) // (self._head.count(b"\n") + 1) + 1
        rows = self._rows_at_once(wanted)
        for block in self._blocks(text, max(1 << 12, min(PIECE_BYTES, rows * row_bytes))):
            yield partial(self._parse, block, wanted, slots)


class ExcelSource(TextSource):
    """A sheet is written out as CSV, so that titles, headers and types follow the same rules."""

    def _sheet(self, book: Any) -> Any:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if self.reading.sheet in sheets:
            return sheets[self.reading.sheet]
        shown = {title: sheet for title, sheet in sheets.items() if sheet.sheet_state == "visible"}

        def reaching(size: int) -> list[str]:
            """Those with so many rows of so many cells."""
            wide = {
                t: (r for r in s.values if len(r) - r.count(None) >= size) for t, s in shown.items()
            }
            return [title for title, rows in wide.items() if len([*islice(rows, size)]) == size]

        filled = reaching(2) or reaching(1)
        if self.reading.sheet is not None or len(filled) > 1:
            raise self.error(f"its sheets are {listed([*sheets])}. Choose one with --sheet.")
        return sheets[filled[0]] if filled else book.worksheets[0]

    def open(self, data: Stored) -> None:
        ragged, even, width = scratch_file(self.resources), scratch_file(self.resources), 0
        with (
            data.on_disk(self.resources).open("rb") as file,
            ragged.open("w", encoding="utf-8", newline="") as text,
            warnings.catch_warnings(action="ignore"),  # about styles that it does not know
        ):
            book = extra("openpyxl", "excel").load_workbook(file, read_only=True, data_only=True)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # those that a file states may be wrong
            writer = csv.writer(text)
            for row in self._sheet(book).values:
                filled = [at for at, cell in enumerate(row, 1) if cell is not None] or [0]
                writer.writerow(row[: filled[-1]])
                width = max(width, filled[-1])
        with (
            ragged.open(encoding="utf-8", newline="") as text,
            even.open("w", encoding="utf-8", newline="") as out,
        ):
            csv.writer(out).writerows(
                row and row + [""] * (width - len(row)) for row in csv.reader(text)
            )
        self.reading = replace(self.reading, encoding="utf-8", sep=",", quote='"')
        super().open(Stored(even))
