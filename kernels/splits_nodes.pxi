# A node of a growing tree: weighing its rows, and handing its rows and entries to its children.

cdef enum:
    ELDERS = 8

cdef struct Segment:  # the entries of one sorted column that belong to one node
    int64_t feature, start, count

cdef struct Node:
    Node* left
    Node* right
    Node* next  # in a list of nodes that wait for something
    Py_ssize_t start, depth, position  # its rows begin at job.rows[start]; its number in the tree
    Contest contest
    double weight, scale, impurity  # scale: units for each 1 of weight
    bint is_open  # it may yet be split
    const Entry* entries
    Segment* segments
    Py_ssize_t n_segments
    Py_ssize_t elders[ELDERS]  # the features of its ancestors, from the root down
    Py_ssize_t feature
    double threshold, decrease
    bint missing_left

cdef struct Job:
    Table table
    const uint8_t* blocks
    const int32_t* bins
    const int64_t* coded  # the feature in each bit of the flag blocks, then each lane of the rest
    Py_ssize_t n_coded, n_blocks, n_flag_blocks
    Entry* entries  # of every node but an untouched root
    const int32_t* labels
    const double* weights
    Py_ssize_t per_row, n_labels, n_outputs
    int criterion
    Py_ssize_t max_depth, least_to_split, least_rows
    Py_ssize_t n_drawn  # features to try at each node, or 0 if the columns are prepared
    bint random_cuts
    double least_weight, least_decrease  # as fractions of the root's weight
    double root_weight
    const int8_t* trends
    uint64_t seed
    int32_t* rows
    int32_t* places  # where each row is in `rows`; kept only to draw from sparse columns
    uint8_t* goes_left
    Share* shares
    Share* grouped  # each node's shares by channel
    uint32_t* memo  # the root's histograms by block and label, or NULL
    const uint8_t* stop

cdef struct Room:  # one thread's working memory
    Scan scan
    Histograms* histograms
    int64_t* tally
    double* gains
    Entry* entries
    double* values
    int32_t* rows
    Keyed* keyed


cdef Node* new_node(
    Job* job, Room* room, Py_ssize_t start, Py_ssize_t n_rows, Py_ssize_t depth
) except NULL nogil:
    cdef const int32_t* rows = job.rows + start
    cdef const int32_t* labels = job.labels
    cdef const double* weights = job.weights
    cdef int64_t* tally = room.tally
    cdef Py_ssize_t i, j, label, per_row = job.per_row, n_channels = 0, end = 0, seconds = 0
    cdef double weight = 0
    memset(tally, 0, job.n_labels * sizeof(int64_t))
    if job.n_labels == 2 and per_row == 1:  # in registers, as each sum would wait for the last
        for i in range(n_rows):
            weight += weights[rows[i]]
            seconds += labels[rows[i]]
        tally[0], tally[1] = n_rows - seconds, seconds
    else:
        for i in range(n_rows):
            for j in range(rows[i] * per_row, (rows[i] + 1) * per_row):
                weight += weights[j]
                tally[labels[j]] += 1
    for label in range(job.n_labels):
        n_channels += tally[label] > 0
    cdef Node* node = <Node*>allocate(sizeof(Node) + n_channels * sizeof(Channel))
    cdef Contest* contest = &node.contest
    memset(node, 0, sizeof(Node))
    node.start, node.depth, node.weight, node.feature = start, depth, weight, -1
    contest.criterion, contest.shares, contest.per_row = job.criterion, job.shares, per_row
    contest.n_rows, contest.least_rows, contest.highest = n_rows, job.least_rows, 1
    contest.channels = <Channel*>(node + 1)
    for label in range(job.n_labels):
        if tally[label]:
            contest.channels[contest.n_channels] = Channel(0, 0, 1, label, end, False)
            end += tally[label]
            tally[label] = contest.n_channels
            contest.n_channels += 1
    if depth == 0:
        job.root_weight = weight
    node.is_open = (
        depth < job.max_depth and n_rows >= job.least_to_split and n_channels > job.n_outputs
    )
    weigh(job, node, tally)
    describe(job, node)
    return node


cdef inline int64_t units(double weight, double scale) noexcept nogil:
    return max(<int64_t>(weight * scale + 0.5), 1)


