# What Python calls. `problems` and `solution` are the tuples of fastclf._engines.dual.problems.

cdef class Batch:
    """Problems laid end to end, and the state of their solution."""

    cdef const int64_t[::1] starts
    cdef const int[::1] rows
    cdef const double[::1] lower, upper
    cdef double[::1] coef, residual, settled, gaps, intercepts
    cdef int64_t[::1] steps
    cdef double epsilon

    def __init__(self, problems, solution):
        self.starts, self.rows, _, self.lower, self.upper, self.epsilon = problems
        self.coef, self.residual, self.settled, self.gaps, self.intercepts, self.steps = solution

    cdef Problem problem(self, Py_ssize_t p) noexcept nogil:
        cdef Py_ssize_t at = self.starts[p]
        return Problem(
            self.starts[p + 1] - at, &self.rows[at], &self.lower[at], &self.upper[at],
            &self.coef[at], &self.residual[at], &self.settled[at], self.epsilon,
        )

    def measure(self, Py_ssize_t p):
        """Record the gap and the intercept of problem p."""
        cdef Problem problem = self.problem(p)
        land(&problem)
        self.gaps[p] = measure(&problem, &self.intercepts[p])

    def slopes(self, Py_ssize_t p, double[::1] rising, double[::1] falling):
        """Each variable's slope upwards and downwards; -inf and +inf where it cannot move."""
        cdef Problem problem = self.problem(p)
        cdef Py_ssize_t v
        with nogil:
            for v in range(problem.count):
                rising[v] = problem.residual[v] + rise_of(&problem, v)
                falling[v] = problem.residual[v] + fall_of(&problem, v)

    def make_feasible(self):
        """Clip the coefficients to their bounds, then shrink a few until each sum is 0.

        Each variable's bounds must include 0.
        """
        cdef Problem problem
        cdef Py_ssize_t p
        with nogil:
            for p in range(self.gaps.shape[0]):
                problem = self.problem(p)
                if clip(&problem):
                    balance(&problem)

    def advance(self, matrix, cache, const int64_t[::1] queue, goal):
        """Work on the problems in `queue` for a moment. Returns how many of the first are done.

        `matrix` is C-ordered float32 or float64. `cache` is scratch of the same type, for two
        rows of the longest problem or more. `goal` is (tolerance, most steps, shrinking).
        A problem is done when it is solved, out of steps, or stuck in rounding error.
        """
        cdef const float[:, ::1] singles
        cdef const double[:, ::1] doubles
        cdef unsigned char[::1] scratch = cache.view("u1")
        cdef Rows rows = Rows(matrix.shape[1], &scratch[0], len(cache), 0)
        cdef Effort effort = Effort(goal[0], goal[1], 0, 0, goal[2], False)
        cdef Py_ssize_t at, done, n = 0
        cdef Active active
        for at in range(len(queue)):
            n = max(n, self.starts[queue[at] + 1] - self.starts[queue[at]])
        n = (n + 15) // 16 * 16 + 16
        cdef char* memory = <char*>malloc(n * (4 * sizeof(double) + 3 * sizeof(int)) + 64)
        if memory == NULL:
            raise MemoryError
        active.count = 0
        active.residual = <double*>(memory + -<size_t>memory % 64)
        active.rise, active.fall = active.residual + n, active.residual + 2 * n
        active.half_diagonal = active.residual + 3 * n
        active.variable = <int*>(active.residual + 4 * n)
        active.column, active.slot = active.variable + n, active.variable + 2 * n
        try:
            if matrix.itemsize == 4:
                singles = matrix
                with nogil:
                    done = run(&singles[0, 0], self, queue, &active, &rows, effort)
            else:
                doubles = matrix
                with nogil:
                    done = run(&doubles[0, 0], self, queue, &active, &rows, effort)
        finally:
            free(memory)
        return done


# None of these three leaves a variable a rounding error away from its bound: it would count as
# free, and might set the intercept alone.

cdef bint clip(Problem* problem) noexcept nogil:
    """Returns whether anything changed."""
    cdef Py_ssize_t v
    cdef double bound
    cdef bint changed = False
    for v in range(problem.count):
        bound = problem.upper[v] if problem.coef[v] > 0 else problem.lower[v]
        if fabs(problem.coef[v]) >= fabs(bound) * (1 - 8 * DBL_EPSILON):
            changed |= problem.coef[v] != bound
            problem.coef[v] = bound
    return changed


cdef void balance(Problem* problem) noexcept nogil:
    cdef Py_ssize_t v
    cdef double cut, excess = 0, rounding = 0
    for v in range(problem.count):
        excess += problem.coef[v]
        rounding += DBL_EPSILON * (fabs(excess) + fabs(problem.coef[v]))
    for v in range(problem.count):
        if fabs(excess) > rounding and problem.coef[v] * excess > 0:
            cut = problem.coef[v] if fabs(problem.coef[v]) <= fabs(excess) + rounding else excess
            problem.coef[v] -= cut
            excess -= cut


cdef void land(Problem* problem) noexcept nogil:
    """If only rounding keeps any variable free, put those on their bounds.

    Balanced class weights do that: the two classes' bounds have the same sum, up to rounding.
    """
    cdef Py_ssize_t v
    cdef double above, below, farthest = 0, total = 0
    for v in range(problem.count):
        above = ceiling_of(problem, v) - problem.coef[v]
        below = problem.coef[v] - floor_of(problem, v)
        if problem.coef[v] != 0:
            farthest = max(farthest, min(above, below))
            total += fabs(problem.coef[v])
    if not 0 < farthest <= 4 * DBL_EPSILON * total < INFINITY:
        return
    for v in range(problem.count):
        if problem.coef[v] != 0:
            above, below = ceiling_of(problem, v), floor_of(problem, v)
            problem.coef[v] = above if 2 * problem.coef[v] > above + below else below
            problem.settled[v] = problem.coef[v]


cdef Py_ssize_t run(
    const real* matrix, Batch batch, const int64_t[::1] queue,
    Active* active, Rows* rows, Effort allowed,
) noexcept nogil:
    cdef Problem problem
    cdef Effort effort
    cdef Py_ssize_t at, p
    cdef double work = 0
    for at in range(queue.shape[0]):
        p = queue[at]
        if work >= WORK_PER_CALL:
            return at
        problem, effort = batch.problem(p), allowed
        effort.steps_left -= batch.steps[p]
        optimise(matrix, &problem, active, rows, &effort)
        batch.steps[p] = <int64_t>(allowed.steps_left - effort.steps_left)
        land(&problem)
        batch.gaps[p] = measure(&problem, &batch.intercepts[p])
        if batch.gaps[p] > effort.tolerance and effort.steps_left > 0 and not effort.stuck:
            return at
        work += effort.work
    return queue.shape[0]
