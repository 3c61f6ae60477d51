"""Categories, and the codes that stand for them.

Codes are uint8, or int32 for more than 255 categories. Any code past a column's categories means
"missing or never seen".
"""

from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.blocks import block, refuse_infinity
from fastclf._core.workers import Workers
from fastclf._engines.tables.columns import Column, is_missing
from fastclf._engines.tables.table import Table
from fastclf.kernels.categories import translate, whole_numbers

NO_CATEGORIES = np.empty(0, np.int64)
_DIRECT_SLOTS = 1 << 16
_SECONDS_PER_TEXT = 1e-8


class Coded(NamedTuple):
    codes: np.ndarray  # (row, column), in any memory order
    categories: list[np.ndarray]  # sorted; some may not occur


def sizes_of(categories: list[np.ndarray]) -> np.ndarray:
    return np.fromiter(map(len, categories), np.int64, len(categories))


def code_dtype(size: int) -> Any:
    return np.uint8 if size <= 255 else np.int32


def unknown_code(dtype: Any) -> int:
    return 255 if dtype == np.uint8 else 2**31 - 1


def _sort_key(value: Any) -> tuple[int, Any]:
    if isinstance(value, Real | np.bool_):
        return 0, value
    return (1, value) if isinstance(value, str) else (2, repr(value))


def category_array(values: Any) -> np.ndarray:
    """Distinct values in an order and a type that do not depend on how they came."""
    values = set(values)
    kinds = set(map(type, values))
    if kinds == {str}:
        return np.array(sorted(values), object)
    values = [v.item() if isinstance(v, np.generic) else v for v in values if not is_missing(v)]
    kinds = set(map(type, values))
    if kinds == {bool}:
        return np.array(sorted(values))
    if kinds <= {bool, int, float}:
        if all(abs(value) < 2**63 and value == int(value) for value in values):
            return np.array(sorted(values), np.int64)
        if all(isinstance(value, float) or abs(value) < 2**53 for value in values):
            return np.array(sorted(values), np.float64)
    return np.fromiter(sorted(values, key=_sort_key), object, len(values))


def positions_of(categories: np.ndarray) -> dict[Any, int]:
    return dict(zip(categories.tolist(), range(len(categories)), strict=True))


def _looked_up(column: Column, distinct: Any, positions: dict[Any, int], dtype: Any) -> np.ndarray:
    values, codes = distinct
    unknown = unknown_code(dtype)
    if not {np.inf, -np.inf}.isdisjoint(values):
        raise ValueError(f"Input X contains infinity: see column {column.name}.")
    return np.array([*(positions.get(value, unknown) for value in values), unknown], dtype).take(
        codes
    )


def _as_codes(array: np.ndarray, dtype: Any, workers: Workers) -> tuple[np.ndarray, int, bool]:
    """Integers as their own codes, the highest of them, and whether all other values are NaN."""
    if array.dtype.itemsize == 1 and array.dtype.kind != "i":
        return array.view(np.uint8), -1, True
    lines = array.T if array.flags.f_contiguous else array
    codes, unknown = np.empty(lines.shape, dtype), unknown_code(dtype)

    def convert(span: slice) -> tuple[int, bool]:
        return whole_numbers(block(lines, span).reshape(-1), unknown, codes[span].reshape(-1))

    highest, clean = zip(*workers.map_rows(convert, len(lines), lines[0].nbytes), strict=True)
    return codes if lines is array else codes.T, max(highest), all(clean)


def direct_codes(array: np.ndarray, workers: Workers) -> Coded | None:
    """Numbers as their own codes, if all are small enough integers or NaN."""
    codes, highest, clean = _as_codes(array, np.uint8, workers)
    if not clean and highest == 254:
        codes, highest, clean = _as_codes(array, np.int32, workers)
    size = 1 + (highest if highest >= 0 else int(codes.max()))
    if not clean or (size > 256 and size * array.shape[1] > max(array.size, _DIRECT_SLOTS)):
        return None
    return Coded(codes, [np.arange(size)] * array.shape[1])


def _each_column(function: Any, table: Table, columns: np.ndarray, workers: Workers) -> list[Any]:
    seconds = len(table) * len(columns) * _SECONDS_PER_TEXT
    return workers.map(function, [*enumerate(table.columns[j] for j in columns)], seconds)


def find_codes(table: Table, columns: np.ndarray, workers: Workers) -> Coded:
    """The categories and codes of these columns."""
    if not len(columns):
        return Coded(np.empty((len(table), 0), np.uint8), [])
    if table.array is not None and (coded := direct_codes(table.numbers(columns), workers)):
        return coded

    def encode(task: tuple[int, Column]) -> tuple[np.ndarray, np.ndarray]:
        distinct = task[1].distinct()
        categories = category_array(distinct[0])
        dtype = code_dtype(len(categories))
        return categories, _looked_up(task[1], distinct, positions_of(categories), dtype)

    categories, codes = zip(*_each_column(encode, table, columns, workers), strict=True)
    return Coded(np.array(codes).T, [*categories])


def translated(codes: np.ndarray, table: np.ndarray, workers: Workers) -> np.ndarray:
    """table[column, code] for each cell; the table's last entry serves higher codes."""
    out = np.empty(codes.shape, table.dtype)
    workers.map_rows(
        lambda span: translate(block(codes, span), table, out[span]), len(codes), 4 * codes.shape[1]
    )
    return out


def translation(sources: list[np.ndarray], length: int) -> np.ndarray:
    """The table that turns sources[j][k] into k, for codes below `length`."""
    dtype = code_dtype(max(map(len, sources)))
    table = np.full((len(sources), length + 1), unknown_code(dtype), dtype)
    for row, source in zip(table, sources, strict=True):
        row[source] = np.arange(len(source))
    return table


class Coder:
    """Gives new rows the codes of known categories."""

    def __init__(self, columns: np.ndarray, categories: list[np.ndarray]) -> None:
        self._columns = columns
        self._categories = categories
        self._dtype = code_dtype(max(map(len, categories), default=0))

    @cached_property
    def _positions(self) -> list[dict[Any, int]]:
        return [*map(positions_of, self._categories)]

    @cached_property
    def _direct(self) -> tuple[Any, np.ndarray | None] | None:
        """If all categories are small integers: a type for them, and their table if any."""
        values = np.concatenate([NO_CATEGORIES, *self._categories])
        if values.dtype.kind != "i" or values.min(initial=0) < 0:
            return None
        length, sizes = int(values.max(initial=0)) + 1, sizes_of(self._categories)
        if (values == np.arange(len(values)) - np.repeat(sizes.cumsum() - sizes, sizes)).all():
            return code_dtype(length), None
        if length > 256 and length * len(sizes) > 16 * _DIRECT_SLOTS:
            return None
        sources = [categories.astype(np.intp) for categories in self._categories]
        return code_dtype(length), translation(sources, length)

    def codes(self, table: Table, workers: Workers) -> np.ndarray:
        if not len(self._columns):
            return np.empty((len(table), 0), np.uint8)
        if table.array is None or self._direct is None:
            return np.array(_each_column(self._encode, table, self._columns, workers)).T
        numbers, (dtype, translator) = table.numbers(self._columns), self._direct
        codes, _, clean = _as_codes(numbers, dtype, workers)
        if not clean and np.isinf(numbers).any():
            refuse_infinity(numbers, table.names_of(self._columns))
        return codes if translator is None else translated(codes, translator, workers)

    def _encode(self, task: tuple[int, Column]) -> np.ndarray:
        position, column = task
        return _looked_up(column, column.distinct(), self._positions[position], self._dtype)
