# The best gain of eight coded columns at once: a histogram for one class at a time, which stays
# in the first cache, and vector lanes across the columns. Where the cut lies is left to the scan,
# as are limits on rows and trends, so under such limits these gains are only upper bounds.

cdef enum:
    MOST_RECODED = 160  # a node with fewer shares numbers its own values, to have fewer bins

cdef struct Bin:  # of the cut after this bin, over the classes seen so far
    double weight[LANES]
    double left[LANES]
    double right[LANES]

cdef struct Histograms:  # `counts` and `bins` are all 0 between uses
    uint64_t counts[BINS * LANES]
    Bin bins[BINS]
    uint8_t codes[2 * MOST_RECODED * LANES + 64]
    uint8_t ranks[MOST_RECODED * LANES + 64]


cdef inline void count_row(uint64_t* counts, const uint8_t* codes, int64_t amount) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(LANES):
        counts[<Py_ssize_t>codes[lane] * LANES + lane] += amount


cdef void count_shares(
    uint64_t* counts, const uint8_t* block, const Share* shares, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        count_row(counts, block + <Py_ssize_t>shares[i].row * LANES, shares[i].amount)


cdef cloned recode(
    Histograms* room, const uint8_t* block, const Share* shares, Py_ssize_t count
) noexcept nogil:
    """Rank the shares' codes among themselves, by comparing them with each of their rotations."""
    cdef uint8_t below[64]
    cdef Py_ssize_t i, piece, turn
    for i in range(count):
        memcpy(&room.codes[i * LANES], block + <Py_ssize_t>shares[i].row * LANES, LANES)
    memcpy(&room.codes[count * LANES], room.codes, count * LANES)
    for piece in range((count * LANES + 63) // 64):
        memset(below, 0, 64)
        for turn in range(1, count):
            for i in range(64):
                below[i] += room.codes[piece * 64 + turn * LANES + i] < room.codes[piece * 64 + i]
        memcpy(&room.ranks[piece * 64], below, 64)


cdef cloned absorb(
    Histograms* room, Py_ssize_t bins, const Contest* contest, double total
) noexcept nogil:
    """Add one class's running sums to the bins, and clear its counts."""
    # Added to the bits of 2^52, a smaller integer can be read as a double without a conversion.
    cdef uint64_t running[LANES]
    cdef Py_ssize_t code, lane
    cdef double left, right, unit = 1 / contest.total
    cdef Word word
    for lane in range(LANES):
        running[lane] = 0x4330000000000000ULL
    if contest.criterion == GINI:
        for code in range(bins):
            for lane in range(LANES):
                running[lane] += room.counts[code * LANES + lane]
                room.counts[code * LANES + lane] = 0
                word.bits = running[lane]
                left = word.real - 4503599627370496.0
                room.bins[code].weight[lane] += left
                room.bins[code].left[lane] += left * left
                room.bins[code].right[lane] += (total - left) * (total - left)
    elif contest.criterion == ENTROPY:
        for code in range(bins):
            for lane in range(LANES):
                running[lane] += room.counts[code * LANES + lane]
                room.counts[code * LANES + lane] = 0
                word.bits = running[lane]
                left = word.real - 4503599627370496.0
                room.bins[code].weight[lane] += left
                room.bins[code].left[lane] += both_sides(left, total, unit)
    else:
        for code in range(bins):
            for lane in range(LANES):
                running[lane] += room.counts[code * LANES + lane]
                room.counts[code * LANES + lane] = 0
                word.bits = running[lane]
                left = word.real - 4503599627370496.0
                right = total - left
                room.bins[code].weight[lane] += left
                room.bins[code].left[lane] = max(room.bins[code].left[lane], left)
                room.bins[code].right[lane] = max(room.bins[code].right[lane], right)


cdef cloned conclude(
    Histograms* room, Py_ssize_t bins, const Contest* contest, double* gains
) noexcept nogil:
    """Write each lane's best gain, or -1 if it has no cut, and clear the bins."""
    cdef double best[LANES]
    cdef double total = contest.total, unit = 1 / total, least = contest.least_weight
    cdef double weight, score
    cdef Py_ssize_t code, lane
    cdef Bin* cut
    for code in range(bins):
        cut = &room.bins[code]
        if contest.criterion == GINI:
            for lane in range(LANES):
                weight = cut.weight[lane]
                score = cut.left[lane] * (total - weight) + cut.right[lane] * weight
                cut.left[lane] = score / (weight * (total - weight))
        elif contest.criterion == ENTROPY:
            for lane in range(LANES):
                cut.left[lane] = (cut.left[lane] - both_sides(cut.weight[lane], total, unit)) * total
        else:
            for lane in range(LANES):
                cut.left[lane] += cut.right[lane]
    for lane in range(LANES):
        best[lane] = -INFINITY
    for code in range(bins):
        for lane in range(LANES):
            weight, score = room.bins[code].weight[lane], room.bins[code].left[lane]
            score = score if min(weight, total - weight) >= least else -INFINITY
            best[lane] = score if score > best[lane] else best[lane]
    for lane in range(LANES):
        gains[lane] = -1 if best[lane] == -INFINITY else max(0.0, best[lane] - contest.unsplit)
    memset(room.bins, 0, bins * sizeof(Bin))


cdef void rate_block(
    Histograms* room, const uint8_t* block, Py_ssize_t bins, const Contest* contest,
    const Share* grouped, double* gains,
) noexcept nogil:
    cdef Py_ssize_t k, i, start = 0, count = contest.channels[contest.n_channels - 1].end
    cdef bint recoded = count * BINS < bins * MOST_RECODED
    if recoded:
        recode(room, block, grouped, count)
        bins = count
    for k in range(contest.n_channels):
        if recoded:
            for i in range(start, contest.channels[k].end):
                count_row(room.counts, &room.ranks[i * LANES], grouped[i].amount)
        else:
            count_shares(room.counts, block, grouped + start, contest.channels[k].end - start)
        absorb(room, bins, contest, contest.channels[k].total)
        start = contest.channels[k].end
    conclude(room, bins, contest, gains)
