"""Delimited text: where its records end, and a shortcut through blocks that are plain.

Arrow reads any block, but at about pandas' speed. The shortcut gives up on whatever it could read
otherwise than Arrow does, and writes numbers straight into the rows that models take.
"""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastclf.kernels.jit import inlined, kernel
from fastclf.kernels.vectors import Emitter, Value, emitted

NO_QUOTE, NOT_WANTED, NOT_PLAIN = -1, -1, -1
_NEWLINE, _RETURN, _SPACE, _MINUS, _PLUS, _E, _ZERO = map(ord, "\n\r -+e0")
_MOST_DIGITS, _MOST_POWER = 18, 250
_ONE = np.uint64(1)


def _in_two_parts(power: int) -> tuple[float, float]:
    exact = Fraction(10) ** power
    return float(exact), float(exact - Fraction(float(exact)))


_POWERS = np.array([_in_two_parts(power) for power in range(-_MOST_POWER, _MOST_POWER + 1)])


class Marks(NamedTuple):
    """Bytes. `gaps` are the lower-case spellings of a missing number, each as a big-endian int."""

    separator: int
    quote: int
    decimal: int
    gaps: np.ndarray


@kernel
def records_end(text: np.ndarray, separator: int, quote: int) -> tuple[int, int, bool]:
    """Where the last whole record ends, the lines before that, and whether the next is malformed.

    It is if a quoted cell spans lines and goes on after its closing quote: the mark of a quote
    that was never meant to open a cell.
    """
    lines = quotes = 0
    for first in range(0, len(text), 1 << 16):
        part, some_lines, some_quotes = text[first : first + (1 << 16)], np.int32(0), np.int32(0)
        for at in range(len(part)):
            some_lines = np.int32(some_lines + (part[at] == np.uint8(_NEWLINE)))
            some_quotes = np.int32(some_quotes + (part[at] == np.uint8(quote)))
        lines, quotes = lines + int(some_lines), quotes + int(some_quotes)
    end = len(text)
    if quote == NO_QUOTE or not quotes:
        while end and text[end - 1] != _NEWLINE:
            end -= 1
        return end, lines, False
    at = end = lines = passed = 0
    while at < len(text):
        if text[at] == _NEWLINE:
            passed += 1
            end, lines = at + 1, passed
        elif text[at] == quote and (at == end or text[at - 1] == separator):
            before, at = passed, at + 1
            while at + 1 < len(text) and not (text[at] == quote and text[at + 1] != quote):
                passed += text[at] == _NEWLINE
                at += 1 + (text[at] == quote)
            if at + 1 >= len(text):
                break
            after = text[at + 1]
            if passed > before and after != separator and after != _NEWLINE and after != _RETURN:
                return end, lines, True
        at += 1
    return end, lines, False


@emitted(types.float64)
def _fused(emit: Emitter, _kinds: Any, a: Value, b: Value, c: Value) -> Value:
    return emit.math("fma", a, b, c)


@inlined
def _rounded(digits: int, power: int) -> float:
    """The float nearest digits * 10**power, from a product of 100 bits; NaN if that is in doubt."""
    if abs(power) > _MOST_POWER:
        return np.nan
    high, scale, rest = np.float64(digits), _POWERS[power + _MOST_POWER, 0], 0.0
    product = high * scale
    rest = _fused(high, scale, -product) + high * _POWERS[power + _MOST_POWER, 1]
    rest += np.float64(digits - np.int64(high)) * scale
    doubt = product * 2.0**-98
    value = product + (rest + doubt)
    return value if value == product + (rest - doubt) else np.nan


@inlined
def _digits(text: np.ndarray, at: Any, total: int) -> tuple[Any, int]:
    while np.uint8(text[at] - _ZERO) < 10:
        total, at = total * 10 + (int(np.int64(text[at])) - _ZERO), at + _ONE
    return at, total


