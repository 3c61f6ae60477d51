"""Sequential minimal optimisation on a Gram matrix K that is in memory.

    minimise    c'Kc / 2 - targets'c + epsilon * sum(|c|)
    subject to  lower <= c <= upper, with sum(c) kept as it is

With residual = targets - Kc, a variable's slope is its residual, less epsilon on the positive
side and plus epsilon on the negative side. The gap is the highest slope among the variables
that can rise, minus the lowest among those that can fall; at the optimum it is 0 or less.

Each step moves the pair picked by the second-order rule of Fan, Chen and Lin (JMLR 6, 2005).
Variables in no violating pair are set aside for a while (shrinking).
"""

from cython cimport floating as real
from kernels.clones cimport cloned
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.stdint cimport INT64_MIN, int64_t, uint64_t
from libc.stdlib cimport free, malloc


cdef struct Problem:
    Py_ssize_t count
    const int* rows  # each variable's row and column in K
    const double* lower
    const double* upper
    double* coef
    double* residual
    double* settled  # the coefficients for which `residual` holds
    double epsilon


cdef struct Active:
    # The variables that are not set aside, packed.
    Py_ssize_t count
    int* variable
    int* column
    int* slot  # where the variable's packed row is in the cache, or -1
    double* residual
    double* rise  # slope - residual on the way up, or -inf at the upper bound
    double* fall  # the same on the way down, or +inf at the lower bound
    double* half_diagonal
    bint consecutive  # so that K's own rows serve, with no packing
    Py_ssize_t steepest, partner
    double gap


cdef struct Rows:
    Py_ssize_t stride
    void* cache
    Py_ssize_t room, used


cdef struct Effort:
    double tolerance
    double steps_left
    double work  # in visits to one variable
    double credit  # the work that Newton steps may spend
    bint shrinking, stuck


include "smo_scans.pxi"
include "smo_newton.pxi"

cdef enum:
    STEP_OVERHEAD = 100
    STEPS_PER_REVIEW = 24
    LARGEST_FACE = 1200
    # A small problem is usually solved before shrinking would have paid for its packing.
    SMALL_PROBLEM = 512
    PATIENT_REVIEWS = 24

cdef double WORK_PER_CALL = 2e8  # about a tenth of a second
cdef double RECHECK_SHARE = 0.03  # of the gap, at which the idle variables are looked at again


cdef inline double rise_of(const Problem* problem, Py_ssize_t v) noexcept nogil:
    if problem.coef[v] >= problem.upper[v]:
        return -INFINITY
    return -problem.epsilon if problem.coef[v] >= 0 else problem.epsilon


cdef inline double fall_of(const Problem* problem, Py_ssize_t v) noexcept nogil:
    if problem.coef[v] <= problem.lower[v]:
        return INFINITY
    return problem.epsilon if problem.coef[v] <= 0 else -problem.epsilon


cdef inline double ceiling_of(const Problem* problem, Py_ssize_t v) noexcept nogil:
    """The next bound or kink above the variable."""
    if problem.epsilon > 0 and problem.coef[v] < 0:
        return min(0.0, problem.upper[v])
    return problem.upper[v]


cdef inline double floor_of(const Problem* problem, Py_ssize_t v) noexcept nogil:
    if problem.epsilon > 0 and problem.coef[v] > 0:
        return max(0.0, problem.lower[v])
    return problem.lower[v]


cdef inline void shift(Problem* problem, Active* active, Py_ssize_t k, double by) noexcept nogil:
    """Move an active variable. One that reaches a bound, up to rounding, lands on it exactly."""
    cdef Py_ssize_t v = active.variable[k]
    cdef double limit = ceiling_of(problem, v) if by > 0 else floor_of(problem, v)
    if fabs(by) >= fabs(limit - problem.coef[v]) * (1 - 8 * DBL_EPSILON):
        problem.coef[v] = limit
    else:
        problem.coef[v] += by
    active.rise[k], active.fall[k] = rise_of(problem, v), fall_of(problem, v)


cdef void forget_rows(Active* active, Rows* rows) noexcept nogil:
    cdef Py_ssize_t k
    rows.used, active.consecutive = 0, True
    for k in range(active.count):
        active.slot[k] = -1
        active.consecutive &= active.column[k] == active.column[0] + k


cdef inline const real* row_of(
    const real* matrix, Active* active, Rows* rows, Py_ssize_t k
) noexcept nogil:
    """Variable k's Gram values with the active variables. The cache must have a free slot."""
    cdef const real* whole = matrix + active.column[k] * rows.stride
    cdef real* cache = <real*>rows.cache
    if active.consecutive:
        return whole + active.column[0]
    if active.slot[k] < 0:
        active.slot[k] = rows.used
        gather(cache + rows.used * active.count, whole, active.column, active.count)
        rows.used += 1
    return cache + active.slot[k] * active.count


