"""Checking y and sample weights, and coding labels."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fastclf._core.rows import Rows

_COUNTED_LABEL_RANGE = 1 << 16


def check_y(y: Any, rows: Rows, multi_output: bool = False) -> np.ndarray:
    """y as an array with an entry, or if `multi_output` a row, for each row of X."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sp.issparse(y):
        y = y.toarray()
    if np.ma.is_masked(y):
        raise ValueError("y has masked values. Drop their rows first.")
    given, y = y, np.asarray(y)
    if y.dtype.kind == "U" and isinstance(given, list | tuple):
        # NumPy would turn a gap among texts into the text "nan", and the number 1 into "1".
        as_given = np.array(given, dtype=object)
        y = y if all(isinstance(label, str) for label in as_given.flat) else as_given
    if y.ndim != 1 and not (multi_output and y.ndim == 2 and y.shape[1] > 0):
        y = column_or_1d(y, warn=True)
    if len(y) != len(rows):
        transposed = len(y) == rows.shape[1] or y.shape[1:] == (len(rows),)
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{len(rows)}, {len(y)}]."
            + " X or y looks transposed: each needs one row a sample, as X.T or y.T may have."
            * transposed
        )
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError(f"Input y contains {'NaN' if np.isnan(y).any() else 'infinity'}.")
    return y


def check_numeric_y(y: Any, rows: Rows, multi_output: bool = False) -> np.ndarray:
    """A float64 copy of a regression target."""
    y = check_y(y, rows, multi_output)
    try:
        return check_y(np.array(y, np.float64, order="C"), rows, multi_output)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold finite numbers: {error}") from error


def check_labels(y: Any, rows: Rows, multi_output: bool = False) -> np.ndarray:
    """As `check_y`; a single column becomes 1-D."""
    y = check_y(y, rows, multi_output)
    if y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        return y[:, 0]
    return y


def encode_labels(
    y: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes of 1-D labels, and each row's position among them as int32.

    A class whose rows all have weight 0 is left out, and its rows get position 0.
    """
    classes, codes = _distinct(y)
    if weights is not None:
        present = np.bincount(codes, weights) > 0
        classes, codes = classes[present], (present * (np.cumsum(present) - 1))[codes]
    return classes, codes.astype(np.int32, copy=False)


def _distinct(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if y.dtype.kind in "iu" and y.min() >= 0 and y.max() < _COUNTED_LABEL_RANGE:
        y_index = y.astype(np.intp, copy=False)
        present = np.bincount(y_index) > 0
        return np.flatnonzero(present).astype(y.dtype), (np.cumsum(present) - 1)[y_index]
    if y.dtype.kind == "O":
        return _distinct_objects(y)
    classes = np.unique(y)
    if y.dtype.kind == "f" and (classes != np.floor(classes)).any():
        check_classification_targets(y)  # raises scikit-learn's message for a regression target
    if y.dtype.kind in "mM" and np.isnat(classes).any():
        raise ValueError("Input y contains NaT. Drop the rows without a label.")
    return classes, np.searchsorted(classes, y)


def _distinct_objects(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        labels = sorted(set(y))
        if any(label is None or label != label for label in labels):
            raise TypeError("a label is missing")
    except TypeError as error:
        kinds = ", ".join(sorted({type(label).__name__ for label in y}))
        raise ValueError(
            f"Unknown label type: y holds {kinds}. Labels must be of one sortable type, with "
            "none missing (None, NaN or NA)."
        ) from error
    if any(isinstance(label, float) and not label.is_integer() for label in labels):
        raise ValueError("Unknown label type: continuous. A classifier needs discrete classes.")
    position = {label: code for code, label in enumerate(labels)}
    codes = np.fromiter(map(position.__getitem__, y), np.int32, len(y))
    return np.fromiter(labels, object, len(labels)), codes


def check_weights(sample_weight: Any, rows: Rows) -> np.ndarray | None:
    """A float64 copy of the weights: finite, not negative and not all 0."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(rows), sample_weight)
    weights: np.ndarray = check_array(
        sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        order="C",
        copy=True,
        input_name="sample_weight",
    )
    if weights.shape != (len(rows),):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(len(rows),)}.")
    if weights.min() < 0:
        raise ValueError(f"Negative values in data passed to `sample_weight`: {weights.min():g}.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def places_among(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Where each label is among the classes, or -1."""
    position = dict(zip(classes.tolist(), range(len(classes)), strict=True))
    return np.array([position.get(label, -1) for label in labels.tolist()], np.int32)


def declared_places(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    places = places_among(labels, classes)
    if (places < 0).any():
        raise ValueError(
            f"The target label(s) {labels[places < 0]} in y do not exist in the initial classes "
            f"{classes}."
        )
    return places


def codes_among(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    seen, codes = encode_labels(y)
    return np.asarray(declared_places(seen, classes)[codes])


def declared_classes(classes: Any, known: Any) -> np.ndarray:
    """The classes of a `partial_fit`. `known` are those of earlier calls, or None."""
    if classes is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return np.asarray(known)
    listed = np.asarray(list(classes) if isinstance(classes, set) else classes)
    if listed.ndim != 1 or not len(listed):
        raise ValueError(f"classes must be a list of labels, not {classes!r}.")
    declared = encode_labels(listed)[0]
    if known is not None and declared.tolist() != known.tolist():
        raise ValueError(
            f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {known!r}."
        )
    return declared if known is None else np.asarray(known)


def indicators(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """An int32 column of 0 and 1 for each class, or only for the second of two."""
    return np.asarray(codes[:, None] == np.arange(n_classes == 2, n_classes), np.int32)


def check_tags(y: np.ndarray) -> np.ndarray:
    """A matrix with a column for each of several labels, as int32."""
    if y.dtype.kind not in "biuf" or not ((y == 0) | (y == 1)).all():
        raise ValueError(
            "A y of several columns must hold only 0 and 1, a column for each label. Multioutput "
            "target data is not supported."
        )
    return np.ascontiguousarray(y, np.int32)
