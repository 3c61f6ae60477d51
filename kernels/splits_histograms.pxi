# The best gains of a block of coded columns: a histogram for one class at a time, which stays
# in the first cache, and vector lanes across the columns. Where the cut lies is left to the scan,
# as are limits on rows and trends. Under such limits, or with a memo, these gains are only upper
# bounds, and the scan settles those that could win.

cdef enum:
    MOST_RECODED = 160  # a node with fewer shares numbers its own values, to have fewer bins
    DROPPED_BITS = 20  # of a sum in the memo, whose size decides the time that reading it takes

# The first four have an item for each bin and lane, and are all 0 between uses. `weight`, `left`
# and `right` describe the cut after the bin, over the classes seen so far.
cdef struct Histograms:
    uint64_t counts[BINS * LANES + 8]  # the padding keeps them out of each other's cache sets
    double weight[BINS * LANES + 8]
    double left[BINS * LANES + 8]
    double right[BINS * LANES + 8]
    uint8_t codes[2 * MOST_RECODED * LANES + 64]
    uint8_t ranks[MOST_RECODED * LANES + 64]


cdef inline void count_row(uint64_t* counts, const uint8_t* codes, int64_t amount) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(LANES):
        counts[<Py_ssize_t>codes[lane] * LANES + lane] += amount


