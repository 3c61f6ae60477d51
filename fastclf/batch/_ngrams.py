"""Text as character n-grams, which need no word boundaries."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from fastclf._core.workers import spans
from fastclf.io._cells import tidied
from fastclf.kernels.ngrams import BUCKET_BITS, LONGEST, find_ngrams

BUCKETS = 1 << BUCKET_BITS
_MOST_KEPT, _MOST_DENSE = 100_000, 200
_ROWS_AT_ONCE = 1024


def lookup_of(buckets: np.ndarray) -> np.ndarray:
    """Each bucket's column, or -1."""
    columns = np.full(BUCKETS, -1, np.int32)
    columns[buckets] = np.arange(len(buckets))
    return columns


def presence(texts: pa.Array, lookup: np.ndarray, width: int) -> Any:
    """A CSR matrix with 1 for each n-gram that a text has. Case and spacing do not count."""
    parts = []
    for span in spans(len(texts), _ROWS_AT_ONCE):
        spaced = pc.binary_join_element_wise("", pc.utf8_lower(tidied(texts[span])), "", " ")
        offsets = np.frombuffer(spaced.buffers()[1], np.int32, len(spaced) + 1).copy()
        text = np.frombuffer(spaced.buffers()[2], np.uint8).copy()
        starts, indices = (
            np.empty(len(offsets), np.int64),
            np.empty(LONGEST * len(text) + 1, np.int32),
        )
        find_ngrams(text, offsets, lookup, np.full(width, -1, np.int32), (starts, indices))
        ones, used = np.ones(starts[-1], np.float32), indices[: starts[-1]].copy()
        parts.append(
            sp.csr_array((ones, used, starts.astype(np.int32)), shape=(len(spaced), width))
        )
    return sp.vstack(parts, "csr")


class NgramCounts:
    """In how many texts of each label each n-gram occurs."""

    def __init__(self) -> None:
        self._by_label: dict[Any, Any] = {}
        self._sizes: dict[Any, int] = {}

    def add(self, texts: pa.Array, labels: pa.Array | None) -> None:
        coded = (pa.nulls(len(texts), pa.int8()) if labels is None else labels).dictionary_encode(
            "encode"
        )
        codes, rows = np.asarray(coded.indices), np.arange(len(texts))
        members = sp.csr_array((np.ones(len(rows)), (codes, rows)))
        counts = members @ presence(texts, np.arange(BUCKETS, dtype=np.int32), BUCKETS)
        for code, (label, size) in enumerate(
            zip(coded.dictionary.to_pylist(), np.bincount(codes), strict=True)
        ):
            self._by_label[label] = self._by_label.get(label, 0) + counts[[code]]
            self._sizes[label] = self._sizes.get(label, 0) + int(size)

    def choose(self, only_few: bool) -> tuple[np.ndarray, np.ndarray]:
        """The buckets to keep, and their inverse document frequencies.

        They are the commonest or, for a model of dense rows, the few of highest chi-squared.
        """
        counts = sp.vstack([*self._by_label.values()], "csr")
        sizes, totals = np.array([*self._sizes.values()]), counts.sum(axis=0)
        seen = np.flatnonzero(totals > (sizes.sum() > 1000))
        merit = totals = totals[seen]
        if only_few and len(sizes) > 1:
            merit = ((sizes.sum() / sizes) @ counts.power(2))[seen] / totals - totals
        best = np.argsort(-merit, kind="stable")[: _MOST_DENSE if only_few else _MOST_KEPT]
        return seen[best].astype(np.int32), np.log((1 + sizes.sum()) / (1 + totals[best])) + 1
