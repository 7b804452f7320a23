from libc.math cimport INFINITY, ceil, exp, fabs, isfinite, log, log1p, pow, sqrt
from libc.string cimport memcmp, memcpy, memset

from fastreg.kernels.data.moments cimport unusable_column
from fastreg.kernels.data.products cimport symmetrize
from fastreg.kernels.estimates.cholesky cimport factor_fast, factor_precisely, gram_rounding, unwhiten, whiten
from fastreg.kernels.estimates.solution cimport PROBIT
from fastreg.kernels.linalg.blas cimport dot
from fastreg.kernels.linalg.dd cimport accumulate, dd
from fastreg.kernels.runtime.work cimport (
    COLLINEAR,
    INVALID,
    NONFINITE,
    NOT_CONVERGED,
    OK,
    SEPARATED,
    doubles,
)
from fastreg.kernels.solvers.likelihood cimport (
    COUNT,
    DIGEST,
    DIRECTION,
    EXPECTED,
    HEAD,
    HESSIAN,
    MOVED,
    PENALTY,
    far_floor,
    sums_doubles,
)
from fastreg.kernels.solvers.secant cimport PAIRS, corrected_step, remember

cdef int MAX_PASSES = 300, MAX_ROUGH_PASSES = 15
# The relative error that float64 may leave in the variances.
cdef double VARIANCE_TOLERANCE = 2e-10


cdef void open_search(Search* s, Py_ssize_t m, Work* work) noexcept nogil:
    cdef Py_ssize_t size = sums_doubles(m, HESSIAN)
    s.hi = doubles(work, 2 * size + m * (m + 6 + 2 * PAIRS) + 2 * HEAD)
    if s.hi != NULL:
        s.lo, s.base = s.hi + size, s.hi + 2 * size
        s.score, s.step, s.secants.pairs = s.base + 2 * m, s.base + 4 * m, s.base + 5 * m
        s.scratch = s.secants.pairs + 2 * PAIRS * m


cdef Status look(Search* s, int wanted, Work* work) noexcept nogil:
    cdef double* lo = s.lo if s.fit.stats.precise else NULL
    cdef Py_ssize_t m = s.fit.m
    cdef Status status = s.source(s.rows, s.fit, s.model, wanted, s.hi, lo, work)
    if status == OK and wanted & HESSIAN:
        symmetrize(s.hi + HEAD + m, lo + HEAD + m if lo != NULL else NULL, m)
    return status


cdef Status check_rows(Search* s, int wanted) noexcept nogil:
    cdef Py_ssize_t j, m = s.fit.m
    s.counts = (<Sums*>s.hi)[0]
    if s.counts.census.negative or s.counts.invalid:
        return INVALID
    for j in range(m):
        if not isfinite(s.hi[HEAD + j]):
            return NONFINITE
    return NONFINITE if wanted & HESSIAN and unusable_column(s.hi + HEAD + m, m) >= 0 else OK


cdef Status factor(Search* s, int wanted, Work* work) noexcept nogil:
    """Set the root from the last pass. If float64 will not do, repeat the pass in double-double."""
    cdef Estimate* fit = s.fit
    cdef Py_ssize_t j, m = fit.m
    cdef double* hessian = s.hi + HEAD + m
    cdef Status status
    for j in range(m):
        fit.means[j] = hessian[j] / hessian[0]
    if not fit.stats.precise:
        if factor_fast(hessian, m, s.skip, fit, s.scratch + m, s.scratch) <= VARIANCE_TOLERANCE:
            return OK
        if not s.surveyed:
            return COLLINEAR
        fit.stats.precise = True
        status = look(s, wanted, work)
        if status != OK:
            return status
    memcpy(s.scratch, s.skip, m)
    status = factor_precisely(hessian, s.lo + HEAD + m, m, <char*>s.scratch, fit, NULL, NULL, work)
    return NOT_CONVERGED if status == OK and memcmp(s.scratch, s.skip, m) else status


cdef double penalty(const Estimate* fit) noexcept nogil:
    """½·log|I|"""
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(fit.m):
        if fit.root[j * fit.m + j] != 0:
            total -= log(fit.root[j * fit.m + j])
    return total


cdef Status add_penalty_score(Search* s, Work* work) noexcept nogil:
    cdef Py_ssize_t j, m = s.fit.m
    cdef double* hi = s.scratch
    cdef double* lo = hi + HEAD + m if s.fit.stats.precise else NULL
    cdef Status status = s.source(s.rows, s.fit, s.model, PENALTY, hi, lo, work)
    if status == OK:
        for j in range(HEAD, HEAD + m):
            if lo != NULL:
                accumulate(s.hi, s.lo, j, dd(hi[j], lo[j]))
            else:
                s.hi[j] += hi[j]
    return status


