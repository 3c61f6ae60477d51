"""Counting codes into tables, and adding up the tables' logarithms.

Tables are flat, (cell, class). A column of `size` values has size + 1 slots, the last for "not
known". Codes are clamped to that slot, so no code can reach outside a table.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastclf.kernels.exponential import exp
from fastclf.kernels.jit import inlined, kernel
from fastclf.kernels.lookups import add_lookups
from fastclf.kernels.vectors import Emitter, Value, emitted, larger, smaller


class Layout(NamedTuple):
    """Column j's cell is starts[j] + its slot + sum(stride * slot of parent) over its edges."""

    sizes: np.ndarray
    starts: np.ndarray  # one more than the columns
    edges: np.ndarray  # rows of (child, parent, stride)


@inlined
def _find_cells(codes: np.ndarray, layout: Layout, cells: np.ndarray) -> None:
    sizes, starts, edges = layout
    for j in range(len(codes)):
        cells[j] = starts[j] + smaller(np.int64(codes[j]), sizes[j])
    for e in range(len(edges)):
        child, parent = np.uint64(edges[e, 0]), np.uint64(edges[e, 1])
        cells[child] += edges[e, 2] * smaller(np.int64(codes[parent]), sizes[parent])


@kernel
def count_cells(
    codes: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    layout: Layout,
    cells: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add each row's weight to its cells. `weights` may be empty for 1."""
    for i in range(len(codes)):
        _find_cells(codes[i], layout, cells)
        label, weight = np.uint64(labels[i]), weights[i] if len(weights) else 1.0
        for j in range(len(cells)):
            counts[np.uint64(cells[j]), label] += weight


@kernel
def score_cells(
    codes: np.ndarray, layout: Layout, logs: np.ndarray, cells: np.ndarray, out: np.ndarray
) -> None:
    """Add the logs of each row's cells to its row of `out`."""
    for i in range(len(codes)):
        _find_cells(codes[i], layout, cells)
        add_lookups(logs, cells, None, out[i])


@kernel
def log_conditionals(counts: np.ndarray, sizes: np.ndarray, alpha: float, out: np.ndarray) -> None:
    """Smoothed log frequencies of consecutive runs of sizes[k] + 1 slots.

    `sizes` repeats until the table ends. A run with no count is uniform, and the slot for "not
    known" gets 0.
    """
    start, k = 0, 0
    while start < len(counts):
        size = sizes[k]
        for c in range(counts.shape[1]):
            total = alpha * size
            for cell in range(start, start + size):
                total += counts[cell, c]
            unseen = math.log(alpha / total if total > 0 else 1 / size)
            for cell in range(start, start + size):
                count = counts[cell, c]
                out[cell, c] = math.log((count + alpha) / total) if count > 0 else unseen
            out[start + size, c] = 0.0
        start += size + 1
        k = k + 1 if k + 1 < len(sizes) else 0


@kernel
def count_pairs(
    codes: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    layout: Layout,
    columns: tuple[int, int],
    counts: np.ndarray,
) -> None:
    """Count counts[parent's value, slot, class] for (parent, first) = columns.

    The slots are those of the columns from `first` on, without the parent's own.
    """
    (sizes, starts, _), (parent, first) = layout, columns
    own = sizes[parent] + 1 if parent >= first else 0
    for i in range(len(codes)):
        row = codes[i]
        if row[parent] >= sizes[parent]:
            continue
        table, label = counts[row[parent]], np.uint64(labels[i])
        weight = weights[i] if len(weights) else 1.0
        for j in range(np.uint64(first), np.uint64(len(row))):
            if j != parent:
                slot = starts[j] + smaller(np.int64(row[j]), sizes[j]) - starts[first]
                table[np.uint64(slot - (own if j > parent else 0)), label] += weight


@kernel
def mark_rows(codes: np.ndarray, order: np.ndarray, layout: Layout, bits: np.ndarray) -> None:
    """Set bit b of bits[word, slot] if row order[64 * word + b] has that slot; -1 is no row."""
    sizes, starts, _ = layout
    for at in range(len(order)):
        if order[at] >= 0:
            row, word, bit = codes[order[at]], bits[at >> 6], 1 << (at & 63)
            for j in range(len(row)):
                word[np.uint64(starts[j] + smaller(np.int64(row[j]), sizes[j]))] |= bit


@emitted(types.int64)
def _set_bits(emit: Emitter, _kinds: Any, word: Value) -> Value:
    return emit.ir.ctpop(word)


@kernel
def count_shared_bits(
    marked: tuple[np.ndarray, np.ndarray, np.ndarray],
    own: tuple[int, int],
    first: int,
    counts: np.ndarray,
) -> None:
    """As `count_pairs`, from (bits[slot], words, totals[slot, class]), into zeros.

    Class c has words[c]:words[c + 1]. `own` is the parent's range of slots, and `first` the first
    slot to count. The parent's last value has what its other slots leave of a total.
    """
    (bits, words, totals), last = marked, len(counts) - 1
    if last < 0:
        return
    for c in range(counts.shape[2]):
        for at in range(counts.shape[1]):
            slot = first + at
            slot += own[1] - own[0] if first <= own[0] <= slot else 0
            theirs, left = bits[slot, words[c] : words[c + 1]], totals[slot, c]
            for value in range(last + 2):
                if value != last and left and totals[own[0] + value, c]:
                    ours, shared = bits[own[0] + value, words[c] : words[c + 1]], 0
                    for k in range(len(ours)):
                        shared += _set_bits(ours[k] & theirs[k])
                    left -= shared
                    if value < last:  # else it is the slot for "not known"
                        counts[value, at, c] = shared
            counts[last, at, c] = left


@inlined
def _entropy_term(count: float) -> float:
    return count * math.log(count) if count > 0 else 0.0


@kernel
def conditional_information(counts: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    """I(parent; column | class) in nats, from `count_pairs`, over the rows that have both."""
    start = 0
    for j in range(len(sizes)):
        information, rows = 0.0, 0.0
        for c in range(counts.shape[2]):
            in_class = 0.0
            for value in range(len(counts)):
                margin = 0.0
                for slot in range(start, start + sizes[j]):
                    margin += counts[value, slot, c]
                    information += _entropy_term(counts[value, slot, c])
                information -= _entropy_term(margin)
                in_class += margin
            for slot in range(start, start + sizes[j]):
                margin = 0.0
                for value in range(len(counts)):
                    margin += counts[value, slot, c]
                information -= _entropy_term(margin)
            information += _entropy_term(in_class)
            rows += in_class
        out[j] = information / rows if information > 0 else 0.0
        start += sizes[j] + 1


@kernel
def score_parents(
    codes: np.ndarray,
    layout: Layout,
    tables: tuple[np.ndarray, np.ndarray, np.ndarray],
    cells: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[i, p]: row i's log joint with column p as the parent of all others.

    `tables` holds, for each slot, log P(class, slot) and where its children's logs begin, or -1
    if it is no parent, which gives -inf; and then those logs. `cells` is (2, columns).
    """
    heads, beginnings, logs = tables
    slots, children = cells[0], cells[1, 1:]
    for i in range(len(codes)):
        _find_cells(codes[i], layout, slots)
        for p in range(len(slots)):
            scores, beginning = out[i, p], beginnings[slots[p]]
            for c in range(len(scores)):
                scores[c] = heads[slots[p], c] if beginning >= 0 else -np.inf
            if beginning >= 0:
                own = layout.sizes[p] + 1
                for j in range(len(children)):
                    children[j] = slots[j] if j < p else slots[j + 1] - own
                add_lookups(logs[beginning:], children, None, scores)


@kernel
def sum_parents(scores: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    """out[i, c] = log(sum(exp(scores[i, :, c]))). `terms` is room for one such sum."""
    for i in range(len(scores)):
        for c in range(scores.shape[2]):
            top, total = -1e300, 0.0
            for p in range(len(terms)):
                terms[p] = scores[i, p, c]
                top = larger(terms[p], top)
            for p in range(len(terms)):
                terms[p] = exp(terms[p] - top)
            for p in range(len(terms)):
                total += terms[p]
            out[i, c] = top + math.log(total)
