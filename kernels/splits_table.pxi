# Reading the training table, and putting one column's values in order.

cdef struct Table:
    const char* data
    Py_ssize_t itemsize  # 1, 4 or 8: uint8, float32 or float64
    Py_ssize_t n_rows, n_features
    Py_ssize_t row_step, feature_step  # in bytes
    const int64_t* starts  # CSC's indptr, or NULL for a dense table
    const int32_t* rows

# One value of a column, known by its rank: below 0 for a negative value, above 0 for a positive
# one. Zeros have no entry.
cdef struct Entry:
    int32_t row, rank

cdef struct Keyed:
    uint64_t key
    int32_t row

cdef union Word:
    double real
    uint64_t bits

cdef enum:
    MISSING = 0x7FFFFFFF  # the rank of NaN
    RADIX_BITS = 11
    SHORT_RUN = 20

cdef uint64_t SIGN = <uint64_t>1 << 63


cdef class Source:
    """A strided 2-D array, or CSC's data with int64 `starts` and sorted int32 `rows`."""

    cdef Table table
    cdef object arrays

    def __init__(self, values, shape, const int64_t[::1] starts=None, const int32_t[::1] rows=None):
        cdef Py_buffer view
        self.arrays = values, starts, rows
        self.table.n_rows, self.table.n_features = shape
        PyObject_GetBuffer(values, &view, PyBUF_STRIDES)
        self.table.data, self.table.itemsize = <const char*>view.buf, view.itemsize
        self.table.row_step = view.strides[0]
        self.table.feature_step = view.strides[view.ndim - 1]
        PyBuffer_Release(&view)
        if starts is not None:
            self.table.starts = &starts[0]
            with cython.boundscheck(False):  # the table may be all zeros
                self.table.rows = &rows[0]


cdef inline double stored(const Table* table, Py_ssize_t offset) noexcept nogil:
    if table.itemsize == 8:
        return (<const double*>(table.data + offset))[0]
    if table.itemsize == 4:
        return (<const float*>(table.data + offset))[0]
    return (<const uint8_t*>(table.data + offset))[0]


cdef inline double cell(const Table* table, Py_ssize_t row, Py_ssize_t feature) noexcept nogil:
    if table.starts == NULL:
        return stored(table, row * table.row_step + feature * table.feature_step)
    cdef Py_ssize_t at = find(table.rows, table.starts[feature], table.starts[feature + 1], row)
    return stored(table, at * table.itemsize) if at >= 0 else 0


cdef inline uint64_t key_of(double value) noexcept nogil:
    """An integer that sorts as the value does. Every NaN gets the largest."""
    cdef Word word
    word.real = value
    word.bits ^= <uint64_t>(<int64_t>word.bits >> 63) | SIGN
    return word.bits if value == value else UINT64_MAX


cdef inline void insertion_sort(Keyed* items, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef Keyed item
    for i in range(1, count):
        if items[i].key < items[i - 1].key:
            item, j = items[i], i
            while j > 0 and items[j - 1].key > item.key:
                items[j] = items[j - 1]
                j -= 1
            items[j] = item


cdef void radix_sort(Keyed* items, Keyed* spare, Py_ssize_t count) noexcept nogil:
    """A stable sort by the leading bits that differ, which ends long before the 64th."""
    cdef int32_t ends[(1 << RADIX_BITS) + 1]
    cdef uint64_t low = UINT64_MAX, high = 0
    cdef Py_ssize_t i, bucket, buckets, start = 0
    cdef int shift = 0
    if count <= SHORT_RUN:
        insertion_sort(items, count)
        return
    for i in range(count):
        low, high = min(low, items[i].key), max(high, items[i].key)
    if low == high:
        return
    buckets = min(2 * count, 1 << RADIX_BITS)
    while (high - low) >> (shift + 8) >= <uint64_t>buckets and shift < 48:
        shift += 8
    while (high - low) >> shift >= <uint64_t>buckets:
        shift += 1
    buckets = ((high - low) >> shift) + 1
    memset(ends, 0, (buckets + 1) * sizeof(int32_t))
    for i in range(count):
        ends[((items[i].key - low) >> shift) + 1] += 1
        spare[i] = items[i]
    for bucket in range(buckets):
        ends[bucket + 1] += ends[bucket]
    for i in range(count):
        bucket = (spare[i].key - low) >> shift
        items[ends[bucket]] = spare[i]
        ends[bucket] += 1
    for bucket in range(buckets):
        if ends[bucket] - start > SHORT_RUN:
            radix_sort(items + start, spare + start, ends[bucket] - start)
        start = ends[bucket]
    insertion_sort(items, count)


cdef Py_ssize_t rank_values(
    const double* values, const int32_t* rows, Py_ssize_t count, Keyed* room, Entry* out
) noexcept nogil:
    """Write the entries of the values other than 0 in rising order, and return their number.

    `rows` may be NULL for 0, 1, 2, ... `room` holds 2 * count items.
    """
    cdef Py_ssize_t i, kept = 0, negatives = 0
    cdef int32_t rank = 0
    for i in range(count):
        room[kept].row = i
        kept += values[i] != 0
    for i in range(kept):
        room[i].key = key_of(values[room[i].row])
        negatives += room[i].key < SIGN
        if rows != NULL:
            room[i].row = rows[room[i].row]
    radix_sort(room, room + kept, kept)
    for i in range(negatives - 1, -1, -1):
        rank -= i == negatives - 1 or room[i].key != room[i + 1].key
        out[i] = Entry(room[i].row, rank)
    rank = 0
    for i in range(negatives, kept):
        rank += i == negatives or room[i].key != room[i - 1].key
        out[i] = Entry(room[i].row, MISSING if room[i].key == UINT64_MAX else rank)
    return kept


cdef void* allocate(size_t size) except NULL nogil:
    cdef void* memory = malloc(size + 1)
    if memory == NULL:
        with gil:
            raise MemoryError(f"Unable to allocate {size} bytes for the split search.")
    return memory
