"""Least squares."""
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.string cimport memset

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.moments cimport (
    Moments,
    choose_shift,
    input_rounding,
    measure,
    measure_precisely,
    open_state,
    recentre,
    state_doubles,
    values_recur,
)
from fastreg.kernels.data.products cimport combine, project
from fastreg.kernels.data.sweep cimport Pass, sweep
from fastreg.kernels.data.tiles cimport Tile, borrow, borrow_pair, load, open_tile
from fastreg.kernels.estimates.cholesky cimport factor_fast, factor_precisely, gram_rounding, unwhiten, whiten
from fastreg.kernels.estimates.residuals cimport residual, tile_flags
from fastreg.kernels.estimates.solution cimport Solution, estimate_doubles, open_estimate, publish
from fastreg.kernels.linalg.blas cimport dot
from fastreg.kernels.linalg.dd cimport DD, add, dd, divide, multiply, negate
from fastreg.kernels.runtime.work cimport (
    COLLINEAR,
    NONFINITE,
    NO_MEMORY,
    OK,
    TOO_FEW_ROWS,
    Job,
    Mark,
    doubles,
    release,
    take,
    zeros,
)

from fastreg.kernels.data.moments import rounding_of

# The relative errors that float64 may leave in the coefficients; in large fits standard errors may have
# ERRORS_ALLOWANCE times more. Precision is cheap for small fits, so the tolerance grows with the work.
cdef double TIGHTEST = 2e-14, LOOSEST = 2e-11, PER_PRODUCT = 1e-17, ERRORS_ALLOWANCE = 50
# One step of refinement divides the error by about √n; count on no more than this.
cdef double REFINEMENT_GAIN = 30
# A chunk with fewer products than this is summed in double-double outright, which costs next to nothing.
cdef double ALWAYS_PRECISE = 2e5
# Where values recur, their rounding errors add up: to ten times the estimate, in trials on a million rows.
# Under RECURRING_ROWS rows, the sums are too short for that, and the tolerance has room for it.
cdef double RECURRING_MARGIN = 16, RECURRING_ROWS = 2000
# A constant is in the columns' span if they leave less than this share of its square, in moments that were
# summed in float64 or in double-double. Above POSSIBLY_SPANNED it is surely not; a tile of rows that
# reproduce it within SPANNED_ROW confirms that it is.
cdef double SPANNED_ROUGH = 1e-13, SPANNED_PRECISE = 1e-26, POSSIBLY_SPANNED = 1e-8, SPANNED_ROW = 1e-12
# Residuals this much smaller than the terms that cancel in them leave the 31 digits of the moments too few.
cdef double NEARLY_PERFECT = 1e-9
# Refined residuals are rounding if they are this much smaller than those terms, or if the step that refined
# them took away all but this share of their sum of squares.
cdef double PERFECT = 1e-29, ALL_BUT = 1e-3
# The response is constant if its sum of squares about the mean is below this share of that about zero.
cdef double CONSTANT_RESPONSE = 1e-30


cdef char* open_skip(Py_ssize_t m, bint intercept, Work* work) noexcept nogil:
    cdef char* skip = <char*>take(work, m)
    if skip != NULL:
        memset(skip, 0, m)
        skip[0] = not intercept
    return skip


cdef void describe(const State* state, Estimate* fit, bint precise) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(state.side):
        fit.shift[j], fit.means[j] = state.shift[j], state.hi[j] / state.hi[0]
    fit.stats.nobs, fit.stats.weight_sum = state.census.positive, state.hi[0]
    fit.stats.log_weights, fit.stats.digest = state.census.log_weights, state.census.digest
    fit.stats.precise = precise


cdef double term_size(const State* state, const Estimate* fit) noexcept nogil:
    """The size of the terms that cancel in y − Zβ, to which every rounding error is proportional."""
    cdef Py_ssize_t j, q = state.side
    cdef double total = state.hi[q * q - 1]
    for j in range(fit.m):
        total += fit.coef[j] * (fit.coef[j] * state.hi[j * q + j])
    return sqrt(total)


