"""Turning a table of numbers and categories into codes, for the models that count pairs."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.blocks import Labelled, block, refuse_infinity
from fastclf._core.workers import Workers
from fastclf._engines.tables import layout as tables
from fastclf._engines.tables.codes import (
    NO_CATEGORIES,
    Coded,
    Coder,
    code_dtype,
    direct_codes,
    find_codes,
    sizes_of,
    translated,
    unknown_code,
)
from fastclf._engines.tables.table import Table
from fastclf.kernels.categories import bin_numbers

NO_CUTS = np.empty(0)
MAX_AUTO_BINS = 20
MAX_OWN_BINS = 32
# A value exactly midway between two seen ones would fall either way, by rounding, as its unit
# changes. Hardly any value lies here.
_NEARLY_HALF = 0.5 + 2**-14 / np.pi


def _bin_counts(n_bins: Any, known: Labelled) -> tuple[int, int]:
    """How many bins a column gets, and up to how many distinct values get one each."""
    if n_bins != "auto":
        return n_bins, n_bins
    weights = known.weights
    rows = max(weights.sum(), np.count_nonzero(weights)) if len(weights) else len(known.labels)
    bins = min(max(round(rows ** (1 / 3)), 3), MAX_AUTO_BINS)
    return bins, max(bins, int(min(rows**0.5, MAX_OWN_BINS)))


def find_cuts(values: np.ndarray, weights: np.ndarray, bins: tuple[int, int]) -> np.ndarray:
    """Cuts between sorted, distinct values, nearest to those for bins of equal weight."""
    below, above = values[:-1].astype(np.float64), values[1:].astype(np.float64)
    if len(values) > bins[1]:
        ranks = np.cumsum(weights)
        wanted, ranks = ranks[-1] * np.arange(1, min(bins[0], len(values))) / bins[0], ranks[:-1]
        nearest = np.unique(np.searchsorted((ranks[:-1] + ranks[1:]) / 2, wanted))
        below, above = below[nearest], above[nearest]
    cuts = below * (1 - _NEARLY_HALF) + above * _NEARLY_HALF
    return np.where((below <= cuts) & (cuts < above), cuts, below)


def _histogram(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values that are known and have weight, and their weights."""
    totals: np.ndarray
    if len(weights):
        distinct, codes = np.unique(values, return_inverse=True)
        totals = np.bincount(codes, weights)
    else:
        distinct, totals = np.unique(values, return_counts=True)
    kept = (totals > 0) & (distinct == distinct)
    return distinct[kept], totals[kept]


def _weights_by_code(coded: Coded, weights: np.ndarray, workers: Workers) -> list[np.ndarray]:
    layout = tables.naive_layout(sizes_of(coded.categories))
    one_class = Labelled(np.zeros(len(coded.codes), np.int32), weights, 1)
    counts = tables.count(coded.codes, one_class, layout, workers)[:, 0]
    starts = layout.starts.tolist()
    return [counts[start : end - 1] for start, end in pairwise(starts)]


class Binner:
    """Gives numbers the codes of their bins."""

    def __init__(self, cuts: list[np.ndarray]) -> None:
        most = max(map(len, cuts), default=0)
        self._dtype = code_dtype(most + 1)
        self._cuts = np.full((2 ** most.bit_length() - 1, len(cuts)), np.inf)
        for column, values in zip(self._cuts.T, cuts, strict=True):
            column[: len(values)] = values

    def codes(self, numbers: np.ndarray, names: Any, workers: Workers) -> np.ndarray:
        out, unknown = np.empty(numbers.shape, self._dtype), unknown_code(self._dtype)

        def fill(span: slice) -> None:
            rows = block(numbers, span)
            if not bin_numbers(rows, self._cuts, unknown, out[span]):
                refuse_infinity(rows, names)

        workers.map_rows(fill, len(out), 8 * out.shape[1], 2)
        return out


def _side_by_side(is_categorical: np.ndarray, coded: np.ndarray, binned: np.ndarray) -> np.ndarray:
    if not coded.shape[1] or not binned.shape[1]:
        return coded if coded.shape[1] else binned
    codes = np.empty((len(is_categorical), len(coded)), np.result_type(coded, binned))
    codes[is_categorical], codes[~is_categorical] = coded.T, binned.T
    return codes.T


