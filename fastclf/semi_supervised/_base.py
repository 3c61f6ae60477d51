"""What the semi-supervised classifiers share: partial labels, and the graph of neighbours."""

from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin

from fastclf._core.estimator import Estimator
from fastclf._core.parameters import NONE, SEED, Rule, instance
from fastclf._core.rows import Rows, training_rows
from fastclf._core.state import ANY_KIND, CheckedState
from fastclf._core.targets import check_labels, encode_labels
from fastclf._engines.tables.columns import is_missing
from fastclf.neighbors import NearestNeighbors


class Partial(NamedTuple):
    rows: Any  # in the kernels' form
    codes: np.ndarray  # -1 for a row without a label
    labelled: np.ndarray
    unlabelled: np.ndarray


def _unmarked(y: Any, marker: Any) -> tuple[Any, np.ndarray]:
    """y with some label in place of each marker, and where those are."""
    as_given = isinstance(y, list | tuple) and len({*map(type, y)}) > 1
    labels = np.array(y, object) if as_given else np.asarray(y)
    if labels.ndim == 0:
        return y, np.empty(0, bool)
    if labels.dtype.kind == "f" and not is_missing(marker) and np.isnan(labels).any():
        raise ValueError(
            "Input y contains NaN. If that marks the rows without a label, pass unlabelled=None."
        )
    if is_missing(marker):
        is_marked = np.reshape([*map(is_missing, labels.flat)], labels.shape).astype(bool)
    elif labels.dtype.kind == "O":
        is_marked = np.vectorize(lambda label: not is_missing(label) and label == marker, [bool])(
            labels
        )
    else:  # NumPy turns -1 among texts into "-1"
        is_marked = np.asarray(labels == (str(marker) if labels.dtype.kind in "UT" else marker))
    if is_marked.any() and not is_marked.all():
        labels = np.where(is_marked, labels[~is_marked][:1], labels)
        labels = (
            np.array(labels.tolist())
            if as_given and len({*map(type, labels.flat)}) == 1
            else labels
        )
    elif is_marked.size and is_marked.all():
        raise ValueError(
            f"No row has a label: all of y is {marker!r}, which marks unlabelled rows."
        )
    return labels, is_marked.ravel()


class SemiSupervised(ClassifierMixin, CheckedState):
    _rules: ClassVar[dict[str, Rule]] = {
        **Estimator._rules,
        "unlabelled": instance("a number or a text", Real, str) | NONE,
        "random_state": SEED,
    }
    unlabelled: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _partial(self, X: Any, y: Any) -> Partial:
        """Also sets `classes_`."""
        given: Rows = training_rows(self, X)
        labels, is_marked = _unmarked(y, self.unlabelled)
        self.classes_, codes = encode_labels(check_labels(labels, given))
        if len(self.classes_) < 2:
            advice = (
                f" The label {self.unlabelled!r} marks unlabelled rows. If it is one of your "
                "classes, name another marker, such as unlabelled=0 or unlabelled=None."
            )
            raise ValueError(
                "The labelled rows have 1 class, but 2 are needed." + advice * bool(is_marked.any())
            )
        codes = np.where(is_marked, -1, codes)
        return Partial(
            given.narrowest(self._workers()),
            codes,
            np.flatnonzero(~is_marked),
            np.flatnonzero(is_marked),
        )

    def _nearest(self, rows: Any, count: int) -> Any:
        count = min(int(count), rows.shape[0] - 1)
        search = NearestNeighbors(n_neighbors=count, n_jobs=self.n_jobs, verbose=self.verbose)
        return search.fit(rows).kneighbors()

    def _graph(self, rows: Any, n_neighbors: int) -> Any:
        """Symmetric weights between each row and its nearest.

        An edge of length d weighs exp(-3 * d**2 / (s * t)), where s and t are how far the farthest
        neighbours of its two rows are, so no unit or density matters.
        """
        distances, nearest = self._nearest(rows, n_neighbors)
        count, k = nearest.shape
        reach = np.maximum(distances[:, -1], 1e-150)
        with np.errstate(over="ignore"):
            weights = np.exp(-3 * (distances / reach[:, None]) * (distances / reach[nearest]))
        starts = np.arange(0, nearest.size + 1, k)
        graph = sp.csr_array((weights.ravel(), nearest.ravel(), starts), shape=(count, count))
        return graph.maximum(graph.T).tocsr()

    def _transduce(self, partial: Partial, guesses: np.ndarray) -> None:
        """`guesses` are codes for the unlabelled rows."""
        codes = partial.codes.copy()
        codes[partial.unlabelled] = guesses
        self.transduction_ = self.classes_[codes]

    def _check_loaded(self) -> None:
        self._expect("classes_", None, kinds=ANY_KIND)
        self._require(len(self.classes_) > 1, "classes_")

    def _check_inner(self, estimator: Any, name: str) -> None:
        """An inner classifier is fitted on codes."""
        codes = getattr(estimator, "classes_", None)
        self._require(np.array_equal(codes, np.arange(len(self.classes_))), name)  # type: ignore[arg-type]
