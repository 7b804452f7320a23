"""Logit and probit: which columns to fit, and where to start."""
from libc.math cimport M_LN2, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.moments cimport choose_shift
from fastreg.kernels.data.sweep cimport gram_cycles
from fastreg.kernels.data.tiles cimport tile_shape
from fastreg.kernels.estimates.solution cimport Link, Solution, publish, require_binary
from fastreg.kernels.runtime.work cimport (
    COLLINEAR,
    INTERRUPTED,
    INVALID,
    NO_MEMORY,
    NONFINITE,
    NOT_CONVERGED,
    OK,
    Job,
    Mark,
    doubles,
    release,
)
from fastreg.kernels.solvers.likelihood cimport evaluate, sums_doubles
from fastreg.kernels.solvers.newton cimport DISCRIMINANT, GIVEN, ROUGH, Search, climb, null_loglik, open_search
from fastreg.kernels.solvers.ols cimport least_squares, open_skip

# A subsample has at least this many rows, and this many for each column; and at least this share.
cdef Py_ssize_t SUBSAMPLE_ROWS = 1500, ROWS_PER_COLUMN = 40, SPARSEST = 16


cdef Status read_design(void* rows, const Estimate* fit, const Model* model, int wanted, double* hi, double* lo,
                        Work* work) noexcept nogil:
    return evaluate(<const Columns*>rows, fit, model.link, wanted, hi, lo, work)


cdef Status climb_from_zero(Search* s, bint shortcut, bint rough, Work* work) noexcept nogil:
    memset(s.fit.coef, 0, 2 * s.fit.m * sizeof(double))
    s.fit.stats.precise = False
    return climb(s, DISCRIMINANT if shortcut and not s.skip[0] else GIVEN, rough, work)