cdef void count_shares(
    uint64_t* counts, const uint8_t* block, const uint8_t* following, const Share* shares,
    Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        prefetch(following + <Py_ssize_t>shares[i].row * LANES)
        count_row(counts, block + <Py_ssize_t>shares[i].row * LANES, shares[i].amount)


cdef cloned recode(
    Histograms* room, const uint8_t* block, const uint8_t* following, const Share* shares,
    Py_ssize_t count,
) noexcept nogil:
    """Rank the shares' codes among themselves, by comparing them with each of their rotations."""
    cdef uint8_t below[64]
    cdef Py_ssize_t i, piece, turn
    for i in range(count):
        prefetch(following + <Py_ssize_t>shares[i].row * LANES)
        memcpy(&room.codes[i * LANES], block + <Py_ssize_t>shares[i].row * LANES, LANES)
    memcpy(&room.codes[count * LANES], room.codes, count * LANES)
    for piece in range((count * LANES + 63) // 64):
        memset(below, 0, 64)
        for turn in range(1, count):
            for i in range(64):
                below[i] += room.codes[piece * 64 + turn * LANES + i] < room.codes[piece * 64 + i]
        memcpy(&room.ranks[piece * 64], below, 64)


cdef cloned accumulate(uint64_t* counts, Py_ssize_t bins) noexcept nogil:
    """Turn the bins' weights into the weights left of the cuts after them."""
    cdef uint64_t running[LANES]
    cdef Py_ssize_t code, lane
    for lane in range(LANES):
        running[lane] = 0
    for code in range(bins):
        for lane in range(LANES):
            running[lane] += counts[code * LANES + lane]
            counts[code * LANES + lane] = running[lane]


cdef cloned fold_flags(uint64_t* counts) noexcept nogil:
    """Turn the weights of the 256 bit patterns into 8 bins: the weight that has each bit set."""
    cdef uint64_t flagged[FLAGS]
    cdef Py_ssize_t bit, code, lane, half
    cdef uint64_t* upper
    memset(flagged, 0, sizeof(flagged))
    for bit in range(7, -1, -1):
        half = LANES << bit
        upper = counts + half
        for code in range(half):
            counts[code] += upper[code]
        for code in range(1 << bit):
            for lane in range(LANES):
                flagged[bit * LANES + lane] += upper[code * LANES + lane]
    memset(counts, 0, BINS * LANES * sizeof(uint64_t))
    memcpy(counts, flagged, sizeof(flagged))


cdef cloned memorise(const uint64_t* counts, uint32_t* memo, Py_ssize_t cuts) noexcept nogil:
    cdef Py_ssize_t cut
    for cut in range(cuts):
        memo[cut] = counts[cut] >> DROPPED_BITS


cdef cloned recall(uint64_t* counts, const uint32_t* memo, Py_ssize_t cuts) noexcept nogil:
    cdef Py_ssize_t cut
    for cut in range(cuts):
        counts[cut] = <uint64_t>memo[cut] << DROPPED_BITS


cdef inline double take_count(Histograms* room, Py_ssize_t cut) noexcept nogil:
    # Added to the bits of 2^52, a smaller integer can be read as a double without a conversion.
    cdef Word word
    word.bits = room.counts[cut] + 0x4330000000000000ULL
    room.counts[cut] = 0
    room.weight[cut] += word.real - 4503599627370496.0
    return word.real - 4503599627370496.0


cdef cloned absorb(
    Histograms* room, Py_ssize_t cuts, const Contest* contest, double total
) noexcept nogil:
    """Add one class's weights on one side to the cuts, and clear its counts."""
    cdef Py_ssize_t cut
    cdef double left, unit = 1 / contest.total
    if contest.criterion == GINI:
        for cut in range(cuts):
            left = take_count(room, cut)
            room.left[cut] += left * left
            room.right[cut] += (total - left) * (total - left)
    elif contest.criterion == ENTROPY:
        for cut in range(cuts):
            left = take_count(room, cut)
            room.left[cut] += both_sides(left, total, unit)
    else:
        for cut in range(cuts):
            left = take_count(room, cut)
            room.left[cut] = max(room.left[cut], left)
            room.right[cut] = max(room.right[cut], total - left)


cdef cloned score_cuts(
    Histograms* room, Py_ssize_t cuts, const Contest* contest, double least
) noexcept nogil:
    """Leave the bits of each cut's gain in `counts`, or -1 if a side weighs under `least`."""
    cdef double total = contest.total, unit = 1 / total, unsplit = contest.unsplit
    cdef double weight, score
    cdef Py_ssize_t cut
    cdef Word gain, spare, other_spare
    if contest.criterion == GINI:
        for cut in range(cuts):
            weight = room.weight[cut]
            score = room.left[cut] * (total - weight) + room.right[cut] * weight
            room.left[cut] = score / (weight * (total - weight))
    elif contest.criterion == ENTROPY:
        for cut in range(cuts):
            room.left[cut] = (room.left[cut] - both_sides(room.weight[cut], total, unit)) * total
    else:
        for cut in range(cuts):
            room.left[cut] += room.right[cut]
    # Signs and masks stand in for comparing doubles, which the compiler would not vectorise.
    for cut in range(cuts):
        gain.real = room.left[cut] - unsplit
        spare.real, other_spare.real = room.weight[cut] - least, total - room.weight[cut] - least
        gain.bits &= (gain.bits >> 63) - 1
        room.counts[cut] = gain.bits | -((spare.bits | other_spare.bits) >> 63)
        room.weight[cut] = room.left[cut] = room.right[cut] = 0


cdef cloned keep_highest(int64_t* gains, Py_ssize_t bins) noexcept nogil:
    """Move each lane's best to its first bin. Positive doubles order as their bits do."""
    cdef Py_ssize_t cut, half
    cdef int64_t* upper
    while bins > 1:
        half = bins >> 1
        bins -= half
        upper = gains + bins * LANES
        for cut in range(half * LANES):
            gains[cut] = max(gains[cut], upper[cut])


cdef void rate_block(
    Histograms* room, const uint8_t* block, const uint8_t* following, Py_ssize_t bins,
    bint has_flags, const Contest* contest, const Share* grouped, uint32_t* memo, double* gains,
) noexcept nogil:
    """Write each column's best gain, or -1 if it has no cut. `following` will be rated next.

    `memo`, unless it is NULL, keeps each class's running sums from one tree to the next.
    """
    cdef Py_ssize_t k, i, start = 0, count = contest.channels[contest.n_channels - 1].end
    cdef bint recoded = memo == NULL and not has_flags and count * BINS < bins * MOST_RECODED
    cdef double lost = 0  # the most weight that dropped bits can have moved across a cut
    cdef const Channel* channel
    cdef Word gain
    if recoded:
        recode(room, block, following, grouped, count)
    bins = 8 if has_flags else count if recoded else bins
    for k in range(contest.n_channels):
        channel = &contest.channels[k]
        if channel.is_unchanged:
            recall(room.counts, memo + channel.label * bins * LANES, bins * LANES)
            lost += 1 << DROPPED_BITS
        else:
            if recoded:
                for i in range(start, channel.end):
                    count_row(room.counts, &room.ranks[i * LANES], grouped[i].amount)
            else:
                count_shares(room.counts, block, following, grouped + start, channel.end - start)
            if has_flags:
                fold_flags(room.counts)
            else:
                accumulate(room.counts, bins)
            if memo != NULL:
                memorise(room.counts, memo + channel.label * bins * LANES, bins * LANES)
        absorb(room, bins * LANES, contest, channel.total)
        start = channel.end
    score_cuts(room, bins * LANES, contest, max(1.0, contest.least_weight - lost))
    if not has_flags:
        keep_highest(<int64_t*>room.counts, bins)
    for i in range(FLAGS if has_flags else LANES):
        gain.bits = room.counts[(i & 7) * LANES + (i >> 3) if has_flags else i]
        gains[i] = -1 if gain.bits == UINT64_MAX else gain.real
        # Moving weight h changes a gain by at most 2 h, or for entropy by h (1 + log(total / h))
        # in each of four terms, where total / h is under 2^32.
        if lost:
            gains[i] = max(gains[i], 0.0) + 100 * lost
    memset(room.counts, 0, bins * LANES * sizeof(uint64_t))