cdef Status finish(const State* state, bint intercept, Estimate* fit) noexcept nogil:
    cdef Py_ssize_t j, m = fit.m, q = state.side, rank = 0
    cdef DD total, mean_square
    fit.stats.ess = dot(fit.effects + 1, fit.effects + 1, m - 1)
    if fit.stats.centred and not intercept:
        total = dd(state.hi[m], state.lo[m])
        mean_square = multiply(total, divide(total, dd(state.hi[0], state.lo[0])))
        total = add(dd(state.hi[q * q - 1], state.lo[q * q - 1]), negate(mean_square))
        fit.stats.ess = max(total.hi - fit.stats.ssr, 0) if total.hi > CONSTANT_RESPONSE * mean_square.hi else 0
    for j in range(m):
        rank += fit.root[j * m + j] != 0
    return publish(fit, intercept, sqrt(fit.stats.ssr / (fit.stats.nobs - rank)) if fit.stats.nobs > rank else NAN)


cdef Status solve_state(const State* state, bint intercept, Estimate* fit, Work* work) noexcept nogil:
    cdef Mark mark = work.top
    cdef char* skip = open_skip(fit.m, intercept, work)
    cdef DD ssr
    cdef double unexplained = 0
    cdef Status status = NO_MEMORY
    if state.census.positive == 0:
        status = TOO_FEW_ROWS
    elif not work.failed:
        describe(state, fit, True)
        status = factor_precisely(state.hi, state.lo, state.side, skip, fit, &ssr,
                                  NULL if intercept else &unexplained, work)
    release(work, mark)
    if status != OK:
        return status
    fit.stats.ssr = ssr.hi
    fit.stats.centred = unexplained < (SPANNED_ROUGH if state.census.rough else SPANNED_PRECISE)
    return finish(state, intercept, fit)


cdef inline double rows_summed(const State* state) noexcept nogil:
    """A row with a count is many observations, but is rounded once."""
    return min(state.census.positive, state.census.rough) if state.census.rough else state.census.positive


cdef (double, double) tolerances(double rows, Py_ssize_t side) noexcept nogil:
    cdef double tolerance = min(max(PER_PRODUCT * (rows * side * side), TIGHTEST), LOOSEST)
    return tolerance, tolerance * max(1, ERRORS_ALLOWANCE * tolerance / LOOSEST)


cdef bint factor_regressors(const State* state, const char* skip, Estimate* fit, double* reach,
                            Work* work) noexcept nogil:
    describe(state, fit, False)
    cdef double se_tolerance = tolerances(rows_summed(state), state.side)[1]
    return factor_fast(state.hi, state.side, skip, 2 * se_tolerance, fit, reach + fit.m, reach, work)


cdef Verdict judge(const State* state, const char* skip, const Estimate* fit, const double* reach,
                   bint recurring) noexcept nogil:
    """Weigh the errors that float64 is expected to have left, as multiples of their tolerances."""
    cdef Py_ssize_t j
    cdef double tolerance, se_tolerance, error, coef_error = 0
    cdef double size = term_size(state, fit), cancellation = size / sqrt(fit.stats.ssr)
    cdef double rounding = gram_rounding() * (RECURRING_MARGIN if recurring else 1)
    tolerance, se_tolerance = tolerances(rows_summed(state), state.side)
    cdef double noise = rounding * size / tolerance
    for j in range(fit.m):
        if not skip[j]:
            error = noise * reach[j] / max(fabs(fit.params[j]), fit.bse[j])
            coef_error = max(coef_error, error if error < INFINITY else INFINITY)
    # σ is the root of an RSS that cancels twice in the moments, and once in the residuals.
    cdef double refined_sigma_error = gram_rounding() * cancellation / se_tolerance
    if coef_error <= 1 and refined_sigma_error * cancellation / 2 <= 1:
        return ACCEPT
    cdef double gain = min(sqrt(rows_summed(state)), REFINEMENT_GAIN)
    if recurring:  # Nothing averages out, so all that is gained is that residuals are smaller than their terms.
        gain = min(gain, cancellation)
    return REFINE if coef_error <= gain and refined_sigma_error <= 1 else ESCALATE