class Discretiser:
    """Codes for all columns: the categories of some, and the bins of the others."""

    def __init__(
        self, is_categorical: np.ndarray, categories: list[np.ndarray], cuts: list[np.ndarray]
    ) -> None:
        self.is_categorical, self.categories, self.cuts = is_categorical, categories, cuts
        self.sizes = np.where(is_categorical, sizes_of(categories), sizes_of(cuts) + 1)
        categorical, self._numeric = np.flatnonzero(is_categorical), np.flatnonzero(~is_categorical)
        self._coder = Coder(categorical, [categories[j] for j in categorical])
        self.binner = Binner([cuts[j] for j in self._numeric])

    def codes(self, table: Table, workers: Workers) -> np.ndarray:
        binned = np.empty((len(table), 0), np.uint8)
        if len(self._numeric):
            names = table.names_of(self._numeric)
            binned = self.binner.codes(table.numbers(self._numeric), names, workers)
        return _side_by_side(self.is_categorical, self._coder.codes(table, workers), binned)


class Sample(NamedTuple):
    """A training table, read once, from which any weighting of its rows can be coded."""

    is_categorical: np.ndarray
    coded: Coded
    numbers: np.ndarray
    small: Coded | None  # the numbers again, if they are all small integers
    names: list[Any]  # of the numbers

    @classmethod
    def of(cls, table: Table, is_categorical: np.ndarray, workers: Workers) -> Sample:
        numeric = np.flatnonzero(~is_categorical)
        numbers = table.numbers(numeric)
        small = direct_codes(numbers, workers) if len(numeric) else None
        coded = find_codes(table, np.flatnonzero(is_categorical), workers)
        return cls(is_categorical, coded, numbers, small, table.names_of(numeric))

    def discretise(
        self, known: Labelled, n_bins: Any, workers: Workers
    ) -> tuple[Discretiser, np.ndarray]:
        """Learn categories and bins from the rows that have weight, and code all rows."""
        bins = _bin_counts(n_bins, known)
        categories, coded = self._seen(known.weights, workers)
        cuts = self._cuts(known.weights, bins, workers)
        by_kind = {True: iter(categories), False: iter(cuts)}
        kinds = self.is_categorical.tolist()
        discretiser = Discretiser(
            self.is_categorical,
            [next(by_kind[True]) if kind else NO_CATEGORIES for kind in kinds],
            [NO_CUTS if kind else next(by_kind[False]) for kind in kinds],
        )
        binned = self._binned(discretiser.binner, workers)
        return discretiser, block(_side_by_side(self.is_categorical, coded, binned))

    def _seen(self, weights: np.ndarray, workers: Workers) -> tuple[list[np.ndarray], np.ndarray]:
        codes, categories = self.coded
        if not categories:
            return categories, codes
        kept = [np.flatnonzero(totals) for totals in _weights_by_code(self.coded, weights, workers)]
        if any(len(places) and places[-1] >= len(places) for places in kept):
            codes = _renumbered(codes, kept, sizes_of(categories), workers)
        return [values[places] for values, places in zip(categories, kept, strict=True)], codes

    def _cuts(self, weights: np.ndarray, bins: tuple[int, int], workers: Workers) -> list[Any]:
        if self.small is not None:
            totals = _weights_by_code(self.small, weights, workers)
            return [find_cuts(np.flatnonzero(t), t[t > 0], bins) for t in totals]

        def cut(j: int) -> np.ndarray:
            values, totals = _histogram(self.numbers[:, j], weights)
            if len(values) and np.isinf(values[[0, -1]]).any():
                refuse_infinity(self.numbers, self.names)
            return find_cuts(values, totals, bins)

        return workers.map(cut, range(self.numbers.shape[1]), self.numbers.size * 1e-8)

    def _binned(self, binner: Binner, workers: Workers) -> np.ndarray:
        if self.small is None:
            return binner.codes(self.numbers, self.names, workers)
        values = np.append(self.small.categories[0], np.nan)
        every_value = np.repeat(values[:, None], self.numbers.shape[1], axis=1)
        table = np.ascontiguousarray(binner.codes(every_value, self.names, workers).T)
        if (table[:, :-1] == values[:-1]).all():  # each value has a bin of its own
            return self.small.codes
        return translated(self.small.codes, table, workers)


def _renumbered(
    codes: np.ndarray, kept: list[np.ndarray], sizes: np.ndarray, workers: Workers
) -> np.ndarray:
    """Codes in which kept[j][k] has become k."""
    dtype = code_dtype(max(map(len, kept)))
    columns = np.empty(codes.shape[::-1], dtype)

    def renumber(j: int) -> None:
        table = np.full(sizes[j] + 1, unknown_code(dtype), dtype)
        table[kept[j]] = np.arange(len(kept[j]))
        table.take(codes[:, j], out=columns[j], mode="clip")

    workers.map(renumber, range(len(kept)), codes.size * 2e-9)
    return columns.T
