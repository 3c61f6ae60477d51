"""The whole distance matrix, for a caller who asks for it."""

import numpy as np

from fastclf._core.buffers import round_up
from fastclf._core.rows import Rows
from fastclf._core.workers import Workers, spans
from fastclf._engines.pairwise.choice import dense_if_faster
from fastclf._engines.pairwise.metrics import Measure
from fastclf._engines.pairwise.tables import FEWEST_TILED, table_for

_BLOCK_VALUES = 1 << 19  # of the packed side
_FEWEST_PACKED = 256  # rows, which share the cost of staging each row of the other side
_TABLE_CELLS = 1 << 16
_MIRRORED_FROM = 48  # features; narrower rows are measured faster than a block is transposed


def distance_matrix(down: Rows, across: Rows, measure: Measure, workers: Workers) -> np.ndarray:
    """Pass one object twice for a symmetric matrix."""
    out, width, symmetric = np.empty((len(down), len(across))), down.shape[1], down is across
    down = _at_hand(down, sparse=down.is_sparse and across.is_sparse)
    across = down if symmetric else _at_hand(across, sparse=down.is_sparse)
    mirrored = symmetric and width >= _MIRRORED_FROM and not across.is_sparse
    terms = across.row_bytes / 64 if across.is_sparse else width
    reading = 1e-9 if min(out.shape) >= FEWEST_TILED else 2e-10  # tiles need rows packed
    seconds = out.size * (2e-9 + terms * 2e-11) + (len(down) + len(across)) * terms * reading
    threads = workers.threads_for(seconds)
    columns = (
        1 << 15
        if across.is_sparse
        else min(max(_FEWEST_PACKED if width < 1 << 13 else 64, _BLOCK_VALUES // width // 4), 2048)
    )
    columns = min(round_up(columns, 64), len(across))
    # Each piece of sparse rows costs a quarter of a millisecond in SciPy.
    rows = max(1, _TABLE_CELLS * (4 if across.is_sparse else 1) // columns)
    if not across.is_sparse:
        rows = round_up(min(rows, max(1, 2 * _BLOCK_VALUES // width)), 48)
    blocks = spans(len(across), columns)
    parts = min(-(-2 * threads // len(blocks)), -(-len(down) // rows)) if threads > 1 else 1

    def fill(task: tuple[slice, int]) -> None:
        block, part = task
        table = table_for(across.read(block), measure, workers)
        for span in spans(block.stop if mirrored else len(down), rows)[part::parts]:
            if workers.stop[0]:
                return
            cells = table.distances_from(down.read(span))
            cells = cells[: span.stop - span.start, : block.stop - block.start]
            out[span, block] = cells
            if mirrored:
                out[block, span] = cells.T

    workers.map(fill, [(block, part) for block in blocks[::-1] for part in range(parts)], seconds)
    if symmetric:  # also for a row of zeros, whose cosine distance to any other is 1
        np.fill_diagonal(out, 0)
    return out


def _at_hand(rows: Rows, sparse: bool) -> Rows:
    """Rows that threads can read again and again at no cost; dense ones where that is faster."""
    values = rows.read()
    if rows.is_sparse:
        values = dense_if_faster(values, 0.02 if sparse else 0)
    return Rows(values, rows.name, checked=True)
