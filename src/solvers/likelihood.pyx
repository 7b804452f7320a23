"""The binary likelihood, summed over rows."""
from libc.math cimport NAN, fabs, isfinite
from libc.string cimport memcpy, memset

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.moments cimport take_census
from fastreg.kernels.data.products cimport combine, gram, project, term_sizes
from fastreg.kernels.data.sweep cimport Pass, digest, gram_cycles, sweep
from fastreg.kernels.data.tiles cimport PRECISE, STREAMED, load
from fastreg.kernels.estimates.leverage cimport Form, evaluate_form, open_form
from fastreg.kernels.estimates.residuals cimport predictor, tile_flags
from fastreg.kernels.estimates.solution cimport IDENTITY, LOGIT, Solution
from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.work cimport NO_MEMORY, Job, Mark, release

import numpy as np

# A row's z·d counts as zero below this share of its terms.
cdef double CANCELLED = 1e-11

cdef struct Request:
    const Estimate* fit
    Link link
    int wanted
    Form form
    double* out


cdef Py_ssize_t sums_doubles(Py_ssize_t m, int wanted) noexcept nogil:
    return HEAD + m + (m * m if wanted & HESSIAN else 0)


cdef Outcomes both_sides(Tile* tile, Link link, const double* on_success, const double* on_failure,
                         Tally* tally) noexcept nogil:
    """With η in spare vector 4, and a weight for each side."""
    cdef Py_ssize_t ld = tile.ld
    cdef Outcomes sides = Outcomes(tile.spare, tile.spare + ld, tile.spare + 2 * ld, tile.spare + 3 * ld)
    cdef double* eta = tile.spare + 4 * ld
    cdef double* nought = tile.spare + 5 * ld
    memset(nought, 0, tile.rows * sizeof(double))
    leaves.likelihood[<int>link](eta, tile.z, on_success, tile.rows, far_floor(), sides.success,
                                 sides.success_curvature, tally, NULL)
    leaves.likelihood[<int>link](eta, nought, on_failure, tile.rows, far_floor(), sides.failure,
                                 sides.failure_curvature, tally, NULL)
    return sides


cdef Outcomes outcomes(Tile* tile, const Estimate* fit, Link link, bint expected) noexcept nogil:
    cdef Tally tally = Tally(0, 0, 0, 0)
    cdef Py_ssize_t i
    predictor(tile, fit, tile.spare + 4 * tile.ld)
    cdef Outcomes sides = both_sides(tile, link, tile.z, tile.z, &tally)
    # F′²/(F·(1 − F)) is the product of the two slopes.
    if expected:
        for i in range(tile.rows):
            sides.success_curvature[i] = sides.failure_curvature[i] = -sides.success[i] * sides.failure[i]
    return sides


cdef void split_proportions(Tile* tile, Link link, Sums* sums) noexcept nogil:
    """The score and the curvature, in the first two spare vectors, of a tile that is not all 0 and 1."""
    cdef double* successes = tile.spare + 6 * tile.ld
    cdef double* failures = successes + tile.ld
    cdef Py_ssize_t i
    cdef double y
    cdef bint counted = tile.design.weights.data != NULL
    for i in range(tile.rows):
        y = tile.y[i]
        successes[i], failures[i] = tile.weight[i] * y, tile.weight[i] * (1 - y)
        if not isfinite(y):
            successes[i] = NAN
        elif y < 0 or y > 1 or (0 < y < 1 and not counted):
            sums.invalid += 1
    cdef Outcomes sides = both_sides(tile, link, successes, failures, &sums.tally)
    for i in range(tile.rows):
        sides.success[i] += sides.failure[i]
        sides.success_curvature[i] += sides.failure_curvature[i]


