"""Many Gram functions of the same rows, from one matrix of their distances."""

from typing import Any

import numpy as np

from fastclf._core.sparse import moved
from fastclf._core.workers import Workers
from fastclf._engines.pairwise.gram.base import Function, Gram
from fastclf._engines.pairwise.gram.choice import far_centre, training_gram
from fastclf._engines.pairwise.gram.dense import DenseGram
from fastclf._engines.pairwise.gram.others import SparseGram, StoredGram

_GAPS = Function("gaps")


class SharedSums:
    """Stores the squared distances if they fit in `most_memory` and are slower to compute again."""

    def __init__(self, rows: Any, most_memory: int, workers: Workers) -> None:
        self._rows, self._most_memory, self._workers = rows, most_memory, workers
        self._gaps = np.empty((0, 0))

    @property
    def memory(self) -> int:
        return self._gaps.nbytes

    def gram(self, function: Function) -> Gram:
        direct = training_gram(self._rows, function, self._workers)[0]
        fits = len(direct) ** 2 * direct.dtype.itemsize <= self._most_memory
        if function.name != "rbf" or not fits or direct.seconds < StoredGram.SECONDS * 1.5:
            return direct
        if not len(self._gaps) or self._gaps.itemsize < direct.dtype.itemsize:
            self._gaps = np.empty((0, 0))  # freed before its successor is made
            self._gaps = self._measure(direct)
        stored = StoredGram(self._gaps, function, direct.dtype)
        if direct.noise:
            stored.noise, stored.exact = 1.2 * direct.noise, direct.exact
        return stored

    def _measure(self, like: Gram) -> np.ndarray:
        gaps: Gram
        if isinstance(like, DenseGram):
            gaps = DenseGram(like.rows, _GAPS, like.tile_dtype, self._workers, like.dtype)
        else:
            gaps = SparseGram(moved(self._rows, far_centre(self._rows)), _GAPS, like.dtype)
        matrix = np.empty((len(like),) * 2, like.dtype)
        gaps.fill_square(matrix, 0, np.arange(len(like)), self._workers)
        return matrix
