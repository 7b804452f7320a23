from libc.math cimport INFINITY, fabs, fmax, isfinite, log, sqrt
from libc.string cimport memcmp, memcpy, memset

from fastreg.kernels.data.moments cimport unusable_column, unusable_square
from fastreg.kernels.data.products cimport symmetrize
from fastreg.kernels.estimates.cholesky cimport factor_fast, factor_precisely, gram_rounding, unwhiten, whiten
from fastreg.kernels.families.family cimport Family, formulas, has_dispersion, link_at, variance
from fastreg.kernels.linalg.blas cimport dot
from fastreg.kernels.linalg.dd cimport DD, accumulate, add, dd, multiply
from fastreg.kernels.linalg.simd cimport CANONICAL, CONCAVE, LOG_LINK, POWER_LINK
from fastreg.kernels.runtime.work cimport COLLINEAR, INVALID, NONFINITE, NOT_CONVERGED, OK, SEPARATED, doubles
from fastreg.kernels.solvers.likelihood cimport (
    COARSE,
    COUNT,
    DIGEST,
    EXPECTED,
    HESSIAN,
    THETA,
    hessian_in,
    score_in,
    sums_doubles,
)
from fastreg.kernels.solvers.planning cimport Outlook, expects_to_end, worth_a_hessian
from fastreg.kernels.solvers.secant cimport PAIRS, corrected_step, remember

# Far from the maximum, a step may move η by only 1; a start from a subsample is not worth that wait.
cdef int MAX_PASSES = 300, MAX_ROUGH_PASSES = 15
# Fisher's scoring is slow, and so is a climb along the edge of a link's range. Neither can be separation.
cdef int MAX_SLOW_PASSES = 3000
# A singular Hessian may only mean a step too far, so this many are stepped back from.
cdef int MAX_SINGULAR = 8
# After a maximum could not be confirmed, the passes until it is tried again.
cdef int PASSES_BETWEEN_PROOFS = 10
# The relative error that float64 may leave in the variances.
cdef double VARIANCE_TOLERANCE = 2e-10
# A coarse Hessian adds about 2e-8 of each column's square to it. That is small beside what the other columns leave
# of it if variances are inflated less than a million times, which is where float64 would leave this error.
cdef double COARSE_TOLERANCE = 1e-10
# The decrement that ends a climb, in standard errors: this times √rows, within the next two. With a penalty,
# whose curvature the Hessian lacks, the last step gains less, so it is the first alone.
cdef double TOLERANCE = 1e-10, SMALLEST_TOLERANCE = 1e-9, LARGEST_TOLERANCE = 1e-8
# The last step is taken after the last Hessian, and may change that by this share.
cdef double LAST_DRIFT = 1e-9
# The drift is about the nonlinearity for each column, and this share of that on the way from a close start.
cdef double CLOSE_DRIFT = 0.1
# The relative rounding of a sum of deviances.
cdef double OBJECTIVE_ROUNDING = 1e-12
# What a log-determinant is taken to gain at most for each column, and the size of its terms.
cdef double PENALTY_GAIN = 5, PENALTY_SIZE = 1e3
# A step that promises more than this many times the whole of what is left to gain is too long.
cdef double LONGEST_PROMISE = 4
# Below these prices, the Hessian is taken in every pass, and in the first from a close start. Measured on logit.
cdef double FREE_HESSIAN = 1.25, CHEAP_HESSIAN = 1.8
# Newton's method takes a decrement d to about this times d²/√information. Measured on logit.
cdef double NONLINEARITY = 0.6
# The most that a fresh Hessian is taken to be off by, one step later.
cdef double FRESH_STALENESS = 0.3
# A product within this factor of 1 can take one more entry of a root, whose square is a float64.
cdef double SAFE_PRODUCT = 1e100