cdef void add_likelihood(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef const Request* request = <const Request*>args
    cdef Sums* sums = <Sums*>hi
    cdef Py_ssize_t i, ld = tile.ld, m = request.fit.m
    cdef double* score = tile.spare
    cdef double* curvature = tile.spare + ld
    cdef double* eta = tile.spare + 4 * ld
    cdef double totals[2]
    cdef Tally tally = sums.tally
    cdef Outcomes sides
    cdef bint precise = tile.flags & PRECISE
    if request.wanted & COUNT:
        take_census(tile, &sums.census)
        leaves.project(tile.z, tile.dense * ld, tile.rows, 2, tile.weight, totals, NULL)
        sums.trials += totals[0]
        sums.successes += totals[1]
    if request.wanted & DIGEST:
        sums.census.digest += digest(tile)
    predictor(tile, request.fit, eta)
    leaves.likelihood[<int>request.link](eta, tile.y, tile.weight, tile.rows, far_floor(), score, curvature,
                                         &tally, &tile.ahead)
    if tally.fractional:
        split_proportions(tile, request.link, sums)
    else:
        sums.tally = tally
    project(tile, score, hi + HEAD, lo + HEAD if precise else NULL)
    if request.wanted & EXPECTED:
        sides = outcomes(tile, request.fit, request.link, True)
        for i in range(tile.rows):
            curvature[i] = tile.weight[i] * sides.success_curvature[i]
    if request.wanted & HESSIAN:
        gram(tile, curvature, False, hi + HEAD + m, lo + HEAD + m if precise else NULL)


cdef void add_penalty(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    """The gradient of ½·log|I| is Σ ½·w·W′(η)·(zᵀI⁻¹z)·z, where W is one trial's information."""
    cdef const Request* request = <const Request*>args
    cdef double* form = tile.spare + 6 * tile.ld
    cdef Py_ssize_t i
    evaluate_form(tile, &request.form, form)
    if request.form.root != NULL:
        load(tile, tile.start, tile.count)
    cdef Outcomes sides = outcomes(tile, request.fit, request.link, False)
    for i in range(tile.rows):
        form[i] *= 0.5 * tile.weight[i] * (sides.success_curvature[i] * sides.failure[i]
                                           + sides.failure_curvature[i] * sides.success[i])
    project(tile, form, hi + HEAD, lo + HEAD if tile.flags & PRECISE else NULL)


cdef void find_moved(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef const Request* request = <const Request*>args
    cdef double* eta = tile.spare
    cdef double* change = tile.spare + 2 * tile.ld
    cdef double vanishing = 746 if request.link == LOGIT else 39
    cdef bint counts
    cdef Py_ssize_t i
    predictor(tile, request.fit, eta)
    combine(tile, request.fit.effects, NULL, change, change + tile.ld)
    for i in range(tile.rows):
        # A score that has underflowed is in neither sum. For both links, curvature/slope is at most |η| + 1.
        counts = tile.weight[i] > 0 and not (tile.y[i] == (eta[i] > 0) and fabs(eta[i]) > vanishing)
        if counts and not fabs(change[i]) * (fabs(eta[i]) + 1) < 0.5:
            (<Sums*>hi).moved += 1
        else:
            change[i] = 0
    project(tile, change, hi + HEAD, lo + HEAD if tile.flags & PRECISE else NULL)


cdef double* agreement(Tile* tile, const double* direction) noexcept nogil:
    """For each row, z·d over the size of its terms: positive if d favours the row's outcome, and 0 if the
    row has no weight or rounding can explain it."""
    cdef Py_ssize_t i, ld = tile.ld
    cdef double* change = tile.spare
    cdef double* size = tile.spare + 2 * ld
    combine(tile, direction, NULL, change, change + ld)
    term_sizes(tile, direction, size)
    for i in range(tile.count):
        if tile.weight[i] == 0 or fabs(change[i]) <= CANCELLED * size[i]:
            change[i] = 0
        else:
            change[i] = (1 if tile.y[i] == (change[i] > 0) else -1) * fabs(change[i]) / size[i]
    return change


cdef void judge_direction(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef const Request* request = <const Request*>args
    cdef const double* agrees = agreement(tile, request.fit.effects if request.out == NULL else request.fit.coef)
    cdef Py_ssize_t i
    for i in range(tile.count):
        (<Sums*>hi).moved += agrees[i] > 0
        (<Sums*>hi).against += not agrees[i] >= 0
    if request.out != NULL:
        memcpy(request.out + tile.start, agrees, tile.count * sizeof(double))


cdef Status evaluate(const Columns* design, const Estimate* fit, Link link, int wanted, double* hi, double* lo,
                     Work* work) noexcept nogil:
    cdef Mark mark = work.top
    cdef Request request
    cdef int flags = tile_flags(fit)
    cdef Pass task = Pass(add_likelihood, &request, fit.shift, flags, sums_doubles(fit.m, wanted), 12)
    request.fit, request.link, request.wanted, request.out = fit, link, wanted, NULL
    if wanted <= COUNT:
        task.flags |= STREAMED
    if wanted & HESSIAN:
        task.cycles += gram_cycles(design, flags)
    if wanted & MOVED:
        task.visit = find_moved
    if wanted & DIRECTION:
        task.visit = judge_direction
    if wanted & PENALTY:
        open_form(&request.form, design, fit, NULL, work)
        task.visit, task.flags, task.cycles = add_penalty, flags | request.form.flags, 30 + request.form.cycles
    cdef Status status = NO_MEMORY if work.failed else sweep(design, &task, hi, lo, work)
    release(work, mark)
    return status


def sums(Design design not None, Solution solution not None, int wanted, threads=None):
    """One pass over some of the rows, for `irls.fit_passes`: the high and the low parts of its sums."""
    if design.c.ncols + 1 != solution.c.m or solution.link == IDENTITY:
        raise ValueError("the solution is not a binary model of this design")
    totals = np.empty((2, sums_doubles(solution.c.m, wanted)))
    cdef double[:, ::1] out = totals
    cdef Job job = Job(threads, design.c.nrows, design.c.ncols + 2)
    with job, nogil:
        evaluate(&design.c, &solution.c, solution.link, wanted, &out[0, 0], &out[1, 0], &job.work)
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
    """How far the solution's coefficients, as a direction, favour each row's outcome: from −1 to 1."""
    if design.c.ncols + 1 != solution.c.m or not design.c.nrows:
        raise ValueError("the solution is not one of this design")
    values = np.empty(design.c.nrows)
    cdef double[::1] out = values
    cdef Request request
    cdef Sums totals
    request.fit, request.out = &solution.c, &out[0]
    cdef Pass task = Pass(judge_direction, &request, solution.c.shift, 0, HEAD, 2 * solution.c.m)
    cdef Job job = Job(threads, design.c.nrows, design.c.ncols + 2)
    with job, nogil:
        sweep(&design.c, &task, <double*>&totals, NULL, &job.work)
    return values
