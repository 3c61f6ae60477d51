"""Labels as a file spells them, and their codes. Estimators are fitted on the codes."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fastclf.io._cells import NUMBER, spelling
from fastclf.io._source import DataError, listed


def _value(spelled: str) -> Any:
    """What two spellings of one label share: +1 and 1.0 do, but the codes 01 and 1 do not.

    The test files of some public data sets end each label with a full stop.
    """
    if re.match(NUMBER, spelled) and not re.match(r"[-+]?0\d", spelled):
        return int(spelled) if re.fullmatch(r"[-+]?\d{1,40}", spelled) else float(spelled)
    return spelled.lower() if spelled.lower() in ("true", "false") else spelled.removesuffix(".")


def as_arrow(classes: np.ndarray) -> pa.Array:
    return pa.array(classes.tolist() if classes.dtype.kind in "OU" else classes)


def spellings(classes: np.ndarray) -> list[str]:
    return list(spelling(as_arrow(classes)).to_pylist())


def sorted_classes(labels: set[Any]) -> np.ndarray:
    """Texts that are all numbers go in the order of those, as they would in Python."""
    if all(isinstance(label, str) for label in labels):
        by_number = all(re.match(NUMBER, label) for label in labels)
        return np.array(sorted(labels, key=lambda text: (by_number and float(text), text)), object)
    classes = np.array(sorted(labels))
    if classes.dtype.kind != "f":
        return classes
    if not (is_whole := (classes == np.floor(classes)) & (np.abs(classes) < 2**63)).all():
        raise DataError(
            f"The labels include {classes[~is_whole][0]}, so they are no classes. Name the label "
            "with --label, or its array with --y."
        )
    return classes.astype(np.int64)


def codes_in(spelled: list[str], known: list[str]) -> list[int]:
    """Each one's place in `known`, or -1."""
    exact, values = {text: code for code, text in enumerate(known)}, {}
    for code, text in enumerate(known):
        values[_value(text)] = -1 if _value(text) in values else code
    return [exact[text] if text in exact else values.get(_value(text), -1) for text in spelled]


def codes_of(labels: pa.Array, known: list[str]) -> np.ndarray:
    """-1 where a row has no label. Labels that are not `known` are added to it."""
    coded = labels.dictionary_encode()
    spelled = spelling(coded.dictionary).to_pylist()
    codes = codes_in(spelled, known)
    for at, code in enumerate(codes):
        if code < 0:
            codes[at] = len(known)
            known.append(spelled[at])
    return np.array([*codes, -1])[np.asarray(coded.indices.fill_null(-1))]


def keyed_by_code(parameters: dict[str, Any], known: list[str]) -> dict[str, Any]:
    """Those parameters that name labels, with codes in their place."""

    def recoded(name: str, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        codes = codes_in([*map(str, table)], known)
        if -1 in codes:
            label = [*table][codes.index(-1)]
            raise DataError(f"{name} has the label {label!r}, but the classes are {listed(known)}.")
        return {
            code: recoded(name, value) for code, value in zip(codes, table.values(), strict=True)
        }

    names = [name for name in parameters if name.endswith(("class_weight", "costs"))]
    return {name: recoded(name, parameters[name]) for name in names}