# What a climb carries from one pass to the next.
cdef struct Progress:
    Aim aim
    bint close  # it started near the maximum
    int passes
    int wanted  # from the next pass
    bint digested
    double eta_size  # what the rounding of η is relative to
    double nonlinearity  # Newton's method takes a decrement d to about this times d²
    double goal  # for the decrement
    double rounding  # of the decrement
    bint polished  # one step has been taken from within rounding of the maximum
    int next_proof
    int singular  # how many Hessians were
    int refused  # trials since the last that was accepted
    double log_root, travelled  # the log-determinant of the last root, and the decrements since it was taken
    double drift  # how fast that has changed, for a decrement of 1


cdef void open_search(Search* s, Estimate* fit, const char* skip, Source source, void* rows, bint has_offset,
                      Work* work) noexcept nogil:
    cdef Py_ssize_t m = fit.m, size = sums_doubles(m, HESSIAN | THETA)
    memset(s, 0, sizeof(Search))
    s.fit, s.skip, s.source, s.rows, s.has_offset = fit, skip, source, rows, has_offset
    s.prices.exact = 1
    s.hi = doubles(work, 2 * size + m * (4 + 2 * PAIRS) + m * m + 2 * sums_doubles(m, 0))
    if s.hi != NULL:
        s.lo, s.base = s.hi + size, s.hi + 2 * size
        s.score, s.step, s.secants.pairs = s.base + 2 * m, s.base + 3 * m, s.base + 4 * m
        s.scratch = s.secants.pairs + 2 * PAIRS * m


cdef Status evaluate_at(Search* s, int wanted, Work* work) noexcept nogil:
    cdef bint precise = s.fit.stats.precise != 0
    cdef Py_ssize_t m = s.fit.m
    cdef Status status = s.source(s.rows, s.fit, wanted, s.hi, s.lo if precise else NULL, work)
    if status == OK and wanted & HESSIAN:
        symmetrize(hessian_in(s.hi, m), hessian_in(s.lo, m) if precise else NULL, m)
    return status


cdef Status check_rows(Search* s, int wanted) noexcept nogil:
    cdef Py_ssize_t j, m = s.fit.m
    s.counts = (<Sums*>s.hi)[0]
    if not isfinite(s.counts.totals.response + s.counts.totals.offset):
        return NONFINITE
    if s.counts.census.negative or s.counts.tally.invalid:
        return INVALID
    cdef double size = s.counts.totals.magnitude / s.counts.totals.weight
    if size > 0 and unusable_square(size * size):  # Robust errors square the scores.
        return NONFINITE
    for j in range(m):
        if not isfinite(score_in(s.hi)[j]):
            return NONFINITE
    return NONFINITE if wanted & HESSIAN and unusable_column(hessian_in(s.hi, m), m) >= 0 else OK


cdef double mean_weight(const Search* s) noexcept nogil:
    return s.counts.totals.weight / s.counts.census.positive


cdef double log_determinant(const Estimate* fit) noexcept nogil:
    """Logarithms are slow, so one is taken of as many factors as can be multiplied safely."""
    cdef Py_ssize_t j, m = fit.m
    cdef double total = 0, product = 1
    for j in range(m):
        if fit.root[j * m + j] != 0:
            product *= fabs(fit.root[j * m + j])
        if not 1 / SAFE_PRODUCT < product < SAFE_PRODUCT:
            total, product = total + log(product), 1
    return total + log(product)


cdef Status factor_hessian(Search* s, int wanted, Work* work) noexcept nogil:
    """Set the root from the last pass. If that was too coarse, repeat it in float64, or in double-double."""
    cdef Estimate* fit = s.fit
    cdef Py_ssize_t j, m = fit.m
    cdef double* hessian = hessian_in(s.hi, m)
    cdef char* left_out = <char*>s.scratch
    cdef Status status
    for j in range(m):
        fit.means[j] = hessian[j] / hessian[0]
    if wanted & COARSE:
        if factor_fast(hessian, m, s.skip, COARSE_TOLERANCE, fit, s.scratch, NULL, work):
            return OK
        s.prices.coarse = 0
        status = evaluate_at(s, wanted & ~COARSE, work)
        return factor_hessian(s, wanted & ~COARSE, work) if status == OK else status
    if not fit.stats.precise:
        if factor_fast(hessian, m, s.skip, VARIANCE_TOLERANCE, fit, s.scratch, NULL, work):
            return OK
        if not s.surveyed:
            return COLLINEAR
        fit.stats.precise = True
        status = evaluate_at(s, wanted, work)
        if status != OK:
            return status
    memcpy(left_out, s.skip, m)
    status = factor_precisely(hessian, hessian_in(s.lo, m), m, left_out, fit, NULL, NULL, work)
    return NOT_CONVERGED if status == OK and memcmp(left_out, s.skip, m) else status


