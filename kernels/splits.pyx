"""The exact search for a classification tree's splits.

A split is the cut of one column that lowers Gini impurity, entropy or weighted error the most
(Breiman et al., Classification and Regression Trees, 1984). Weights are whole numbers, so sums
are exact: neither the order of the rows, the form of the table nor the threads change a tree.

The parts: `table` reads and sorts, `columns` prepares, `scan` searches one sorted column,
`histograms` a block of coded ones, `search` picks among them, `nodes` divides the rows, and
`rounds` weighs them between boosted trees.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY, M_LN2, NAN, fabs, frexp, ldexp, log2, sqrt
from libc.stdint cimport (
    INT64_MAX, UINT64_MAX, int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memcpy, memset

from kernels.bisection cimport find
from kernels.clones cimport cloned

import numpy as np

cdef extern from *:
    """
    #ifdef __GNUC__
    #define FASTCLF_PREFETCH(address) __builtin_prefetch(address, 0, 2)
    #else
    #define FASTCLF_PREFETCH(address)
    #endif
    """
    void prefetch "FASTCLF_PREFETCH"(const void* address) noexcept nogil

include "splits_table.pxi"
include "splits_columns.pxi"
include "splits_scan.pxi"
include "splits_histograms.pxi"
include "splits_nodes.pxi"
include "splits_search.pxi"
include "splits_rounds.pxi"

CRITERIA = {"gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY, "error": ERROR}


cdef class Memory:
    """Uninitialised blocks, aligned to cache lines, that are freed together."""

    cdef list blocks

    def __cinit__(self):
        self.blocks = []

    cdef void* take(self, size_t size) except NULL:
        # NumPy asks for huge pages, without which scattered reads wait for the page tables.
        cdef uint8_t[::1] block = np.empty(size + 64, np.uint8)
        self.blocks.append(block)
        return <void*>(<size_t>&block[0] + 63 & ~<size_t>63)


cdef class Workspace(Memory):
    cdef Room room

    cdef int fill(self, const Job* job, Py_ssize_t n_slots) except -1:
        cdef Py_ssize_t n = job.table.n_rows, n_labels = job.n_labels
        cdef Room* room = &self.room
        room.tally = <int64_t*>self.take(4 * n_labels * sizeof(int64_t))
        room.scan.sums, room.scan.known = room.tally + n_labels, room.tally + 2 * n_labels
        room.scan.terms = <double*>(room.tally + 3 * n_labels)
        room.gains = <double*>self.take(n_slots * sizeof(double))
        room.entries = <Entry*>self.take((n + 1) * sizeof(Entry))
        room.rows = <int32_t*>self.take(n * sizeof(int32_t))
        if job.n_drawn:
            room.values = <double*>self.take(n * sizeof(double))
            room.keyed = <Keyed*>self.take(2 * n * sizeof(Keyed))
        if job.n_coded:
            room.histograms = <Histograms*>self.take(sizeof(Histograms))
            memset(room.histograms, 0, sizeof(Histograms))
        return 0


cdef class Bud:
    """A node that may yet be split. It is valid until its grower plants the next tree."""

    cdef Node* node
    cdef readonly Py_ssize_t n_rows, depth
    cdef readonly double cost  # a guess at the seconds that one search of it takes


cdef class Grower(Memory):
    """Grows one tree after another on the same columns.

    The arguments are the engine's `Columns`, `Limits` and `Workers`.
    """

    cdef Job job
    cdef Node* root
    cdef const Entry* prepared
    cdef const int64_t[:, ::1] segments
    cdef double* gains
    cdef Py_ssize_t n_slots
    cdef list idle
    cdef dict last_shares  # of each label, as they were when the memo counted them
    cdef object columns, targets, limits, workers

    def __init__(self, columns, limits, Py_ssize_t n_labels, Py_ssize_t per_row, workers):
        cdef Source source = columns.source
        cdef const uint8_t[:, :, ::1] blocks = columns.blocks
        cdef const int32_t[::1] bins = columns.bins
        cdef const int64_t[::1] coded = columns.coded
        cdef int32_t[:, ::1] entries = columns.entries, spare = columns.spare_entries
        cdef const uint8_t[::1] stop = workers.stop
        cdef const int8_t[::1] trends = limits.trends
        cdef uint32_t[::1] memo = columns.memo
        cdef Job* job = &self.job
        cdef Py_ssize_t n = source.table.n_rows
        self.columns, self.limits, self.workers, self.idle = columns, limits, workers, []
        self.segments, job.table, job.stop = columns.segments, source.table, &stop[0]
        with cython.boundscheck(False):  # there may be no sorted columns, or no coded ones
            self.prepared, job.entries = <const Entry*>&entries[0, 0], <Entry*>&spare[0, 0]
            job.blocks, job.bins, job.coded = &blocks[0, 0, 0], &bins[0], &coded[0]
        job.n_blocks, job.n_flag_blocks = blocks.shape[0], columns.n_flag_blocks
        job.n_coded, job.n_labels, job.per_row = coded.shape[0], n_labels, per_row
        job.criterion, job.n_outputs = CRITERIA[limits.criterion], limits.n_outputs
        job.max_depth, job.least_rows = limits.max_depth, limits.min_samples_leaf
        job.least_to_split = max(limits.min_samples_split, 2 * job.least_rows)
        job.least_weight = limits.min_weight_fraction_leaf
        job.least_decrease = limits.min_impurity_decrease
        job.n_drawn, job.random_cuts = min(limits.n_drawn, job.table.n_features), limits.random_cuts
        if trends is not None:
            job.trends = &trends[0]
        if memo is not None:
            job.memo, self.last_shares = &memo[0], {}
        self.n_slots = job.n_drawn + job.n_coded + self.segments.shape[0]
        self.gains = <double*>self.take(self.n_slots * sizeof(double))
        job.rows = <int32_t*>self.take(n * sizeof(int32_t))
        job.goes_left = <uint8_t*>self.take(n)
        job.shares = <Share*>self.take(n * per_row * sizeof(Share))
        job.grouped = <Share*>self.take(n * per_row * sizeof(Share) if job.n_coded else 0)
        if job.n_drawn and job.table.starts != NULL:
            job.places = <int32_t*>self.take(n * sizeof(int32_t))

    def __dealloc__(self):
        free_tree(self.root)

    cdef Workspace borrow(self):
        cdef Workspace space
        if self.idle:
            return self.idle.pop()
        space = Workspace()
        space.fill(&self.job, self.n_slots)
        return space

    cdef list buds(self, Node* first, Node* second):
        cdef Bud bud
        cdef Node* node
        cdef double cells
        cdef Py_ssize_t side, s
        cdef list buds = []
        for side in range(2):
            node = second if side else first
            if node == NULL or not node.is_open:
                continue
            bud = Bud.__new__(Bud)
            bud.node, bud.n_rows, bud.depth = node, node.contest.n_rows, node.depth
            cells = bud.n_rows * (self.job.n_blocks * 2.5 + self.job.n_drawn * 10)
            cells += self.job.n_blocks * node.contest.n_channels * min(bud.n_rows, BINS)
            for s in range(node.n_segments):
                cells += node.segments[s].count + 30
            bud.cost = cells * self.job.per_row * 1e-9
            buds.append(bud)
        return buds

    cdef spread(self, function, double seconds):
        """Call function(part, parts) for each part of a job."""
        cdef Py_ssize_t parts = self.workers.threads_for(seconds)
        if parts > 1:
            parts = min(2 * parts, self.n_slots)
        self.workers.map(lambda part: function(part, parts), range(parts), seconds)

    def plant(self, const int32_t[:, ::1] labels, const double[:, ::1] weights, uint64_t seed):
        """Start a tree, and return its root in a list, unless that is a leaf.

        A row counts for weights[row, j] in class labels[row, j], and is absent if its first weight
        is 0. Some row must be present, and the other weights must lie within 1e-280..1e280.
        """
        cdef Job* job = &self.job
        cdef Workspace space = self.borrow()
        cdef Py_ssize_t row, count = 0, n = job.table.n_rows
        cdef Node whole
        free_tree(self.root)
        self.root, self.targets = NULL, (labels, weights)
        job.labels, job.weights, job.seed = &labels[0, 0], &weights[0, 0], seed
        whole.entries, whole.n_segments = self.prepared, self.segments.shape[0]
        whole.segments = <Segment*>&self.segments[0, 0] if whole.n_segments else NULL
        with nogil:
            for row in range(n):
                job.rows[row], job.goes_left[row] = row, weights[row, 0] > 0
                count += weights[row, 0] > 0
            if count < n or job.places != NULL:
                divide_rows(job, &space.room, 0, n)
            self.root = new_node(job, &space.room, 0, count, 0)
            reserve_segments(job, self.root, whole.n_segments)
            if self.root.n_segments and count < n:
                divide_entries(job, &space.room, &whole, self.root, NULL, 0, whole.n_segments)
                drop_empty_segments(self.root)
            elif self.root.n_segments:
                memcpy(self.root.segments, whole.segments, whole.n_segments * sizeof(Segment))
                self.root.entries = self.prepared
        self.idle.append(space)
        if job.memo != NULL and self.root.is_open:
            self.mark_unchanged(&self.root.contest)
        return self.buds(self.root, NULL)

    cdef mark_unchanged(self, Contest* contest):
        cdef Channel* channel
        cdef Py_ssize_t k, start = 0
        cdef bytes shares
        for k in range(contest.n_channels):
            channel = &contest.channels[k]
            shares = (<char*>(self.job.grouped + start))[: (channel.end - start) * sizeof(Share)]
            channel.is_unchanged = shares == self.last_shares.get(channel.label)
            self.last_shares[channel.label], start = shares, channel.end

    def search(self, Bud bud):
        """Find a bud's split on all threads. Returns the decrease in impurity, or None."""
        cdef bint found

        def rate(Py_ssize_t part, Py_ssize_t parts):
            cdef Workspace space = self.borrow()
            with nogil:
                begin(&space.room.scan, &bud.node.contest)
                rate_slots(&self.job, &space.room, bud.node, part, parts, self.gains)
            self.idle.append(space)

        self.spread(rate, bud.cost)
        cdef Workspace own = self.borrow()
        with nogil:
            found = choose(&self.job, &own.room, bud.node, self.gains)
        self.idle.append(own)
        if found:
            return bud.node.decrease
        close_node(bud.node)

    def split(self, Bud bud):
        """Carry out the split that `search` found, and return the buds among the children."""
        cdef Workspace own = self.borrow()
        with nogil:
            add_children(&self.job, &own.room, bud.node)
        self.idle.append(own)

        def divide(Py_ssize_t part, Py_ssize_t parts):
            cdef Workspace space = self.borrow()
            cdef Node* node = bud.node
            with nogil:
                divide_entries(
                    &self.job, &space.room, node, node.left, node.right,
                    node.n_segments * part // parts, node.n_segments * (part + 1) // parts,
                )
            self.idle.append(space)

        if bud.node.left.n_segments or bud.node.right.n_segments:
            self.spread(divide, bud.cost * bud.node.n_segments / count_slots(&self.job, bud.node))
            drop_empty_segments(bud.node.left)
            drop_empty_segments(bud.node.right)
        close_node(bud.node)
        return self.buds(bud.node.left, bud.node.right)

    def finish(self, Bud bud):
        """Grow everything below a bud in this thread. Other threads may finish other buds."""
        cdef Workspace space = self.borrow()
        with nogil:
            grow_subtree(&self.job, &space.room, bud.node)
        self.idle.append(space)

    def harvest(self, int32_t[::1] votes=None):
        """The tree's links, measures and values. `votes` gets each present row's predicted class."""
        cdef Py_ssize_t i, k, best, count = thread_nodes(self.root)
        arrays = np.empty((5, count), np.int64), np.empty((3, count)), np.zeros((count, self.job.n_labels))
        cdef int64_t[:, ::1] links = arrays[0]
        cdef double[:, ::1] measures = arrays[1], values = arrays[2]
        cdef Node* node = self.root
        cdef const Channel* channels
        cdef const int32_t* rows
        cdef int32_t vote
        while node != NULL:
            i, channels, best = node.position, node.contest.channels, 0
            links[0, i], links[1, i], links[2, i], links[3, i] = -1, -1, -2, 0
            measures[0, i] = -2
            if node.left != NULL:
                links[0, i], links[1, i] = node.left.position, node.right.position
                links[2, i], links[3, i] = node.feature, node.missing_left
                measures[0, i] = node.threshold
            links[4, i] = node.contest.n_rows
            measures[1, i], measures[2, i] = node.impurity, node.weight / self.job.n_outputs
            for k in range(node.contest.n_channels):
                values[i, channels[k].label] = channels[k].total * self.job.n_outputs / node.contest.total
                best = k if channels[k].total > channels[best].total else best
            if votes is not None and node.left == NULL:
                rows, vote = self.job.rows + node.start, channels[best].label
                for k in range(node.contest.n_rows):
                    votes[rows[k]] = vote
            node = node.next
        return arrays