cdef int64_t share_out(Job* job, Node* node, const int64_t* channel_of) noexcept nogil:
    """Sum the channels and, if the node is open, write its shares. Returns the lightest share."""
    cdef Channel* channels = node.contest.channels
    cdef const int32_t* rows = job.rows + node.start
    cdef const int32_t* labels = job.labels
    cdef const double* weights = job.weights
    cdef Share* shares = job.shares
    cdef Share* grouped = job.grouped + node.start * job.per_row
    cdef Py_ssize_t i, j, per_row = job.per_row, first_end = 0, second_end
    cdef bint is_open = node.is_open, is_grouped = is_open and job.n_coded > 0
    cdef int64_t lightest = INT64_MAX, total = 0, second = 0
    cdef double scale = node.scale
    cdef Share share
    if job.n_labels == node.contest.n_channels == 2 and per_row == 1:  # in registers
        second_end = channels[1].end
        for i in range(node.contest.n_rows):
            share = Share(units(weights[rows[i]], scale), labels[rows[i]], rows[i])
            total += share.amount
            second += share.amount * share.channel
            if is_open:
                shares[share.row] = share
                lightest = min(lightest, share.amount)
            if is_grouped:
                grouped[first_end + (second_end - first_end) * share.channel] = share
                first_end, second_end = first_end + 1 - share.channel, second_end + share.channel
        channels[0].total, channels[1].total = total - second, second
        channels[0].end, channels[1].end = first_end, second_end
        return lightest
    for i in range(node.contest.n_rows):
        for j in range(rows[i] * per_row, (rows[i] + 1) * per_row):
            share = Share(units(weights[j], scale), channel_of[labels[j]], rows[i])
            channels[share.channel].total += share.amount
            if is_open:
                shares[j] = share
                lightest = min(lightest, share.amount)
            if is_grouped:
                grouped[channels[share.channel].end] = share
                channels[share.channel].end += 1
    return lightest


cdef bint is_rounded(const Job* job, const Node* node) noexcept nogil:
    cdef Py_ssize_t i
    cdef double weight
    for i in range(node.start, node.start + node.contest.n_rows):
        weight = job.weights[job.rows[i] * job.per_row]
        if units(weight, node.scale) != weight * node.scale:
            return True
    return False


cdef void weigh(Job* job, Node* node, const int64_t* channel_of) noexcept nogil:
    """Round the weights to whole units of about 2^-51 of their sum, so that all sums are exact."""
    cdef Contest* contest = &node.contest
    cdef int exponent
    frexp(node.weight, &exponent)
    node.scale = ldexp(1, 51 - exponent)
    cdef int64_t lightest = share_out(job, node, channel_of)
    contest.tolerance = 16 + 2 * sqrt(contest.n_rows) + 2 * contest.n_channels
    cdef double least = job.least_weight * job.root_weight * node.scale
    if least > 0 and is_rounded(job, node):  # a side that is just heavy enough must stay so
        least -= contest.tolerance
    contest.least_weight = max(least, <double>lightest * job.least_rows * job.per_row)


cdef void describe(const Job* job, Node* node) noexcept nogil:
    """Work out the node's impurity, and the constants of its search."""
    cdef Contest* contest = &node.contest
    cdef Channel* channel
    cdef double squares = 0, logs = 0, rarest = 1, heaviest = 0
    cdef Py_ssize_t k
    for k in range(contest.n_channels):
        contest.total += contest.channels[k].total
    for k in range(contest.n_channels):
        channel = &contest.channels[k]
        channel.share = channel.total / contest.total
        squares += channel.share * channel.share
        rarest, heaviest = min(rarest, channel.share), max(heaviest, <double>channel.total)
        if job.criterion == ENTROPY:
            channel.metric = 1 / channel.share
            logs += x_log_x(channel.share)
    if job.criterion == GINI:
        contest.unsplit, contest.reach = squares * contest.total, sqrt(1 - 2 * rarest + squares)
        node.impurity = 1 - job.n_outputs * squares
    elif job.criterion == ENTROPY:
        contest.unsplit, contest.reach = logs * contest.total, sqrt(1 / rarest - 1)
        node.impurity = -logs / M_LN2 - log2(job.n_outputs)
    else:
        contest.unsplit = heaviest
        node.impurity = 1 - heaviest / contest.total
    if contest.n_channels == job.n_outputs:
        node.impurity = 0
    node.is_open &= contest.total >= 2 * contest.least_weight


