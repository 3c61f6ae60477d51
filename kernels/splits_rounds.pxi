# A round of boosting's passes over the rows. `votes` holds the new learner's classes.

cdef enum:
    STRANDS = 16  # partial sums, which do not wait for each other


cdef inline double differs(int32_t a, int32_t b) noexcept nogil:
    """1 or 0, of classes. A comparison would become a branch, and keep its loop from vectors."""
    return <double>(((a - b) | (b - a)) >> 31) * -1.0


cdef cloned sum_by_outcome(
    const int32_t* votes, const int32_t* labels, const double* weights, Py_ssize_t count, double* out
) noexcept nogil:
    cdef double wrong[STRANDS]
    cdef double right[STRANDS]
    cdef double missed
    cdef Py_ssize_t i, lane, piece
    for lane in range(STRANDS):
        wrong[lane] = right[lane] = 0
    for piece in range(count // STRANDS):
        for lane in range(STRANDS):
            i = piece * STRANDS + lane
            missed = weights[i] * differs(votes[i], labels[i])
            wrong[lane] += missed
            right[lane] += weights[i] - missed
    out[0] = out[1] = 0
    for i in range(count - count % STRANDS, count):
        out[<int>(votes[i] == labels[i])] += weights[i]
    for lane in range(STRANDS):
        out[0] += wrong[lane]
        out[1] += right[lane]


def weigh_outcomes(const int32_t[::1] votes, const int32_t[::1] labels, const double[::1] weights):
    """The weight of the rows that are wrong, and of those that are right."""
    cdef double sums[2]
    with nogil:
        sum_by_outcome(&votes[0], &labels[0], &weights[0], votes.shape[0], sums)
    return sums[0], sums[1]


cdef cloned scale_by_outcome(
    const int32_t* votes, const int32_t* labels, double* weights, Py_ssize_t count, double wrong,
    double right, double least,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double floor
    for i in range(count):
        floor = least if weights[i] > 0 else 0
        weights[i] = max(weights[i] * (right if votes[i] == labels[i] else wrong), floor)


def reweigh(
    const int32_t[::1] votes, const int32_t[::1] labels, double[::1] weights, double wrong,
    double right, double least,
):
    """Multiply each weight by `wrong` or `right`. None that is above 0 falls below `least`."""
    with nogil:
        scale_by_outcome(&votes[0], &labels[0], &weights[0], votes.shape[0], wrong, right, least)


def add_votes(
    const int32_t[::1] votes, double weight, double[:, :] scores, int32_t[::1] leaders,
    double[::1] leads,
):
    """Add `weight` to scores[vote, row], and keep each row's highest score and its lowest class."""
    cdef Py_ssize_t row
    cdef int32_t vote, ahead
    cdef double score
    with nogil:
        for row in range(votes.shape[0]):
            vote = votes[row]
            score = scores[vote, row] = scores[vote, row] + weight
            ahead = (score > leads[row]) | (score == leads[row]) & (vote < leaders[row])
            leaders[row] += ahead * (vote - leaders[row])
            leads[row] = max(score, leads[row])
