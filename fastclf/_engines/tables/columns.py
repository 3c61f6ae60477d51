"""One column of a table, from any library: as numbers, or as distinct values and codes."""

import datetime
import sys
from collections import defaultdict
from collections.abc import Callable
from decimal import Decimal
from itertools import count
from numbers import Real
from typing import Any

import numpy as np

from fastclf._core.sparse import for_kernels
from fastclf.kernels.categories import number_keys

FEW_ROWS = 64  # up to here, Python values cost less than a library's call to encode them
_TIMES = datetime.date, datetime.timedelta, np.datetime64, np.timedelta64

Distinct = tuple[list[Any], np.ndarray]  # values, and each row's position among them or -1


def is_missing(value: Any) -> bool:
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return bool(value != value)


def _seconds(times: Any) -> Any:
    epoch = np.datetime64(0, "s") if times.dtype.kind == "M" else np.timedelta64(0, "s")
    return (times - epoch) / np.timedelta64(1, "s")


def _as_number(value: Any) -> float:
    if is_missing(value):
        return np.nan
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(_seconds(value))
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=value.tzinfo or datetime.UTC).timestamp()
    if isinstance(value, datetime.date):
        return float(_seconds(np.datetime64(value)))
    return value.total_seconds() if isinstance(value, datetime.timedelta) else float(value)


def _is_number_type(kind: type) -> bool:
    return issubclass(kind, (Real, Decimal, *_TIMES)) and kind is not bool


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float | np.floating | Decimal) and not float(value).is_integer()


def _distinct_keys(values: np.ndarray) -> Distinct:
    """Of fixed-width values, by their bits."""
    width = -(-values.itemsize // 4)
    if values.itemsize % 4:
        values = values.astype(f"S{4 * width}" if values.dtype.kind == "S" else np.float32)
    keys = for_kernels(values, values.dtype).view(np.uint32).reshape(len(values), width)
    codes, room = np.empty(len(values), np.int32), 1 << 8
    while True:
        firsts = np.empty(room, np.int32)
        found = number_keys(keys, np.full(4 * room, -1, np.int32), firsts, codes)
        if found >= 0:
            return values[firsts[:found]].tolist(), codes
        room = min(room << 6, 1 << len(values).bit_length())


class Column:
    """A column held by NumPy. Times count as numbers, in seconds."""

    def __init__(self, name: str, values: np.ndarray) -> None:
        self.name = name  # as messages show it
        if values.dtype.kind in "cV":
            kind = "Complex" if values.dtype.kind == "c" else "Structured"
            raise ValueError(f"{kind} data not supported: column {name} is {values.dtype}.")
        if values.dtype.kind in "mM":
            values = _seconds(values)
        is_odd = values.dtype.kind == "T" or (values.dtype.kind == "f" and values.itemsize > 8)
        self._values = (
            values.astype(object if values.dtype.kind == "T" else float) if is_odd else values
        )

    def is_numeric(self) -> bool:
        if self._values.dtype.kind != "O":
            return self._values.dtype.kind in "iuf"
        kinds = set(map(type, self._values))
        if all(map(_is_number_type, kinds - {type(None)})):
            return True
        if not any(map(_is_number_type, kinds)):
            return False
        values = [value for value in self.distinct()[0] if not is_missing(value)]
        others = [value for value in values if not _is_number_type(type(value))]
        if others and any(map(_is_fraction, values)):
            raise ValueError(
                f"Column {self.name} mixes fractions with {others[0]!r}. If that marks a gap, "
                "replace it with None or NaN; if all are categories, list the column in "
                "`categorical`."
            )
        return not others

    def numbers(self) -> np.ndarray:
        """The values as a real array, with NaN for a gap."""
        if self._values.dtype.kind in "biuf":
            return self._values
        try:
            if self._values.dtype.kind == "O" and set(map(type, self._values)) <= {int, float}:
                return self._values.astype(np.float64)
        except OverflowError as error:
            raise ValueError(f"Column {self.name} holds a number that is too large.") from error
        return self._parsed()

    def _parsed(self) -> np.ndarray:
        values, codes = self.distinct()
        try:
            return np.array([*map(_as_number, values), np.nan])[codes]
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"Column {self.name} must hold numbers: {error}.") from error

    def distinct(self) -> Distinct:
        """The values may repeat, be missing or go unused."""
        values, codes = self._distinct()
        if any(issubclass(kind, _TIMES) for kind in set(map(type, values))):
            values = [_as_number(v) if isinstance(v, _TIMES) else v for v in values]
        return values, codes

    def _distinct(self) -> Distinct:
        if self._values.dtype.kind != "O" and len(self._values) > FEW_ROWS:
            return _distinct_keys(self._values)
        return self._hashed(self._values.tolist())

    def _hashed(self, cells: list[Any]) -> Distinct:
        codes: dict[Any, int] = defaultdict(count().__next__)
        try:
            found = np.fromiter(map(codes.__getitem__, cells), np.int32, len(cells))
        except TypeError as error:
            raise TypeError(
                f"Column {self.name}: each argument must be a string or a number ({error})."
            ) from error
        return list(codes), found


