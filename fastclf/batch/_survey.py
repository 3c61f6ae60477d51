"""Learning from training records what their preparation needs."""

import re
import warnings
from collections import Counter
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from sklearn.utils import get_tags

from fastclf._core.blocks import UNWEIGHTED, Labelled
from fastclf._core.rows import Rows
from fastclf._core.workers import Workers
from fastclf._engines.gaussian.moments import merged, moments_of
from fastclf.batch._labels import sorted_classes
from fastclf.batch._ngrams import NgramCounts
from fastclf.batch._preparation import NOTHING, Preparation
from fastclf.io._cells import (
    DATE_LIKE,
    NUMBER_LIKE,
    are_numbers,
    look_like_days,
    loosely,
    matches,
    tidied,
)
from fastclf.io._records import Records
from fastclf.io._schema import Schema
from fastclf.io._source import Source
from fastclf.naive_bayes._base import TableClassifier

_FEW_VALUES = 100  # more, if most occur once, are ids or free text
_MOST_VALUES = 1_000_000
_LEAST_DENSE_SHARE = 0.1


def _tally(counts: Counter[Any], cells: pa.Array) -> None:
    found = cells.value_counts()
    for value, count in zip(
        found.field("values").to_pylist(), found.field("counts").to_pylist(), strict=True
    ):
        if value is not None:
            counts[value] += count


class Survey:
    """`trusted` are the columns whose role the user has named, which are not questioned."""

    def __init__(self, source: Source, schema: Schema, trusted: set[int], workers: Workers) -> None:
        self._source, self._schema, self._trusted, self._workers = source, schema, trusted, workers
        self.count = self._entries = self.bytes = 0
        self._moments: Any = None
        self._dates = set[int]()
        self._labels = Counter[Any]()
        self._categories = [Counter[str]() for _ in schema.categories]
        self._ngrams = [NgramCounts() for _ in schema.texts]

    def add(self, records: Records) -> None:
        numbers, self.count = records.numbers, self.count + records.length
        self._dates |= records.dates
        self._entries += numbers.size + records.length * len(records.categories)
        self.bytes += 12 * numbers.size + sum(50 * texts.nbytes for texts in records.texts)
        self.bytes += 64 * records.length * (1 + len(records.categories))
        if numbers.shape[1]:
            known = Labelled(np.zeros(records.length, np.int32), UNWEIGHTED, 1)
            names = self._schema.names and [self._schema.names[j] for j in self._schema.numbers]
            own = moments_of(Rows(numbers, checked=True), known, names, self._workers)
            self._moments = own if self._moments is None else merged(self._moments, own)
        if records.labels is not None:
            _tally(self._labels, records.labels)
        for counts, cells in zip(self._categories, records.categories, strict=True):
            _tally(counts, cells)
        for ngrams, texts in zip(self._ngrams, records.texts, strict=True):
            ngrams.add(texts, records.labels)
        if max(map(len, [self._labels, *self._categories])) > _MOST_VALUES:
            self.question()
            raise self._source.error(
                f"a column has more than {_MOST_VALUES:,} categories or classes."
            )

    def question(self) -> None:
        """Refuse columns that are most likely not what they were taken for."""
        source, label = self._source, self._schema.label
        if not self.count:
            raise source.error("it has no rows.")
        if label is not None:
            self._note_twins(label, self._labels)
        for j, counts in zip(self._schema.categories, self._categories, strict=True):
            if j in self._trusted:
                continue
            self._note_twins(j, counts)
            values, title = pa.array([*counts], pa.string()), source.title(j)
            is_number = matches(values, NUMBER_LIKE)
            if (
                source.guesses_kinds
                and is_number.any()
                and not is_number.all()
                and are_numbers(values, [*counts.values()])
            ):
                odd = values[int(is_number.argmin())].as_py()
                raise source.error(
                    f"{title} holds mostly numbers, but also {odd!r}. "
                    "Pass --numeric for it to find the line, or --categorical."
                )
            if len(values) and matches(values, DATE_LIKE).all():
                warnings.warn(
                    f"{source.name}: {title} has dates such as {values[0].as_py()!r}, which count "
                    "as categories. To have them count as times, write them as in 2024-03-01.",
                    stacklevel=1,
                )
            if len(counts) > max(_FEW_VALUES, self.count / 2):
                raise source.error(
                    f"{title} has {len(counts):,} different values in {self.count:,} rows. Pass "
                    "--ignore for it if it is an id, --text if it is free text, or --categorical."
                )
        if self._labels and label is not None:
            self._question_labels(label)

    def _question_labels(self, column: int) -> None:
        count, title = len(self._labels), self._source.title(column)
        has_fractions = any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", str(v)) for v in self._labels)
        are_too_many = count > max(4 if has_fractions else 20, self._labels.total() / 2)
        is_quantity = has_fractions and count > 10 * _FEW_VALUES
        if count == 1 or is_quantity or (are_too_many and column not in self._trusted):
            raise self._source.error(
                f"{title} has {count:,} different value{'s' * (count > 1)} in {self.count:,} "
                "rows, so it is hardly the label. Name that with --label."
            )

    def _note_twins(self, column: int, counts: Counter[Any]) -> None:
        values, seen = [value for value in counts if isinstance(value, str)], dict[str, str]()
        for value, key in zip(
            values, loosely(tidied(pa.array(values, pa.string()))).to_pylist(), strict=True
        ):
            if normalize("NFC", seen.setdefault(key, value)) != normalize("NFC", value):
                both = f"{self._source.title(column)} has both {seen[key]!r} and {value!r}"
                warnings.warn(f"{self._source.name}: {both}. They are kept apart.", stacklevel=1)
                return

    def date_facts(self) -> dict[str, list[int]]:
        """Which of the numbers were dates, and which may be dates that are written as numbers."""
        if self._moments is None:
            return {}
        like_days = np.flatnonzero(look_like_days(self._moments[1, 0])).tolist()
        facts = {"dates": sorted(self._dates), "like days": sorted({*like_days} - self._dates)}
        return {name: places for name, places in facts.items() if places}

    def classes(self) -> np.ndarray:
        if not self._labels:
            raise self._source.error("no row has a label.")
        return sorted_classes({*self._labels})

    def preparation(self, estimator: Any, scale: bool) -> Preparation:
        tags, width = get_tags(estimator).input_tags, len(self._schema.numbers)
        inner = getattr(estimator, "estimator", None) if hasattr(estimator, "costs") else estimator
        categories = [sorted(counts) for counts in self._categories]
        cells = self.count * (width + sum(map(len, categories)))
        is_sparse = tags.sparse and (self._ngrams or self._entries < _LEAST_DENSE_SHARE * cells)
        form = "table" if isinstance(inner, TableClassifier) else "sparse" if is_sparse else "dense"
        fill = centre = factors = NOTHING
        if width:
            weight, mean, squares = self._moments[:, 0]
            is_full = self._entries >= self.count * width
            if not tags.allow_nan:
                fill = mean if is_full else np.zeros(1)
            if scale:
                spread = np.sqrt(squares / np.maximum(weight, 1))
                factors = 1 / np.where(spread > 1e-14 * np.abs(mean), spread, 1)
                centre = NOTHING if (is_sparse and not is_full) or tags.positive_only else mean
        chosen = [ngrams.choose(only_few=form != "sparse") for ngrams in self._ngrams]
        counts_events = form == "table" or tags.positive_only or hasattr(inner, "binarize")
        weights = [NOTHING if counts_events else frequencies for _, frequencies in chosen]
        return Preparation(form, fill, centre, factors, categories, [b for b, _ in chosen], weights)
