"""X in the form that the split search reads. It depends on neither the labels nor the weights.

A dense column with at most 256 values becomes a byte a cell, and is searched by histograms. In a
table of bytes, a column of 0 and 1 becomes a bit, so that one count serves eight columns. Any
other column is sorted once, and takes 8 bytes for each value other than 0.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.rows import Rows, as_bytes, sample_rows, storage_dtype
from fastclf._core.sparse import csr_parts
from fastclf._core.workers import Workers, spans
from fastclf.kernels import splits

_LANES = 8
_FLAGS = 64  # columns in a block of bits
_LEAST_CODED_DENSITY = 0.15  # with more zeros, passing the other entries beats counting all
_SECONDS_PER_CELL = 5e-9
_TASK_CELLS = 1 << 23
_NO_ENTRIES = np.empty((0, 2), np.int32)


class Columns(NamedTuple):
    """With no blocks and no segments, each node reads and sorts the features that it draws."""

    source: splits.Source
    kept: np.ndarray | None = None  # the source's features in X, if empty ones are left out
    blocks: np.ndarray = np.empty((0, 0, _LANES), np.uint8)  # [block, row, lane]
    bins: np.ndarray = np.empty(0, np.int32)  # of each block
    coded: np.ndarray = np.empty(0, np.int64)  # the feature in each bit, then in each lane
    entries: np.ndarray = _NO_ENTRIES  # row and rank
    segments: np.ndarray = np.empty((0, 3), np.int64)  # feature, first entry and count
    spare_entries: np.ndarray = _NO_ENTRIES  # for the nodes below the root; may be `entries`
    n_flag_blocks: int = 0  # the first blocks hold bits
    memo: np.ndarray | None = None  # room for a histogram of each block and label


def is_readable(table: Any) -> bool:
    """Whether the kernels can read this table where it lies."""
    return (
        isinstance(table, np.ndarray)
        and table.dtype == storage_dtype(table.dtype)
        and table.flags.aligned
    )


def infinity_error() -> ValueError:
    return ValueError("Input X contains infinity. Replace it with a finite value or with NaN.")


def prepare_columns(rows: Rows, workers: Workers, presort: bool) -> Columns:
    """The result reads the caller's memory, which must not change while trees grow on it."""
    if rows.is_sparse:
        return _sparse_columns(rows.read(), workers, presort)
    table = rows.source
    if isinstance(table, np.ndarray) and table.dtype == bool:
        table = table.view(np.uint8)
    elif not is_readable(table) or (presort and _may_narrow(table)):
        table = rows.copy(workers)
    source = splits.Source(table, table.shape)
    if not presort:
        if any(workers.map_rows(lambda s: np.isinf(table[s]).any(), len(table), rows.row_bytes)):
            raise infinity_error()
        return Columns(source)
    if table.dtype != np.uint8:
        return _dense_columns(source, len(table), np.arange(table.shape[1]), workers)
    return _byte_columns(source, table, workers)


def _may_narrow(table: np.ndarray) -> bool:
    return table.dtype != np.uint8 and as_bytes(sample_rows(table, 64)) is not None


