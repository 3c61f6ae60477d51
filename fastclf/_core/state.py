"""Checking fitted arrays. Kernels check no bounds, and a model may come from an altered file."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastclf._core.estimator import Estimator
from fastclf._core.rows import Rows, storage_dtype
from fastclf._core.sparse import checked_csr

ANY_KIND = "biufmMOSUT"
Shape = tuple[int | None, ...]  # None is any size


def _has_form(value: Any, shape: Shape, kinds: str) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype.kind not in kinds:
        return False
    if value.dtype == np.float16 and kinds == "f":  # which no kernel takes
        return False
    return value.shape == shape or (
        value.ndim == len(shape)
        and all(want in (None, size) for want, size in zip(shape, value.shape, strict=True))
    )


class CheckedState(Estimator):
    classes_: Any

    def _require(self, holds: Any, name: str) -> None:
        if not holds:
            raise ValueError(
                f"This {type(self).__name__} is damaged: `{name}` does not fit the rest of it."
            )

    def _expect(
        self, name: str, *shape: int | None, kinds: str = "f", optional: bool = False
    ) -> None:
        value = vars(self).get(name)
        self._require((optional and value is None) or _has_form(value, shape, kinds), name)

    def _expect_each(self, name: str, shapes: list[Any], kinds: str = "f") -> None:
        """As `_expect`, for a list of arrays."""
        values = vars(self).get(name)
        self._require(
            isinstance(values, list)
            and len(values) == len(shapes)
            and all(_has_form(*pair, kinds) for pair in zip(values, shapes, strict=True)),
            name,
        )

    def _expect_columns(self, name: str, kinds: str) -> None:
        """A list with an array of any length for each column."""
        values = vars(self).get(name)
        self._require(isinstance(values, list) and len(values) == self.n_features_in_, name)
        self._expect_each(name, [(None,)] * self.n_features_in_, kinds)

    def _expect_rows(self, name: str, count: int, allow_nan: bool = False) -> None:
        """Training rows, as `Rows.copy` gives them."""
        rows: Any = vars(self).get(name)
        shape, dtype = getattr(rows, "shape", ()), getattr(rows, "dtype", None)
        self._require(shape == (count, self.n_features_in_) and min(shape) > 0, name)
        self._require(dtype is not None and dtype == storage_dtype(dtype), name)
        self._require(not sp.issparse(rows) or checked_csr(rows).has_canonical_format, name)
        self._require(not sp.issparse(rows) or rows.format == "csr", name)
        for _, batch in Rows(rows, name, allow_nan).batches(1 << 12):
            batch.read()

    def _expect_weights(self, name: str, count: int, optional: bool = False) -> None:
        self._expect(name, count, optional=optional)
        weights = vars(self).get(name)
        self._require(weights is None or ((weights >= 0) & (weights < np.inf)).all(), name)

    def _expect_indices(self, name: str, limit: int, *shape: int | None) -> None:
        self._expect(name, *shape, kinds="i")
        indices = vars(self)[name]
        self._require(((indices >= 0) & (indices < limit)).all(), name)

    def _fitted_shape(self) -> tuple[int, int]:
        """The numbers of classes and of columns, to check the other arrays against."""
        self._expect("classes_", None, kinds=ANY_KIND)
        classes, width = len(self.classes_), self.n_features_in_
        self._require(classes, "classes_")
        self._require(isinstance(width, Integral) and width > 0, "n_features_in_")
        self._expect("class_count_", classes)
        self._expect("feature_names_in_", width, kinds="OU", optional=True)
        return classes, width
