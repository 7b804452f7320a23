from libc.string cimport memcpy

from fastreg.kernels.linalg.dd cimport accumulate, dd, multiply
from fastreg.kernels.runtime.work cimport INVALID, NO_MEMORY, NONFINITE, NOT_CONVERGED, OK, doubles, zeros
from fastreg.kernels.solvers.likelihood cimport PENALTY, score_in
from fastreg.kernels.solvers.newton cimport EXACT, GIVEN, Hooks, climb, log_determinant, mean_weight

# Two summits whose heights differ by less than this are the same.
cdef double SAME_HEIGHT = 1e-9


cdef double penalty(const Search* s) noexcept nogil:
    return -log_determinant(s.fit) * mean_weight(s)


cdef Status add_penalty_score(Search* s, Work* work) noexcept nogil:
    cdef Py_ssize_t j, m = s.fit.m
    cdef double* hi = s.scratch
    cdef double* lo = score_in(hi) + m if s.fit.stats.precise else NULL
    cdef Status status = s.source(s.rows, s.fit, PENALTY, hi, lo, work)
    for j in range(m if status == OK else 0):
        if lo != NULL:
            accumulate(score_in(s.hi), score_in(s.lo), j,
                       multiply(dd(score_in(hi)[j], score_in(lo)[j]), dd(mean_weight(s), 0)))
        else:
            score_in(s.hi)[j] += score_in(hi)[j] * mean_weight(s)
    return status


cdef Status climb_from(Search* s, const double* start, Work* work) noexcept nogil:
    memcpy(s.fit.coef, start, 2 * s.fit.m * sizeof(double))
    s.fit.stats.precise = False
    return climb(s, GIVEN, EXACT, work)


cdef Status climb_with_penalty(Search* s, Status plain, Work* work) noexcept nogil:
    """The penalty is not concave, and an outlier can make a false summit near zero. So climb from zero and from
    where the climb without it ended, and keep the higher."""
    cdef Py_ssize_t size = 2 * s.fit.m
    cdef double* first = zeros(work, size)
    cdef double* second = doubles(work, size)
    if plain >= NONFINITE or work.failed:
        return NO_MEMORY if work.failed else plain
    memcpy(second, s.base, size * sizeof(double))
    s.hooks = Hooks(NULL, penalty, add_penalty_score, NULL)
    cdef Status status = climb_from(s, first, work), other
    cdef double height = s.objective
    if status >= NONFINITE:
        return status
    memcpy(first, s.fit.coef, size * sizeof(double))
    other = climb_from(s, second, work)
    if other > INVALID or status != OK or (other == OK and s.objective >= height - SAME_HEIGHT * mean_weight(s)):
        return NOT_CONVERGED if other == NONFINITE else other
    return climb_from(s, first, work)
