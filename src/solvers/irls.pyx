"""A whole fit by maximum likelihood: which columns to fit, which start to try, and what to report."""
from libc.math cimport INFINITY, isnan, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.moments cimport choose_shift, input_rounding
from fastreg.kernels.data.products cimport has_coarse_gram
from fastreg.kernels.data.sweep cimport gram_cycles
from fastreg.kernels.data.tiles cimport tile_shape
from fastreg.kernels.estimates.solution cimport Solution, dispersion, publish
from fastreg.kernels.families.arrays cimport unwrap, wrap
from fastreg.kernels.families.family cimport is_least_squares
from fastreg.kernels.linalg.simd cimport BINOMIAL, GAUSSIAN
from fastreg.kernels.runtime.work cimport (
    COLLINEAR,
    INTERRUPTED,
    NO_MEMORY,
    NOT_CONVERGED,
    OK,
    TOO_FEW_ROWS,
    Job,
    Mark,
    release,
    zeros,
)
from fastreg.kernels.solvers.existence cimport rule_out_separation
from fastreg.kernels.solvers.firth cimport climb_with_penalty
from fastreg.kernels.solvers.goodness cimport measure_goodness
from fastreg.kernels.solvers.likelihood cimport evaluate, sums_doubles
from fastreg.kernels.solvers.newton cimport (
    CLOSE,
    EXACT,
    GIVEN,
    Aim,
    Search,
    Source,
    Start,
    climb,
    open_search,
    take_information,
)
from fastreg.kernels.solvers.ols cimport least_squares, open_skip
from fastreg.kernels.solvers.starts cimport (
    Climber,
    allow_for_bend,
    bend_saves_a_pass,
    choose_start,
    climb_from_subsample,
    regress_constant,
)
from fastreg.kernels.solvers.theta cimport climb_with_theta, publish_theta

# A coarse Hessian saves this share of the time for the products, but rounding them takes this share of a pass.
cdef double COARSE_SAVING = 0.7, ROUNDING_PRICE = 0.4

cdef struct Problem:
    Search search
    const Model* model
    bint free_theta
    bint trimmed  # separated rows were dropped, so that fewer rows than columns may be left
    char* skip
    double* constant  # as `choose_start` takes it


cdef void open_problem(Problem* problem, const Model* model, Estimate* fit, bint intercept, Source source,
                       void* rows, bint has_offset, Work* work) noexcept nogil:
    problem.model, problem.free_theta, problem.trimmed = model, isnan(model.family.parameter), False
    problem.skip = open_skip(fit.m, intercept, work)
    problem.constant = NULL if intercept else zeros(work, fit.m)
    open_search(&problem.search, fit, problem.skip, source, rows, has_offset, work)
    problem.search.hooks.confirm_maximum = rule_out_separation


cdef Status read_design(void* rows, const Estimate* fit, int wanted, double* hi, double* lo,
                        Work* work) noexcept nogil:
    """Only the first pass over all the rows looks for their gaps. The others read its mask."""
    cdef Columns* design = <Columns*>rows
    cdef Status status = evaluate(design, fit, wanted, hi, lo, work)
    if design.finds_gaps and design.every == 1:
        design.finds_gaps = False
    return status


