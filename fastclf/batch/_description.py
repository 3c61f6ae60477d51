"""What a model file holds, and what this installation runs on."""

import math
from typing import Any

from sklearn.pipeline import Pipeline

import fastclf
from fastclf._core.workers import allowed_threads
from fastclf.batch._labels import spellings
from fastclf.batch._model import Model
from fastclf.io._formats import is_path
from fastclf.kernels.cpu import PATH


def _plain(value: Any) -> Any:
    is_plain = isinstance(value, bool | int | str | None) or (
        isinstance(value, float) and math.isfinite(value)
    )
    return value if is_plain else " ".join(repr(value).split())


def _columns(model: Model) -> dict[str, Any]:
    schema, plan = model.columns, model.preparation

    def name(j: int) -> str:
        return schema.names[j] if schema.names else str(j)

    hidden = "own label", "sep", "dates", "like days"
    facts = {key: value for key, value in schema.facts.items() if key not in hidden}
    label = None
    if schema.label is not None:
        label = "its own" if schema.facts.get("own label") else name(schema.label)
    return facts | {
        "label": label,
        "numbers": [*map(name, schema.numbers)] if schema.names else len(schema.numbers),
        "categories": dict(zip(map(name, schema.categories), plan["categories"], strict=True)),
        "texts": [*map(name, schema.texts)],
        "scaled": len(plan["scale"]) > 0,
    }


def describe(model: Any = None) -> dict[str, Any]:
    """A model's classes, columns and parameters; without one, the vector path and the threads.

    The model may be a path. The result can be written as JSON.
    """
    if model is None:
        return {
            "version": fastclf.__version__,
            "vector path": PATH.name,
            "threads": allowed_threads(),
        }
    model = fastclf.load(model) if is_path(model) else model
    estimator = model.estimator if isinstance(model, Model) else model
    steps = (
        [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]
    )
    facts: dict[str, Any] = {"model": " > ".join(type(step).__name__ for step in steps)}
    if hasattr(getattr(model, "classes_", None), "dtype"):
        facts["classes"] = spellings(model.classes_)
    if hasattr(model, "n_features_in_"):
        facts["features"] = int(model.n_features_in_)
    if isinstance(model, Model):
        facts |= _columns(model)
    elif hasattr(model, "feature_names_in_"):
        facts["columns"] = [*model.feature_names_in_]
    return facts | {
        "parameters": {k: _plain(v) for k, v in estimator.get_params().items() if k != "steps"}
    }
