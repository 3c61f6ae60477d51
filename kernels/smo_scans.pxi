# The loops over all active variables that each SMO step runs.
#
# A compiler does not vectorise an argmax of floats. Floats that are not negative sort as their
# bit patterns do, so each scan writes the position into a score's low bits and takes a plain
# integer maximum. Ties go to the last position.

cdef enum:
    POSITION_MASK = (1 << 20) - 1

cdef union Pun:
    double number
    int64_t bits


cdef inline int64_t bits_of(double number) noexcept nogil:
    cdef Pun pun
    pun.number = number
    return pun.bits


cdef inline double number_of(int64_t bits) noexcept nogil:
    cdef Pun pun
    pun.bits = bits
    return pun.number


cdef inline int64_t keyed(int64_t score, int64_t position) noexcept nogil:
    return (score & ~(<int64_t>POSITION_MASK)) | position


cdef cloned move_and_find_steepest(
    Active* active, const real* rising, const real* falling, double step, double known
) noexcept nogil:
    """Update the residuals after a step, and find the variable that gains most by rising.

    `known` is the new slope of any variable that can rise, so the best score is not negative.
    """
    cdef double* residual = active.residual
    cdef const double* rise = active.rise
    cdef int64_t k, best = 0, count = active.count
    cdef double moved
    for k in range(count):
        moved = residual[k] - step * (<double>rising[k] - <double>falling[k])
        residual[k] = moved
        best = max(best, keyed(bits_of(moved + rise[k] - known), k))
    active.steepest = best & POSITION_MASK


cdef cloned find_partner(Active* active, const real* row, double flattest) noexcept nogil:
    """Find the gap, and the variable whose fall gains most: slope ** 2 / curvature.

    A bit pattern is close to a logarithm, which spares the division.
    """
    cdef const double* residual = active.residual
    cdef const double* fall = active.fall
    cdef const double* half_diagonal = active.half_diagonal
    cdef Py_ssize_t i = active.steepest
    cdef double highest = residual[i] + active.rise[i], own = half_diagonal[i]
    cdef int64_t k, slope, curvature, best = INT64_MIN, widest = 0, count = active.count
    cdef int64_t least = bits_of(flattest), zero = 0
    for k in range(count):
        slope = max(zero, bits_of(highest - (residual[k] + fall[k])))
        curvature = max(least, bits_of(own + half_diagonal[k] - row[k]))
        widest = max(widest, slope)
        best = max(best, keyed(slope - <int64_t>(<uint64_t>curvature >> 1), k))
    active.partner = best & POSITION_MASK
    active.gap = number_of(widest)


cdef cloned count_idle(const Active* active, Py_ssize_t* idle) noexcept nogil:
    """Count the variables that are in no violating pair."""
    cdef const double* residual = active.residual
    cdef const double* rise = active.rise
    cdef const double* fall = active.fall
    cdef double highest = residual[active.steepest] + rise[active.steepest]
    cdef double lowest = highest - active.gap
    cdef Py_ssize_t k, total = 0
    for k in range(active.count):
        total += (residual[k] + rise[k] < lowest) & (residual[k] + fall[k] > highest)
    idle[0] = total


cdef cloned subtract_row(
    double* out, const real* row, double factor, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        out[k] -= factor * row[k]


cdef cloned gather(real* out, const real* row, const int* columns, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        out[k] = row[columns[k]]