cdef bint uses_scoring(const Search* s) noexcept nogil:
    """Fisher's scoring steps by the expected information, which is positive where the observed may not be."""
    return s.hooks.penalty != NULL or not formulas(&s.fit.family).traits & CONCAVE


cdef int with_hessian(const Search* s) noexcept nogil:
    return HESSIAN | s.also | (EXPECTED if uses_scoring(s) else 0)


cdef int with_any_hessian(const Search* s, const Progress* p) noexcept nogil:
    """For a pass that is not expected to end an exact climb."""
    cdef bint needs_exact = s.fit.stats.precise or s.hooks.penalty != NULL or (s.also and p.aim == EXACT)
    return with_hessian(s) | (COARSE if s.prices.coarse and not needs_exact else 0)


cdef inline bint has_exact_hessian(int wanted) noexcept nogil:
    return wanted & (HESSIAN | COARSE) == HESSIAN


cdef void learn_scales(const Search* s, Progress* p) noexcept nogil:
    """From a row whose mean is that of the responses."""
    cdef const Family* family = &s.fit.family
    cdef int traits = formulas(family).traits
    cdef double mean = s.counts.totals.magnitude / s.counts.totals.weight, each = mean * (1 - mean)
    p.eta_size = 1
    if traits & (LOG_LINK | POWER_LINK):
        each = mean * mean / variance(family, mean, 1 - mean)
        if mean > 0:
            p.eta_size = fmax(fabs(link_at(family, mean)), 1 if traits & LOG_LINK else 0)
    # The information about a change of that size in every η.
    p.nonlinearity = NONLINEARITY / sqrt(fmax(each * s.counts.totals.weight, 0) + mean_weight(s))


cdef Status evaluate_trial(Search* s, Progress* p, Work* work) noexcept nogil:
    """The first pass also counts and checks the rows, and the first exact one with a Hessian hashes them."""
    cdef bint hashes = has_exact_hessian(p.wanted) and p.aim == EXACT and not p.digested
    cdef Status status = evaluate_at(s, p.wanted | (DIGEST if hashes else 0) | (0 if p.passes else COUNT), work)
    if status == OK and hashes:
        s.fit.stats.digest, p.digested = (<Sums*>s.hi).census.digest, True
    if status == OK and not p.passes:
        status = check_rows(s, p.wanted)
        learn_scales(s, p)
    return status


cdef double objective_rounding(const Search* s, const Progress* p) noexcept nogil:
    cdef double size = fabs(s.objective) + (PENALTY_SIZE * mean_weight(s) + s.deviance if s.hooks.penalty else 0)
    return OBJECTIVE_ROUNDING * size + p.rounding * (sqrt(fabs(s.deviance)) + p.rounding)


cdef Status judge_trial(Search* s, Progress* p, double* objective, bint* accepted, Work* work) noexcept nogil:
    """Whether the last pass's point is as good as the base. If it is, and has a Hessian, that is factorised."""
    cdef double least = s.objective - objective_rounding(s, p)
    cdef Status status = OK
    objective[0] = -(<Sums*>s.hi).tally.deviance / 2
    if s.hooks.penalty != NULL or (p.wanted & HESSIAN and isfinite(objective[0]) and objective[0] >= least):
        status = factor_hessian(s, p.wanted, work)
    if status == OK and s.hooks.penalty != NULL:
        objective[0] += s.hooks.penalty(s)
    if status == NOT_CONVERGED and p.passes and (s.hooks.penalty != NULL or p.singular < MAX_SINGULAR):
        status, objective[0], p.singular = OK, -INFINITY, p.singular + 1
    accepted[0] = isfinite(objective[0]) and objective[0] >= least
    return status