class Labels(Column):
    """A column of text or categories that its own library encodes."""

    def __init__(self, name: str, encode: Callable[[], Distinct]) -> None:
        self.name = name
        self._encode = encode

    def is_numeric(self) -> bool:
        return False

    def numbers(self) -> np.ndarray:
        return self._parsed()

    def _distinct(self) -> Distinct:
        return self._encode()


def _listed(cells: list[Any]) -> Distinct:
    return cells, np.arange(len(cells))


def _objects(cells: list[Any]) -> np.ndarray:
    return np.fromiter(cells, object, len(cells))


def from_pandas(name: str, series: Any) -> Column:
    dtype, array = series.dtype, series.array
    if isinstance(dtype, np.dtype):
        return Column(name, np.asarray(array))
    if hasattr(dtype, "pyarrow_dtype"):
        return from_arrow(name, array.__arrow_array__())
    if dtype.name == "category":
        return Labels(name, lambda: (dtype.categories.tolist(), array.codes))
    if dtype.kind == "M":
        return Column(name, series.dt.tz_convert(None).to_numpy())
    if dtype.kind in "iuf":
        gaps = series.hasnans
        return Column(name, array.to_numpy(float, na_value=np.nan) if gaps else array.to_numpy())
    if getattr(dtype, "storage", None) == "pyarrow":
        return from_arrow(name, array.__arrow_array__())

    def encode() -> Distinct:
        codes, values = array.factorize()
        return values.tolist(), codes

    return Labels(name, encode)


def from_polars(name: str, series: Any) -> Column:
    polars, dtype = sys.modules["polars"], series.dtype
    if dtype == polars.Boolean:
        return Labels(
            name, lambda: ([False, True], series.cast(polars.Int8).fill_null(-1).to_numpy())
        )
    if dtype.is_decimal() or dtype == polars.Time or dtype.is_nested():
        return Column(name, _objects(series.to_list()))
    if dtype not in (polars.String, polars.Categorical, polars.Enum):
        return Column(name, series.to_numpy())

    def encode() -> Distinct:
        if len(series) <= FEW_ROWS:
            return _listed(series.to_list())
        values = series.unique().drop_nulls().to_list()
        codes = series.cast(polars.Enum(values)).to_physical()
        return values, codes.cast(polars.Int32).fill_null(-1).to_numpy()

    return Labels(name, encode)


def from_arrow(name: str, array: Any) -> Column:
    types, kind = sys.modules["pyarrow"].types, array.type
    if types.is_integer(kind) or types.is_floating(kind) or types.is_temporal(kind):
        return Column(name, array.to_numpy(zero_copy_only=False))
    if types.is_decimal(kind) or types.is_null(kind) or types.is_nested(kind):
        return Column(name, _objects(array.to_pylist()))

    def encode() -> Distinct:
        if len(array) <= FEW_ROWS:
            return _listed(array.to_pylist())
        coded = array.dictionary_encode()
        if hasattr(coded, "chunks"):
            coded = coded.combine_chunks()
        codes = coded.indices.cast("int32").fill_null(-1) if coded.null_count else coded.indices
        return coded.dictionary.to_pylist(), codes.to_numpy()

    return Labels(name, encode)
