"""Turning records into what an estimator takes."""

import warnings
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from fastclf.batch._ngrams import BUCKETS, lookup_of, presence
from fastclf.io._cells import loosely
from fastclf.io._reader import as_columns, as_table
from fastclf.io._records import Records
from fastclf.io._schema import Schema

NOTHING = np.empty(0)
_SPARSE_NUMBERS = 64
FORMS = "dense", "sparse", "table", "frame", "documents"


class Preparation(NamedTuple):
    """What a model has learnt of its columns. An empty array means that the step is left out."""

    form: str
    fill: np.ndarray = NOTHING  # for gaps among numbers; one value may stand for all columns
    centre: np.ndarray = NOTHING
    scale: np.ndarray = NOTHING
    categories: list[list[str]] = []  # noqa: RUF012
    buckets: list[np.ndarray] = []  # noqa: RUF012
    weights: list[np.ndarray] = []  # noqa: RUF012

    def fits(self, schema: Schema) -> bool:
        count = len(schema.numbers)
        return (
            self.form in FORMS
            and self.fill.shape in ((0,), (1,), (count,))
            and {self.centre.shape, self.scale.shape} <= {(0,), (count,)}
            and all(
                a.dtype.kind == "f" for a in (self.fill, self.centre, self.scale, *self.weights)
            )
            and len(self.categories) == len(schema.categories)
            and all(isinstance(value, str) for values in self.categories for value in values)
            and len(self.buckets) == len(self.weights) == len(schema.texts)
            and all(
                b.ndim == 1
                and b.dtype.kind == "i"
                and w.shape in ((0,), b.shape)
                and ((b >= 0) & (b < BUCKETS)).all()
                for b, w in zip(self.buckets, self.weights, strict=True)
            )
        )


class UnseenCategoryWarning(UserWarning): ...


class _Known:
    """The categories of one column."""

    def __init__(self, values: list[str]) -> None:
        self.values = pa.array(values, pa.string())

    @cached_property
    def _loose(self) -> pa.Array:
        """Null where two are alike, so that a slip might mean either."""
        keys = loosely(self.values)
        codes = np.asarray(keys.dictionary_encode().indices)
        return pc.if_else(np.bincount(codes)[codes] == 1, keys, None)

    def places(self, values: pa.Array) -> pa.Array:
        """Null for a gap, and for a value that is not even loosely one of them."""
        places = pc.index_in(values, self.values)
        if places.null_count == values.null_count:
            return places
        return pc.coalesce(places, pc.index_in(loosely(values), self._loose, skip_nulls=True))


