"""Which columns are features, of which kind, and where they are in another file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fastclf.io._source import Source, listed, plain_name

Column = str | int
LAST = -1


def _compact(positions: Sequence[int]) -> Sequence[int]:
    """As a range if they are one. Sparse files have millions of columns."""
    if isinstance(positions, range) or not positions:
        return positions
    whole = range(positions[0], positions[0] + len(positions))
    return whole if [*whole] == positions else positions


def as_list(columns: Column | Iterable[Column] | None) -> list[Column]:
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return [*columns]
    return [] if columns is None else [columns]


def positions_of(source: Source, columns: Any) -> list[int]:
    """Of a column or a list of them. A text that is no column's name may list several by commas."""
    parts: list[Column] = []
    for column in as_list(columns):
        if isinstance(column, str) and plain_name(column) not in map(
            plain_name, source.names or ()
        ):
            parts += map(str.strip, column.split(","))
        else:
            parts.append(column)
    return [*map(source.position, parts)]


class Schema(NamedTuple):
    """Columns by their positions in one file."""

    names: list[str] | None
    width: int
    label: int | None
    numbers: Sequence[int]
    categories: list[int]
    texts: list[int]
    facts: dict[str, Any]

    @classmethod
    def of(cls, source: Source, label: Column | None, choices: dict[str, Any]) -> Schema:
        """`choices` has the columns of "ignore", "text", "categorical" and "numeric"."""
        at = None if label is None else source.position(label)
        everything = {
            name for name in ("categorical", "numeric") if as_list(choices.get(name)) == ["all"]
        }
        roles: dict[int, str] = {} if at is None else {at: "label"}
        for role in {"ignore", "text", "categorical", "numeric"} - everything:
            for j in positions_of(source, choices.get(role)):
                if (j, role) != (at, "categorical") and roles.setdefault(j, role) != role:
                    both = " and ".join(f"--{name}" for name in sorted([role, roles[j]]))
                    default = " The label is the last column, unless --label names another."
                    raise source.error(f"{source.title(j)} is both {both}.{default * (j == at)}")
        roles = dict.fromkeys(source.index_columns, "ignore") | roles
        stop = source.width - (source.has_own_label or at == source.width - 1)
        rest: Sequence[int] = range(stop)
        if any(j < stop and role != "numeric" for j, role in roles.items()):
            rest = [j for j in rest if roles.get(j, "numeric") == "numeric"]
        found = rest if "categorical" in everything else []
        if not everything:
            with source.blaming():
                found = source.category_columns(rest)
        categories = {j for j in found if j not in roles}
        numbers = _compact([j for j in rest if j not in categories] if categories else rest)
        categories |= {j for j, role in roles.items() if role == "categorical"}
        texts = sorted(j for j, role in roles.items() if role == "text")
        facts = source.facts | {"own label": source.has_own_label}
        schema = cls(source.names, source.width, at, numbers, sorted(categories), texts, facts)
        if not schema.features:
            raise source.error("it has no column besides the label. Is --sep needed?")
        if twice := [name for name, count in Counter(schema.feature_names).items() if count > 1]:
            raise source.error(f"more than one column is named {listed(twice)}. Rename them.")
        return schema

    def is_consistent(self) -> bool:
        """For one that comes from a model file."""
        numbers, names = self.numbers, self.names
        ends = [*numbers[:1], *numbers[-1:]] if isinstance(numbers, range) else numbers
        used = [*ends, *self.categories, *self.texts, 0 if self.label is None else self.label]
        dated = [*self.facts.get("dates", ()), *self.facts.get("like days", ())]
        return (
            isinstance(self.width, int)
            and all(isinstance(at, int) and 0 <= at < len(numbers) for at in dated)
            and 0 < self.features <= self.width
            and all(isinstance(j, int) and 0 <= j < self.width for j in used)
            and all(isinstance(name, str) for name in names or ())
            and (names is None or len(names) == self.width)
        )

    @property
    def features(self) -> int:
        return len(self.numbers) + len(self.categories) + len(self.texts)

    @property
    def positions(self) -> Sequence[int]:
        """Of the features, in the file's order."""
        others = [*self.categories, *self.texts]
        return sorted([*self.numbers, *others]) if others else self.numbers

    @property
    def feature_names(self) -> list[str]:
        return [self.names[j] for j in self.positions] if self.names else []

    def _by_name(self, source: Source) -> tuple[dict[int, int], int | None]:
        assert self.names
        assert source.names
        exact, plain = Counter(source.names), Counter(map(plain_name, source.names))
        places = {name: j for j, name in enumerate(source.names) if exact[name] == 1}

        def find(j: int) -> int | None:
            name = self.names[j]  # type: ignore[index]
            if name in places:
                return places[name]
            return source.position(name) if plain_name(name) in plain else None

        found = {j: find(j) for j in self.positions}
        if missing := [self.names[j] for j, at in found.items() if at is None]:
            raise source.error(
                f"it lacks the column{'s' * (len(missing) > 1)} {listed(missing)}. It has "
                f"{listed(source.names)}. If those are data, pass --no-header."
            )
        if len({*found.values()}) < len(found):
            raise source.error(
                "two of the model's columns match one of its own. Spell them exactly."
            )
        return found, None if self.label is None else find(self.label)  # type: ignore[return-value]

    def _by_position(self, source: Source, label: int | None) -> tuple[Any, int | None]:
        """The file has all the training file's columns or only the features, and maybe a label."""
        own = self.facts.get("own label") or self.label is None
        if source.has_own_label:
            label = source.width - 1
        elif (
            label is None
            and source.width == self.width
            and self.label is not None
            and not (own and source.names)
        ):
            label = self.label
        spare = bool(self.facts.get("own label")) if self.label is None else 1
        count = source.width - (label is not None)
        if count == self.features:
            order = self.positions
        elif count == self.width - spare:
            order = (
                range(self.width - spare)
                if self.label in (None, self.width - 1)
                else [j for j in range(self.width) if j != self.label]
            )
        else:
            advice = " If one is the label, name it with --label." * (count == self.features + 1)
            raise source.error(
                f"it has {count:,} columns, but the model takes {self.features:,}.{advice}"
            )
        if order == range(count) and label in (None, count):
            return None, label
        return dict(zip(order, (j for j in range(source.width) if j != label), strict=True)), label

    def within(self, source: Source, label: Column | None = None) -> Schema:
        """The same columns in another file: by name if both have names, and else by position."""
        shape, given = self.facts.get("shape"), source.facts.get("shape")
        if shape and given and [n for n in shape if n > 1] != [n for n in given if n > 1]:
            raise source.error(f"its images have the shape {given}, and the model's had {shape}.")
        asked = None if label is None else source.position(label)
        places, at = (
            self._by_name(source)
            if self.names and source.names
            else self._by_position(source, asked)
        )

        def moved(positions: Sequence[int]) -> Any:
            return positions if places is None else [places[j] for j in positions]

        numbers, others = _compact(moved(self.numbers)), (moved(self.categories), moved(self.texts))
        return Schema(
            source.names, source.width, at if asked is None else asked, numbers, *others, self.facts
        )