cdef inline void make_room(Active* active, Rows* rows) noexcept nogil:
    if (rows.used + 2) * active.count > rows.room:
        forget_rows(active, rows)


cdef void find_steepest(Active* active) noexcept nogil:
    cdef Py_ssize_t k
    cdef double highest = -INFINITY
    active.steepest = 0
    for k in range(active.count):
        if active.residual[k] + active.rise[k] >= highest:
            highest, active.steepest = active.residual[k] + active.rise[k], k


cdef void settle(
    const real* matrix, Problem* problem, Active* active, Rows* rows, bint is_new
) noexcept nogil:
    """Bring every residual up to date, and make every variable active.

    A new problem on the last one's rows, such as another fold, inherits its packed rows.
    """
    cdef Py_ssize_t v
    cdef bint same_rows = active.count == problem.count
    if is_new or not same_rows:
        active.count = problem.count
        for v in range(problem.count):
            if not (same_rows and active.column[v] == problem.rows[v]):
                same_rows = False
                active.half_diagonal[v] = 0.5 * matrix[problem.rows[v] * (rows.stride + 1)]
            active.variable[v], active.column[v] = v, problem.rows[v]
            active.residual[v] = problem.residual[v]
            active.rise[v], active.fall[v] = rise_of(problem, v), fall_of(problem, v)
        if not same_rows:
            forget_rows(active, rows)
        for v in range(problem.count):
            if problem.coef[v] != problem.settled[v]:
                make_room(active, rows)
                subtract_row(
                    active.residual,
                    row_of(matrix, active, rows, v),
                    problem.coef[v] - problem.settled[v],
                    active.count,
                )
    for v in range(problem.count):
        problem.residual[v], problem.settled[v] = active.residual[v], problem.coef[v]
    find_steepest(active)


cdef void shrink(const real* matrix, Problem* problem, Active* active, Rows* rows) noexcept nogil:
    """Set the idle variables aside, if they are enough to pay for packing the rows anew."""
    cdef Py_ssize_t k, idle, kept = 0
    cdef double highest = active.residual[active.steepest] + active.rise[active.steepest]
    cdef double lowest = highest - active.gap
    count_idle(active, &idle)
    if 2 * idle < active.count or idle < 32 or idle > active.count - 2:
        return
    if active.count == problem.count:
        settle(matrix, problem, active, rows, False)
    for k in range(active.count):
        if not (
            active.residual[k] + active.rise[k] < lowest
            and active.residual[k] + active.fall[k] > highest
        ):
            active.variable[kept], active.column[kept] = active.variable[k], active.column[k]
            active.rise[kept], active.fall[kept] = active.rise[k], active.fall[k]
            active.residual[kept] = active.residual[k]
            active.half_diagonal[kept] = active.half_diagonal[k]
            kept += 1
    active.count = kept
    forget_rows(active, rows)
    find_steepest(active)


cdef double polish(
    const real* matrix, Problem* problem, Active* active, Rows* rows, double credit
) noexcept nogil:
    """Take Newton steps on the free variables, if `credit` pays for them. Returns their cost."""
    cdef Py_ssize_t a, b, k, v, steps, n = 0
    cdef const real* row
    cdef Face face
    for k in range(active.count):
        n += active.rise[k] == active.fall[k]
    cdef double step_cost = n * (0.6 * n + 100), fixed_cost = n * (n * n / 30.0 + active.count)
    if n < 3 or n > LARGEST_FACE or credit < fixed_cost + 8 * step_cost:
        return 0
    cdef double* memory = <double*>malloc((2 * n + 8) * n * sizeof(double))
    if memory == NULL:
        return credit
    cdef double* moved = memory + 6 * n
    cdef int* members = <int*>(memory + 7 * n)
    face = Face(
        n, memory + 8 * n, memory + (8 + n) * n,
        memory, memory + n, memory + 2 * n, memory + 3 * n, memory + 4 * n, memory + 5 * n,
    )
    a = 0
    for k in range(active.count):
        if active.rise[k] == active.fall[k]:
            members[a], v, moved[a] = k, active.variable[k], 0
            face.slope[a] = active.residual[k] + active.rise[k]
            face.below[a] = floor_of(problem, v) - problem.coef[v]
            face.above[a] = ceiling_of(problem, v) - problem.coef[v]
            a += 1
    for a in range(n):
        make_room(active, rows)
        row = row_of(matrix, active, rows, members[a])
        for b in range(n):
            face.gram[a * n + b] = row[members[b]]
    factorise(&face, sqrt(n) * (FLT_EPSILON if real is float else 8 * DBL_EPSILON))
    steps = k = <Py_ssize_t>min(<double>n, 2 * credit / step_cost)
    descend(&face, moved, &steps)
    for a in range(n):
        if moved[a] != 0:
            make_room(active, rows)
            row = row_of(matrix, active, rows, members[a])
            subtract_row(active.residual, row, moved[a], active.count)
            shift(problem, active, members[a], moved[a])
    free(memory)
    find_steepest(active)
    return fixed_cost + (k - steps) * step_cost