def _byte_columns(source: splits.Source, table: np.ndarray, workers: Workers) -> Columns:
    sample = sample_rows(table, 128)
    is_flag = sample.max(axis=0) <= 1
    if is_flag.sum() <= _LANES:  # they would fill a block either way
        is_flag[:] = False
    else:
        highest = workers.map_rows(lambda span: table[span].max(axis=0), *table.shape)
        is_flag = np.max(highest, axis=0) <= 1
    is_sorted = ~is_flag & ((sample != 0).mean(axis=0) < _LEAST_CODED_DENSITY)
    columns = _dense_columns(source, len(table), np.flatnonzero(is_sorted), workers, np.inf)
    blocks, bins, coded = _blocks(table, np.flatnonzero(~is_flag & ~is_sorted), workers)
    if not len(flags := np.flatnonzero(is_flag)):
        return columns._replace(blocks=blocks, bins=bins, coded=coded)
    count = -(-len(flags) // _FLAGS)
    packed = np.zeros((len(table), count * _LANES), np.uint8)

    def pack(span: slice) -> None:
        bits = table[span] if is_flag.all() else table[span].take(flags, axis=1)
        packed[span, : -(-len(flags) // 8)] = np.packbits(bits, axis=1, bitorder="little")

    workers.map_rows(pack, *table.shape)
    flag_blocks, flag_bins, _ = _blocks(packed, np.arange(count * _LANES), workers)
    return columns._replace(
        blocks=np.concatenate([flag_blocks, blocks]),
        bins=np.concatenate([flag_bins, bins]),
        coded=np.concatenate([flags.take(np.arange(count * _FLAGS), mode="clip"), coded]),
        n_flag_blocks=count,
    )


def _dense_columns(
    source: splits.Source,
    n_rows: int,
    features: np.ndarray,
    workers: Workers,
    least_density: float = _LEAST_CODED_DENSITY,
) -> Columns:
    if not (width := len(features)):
        return Columns(source)
    # Each column uses its codes or its entries. Pages that are never written take no memory.
    codes = np.empty((width, n_rows), np.uint8)
    entries = np.empty((width * n_rows, 2), np.int32)
    counts = np.empty(width, np.int64)
    segments = np.empty((width, 3), np.int64)

    def prepare(span: slice) -> None:
        first = span.start * n_rows
        outputs = codes[span], entries[first:], counts[span]
        if not splits.prepare_dense(source, features[span], least_density, *outputs, workers.stop):
            raise infinity_error()
        taken = np.maximum(counts[span], 0)
        segments[span, 1] = first + taken.cumsum() - taken

    seconds = width * n_rows * _SECONDS_PER_CELL
    workers.map(prepare, _shares(width, workers.threads_for(seconds)), seconds)
    segments[:, 0], segments[:, 2] = features, counts
    blocks, bins, coded = _blocks(codes.T, np.flatnonzero(counts < 0), workers)
    return Columns(source, None, blocks, bins, features[coded], entries, segments[counts > 0])


def _shares(count: int, threads: int) -> list[slice]:
    """Tasks of whole groups of columns, where there are enough, since a group is read together."""
    size = -(-count // threads)
    return spans(count, size if threads == 1 or size <= _LANES else _LANES * -(-size // 32))


def _blocks(codes: np.ndarray, columns: np.ndarray, workers: Workers) -> tuple[np.ndarray, ...]:
    """Some columns of codes in blocks, the bins of each block, and the column in each lane."""
    count = -(-len(columns) // _LANES)
    lanes = columns.take(np.arange(count * _LANES), mode="clip")  # the last one fills its block
    blocks = np.empty((count, len(codes), _LANES), np.uint8)
    bins = np.empty(count, np.int32)

    def pack(span: slice) -> None:
        splits.interleave(codes, lanes[span.start * _LANES :], blocks[span], bins[span])

    size = min(32, max(1, _TASK_CELLS // (len(codes) * _LANES)))
    workers.map(pack, spans(count, size), blocks.size * 3e-10)
    return blocks, bins, lanes


def _sparse_columns(matrix: Any, workers: Workers, presort: bool) -> Columns:
    kept = None
    if matrix.shape[1] > matrix.nnz + (1 << 20):  # nothing below may take time for each column
        kept, indices = np.unique(np.append(matrix.indices, 0), return_inverse=True)
        shape = matrix.shape[0], len(kept)
        matrix = type(matrix)((matrix.data, indices[:-1], matrix.indptr), shape=shape)
    starts, rows, values = csr_parts(matrix.tocsc())
    source, width = splits.Source(values, matrix.shape, starts, rows), matrix.shape[1]
    if not presort:
        return Columns(source, kept)
    entries = np.empty((len(values), 2), np.int32)
    counts = np.zeros(width, np.int64)

    def prepare(bounds: tuple[int, int]) -> None:
        splits.prepare_sparse(source, *bounds, entries, counts, workers.stop)

    seconds = len(values) * 2 * _SECONDS_PER_CELL
    marks = np.linspace(0, len(values), 4 * workers.threads_for(seconds) + 1)
    workers.map(prepare, list(pairwise(np.searchsorted(starts, marks))), seconds)
    used = np.flatnonzero(counts)
    segments = np.column_stack([used, starts[used], counts[used]])
    return Columns(source, kept, entries=entries, segments=segments)