cdef Verdict solve_response(const State* state, const char* skip, Estimate* fit,
                            const double* reach) noexcept nogil:
    cdef Py_ssize_t m = fit.m, side = state.side
    cdef const double* with_response = state.hi + m * side
    fit.shift[m], fit.means[m] = state.shift[m], with_response[0] / state.hi[0]
    memset(fit.coef, 0, m * sizeof(double))
    memset(fit.coef_lo, 0, m * sizeof(double))
    whiten(fit, with_response, NULL, fit.effects)
    unwhiten(fit, fit.effects, fit.coef, NULL)
    fit.stats.ssr = with_response[m] - dot(fit.effects, fit.effects, m)
    fit.stats.centred = not skip[0]
    if not fit.stats.ssr > 0:
        return ESCALATE
    finish(state, not skip[0], fit)
    return judge(state, skip, fit, reach, False)


cdef Verdict allow_for_recurrence(Verdict verdict, const Columns* design, const State* state, const char* skip,
                                  const Estimate* fit, const double* reach, Work* work) noexcept nogil:
    if verdict == ESCALATE or design.nrows < RECURRING_ROWS:
        return verdict
    cdef Verdict cautious = judge(state, skip, fit, reach, True)
    return cautious if cautious != verdict and values_recur(design, work) else verdict