cdef void take_step(Search* s, double share) noexcept nogil:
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


cdef void backtrack(Search* s, Progress* p, double objective) noexcept nogil:
    """To the top of the parabola through what is known, but between a tenth and a half of the step."""
    cdef double slope = dot(s.step, s.score, s.fit.m)
    cdef double share = slope / (2 * (slope + s.objective - objective))
    # A step towards a tiny mean crosses η = 0 by a hair, so that most of it is good.
    if not isfinite(objective) and formulas(&s.fit.family).traits & POWER_LINK and p.refused < 2:
        share = 0.5
    p.refused += 1
    p.wanted = with_any_hessian(s, p)
    take_step(s, min(share, 0.5) if share > 0.1 else 0.1)


cdef void choose_step(Search* s, bint afresh) noexcept nogil:
    """Make the point of the last pass the base, and find the step from it. Recent steps correct the root,
    unless it starts `afresh`."""
    cdef Estimate* fit = s.fit
    cdef Py_ssize_t m = fit.m
    cdef const double* score = score_in(s.hi)
    cdef double* whitened = s.scratch
    if afresh or not fit.stats.iterations:
        s.secants.count = 0
    else:
        remember(&s.secants, m, s.step, s.score, score)
    memcpy(s.base, fit.coef, 2 * m * sizeof(double))
    memcpy(s.score, score, m * sizeof(double))
    whiten(fit, score, score_in(s.lo) if fit.stats.precise else NULL, whitened)
    s.decrement = sqrt(dot(whitened, whitened, m))
    if s.secants.count:
        corrected_step(&s.secants, fit, score, s.step, s.scratch)
    else:
        memset(s.step, 0, m * sizeof(double))
        unwhiten(fit, whitened, s.step, NULL)
    fit.stats.iterations += 1


cdef double predictor_squares(const Search* s) noexcept nogil:
    """Σ curvature·η², from a Hessian in double-double."""
    cdef const Estimate* fit = s.fit
    cdef Py_ssize_t i, j, m = fit.m
    cdef DD entry, total = dd(0, 0)
    for i in range(m):
        for j in range(m):
            entry = dd(hessian_in(s.hi, m)[i * m + j], hessian_in(s.lo, m)[i * m + j])
            entry = multiply(entry, dd(fit.coef[i], fit.coef_lo[i]))
            total = add(total, multiply(entry, dd(fit.coef[j], fit.coef_lo[j])))
    return fabs(total.hi)


cdef double decrement_rounding(const Search* s, const Progress* p) noexcept nogil:
    """How long a step the rounding of η can ask for, given the last pass's Hessian."""
    cdef const Estimate* fit = s.fit
    cdef const double* hessian = hessian_in(s.hi, fit.m)
    cdef double noise = hessian[0] * p.eta_size * p.eta_size
    cdef Py_ssize_t j
    if fit.stats.precise and formulas(&fit.family).traits & POWER_LINK and not s.has_offset:
        noise = predictor_squares(s)  # Each η is right to its own last place, and the least weigh most.
    elif not fit.stats.precise:
        noise *= fit.stats.inflation
        for j in range(fit.m):
            noise += fit.coef[j] * (fit.coef[j] * hessian[j * fit.m + j])
    if s.hooks.penalty != NULL:  # Its score sums leverages, which are whitened in float64.
        noise += fit.stats.inflation * mean_weight(s)
    return 4 * gram_rounding() * sqrt(noise)


