"""Taking rows down fitted trees, and pruning them.

A tile of rows goes down a tree one level at a time, without branches, so that the rows' waits for
memory overlap. Only the cells that a split asks about are read.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from kernels.bisection cimport find

import numpy as np

include "forest_pruning.pxi"

cdef enum:
    TILE = 128
    WORDS = 16  # of a sparse row's sketch
    LEVELS = 3  # steps between two looks for rows that have arrived

# A leaf is its own child and asks about its parent's column, so a step from it does no harm.
cdef struct Fork:
    double threshold
    int64_t column
    int32_t children[2]
    int32_t missing_right
    int32_t vote  # -1 unless it is a leaf

cdef struct Tile:
    const char* data
    Py_ssize_t row_step, column_step, itemsize, count
    const int64_t* starts  # CSR's indptr from the tile's first row on, or NULL
    const int32_t* columns
    uint64_t* sketches  # for each sparse row, a bit is set for each of its columns, wrapped round
    bint met_infinity

ctypedef fused number:
    uint8_t
    float
    double

ctypedef fused layout:  # only selects the code for dense or for sparse rows
    char
    int


cdef inline int32_t step(
    const Fork* fork, Tile* tile, Py_ssize_t row, const number* data, layout sparse, bint* infinite
) noexcept nogil:
    cdef double value
    cdef Py_ssize_t at
    if layout is int:
        at = -1
        if tile.sketches[row * WORDS + (fork.column >> 6 & WORDS - 1)] >> (fork.column & 63) & 1:
            at = find(tile.columns, tile.starts[row], tile.starts[row + 1], fork.column)
        value = data[at] if at >= 0 else 0
    else:
        at = row * tile.row_step + fork.column * tile.column_step
        value = (<const number*>(<const char*>data + at))[0]
    if number is not uint8_t:
        if not fabs(value) < INFINITY:
            infinite[0] |= value == value
            return fork.children[fork.missing_right]
    return fork.children[value > fork.threshold]


cdef void descend_as(
    const Fork* forks, int32_t root, Tile* tile, int32_t* at, const number* data, layout sparse
) noexcept nogil:
    cdef int32_t moving[TILE]
    cdef Tile own = tile[0]
    cdef Fork first = forks[root]
    cdef Py_ssize_t i, row, level, kept, count = own.count
    cdef bint infinite = False
    for row in range(count):
        at[row] = step(&first, &own, row, data, sparse, &infinite)
    if forks[first.children[0]].vote < 0 or forks[first.children[1]].vote < 0:
        for row in range(count):
            moving[row] = row
        while count:
            for level in range(LEVELS):
                for i in range(count):
                    row = moving[i]
                    at[row] = step(&forks[at[row]], &own, row, data, sparse, &infinite)
            kept = 0
            for i in range(count):
                moving[kept] = row = moving[i]
                kept += forks[at[row]].vote < 0
            count = kept
    tile.met_infinity |= infinite


cdef inline void descend_by_layout(
    const Fork* forks, int32_t root, Tile* tile, int32_t* at, const number* data
) noexcept nogil:
    if tile.starts == NULL:
        descend_as[number, char](forks, root, tile, at, data, 0)
    else:
        descend_as[number, int](forks, root, tile, at, data, 0)


cdef void descend(const Fork* forks, int32_t root, Tile* tile, int32_t* leaves) noexcept nogil:
    cdef Py_ssize_t row
    if forks[root].vote >= 0:
        for row in range(tile.count):
            leaves[row] = root
    elif tile.itemsize == 8:
        descend_by_layout(forks, root, tile, leaves, <const double*>tile.data)
    elif tile.itemsize == 4:
        descend_by_layout(forks, root, tile, leaves, <const float*>tile.data)
    else:
        descend_by_layout(forks, root, tile, leaves, <const uint8_t*>tile.data)


cdef Tile tile_of(rows) except *:
    """`rows` is a strided 2-D array, or CSR's indptr (int64), indices (int32) and data."""
    cdef Py_buffer view
    cdef const int64_t[::1] starts
    cdef const int32_t[::1] columns
    cdef Tile tile = Tile(NULL, 0, 0, 0, 0, NULL, NULL, NULL, False)
    if isinstance(rows, tuple):
        starts, columns, rows = rows
        tile.starts = &starts[0]
        with cython.boundscheck(False):  # the rows may be all zeros
            tile.columns = &columns[0]
    PyObject_GetBuffer(rows, &view, PyBUF_STRIDES)
    tile.data, tile.itemsize = <const char*>view.buf, view.itemsize
    if tile.starts == NULL:
        tile.row_step, tile.column_step = view.strides[0], view.strides[1]
    PyBuffer_Release(&view)
    return tile


