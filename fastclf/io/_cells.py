"""Cells of text as numbers, categories and labels."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NUMBER_GAPS = ("", "?", "na", "n/a", "nan", "null", "none", "#n/a", "\\n")
_TEXT_GAPS = pa.array(["", "?"])  # not "NA" or "None", which may be categories
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_MINUS, _UNIT, _SPACED_GROUPS = "\N{MINUS SIGN}", "[$€£¥%]", r"'\x{2019} \x{a0}\x{202f}"
_ZONE = r"(Z|[-+]\d\d:?\d\d)$"
_TIME = rf"^\d{{4}}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{{1,6}})?)?({_ZONE})?)?$"  # ISO 8601
# Other spellings, most of which do not say whether the day or the month comes first.
DATE_LIKE = r"^(\d{1,2}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{4}|\d{4}[-/.]\d\d?[-/.]\d\d?)( .*)?$"
# Whatever a person would call a number, even if it cannot be read as one.
NUMBER_LIKE = (
    rf"^[-+{_MINUS}(]?{_UNIT}? ?-?[.,]?\d[\d.,{_SPACED_GROUPS}]*([eE][-+]?\d+)?{_UNIT}?[-)]?$"
    rf"|^[-+]?(?i:inf)$|{_TIME}"
)


def is_text(kind: pa.DataType) -> bool:
    return any(
        test(kind)
        for test in (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)
    )


def holds_numbers(kind: pa.DataType) -> bool:
    tests = "integer", "floating", "decimal", "temporal", "null"
    return any(getattr(pa.types, f"is_{test}")(kind) for test in tests)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def _without(cells: pa.Array, gaps: pa.Array) -> pa.Array:
    return pc.if_else(gaps, pa.scalar(None, cells.type), cells)


def as_labels(cells: pa.Array) -> pa.Array:
    """Text without its margins, and with null for a gap. Other types stay."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_floating(cells.type):
        return _without(cells, pc.is_nan(cells))
    if pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type):
        return cells
    cells = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return _without(cells, pc.is_in(cells, _TEXT_GAPS))


def spelling(cells: pa.Array) -> pa.Array:
    """The form in which cells of any type and format are compared."""
    return pc.utf8_normalize(cells.cast(pa.string()), "NFC")


def tidied(cells: pa.Array) -> pa.Array:
    """With one form of each character, and single spaces between words."""
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(cells.cast(pa.string()), "NFKC"))
    return pc.binary_join(pc.utf8_split_whitespace(text), " ")


def loosely(cells: pa.Array) -> pa.Array:
    """Values that are alike in this form were probably meant to be one.

    pandas writes 2 as 2.0 once its column has a gap.
    """
    text = pc.replace_substring_regex(pc.utf8_lower(cells), r"^(-?\d+)\.0+$", r"\1")
    return pc.utf8_rtrim(text, ".")


def as_categories(cells: pa.Array) -> pa.DictionaryArray:
    """Only the distinct values are cleaned. They may then repeat, or be null."""
    coded = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    values = tidied(as_labels(coded.dictionary))
    lower = pc.utf8_lower(values)
    values = pc.if_else(pc.is_in(lower, pa.array(["true", "false"])), lower, values)
    return pa.DictionaryArray.from_arrays(coded.indices.cast(pa.int32()), values, safe=False)


def _filled(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return _without(cells, pc.is_in(pc.utf8_lower(cells), pa.array(NUMBER_GAPS)))


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        return cells.cast(kind)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None


def _first_unfit(cells: pa.Array, kind: pa.DataType) -> int:
    """Arrow does not say which cell it cannot cast."""
    return bisect_left(range(len(cells)), True, key=lambda at: _cast(cells[: at + 1], kind) is None)


def as_numbers(
    cells: pa.Array, decimal: str | None, refuse: Callable[[int, str], Exception]
) -> tuple[pa.Array, bool]:
    """The numbers, and whether they were dates. Times count in seconds.

    Thousands may be grouped if the `decimal` mark is known.
    refuse(row, what the others are) is the error for a cell that is neither.
    """
    kind = cells.type
    if pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64()):
        return cells, False
    if pa.types.is_temporal(kind) and not pa.types.is_time(kind):
        times = cells.to_numpy(zero_copy_only=False)
        epoch = np.zeros(1, times.dtype)
        are_dates = times.dtype.kind == "M" and cells.null_count < len(cells)
        return pa.array((times - epoch) / np.timedelta64(1, "s")), are_dates
    if decimal != "," and (numbers := _cast(cells, pa.float64())) is not None:
        return numbers, False
    text = pc.replace_substring(_filled(cells), _MINUS, "-")
    half = (len(text) - text.null_count) / 2
    if matches(text, _TIME).sum() > half:
        has_zones = matches(text, rf":\d\d[\d.]*{_ZONE}").sum() > half
        kind = pa.timestamp("us", "UTC" if has_zones else None)
        if (times := _cast(text, kind)) is None:
            raise refuse(_first_unfit(text, kind), f"times with{'out' * (not has_zones)} a zone")
        return as_numbers(times, decimal, refuse)
    marks = _SPACED_GROUPS + {".": ",", ",": ".", None: ""}[decimal]
    grouped = rf"^[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+([{decimal or '.'}]\d*)?$"
    if (is_grouped := matches(text, grouped)).any():
        text = pc.if_else(is_grouped, pc.replace_substring_regex(text, f"[{marks}]", ""), text)
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "point"), ",", ".")
    if (numbers := _cast(text, pa.float64())) is None:
        raise refuse(_first_unfit(text, pa.float64()), "numbers")
    return numbers, False


def look_like_days(values: np.ndarray) -> np.ndarray:
    """As a spreadsheet numbers those of 1927 to 2173, or as in 20240301."""
    return ((values > 1e4) & (values < 1e5)) | ((values > 19e6) & (values < 21e6))


def as_matrix(columns: list[pa.Array], count: int) -> np.ndarray:
    if not columns or not count:
        return np.empty((count, len(columns)))
    table = pa.RecordBatch.from_arrays(columns, [""] * len(columns))
    return np.asarray(table.to_tensor(null_to_nan=any(c.null_count for c in columns)).to_numpy())


def are_numbers(values: pa.Array, counts: Any) -> bool:
    """Whether distinct texts that occur so often are numbers, with a few dirty cells at most.

    The others are categories. So are codes: whole numbers with leading zeros, or a few whole
    numbers among as common other values.
    """
    values, counts = _filled(values), np.asarray(counts)
    is_number = matches(values, NUMBER_LIKE)
    is_other = ~is_number & np.asarray(values.is_valid())
    numbers, others = counts[is_number].sum(), counts[is_other].sum()
    if others > numbers:
        return False
    if not matches(values, r"^[-+]?\d+$")[is_number].all():
        return True
    if not others:
        return not matches(values, r"^0\d").any()
    is_common = others > max(1, 0.1 * numbers) and is_number.sum() <= 10 * is_other.sum()
    return not (is_common and numbers + others >= 1.5 * (is_number | is_other).sum())


def holds_categories(cells: pa.Array) -> bool:
    if not is_text(cells.type):
        return not holds_numbers(cells.type)
    if matches(cells, r"^(-?(0|[1-9]\d*)(\.\d+)?)?$").all():  # spares a wide table the rest
        return False
    tally = cells.cast(pa.string()).value_counts()
    return not are_numbers(tally.field("values"), tally.field("counts"))
