"""The dialect of delimited text, and where its header and its data are."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from fastclf.io._cells import matches
from fastclf.io._header import is_header, votes_on
from fastclf.io._source import Source, plain_name
from fastclf.io._streams import MOST_RECORD_BYTES

_SEPARATORS, _NO_SEPARATOR = ",;\t|", "\x1f"
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_SNIFFED_CHARACTERS, _SAMPLE_CELLS, _MOST_TITLE_ROWS = 1 << 12, 1 << 14, 30
_BLANK = "".join(map(chr, range(33)))
_LIBSVM_LINE = re.compile(r"^[-+\d.]+([ \t]+\d+:[-+\d.eE]+)+\s*$", re.MULTILINE)


class Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]


class Dialect(NamedTuple):
    sep: str
    quote: str  # empty for none
    is_padded: bool  # spaces follow the separators

    def tightened(self, text: bytes) -> bytes:
        """Without the spaces that Arrow would take for cells, or that would hide a quote."""
        if self.sep == " ":
            text = re.sub(rb"(?m)^[ \t]+|[ \t]+(?=\r?$)", b"", text)
            return re.sub(rb"[ \t]{2,}|\t", b" ", text)
        if self.is_padded and self.quote:
            sep, quote = re.escape(self.sep).encode(), re.escape(self.quote).encode()
            return re.sub(rb"(?m)(?:^|(?<=%b)) +(?=%b)" % (sep, quote), b"", text)
        return text

    def rows(self, text: bytes, first_line: int = 1) -> Iterator[Row]:
        """Those that are not blank, slowly."""
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MOST_RECORD_BYTES))
        lines, done = io.StringIO(self.tightened(text).decode(errors="replace"), newline=""), 0
        quoting = {"quotechar": self.quote} if self.quote else {"quoting": csv.QUOTE_NONE}
        for cells in (reader := csv.reader(lines, delimiter=self.sep, **quoting)):
            if any(cell.strip(_BLANK) for cell in cells):
                last = first_line + reader.line_num - 1
                yield Row(first_line + done, last, [cell.strip() for cell in cells])
            done = reader.line_num


class Layout(NamedTuple):
    dialect: Dialect
    decimal: str | None  # None if the first rows do not show it
    first_line: int  # of the data
    fields: int  # in each row
    columns: list[int]  # the fields that count: not the margins, or an unnamed index
    names: list[str] | None


def _mark(source: Source, option: str) -> str | None:
    mark = getattr(source.reading, option)
    if mark is None or (option, mark) == ("quote", "none"):
        return mark and ""
    mark = _SPELLED.get(mark, mark)
    allowed = {"decimal": r"[.,]", "quote": r"[\"'`~]", "sep": r"[\x01-\t -!#-*,/:-@\[-`{-~]"}
    if not re.fullmatch(allowed[option], mark):
        raise source.error(f"--{option} cannot be {mark!r}.")
    return str(mark)


def _dialect(source: Source, text: str) -> Dialect:
    sep, quote, hints = _mark(source, "sep"), _mark(source, "quote"), source.hints
    lines = [line for line in text.split("\n", 2000)[:2000] if line.strip()]
    if sep is None and hints and hints.features == 1 and lines:  # one column may hold anything
        if not hints.names:
            sep = next((mark for mark in _SEPARATORS if mark == hints.facts.get("sep")), None)
        elif plain_name(lines[0].strip().strip('"')) == plain_name(hints.names[0]):
            sep = _NO_SEPARATOR
    sample = ""
    for count, line in enumerate(lines):
        if count > 2 and len(sample) > _SNIFFED_CHARACTERS:
            break
        sample += line + "\n"
    candidates = [sep] if sep else [mark for mark in _SEPARATORS if mark in sample]
    candidates = candidates or [" " if " " in sample.strip() else ","]
    sniffed: str | None = None
    sep = candidates[0]
    if len(candidates) > 1 or '"' in sample or "'" in sample:
        from clevercsv import Detector

        found = Detector().detect(sample[: 64 * _SNIFFED_CHARACTERS], delimiters=candidates)
        if len(candidates) > 1 and not (found and found.delimiter):
            raise source.error("its separator is not clear. Name it with --sep.")
        sep, sniffed = (found.delimiter or sep, found.quotechar) if found else (sep, "")
    if quote is None:  # quotes in tab-separated text are seldom more than text
        quote = sniffed if sniffed in ("'", '"') else "" if sep == "\t" else '"'
    return Dialect(sep, quote, 2 * sample.count(f"{sep} ") > sample.count(sep))


def _start(source: Source, rows: list[Row]) -> tuple[int, bool]:
    """The first row after any titles, and whether it is a header."""
    reading, hints = source.reading, source.hints
    fields = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    even = [row.cells for row in rows if len(row.cells) == fields]
    used = sum(map(any, zip(*even, strict=True)))

    def is_full(cells: list[str]) -> bool:
        filled = sum(map(bool, cells))
        return 2 * filled > used and (len(cells) == fields or filled >= max(used, 2))

    top = rows[:_MOST_TITLE_ROWS] if reading.skip_rows is None else rows[:1]
    start = next((at for at, row in enumerate(top) if is_full(row.cells)), 0)
    if hints and hints.names and reading.header is not False:
        names = {*map(plain_name, hints.names)}
        for at, row in enumerate(top):
            is_likely = at <= start or sum(not name.isdecimal() for name in names) > 1
            if is_likely and names <= {*map(plain_name, row.cells)}:
                return at, True
    has_header, first = reading.header, rows[start]
    if has_header is None:
        below = [row.cells for row in rows[start + 1 :] if len(row.cells) == len(first.cells)]
        has_header = is_header(first.cells, below, hints)
    if has_header is None:
        problem = "this may be a header or data. Say which with --header or --no-header."
        raise source.error(problem, f"line {first.first_line}")
    if has_header or not start:
        return start, has_header
    if len(rows[0].cells) == fields and not votes_on(rows[0].cells, even[1:]).odd_in_numbers:
        return 0, False  # data with many gaps
    raise source.error(
        f"this does not fit the {fields} columns below it, which have no header. If it is a "
        "title, pass --skip-rows.",
        f"line {rows[0].first_line}",
    )


def _decimal(source: Source, sep: str, rows: list[Row]) -> str | None:
    """The mark that most numbers use. 1,234 shows none: its comma may group thousands."""
    cells = pa.array([cell for row in rows for cell in row.cells], pa.string())
    shown, unclear = {}, {}
    for mark, group in ".,", ",.":
        may_group = matches(cells, rf"^[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
        has_mark = matches(
            cells, rf"^[-+]?(\d*|[1-9]\d{{0,2}}([{group} ]\d{{3}})+)[{mark}]\d+([eE][-+]?\d+)?$"
        )
        groups = matches(cells, rf"^[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}}){{2,}}$")
        shown[mark], unclear[mark] = (has_mark & ~may_group | groups).sum(), may_group
    if any(shown.values()):
        return max(shown, key=shown.__getitem__)
    doubts = unclear[","] | (unclear["."] & (sep == ";"))
    if doubts.any():
        at = int(doubts.argmax())
        line = [row.first_line for row in rows for _ in row.cells][at]
        raise source.error(
            f"{cells[at].as_py()!r} may have decimals or thousands. "
            "Name the decimal mark with --decimal.",
            f"line {line}",
        )
    return None


def _columns(
    header: list[str] | None, data: list[list[str]], least: int, is_whole: bool
) -> list[int]:
    """Margins are empty and unnamed. An index, as pandas and R write it, is unnamed and unique."""
    columns = [*range(len(header or data[0]))]

    def is_margin(j: int) -> bool:
        return not (header[j] if header else not is_whole) and not any(row[j] for row in data)

    for end in (-1, 0):
        while len(columns) > least and is_margin(columns[end]):
            columns.pop(end)
    first = columns[0]
    is_index = header and not header[first] and len({row[first] for row in data}) == len(data)
    return columns[1:] if is_index and len(columns) > 1 else columns


def find_layout(source: Source, head: bytes, is_whole: bool) -> Layout:
    """From a file's first bytes, which may be all of it."""
    skipped = source.reading.skip_rows or 0
    head = b"".join(head.split(b"\n", skipped)[skipped:])
    head = head if is_whole else head[: head.rfind(b"\n") + 1]
    text = head.decode(errors="replace")
    if _LIBSVM_LINE.match(text) and not source.reading.format:
        raise source.error("it looks like LIBSVM's format. Pass --format libsvm.")
    if "\0" in text:
        raise source.error("it is not text. Name its format with --format, or its --encoding.")
    dialect, rows, cells = _dialect(source, text), [], 0
    for row in (all_rows := dialect.rows(head, skipped + 1)):
        rows.append(row)
        if (cells := cells + len(row.cells) + 16) > _SAMPLE_CELLS and len(rows) > _MOST_TITLE_ROWS:
            break
    is_whole = is_whole and not [*islice(all_rows, 1)]
    if not rows:
        raise source.error("it is empty." if is_whole else "its first megabyte holds no row.")
    start, has_header = _start(source, rows)
    first, below = rows[start], rows[start + has_header :]
    data = [row.cells for row in below if len(row.cells) == len(first.cells)]
    header = first.cells if has_header else None
    least = source.hints.features if source.hints else 1
    columns = _columns(header, data, least, is_whole)
    return Layout(
        dialect,
        _mark(source, "decimal") or _decimal(source, dialect.sep, below),
        first.last_line + 1 if has_header else first.first_line,
        len(first.cells),
        columns,
        [header[j] or str(at) for at, j in enumerate(columns)] if header else None,
    )
