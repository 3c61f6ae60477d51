"""What every format offers: numbered columns, and rows in pieces that threads can parse."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self
from unicodedata import normalize

import numpy as np
import pyarrow as pa

PIECE_BYTES = 1 << 22


class DataError(ValueError):
    """Data cannot be read, or does not suit the model. The message says where and why."""


@dataclass(frozen=True)
class Reading:
    """How to read a file. Whatever is None is found from the file."""

    format: str | None = None
    encoding: str | None = None
    sep: str | None = None
    quote: str | None = None  # "none" for no quoting
    decimal: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    sheet: str | None = None
    x: str | None = None
    y: Any = None  # a key or a path; for an array in memory, its labels


class Hints(NamedTuple):
    """What a trained model knows about the files that it takes."""

    facts: dict[str, Any]  # the training file's own
    features: int
    names: list[str]  # of the features, if they had any
    categories: list[list[str]]


class Wanted(NamedTuple):
    """Columns by position. A piece should have about `rows` rows at most."""

    numbers: Sequence[int]
    cells: Sequence[int]
    rows: int = 1 << 17


class Batch(NamedTuple):
    numbers: Any  # an array or CSR matrix, with NaN for a gap
    cells: dict[int, pa.Array]  # as stored; text is as spelled
    place: Callable[[int], str]  # a row's place in the file, for messages
    share: float  # of the source's `size`
    dates: frozenset[int] = frozenset()  # the columns of `numbers` that were dates


Piece = Callable[[], Batch]


def plain_name(name: str) -> str:
    """Names are the same if they differ only in case, width or spacing."""
    return " ".join(normalize("NFKC", name).casefold().replace("_", " ").split())


def listed(names: Sequence[Any], most: int = 12) -> str:
    return ", ".join(map(repr, names[:most])) + ", ..." * (len(names) > most)


class Source:
    """An open file. If it `has_own_label`, that is the last of its `width` columns."""

    width: int
    names: list[str] | None = None
    has_own_label = False
    index_columns: Sequence[int] = ()  # features only if they are given a kind
    size: float | None = None  # for progress bars
    unit = "row"
    guesses_kinds = False  # from the first rows, so that later ones may prove it wrong

    def __init__(self, name: str, reading: Reading, hints: Hints | None) -> None:
        self.name, self.reading, self.hints = name, reading, hints
        self.facts: dict[str, Any] = {}  # what a model must remember to read later files alike
        self.resources = ExitStack()

    def open(self, data: Any) -> None:
        """Find the columns."""
        raise NotImplementedError

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        raise NotImplementedError

    def category_columns(self, among: Sequence[int]) -> list[int]:
        """Those that do not hold numbers, judged by the first rows."""
        return []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()

    def error(self, problem: str, place: str = "") -> DataError:
        return DataError(f"{self.name}{', ' * bool(place)}{place}: {problem}")

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """Libraries raise many kinds of error on a damaged file. Give them the file's name."""
        try:
            yield
        except DataError, ImportError, MemoryError:
            raise
        except UnicodeError as error:
            problem = (
                f"its text is not in the expected encoding ({error}). Name it with --encoding."
            )
            raise self.error(problem) from error
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise
            cause = str(error).removeprefix(f"{self.name}: ")
            problem = f"cannot be read as {self.facts.get('format', 'data')}: {cause}"
            raise self.error(problem) from error

    def column_name(self, position: int) -> str:
        """For an output's header."""
        if self.names:
            return self.names[position]
        return "label" if self.has_own_label and position == self.width - 1 else str(position)

    def title(self, position: int) -> str:
        return f"column {self.names[position]!r}" if self.names else f"column {position}"

    def position(self, column: str | int) -> int:
        """Of a column's name, or of its number from 0. Negative numbers count from the end."""
        if isinstance(column, str):
            for same in (str, plain_name):
                found = [j for j, name in enumerate(self.names or ()) if same(name) == same(column)]
                if len(found) > 1:
                    raise self.error(f"{len(found)} columns are named {column!r}. Rename them.")
                if found:
                    return found[0]
            if column == "label" and self.has_own_label:
                return self.width - 1
        if str(column).removeprefix("-").isdecimal() and -self.width <= int(column) < self.width:
            return int(column) % self.width
        known = listed(self.names) if self.names else f"numbered from 0 to {self.width - 1}"
        raise self.error(f"it has no column {column!r}. Its columns are {known}.")


def as_index(positions: Sequence[int]) -> Any:
    """An index for NumPy that makes no copy if it can."""
    if isinstance(positions, range):
        return slice(positions.start, positions.stop, positions.step)
    return np.asarray(positions, np.intp)


def row_places(first: int, unit: str = "row") -> Callable[[int], str]:
    return lambda row: f"{unit} {first + row + 1}"