@inlined
def _number(text: np.ndarray, at: Any, decimal: int) -> tuple[Any, float]:
    """The end and the value of the number that starts here; NaN if it cannot be told."""
    is_negative = text[at] == _MINUS
    at += np.uint64(is_negative | (text[at] == _PLUS))
    first, power = at, 0
    at, digits = _digits(text, at, 0)
    count = np.int64(at - first)
    if text[at] == decimal:
        fraction = at + _ONE
        at, digits = _digits(text, fraction, digits)
        power = -int(np.int64(at - fraction))
        count -= power
    if count > _MOST_DIGITS:
        while text[first] == _ZERO or text[first] == decimal:
            count -= text[first] == _ZERO
            first += _ONE
        # The 19 digits of numpy.savetxt fit, unless they start with 9.
        count -= count == _MOST_DIGITS + 1 and text[first] != _ZERO + 9
    if text[at] | 32 == _E:
        sign = -1 if text[at + _ONE] == _MINUS else 1
        first = at + _ONE + np.uint64(sign < 0 or text[at + _ONE] == _PLUS)
        at, exponent = _digits(text, first, 0)
        power, count = power + sign * exponent, count * (0 < at - first < 5)
    if not 0 < count <= _MOST_DIGITS:
        return at, np.nan
    value = _rounded(digits, power) if power else np.float64(digits)
    return at, value * (1.0 - 2.0 * is_negative)


@inlined
def _ends_cell(byte: int, separator: int) -> bool:
    return (byte == separator) | (byte == _NEWLINE) | (byte == _RETURN)


@inlined
def _is_gap(cell: np.ndarray, gaps: np.ndarray) -> bool:
    key = size = 0
    for byte in cell:
        size += 1 if size or byte != _SPACE else 0
        key = (key << 8 | byte | 32 * (ord("A") <= byte <= ord("Z"))) if size else 0
    found = False
    for gap in gaps:
        found |= key == gap
    return found and size < 8 and (key != 0 or size == 0)


@kernel
def read_plain(
    text: np.ndarray, marks: Marks, slots: np.ndarray, numbers: np.ndarray, bounds: np.ndarray
) -> int:
    """Read records that end in a newline. Returns how many are not blank, or NOT_PLAIN.

    slots[j] is column j's place in a row of `numbers`, and in a row of `bounds`, which gets the
    first byte of the cell and the one past its last.
    """
    separator, quote, decimal, gaps = marks
    at, row, width = np.uint64(0), 0, len(slots)
    while at < len(text):
        if text[at] == _NEWLINE or text[at] == _RETURN:
            at += _ONE
            continue
        if row == len(numbers):
            return NOT_PLAIN
        is_filled = False
        for j in range(width):
            start, value, slot = at, np.nan, slots[j, 0]
            is_quoted = text[at] == quote
            if is_quoted:
                start = at = at + _ONE
            if slot != NOT_WANTED:
                while text[at] == _SPACE and separator != _SPACE:
                    at += _ONE
                at, value = _number(text, at, decimal)
            parsed = at
            if is_quoted:
                while text[at] != quote and text[at] != _NEWLINE:
                    at += _ONE
            else:
                while not _ends_cell(text[at], separator):
                    at += _ONE
            stop = at
            if is_quoted:
                if text[at] != quote:
                    return NOT_PLAIN
                at += _ONE
            if slot != NOT_WANTED:
                if value != value or parsed != stop:
                    if not _is_gap(text[start:stop], gaps):
                        return NOT_PLAIN
                    value = np.nan
                numbers[row, slot] = value
            if slots[j, 1] != NOT_WANTED:
                bounds[row, slots[j, 1], 0], bounds[row, slots[j, 1], 1] = start, stop
            while not is_filled and start < stop:
                is_filled, start = text[start] > _SPACE, start + _ONE
            at += np.uint64(text[at] == _RETURN)
            if text[at] != (separator if j < width - 1 else _NEWLINE):
                return NOT_PLAIN
            if j < width - 1 and at and text[at - _ONE] == _RETURN:
                return NOT_PLAIN
            at += _ONE
        row += is_filled
    return row


@kernel
def gather_cells(
    text: np.ndarray, bounds: np.ndarray, slot: int, offsets: np.ndarray, out: np.ndarray
) -> None:
    """One column's cells, in Arrow's layout for strings."""
    offsets[0] = size = 0
    for row in range(len(bounds)):
        for at in range(bounds[row, slot, 0], bounds[row, slot, 1]):
            out[size] = text[at]
            size += 1
        offsets[row + 1] = size
