from libc.math cimport M_LN2, NAN, isfinite

from fastreg.kernels.estimates.solution cimport Estimate, Statistics, estimate_doubles, open_estimate
from fastreg.kernels.families.family cimport formulas, link_at
from fastreg.kernels.families.saturated cimport log_likelihood
from fastreg.kernels.linalg.simd cimport BINOMIAL, SYMMETRIC, TWEEDIE
from fastreg.kernels.runtime.work cimport INVALID, NO_MEMORY, OK, zeros
from fastreg.kernels.solvers.likelihood cimport SATURATED, Sums, Totals
from fastreg.kernels.solvers.newton cimport EXACT, GIVEN, climb, evaluate_at, open_search
from fastreg.kernels.solvers.starts cimport binomial_null_deviance, choose_start
from fastreg.kernels.solvers.theta cimport climb_with_theta


cdef double loglik(const Search* s, double saturated, double deviance) noexcept nogil:
    return log_likelihood(&s.fit.family, saturated, deviance, s.counts.totals.weight, s.counts.census.positive,
                          s.counts.census.log_weights)


cdef Status evaluate_null(Search* null, bint found, double* deviance, double* saturated, Work* work) noexcept nogil:
    """Tweedie's saturated likelihood is too slow to be taken unasked, and the binomial's is zero."""
    cdef bint wanted = null.fit.family.distribution not in (TWEEDIE, BINOMIAL)
    cdef Status status = evaluate_at(null, SATURATED if wanted else 0, work)
    cdef const Sums* sums = <const Sums*>null.hi
    deviance[0] = sums.tally.deviance if found and isfinite(sums.tally.deviance) else NAN
    saturated[0] = sums.saturated
    return status


cdef Status fit_null(Search* s, bint free_theta, double* saturated, Work* work) noexcept nogil:
    """As in R, the null model of columns that span no constant is the offset alone."""
    cdef Statistics* stats = s.fit.stats
    cdef Estimate constant
    cdef Search null
    cdef char skip = not stats.centred
    cdef double* buffer = zeros(work, estimate_doubles(1))
    cdef double deviance, own_saturated
    cdef Status status = OK
    if buffer != NULL:
        open_estimate(&constant, 1, buffer)
        open_search(&null, &constant, &skip, s.source, s.rows, s.has_offset, work)
    if work.failed:
        return NO_MEMORY
    constant.family, null.surveyed = s.fit.family, True
    if stats.centred and s.has_offset:
        status = choose_start(&null, NULL, False, work)
        status = climb(&null, GIVEN, EXACT, work) if status == OK else status
    elif stats.centred:
        constant.coef[0] = link_at(&constant.family, s.counts.totals.response / s.counts.totals.weight)
    if status <= INVALID:  # The null model may have no maximum where the fit has one.
        status = evaluate_null(&null, status == OK, &stats.null_deviance, saturated, work)
    stats.llnull = loglik(s, saturated[0], stats.null_deviance)
    if status == OK and free_theta:
        status = climb_with_theta(&null, GIVEN, EXACT, work)
        if status <= INVALID:
            status = evaluate_null(&null, status == OK, &deviance, &own_saturated, work)
            stats.llnull = loglik(s, own_saturated, deviance)
    return status


cdef Status measure_goodness(Search* s, bint free_theta, Work* work) noexcept nogil:
    cdef Statistics* stats = s.fit.stats
    cdef const Totals* totals = &s.counts.totals
    cdef bint plain_binomial = s.fit.family.distribution == BINOMIAL and not s.has_offset
    cdef double saturated = 0
    cdef Status status = OK
    if plain_binomial and (stats.centred or formulas(&s.fit.family).traits & SYMMETRIC):
        stats.null_deviance = (binomial_null_deviance(totals.response, totals.weight) if stats.centred
                               else 2 * M_LN2 * totals.weight)
        stats.llnull = -stats.null_deviance / 2
    else:
        status = fit_null(s, free_theta, &saturated, work)
    stats.nobs, stats.weight_sum = s.counts.census.positive, totals.weight
    stats.log_weights, stats.pearson = s.counts.census.log_weights, s.pearson
    stats.shares = s.counts.tally.shares != 0
    stats.llf = loglik(s, saturated, s.deviance)
    # A share that is one observation can be fitted exactly, unlike the successes and failures of a count.
    stats.deviance = max(s.deviance + 2 * totals.shares, 0)
    stats.null_deviance += 2 * totals.shares
    return status
