# Preparing columns, once for all the trees: byte codes where a column has few values, sorted
# entries elsewhere.

cdef enum:
    LANES = 8  # coded columns lie side by side in blocks of this many
    FLAGS = 64  # or this many, if they hold only 0 and 1 and take a bit each
    BINS = 256
    HASH_BITS = 12
    TILE_ROWS = 128

ctypedef fused number:
    uint8_t
    float
    double


cdef void copy_columns(
    const number* data, const Table* table, const int64_t* features, Py_ssize_t count, double* out
) noexcept nogil:
    """Copy a few columns into rows of `out`, by tiles, so that each cache line is read once."""
    cdef Py_ssize_t tile, lane, row, n = table.n_rows
    cdef Py_ssize_t step = table.row_step // <Py_ssize_t>sizeof(number)  # may be negative
    cdef const number* column
    for tile in range((n + TILE_ROWS - 1) // TILE_ROWS):
        for lane in range(count):
            column = <const number*>(<const char*>data + features[lane] * table.feature_step)
            for row in range(tile * TILE_ROWS, min(n, (tile + 1) * TILE_ROWS)):
                out[lane * n + row] = column[row * step]


cdef cloned survey(const double* values, Py_ssize_t count, int64_t* found) noexcept nogil:
    """Count the values other than 0, and the infinite ones."""
    cdef int64_t nonzero = 0, infinite = 0
    cdef Py_ssize_t i
    for i in range(count):
        nonzero += values[i] != 0
        infinite += fabs(values[i]) == INFINITY
    found[0], found[1] = nonzero, infinite


cdef bint code_values(const double* values, Py_ssize_t count, uint8_t* codes) noexcept nogil:
    """Write each value's rank. False if there is a NaN, or more values than a byte can number."""
    cdef uint16_t slots[1 << HASH_BITS]  # a value's place in `levels`, from 1
    cdef double levels[BINS + 1]
    cdef Keyed order[2 * BINS]
    cdef uint8_t ranks[BINS]
    cdef Py_ssize_t i, slot, found = 0
    cdef Word word
    memset(slots, 0, sizeof(slots))
    levels[0] = NAN
    for i in range(count):
        word.real = values[i] + 0.0  # -0.0 becomes 0.0
        slot = (word.bits ^ word.bits >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - HASH_BITS)
        while levels[slots[slot]] != word.real:
            if slots[slot]:
                slot = (slot + 1) & ((1 << HASH_BITS) - 1)
            elif found == BINS or word.real != word.real:
                return False
            else:
                order[found] = Keyed(key_of(word.real), found)
                found += 1
                slots[slot], levels[found] = found, word.real
        codes[i] = slots[slot] - 1
    radix_sort(order, order + BINS, found)
    for i in range(found):
        ranks[order[i].row] = i
    for i in range(count):
        codes[i] = ranks[codes[i]]
    return True


def prepare_dense(
    Source source, const int64_t[::1] features, double least_density, uint8_t[:, ::1] codes,
    int32_t[:, ::1] entries, int64_t[::1] counts, const uint8_t[::1] stop,
):
    """Give features[i] either codes[i] and a count of -1, or the next counts[i] entries.

    Only a column with `least_density` of values other than 0 is coded. False if one is infinite.
    """
    cdef const Table* table = &source.table
    cdef Py_ssize_t i, width, n = table.n_rows, total = features.shape[0]
    cdef Entry* out = <Entry*>&entries[0, 0]
    cdef int64_t[2] found = [0, 0]
    cdef Keyed* room = <Keyed*>allocate(n * (2 * sizeof(Keyed) + min(total, LANES) * sizeof(double)))
    cdef double* columns = <double*>(room + 2 * n)
    cdef double* values
    with nogil:
        for i in range(total):
            if i % LANES == 0:
                width = min(LANES, total - i)
                if table.itemsize == 8:
                    copy_columns(<const double*>table.data, table, &features[i], width, columns)
                elif table.itemsize == 4:
                    copy_columns(<const float*>table.data, table, &features[i], width, columns)
                else:
                    copy_columns(<const uint8_t*>table.data, table, &features[i], width, columns)
            values = columns + i % LANES * n
            survey(values, n, found)
            if found[1] or stop[0]:
                break
            if found[0] >= least_density * n and code_values(values, n, &codes[i, 0]):
                counts[i] = -1
            else:
                counts[i] = rank_values(values, NULL, n, room, out)
                out += counts[i]
    free(room)
    return not found[1]


def prepare_sparse(
    Source source, Py_ssize_t first, Py_ssize_t last, int32_t[:, ::1] entries,
    int64_t[::1] counts, const uint8_t[::1] stop,
):
    """Sort the columns first..last - 1. Their entries begin where their stored values do."""
    cdef const Table* table = &source.table
    cdef Py_ssize_t feature, i, start, count, longest = 0
    for feature in range(first, last):
        longest = max(longest, table.starts[feature + 1] - table.starts[feature])
    cdef Keyed* room = <Keyed*>allocate(longest * (2 * sizeof(Keyed) + sizeof(double)))
    cdef double* values = <double*>(room + 2 * longest)
    with nogil:
        for feature in range(first, last):
            if stop[0]:
                break
            start = table.starts[feature]
            count = table.starts[feature + 1] - start
            for i in range(count):
                values[i] = stored(table, (start + i) * table.itemsize)
            counts[feature] = 0 if count == 0 else rank_values(
                values, table.rows + start, count, room, <Entry*>&entries[start, 0]
            )
    free(room)


cdef cloned count_bins(const uint8_t* codes, Py_ssize_t count, int32_t* bins) noexcept nogil:
    cdef uint8_t highest = 0
    cdef Py_ssize_t i
    for i in range(count):
        highest = max(highest, codes[i])
    bins[0] = highest + 1


def interleave(
    const uint8_t[:, :] codes, const int64_t[::1] columns, uint8_t[:, :, ::1] blocks,
    int32_t[::1] bins,
):
    """blocks[b, row, lane] = codes[row, columns[8 b + lane]]; bins[b] is its highest code + 1."""
    cdef Py_ssize_t tile, block, lane, row, first, last, n = codes.shape[0]
    cdef Py_ssize_t step = codes.strides[0]
    cdef const uint8_t* column
    cdef uint8_t* out
    cdef bint adjacent
    with nogil:
        for tile in range((n + TILE_ROWS - 1) // TILE_ROWS):
            first, last = tile * TILE_ROWS, min(n, (tile + 1) * TILE_ROWS)
            for block in range(blocks.shape[0]):
                out, column = &blocks[block, 0, 0], &codes[0, columns[block * LANES]]
                adjacent = True
                for lane in range(LANES):
                    adjacent &= &codes[0, columns[block * LANES + lane]] == column + lane
                if adjacent:
                    for row in range(first, last):
                        memcpy(out + row * LANES, column + row * step, LANES)
                    continue
                for lane in range(LANES):
                    column = &codes[0, columns[block * LANES + lane]]
                    for row in range(first, last):
                        out[row * LANES + lane] = column[row * step]
        for block in range(blocks.shape[0]):
            count_bins(&blocks[block, 0, 0], n * LANES, &bins[block])
