"""Rules for parameters, and the error for a value that breaks one."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class InvalidParameterError(ValueError, TypeError):
    """Both kinds of error, as in scikit-learn."""


class Rule(NamedTuple):
    """What a parameter may be. `a | b` allows either."""

    description: str
    allows: Callable[[Any], bool]

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.allows(value) or other.allows(value),
        )

    def check(self, value: Any, name: str, owner: str) -> None:
        if not self.allows(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {self.description}. "
                f"Got {value!r} instead."
            )


def integer(least: int, most: float = math.inf) -> Rule:
    return Rule(
        f"an int in the range [{least}, {f'{most}]' if most < math.inf else 'inf)'}",
        lambda value: isinstance(value, Integral) and least <= int(value) <= most,
    )


def number(low: float = -math.inf, high: float = math.inf, ends: str = "[)") -> Rule:
    """A real number in an interval; `ends` says, as brackets, which ends belong to it."""

    def allows(value: Any) -> bool:
        return isinstance(value, Real) and (
            low < float(value) < high
            or (value == low and ends[0] == "[")
            or (value == high and ends[1] == "]")
        )

    return Rule(f"a number in {ends[0]}{low:g}, {high:g}{ends[1]}", allows)


def one_of(*options: str) -> Rule:
    return Rule(
        f"one of {', '.join(map(repr, options))}",
        lambda value: isinstance(value, str) and value in options,
    )


def instance(description: str, *kinds: Any) -> Rule:
    return Rule(description, lambda value: isinstance(value, kinds))


def list_of(item: Rule) -> Rule:
    def allows(values: Any) -> bool:
        is_list = isinstance(values, list | tuple | range | np.ndarray) and np.ndim(values) == 1
        return is_list and len(values) > 0 and all(map(item.allows, values))

    return Rule(f"a non-empty list, each item {item.description}", allows)


NONE = Rule("None", lambda value: value is None)
CALLABLE = Rule("a callable", callable)
ARRAY = Rule("an array", lambda value: np.ndim(value) > 0)
BOOLEAN = instance("a bool", bool, np.bool_)
POSITIVE = number(0, ends="()")
N_JOBS = NONE | Rule(
    "an int other than 0", lambda value: isinstance(value, Integral) and value != 0
)
VERBOSE = BOOLEAN | integer(0)
SEED = NONE | integer(0, 2**32 - 1) | instance("a RandomState", np.random.RandomState)
SPLITS = (
    NONE
    | integer(2)
    | Rule(
        "a splitter or an iterable of splits",
        lambda value: (
            not isinstance(value, str) and (hasattr(value, "split") or isinstance(value, Iterable))
        ),
    )
)
UNSET = one_of("deprecated")  # scikit-learn's default for a parameter that it is retiring