cdef double decrement_goal(const Search* s, Aim aim) noexcept nogil:
    """In units that the scales of the weights and of the response do not change."""
    cdef double rows = s.counts.census.positive, dispersion = fabs(s.deviance) / rows
    if not formulas(&s.fit.family).traits & (LOG_LINK | POWER_LINK):  # A probability has no scale.
        dispersion = mean_weight(s)
    if aim == ROUGH:
        return sqrt(s.fit.m * dispersion) / 2
    if not has_dispersion(&s.fit.family):
        dispersion = min(dispersion, mean_weight(s))
    if s.hooks.penalty != NULL:
        return TOLERANCE * sqrt(dispersion)
    return min(max(TOLERANCE * sqrt(rows), SMALLEST_TOLERANCE), LARGEST_TOLERANCE) * sqrt(dispersion)


cdef bint is_stationary(const Search* s, Progress* p) noexcept nogil:
    """Whether the base meets the goal. Where only rounding stands in the way, one more step is taken first."""
    if p.aim == ROUGH and p.close and not s.also and s.prices.exact < CHEAP_HESSIAN and p.wanted & HESSIAN:
        # The climb that follows takes its own Hessian, and checks this step.
        return s.decrement * min(p.nonlinearity * s.decrement, 1) <= max(p.goal, p.rounding)
    if p.aim == ROUGH:
        return s.decrement <= max(p.goal, p.rounding) and (p.wanted & HESSIAN or p.passes)
    if not has_exact_hessian(p.wanted) or p.passes < p.next_proof or not s.decrement <= max(p.goal, p.rounding):
        return False
    if s.decrement <= p.goal or p.polished:
        return True
    p.polished = True
    return False


cdef double foreseen_goal(const Search* s, const Progress* p) noexcept nogil:
    """The last Hessian measures the drift anew, and may so lower the goal. If it is dear, allow for that."""
    if p.aim == ROUGH or s.prices.exact < CHEAP_HESSIAN:
        return p.goal
    cdef double usual = (CLOSE_DRIFT if p.close else 1) * s.fit.m * p.nonlinearity
    return min(p.goal, LAST_DRIFT / max(usual, 2 * p.drift))


cdef int plan_next_pass(Search* s, const Progress* p, double last_decrement) noexcept nogil:
    if p.wanted & HESSIAN and not (p.passes and uses_scoring(s)):
        s.staleness = min(p.nonlinearity * s.decrement, FRESH_STALENESS)
    elif p.passes:
        s.staleness = max(s.decrement / last_decrement, 1e-12)
    # A rough climb hands its root on, so that must come from near the top and not from the start.
    if s.hooks.penalty != NULL or s.also or s.prices.exact < FREE_HESSIAN or (p.aim == ROUGH and not p.passes):
        return with_any_hessian(s, p)
    cdef Outlook outlook = Outlook(s.decrement * min(s.staleness, 1), max(foreseen_goal(s, p), p.rounding),
                                   s.staleness, p.nonlinearity, not p.wanted & HESSIAN)
    if expects_to_end(&outlook, &s.prices):
        return with_hessian(s) if p.aim == EXACT else with_any_hessian(s, p)
    return with_any_hessian(s, p) if worth_a_hessian(&outlook, &s.prices) else 0


cdef double trusted_share(const Search* s, const Progress* p) noexcept nogil:
    """Of the step. No step can gain more than the deviance that is left."""
    cdef double promise = dot(s.step, s.score, s.fit.m), room = fabs(s.deviance) / 2
    if promise <= room:
        return 1
    room += objective_rounding(s, p)
    if s.hooks.penalty != NULL:
        room += PENALTY_GAIN * s.fit.m * mean_weight(s)
    return 1 if promise <= LONGEST_PROMISE * room else LONGEST_PROMISE * room / promise


cdef void measure_drift(const Search* s, Progress* p) noexcept nogil:
    """After a pass with the Hessian. An outlier can make that change much faster than the score suggests."""
    cdef double log_root = log_determinant(s.fit)
    if 0 < p.travelled < INFINITY:
        p.drift = 2 * fabs(log_root - p.log_root) / p.travelled
    p.log_root, p.travelled = log_root, 0


