"""The likelihood of any family, summed over rows."""
from libc.math cimport fabs
from libc.string cimport memcpy

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.moments cimport take_census
from fastreg.kernels.data.products cimport coarse_gram, combine, gram, project, term_sizes
from fastreg.kernels.data.sweep cimport Pass, digest, gram_cycles, sweep
from fastreg.kernels.data.tiles cimport PRECISE, STREAMED, Tile, borrow, borrow_pair, load
from fastreg.kernels.estimates.leverage cimport Form, evaluate_form, open_form
from fastreg.kernels.estimates.residuals cimport linear_predictor, predictor, tile_flags
from fastreg.kernels.estimates.solution cimport Solution, dispersion
from fastreg.kernels.families.family cimport (
    Family,
    derivatives,
    empty_tally,
    formulas,
    information_slopes,
    is_least_squares,
    open_side,
)
from fastreg.kernels.families.saturated cimport saturated_sum, theta_derivatives
from fastreg.kernels.linalg.simd cimport CONCAVE, GAUSSIAN, leaves
from fastreg.kernels.runtime.work cimport NO_MEMORY, Job, Mark, release

import numpy as np

# A row's z·d counts as zero below this share of its terms.
cdef double CANCELLED = 1e-11
# After a step this short in a row's η, the next would be below 1e-8.
cdef double SETTLED = 1e-4
# Roughly what the formulas cost for one row, in processor cycles.
cdef double FORMULA_CYCLES = 12

cdef struct Request:
    const Estimate* fit
    int wanted
    Form form
    double* out

# A tile's rows at an estimate, and the change in their η from the step in its `effects`.
cdef struct Stepped:
    double* eta
    double* change
    double* score
    double* curvature


cdef Py_ssize_t sums_doubles(Py_ssize_t m, int wanted) noexcept nogil:
    return sizeof(Sums) // sizeof(double) + m + (m * m if wanted & HESSIAN else 0) + (m if wanted & THETA else 0)


cdef inline double weighted_sum(Tile* tile, const double* values) noexcept nogil:
    cdef double total
    leaves.project(values, tile.ld, tile.rows, 1, tile.weight, &total, NULL)
    return total


cdef void count_rows(Tile* tile, const Family* family, Sums* sums) noexcept nogil:
    cdef double response = weighted_sum(tile, tile.y)
    cdef Py_ssize_t i
    take_census(tile, &sums.census)
    sums.totals.weight += tile.count - tile.ngaps if tile.weight == tile.z else weighted_sum(tile, tile.z)
    sums.totals.response += response
    if tile.offset != NULL:
        sums.totals.offset += weighted_sum(tile, tile.offset)
    if family.distribution == GAUSSIAN:
        for i in range(tile.count):
            sums.totals.magnitude += tile.weight[i] * fabs(tile.y[i])
    else:
        sums.totals.magnitude += response


