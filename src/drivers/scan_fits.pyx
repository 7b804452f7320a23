"""A scan by whole fits: each candidate becomes the last column of the covariates' design, on its own rows.

The status NOT_CONVERGED asks for the single fit in Python, which can decide what a kernel only suspects.
"""
from libc.math cimport NAN, isnan
from libc.stdint cimport int8_t, int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.data.candidates cimport Candidates, Panel, read_candidate
from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.products cimport combine
from fastreg.kernels.data.sweep cimport Pass, sweep
from fastreg.kernels.data.tiles cimport FLOAT32, FLOAT64, Block, Columns, Tile, Values, borrow, borrow_pair, read
from fastreg.kernels.drivers.fitting cimport Method, add_errors, checked_method, fit_design, open_fit
from fastreg.kernels.drivers.scan_steps cimport Null, NullFit, Start, adopt_start, find_starts, judge_alone
from fastreg.kernels.estimates.residuals cimport linear_predictor, residual, tile_flags
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.families.arrays cimport Likelihood
from fastreg.kernels.families.family cimport derivatives, empty_tally, is_least_squares
from fastreg.kernels.linalg.simd cimport BINOMIAL, Tally
from fastreg.kernels.runtime.work cimport (
    COLLINEAR,
    NO_MEMORY,
    NOT_CONVERGED,
    OK,
    SEPARATED,
    TOO_FEW_ROWS,
    Job,
    Status,
    Work,
    close_private,
    doubles,
    interrupted,
    open_private,
    run,
    take,
)
from fastreg.kernels.scores.meat cimport CLASSICAL
from fastreg.kernels.solvers.irls cimport maximize_from

import numpy as np

# The candidates of a task share the reading of the covariates for their starts.
cdef Py_ssize_t TASK_CANDIDATES = 16
# As a staleness: a start has no root.
cdef double NO_ROOT = 1
# A share of a coefficient's variance that is worth a look, and a squared residual that is as good as zero.
cdef double SOME_VARIANCE = 1e-3, EXACT_FIT = 1e-12

cdef struct Plan:
    const Columns* covariates
    const Panel* panel
    const Null* null  # or NULL; with one, every candidate is chosen
    Method method
    const int64_t* chosen
    Py_ssize_t count
    double* params
    double* bse
    double* nobs
    double* df_resid
    int8_t* status
    Work* work

cdef struct Extended:
    Columns design
    Values candidate
    double* values  # one for each input row
    float* singles  # the same, if the candidates are float32: a fit knows those only to their own precision
    int64_t* rows


cdef void open_extended(Extended* e, const Plan* plan, Work* work) noexcept nogil:
    cdef const Columns* covariates = plan.covariates
    cdef Py_ssize_t nrows = plan.panel.rows.nrows
    cdef bint single = plan.panel.values.kind == FLOAT32
    cdef Block* blocks = <Block*>take(work, (covariates.nblocks + 1) * sizeof(Block))
    e.values, e.rows = doubles(work, nrows + 8), <int64_t*>take(work, nrows * sizeof(int64_t))
    e.singles = <float*>take(work, nrows * sizeof(float)) if single else NULL
    if work.failed:
        return
    cdef Block* last = blocks + covariates.nblocks
    memcpy(blocks, covariates.blocks, covariates.nblocks * sizeof(Block))
    memset(last, 0, sizeof(Block))
    e.candidate = Values(<const char*>e.values, sizeof(double), 0, FLOAT64)
    if single:
        e.candidate = Values(<const char*>e.singles, sizeof(float), 0, FLOAT32)
    last.width, last.nfactors, last.factors = 1, 1, &e.candidate
    e.design = covariates[0]
    e.design.blocks, e.design.nblocks, e.design.ncols = blocks, covariates.nblocks + 1, covariates.ncols + 1


