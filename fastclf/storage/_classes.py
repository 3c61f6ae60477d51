"""The closed list of classes that a model file may hold."""

import inspect
from functools import cache
from importlib import import_module
from numbers import Integral
from typing import Any

import fastclf
from fastclf._core.estimator import Estimator

# Besides these, every public estimator of fastclf, as "fastclf.Name".
_LISTED = {
    "fastclf.batch": "Model",
    "sklearn.compose": "ColumnTransformer make_column_selector",
    "sklearn.decomposition": "PCA TruncatedSVD",
    "sklearn.feature_extraction": "DictVectorizer FeatureHasher",
    "sklearn.feature_extraction.text": (
        "CountVectorizer HashingVectorizer TfidfTransformer TfidfVectorizer"
    ),
    "sklearn.feature_selection": "VarianceThreshold",
    "sklearn.impute": "MissingIndicator SimpleImputer",
    "sklearn.model_selection": (
        "GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut PredefinedSplit "
        "ShuffleSplit StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit"
    ),
    "sklearn.multiclass": "OneVsOneClassifier OneVsRestClassifier",
    "sklearn.pipeline": "FeatureUnion Pipeline",
    "sklearn.preprocessing": (
        "Binarizer FunctionTransformer KBinsDiscretizer LabelBinarizer LabelEncoder MaxAbsScaler "
        "MinMaxScaler Normalizer OneHotEncoder OrdinalEncoder PolynomialFeatures PowerTransformer "
        "QuantileTransformer RobustScaler StandardScaler TargetEncoder"
    ),
}
# Beyond these, scikit-learn's compiled code divides by 0, or its loops do not end.
_LIMITS = {
    "FeatureHasher": {"n_features": (1, 2**31 - 1)},
    "HashingVectorizer": {"n_features": (1, 2**31 - 1)},
    "PolynomialFeatures": {"_max_degree": (0, 10_000)},
}


def class_named(name: str) -> type | None:
    module, _, own = name.rpartition(".")
    if own in _LISTED.get(module, "").split():
        return getattr(import_module(module), own)
    kind = getattr(fastclf, own) if module == "fastclf" and own in dir(fastclf) else None
    return kind if isinstance(kind, type) and issubclass(kind, Estimator) else None


def name_of(kind: type) -> str | None:
    """The name that a listed class is stored under. A subclass of one is not listed."""
    modules = [m for m in ("fastclf", *_LISTED) if f"{kind.__module__}.".startswith(f"{m}.")]
    names = (f"{module}.{kind.__name__}" for module in modules)
    return next((name for name in names if class_named(name) is kind), None)


@cache
def default_parameters(kind: type) -> dict[str, Any]:
    """For a file that was written before one of fastclf's estimators gained a parameter."""
    parameters = inspect.signature(kind).parameters if issubclass(kind, Estimator) else {}
    return {name: p.default for name, p in parameters.items() if p.default is not p.empty}


def checked_state(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """Refuse what would make an object do more than compute on its input.

    fastclf's estimators check their own arrays as they are restored.
    """
    for name in state:
        if name == "_derived" or name.startswith("__") or callable(getattr(kind, name, None)):
            raise ValueError(f"{kind.__name__} cannot have an attribute {name!r}")
    if not isinstance(state.get("n_features_in_", 0), Integral):
        raise ValueError(f"the n_features_in_ of {kind.__name__} is not a whole number")
    for name, (least, most) in _LIMITS.get(kind.__name__, {}).items():
        if not least <= state.get(name, least) <= most:
            raise ValueError(f"the {name} of {kind.__name__} is not from {least} to {most:,}")
    if state.get("input", "content") != "content":
        raise ValueError(f"{kind.__name__} would open files; it must have input='content'")
    if "vocabulary_" in state:  # SciPy does not check the columns of the matrices made from it
        columns = sorted(state["vocabulary_"].values())
        if columns != list(range(len(columns))):
            raise ValueError(f"the vocabulary of {kind.__name__} does not number its columns")
    # A pipeline's cache is a folder of pickles on the machine that fitted it.
    return {**state, "memory": None} if "memory" in state else state
