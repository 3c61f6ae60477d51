# The best cut of one sorted column.
#
# With T, L and R the weight of the node and of its sides, p the node's class shares and
# d = (class weights on one side) - p * (that side's weight), a cut's Gini gain is
# |d|^2 T / (L R). Its entropy gain is at most the same with |d|^2 = sum(d^2 / p), because
# KL <= chi^2. Moving weight h across the cut changes |d| by at most h * reach, so one evaluation
# shows how much weight can be passed before a cut could match the best so far.

cdef enum:
    GINI, ENTROPY, ERROR

cdef enum:
    PATIENCE = 48  # records in one column, after which a coarse pass looks for its peak
    COARSE_STEPS = 256
    FEW_ROWS = 24  # in a smaller node, working out a skip costs more than it saves

# A row's weight in one class, in whole units. A channel is a class that the node has.
cdef struct Share:
    int64_t amount
    int32_t channel, row

cdef struct Channel:
    int64_t total
    double share, metric  # p, and the channel's factor in |d|^2
    int32_t label
    Py_ssize_t end  # of its shares, when they are grouped by channel
    bint is_unchanged  # the memo holds the histograms of these very shares

# What the searches of one node have in common.
cdef struct Contest:
    int criterion
    const Share* shares  # `per_row` for each row of the table
    Py_ssize_t per_row, n_rows, n_channels, least_rows
    Channel* channels
    double total, reach
    double unsplit  # the node's own score, from which gains count
    double tolerance  # gains this close are tied
    double least_weight  # of a side
    double lowest, highest  # limits to the second class's share, from monotonic constraints

cdef struct Line:
    const Entry* entries
    Py_ssize_t count, feature
    int trend  # 1 or -1 if the second class's share must rise or fall with the feature
    double threshold  # NaN, unless it was drawn at random

cdef struct Scan:
    const Contest* contest
    int64_t* sums  # of the side that grows
    int64_t* known  # the sums for which `terms` holds the entropy
    double* terms
    double floor  # cuts that gain less are of no interest
    double best
    bint locating  # find the lowest cut that reaches the floor, instead of the best gain
    int64_t cut  # twice the highest rank on the left, plus 1 if NaN goes left
    int64_t stride  # pass at least this weight between evaluations
    Py_ssize_t patience


cdef inline double x_log_x(double x) noexcept nogil:
    """For x >= 0, to a few units in the last place. Unlike the C library's, it vectorises."""
    cdef Word word, exponent
    word.real = x
    word.bits += 0x3FF0000000000000ULL - 0x3FE6A09E667F3BCDULL  # split at sqrt(1/2)
    exponent.bits = word.bits >> 52 | 0x4330000000000000ULL
    word.bits = (word.bits & 0x000FFFFFFFFFFFFFULL) + 0x3FE6A09E667F3BCDULL
    cdef double s = (word.real - 1) / (word.real + 1)
    cdef double z = s * s
    cdef double z2 = z * z
    cdef double even = 2 + z2 * (2. / 5 + z2 * (2. / 9 + z2 * (2. / 13 + z2 * (2. / 17))))
    cdef double odd = 2. / 3 + z2 * (2. / 7 + z2 * (2. / 11 + z2 * (2. / 15 + z2 * (2. / 19))))
    return x * ((exponent.real - (4503599627370496.0 + 1023)) * M_LN2 + s * (even + z * odd))


cdef inline double both_sides(double side, double whole, double unit) noexcept nogil:
    return x_log_x(side * unit) + x_log_x((whole - side) * unit)


cdef inline double entropy_gain(Scan* scan, double weight) noexcept nogil:
    cdef const Contest* contest = scan.contest
    cdef double unit = 1 / contest.total, score = 0
    cdef Py_ssize_t k
    for k in range(contest.n_channels):
        if scan.known[k] != scan.sums[k]:
            scan.known[k] = scan.sums[k]
            scan.terms[k] = both_sides(scan.sums[k], contest.channels[k].total, unit)
        score += scan.terms[k]
    return (score - both_sides(weight, contest.total, unit)) * contest.total - contest.unsplit