cdef Status climb_from_subsample(Search* s, const Columns* design, bint rough, Work* work) noexcept nogil:
    """Tiles spread evenly over the rows give the start, if there are enough and they have an estimate."""
    cdef Estimate* fit = s.fit
    cdef Columns subsample = design[0]
    cdef Py_ssize_t j, rows = design.nrows // design.every
    cdef Py_ssize_t every = min(rows // max(SUBSAMPLE_ROWS, ROWS_PER_COLUMN * fit.m), SPARSEST)
    cdef Status status = NOT_CONVERGED
    if every >= 4:
        subsample.every *= every
        status = climb_from_subsample(s, &subsample, True, work)
    s.rows = <void*>design
    s.price = 1.1 + ((gram_cycles(design, 0) + 0.1 * fit.m * fit.m * fit.m / max(rows, 1))
                     / (12 + 2 * tile_shape(design, 0)[0]))
    if status >= NONFINITE:
        return status
    if status == OK:
        for j in range(fit.m * fit.m):
            fit.root[j] /= sqrt(every)
        s.staleness = sqrt(<double>fit.m * every / rows)
        status = climb(s, ROUGH, rough, work)
        if status != NOT_CONVERGED:
            return status
    return climb_from_zero(s, True, rough, work)


cdef Status climb_from(Search* s, const double* start, Work* work) noexcept nogil:
    memcpy(s.fit.coef, start, 2 * s.fit.m * sizeof(double))
    s.fit.stats.precise = False
    return climb(s, GIVEN, False, work)


cdef Status penalise(Search* s, const Model* model, Status plain, Work* work) noexcept nogil:
    """Firth's penalty is not concave, and an outlier can make a false summit near zero. So climb from zero
    and from where the climb without it ended, and keep the higher."""
    cdef Py_ssize_t size = 2 * s.fit.m
    cdef double* second = doubles(work, 2 * size)
    if plain >= NONFINITE or work.failed:
        return NO_MEMORY if work.failed else plain
    cdef double* first = second + size
    memcpy(second, s.base, size * sizeof(double))
    s.model = model
    cdef Status status = climb_from_zero(s, False, False, work), other
    cdef double height = s.objective
    if status >= NONFINITE:
        return status
    memcpy(first, s.fit.coef, size * sizeof(double))
    other = climb_from(s, second, work)
    if other > INVALID or status != OK or (other == OK and s.objective >= height - 1e-9):
        return NOT_CONVERGED if other == NONFINITE else other
    return climb_from(s, first, work)


cdef void adopt_columns(Estimate* fit, char* skip) noexcept nogil:
    """Leave out what least squares, whose solution the estimate holds, has left out."""
    cdef Py_ssize_t j, m = fit.m
    for j in range(m):
        skip[j] = fit.root[j * m + j] == 0
    fit.shift[m] = fit.stats.ssr = fit.stats.ess = 0


cdef Status finish(Search* s, const Model* model, Status status, Work* work) noexcept nogil:
    """Given how the quick, unpenalised climb ended."""
    cdef Estimate* fit = s.fit
    if model.firth:
        status = penalise(s, model, status, work)
    elif status == NOT_CONVERGED:
        status = climb_from_zero(s, False, False, work)
    if status != OK:
        return status
    cdef double trials = s.counts.trials
    fit.stats.nobs = fit.stats.weight_sum = trials
    fit.stats.llf = s.loglik
    fit.stats.llnull = null_loglik(s.counts.successes, trials) if fit.stats.centred else -M_LN2 * trials
    fit.means[fit.m] = s.counts.successes / trials
    memset(fit.effects, 0, fit.m * sizeof(double))
    return publish(fit, not s.skip[0], 1)


cdef Status search_design(Search* s, const Columns* design, const Model* model, char* skip,
                          Work* work) noexcept nogil:
    cdef Estimate* fit = s.fit
    cdef Status status = COLLINEAR
    if design.intercept and not model.firth:
        # Most designs are far from collinear, which the Hessians themselves show.
        status = choose_shift(design, fit.shift, work)
        fit.shift[fit.m], fit.stats.centred, s.surveyed = 0, True, False
        if status == OK:
            status = climb_from_subsample(s, design, False, work)
    if status == COLLINEAR or status == NOT_CONVERGED:
        status = least_squares(design, fit, NULL, work)
        if status > COLLINEAR:
            return status
        adopt_columns(fit, skip)
        s.surveyed = True
        status = climb_from_subsample(s, design, False, work)
    return finish(s, model, status, work)


cdef Status maximize(const Columns* design, const Model* model, Estimate* fit, Work* work) noexcept nogil:
    cdef Mark mark = work.top
    cdef char* skip = open_skip(fit.m, design.intercept, work)
    cdef Search s
    cdef Model plain = Model(model.link, model.expected, False)
    s.source, s.model, s.fit, s.skip = read_design, &plain, fit, skip
    open_search(&s, fit.m, work)
    cdef Status status = NO_MEMORY if work.failed else search_design(&s, design, model, skip, work)
    release(work, mark)
    return status


cdef Model binary_model(Link link, bint expected, bint firth) except *:
    require_binary(link)
    return Model(link, expected, firth)


def fit(Design design not None, Link link, bint expected, bint firth, threads=None):
    """Fit a design."""
    cdef Model model = binary_model(link, expected, firth)
    cdef Solution solution = Solution.__new__(Solution, design.c.ncols, link, design.c.intercept)
    cdef Job job = Job.__new__(Job, threads, design.c.nrows, design.c.ncols + 2)
    job.begin()
    with nogil:
        solution.status = maximize(&design.c, &model, &solution.c, &job.work)
    job.end()
    return solution


cdef Status call_back(void* rows, const Estimate* fit, const Model* model, int wanted, double* hi, double* lo,
                      Work* work) noexcept nogil:
    cdef Py_ssize_t size = sums_doubles(fit.m, wanted)
    cdef const double[:, ::1] totals
    with gil:
        one_pass, solution, job = <tuple>rows
        try:
            totals = one_pass(Solution(fit.m - 1, model.link, solution.intercept, solution.buffer), wanted)
            if totals.shape[0] != 2 or totals.shape[1] != size:
                raise ValueError("the pass returned the sums of another model")
        except BaseException as error:
            (<Job>job).error = error
            return INTERRUPTED
        memcpy(hi, &totals[0, 0], size * sizeof(double))
        if lo != NULL:
            memcpy(lo, &totals[1, 0], size * sizeof(double))
    return OK


def fit_passes(one_pass, Solution linear not None, Link link, bint expected, bint firth):
    """Fit rows that are not in memory, given their least-squares solution.

    `one_pass(solution, wanted)` returns the total of `likelihood.sums` over all of them.
    """
    cdef Model model = binary_model(link, expected, firth)
    cdef Py_ssize_t m = linear.c.m
    cdef Solution solution = Solution(m - 1, link, linear.intercept, linear.buffer)
    cdef Job job = Job(1, 1, m)
    cdef char* skip
    cdef Search s
    cdef Model plain = Model(link, expected, False)
    context = (one_pass, solution, job)
    with job, nogil:
        skip = open_skip(m, solution.intercept, &job.work)
        open_search(&s, m, &job.work)
        if not job.work.failed:
            s.source, s.rows, s.model, s.fit, s.skip = call_back, <void*>context, &plain, &solution.c, skip
            s.surveyed, s.price = True, 1
            adopt_columns(s.fit, skip)
            solution.status = finish(&s, &model, climb_from_zero(&s, True, False, &job.work), &job.work)
    return solution
