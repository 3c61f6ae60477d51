# Newton steps on the free variables, for where pairs of them make slow progress: large C, flat
# Gram functions, columns of unlike scale. The Cholesky factor only proposes directions. Each
# step is an exact line search on the true values, so a poor factor costs time and nothing else.

cdef enum:
    LANES = 16

cdef struct Face:
    Py_ssize_t size
    double* gram  # size x size
    double* factor  # upper triangular; a dropped variable has a unit row and column
    double* slope
    double* below  # how far each variable may still move down, as a negative number
    double* above
    double* kept  # 1, or 0 once dropped
    double* direction
    double* spare


cdef inline double dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef double[LANES] sums
    cdef Py_ssize_t k, lane, whole = count - count % LANES
    cdef double total = 0
    if whole:
        for lane in range(LANES):
            sums[lane] = 0
        for k in range(whole // LANES):
            for lane in range(LANES):
                sums[lane] += a[k * LANES + lane] * b[k * LANES + lane]
        for lane in range(LANES // 2):
            total += sums[lane] + sums[lane + LANES // 2]
    for k in range(whole, count):
        total += a[k] * b[k]
    return total


cdef inline void drop(Face* face, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t k, n = face.size
    for k in range(p):
        face.factor[k * n + p] = 0
    for k in range(p, n):
        face.factor[p * n + k] = k == p
    face.kept[p] = 0


cdef cloned factorise(Face* face, double rounding) noexcept nogil:
    """Factor gram + ridge + a constant, which changes no direction that sums to 0."""
    cdef Py_ssize_t i, j, k, n = face.size
    cdef double largest = 0, scale, a, b, c, d
    cdef double* row
    cdef const double* earlier
    for i in range(n):
        largest = max(largest, face.gram[i * n + i])
    for i in range(n):
        row = face.factor + i * n
        for j in range(i, n):
            row[j] = face.gram[i * n + j] + largest
        row[i] += rounding * largest
        for k in range(i // 4):
            earlier = face.factor + 4 * k * n
            a, b, c, d = earlier[i], earlier[n + i], earlier[2 * n + i], earlier[3 * n + i]
            for j in range(i, n):
                row[j] -= (a * earlier[j] + b * earlier[n + j]) + (
                    c * earlier[2 * n + j] + d * earlier[3 * n + j]
                )
        for k in range(i - i % 4, i):
            subtract_row(row + i, face.factor + k * n + i, face.factor[k * n + i], n - i)
        if row[i] > 0.25 * rounding * largest:
            scale, face.kept[i] = 1 / sqrt(row[i]), 1
            for j in range(i, n):
                row[j] *= scale
        else:  # the Gram function is indefinite
            drop(face, i)


cdef cloned remove_from_factor(Face* face, Py_ssize_t p) noexcept nogil:
    """Rotate row p into the rows below it."""
    cdef Py_ssize_t i, j, n = face.size
    cdef double* leaving = face.factor + p * n
    cdef double* row
    cdef double length, cosine, sine, old
    for i in range(p + 1, n):
        if leaving[i] != 0:
            row = face.factor + i * n
            length = sqrt(row[i] * row[i] + leaving[i] * leaving[i])
            cosine, sine = row[i] / length, leaving[i] / length
            for j in range(i, n):
                old = row[j]
                row[j] = cosine * old + sine * leaving[j]
                leaving[j] = cosine * leaving[j] - sine * old
    drop(face, p)


cdef cloned find_direction(Face* face) noexcept nogil:
    """The Newton direction among those that sum to 0."""
    cdef Py_ssize_t i, j, n = face.size
    cdef double* direction = face.direction
    cdef double* ones = face.spare
    cdef const double* row
    cdef double a, b, count = dot(face.kept, face.kept, n)
    cdef double mean = dot(face.slope, face.kept, n) / count
    for i in range(n):
        ones[i] = face.kept[i]
        direction[i] = (face.slope[i] - mean) * face.kept[i]
    for i in range(n):
        if face.kept[i]:
            row = face.factor + i * n
            a, b = direction[i] / row[i], ones[i] / row[i]
            direction[i], ones[i] = a, b
            for j in range(i + 1, n):
                direction[j] -= a * row[j]
                ones[j] -= b * row[j]
    subtract_row(direction, ones, dot(direction, ones, n) / dot(ones, ones, n), n)
    for i in range(n - 1, -1, -1):
        if face.kept[i]:
            row = face.factor + i * n
            direction[i] = (direction[i] - dot(row + i + 1, direction + i + 1, n - i - 1)) / row[i]
    subtract_row(direction, face.kept, dot(direction, face.kept, n) / count, n)


cdef cloned descend(Face* face, double* moved, Py_ssize_t* steps) noexcept nogil:
    """Step to the face's optimum, dropping each variable that meets a bound on the way.

    Takes at most steps[0] steps, and leaves there how many remain.
    """
    cdef Py_ssize_t i, blocked, n = face.size
    cdef double* direction = face.direction
    cdef double* change = face.spare
    cdef double length, curvature, gain, room
    while steps[0] > 0 and dot(face.kept, face.kept, n) >= 2:
        steps[0] -= 1
        find_direction(face)
        for i in range(n):
            change[i] = dot(face.gram + i * n, direction, n) if face.kept[i] else 0
        gain, curvature = dot(face.slope, direction, n), dot(change, direction, n)
        length, blocked = gain / curvature if curvature > 0 else INFINITY, -1
        for i in range(n):
            room = face.above[i] if direction[i] > 0 else face.below[i]
            if direction[i] != 0 and (room - moved[i]) / direction[i] < length:
                length, blocked = max(0.0, (room - moved[i]) / direction[i]), i
        if not (gain > 0 and length < INFINITY):
            return
        subtract_row(moved, direction, -length, n)
        subtract_row(face.slope, change, length, n)
        if blocked < 0:
            return
        moved[blocked] = face.above[blocked] if direction[blocked] > 0 else face.below[blocked]
        remove_from_factor(face, blocked)