cdef void load_candidate(Extended* e, const Plan* plan, Py_ssize_t column) noexcept nogil:
    """Read a candidate, and keep those of the covariates' rows in which it is present."""
    cdef const Columns* covariates = plan.covariates
    cdef Py_ssize_t i, row, count = 0, nrows = plan.panel.rows.nrows
    read_candidate(plan.panel, column, 0, nrows, e.values)
    for i in range(nrows if e.singles != NULL else 0):
        e.singles[i] = <float>e.values[i]
    for i in range(covariates.nrows):
        row = covariates.rows[i] if covariates.rows != NULL else i
        e.rows[count] = row
        count += not isnan(e.values[row])
    e.design.nrows, e.design.rows = count, e.rows if count < nrows else NULL


cdef void count_exact_rows(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    """Rows that are fitted exactly, and hold some of the last coefficient's classical variance."""
    cdef const Estimate* fit = <const Estimate*>args
    cdef double* whitened = borrow_pair(tile)
    cdef double* eta = borrow_pair(tile)
    cdef double* score = borrow(tile)
    cdef double* curvature = borrow(tile)
    cdef double typical = fit.stats.weight_sum / fit.stats.nobs  # score²/curvature
    cdef Tally tally = empty_tally()
    cdef Py_ssize_t i
    combine(tile, fit.root + (fit.m - 1) * fit.m, NULL, whitened, whitened + tile.ld)
    if is_least_squares(&fit.family):
        residual(tile, fit, eta)
        typical = fit.stats.ssr / fit.stats.nobs
        for i in range(tile.count):
            score[i], curvature[i] = tile.weight[i] * eta[i], tile.weight[i]
    else:
        linear_predictor(tile, fit, eta)
        derivatives(&fit.family, eta, tile.y, tile.weight, tile.rows, True, score, curvature, &tally, NULL)
    for i in range(tile.count):
        if curvature[i] * whitened[i] * whitened[i] > SOME_VARIANCE:
            hi[0] += score[i] * score[i] <= EXACT_FIT * typical * curvature[i]


cdef Status add_robust_errors(const Plan* plan, const Columns* design, Status status, Estimate* fit, double* meat,
                              Work* work) noexcept nogil:
    """A robust error leaves out the variance of a row of leverage 1. The single fit judges whether that matters."""
    if plan.method.errors == CLASSICAL or status > COLLINEAR or isnan(fit.params[fit.m - 1]):
        return status
    cdef Pass task = Pass(count_exact_rows, fit, fit.shift, tile_flags(fit), 1, 20)
    cdef double exact[2]
    if sweep(design, &task, &exact[0], &exact[1], work) != OK:
        return NO_MEMORY
    if exact[0] == 0:
        status = add_errors(status, design, &plan.method, fit, meat, work)
    return NOT_CONVERGED if exact[0] or status == TOO_FEW_ROWS else status


cdef Status fit_candidate(const Plan* plan, const Extended* e, const Start* start, Estimate* fit, double* meat,
                          Work* work) noexcept nogil:
    cdef Method classical = plan.method
    cdef Status status = OK if plan.null == NULL else judge_alone(plan.null, &e.design, e.values)
    if status != OK:
        fit.params[fit.m - 1] = NAN
        return status
    status, classical.errors = NOT_CONVERGED, CLASSICAL
    if start != NULL and e.design.nrows > fit.m and adopt_start(plan.null, start, fit):
        status = maximize_from(&e.design, &classical.model, fit, NO_ROOT, work)
    if status != OK and status != SEPARATED:
        status = fit_design(&e.design, &classical, fit, meat, work)
    if status == SEPARATED and classical.model.family.distribution != BINOMIAL:
        return NOT_CONVERGED  # The single fit drops the separated rows, and may then have an estimate.
    return add_robust_errors(plan, &e.design, status, fit, meat, work)


cdef double observations(const Columns* design) noexcept nogil:
    cdef double counts[8]
    cdef double total = 0
    cdef Py_ssize_t i, start
    if design.counts.data == NULL:
        return design.nrows
    for start in range(0, design.nrows, 8):
        read(design, &design.counts, start, min(8, design.nrows - start), 0, counts, NULL)
        for i in range(min(8, design.nrows - start)):
            total += counts[i]
    return total


cdef void record(const Plan* plan, Py_ssize_t i, Status status, const Columns* design,
                 const Estimate* fit) noexcept nogil:
    """The status is the candidate's: a covariate that its rows make collinear does not count."""
    cdef bint estimated = status <= COLLINEAR and not isnan(fit.params[fit.m - 1])
    plan.params[i] = fit.params[fit.m - 1] if estimated else NAN
    plan.bse[i] = fit.bse[fit.m - 1] if estimated else NAN
    plan.nobs[i] = fit.stats.nobs if estimated else observations(design)
    plan.df_resid[i] = fit.stats.nobs - fit.stats.rank if estimated else NAN
    plan.status[i] = OK if estimated else status


cdef void record_settled(const Plan* plan, Py_ssize_t i, const Start* start, Py_ssize_t rank) noexcept nogil:
    plan.params[i], plan.bse[i], plan.status[i] = start.coef[rank], start.bse, OK
    plan.nobs[i], plan.df_resid[i] = start.nobs, start.nobs - rank


cdef void run_task(void* context, Py_ssize_t item, Py_ssize_t worker) noexcept nogil:
    cdef const Plan* plan = <const Plan*>context
    cdef Py_ssize_t i, first = item * TASK_CANDIDATES, count = min(TASK_CANDIDATES, plan.count - first)
    cdef Work work
    cdef Extended extended
    cdef Estimate fit
    cdef Status status = OK
    cdef void* buffer = open_private(&work)
    cdef double* meat = open_fit(&fit, plan.covariates.ncols + 2, &work)
    open_extended(&extended, plan, &work)
    cdef Start* starts = NULL if plan.null == NULL else find_starts(plan.null, plan.panel, first, count, &work)
    for i in range(count):
        if work.failed or interrupted(plan.work, worker):
            break
        if starts != NULL and not isnan(starts[i].bse):
            record_settled(plan, first + i, starts + i, fit.m)
            continue
        load_candidate(&extended, plan, plan.chosen[first + i])
        status = fit_candidate(plan, &extended, NULL if starts == NULL else starts + i, &fit, meat, &work)
        record(plan, first + i, status, &extended.design, &fit)
    if work.failed or status == NO_MEMORY:
        plan.work.failed = True
    close_private(&work, buffer)


def fit(Design covariates not None, Candidates candidates not None, chosen, NullFit null, Likelihood family,
        bint expected, int errors, threads=None):
    """The `params`, `bse`, `nobs` and `df_resid` of the chosen candidates, stacked, and their statuses.

    `null` is the likelihood fit to the covariates, or None.
    """
    cdef const int64_t[::1] columns = np.ascontiguousarray(chosen, np.int64)
    cdef Py_ssize_t count = columns.shape[0]
    if not (count and 0 <= np.min(chosen) <= np.max(chosen) < candidates.c.count):
        raise ValueError("there are no such candidates")
    if covariates.length != candidates.c.rows.nrows or covariates.c.first:
        raise ValueError("the candidates do not have the rows of the design")
    if null is not None and (null.nrows != covariates.length or null.c.fit.m != covariates.c.ncols + 1):
        raise ValueError("the null fit is not one of this model")
    if null is not None and not np.array_equal(chosen, np.arange(candidates.c.count)):
        raise ValueError("a null fit starts all the candidates, in order")
    numbers, statuses = np.empty((4, count)), np.empty(count, np.int8)
    cdef double[:, ::1] out = numbers
    cdef int8_t[::1] status = statuses
    cdef Job job = Job(threads, <double>covariates.c.nrows * count, covariates.c.ncols + 3)
    cdef Plan plan
    plan.covariates, plan.panel, plan.null = &covariates.c, &candidates.c, NULL if null is None else &null.c
    plan.method, plan.chosen, plan.count = checked_method(family, expected, False, errors), &columns[0], count
    plan.params, plan.bse, plan.nobs, plan.df_resid = &out[0, 0], &out[1, 0], &out[2, 0], &out[3, 0]
    plan.status, plan.work = &status[0], &job.work
    with job, nogil:
        run(&job.work, job.work.threads, run_task, &plan, (count + TASK_CANDIDATES - 1) // TASK_CANDIDATES, False)
    return numbers, statuses
