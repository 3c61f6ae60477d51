"""Whether a table's first row holds the names of its columns."""

import re
from typing import NamedTuple

import pyarrow as pa

from fastclf.io._cells import NUMBER_GAPS, NUMBER_LIKE, matches
from fastclf.io._source import Hints

_FEW_ROWS = 20  # too few to show which values are usual


class Votes(NamedTuple):
    """In how many columns the first cell stands out from those below, and in how many it fits."""

    odd_in_numbers: int
    fits_numbers: int
    odd_in_categories: int
    fits_categories: int


def votes_on(first: list[str], below: list[list[str]]) -> Votes:
    below = below or [[""] * len(first)]
    is_number = matches(pa.array([c for row in [first, *below] for c in row]), NUMBER_LIKE)
    is_number = is_number.reshape(-1, len(first))
    numbers, categories = list[bool](), list[bool]()  # whether the cell is odd
    for j, (cell, column) in enumerate(zip(first, zip(*below, strict=True), strict=True)):
        values = [value for value in column if value.lower() not in NUMBER_GAPS]
        holds_numbers = 2 * is_number[1:, j].sum() > len(values)
        if cell.lower() in NUMBER_GAPS:
            if holds_numbers and cell:  # an empty one may head an index
                numbers.append(False)
        elif holds_numbers or (is_number[0, j] and not values):
            numbers.append(not is_number[0, j] and cell not in values)
        elif cell in values or 2 * len(set(values)) <= len(values):  # free text has no vote
            categories.append(cell not in values)
    return Votes(*(side.count(odd) for side in (numbers, categories) for odd in (True, False)))


def _has_known_categories(cells: list[str], hints: Hints) -> bool:
    known = sum(not set(values).isdisjoint(cells) for values in hints.categories)
    return 2 * known > len(hints.categories)


def _by_categories(votes: Votes, rows: int, hints: Hints | None) -> bool | None:
    if rows < _FEW_ROWS and hints and not hints.names:
        return False  # as in training
    if votes.odd_in_categories != votes.fits_categories:
        return votes.odd_in_categories > votes.fits_categories
    return True if rows < _FEW_ROWS and not votes.odd_in_categories else None


def _by_numbers(votes: Votes, first: list[str], below: list[list[str]]) -> bool | None:
    """Most first cells fit their numbers. They may yet be names that count up, such as years."""
    whole = [cell for cell in first if cell.isdecimal()]
    start = int(whole[0]) if whole else 0
    counts_up = len(whole) > 2 and whole == [str(start + k) for k in range(len(whole))]
    has_fractions = any(re.fullmatch(r"-?\d*[.,]\d+(e.*)?", c) for row in below[:50] for c in row)
    if counts_up and start < 2 and has_fractions:  # as pandas names columns
        return True
    all_count_up = counts_up and len(whole) == votes.fits_numbers
    if votes.odd_in_numbers or (all_count_up and (votes.odd_in_categories or len(whole) > 4)):
        return None
    return False


def is_header(first: list[str], below: list[list[str]], hints: Hints | None) -> bool | None:
    """None if it may be either."""
    if 5 * below.count(first) < len(below):  # joined files repeat their header now and then
        below = [row for row in below if row != first]
    votes = votes_on(first, below)
    if votes.odd_in_numbers >= max(votes.fits_numbers, 1):
        return True
    if not votes.odd_in_numbers and hints and _has_known_categories(first, hints):
        return False
    if votes.fits_numbers:
        return _by_numbers(votes, first, below)
    return _by_categories(votes, len(below), hints)
