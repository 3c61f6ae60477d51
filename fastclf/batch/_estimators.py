"""Estimators from short names and parameters."""

import difflib
import inspect
import re
from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

import fastclf
from fastclf._names import SHORT_NAMES


def _key(name: str) -> str:
    return re.sub(r"[-_]", "", name.lower())


def class_for(name: str) -> Any:
    """By short name or class name, in any case, with or without hyphens."""
    known = {_key(key): own for short, own in SHORT_NAMES.items() for key in (short, own)}
    if _key(name) not in known:
        raise ValueError(f"There is no model {name!r}. There are {', '.join(SHORT_NAMES)}.")
    return getattr(fastclf, known[_key(name)])


def estimator_for(model: Any, parameters: Mapping[str, Any] | None = None) -> Any:
    """A new estimator. An inner `estimator` may be a name too. An unset seed becomes 0."""
    given = dict(parameters or {})
    if isinstance(given.get("estimator"), str):
        given["estimator"] = class_for(given["estimator"])()
    if isinstance(model, str):
        signature = inspect.signature(kind := class_for(model))
        needed = [name for name, p in signature.parameters.items() if p.default is p.empty]
        if missing := [name for name in needed if name not in given]:
            raise ValueError(f"{model} needs the parameter {' and '.join(missing)}.")
        model = kind(**{name: given[name] for name in needed})
    estimator = clone(model).set_params(
        **{k: v for k, v in given.items() if k == "estimator" and hasattr(model, k)}
    )
    known = estimator.get_params()
    for name in sorted(given.keys() - known.keys()):
        near = difflib.get_close_matches(name, known, 1)
        advice = f"Did you mean {near[0]}?" if near else f"It has {', '.join(known)}."
        if name.startswith("estimator__") and known.get("estimator", "") is None:
            advice = "Name the inner model too, such as estimator=tree."
        raise ValueError(f"{type(estimator).__name__} has no parameter {name!r}. {advice}")
    seeds = {name: 0 for name, value in known.items() if name == "random_state" and value is None}
    return estimator.set_params(**seeds | given)