cdef void add_survey(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef const Family* family = &(<const Request*>args).fit.family
    cdef Sums* sums = <Sums*>hi
    cdef double* exposure = borrow(tile)
    count_rows(tile, family, sums)
    if tile.offset != NULL:
        leaves.exps(tile.offset, tile.rows, exposure)
        sums.totals.exposure += weighted_sum(tile, exposure)


cdef void negate(double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count if values != NULL else 0):
        values[i] = -values[i]


cdef void signed_gram(Tile* tile, double* weight, Py_ssize_t m, double* hi, double* lo) noexcept nogil:
    """`gram` takes no negative weights, so the rows that have them are loaded again and subtracted."""
    cdef double* negative = borrow(tile)
    cdef Py_ssize_t i
    for i in range(tile.rows):
        negative[i], weight[i] = -weight[i] if weight[i] < 0 else 0, 0 if weight[i] < 0 else weight[i]
    gram(tile, weight, False, hi, lo)
    load(tile, tile.start, tile.count)
    negate(hi, m * m)
    negate(lo, m * m)
    gram(tile, negative, False, hi, lo)
    negate(hi, m * m)
    negate(lo, m * m)


cdef inline const double* wanted_response(Tile* tile, int wanted) noexcept nogil:
    if not wanted & CLIPPED:
        return tile.z if wanted & ALL_SUCCESSES else tile.y
    cdef double* clipped = borrow(tile)
    cdef Py_ssize_t i
    for i in range(tile.rows):
        clipped[i] = max(tile.y[i], 0)
    return clipped


cdef void add_likelihood(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef const Request* request = <const Request*>args
    cdef const Family* family = &request.fit.family
    cdef Sums* sums = <Sums*>hi
    cdef Py_ssize_t m = request.fit.m
    cdef int wanted = request.wanted
    cdef bint precise = tile.flags & PRECISE
    cdef double* eta = borrow_pair(tile)
    cdef double* score = borrow(tile)
    cdef double* curvature = borrow(tile)
    cdef double shares = sums.tally.shares
    if wanted & COUNT:
        count_rows(tile, family, sums)
    if wanted & DIGEST:
        sums.census.digest += digest(tile)
    if wanted & SATURATED:
        sums.saturated += saturated_sum(family, tile.y, tile.weight, tile.rows, dispersion(request.fit))
    if wanted & ALL_SUCCESSES:
        predictor(tile, request.fit, eta)
    else:
        linear_predictor(tile, request.fit, eta)
        sums.tally.wrong += tile.offset != NULL  # The signs of η then say nothing about the regressors.
    derivatives(family, eta, wanted_response(tile, wanted), tile.weight, tile.rows, wanted & EXPECTED, score,
                curvature, &sums.tally, &tile.ahead)
    if wanted & COUNT and sums.tally.shares != shares and tile.design.counts.data == NULL:
        sums.totals.shares += saturated_sum(family, tile.y, tile.weight, tile.rows, 1)
    project(tile, score, score_in(hi), score_in(lo) if precise else NULL)
    if wanted & THETA:
        theta_derivatives(family, eta, tile.y, tile.weight, tile.rows, score, &sums.theta)
        project(tile, score, mixed_in(hi, m), mixed_in(lo, m) if precise else NULL)
    if wanted & COARSE:
        coarse_gram(tile, curvature, hessian_in(hi, m))
    elif wanted & HESSIAN and (wanted & EXPECTED or formulas(family).traits & CONCAVE):
        gram(tile, curvature, False, hessian_in(hi, m), hessian_in(lo, m) if precise else NULL)
    elif wanted & HESSIAN:
        signed_gram(tile, curvature, m, hessian_in(hi, m), hessian_in(lo, m) if precise else NULL)


cdef void add_penalty(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    """The gradient of ½·log|I| is Σ ½·w·W′(η)·(zᵀI⁻¹z)·z, where W is one trial's information."""
    cdef const Request* request = <const Request*>args
    cdef double* eta = borrow_pair(tile)
    cdef double* form = borrow(tile)
    cdef double* slope = borrow(tile)
    cdef Py_ssize_t i
    evaluate_form(tile, &request.form, form)
    if request.form.root != NULL:
        load(tile, tile.start, tile.count)
    linear_predictor(tile, request.fit, eta)
    information_slopes(&request.fit.family, eta, tile.rows, slope)
    for i in range(tile.rows):
        form[i] *= 0.5 * tile.weight[i] * slope[i]
    project(tile, form, score_in(hi), score_in(lo) if tile.flags & PRECISE else NULL)


cdef Stepped step_rows(Tile* tile, const Estimate* fit) noexcept nogil:
    cdef Stepped at = Stepped(borrow_pair(tile), borrow_pair(tile), borrow(tile), borrow(tile))
    linear_predictor(tile, fit, at.eta)
    differentiate(tile, fit, at)
    combine(tile, fit.effects, NULL, at.change, at.change + tile.ld)
    return at


cdef void differentiate(Tile* tile, const Estimate* fit, Stepped at) noexcept nogil:
    cdef Tally ignored = empty_tally()
    derivatives(&fit.family, at.eta, tile.y, tile.weight, tile.rows, False, at.score, at.curvature, &ignored,
                &tile.ahead)


cdef void find_moved(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    """A row with an open side is unsettled if the step might cancel its score. A score that has underflowed is
    in no sum, so it cannot be cancelled."""
    cdef const Estimate* fit = (<const Request*>args).fit
    cdef Stepped at = step_rows(tile, fit)
    cdef bint unsettled
    cdef Py_ssize_t i
    for i in range(tile.rows):
        if open_side(&fit.family, tile.y[i]):
            unsettled = at.score[i] != 0 and not fabs(at.change[i] * (at.curvature[i] / at.score[i])) < 0.25
        else:
            unsettled = tile.weight[i] > 0 and not fabs(at.change[i]) < SETTLED
        (<Sums*>hi).moved += unsettled
        at.change[i] = at.change[i] if unsettled else 0
    project(tile, at.change, score_in(hi), score_in(lo) if tile.flags & PRECISE else NULL)


cdef void add_bend(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    """Σ z·(score(η + Δη) − score(η) + curvature·Δη)."""
    cdef const Estimate* fit = (<const Request*>args).fit
    cdef Stepped at = step_rows(tile, fit)
    cdef Py_ssize_t i
    for i in range(tile.rows):
        at.eta[i] += at.change[i]
        at.change[i] = at.curvature[i] * at.change[i] - at.score[i]
    differentiate(tile, fit, at)
    for i in range(tile.rows):
        at.change[i] += at.score[i]
    project(tile, at.change, score_in(hi), score_in(lo) if tile.flags & PRECISE else NULL)


cdef double* agreement(Tile* tile, const Family* family, const double* direction) noexcept nogil:
    """For each row, |z·d| over the size of its terms: positive if d takes the row to its open side, negative if d
    moves it otherwise, and 0 if the row has no weight or rounding can explain it."""
    cdef double* change = borrow_pair(tile)
    cdef double* size = borrow(tile)
    cdef Py_ssize_t i
    combine(tile, direction, NULL, change, change + tile.ld)
    term_sizes(tile, direction, size)
    for i in range(tile.count):
        if tile.weight[i] == 0 or fabs(change[i]) <= CANCELLED * size[i]:
            change[i] = 0
        else:
            change[i] = (1 if open_side(family, tile.y[i]) * change[i] > 0 else -1) * fabs(change[i]) / size[i]
    return change


cdef void judge_direction(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef const Request* request = <const Request*>args
    cdef const Estimate* fit = request.fit
    cdef const double* agrees = agreement(tile, &fit.family, fit.effects if request.out == NULL else fit.coef)
    cdef Py_ssize_t i
    for i in range(tile.count):
        (<Sums*>hi).moved += agrees[i] > 0
        (<Sums*>hi).against += not agrees[i] >= 0
    if request.out != NULL:
        memcpy(request.out + tile.start, agrees, tile.count * sizeof(double))


cdef Status evaluate(const Columns* design, const Estimate* fit, int wanted, double* hi, double* lo,
                     Work* work) noexcept nogil:
    cdef Mark mark = work.top
    cdef Request request
    cdef Columns constant
    cdef int flags = tile_flags(fit)
    cdef Pass task = Pass(add_likelihood, &request, fit.shift, flags, sums_doubles(fit.m, wanted), FORMULA_CYCLES)
    request.fit, request.wanted, request.out = fit, wanted, NULL
    if (wanted & SURVEY and not design.finds_gaps) or fit.m == 1:
        constant = design[0]
        constant.nblocks, constant.ncols, design, task.shift = 0, 0, &constant, NULL
    if wanted <= COUNT:
        task.flags |= STREAMED
    if wanted & HESSIAN:
        task.cycles += gram_cycles(design, flags)
    if wanted & SURVEY:
        task.visit = add_survey
    if wanted & MOVED:
        task.visit = find_moved
    if wanted & BEND:
        task.visit = add_bend
    if wanted & DIRECTION:
        task.visit = judge_direction
    if wanted & PENALTY:
        open_form(&request.form, design, fit, NULL, work)
        task.visit, task.flags = add_penalty, flags | request.form.flags
        task.cycles = 2.5 * FORMULA_CYCLES + request.form.cycles
    cdef Status status = NO_MEMORY if work.failed else sweep(design, &task, hi, lo, work)
    release(work, mark)
    return status


def sums(Design design not None, Solution solution not None, int wanted, threads=None):
    """One pass over some of the rows, for `irls.fit_passes`: the high and the low parts of its sums."""
    if solution.c.m not in (1, design.c.ncols + 1) or is_least_squares(&solution.c.family):
        raise ValueError("the solution is not a likelihood of this design")
    totals = np.empty((2, sums_doubles(solution.c.m, wanted)))
    cdef double[:, ::1] out = totals
    cdef Job job = Job(threads, design.c.nrows, design.c.ncols + 2)
    with job, nogil:
        evaluate(&design.c, &solution.c, wanted, &out[0, 0], &out[1, 0], &job.work)
    return totals


def add_sums(const double[:, ::1] first not None, const double[:, ::1] second not None):
    """The sums of the rows of both."""
    if not (first.shape[0] == second.shape[0] == 2 and first.shape[1] == second.shape[1] > 0):
        raise ValueError("these are not the sums of one model")
    totals = np.array(first)
    cdef double[:, ::1] out = totals
    leaves.dd_add(&out[0, 0], &out[1, 0], &second[0, 0], &second[1, 0], out.shape[1])
    return totals


def agreements(Design design not None, Solution solution not None, threads=None):
    """How far the solution's coefficients, as a direction, take each row to its open side: from −1 to 1."""
    if design.c.ncols + 1 != solution.c.m or not design.c.nrows:
        raise ValueError("the solution is not one of this design")
    values = np.empty(design.c.nrows)
    cdef double[::1] out = values
    cdef Request request
    cdef Sums totals
    request.fit, request.out = &solution.c, &out[0]
    cdef Pass task = Pass(judge_direction, &request, solution.c.shift, 0, sums_doubles(0, 0), 2 * solution.c.m)
    cdef Job job = Job(threads, design.c.nrows, design.c.ncols + 2)
    with job, nogil:
        sweep(&design.c, &task, <double*>&totals, NULL, &job.work)
    return values