cdef void choose_step(Search* s, bint exact) noexcept nogil:
    """Accept the point of the last pass, and find the step from it."""
    cdef Estimate* fit = s.fit
    cdef Py_ssize_t m = fit.m
    cdef const double* score = s.hi + HEAD
    if exact or not fit.stats.iterations:
        s.secants.count = 0
    else:
        remember(&s.secants, m, s.step, s.score, score)
    memcpy(s.base, fit.coef, 2 * m * sizeof(double))
    memcpy(s.score, score, m * sizeof(double))
    whiten(fit, score, s.lo + HEAD if fit.stats.precise else NULL, s.scratch)
    s.decrement = sqrt(dot(s.scratch, s.scratch, m))
    if s.secants.count:
        corrected_step(&s.secants, fit, score, s.step, s.scratch)
    else:
        memset(s.step, 0, m * sizeof(double))
        unwhiten(fit, s.scratch, s.step, NULL)


cdef void move(Search* s, double share) noexcept nogil:
    """Shorten the step to a share of itself, and take it from the base."""
    cdef Estimate* fit = s.fit
    cdef Py_ssize_t j, m = fit.m
    memcpy(fit.coef, s.base, 2 * m * sizeof(double))
    for j in range(m):
        s.step[j] *= share
        if fit.stats.precise:
            accumulate(fit.coef, fit.coef_lo, j, dd(s.step[j], 0))
        else:
            fit.coef[j] += s.step[j]


cdef double null_loglik(double successes, double trials) noexcept nogil:
    cdef double rarer = min(successes, trials - successes)
    return rarer * log(rarer / trials) + (trials - rarer) * log1p(-rarer / trials) if rarer > 0 else 0


cdef inline double rough_probit(double p) noexcept nogil:
    """Tukey's lambda distribution is close enough to the normal for a start."""
    return 4.91 * (pow(p, 0.14) - pow(1 - p, 0.14))


cdef inline double probit_per_logit(double p) noexcept nogil:
    """The derivative of that with respect to the log odds."""
    return 4.91 * 0.14 * (pow(p, 0.14) * (1 - p) + pow(1 - p, 0.14) * p)


cdef void discriminate(Search* s) noexcept nogil:
    """Newton's step from zero is least squares in disguise. Rescaled, that is the estimate for normal
    regressors (Haggstrom, 1983). The step then starts from the model with a constant alone."""
    cdef Estimate* fit = s.fit
    cdef Py_ssize_t j, m = fit.m
    cdef double n = s.counts.trials, p = s.counts.successes / n
    cdef double unexplained = (1 - s.decrement * s.decrement / n) / 4  # RSS/n
    cdef double rsquared = 1 - unexplained / (p * (1 - p))
    if not (0 < p < 1 and rsquared < 0.9):
        return
    cdef double null = log(p / (1 - p)), centre = null - rsquared * (0.5 - p) / unexplained
    cdef double scale = 1 / (4 * unexplained), q = 1 / (1 + exp(-centre))
    if s.model.link == PROBIT:
        # Probit's first step is logit's over 4·φ(0) = 1.596.
        null, centre, scale = rough_probit(p), rough_probit(q), scale * 1.596 * probit_per_logit(q)
    s.base[0], s.step[0] = null, centre - null
    for j in range(1, m):
        s.step[j] *= scale
        s.step[0] -= s.step[j] * fit.means[j]
    s.objective = null_loglik(s.counts.successes, n) * (1.01 if s.model.link == PROBIT else 1)


cdef double tolerance(const Search* s) noexcept nogil:
    """The decrement that ends the climb: 1e-9 to 1e-8 standard errors, or what rounding allows."""
    cdef const Estimate* fit = s.fit
    cdef const double* hessian = s.hi + HEAD + fit.m
    cdef double rows = s.counts.census.positive, noise = hessian[0]
    cdef Py_ssize_t j
    if not fit.stats.precise:
        noise *= fit.stats.inflation
        for j in range(fit.m):
            noise += fit.coef[j] * (fit.coef[j] * hessian[j * fit.m + j])
    cdef double wanted = 1e-10 if s.model.firth else min(max(1e-10 * sqrt(rows), 1e-9), 1e-8)
    return max(wanted * sqrt(min(s.counts.trials / rows, 1)), 4 * gram_rounding() * sqrt(noise))


cdef bint worth_a_hessian(const Search* s, double goal, double bend) noexcept nogil:
    """Whether a fresh Hessian at the next point saves more passes than it costs. Newton's method takes a
    decrement d to bend·d²; a stale Hessian takes it to staleness·d."""
    cdef double stale = min(s.staleness, 0.9), expected = s.decrement * stale
    if expected * min(s.price, 3) <= goal:  # The last pass must have one. If it is dear, be sure.
        return True
    cdef double digits = log(goal / max(expected, 2 * goal)), fresh = min(2 * bend * expected, 0.5)
    return s.price - 1 + ceil(digits / log(fresh)) <= ceil(digits / log(stale))


