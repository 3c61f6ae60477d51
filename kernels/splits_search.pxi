# The best split of one node. Each candidate column has a slot: the coded columns and then
# the node's segments, or else the features drawn for it. Slots can be rated on several threads.

cdef inline uint64_t scrambled(uint64_t x) noexcept nogil:
    """SplitMix64's output function."""
    x += 0x9E3779B97F4A7C15ULL
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ x >> 27) * 0x94D049BB133111EBULL
    return x ^ x >> 31


cdef inline uint64_t node_seed(const Job* job, const Node* node) noexcept nogil:
    """Random choices depend on the node alone, not on the order in which threads reach it."""
    return scrambled(scrambled(job.seed) + (<uint64_t>node.start << 32) + node.depth)


cdef Py_ssize_t drawn_feature(const Job* job, const Node* node, uint64_t slot) noexcept nogil:
    """A random permutation that needs no memory: shuffle the bits until the result is in range."""
    cdef uint64_t key, seed = node_seed(job, node), count = job.table.n_features
    cdef int turn, half = 1
    while <uint64_t>1 << 2 * half < count:
        half += 1
    cdef uint64_t mask = (<uint64_t>1 << half) - 1
    while True:
        for turn in range(4):
            key = scrambled(seed + ((slot & mask) << 2) + turn)
            slot = (slot & mask) << half | (slot >> half ^ key) & mask
        if slot < count:
            return (slot + (seed >> 1)) % count


cdef inline Py_ssize_t count_slots(const Job* job, const Node* node) noexcept nogil:
    return job.n_drawn + job.n_coded + node.n_segments


cdef inline Py_ssize_t feature_in(const Job* job, const Node* node, Py_ssize_t slot) noexcept nogil:
    if job.n_drawn:
        return drawn_feature(job, node, slot)
    return job.coded[slot] if slot < job.n_coded else node.segments[slot - job.n_coded].feature


cdef Py_ssize_t gather(
    const Job* job, Room* room, const Node* node, Py_ssize_t feature
) noexcept nogil:
    """Read the node's values into room.values and room.rows. Zeros may be left out."""
    cdef const Table* table = &job.table
    cdef Py_ssize_t i, first, last, count = 0, n_rows = node.contest.n_rows
    if table.starts != NULL:
        first, last = table.starts[feature], table.starts[feature + 1]
        if last - first < 16 * n_rows:  # cheaper than a bisection for each row
            for i in range(first, last):
                if <size_t>(job.places[table.rows[i]] - node.start) < <size_t>n_rows:
                    room.rows[count] = table.rows[i]
                    room.values[count] = stored(table, i * table.itemsize)
                    count += 1
            return count
    memcpy(room.rows, job.rows + node.start, n_rows * sizeof(int32_t))
    for i in range(n_rows):
        room.values[i] = cell(table, room.rows[i], feature)
    return n_rows


cdef void cut_at_random(
    const Job* job, Room* room, const Node* node, Line* line
) noexcept nogil:
    """Draw a threshold between the extremes, and leave the line with only that cut."""
    cdef const double* values = room.values
    cdef Entry* entries = room.entries
    cdef double low = INFINITY, high = -INFINITY, threshold
    cdef double fraction = (scrambled(~node_seed(job, node) + line.feature) >> 11) * 2.0 ** -53
    cdef Py_ssize_t i, kept = 0, missing = 0
    if line.count < node.contest.n_rows:
        low = high = 0
    for i in range(line.count):
        low = values[i] if values[i] < low else low
        high = values[i] if values[i] > high else high
        missing += values[i] != values[i]
    threshold = low * (1 - fraction) + high * fraction
    line.threshold = threshold = threshold if low <= threshold < high else low
    for i in range(line.count):  # the side that 0 is on needs no entries
        entries[kept] = Entry(room.rows[i], -1 if threshold < 0 else 1)
        kept += values[i] <= threshold if threshold < 0 else values[i] > threshold
    for i in range(line.count if missing else 0):
        if values[i] != values[i]:
            entries[kept] = Entry(room.rows[i], MISSING)
            kept += 1
    line.count = kept


cdef inline const uint8_t* block_at(const Job* job, Py_ssize_t block) noexcept nogil:
    return job.blocks + block * job.table.n_rows * LANES


cdef inline Py_ssize_t first_slot(const Job* job, Py_ssize_t block) noexcept nogil:
    return block * LANES + min(block, job.n_flag_blocks) * (FLAGS - LANES)