cdef Py_ssize_t divide_rows(
    Job* job, Room* room, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """Move the rows that go left to the front, in their order, and return their number."""
    cdef int32_t* rows = job.rows + start
    cdef int32_t* others = room.rows
    cdef const uint8_t* goes_left = job.goes_left
    cdef Py_ssize_t i, n_left = 0
    cdef int32_t row
    for i in range(count):
        row = rows[i]
        rows[n_left] = others[i - n_left] = row
        n_left += goes_left[row]
    memcpy(rows + n_left, others, (count - n_left) * sizeof(int32_t))
    if job.places != NULL:
        for i in range(count):
            job.places[rows[i]] = start + i
    return n_left


cdef int add_children(Job* job, Room* room, Node* node) except -1 nogil:
    cdef Py_ssize_t count = node.contest.n_rows
    cdef Py_ssize_t n_left = divide_rows(job, room, node.start, count)
    node.left = new_node(job, room, node.start, n_left, node.depth + 1)
    node.right = new_node(job, room, node.start + n_left, count - n_left, node.depth + 1)
    if node.depth < ELDERS:
        node.elders[node.depth] = node.feature
    memcpy(node.left.elders, node.elders, sizeof(node.elders))
    memcpy(node.right.elders, node.elders, sizeof(node.elders))
    cdef Contest* left = &node.left.contest
    cdef Contest* right = &node.right.contest
    left.lowest = right.lowest = node.contest.lowest
    left.highest = right.highest = node.contest.highest
    if job.trends != NULL and job.trends[node.feature]:
        if job.trends[node.feature] > 0:
            left.highest = right.lowest = (second_share(left) + second_share(right)) / 2
        else:
            left.lowest = right.highest = (second_share(left) + second_share(right)) / 2
    reserve_segments(job, node.left, node.n_segments)
    reserve_segments(job, node.right, node.n_segments)
    return 0


cdef inline double second_share(const Contest* contest) noexcept nogil:
    cdef const Channel* last = &contest.channels[contest.n_channels - 1]
    return last.share if last.label == 1 else 0


cdef int reserve_segments(Job* job, Node* node, Py_ssize_t count) except -1 nogil:
    if node.is_open and count:
        node.segments = <Segment*>allocate(count * sizeof(Segment))
        node.entries, node.n_segments = job.entries, count
    return 0


cdef void divide_entries(
    Job* job, Room* room, const Node* node, Node* left, Node* right, Py_ssize_t first,
    Py_ssize_t last,
) noexcept nogil:
    """Split some of the node's segments in two. Both halves stay sorted."""
    cdef const uint8_t* goes_left = job.goes_left
    cdef Entry* others = room.entries
    cdef const Entry* source
    cdef Entry* target
    cdef Entry entry
    cdef Segment whole
    cdef Py_ssize_t s, i, n_left
    for s in range(first, last):
        whole, n_left = node.segments[s], 0
        source, target = node.entries + whole.start, job.entries + whole.start
        for i in range(whole.count):
            entry = source[i]
            target[n_left] = others[i - n_left] = entry
            n_left += goes_left[entry.row]
        if left.n_segments:
            left.segments[s] = trimmed(left, Segment(whole.feature, whole.start, n_left))
        if right != NULL and right.n_segments:
            memcpy(target + n_left, others, (whole.count - n_left) * sizeof(Entry))
            right.segments[s] = trimmed(
                right, Segment(whole.feature, whole.start + n_left, whole.count - n_left)
            )


cdef inline Segment trimmed(const Node* node, Segment segment) noexcept nogil:
    """The segment, or an empty one if its column is constant in the node."""
    cdef const Entry* entries = node.entries + segment.start
    if segment.count == node.contest.n_rows and entries[0].rank == entries[segment.count - 1].rank:
        segment.count = 0
    return segment


cdef void drop_empty_segments(Node* node) noexcept nogil:
    cdef Py_ssize_t s, kept = 0
    cdef void* smaller
    for s in range(node.n_segments):
        node.segments[kept] = node.segments[s]
        kept += node.segments[s].count > 0
    if 2 * kept < node.n_segments:
        smaller = realloc(node.segments, kept * sizeof(Segment) + 1)
        if smaller != NULL:
            node.segments = <Segment*>smaller
    node.n_segments = kept


cdef void close_node(Node* node) noexcept nogil:
    free(node.segments)
    node.segments, node.n_segments, node.is_open = NULL, 0, False


cdef Py_ssize_t thread_nodes(Node* root) noexcept nogil:
    """Link and number the nodes, parents first and left before right. Returns their number."""
    cdef Node* node = root
    cdef Py_ssize_t count = 0
    root.next = NULL
    while node != NULL:
        node.position = count
        count += 1
        if node.left != NULL and node.right != NULL:
            node.right.next, node.left.next = node.next, node.right
            node.next = node.left
        elif node.left != NULL:  # memory ran out between the two
            node.left.next = node.next
            node.next = node.left
        node = node.next
    return count


cdef void free_tree(Node* node) noexcept nogil:
    cdef Node* following
    if node != NULL:
        thread_nodes(node)
    while node != NULL:
        following = node.next
        free(node.segments)
        free(node)
        node = following