cdef void use_rows(void* problem, const Columns* design) noexcept nogil:
    """A pass without the Hessian takes about 12 cycles a row and 2 a column; factorising takes m³/10."""
    cdef Search* s = &(<Problem*>problem).search
    cdef double m = s.fit.m, rows = max(design.nrows // design.every, 1)
    cdef double plain = 12 + 2 * tile_shape(design, 0)[0], products = gram_cycles(design, 0) / plain
    s.rows = <void*>design
    s.prices.exact = 1.1 + products + 0.1 * m * m * m / rows / plain
    s.prices.coarse = s.prices.exact + ROUNDING_PRICE - COARSE_SAVING * products if has_coarse_gram(design) else 0


cdef Status climb_model(Problem* problem, Start start, Aim aim, Work* work) noexcept nogil:
    if problem.free_theta:
        return climb_with_theta(&problem.search, start, aim, work)
    return climb(&problem.search, start, aim, work)


cdef Status climb_from_nothing(Problem* problem, bint bold, Aim aim, Work* work) noexcept nogil:
    cdef Search* s = &problem.search
    s.fit.family = problem.model.family
    if problem.free_theta:
        s.fit.family.parameter = INFINITY
    cdef Status status = choose_start(s, problem.constant, bold, work)
    if status == OK:
        status = climb_model(problem, GIVEN, aim, work)
    s.hooks.reshape_first_step = NULL
    return status


cdef Status ascend(void* problem, bint close, Aim aim, Work* work) noexcept nogil:
    cdef Search* s = &(<Problem*>problem).search
    if not close:
        return climb_from_nothing(<Problem*>problem, True, aim, work)
    if aim == EXACT and bend_saves_a_pass(s, <const Columns*>s.rows):
        s.hooks.reshape_first_step = allow_for_bend
    cdef Status status = climb_model(<Problem*>problem, CLOSE, aim, work)
    s.hooks.reshape_first_step = NULL
    return status


cdef void adopt_columns(Problem* problem) noexcept nogil:
    """Leave out what least squares, whose solution the estimate holds, has left out."""
    cdef Estimate* fit = problem.search.fit
    cdef Py_ssize_t j, m = fit.m
    for j in range(m):
        problem.skip[j] = fit.root[j * m + j] == 0
    if problem.constant != NULL:
        regress_constant(fit, problem.constant, problem.search.scratch)
    fit.shift[m] = fit.stats.ssr = fit.stats.ess = 0
    problem.search.surveyed = True


cdef void widen_errors(Estimate* fit) noexcept nogil:
    """Add the variance that comes from estimating θ."""
    cdef Py_ssize_t i, j, m = fit.m
    cdef double reach
    for j in range(m):
        reach = 0
        for i in range(j, m):
            reach += fit.effects[i] * (fit.root[i * m + j] if j else fit.origin[i])
        fit.bse[j] = sqrt(fit.bse[j] * fit.bse[j] + reach * reach)


cdef Status report(Problem* problem, Work* work) noexcept nogil:
    """After an exact climb."""
    cdef Search* s = &problem.search
    cdef Estimate* fit = s.fit
    cdef Py_ssize_t j
    if problem.free_theta:
        publish_theta(s, problem.model.expected)
    cdef Status status = take_information(s, problem.model.expected, work)
    if status == OK:
        status = measure_goodness(s, problem.free_theta, work)
    if status != OK:
        return status
    if problem.model.expected or not problem.free_theta:
        memset(fit.effects, 0, fit.m * sizeof(double))
    fit.means[fit.m], fit.stats.rank = s.counts.totals.response / s.counts.totals.weight, 0
    for j in range(fit.m):
        fit.stats.rank += not s.skip[j]
    status = publish(fit, not s.skip[0], sqrt(dispersion(fit)))
    if problem.free_theta:
        widen_errors(fit)
    return status


cdef Status finish(Problem* problem, Status status, Work* work) noexcept nogil:
    """Given how the quick, unpenalised climb ended."""
    if problem.model.firth:
        status = climb_with_penalty(&problem.search, status, work)
    elif status == NOT_CONVERGED and problem.model.family.distribution == BINOMIAL:
        status = climb_from_nothing(problem, False, EXACT, work)
    return report(problem, work) if status == OK else status


cdef Status search_design(Problem* problem, const Columns* design, Work* work) noexcept nogil:
    cdef Estimate* fit = problem.search.fit
    cdef Climber climber = Climber(problem, use_rows, ascend)
    cdef Status status = COLLINEAR
    if design.intercept and not problem.model.firth:
        # Most designs are far from collinear, which the Hessians themselves show.
        status = choose_shift(design, fit.shift, work)
        fit.shift[fit.m], fit.stats.centred = 0, True
        if status == OK:
            status = climb_from_subsample(&problem.search, &climber, design, EXACT, work)
        if status == OK:
            status = report(problem, work)
        if status != COLLINEAR and status != NOT_CONVERGED:
            return status
    cdef const double* rounding = fit.input_rounding
    fit.family = Family(0, GAUSSIAN, 0)
    status = least_squares(design, fit, NULL, work)
    fit.family, fit.input_rounding = problem.model.family, rounding
    if status > COLLINEAR and not (status == TOO_FEW_ROWS and problem.trimmed and fit.stats.nobs):
        return status
    adopt_columns(problem)
    return finish(problem, climb_from_subsample(&problem.search, &climber, design, EXACT, work), work)


cdef Status fit_rows(const Columns* design, const Model* model, Estimate* fit, bint trimmed,
                     Work* work) noexcept nogil:
    cdef Mark mark = work.top
    cdef Problem problem
    open_problem(&problem, model, fit, design.intercept, read_design, NULL, design.offset.data != NULL, work)
    fit.family, fit.input_rounding, problem.trimmed = model.family, input_rounding(design, work), trimmed
    cdef Status status = NO_MEMORY if work.failed else search_design(&problem, design, work)
    fit.input_rounding = NULL
    release(work, mark)
    return status


cdef Status maximize(const Columns* design, const Model* model, Estimate* fit, Work* work) noexcept nogil:
    return fit_rows(design, model, fit, False, work)


cdef Status maximize_from(const Columns* design, const Model* model, Estimate* fit, double staleness,
                          Work* work) noexcept nogil:
    cdef Mark mark = work.top
    cdef Problem problem
    cdef Status status = NO_MEMORY
    open_problem(&problem, model, fit, True, read_design, NULL, design.offset.data != NULL, work)
    if not problem.free_theta:
        fit.family = model.family
    fit.input_rounding = input_rounding(design, work)
    if not work.failed:
        use_rows(&problem, design)
        problem.search.staleness, fit.stats.centred, fit.stats.precise = staleness, True, False
        status = climb_model(&problem, CLOSE if staleness < 1 else GIVEN, EXACT, work)
    if status == OK:
        status = report(&problem, work)
    fit.input_rounding = NULL
    release(work, mark)
    return status


cdef Model checked_model(Likelihood family, bint expected, bint firth) except *:
    cdef Model model
    model.family, model.expected, model.firth = unwrap(family), expected, firth
    if firth and model.family.distribution != BINOMIAL:
        raise ValueError("Firth's penalty is for the binomial family")
    return model


def fit(Design design not None, Likelihood family not None, bint expected, bint firth, threads=None,
        bint trimmed=False):
    """Fit a design. If it is `trimmed` of separated rows, columns past its last row count as collinear."""
    cdef Model model = checked_model(family, expected, firth)
    cdef Solution solution = Solution.__new__(Solution, design.c.ncols, family, design.c.intercept)
    cdef Job job = Job.__new__(Job, threads, design.c.nrows, design.c.ncols + 2)
    if is_least_squares(&model.family):
        raise ValueError("least squares has a solver of its own")
    job.begin()
    with nogil:
        solution.status = fit_rows(&design.c, &model, &solution.c, trimmed, &job.work)
    job.end()
    return solution


cdef Status call_back(void* rows, const Estimate* fit, int wanted, double* hi, double* lo,
                      Work* work) noexcept with gil:
    cdef Py_ssize_t size = sums_doubles(fit.m, wanted)
    cdef const double[:, ::1] totals
    cdef Solution trial
    one_pass, intercept, job = <tuple>rows
    try:
        trial = Solution(fit.m - 1, wrap(fit.family), intercept)
        memcpy(trial.c.stats, fit.stats, trial.buffer.nbytes)
        totals = one_pass(trial, wanted)
        if totals.shape[0] != 2 or totals.shape[1] != size:
            raise ValueError("the pass returned the sums of another model")
    except BaseException as error:
        (<Job>job).error = error
        return INTERRUPTED
    memcpy(hi, &totals[0, 0], size * sizeof(double))
    if lo != NULL:
        memcpy(lo, &totals[1, 0], size * sizeof(double))
    return OK


def fit_passes(one_pass, Solution linear not None, Likelihood family not None, bint expected, bint firth,
               bint has_offset=False):
    """Fit rows that are not in memory, given their least-squares solution.

    `one_pass(solution, wanted)` returns the total of `likelihood.sums` over all of them.
    """
    cdef Model model = checked_model(family, expected, firth)
    cdef Solution solution = Solution(linear.c.m - 1, family, linear.intercept, linear.buffer)
    cdef Job job = Job(1, 1, linear.c.m)
    cdef Problem problem
    context = (one_pass, linear.intercept, job)
    with job, nogil:
        open_problem(&problem, &model, &solution.c, solution.intercept, call_back, <void*>context, has_offset,
                     &job.work)
        if not job.work.failed:
            adopt_columns(&problem)
            solution.status = finish(&problem, climb_from_nothing(&problem, True, EXACT, &job.work), &job.work)
    return solution