cdef void take_rows(Tile* tile, Py_ssize_t left, uint64_t* sketches) noexcept nogil:
    """Most of the columns that a split asks about are empty, which a sketch shows at once."""
    cdef Py_ssize_t row, at
    cdef int32_t column
    tile.count, tile.sketches = min(TILE, left), sketches
    if tile.starts != NULL:
        memset(sketches, 0, tile.count * WORDS * sizeof(uint64_t))
        for row in range(tile.count):
            for at in range(tile.starts[row], tile.starts[row + 1]):
                column = tile.columns[at]
                sketches[row * WORDS + (column >> 6 & WORDS - 1)] |= <uint64_t>1 << (column & 63)


cdef inline void move_on(Tile* tile) noexcept nogil:
    tile.data += TILE * tile.row_step
    if tile.starts != NULL:
        tile.starts += TILE


cdef class Forest:
    """Trees laid end to end. Tree t has the nodes starts[t]..starts[t + 1] - 1.

    `links` has a row each for left children, right children, columns and whether NaN goes left.
    Children are numbered within their tree. A leaf votes for the largest of its `values`.
    """

    cdef Fork* forks
    cdef int32_t* roots
    cdef readonly Py_ssize_t n_trees, n_classes, depth  # depth: the sum over the trees

    def __cinit__(
        self, const int64_t[:, ::1] links, const double[::1] thresholds,
        const double[:, ::1] values, list starts, Py_ssize_t width,
    ):
        cdef Py_ssize_t tree, node, first, last = 0, deepest, side, child, count = links.shape[1]
        self.n_trees, self.n_classes = len(starts) - 1, values.shape[1]
        if (
            links.shape[0] < 4 or self.n_classes < 1 or not 0 < count < 2**31 or width >= 2**31
            or not count == thresholds.shape[0] == values.shape[0] == starts[len(starts) - 1]
        ):
            raise ValueError("The tree's arrays do not fit together.")
        cdef int32_t[::1] depths = np.zeros(count, np.int32)
        self.forks = <Fork*>malloc(count * sizeof(Fork) + self.n_trees * sizeof(int32_t))
        if self.forks == NULL:
            raise MemoryError()
        self.roots = <int32_t*>(self.forks + count)
        for tree in range(self.n_trees):
            first, last, deepest = last, starts[tree + 1], 0
            if not first < last <= count:
                raise ValueError("A tree has no nodes.")
            self.roots[tree] = first
            for node in range(first, last):
                self.forks[node].threshold = thresholds[node]
                self.forks[node].missing_right = not links[3, node]
                if links[0, node] == -1:
                    self.forks[node].children[0] = self.forks[node].children[1] = node
                    self.forks[node].vote = largest(&values[node, 0], self.n_classes)
                    deepest = max(deepest, depths[node])
                    continue
                if not 0 <= links[2, node] < width:
                    raise ValueError(f"Node {node - first} asks about a column that X lacks.")
                self.forks[node].column, self.forks[node].vote = links[2, node], -1
                for side in range(2):
                    if not node - first < links[side, node] < last - first:
                        raise ValueError(f"Node {node - first} has a child outside its tree.")
                    child = self.forks[node].children[side] = first + links[side, node]
                    if depths[child]:
                        raise ValueError(f"Node {child - first} has two parents.")
                    depths[child], self.forks[child].column = depths[node] + 1, links[2, node]
            self.depth += deepest

    def __dealloc__(self):
        free(self.forks)

    def apply(self, rows, int64_t[::1] out, bint votes):
        """Write each row's leaf in the first tree, or that leaf's vote. False at an infinity."""
        cdef int32_t leaves[TILE]
        cdef uint64_t sketches[TILE * WORDS]
        cdef Tile tile = tile_of(rows)
        cdef Py_ssize_t row, done = 0
        with nogil:
            while done < out.shape[0]:
                take_rows(&tile, out.shape[0] - done, sketches)
                descend(self.forks, 0, &tile, leaves)
                for row in range(tile.count):
                    out[done + row] = self.forks[leaves[row]].vote if votes else leaves[row]
                done += TILE
                move_on(&tile)
        return not tile.met_infinity

    def tally(self, rows, const double[::1] weights, double[:, ::1] out):
        """Add each tree's weight to out[row, the class it votes for]. False at an infinity."""
        cdef int32_t leaves[TILE]
        cdef uint64_t sketches[TILE * WORDS]
        cdef Tile tile = tile_of(rows)
        cdef Py_ssize_t row, tree, done = 0
        cdef double weight
        if weights.shape[0] < self.n_trees or out.shape[1] != self.n_classes:
            raise ValueError("The model's weights or classes do not match its trees.")
        with nogil:
            while done < out.shape[0]:
                take_rows(&tile, out.shape[0] - done, sketches)
                for tree in range(self.n_trees):
                    descend(self.forks, self.roots[tree], &tile, leaves)
                    weight = weights[tree]
                    for row in range(tile.count):
                        out[done + row, self.forks[leaves[row]].vote] += weight
                done += TILE
                move_on(&tile)
        return not tile.met_infinity


cdef inline Py_ssize_t largest(const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, best = 0
    for i in range(1, count):
        best = i if values[i] > values[best] else best
    return best