class Preparer:
    """A matrix has the numbers, then a column for each category, then the n-grams."""

    def __init__(self, schema: Schema, preparation: Preparation) -> None:
        self._schema, self._plan = schema, preparation
        self._categories = [*map(_Known, preparation.categories)]
        self._widths = [*map(len, preparation.categories)]

    @cached_property
    def _lookups(self) -> list[np.ndarray]:
        """4 MB each, so they wait for a file that has the columns."""
        return [*map(lookup_of, self._plan.buckets)]

    @property
    def row_bytes(self) -> int:
        """About what a prepared row takes. A sparse one is taken to hold few of its numbers."""
        numbers, buckets = len(self._schema.numbers), self._plan.buckets
        if self._plan.form == "sparse":
            return 16 * (min(numbers, _SPARSE_NUMBERS) + len(self._widths)) + 8192 * len(buckets)
        return 8 * (numbers + sum(self._widths) + sum(map(len, buckets)))

    def _numbers(self, records: Records) -> Any:
        plan, numbers = self._plan, records.numbers
        fills = records.has_gaps and len(plan.fill) > 0
        if sp.issparse(numbers) and plan.form != "sparse":
            numbers = numbers.toarray()
        if sp.issparse(numbers):
            if not fills and not len(plan.scale):
                return numbers
            values = numbers.data
            if fills:
                values = np.where(
                    np.isnan(values), plan.fill.take(numbers.indices, mode="clip"), values
                )
            values = values * plan.scale[numbers.indices] if len(plan.scale) else values
            return sp.csr_array((values, numbers.indices, numbers.indptr), shape=numbers.shape)
        dtype = np.result_type(numbers.dtype, np.float32)
        if fills:
            numbers = np.where(np.isnan(numbers), plan.fill.astype(dtype), numbers)
        if len(plan.scale):
            centre = plan.centre.astype(dtype) if len(plan.centre) else 0
            numbers = np.subtract(numbers, centre, dtype=dtype)
            numbers *= plan.scale.astype(dtype)
        return numbers

    def _codes(self, records: Records) -> list[np.ndarray]:
        """Each row's category in each column; -1 for a gap or for one not seen in training."""
        found = []
        for j, cells, known in zip(
            self._schema.categories, records.categories, self._categories, strict=True
        ):
            values = cells.dictionary.cast(pa.string())
            places = known.places(values)
            if places.null_count > values.null_count:
                name = self._schema.names[j] if self._schema.names else j
                message = f"Column {name!r} has values that training did not. They count as gaps."
                warnings.warn(message, UnseenCategoryWarning, stacklevel=1)
            found.append(
                np.append(places.fill_null(-1), -1)[np.asarray(cells.indices.fill_null(-1))]
            )
        return found

    def _indicators(self, records: Records) -> Any:
        codes = np.column_stack(self._codes(records))
        is_known, firsts = codes >= 0, np.cumsum([0, *self._widths])
        columns, starts = (
            (codes + firsts[:-1])[is_known],
            np.append(0, is_known.sum(axis=1).cumsum()),
        )
        return sp.csr_array(
            (np.ones(len(columns), np.uint8), columns, starts), shape=(len(codes), firsts[-1])
        )

    def _ngrams(self, records: Records) -> list[Any]:
        blocks = []
        for texts, lookup, buckets, weights in zip(
            records.texts, self._lookups, self._plan.buckets, self._plan.weights, strict=True
        ):
            block = presence(texts, lookup, len(buckets))
            if len(weights):
                block.data = weights.astype(np.float32)[block.indices]
                block = normalize(block, copy=False)
            blocks.append(block)
        return blocks

    def _table(self, records: Records) -> Any:
        schema, numbers = self._schema, self._numbers(records)
        if not schema.names and len(schema.numbers) == schema.features:
            return numbers
        columns = dict(zip(schema.numbers, np.ascontiguousarray(numbers.T), strict=True))
        for j, codes, known in zip(
            schema.categories, self._codes(records), self._categories, strict=True
        ):
            columns[j] = pa.DictionaryArray.from_arrays(
                pa.array(codes, pa.int32(), mask=codes < 0), known.values
            )
        table = as_table(schema, columns)
        flags = {
            f"column {j}, n-gram {at}": column
            for j, block in zip(schema.texts, self._ngrams(records), strict=True)
            for at, column in enumerate(block.T.toarray() > 0)
        }
        return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | flags)

    def __call__(self, records: Records) -> Any:
        if self._plan.form == "table":
            return self._table(records)
        if self._plan.form == "documents":
            return records.texts[0].to_pylist()
        if self._plan.form == "frame":
            return _frame(self._schema, records)
        numbers = self._numbers(records)
        if not records.categories and not records.texts:
            return numbers
        blocks = [numbers] * bool(numbers.shape[1]) + (
            [self._indicators(records)] if records.categories else []
        )
        blocks += self._ngrams(records)
        if self._plan.form == "sparse":
            return sp.hstack([*map(sp.csr_array, blocks)], "csr") if len(blocks) > 1 else blocks[0]
        return np.hstack([block.toarray() if sp.issparse(block) else block for block in blocks])


def _frame(schema: Schema, records: Records) -> Any:
    """For an estimator that was fitted in Python and prepares its own columns."""
    columns = as_columns(schema, records)
    for j in schema.categories:
        if {*columns[j].unique().to_pylist()} - {None} <= {"true", "false"}:
            columns[j] = columns[j].cast(pa.bool_())
    frame = as_table(schema, columns).to_pandas()
    return frame if schema.names else frame.to_numpy()
