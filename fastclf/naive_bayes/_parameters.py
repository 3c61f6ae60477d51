"""Parameters that several Bayes classifiers take: priors, smoothing and the kinds of columns."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from fastclf._core.parameters import NONE, Rule, number, one_of
from fastclf._engines.tables.table import Table, position_of

NOT_NEGATIVE = number(0)
NUMBERS = Rule(
    "an array of numbers",
    lambda value: np.ndim(value) > 0 and np.asarray(value).dtype.kind in "iuf",
)
COLUMN = Rule(
    "a column's name or position",
    lambda value: isinstance(value, str | Integral) and not isinstance(value, bool),
)
COLUMN_LIST = Rule(
    "a list of column names or positions",
    lambda value: (
        np.iterable(value)
        and not isinstance(value, str | Iterator)  # this check would use an iterator up
        and all(map(COLUMN.allows, value))
    ),
)
COLUMNS = NONE | one_of("all") | COLUMN_LIST


def class_prior(counts: np.ndarray, given: Any, smoothing: float = 0) -> np.ndarray:
    """The given prior, checked, or else the classes' smoothed shares of the rows."""
    if given is None:
        return (counts + smoothing) / (counts.sum() + smoothing * len(counts))
    prior = np.array(given, np.float64)
    if prior.shape != counts.shape:
        raise ValueError("Number of priors must match number of classes.")
    if not (prior >= 0).all() or not 0 < prior.sum() < math.inf:
        raise ValueError("Priors must be non-negative and finite, and not all 0.")
    return prior


def summing_to_one(prior: np.ndarray) -> np.ndarray:
    if not math.isclose(prior.sum(), 1, rel_tol=1e-5):
        raise ValueError("The sum of the priors should be 1.")
    return prior


def categorical_columns(model: Any, table: Table, settled: np.ndarray | None = None) -> np.ndarray:
    """Which columns are categories: as the model's parameters say, or else by their type.

    `settled` is 1 for a column that earlier rows showed to be categories, and -1 for numbers.
    """
    width = table.shape[1]
    kinds = np.zeros(width, np.int8) if settled is None else settled.copy()
    lists = {"categorical": (model.categorical, 1), "numeric": (model.numeric, -1)}
    named = np.zeros(width, bool)
    if all(isinstance(columns, str) for columns, _ in lists.values()):
        raise ValueError("`categorical` and `numeric` cannot both be 'all'.")
    for parameter, (columns, kind) in lists.items():
        if isinstance(columns, str):
            kinds[(kinds == 0) & ~named] = kind
        elif columns is not None:
            listed = [position_of(column, table.names, width, parameter) for column in columns]
            if named[listed].any():
                both = table.names_of(np.array(listed)[named[listed]])
                raise ValueError(f"Columns {both} are in both `categorical` and `numeric`.")
            kinds[listed], named[listed] = kind, True
    open_columns = np.flatnonzero(kinds == 0)
    kinds[open_columns] = np.where(table.numeric(open_columns), -1, 1)
    return kinds > 0
