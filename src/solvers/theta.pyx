from libc.math cimport INFINITY, NAN, copysign, exp, fabs, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.estimates.cholesky cimport unwhiten, whiten
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.linalg.blas cimport dot
from fastreg.kernels.runtime.work cimport NOT_CONVERGED, OK
from fastreg.kernels.solvers.likelihood cimport SATURATED, THETA, Sums, mixed_in
from fastreg.kernels.solvers.newton cimport EXACT, GIVEN, ROUGH, climb, evaluate_at, mean_weight

cdef int MAX_ROUNDS = 100
# Steps in log θ: the longest; one that ends a rough search; one after which the coefficients must be exact; and
# one that ends the search, as does a step of that many standard errors.
cdef double LONGEST_STEP = 2, ROUGH_STEP = 0.1, FINE_STEP = 2e-5, LAST_STEP = 1e-9
# Past this many times the mean response, rounding hides the difference from Poisson's likelihood.
cdef double LARGEST_THETA = 1e7


cdef (double, double) profile(Search* s) noexcept nogil:
    """The slope and the curvature in θ's direction, once the coefficients have followed. The whitened mixed
    derivatives are left in the scratch."""
    cdef const Sums* sums = <const Sums*>s.hi
    cdef Py_ssize_t m = s.fit.m
    cdef const double* mixed = mixed_in(s.hi, m)
    whiten(s.fit, mixed, mixed_in(s.lo, m) if s.fit.stats.precise else NULL, s.scratch)
    return sums.theta.score - dot(mixed, s.step, m), sums.theta.curvature - dot(s.scratch, s.scratch, m)


cdef void move_theta(Search* s, double step) noexcept nogil:
    """Move log θ, and the coefficients to first order. It follows `profile`."""
    cdef Py_ssize_t j
    s.fit.family.parameter *= exp(step)
    for j in range(s.fit.m):
        s.scratch[j] *= -step
    unwhiten(s.fit, s.scratch, s.fit.coef, s.fit.coef_lo if s.fit.stats.precise else NULL)


cdef Status search_theta(Search* s, Start start, Aim aim, bint poisson_tried, Work* work) noexcept nogil:
    """Early rounds fit the coefficients only roughly, which takes one pass."""
    cdef double* theta = &s.fit.family.parameter
    cdef double slope, curvature, step = 0, longest = LONGEST_STEP
    cdef Aim effort = ROUGH
    cdef Status status
    cdef bint at_limit = False
    cdef int rounds
    for rounds in range(MAX_ROUNDS):
        status = climb(s, start if rounds == 0 else GIVEN, effort, work)
        if status == NOT_CONVERGED and effort != aim:
            effort = EXACT
            memcpy(s.fit.coef, s.base, 2 * s.fit.m * sizeof(double))
            continue
        if status != OK:
            return status
        slope, curvature = profile(s)
        if theta[0] == INFINITY and (slope <= 0 or at_limit):
            if effort == aim:
                return OK
            effort = EXACT
            continue
        if theta[0] == INFINITY:
            theta[0], poisson_tried = curvature / slope, True  # the moment estimate
        else:
            longest = fabs(step) / 2 if slope * step < 0 and fabs(step) == longest else longest
            step = slope / curvature if fabs(slope) < longest * curvature else copysign(longest, slope)
            if effort == EXACT and fabs(step) * min(sqrt(fabs(curvature) / mean_weight(s)), 1) < LAST_STEP:
                theta[0] *= exp(step)
                return OK
            move_theta(s, step)
            if aim == ROUGH and fabs(step) < ROUGH_STEP:
                return OK
            if fabs(step) < FINE_STEP or (aim == EXACT and rounds > MAX_ROUNDS // 5):
                effort = EXACT
        at_limit = theta[0] > LARGEST_THETA * max(s.counts.totals.response / s.counts.totals.weight, 1)
        if at_limit or (step > LONGEST_STEP / 4 and not poisson_tried):
            theta[0], step = INFINITY, 0
    return NOT_CONVERGED


cdef Status find_loglik(Search* s, double* loglik, Work* work) noexcept nogil:
    cdef Status status = evaluate_at(s, SATURATED, work)
    loglik[0] = (<Sums*>s.hi).saturated - (<Sums*>s.hi).tally.deviance / 2
    return status


cdef Status try_finite_theta(Search* s, Work* work) noexcept nogil:
    """The slope at Poisson's limit is ruled by the largest counts. If the others are overdispersed, the likelihood
    has a second summit, which may be the higher."""
    cdef double poisson, other
    cdef Status status = find_loglik(s, &poisson, work)
    s.fit.family.parameter = 1
    if status == OK:
        status = search_theta(s, GIVEN, EXACT, True, work)
    if status == OK:
        status = find_loglik(s, &other, work)
    if status > NOT_CONVERGED:
        return status
    if not (status == OK and other > poisson):
        s.fit.family.parameter = INFINITY
    return climb(s, GIVEN, EXACT, work)


cdef Status climb_with_theta(Search* s, Start start, Aim aim, Work* work) noexcept nogil:
    cdef double rows
    s.also = THETA
    cdef Status status = search_theta(s, start, aim, False, work)
    if status == OK and aim == EXACT and s.fit.family.parameter == INFINITY:
        rows = s.counts.census.positive
        if s.pearson / mean_weight(s) > rows + sqrt(2 * rows):  # by a standard deviation of χ²
            status = try_finite_theta(s, work)
    s.also = 0
    return status


cdef void publish_theta(Search* s, bint expected) noexcept nogil:
    cdef Estimate* fit = s.fit
    cdef Py_ssize_t j
    memset(fit.effects, 0, fit.m * sizeof(double))
    fit.stats.theta_se = NAN
    if fit.family.parameter == INFINITY:
        return
    cdef double curvature = profile(s)[1]
    for j in range(0 if expected else fit.m):
        fit.effects[j] = s.scratch[j] / sqrt(curvature)
    curvature = (<Sums*>s.hi).theta.curvature if expected else curvature
    fit.stats.theta_se = fit.family.parameter / sqrt(curvature / mean_weight(s))