cdef Status accept_trial(Search* s, Progress* p, double objective, Work* work) noexcept nogil:
    cdef const Sums* sums = <const Sums*>s.hi
    s.deviance, s.pearson, s.objective = sums.tally.deviance, sums.tally.pearson, objective
    cdef bint reshaped = p.passes == 1 and s.hooks.reshape_first_step != NULL
    cdef Status status = OK if s.hooks.penalty == NULL else s.hooks.add_penalty_score(s, work)
    if status == OK:
        # The objective's own Hessian needs no correction, and a reshaped step may have left its score's base.
        choose_step(s, (p.wanted & HESSIAN != 0 and not uses_scoring(s)) or reshaped)
        p.goal, p.refused = decrement_goal(s, p.aim), 0
        if p.wanted & HESSIAN:
            p.rounding = decrement_rounding(s, p)
            measure_drift(s, p)
        p.travelled += s.decrement
        if p.aim == EXACT and p.drift * p.goal > LAST_DRIFT:
            p.goal = LAST_DRIFT / p.drift
    return status


cdef Status climb(Search* s, Start start, Aim aim, Work* work) noexcept nogil:
    cdef const Sums* sums = <const Sums*>s.hi
    cdef Progress p
    cdef double objective, last_decrement, share
    cdef bint accepted
    cdef Status status
    cdef int traits = formulas(&s.fit.family).traits
    cdef int most = MAX_SLOW_PASSES if traits & POWER_LINK or not traits & CONCAVE else MAX_PASSES
    memset(&p, 0, sizeof(Progress))
    p.aim, p.close, p.travelled = aim, start == CLOSE, INFINITY
    p.wanted = with_any_hessian(s, &p) if start == GIVEN or s.also or s.prices.exact < CHEAP_HESSIAN else 0
    memcpy(s.base, s.fit.coef, 2 * s.fit.m * sizeof(double))
    s.deviance, s.objective, s.decrement, s.fit.stats.iterations = 0, -INFINITY, INFINITY, 0
    for p.passes in range(MAX_ROUGH_PASSES if aim == ROUGH else most):
        status = evaluate_trial(s, &p, work)
        if status != OK:
            return status
        if p.passes and s.hooks.penalty == NULL and not sums.tally.wrong and isfinite(sums.tally.deviance):
            return SEPARATED  # Every row is on its open side.
        status = judge_trial(s, &p, &objective, &accepted, work)
        if status != OK or not (accepted or p.passes):
            return status if status != OK else NOT_CONVERGED
        if not accepted:
            backtrack(s, &p, objective)
            continue

        last_decrement = s.decrement
        status = accept_trial(s, &p, objective, work)
        if status != OK:
            return status
        if is_stationary(s, &p):
            if aim == EXACT and sums.tally.outside:  # The maximum over the valid means is on their edge.
                return NOT_CONVERGED
            status = s.hooks.confirm_maximum(s, work) if aim == EXACT and s.hooks.confirm_maximum else OK
            if status == OK:
                take_step(s, 1)
            if status != NOT_CONVERGED:
                return status
            # A huge outlier can flatten the climb for a while, just as separation does.
            p.next_proof = p.passes + PASSES_BETWEEN_PROOFS
        p.wanted, share = plan_next_pass(s, &p, last_decrement), trusted_share(s, &p)
        status = s.hooks.reshape_first_step(s, work) if not p.passes and s.hooks.reshape_first_step else OK
        if status != OK:
            return status
        take_step(s, share)
    return NOT_CONVERGED


cdef Status take_information(Search* s, bint expected, Work* work) noexcept nogil:
    cdef int wanted = HESSIAN | (EXPECTED if expected else 0)
    if formulas(&s.fit.family).traits & CANONICAL or expected == uses_scoring(s):
        return OK
    cdef Status status = evaluate_at(s, wanted, work)
    return factor_hessian(s, wanted, work) if status == OK else status