cdef void add_residuals(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    """Sums ZᵀWe, then eᵀWe."""
    cdef const Estimate* fit = <const Estimate*>args
    cdef double* e = borrow_pair(tile)
    cdef double* weighted = borrow(tile)
    cdef double squares[4]
    cdef Py_ssize_t i, lane
    residual(tile, fit, e)
    squares[:] = [0, 0, 0, 0]
    for i in range(0, tile.rows, 4):
        for lane in range(4):
            weighted[i + lane] = tile.weight[i + lane] * e[i + lane]
            squares[lane] += weighted[i + lane] * e[i + lane]
    project(tile, weighted, hi, lo)
    hi[fit.m] += (squares[0] + squares[1]) + (squares[2] + squares[3])


cdef Status finish_exact(const State* state, bint intercept, Estimate* fit) noexcept nogil:
    """With errors of 0, any coefficient would be significant. So one that rounding can explain is made 0."""
    cdef Py_ssize_t j
    publish(fit, intercept, PERFECT * term_size(state, fit))
    cdef bint through_origin = fabs(fit.params[0]) < fit.bse[0] < INFINITY
    for j in range(1, fit.m):
        if fabs(fit.params[j]) < fit.bse[j] < INFINITY:
            fit.coef[j] = fit.coef_lo[j] = 0
    fit.stats.ssr = 0
    cdef Status status = finish(state, intercept, fit)
    if through_origin:
        fit.params[0] = 0
    return status


cdef Status refine(const Columns* design, const State* state, Estimate* fit, Work* work) noexcept nogil:
    """Correct β and the RSS from the residuals themselves, which cancel far less than the moments do."""
    cdef Py_ssize_t m = fit.m
    cdef Pass task = Pass(add_residuals, fit, fit.shift, tile_flags(fit), m + 1, m / 2.0)
    cdef double* sums = doubles(work, 3 * (m + 1))
    cdef Status status = NO_MEMORY if work.failed else sweep(design, &task, sums, sums + m + 1, work)
    if status != OK:
        return status
    cdef double* step = sums + 2 * (m + 1)
    whiten(fit, sums, sums + m + 1 if fit.stats.precise else NULL, step)
    unwhiten(fit, step, fit.coef, fit.coef_lo)
    fit.stats.ssr = sums[m] - dot(step, step, m)
    if not (fit.stats.ssr > ALL_BUT * sums[m] and sqrt(fit.stats.ssr) > PERFECT * term_size(state, fit)):
        return finish_exact(state, design.intercept, fit)
    return finish(state, design.intercept, fit)


cdef bint may_span_constant(const State* state, const Estimate* fit, double* part) noexcept nogil:
    whiten(fit, state.hi, NULL, part)
    return not dot(part, part, fit.m) < (1 - POSSIBLY_SPANNED) * state.hi[0]


cdef Verdict find_constant(const Columns* design, const State* state, Estimate* fit, Work* work) noexcept nogil:
    """For a model with no intercept: do the columns span a constant? The moments cannot tell a constant
    from a column that varies in its eighth digit, so a tile of rows confirms it."""
    cdef Py_ssize_t i, m = fit.m
    cdef double* part = zeros(work, 2 * m)
    cdef Tile tile
    open_tile(&tile, design, NULL, 0, work)
    if work.failed:
        return ESCALATE
    if not may_span_constant(state, fit, part):
        return ACCEPT
    unwhiten(fit, part, part + m, NULL)
    load(&tile, 0, min(tile.capacity, design.nrows))
    while tile.ngaps == tile.count and tile.start + tile.count < design.nrows:
        load(&tile, tile.start + tile.count, min(tile.capacity, design.nrows - tile.start - tile.count))
    cdef double* constant = borrow(&tile)
    combine(&tile, part + m, NULL, constant, NULL)
    for i in range(tile.count):
        if tile.weight[i] > 0 and fabs(constant[i] - 1) > SPANNED_ROW:
            return ESCALATE
    fit.stats.centred = True
    return ACCEPT


cdef Py_ssize_t count_coefficients(const Columns* design, const State* state) noexcept nogil:
    """Without the columns of levels that these rows do not have."""
    cdef Py_ssize_t b, j, column = 1, count = design.ncols + design.intercept
    for b in range(design.nblocks):
        if design.blocks[b].codes.data != NULL and design.centres == NULL:
            for j in range(column, column + design.blocks[b].width):
                count -= state.hi[j * state.side + j] == 0
        column += design.blocks[b].width
    return count


cdef Verdict fit_in_float64(const Columns* design, const State* state, Estimate* fit, Work* work) noexcept nogil:
    cdef Mark mark = work.top
    cdef char* skip = open_skip(fit.m, design.intercept, work)
    cdef double* reach = doubles(work, fit.m * (fit.m + 1))
    cdef Verdict verdict = ESCALATE
    if not work.failed and factor_regressors(state, skip, fit, reach, work):
        verdict = solve_response(state, skip, fit, reach)
        verdict = allow_for_recurrence(verdict, design, state, skip, fit, reach, work)
    if verdict != ESCALATE and not design.intercept and find_constant(design, state, fit, work) == ESCALATE:
        verdict = ESCALATE
    release(work, mark)
    return verdict


cdef Status fit_in_double_double(const Columns* design, State* state, Estimate* fit, Work* work) noexcept nogil:
    recentre(design, state)
    cdef Status status = measure(design, state, True, work)
    if status == OK:
        fit.stats.nobs = 0
        status = solve_state(state, design.intercept, fit, work)
    if status > COLLINEAR:
        return status
    if fit.stats.nobs == fit.stats.rank:
        # Then it may be the rows that ran out, and not the columns that depend on each other.
        return TOO_FEW_ROWS if fit.stats.nobs < count_coefficients(design, state) else status
    if sqrt(fit.stats.ssr) < NEARLY_PERFECT * term_size(state, fit):
        return refine(design, state, fit, work)
    return status


cdef Status fit_rows(const Columns* design, Estimate* fit, State* state, bint keep, Work* work) noexcept nogil:
    """With `keep`, the moments are wanted too, and not only the estimate."""
    cdef Status status = choose_shift(design, state.shift, work)
    if status == OK or (status == NONFINITE and keep):
        status = measure(design, state, False, work)
    if status != OK:
        return status
    cdef Verdict verdict = fit_in_float64(design, state, fit, work)
    if work.failed:
        return NO_MEMORY
    if verdict == ACCEPT:
        return OK if design.intercept else finish(state, False, fit)
    if verdict == REFINE and not keep:  # Refinement mends the estimate, but not the moments.
        return refine(design, state, fit, work)
    return fit_in_double_double(design, state, fit, work)


cdef Status least_squares(const Columns* design, Estimate* fit, State* state, Work* work) noexcept nogil:
    cdef Mark mark = work.top
    cdef State own
    cdef bint keep = state != NULL
    if not keep:
        state = &own
        open_state(state, design.ncols, doubles(work, state_doubles(design.ncols)))
    fit.offset = design.centre_sizes if design.centres != NULL else fit.shift
    fit.input_rounding = input_rounding(design, work)
    cdef Status status = NO_MEMORY if work.failed else fit_rows(design, fit, state, keep, work)
    fit.offset, fit.input_rounding = fit.shift, NULL
    release(work, mark)
    return status


cdef Status measure_chunk(const Columns* design, State* state, Work* work) noexcept nogil:
    cdef Mark mark = work.top
    cdef Py_ssize_t m = design.ncols + 1
    cdef Estimate fit
    cdef Status status
    if <double>design.nrows * (m + 1) * (m + 1) < ALWAYS_PRECISE:
        return measure_precisely(design, state, work)
    open_estimate(&fit, m, doubles(work, estimate_doubles(m)))
    status = NO_MEMORY if work.failed else least_squares(design, &fit, state, work)
    release(work, mark)
    return OK if status <= TOO_FEW_ROWS else status


def chunk_moments(Design design not None, threads=None):
    """The moments of one chunk of a stream. Look at their `status` before using them."""
    cdef Moments moments = Moments(design.c.ncols, None, rounding_of(design))
    cdef Job job = Job(threads, design.c.nrows, design.c.ncols + 2)
    with job, nogil:
        measure_chunk(&design.c, &moments.c, &job.work)
    return moments


def fit(Design design not None, threads=None, Moments moments=None):
    """Fit a design. `moments` receives those of its rows, as precise as the fit needed them."""
    cdef State* state = NULL
    if moments is not None:
        if moments.ncols != design.c.ncols:
            raise ValueError("the design and the moments have different columns")
        state = &moments.c
        moments.rounding[:] = rounding_of(design) or 0
    cdef Solution solution = Solution.__new__(Solution, design.c.ncols, None, design.c.intercept)
    cdef Job job = Job.__new__(Job, threads, design.c.nrows, design.c.ncols + 2)
    job.begin()
    with nogil:
        solution.status = least_squares(&design.c, &solution.c, state, &job.work)
    job.end()
    return solution


def suffice(Moments moments not None, bint intercept):
    """Whether moments that were summed in float64 are precise enough for their own rows' fit."""
    cdef Solution solution = Solution(moments.ncols, None, intercept)
    cdef Py_ssize_t m = solution.c.m
    cdef Job job = Job(1, 1, m)
    cdef const State* state = &moments.c
    cdef char* skip
    cdef double* reach
    cdef const double[::1] rounding = moments.rounding
    solution.c.input_rounding = &rounding[0]
    with job:
        skip, reach = open_skip(m, intercept, &job.work), doubles(&job.work, m * (m + 1))
        return (not job.work.failed and factor_regressors(state, skip, &solution.c, reach, &job.work)
                and solve_response(state, skip, &solution.c, reach) == ACCEPT)


def solve(Moments moments not None, bint intercept):
    """Fit merged moments."""
    cdef Solution solution = Solution(moments.ncols, None, intercept)
    cdef Job job = Job(1, moments.c.side, moments.c.side)
    cdef const double[::1] rounding = moments.rounding
    solution.c.input_rounding = &rounding[0]
    with job, nogil:
        solution.status = solve_state(&moments.c, intercept, &solution.c, &job.work)
    solution.c.input_rounding = NULL
    return solution