cdef inline double error_gain(const Scan* scan) noexcept nogil:
    cdef int64_t near = 0, far = 0
    cdef Py_ssize_t k
    for k in range(scan.contest.n_channels):
        near = max(near, scan.sums[k])
        far = max(far, scan.contest.channels[k].total - scan.sums[k])
    return near + far - scan.contest.unsplit


cdef inline double evaluate(Scan* scan, double weight, int64_t* skip) noexcept nogil:
    """The cut's gain, or -1 if that is below the floor; and how much weight may then be passed."""
    cdef const Contest* contest = scan.contest
    cdef double total = contest.total, rest = total - weight, square = 0, gap, a, b, c
    cdef Py_ssize_t k
    if contest.criterion == ERROR:
        gap = error_gain(scan)
        skip[0] = <int64_t>(scan.floor - gap)
        return gap
    for k in range(contest.n_channels):
        gap = scan.sums[k] - contest.channels[k].share * weight
        square += gap * gap * contest.channels[k].metric
    c = square * total - scan.floor * weight * rest
    if c >= 0:
        if contest.criterion == GINI:
            return square * total / (weight * rest)
        return max(0.0, entropy_gain(scan, weight))
    if contest.n_rows > FEW_ROWS:
        # The root of (|d| + h reach)^2 T = floor (L + h) (R - h), in a form that does not cancel.
        a = contest.reach * contest.reach * total + scan.floor
        b = sqrt(square) * contest.reach * total - 0.5 * scan.floor * (rest - weight)
        gap = sqrt(b * b - a * c)
        skip[0] = <int64_t>(0.999 * (-c / (gap + b) if b > 0 else (gap - b) / a))
    return -1


cdef inline bint is_allowed(const Scan* scan, double weight, int trend) noexcept nogil:
    """`trend` is 1 if the side that grows must not have the higher share of the second class."""
    cdef const Contest* contest = scan.contest
    if min(weight, contest.total - weight) < contest.least_weight:
        return False
    if trend == 0 and contest.lowest == 0 and contest.highest == 1:
        return True
    cdef double near = scan.sums[1] / weight
    cdef double far = (contest.channels[1].total - scan.sums[1]) / (contest.total - weight)
    return (
        (far - near) * trend >= 0
        and contest.lowest <= min(near, far)
        and max(near, far) <= contest.highest
    )


cdef inline int64_t add_row(const Contest* contest, int64_t* sums, int32_t row) noexcept nogil:
    cdef const Share* shares = contest.shares + row * contest.per_row
    cdef int64_t weight = 0
    cdef Py_ssize_t j
    for j in range(contest.per_row):
        sums[shares[j].channel] += shares[j].amount
        weight += shares[j].amount
    return weight


cdef inline const Entry* advance(
    Scan* scan, const Entry* at, const Entry* end, Py_ssize_t step, int64_t* passed, int64_t skip
) noexcept nogil:
    """Pass entries up to the first change of value that lies at least `skip` further on."""
    cdef const Share* shares = scan.contest.shares
    cdef int64_t* sums = scan.sums
    cdef int64_t amount, second = 0, weight = 0
    if scan.contest.per_row > 1:
        while True:
            weight += add_row(scan.contest, sums, at.row)
            at += step
            if at == end or weight >= skip and at.rank != (at - step).rank:
                break
    elif scan.contest.n_channels == 2:  # in registers: each sum in memory would wait for the last
        while True:
            amount = shares[at.row].amount
            weight += amount
            second += amount * shares[at.row].channel
            at += step
            if at == end or weight >= skip and at.rank != (at - step).rank:
                break
        sums[0] += weight - second
        sums[1] += second
    else:
        while True:
            amount = shares[at.row].amount
            weight += amount
            sums[shares[at.row].channel] += amount
            at += step
            if at == end or weight >= skip and at.rank != (at - step).rank:
                break
    passed[0] += weight
    return at


