"""LIBSVM's lines of `label index:value ...`, split and converted by Arrow."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from fastclf._core.workers import ahead, allowed_threads
from fastclf.io._arrays import matrix_batch
from fastclf.io._cells import NUMBER, matches
from fastclf.io._source import PIECE_BYTES, Batch, Piece, Source, Wanted
from fastclf.io._streams import Block, Stored, blocks, open_text

MAX_INDEX = 1 << 26


class _Entries(NamedTuple):
    labels: pa.Array
    rows: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    place: Callable[[int], str]


class LibsvmSource(Source):
    """Indices count from 0 if the training file has that index, and else from 1."""

    has_own_label, unit = True, "B"

    def open(self, data: Stored) -> None:
        known = self.hints.facts if self.hints else {}
        self._stored = (
            Stored(data.on_disk(self.resources)) if data.is_pipe and "base" not in known else data
        )
        if "base" in known:
            base, features = known["base"], known["indices"]
        else:
            ends = [
                *ahead(
                    (partial(self._ends, b) for b in self._blocks(PIECE_BYTES // 2)),
                    allowed_threads(),
                )
            ]
            base = min(low for low, _ in ends)
            features = (
                self.hints.features if self.hints else max(high for _, high in ends) + 1 - base
            )
        self.facts |= {"base": base, "indices": features}
        self.width = features + 1

    def _blocks(self, size: int) -> Iterator[Block]:
        return blocks(self, open_text(self, self._stored)[0], size)

    def _ends(self, block: Block) -> tuple[int, int]:
        indices = self._entries(block).indices
        return int(indices.min(initial=1)), int(indices.max(initial=1))

    def _entries(self, block: Block) -> _Entries:
        text = block.text.tobytes()
        lines = pc.split_pattern(pa.array([text.decode()]), "\n").flatten()
        if b"#" in text or b"qid:" in text:
            lines = pc.replace_substring_regex(lines, r"#.*|\sqid:\S*", "")
        lines = pc.ascii_trim_whitespace(lines)
        filled = np.flatnonzero(pc.binary_length(lines))
        words = pc.ascii_split_whitespace(lines.take(filled))
        rows, firsts = np.asarray(words.value_parent_indices()), np.asarray(words.offsets)[:-1]
        words = words.flatten()

        def place(row: int) -> str:
            return f"line {block.first_line + filled[row]}"

        has_label = ~np.asarray(pc.match_substring(words.take(firsts), ":"))
        is_pair = np.ones(len(words), bool)
        is_pair[firsts[has_label]] = False
        labels, rows, words = (
            words.take(pa.array(firsts, mask=~has_label)),
            rows[is_pair],
            words.filter(is_pair),
        )
        try:
            halves = pc.split_pattern(words, ":", max_splits=1)
            indices = np.asarray(pc.list_element(halves, 0).cast(pa.int32()))
            values = np.array(pc.list_element(halves, 1).cast(pa.float64()))
            is_bad = (indices < 0) | (indices > MAX_INDEX)
        except pa.ArrowInvalid:
            is_bad = ~matches(words, r"^\d{1,8}:" + NUMBER[1:])
        if is_bad.any():
            at = int(is_bad.argmax())
            problem = (
                f"{words[at].as_py()!r} is not index:value, with an index up to {MAX_INDEX:,}."
            )
            raise self.error(problem, place(rows[at]))
        return _Entries(labels, rows, indices, values, place)

    def _matrix(self, entries: _Entries) -> Any:
        labels, rows, indices, values, place = entries
        indices, width = indices - self.facts["base"], self.width - 1
        if (indices < 0).any():
            problem = "it has the index 0, but the training file counted from 1."
            raise self.error(problem, place(rows[indices.argmin()]))
        if not (is_known := indices < width).all():
            message = f"{self.name}: indices above the model's {width} features are left out."
            warnings.warn(message, stacklevel=1)
            rows, indices, values = rows[is_known], indices[is_known], values[is_known]
        starts = np.searchsorted(rows, np.arange(len(labels) + 1))
        matrix = sp.csr_array((values, indices, starts), shape=(len(labels), width))
        matrix.sum_duplicates()
        if matrix.nnz < len(rows):
            row = np.argmax(np.diff(matrix.indptr) < np.bincount(rows, minlength=len(labels)))
            raise self.error("an index occurs twice.", place(int(row)))
        return matrix

    def _parse(self, block: Block, wanted: Wanted) -> Batch:
        entries = self._entries(block)
        own = {self.width - 1: entries.labels}
        return matrix_batch(self._matrix(entries), own, wanted, entries.place, len(block.text))

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        for block in self._blocks(min(PIECE_BYTES // 2, 64 * wanted.rows)):
            yield partial(self._parse, block, wanted)