cdef bint take_steps(
    const real* matrix, Problem* problem, Active* active, Rows* rows, Effort* effort, double goal
) noexcept nogil:
    """Take a few steps. Returns whether the active variables' gap is still above `goal`."""
    cdef Py_ssize_t i, j, up, down, _
    cdef const real* rising
    cdef const real* falling
    cdef double flattest, slope, step, known, before_up, before_down
    for _ in range(STEPS_PER_REVIEW):
        i = active.steepest
        make_room(active, rows)
        rising = row_of(matrix, active, rows, i)
        flattest = fabs(active.half_diagonal[i]) * DBL_EPSILON or 1e-100
        find_partner(active, rising, flattest)
        if not active.gap > goal or effort.steps_left <= 0:
            return False
        j = active.partner
        up, down = active.variable[i], active.variable[j]
        before_up, before_down = problem.coef[up], problem.coef[down]
        slope = (active.residual[i] + active.rise[i]) - (active.residual[j] + active.fall[j])
        step = active.half_diagonal[i] + active.half_diagonal[j] - rising[j]
        step = 0.5 * slope / max(step, flattest)
        step = min(step, ceiling_of(problem, up) - before_up, before_down - floor_of(problem, down))
        if step > 0:
            shift(problem, active, i, step)
            shift(problem, active, j, -step)
        if problem.coef[up] == before_up and problem.coef[down] == before_down:
            effort.stuck = True
            return False
        falling = row_of(matrix, active, rows, j)
        known = active.residual[j] - step * (<double>rising[j] - <double>falling[j])
        move_and_find_steepest(active, rising, falling, step, known + active.rise[j])
        effort.steps_left -= 1
        effort.work += active.count + STEP_OVERHEAD
        effort.credit += active.count + STEP_OVERHEAD
    return True


cdef void optimise(
    const real* matrix, Problem* problem, Active* active, Rows* rows, Effort* effort
) noexcept nogil:
    """Work on one problem until it is solved or this call's share is spent."""
    cdef double gap, goal, cost, work_before, intercept
    cdef Py_ssize_t reviews = 0
    cdef bint is_new = True, is_small = problem.count <= SMALL_PROBLEM
    while True:
        settle(matrix, problem, active, rows, is_new)
        is_new = False
        gap = measure(problem, &intercept)
        if not gap > effort.tolerance or effort.steps_left <= 0:
            return
        if effort.stuck or effort.work >= WORK_PER_CALL:
            return
        goal = max(effort.tolerance, 0 if is_small and not reviews else gap * RECHECK_SHARE)
        work_before = effort.work
        while effort.work < WORK_PER_CALL:
            if not take_steps(matrix, problem, active, rows, effort, goal):
                break
            if effort.shrinking and (not is_small or reviews >= PATIENT_REVIEWS):
                shrink(matrix, problem, active, rows)
            reviews += 1
            if reviews % 4 == 0:
                cost = polish(matrix, problem, active, rows, effort.credit)
                if cost:
                    effort.credit = min(0.0, effort.credit - 2 * cost)
                    effort.work += cost
        effort.stuck |= effort.work == work_before


cdef double measure(const Problem* problem, double* intercept) noexcept nogil:
    """The gap, or NaN after an overflow. The intercept is the free variables' mean slope."""
    cdef Py_ssize_t v, count = 0
    cdef double highest = -INFINITY, lowest = INFINITY, total = 0, poison = 0, rise, fall
    for v in range(problem.count):
        rise, fall = rise_of(problem, v), fall_of(problem, v)
        highest = max(highest, problem.residual[v] + rise)
        lowest = min(lowest, problem.residual[v] + fall)
        poison += 0 * problem.residual[v]
        if rise == fall:
            total += problem.residual[v] + rise
            count += 1
    if count:
        intercept[0] = total / count
    elif isfinite(highest) and isfinite(lowest):
        intercept[0] = (highest + lowest) / 2
    else:  # a class has no rows that may move
        intercept[0] = highest if isfinite(highest) else lowest if isfinite(lowest) else 0
    return max(highest - lowest, 0.0) + poison


include "smo_batches.pxi"