cdef Py_ssize_t list_flagged(
    const Job* job, const Node* node, Py_ssize_t slot, Entry* out
) noexcept nogil:
    cdef const uint8_t* codes = block_at(job, slot // FLAGS) + slot % FLAGS // 8
    cdef const int32_t* rows = job.rows + node.start
    cdef Py_ssize_t i, count = 0
    for i in range(node.contest.n_rows):
        out[count] = Entry(rows[i], 1)
        count += codes[<Py_ssize_t>rows[i] * LANES] >> (slot & 7) & 1
    return count


cdef void sort_codes(const Job* job, const Node* node, Py_ssize_t slot, Entry* out) noexcept nogil:
    cdef int32_t ends[BINS + 1]
    cdef Py_ssize_t block = job.n_flag_blocks + (slot - job.n_flag_blocks * FLAGS) // LANES
    cdef const uint8_t* codes = block_at(job, block) + slot % LANES
    cdef const int32_t* rows = job.rows + node.start
    cdef Py_ssize_t i, code, bins = job.bins[block]
    memset(ends, 0, (bins + 1) * sizeof(int32_t))
    for i in range(node.contest.n_rows):
        ends[codes[<Py_ssize_t>rows[i] * LANES] + 1] += 1
    for code in range(bins):
        ends[code + 1] += ends[code]
    for i in range(node.contest.n_rows):
        code = codes[<Py_ssize_t>rows[i] * LANES]
        out[ends[code]] = Entry(rows[i], code + 1)
        ends[code] += 1


cdef inline Line line_in(const Job* job, Room* room, const Node* node, Py_ssize_t slot) noexcept nogil:
    cdef Line line = Line(room.entries, node.contest.n_rows, feature_in(job, node, slot), 0, NAN)
    if job.trends != NULL:
        line.trend = job.trends[line.feature]
    if job.n_drawn:
        line.count = gather(job, room, node, line.feature)
        if job.random_cuts:
            cut_at_random(job, room, node, &line)
        else:
            line.count = rank_values(room.values, room.rows, line.count, room.keyed, room.entries)
    elif slot < job.n_flag_blocks * FLAGS:
        line.count = list_flagged(job, node, slot, room.entries)
    elif slot < job.n_coded:
        sort_codes(job, node, slot, room.entries)
    else:
        line.entries = node.entries + node.segments[slot - job.n_coded].start
        line.count = node.segments[slot - job.n_coded].count
    return line


cdef void rate_slots(
    const Job* job, Room* room, const Node* node, Py_ssize_t part, Py_ssize_t parts, double* gains
) noexcept nogil:
    """Rate every `parts`-th block and run of lines. One that cannot win may get -1."""
    cdef Py_ssize_t block = part, following, slot, run, stop = count_slots(job, node)
    cdef Py_ssize_t length = 1 + (stop - job.n_coded) // (16 * parts)
    cdef uint32_t* memo = NULL
    cdef Line line
    while block < job.n_blocks and not job.stop[0]:
        following = block + parts if block + parts < job.n_blocks else block
        if job.memo != NULL and node.depth == 0:
            memo = job.memo + block * job.n_labels * BINS * LANES
        rate_block(
            room.histograms, block_at(job, block), block_at(job, following),
            job.bins[block], block < job.n_flag_blocks, &node.contest,
            job.grouped + node.start * job.per_row, memo, gains + first_slot(job, block),
        )
        block += parts
    run = job.n_coded + (parts - 1 - part) * length
    while run < stop:
        for slot in range(run, min(run + length, stop)):
            if job.stop[0]:
                return
            line = line_in(job, room, node, slot)
            gains[slot] = best_gain(&room.scan, &line)
        run += parts * length


cdef inline Py_ssize_t precedence(const Node* node, Py_ssize_t feature) noexcept nogil:
    """Ties go to a feature that won near the root, on more evidence, and then to the lowest."""
    cdef Py_ssize_t level
    for level in range(min(node.depth, ELDERS)):
        if node.elders[level] == feature:
            return level - ELDERS
    return feature


cdef Py_ssize_t leading_slot(const Job* job, const Node* node, const double* gains) noexcept nogil:
    """The foremost slot that ties with the best, or -1 if none has a cut."""
    cdef Py_ssize_t slot, place, leader = -1, lowest = PY_SSIZE_T_MAX
    cdef double best = 0
    for slot in range(count_slots(job, node)):
        best = gains[slot] if gains[slot] > best else best
    best = max(0.0, best - node.contest.tolerance)
    for slot in range(count_slots(job, node)):
        if gains[slot] >= best:
            place = precedence(node, feature_in(job, node, slot))
            if place < lowest:
                leader, lowest = slot, place
    return leader


cdef void tighten(
    const Job* job, Room* room, const Node* node, const Line* leader, double* gains
) noexcept nogil:
    """Replace the histograms' upper bounds with true gains, where they could beat the leader's."""
    cdef Py_ssize_t slot
    cdef Line line
    room.scan.floor = 0
    best_gain(&room.scan, leader)
    for slot in range(job.n_coded):
        if gains[slot] >= max(0.0, room.scan.floor - node.contest.tolerance) and not job.stop[0]:
            line = line_in(job, room, node, slot)
            gains[slot] = best_gain(&room.scan, &line)
        else:
            gains[slot] = -1


cdef bint choose(Job* job, Room* room, Node* node, double* gains) noexcept nogil:
    """Settle the node's split from its rated slots. False if it stays a leaf."""
    cdef Py_ssize_t attempt, slot
    cdef Line line
    begin(&room.scan, &node.contest)
    for attempt in range(2):
        slot = leading_slot(job, node, gains)
        if slot < 0:
            break
        line = line_in(job, room, node, slot)
        if locate(&room.scan, &line, gains[slot]):
            return adopt(job, node, &line, &room.scan)
        tighten(job, room, node, &line, gains)
    for slot in range(job.n_drawn, job.table.n_features if job.n_drawn else 0):
        if job.stop[0]:
            break
        line = line_in(job, room, node, slot)  # draw on until some feature has a cut
        if best_gain(&room.scan, &line) >= 0 and locate(&room.scan, &line, room.scan.best):
            return adopt(job, node, &line, &room.scan)
    return False


cdef bint adopt(Job* job, Node* node, const Line* line, const Scan* scan) noexcept nogil:
    """Record the located cut and mark each row's side, unless it gains too little."""
    cdef int64_t rank = scan.cut >> 1
    cdef Py_ssize_t i, below = count_up_to(line, rank), present = count_up_to(line, MISSING - 1)
    cdef Py_ssize_t n_rows = node.contest.n_rows, zeros = n_rows - line.count
    cdef double per_unit = job.n_outputs / (node.scale * job.root_weight)
    cdef const int32_t* rows = job.rows + node.start
    cdef const Entry* entries = line.entries
    cdef uint8_t* goes_left = job.goes_left
    if job.criterion == ENTROPY:
        per_unit /= job.n_outputs * M_LN2
    node.decrease = scan.best * per_unit
    if node.decrease + node.contest.tolerance * per_unit < job.least_decrease:
        return False
    node.feature, node.threshold = line.feature, threshold_of(job, line, rank, zeros)
    node.missing_left = scan.cut & 1
    if present == line.count:  # NaN met only in prediction follows the majority
        node.missing_left = 2 * (below + zeros * (rank >= 0)) > n_rows
    for i in range(n_rows if zeros else 0):
        goes_left[rows[i]] = rank >= 0
    for i in range(below):
        goes_left[entries[i].row] = True
    for i in range(below, present):
        goes_left[entries[i].row] = False
    for i in range(present, line.count):
        goes_left[entries[i].row] = scan.cut & 1
    return True


cdef double threshold_of(
    const Job* job, const Line* line, int64_t rank, bint has_zeros
) noexcept nogil:
    """Midway between the values beside the cut; infinity if only NaN lies beyond it."""
    cdef Py_ssize_t below = count_up_to(line, rank)
    cdef double middle, low = 0, high = 0
    if not (has_zeros and rank < 0 and (below == line.count or line.entries[below].rank > 0)):
        if line.entries[below].rank == MISSING:
            return INFINITY
        high = cell(&job.table, line.entries[below].row, line.feature)
    if line.threshold == line.threshold:
        return line.threshold
    if not (has_zeros and rank == 0):
        low = cell(&job.table, line.entries[below - 1].row, line.feature)
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


cdef int grow_subtree(Job* job, Room* room, Node* node) except -1 nogil:
    node.next = NULL
    while node != NULL and not job.stop[0]:
        if node.is_open:
            begin(&room.scan, &node.contest)
            rate_slots(job, room, node, 0, 1, room.gains)
            if not job.stop[0] and choose(job, room, node, room.gains):
                add_children(job, room, node)
                if node.left.n_segments or node.right.n_segments:
                    divide_entries(job, room, node, node.left, node.right, 0, node.n_segments)
                    drop_empty_segments(node.left)
                    drop_empty_segments(node.right)
                node.right.next, node.left.next = node.next, node.right
                node.next = node.left
            close_node(node)
        node = node.next
    return 0