cdef Status rule_out_separation(Search* s, Work* work) noexcept nogil:
    """At the maximum, the scores after one more step sum to zero along every column. If each keeps its
    sign, no direction separates (Stiemke's lemma); and a step of d standard errors can turn only a score
    whose square is below d²·curvature."""
    cdef Estimate* fit = s.fit
    cdef Sums* sums = <Sums*>s.hi
    cdef Py_ssize_t j
    cdef double largest = 0
    if not sums.tally.far and 4 * s.decrement * s.decrement < far_floor():
        return OK
    memcpy(fit.effects, s.step, fit.m * sizeof(double))
    cdef Status status = look(s, MOVED, work)
    if status != OK or not sums.moved:
        return status
    # Perhaps the step is a separating direction, once the parts that only rounding moves are gone.
    for j in range(fit.m):
        largest = max(largest, fabs(s.step[j] * s.hi[HEAD + j]))
    for j in range(fit.m):
        fit.effects[j] *= fabs(s.step[j] * s.hi[HEAD + j]) > 1e-12 * largest
    status = look(s, DIRECTION, work)
    if status != OK or sums.against or not sums.moved:
        return NOT_CONVERGED if status == OK else status
    memcpy(fit.coef, fit.effects, fit.m * sizeof(double))
    return SEPARATED


cdef Status conclude(Search* s, Work* work) noexcept nogil:
    cdef int wanted = HESSIAN | (EXPECTED if s.model.expected else 0)
    cdef Status status
    move(s, 1)
    if s.model.link == PROBIT and s.model.expected != s.model.firth:
        status = look(s, wanted, work)
        return factor(s, wanted, work) if status == OK else status
    return OK


cdef Status climb(Search* s, Start start, bint rough, Work* work) noexcept nogil:
    cdef Estimate* fit = s.fit
    cdef Sums* sums = <Sums*>s.hi
    cdef bint firth = s.model.firth, exact, digesting, digested = False
    cdef int full = HESSIAN | (EXPECTED if firth and s.model.link == PROBIT else 0), passes, wanted
    cdef int next_check = 0
    cdef double objective, slope, room, before, goal = sqrt(fit.m) / 2 if rough else 1e-8, bend = 0
    cdef Status status
    wanted = COUNT | (full if start != ROUGH or s.price < 1.8 else 0)
    memcpy(s.base, fit.coef, 2 * fit.m * sizeof(double))
    s.loglik, s.objective, s.decrement, fit.stats.iterations = 0, -INFINITY, INFINITY, 0
    for passes in range(MAX_ROUGH_PASSES if rough else MAX_PASSES):
        digesting = wanted & HESSIAN and not (digested or rough)
        status = look(s, wanted | (DIGEST if digesting else 0), work)
        if status == OK and digesting:
            fit.stats.digest, digested = sums.census.digest, True
        if status == OK and passes == 0:
            status = check_rows(s, wanted)
            bend = 0.6 / sqrt(s.counts.successes * (1 - s.counts.successes / s.counts.trials) + 1)
        if status != OK:
            return status
        objective = sums.tally.loglik
        if passes and not firth and not sums.tally.wrong and isfinite(objective):
            return SEPARATED
        if wanted & HESSIAN and (firth or objective >= s.objective * (1 + 1e-12)):
            status = factor(s, wanted, work)
            if status != OK and not (firth and passes and status == NOT_CONVERGED):
                return status
            objective = (objective + penalty(fit) if firth else objective) if status == OK else -INFINITY
        if not objective >= s.objective - 1e-12 * (fabs(s.objective) + firth * (1e3 + fabs(s.loglik))):
            if passes == 0:
                return NOT_CONVERGED
            # Back off to the top of the parabola through what is known, within limits.
            slope = dot(s.step, s.score, fit.m)
            slope /= 2 * (slope + s.objective - objective)
            move(s, min(slope, 0.5) if slope > 0.1 else 0.1)
            wanted = full
            continue

        s.loglik, s.objective, before = sums.tally.loglik, objective, s.decrement
        status = add_penalty_score(s, work) if firth else OK
        if status != OK:
            return status
        exact = wanted & HESSIAN
        choose_step(s, exact and not firth)
        fit.stats.iterations += 1
        if exact and not rough:
            goal = tolerance(s)
        if s.decrement <= goal and rough and (exact or passes):
            move(s, 1)
            return OK
        if s.decrement <= goal and exact and passes >= next_check:
            status = OK if firth else rule_out_separation(s, work)
            if status != NOT_CONVERGED:
                return conclude(s, work) if status == OK else status
            # A huge outlier can flatten the climb for a while, just as separation does.
            next_check = passes + 10
        if exact:
            s.staleness = min(bend * s.decrement, 0.3)
        elif passes:
            s.staleness = max(s.decrement / before, 1e-12)
        # A rough climb hands its root on, so that must come from near the top and not from the start.
        wanted = full if (firth or s.price < 1.25 or (rough and passes == 0)
                          or worth_a_hessian(s, goal, bend / 2)) else 0
        slope = dot(s.step, s.score, fit.m)
        if passes == 0 and start == DISCRIMINANT:
            discriminate(s)
        # The log-likelihood cannot rise above zero, so a step that promises far more is too long.
        room = 4 * (5 * firth * fit.m - s.loglik)
        move(s, 1 if slope <= room else room / slope)
    return NOT_CONVERGED
