"""A model as a JSON value and a list of arrays, and back.

What JSON has stands for itself. Anything else is an object with one key, its tag.
"""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastclf._core.sparse import checked_csr
from fastclf.storage._classes import checked_state, class_named, default_parameters, name_of

ARRAY_KINDS = "biufUSmM"
# A range, or an array of empty rows, takes no room in a file until some code lists its items.
MOST_FREE_ITEMS = 1 << 20
_PLAIN = {type(None), bool, int, str}
_SPARSE = {f"{form}_{kind}" for form in ("csr", "csc") for kind in ("array", "matrix")}
_PYTHON_TYPES = {kind.__name__: kind for kind in (bool, int, float, str, object)}


class Form(NamedTuple):
    """How a kind of value is taken apart into a list of simpler ones, and built from that."""

    holds: Callable[[Any], bool]
    parts: Callable[[Any], list[Any]]
    build: Callable[..., Any]


def _exactly(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: type(value) in kinds


def _is_pandas(value: Any, name: str) -> bool:
    return any(
        k.__name__ == name and k.__module__.startswith("pandas") for k in type(value).__mro__
    )


def _collection(kind: type) -> Form:
    return Form(_exactly(kind), list, lambda *items: kind(items))


def _as_text(kind: type, write: Callable[[Any], str], read: Callable[[str], Any]) -> Form:
    return Form(_exactly(kind), lambda value: [write(value)], read)


def _stepped(kind: type) -> Form:
    return Form(_exactly(kind), lambda value: [value.start, value.stop, value.step], kind)


def _is_dtype_class(value: Any) -> bool:
    is_class = isinstance(value, type)
    return is_class and (issubclass(value, np.number | np.bool_) or value in _PYTHON_TYPES.values())


def _dtype_class(name: str) -> type:
    kind = _PYTHON_TYPES.get(name) or vars(np)[name.removeprefix("numpy.")]
    if not _is_dtype_class(kind):
        raise ValueError(f"{name} is not a type of number")
    return kind


def _scalar(name: str, value: Any) -> np.generic:
    kind = np.dtype(name)
    if kind.kind not in "biufU" or type(value) not in (bool, int, float, str):
        raise ValueError(f"{value!r} of type {name} is not a scalar")
    return kind.type(value)


def _sparse(name: str, shape: Any, data: Any, indices: Any, starts: Any) -> Any:
    if name not in _SPARSE or data.dtype.kind not in "biuf":
        raise ValueError(f"{name!r} of {data.dtype} is not a sparse matrix")
    matrix = getattr(sp, name)((data, indices, starts), shape=shape)
    checked_csr(matrix if matrix.format == "csr" else matrix.T, "An array")
    return matrix


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    if not 0 <= state[2] <= len(state[1]):  # NumPy would read its key there
        raise ValueError("a random state's position is outside its key")
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


def _pandas(name: str) -> Callable[..., Any]:
    def build(values: Any, *axes: Any) -> Any:
        if type(values) is not list and not getattr(
            values, "ndim", 0
        ):  # one value would fill any shape
            raise ValueError(f"a {name} has no array of values")
        return getattr(import_module("pandas"), name)(values, *axes)

    return build


_FORMS = {
    "tuple": _collection(tuple),
    "set": _collection(set),
    "frozenset": _collection(frozenset),
    "dict": Form(
        lambda value: isinstance(value, dict),
        lambda value: [list(value), list(value.values())],
        lambda keys, values: dict(zip(keys, values, strict=True)),
    ),
    "float": _as_text(float, repr, float),
    "bytes": _as_text(bytes, bytes.hex, bytes.fromhex),
    "decimal": _as_text(Decimal, str, Decimal),
    **{
        kind.__name__: _as_text(kind, kind.isoformat, kind.fromisoformat)
        for kind in (datetime.date, datetime.time, datetime.datetime)
    },
    "range": _stepped(range),
    "slice": _stepped(slice),
    "scalar": Form(
        lambda value: isinstance(value, np.generic) and value.dtype.kind in "biufU",
        lambda value: [value.dtype.name if value.dtype.kind != "U" else "str", value.item()],
        _scalar,
    ),
    "objects": Form(
        lambda value: type(value) is np.ndarray and value.dtype.kind in "OT",
        lambda value: [list(value.shape), value.ravel().tolist()],
        lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
    ),
    "sparse": Form(
        lambda value: sp.issparse(value) and type(value).__name__ in _SPARSE,
        lambda m: [type(m).__name__, tuple(map(int, m.shape)), m.data, m.indices, m.indptr],
        _sparse,
    ),
    "dtype": Form(
        lambda value: isinstance(value, np.dtype) and value.kind in f"{ARRAY_KINDS}O",
        lambda value: [value.str],
        np.dtype,
    ),
    "dtype class": Form(
        _is_dtype_class,
        lambda kind: ["numpy." * issubclass(kind, np.generic) + kind.__name__],
        _dtype_class,
    ),
    "random state": Form(
        lambda value: type(value) is np.random.RandomState,
        lambda value: [value.get_state()],
        _random_state,
    ),
    "index": Form(
        lambda value: _is_pandas(value, "Index"), lambda index: [index.tolist()], _pandas("Index")
    ),
    "series": Form(
        lambda value: _is_pandas(value, "Series"),
        lambda series: [series.to_numpy(), series.index],
        _pandas("Series"),
    ),
    "frame": Form(
        lambda value: _is_pandas(value, "DataFrame"),
        lambda frame: [frame.to_numpy(), frame.index, frame.columns],
        _pandas("DataFrame"),
    ),
}


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._positions: dict[int, int] = {}  # an array that occurs twice is stored once

    def encode(self, value: Any, where: str) -> Any:
        """`where` names the value's place in the model, for the error if it cannot be stored."""
        kind = type(value)
        if kind in _PLAIN or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [item if type(item) in _PLAIN else self.encode(item, where) for item in value]
        if kind is np.ndarray or kind is np.memmap:
            if value.dtype.kind in ARRAY_KINDS:
                return {"array": self._position(value)}
        elif kind in (np.datetime64, np.timedelta64, np.bytes_):
            return {"element": self._position(np.array(value))}
        elif name := name_of(kind):
            return {"object": [name, self._attributes(value, where)]}
        for tag, form in _FORMS.items():
            if form.holds(value):
                return {tag: self.encode(form.parts(value), where)}
        what = f"an object of the class {kind.__module__}.{kind.__qualname__}"
        if callable(value) and hasattr(value, "__name__"):
            what = f"the callable {value.__name__!r}"
        raise TypeError(f"{where} holds {what}, which a model file cannot store.")

    def _position(self, array: np.ndarray) -> int:
        if id(array) not in self._positions:
            self._positions[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._positions[id(array)]

    def _attributes(self, value: Any, where: str) -> dict[str, Any]:
        own = type(value).__name__
        where = own if where == own else f"{where} > {own}"
        state = checked_state(type(value), value.__getstate__() or {})
        return {name: self.encode(part, f"{where}.{name}") for name, part in state.items()}


def decode(value: Any, arrays: list[np.ndarray], longest: int = MOST_FREE_ITEMS) -> Any:
    """No range may have more than `longest` items."""
    if type(value) is list:
        return [item if type(item) in _PLAIN else decode(item, arrays, longest) for item in value]
    if type(value) is not dict:
        return value
    ((tag, content),) = value.items()
    if tag in ("array", "element"):
        return arrays[content] if tag == "array" else arrays[content][()]
    if tag == "object":
        return _restored(content[0], content[1], arrays, longest)
    if tag not in _FORMS or type(content) is not list:
        raise ValueError(f"{tag!r} is not a kind of value")
    built = _FORMS[tag].build(*decode(content, arrays, longest))
    if tag == "range" and len(built) > longest:
        raise ValueError(f"{built} is too long")
    return built


def _restored(name: str, stored: dict[str, Any], arrays: list[np.ndarray], longest: int) -> Any:
    if (kind := class_named(name)) is None:
        raise ValueError(f"the class {name!r} is not one that this fastclf may load")
    # A sparse file's columns are one long range, which the model checks and never lists.
    limits = {"schema": 1 << 31} if name == "fastclf.batch.Model" else {}
    state = {key: decode(v, arrays, limits.get(key, longest)) for key, v in stored.items()}
    restored: Any = object.__new__(kind)
    state = default_parameters(kind) | checked_state(kind, state)
    getattr(restored, "__setstate__", vars(restored).update)(state)
    return restored
