from libc.math cimport fabs
from libc.string cimport memcpy

from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.families.family cimport can_separate, far_floor
from fastreg.kernels.runtime.work cimport NOT_CONVERGED, OK, SEPARATED
from fastreg.kernels.solvers.likelihood cimport DIRECTION, MOVED, Sums, score_in

# A column with less than this share in the step's movement of the unsettled rows is moved only by rounding.
cdef double ROUNDING_SHARE = 1e-12


cdef Status judge_step(Search* s, int wanted, Work* work) noexcept nogil:
    """Into the scratch, so that the sums at the maximum are kept."""
    cdef double* lo = score_in(s.scratch) + s.fit.m if s.fit.stats.precise else NULL
    return s.source(s.rows, s.fit, wanted, s.scratch, lo, work)


cdef Status rule_out_separation(Search* s, Work* work) noexcept nogil:
    """At the maximum, the scores after one more step sum to zero along every column. If each row with an open
    side keeps its sign, no direction separates (Stiemke's lemma); and a step of d standard errors can turn only
    a score whose square is below d²·curvature."""
    cdef Estimate* fit = s.fit
    cdef const Sums* verdict = <const Sums*>s.scratch
    cdef const double* movement = score_in(s.scratch)
    cdef Py_ssize_t j
    cdef double largest = 0
    if not can_separate(&fit.family):
        return OK
    if not (<Sums*>s.hi).tally.far and 4 * s.decrement * s.decrement < far_floor(&fit.family):
        return OK
    memcpy(fit.effects, s.step, fit.m * sizeof(double))
    cdef Status status = judge_step(s, MOVED, work)
    if status != OK or not verdict.moved:
        return status
    # Perhaps the step is a separating direction, once the parts that only rounding moves are gone.
    for j in range(fit.m):
        largest = max(largest, fabs(s.step[j] * movement[j]))
    for j in range(fit.m):
        fit.effects[j] *= fabs(s.step[j] * movement[j]) > ROUNDING_SHARE * largest
    status = judge_step(s, DIRECTION, work)
    if status != OK or verdict.against or not verdict.moved:
        return NOT_CONVERGED if status == OK else status
    memcpy(fit.coef, fit.effects, fit.m * sizeof(double))
    return SEPARATED