cdef void sweep(
    Scan* scan, const Line* line, Py_ssize_t negatives, Py_ssize_t present, Py_ssize_t step,
    bint missing_left,
) noexcept nogil:
    """Try the cuts from one end of the line to its zeros, which therefore need no entries."""
    cdef const Contest* contest = scan.contest
    cdef const Entry* first = line.entries if step > 0 else line.entries + present - 1
    cdef const Entry* end = line.entries + negatives - (step < 0)
    cdef const Entry* at = first
    cdef Py_ssize_t i, rows, head_start = 0, most_rows = contest.n_rows - contest.least_rows
    cdef int64_t weight = 0, skip = 0, rank
    cdef double gain
    if at == end and (present == line.count or step > 0 or missing_left):
        return
    memset(scan.sums, 0, contest.n_channels * sizeof(int64_t))
    if missing_left == (step > 0):
        head_start = line.count - present
        for i in range(present, line.count):
            weight += add_row(contest, scan.sums, line.entries[i].row)
    elif missing_left:  # NaN alone on the left is the same cut as NaN alone on the right
        most_rows = min(most_rows, contest.n_rows - (line.count - present) - 1)
    if missing_left or not head_start:
        at = advance(scan, at, end, step, &weight, 0)
    while scan.patience:
        rows, skip = head_start + (at - first) * step, 0
        if rows > most_rows:
            return
        if rows >= contest.least_rows:
            gain = evaluate(scan, weight, &skip)
            if gain >= scan.floor and is_allowed(scan, weight, line.trend * step):
                if scan.locating:
                    rank = (at - 1).rank if step > 0 else 0 if at == end else at.rank
                    if 2 * rank + missing_left < scan.cut:
                        scan.cut, scan.best = 2 * rank + missing_left, gain
                elif gain > scan.best:
                    scan.best, scan.floor = gain, max(scan.floor, gain - 2 * contest.tolerance)
                    scan.patience -= 1
        if at == end:
            return
        at = advance(scan, at, end, step, &weight, max(skip, scan.stride))


cdef inline Py_ssize_t count_up_to(const Line* line, int64_t rank) noexcept nogil:
    cdef Py_ssize_t middle, low = 0, high = line.count
    if high == 0 or line.entries[high - 1].rank <= rank:
        return high
    if line.entries[0].rank > rank:
        return 0
    while low < high:
        middle = (low + high) >> 1
        if line.entries[middle].rank <= rank:
            low = middle + 1
        else:
            high = middle
    return low


cdef void scan_line(Scan* scan, const Line* line, int64_t stride, Py_ssize_t patience) noexcept nogil:
    cdef Py_ssize_t negatives = count_up_to(line, 0), present = count_up_to(line, MISSING - 1)
    cdef int missing_left
    scan.stride, scan.patience = stride, patience
    for missing_left in range(1 + (present < line.count)):
        sweep(scan, line, negatives, present, 1, missing_left)
        sweep(scan, line, negatives, present, -1, missing_left)


cdef inline void begin(Scan* scan, const Contest* contest) noexcept nogil:
    scan.contest, scan.floor = contest, 0
    memset(scan.known, 0xFF, contest.n_channels * sizeof(int64_t))


cdef double best_gain(Scan* scan, const Line* line) noexcept nogil:
    """The line's highest gain, or -1 if none reaches the floor, which is raised to near it."""
    scan.best, scan.locating = -1, False
    scan_line(scan, line, 0, PATIENCE if line.count > 2 * COARSE_STEPS else -1)
    if not scan.patience:  # on a rising slope every cut is a record, so nothing can be skipped
        scan_line(scan, line, <int64_t>(scan.contest.total / COARSE_STEPS), -1)
        scan_line(scan, line, 0, -1)
    return scan.best


cdef bint locate(Scan* scan, const Line* line, double gain) noexcept nogil:
    """Set scan.cut to the lowest cut that ties with `gain`. False if there is none."""
    scan.best, scan.locating, scan.cut = -1, True, INT64_MAX
    scan.floor = max(0.0, gain - scan.contest.tolerance)
    scan_line(scan, line, 0, -1)
    return scan.best >= 0
