"""Sums of squared scores, by row and by cluster."""
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, ilogb, ldexp, sqrt
from libc.string cimport memcpy

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.grouping cimport add_by_code, scatter_cycles
from fastreg.kernels.data.products cimport gram, symmetrize
from fastreg.kernels.data.sweep cimport Pass, gram_cycles, sweep
from fastreg.kernels.data.tiles cimport EXPAND, PRECISE, Tile, Values, borrow, borrow_pair
from fastreg.kernels.estimates.classes cimport ChoiceSolution
from fastreg.kernels.estimates.leverage cimport Form, evaluate_form, leverage_rounding, open_form
from fastreg.kernels.estimates.residuals cimport linear_predictor, residual, tile_flags
from fastreg.kernels.estimates.solution cimport Solution, Statistics, dispersion
from fastreg.kernels.families.family cimport (
    Outcomes,
    derivatives,
    empty_tally,
    has_dispersion,
    is_least_squares,
    outcomes,
)
from fastreg.kernels.linalg.blas cimport apply_root, invert_factor, whiten_square
from fastreg.kernels.linalg.simd cimport BINOMIAL, Tally
from fastreg.kernels.runtime.work cimport NO_MEMORY, OK, TOO_FEW_ROWS, Job, Mark, doubles, release
from fastreg.kernels.scores.corrections cimport residual_factor

import numpy as np

from fastreg.kernels.scores import choice_scores

cnp.import_array()

# Squaring the scores before whitening them loses this factor of precision at most.
cdef double LATE_INFLATION = 1e4
# Where 1 − leverage is below this, the residual that it divides is mostly rounding.
cdef double SATURATED = 1e-10
# A variance this much smaller than the terms that cancel in it has under six digits.
cdef double CANCELLED = 1e-9
# A fourth power of a column that is larger or smaller by this factor could leave the range of float64.
cdef double EXTREME_SCALE = 1e20

cdef struct Scoring:
    const Estimate* fit
    bint expected
    int power  # of 1 − leverage, which divides each squared score
    double saturated  # the 1 − leverage below which that is 0/0
    double scale  # a power of two that brings the scores near 1, so that their squares stay in range
    Form form
    bint whitens
    const double* absorbed  # what absorbed effects add to each row's form
    Values codes
    Py_ssize_t ncodes
    double* out


cdef inline bint whitens_rows(const Estimate* fit) noexcept nogil:
    cdef Py_ssize_t j
    cdef double size
    for j in range(fit.m):
        size = fit.root[j * fit.m + j]
        if size != 0 and not 1 / EXTREME_SCALE < size < EXTREME_SCALE:
            return True
    return fit.stats.inflation > LATE_INFLATION


cpdef int leverage_power(Errors errors) noexcept nogil:
    """The power of 1 − leverage that divides each squared score."""
    return 1 if errors == HC2 else 2 if errors == HC3 else 0


cpdef double small_sample_factor(Errors errors, double nobs, double df_resid) noexcept nogil:
    """What multiplies the meat. With no degrees of freedom left, the residuals say nothing."""
    return residual_factor(nobs, df_resid) if errors == HC1 or not df_resid > 0 else 1


cdef inline double discount(const Scoring* scoring, double leverage) noexcept nogil:
    cdef double rest = 1 - leverage
    return NAN if rest < scoring.saturated else 1 / rest if scoring.power == 1 else 1 / (rest * rest)


cdef void whole_form(const Scoring* scoring, Tile* tile, double* form) noexcept nogil:
    """zᵀH⁻¹z for each row, with the absorbed effects among the columns."""
    cdef Py_ssize_t i
    evaluate_form(tile, &scoring.form, form)
    if scoring.absorbed != NULL:
        for i in range(tile.count):
            form[i] += scoring.absorbed[tile.start + i]


cdef void square_residuals(const Scoring* scoring, Tile* tile, double* out) noexcept nogil:
    """out = count·(w·e)², as each repeat of a row is an observation with its own score and leverage."""
    cdef const double* w = tile.weight_each
    cdef Py_ssize_t i
    residual(tile, scoring.fit, out)
    for i in range(tile.rows):
        out[i] *= w[i] * scoring.scale
        out[i] *= out[i] * tile.repeats[i]
    if not scoring.power:
        return
    cdef double* form = borrow(tile)
    if w == tile.z:  # which the form overwrites
        w = <double*>memcpy(borrow(tile), w, tile.rows * sizeof(double))
    whole_form(scoring, tile, form)
    if tile.design.counts.data != NULL:
        for i in range(tile.count):
            form[i] *= tile.repeats[i] > 0
    for i in range(tile.rows):
        out[i] *= discount(scoring, w[i] * form[i])


cdef void likelihood_terms(const Estimate* fit, Tile* tile, bint expected, double* score,
                           double* curvature) noexcept nogil:
    cdef double* eta = borrow_pair(tile)
    cdef Tally ignored = empty_tally()
    linear_predictor(tile, fit, eta)
    derivatives(&fit.family, eta, tile.y, tile.weight, tile.rows, expected, score, curvature, &ignored, &tile.ahead)


cdef void square_scores(const Scoring* scoring, Tile* tile, double* out) noexcept nogil:
    """Each repeat of a row is an observation, with its share of the row's score and leverage."""
    cdef double* curvature = borrow(tile)
    cdef double* form = borrow(tile)
    cdef double scale = scoring.scale
    cdef Py_ssize_t i
    likelihood_terms(scoring.fit, tile, scoring.expected and scoring.power, out, curvature)
    for i in range(tile.rows):
        out[i] = (out[i] * scale) * (out[i] * scale)
    if tile.design.counts.data != NULL:
        for i in range(tile.count):
            out[i], curvature[i] = out[i] / max(tile.repeats[i], 1), curvature[i] / max(tile.repeats[i], 1)
    if scoring.power:
        whole_form(scoring, tile, form)
        for i in range(tile.count):
            if curvature[i]:
                out[i] *= discount(scoring, curvature[i] * form[i])


cdef void square_outcomes(const Scoring* scoring, Tile* tile, double* out) noexcept nogil:
    """A share of a count stands for successes and failures, each with its own score and leverage."""
    cdef Outcomes trial = Outcomes(borrow(tile), borrow(tile), borrow(tile), borrow(tile))
    cdef double* form = borrow(tile)
    cdef Py_ssize_t i
    cdef double w
    linear_predictor(tile, scoring.fit, out)
    outcomes(&scoring.fit.family, out, tile.rows, scoring.expected, trial)
    for i in range(tile.rows):
        w = tile.weight_each[i] if tile.weight[i] > 0 else 0
        trial.success[i] = (trial.success[i] * w * scoring.scale) ** 2 * tile.repeats[i] * tile.y[i]
        trial.failure[i] = (trial.failure[i] * w * scoring.scale) ** 2 * tile.repeats[i] * (1 - tile.y[i])
        trial.success_curvature[i] *= w
        trial.failure_curvature[i] *= w
    if scoring.power:
        whole_form(scoring, tile, form)
        for i in range(tile.count):
            if trial.success[i]:
                trial.success[i] *= discount(scoring, trial.success_curvature[i] * form[i])
            if trial.failure[i]:
                trial.failure[i] *= discount(scoring, trial.failure_curvature[i] * form[i])
    for i in range(tile.rows):
        out[i] = trial.success[i] + trial.failure[i]


cdef void add_squares(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef const Scoring* scoring = <const Scoring*>args
    cdef int flags = tile.flags
    cdef double* squared_score = borrow_pair(tile)
    if is_least_squares(&scoring.fit.family):
        square_residuals(scoring, tile, squared_score)
    elif scoring.fit.family.distribution == BINOMIAL and tile.design.counts.data != NULL:
        square_outcomes(scoring, tile, squared_score)
    else:
        square_scores(scoring, tile, squared_score)
    if not scoring.power and scoring.form.root != NULL:
        apply_root(tile.z, tile.ld, tile.rows, tile.dense, scoring.form.root)
    tile.flags &= ~PRECISE  # Only the scores need it.
    gram(tile, squared_score, False, hi, NULL)
    tile.flags = flags


cdef double score_scale(const Estimate* fit) noexcept nogil:
    cdef const Statistics* stats = fit.stats
    cdef double typical = stats.weight_sum / stats.nobs
    if is_least_squares(&fit.family):
        typical = sqrt(stats.ssr / stats.nobs) * sqrt(typical)
    return ldexp(1, -ilogb(typical)) if 0 < typical < INFINITY else 1


cdef Status sum_squares(const Columns* design, Scoring* scoring, double factor, double* meat,
                        Work* work) noexcept nogil:
    cdef const Estimate* fit = scoring.fit
    cdef Mark mark = work.top
    cdef Py_ssize_t i
    cdef double* lo = doubles(work, fit.m * fit.m) if fit.stats.precise else NULL
    scoring.scale, scoring.saturated = score_scale(fit), max(SATURATED, leverage_rounding(design, fit))
    scoring.form = Form(fit.root, NULL, EXPAND, 0) if whitens_rows(fit) else Form(NULL, NULL, 0, 0)
    if scoring.power and (scoring.form.root == NULL or fit.stats.inflation > LATE_INFLATION):
        open_form(&scoring.form, design, fit, NULL, work)
    cdef Pass task = Pass(add_squares, scoring, fit.shift, tile_flags(fit) | scoring.form.flags, fit.m * fit.m,
                          10 + scoring.form.cycles + gram_cycles(design, scoring.form.flags))
    cdef Status status = NO_MEMORY if work.failed else sweep(design, &task, meat, lo, work)
    if status == OK:
        symmetrize(meat, NULL, fit.m)
        if scoring.form.root == NULL:
            whiten_square(fit.root, fit.m, meat)
        for i in range(fit.m * fit.m):
            meat[i] = meat[i] / scoring.scale / scoring.scale * factor
    release(work, mark)
    return status


cdef double standard_error(const Estimate* fit, const double* meat, Py_ssize_t j) noexcept nogil:
    """√(gᵀ·meat·g), where g is coefficient j's column of the root."""
    cdef Py_ssize_t i, t, m = fit.m, stride = m if j else 1
    cdef const double* g = fit.root + j if j else fit.origin
    cdef double variance = 0, largest_error = 0, product
    for i in range(j, m):
        product = 0
        for t in range(j, m):
            product += meat[i * m + t] * g[t * stride]
        variance += product * g[i * stride]
        largest_error += fabs(g[i * stride]) * sqrt(fabs(meat[i * m + i]))
    if fit.root[j * m + j] == 0 or variance < CANCELLED * largest_error * largest_error:
        return NAN
    return sqrt(variance)


cdef Status robust_errors(const Columns* design, Estimate* fit, bint expected, Errors errors,
                          double* meat, Work* work) noexcept nogil:
    cdef Scoring scoring
    cdef Py_ssize_t j, m = fit.m
    scoring.fit, scoring.expected, scoring.absorbed = fit, expected, NULL
    scoring.power = leverage_power(errors)
    cdef double factor = small_sample_factor(errors, fit.stats.nobs, fit.stats.nobs - fit.stats.rank)
    cdef Status status = sum_squares(design, &scoring, factor, meat, work)
    if status != OK:
        return status
    for j in range(m):
        fit.bse[j] = standard_error(fit, meat, j)
    return TOO_FEW_ROWS if scoring.power and meat[m * m - 1] != meat[m * m - 1] else OK


cdef Scoring open_scoring(Design design, Solution solution, bint expected) except *:
    cdef Scoring scoring
    if design.c.ncols + 1 != solution.c.m:
        raise ValueError("the design and the solution have different columns")
    scoring.fit, scoring.expected = &solution.c, expected
    scoring.power, scoring.absorbed, scoring.out = 0, NULL, NULL
    scoring.whitens = whitens_rows(&solution.c)
    return scoring


def squares(Design design not None, Solution solution not None, bint expected, int power,
            const double[::1] absorbed=None, threads=None):
    """Σ score·scoreᵀ/(1 − leverage)^power, whitened. NaN if a leverage that it needs is 1."""
    cdef double scale = score_scale(&solution.c)
    if isinstance(solution, ChoiceSolution) and not power:
        products = choice_scores.squares(design, solution, whitens_rows(&solution.c), scale, threads)
        return whitened(products, solution) / scale / scale
    cdef Scoring scoring = open_scoring(design, solution, expected)
    scoring.power = power
    if absorbed is not None:
        if not 0 < absorbed.shape[0] == design.c.nrows:
            raise ValueError("the effects' variances are not those of these rows")
        scoring.absorbed = &absorbed[0]
    meat = np.empty((solution.c.m, solution.c.m))
    cdef double[:, ::1] out = meat
    cdef Job job = Job(threads, design.c.nrows, solution.c.m + 1)
    with job, nogil:
        sum_squares(&design.c, &scoring, 1, &out[0, 0], &job.work)
    return meat


cdef void add_scores(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    cdef const Scoring* scoring = <const Scoring*>args
    cdef const Estimate* fit = scoring.fit
    cdef double* score = borrow_pair(tile)
    cdef double* out
    cdef Py_ssize_t i, j
    if is_least_squares(&fit.family):
        residual(tile, fit, score)
        for i in range(tile.rows):
            score[i] *= tile.weight[i]
    else:
        likelihood_terms(fit, tile, False, score, borrow(tile))
    if scoring.whitens:
        apply_root(tile.z, tile.ld, tile.rows, tile.dense, fit.root)
    if scoring.out == NULL:
        add_by_code(tile, &scoring.codes, scoring.ncodes, score, False, hi)
        return
    for j in range(fit.m):
        out = scoring.out + j * tile.design.nrows + tile.start
        for i in range(tile.count):
            out[i] = score[i] * tile.z[j * tile.ld + i]


cdef Status row_scores(const Columns* design, const Estimate* fit, double* scores, Work* work) noexcept nogil:
    cdef Scoring scoring
    cdef double unused[2]
    scoring.fit, scoring.whitens, scoring.out = fit, whitens_rows(fit), scores
    cdef Pass task = Pass(add_scores, &scoring, fit.shift, tile_flags(fit) | EXPAND, 0, scatter_cycles(fit.m))
    return sweep(design, &task, unused, unused + 1, work)


cdef void whiten_products(const Estimate* fit, double* products) noexcept nogil:
    if not whitens_rows(fit):
        whiten_square(fit.root, fit.m, products)


def scores(Design design not None, Solution solution not None, codes=None, Py_ssize_t ncodes=0, threads=None):
    """The scores of each row, or their sums for each code, as rows. `whitened` takes their cross-products."""
    if isinstance(solution, ChoiceSolution):
        return choice_scores.scores(design, solution, whitens_rows(&solution.c), codes, ncodes, threads)
    cdef Scoring scoring = open_scoring(design, solution, False)
    cdef Py_ssize_t m = solution.c.m
    cdef int flags = tile_flags(&solution.c) | (EXPAND if codes is None or scoring.whitens else 0)
    cdef Pass task = Pass(add_scores, &scoring, solution.c.shift, flags, ncodes * m, scatter_cycles(m))
    if (ncodes < 1 if codes is not None else ncodes != 0) or not design.c.nrows:
        raise ValueError("there are no rows or no codes")
    table = np.empty((m, design.c.nrows) if codes is None else (ncodes, m))
    cdef double[:, ::1] out = table
    if codes is None:
        scoring.out = &out[0, 0]
    else:
        scoring.codes, scoring.ncodes = design.describe(codes), ncodes
    cdef double* lo
    cdef Job job = Job(threads, design.c.nrows, m + 1)
    with job, nogil:
        lo = doubles(&job.work, task.size) if flags & PRECISE else NULL
        if not job.work.failed:
            sweep(&design.c, &task, &out[0, 0], lo, &job.work)
    return table.T if codes is None else table


def standard_errors(Solution solution not None, const double[:, ::1] meat not None, double floor):
    """Of the model's own columns. A variance below `floor` times the classical one at a scale of 1 is NaN."""
    cdef const Estimate* fit = &solution.c
    cdef Py_ssize_t i, j, m = fit.m, first = 1 - solution.intercept
    if not meat.shape[0] == meat.shape[1] == m:
        raise ValueError("the meat and the solution have different columns")
    cdef cnp.ndarray errors = np.empty(m - first)
    cdef double* out = <double*>errors.data
    cdef double error, classical
    for j in range(first, m):
        error, classical = standard_error(fit, &meat[0, 0], j), 0
        for i in range(j, m):
            classical += (fit.root[i * m + j] if j else fit.origin[i]) ** 2
        out[j - first] = NAN if error * error < floor * classical else error
    return errors


cdef bint has_null_direction(const Estimate* fit, const double* meat, double share, double scale,
                             Work* work) noexcept nogil:
    cdef Py_ssize_t j, m = fit.m
    cdef double* lowered = doubles(work, m * m)
    cdef double trace = 0
    if work.failed:
        return True
    memcpy(lowered, meat, m * m * sizeof(double))
    for j in range(m):
        trace += meat[j * m + j]
    for j in range(m):
        lowered[j * m + j] += 1 + trace if fit.root[j * m + j] == 0 else -share * max(trace, scale)
    return not invert_factor(lowered, m)


def is_singular(Solution solution not None, const double[:, ::1] meat not None, double share, double scale):
    """Whether some combination of the kept columns has a variance below this share of the trace, or of `scale`."""
    if not meat.shape[0] == meat.shape[1] == solution.c.m:
        raise ValueError("the meat and the solution have different columns")
    cdef Job job = Job(1, 1, solution.c.m)
    with job:
        return has_null_direction(&solution.c, &meat[0, 0], share, scale, &job.work)


cdef double generous_scale(const Estimate* fit) noexcept nogil:
    """No less than a meat should be, whatever the weights stand for."""
    if has_dispersion(&fit.family):
        return dispersion(fit)
    return max((fit.stats.deviance + fit.stats.weight_sum * fit.means[fit.m]) / fit.stats.nobs, 1)


def plain_hc1(Design design not None, Solution solution not None, double share, threads):
    """HC1's meat, its small-sample factor and the read-only standard errors, with the least delay.

    None if the meat may be singular, to within this share, so that some error may be in doubt.
    """
    cdef Scoring scoring = open_scoring(design, solution, False)
    cdef const Estimate* fit = &solution.c
    cdef Py_ssize_t j, first = 1 - solution.intercept
    cdef cnp.npy_intp[3] sizes = [fit.m, fit.m, fit.m - first]
    cdef cnp.ndarray meat = cnp.PyArray_EMPTY(2, sizes, cnp.NPY_DOUBLE, 0)
    cdef cnp.ndarray errors = cnp.PyArray_EMPTY(1, &sizes[2], cnp.NPY_DOUBLE, 0)
    cdef double factor = small_sample_factor(HC1, fit.stats.nobs, fit.stats.nobs - fit.stats.rank)
    cdef bint doubtful
    cdef Job job = Job.__new__(Job, threads, design.c.nrows, fit.m + 1)
    job.begin()
    with nogil:
        doubtful = (not factor > 0 or sum_squares(&design.c, &scoring, factor, <double*>meat.data, &job.work) != OK
                    or has_null_direction(fit, <double*>meat.data, share, generous_scale(fit), &job.work))
    job.end()
    if doubtful:
        return None
    for j in range(first, fit.m):
        (<double*>errors.data)[j - first] = standard_error(fit, <double*>meat.data, j)
    cnp.PyArray_CLEARFLAGS(errors, cnp.NPY_ARRAY_WRITEABLE)
    return meat, factor, errors


def whitened(products, Solution solution not None):
    """The meat, from a sum of products of what `scores` returns."""
    meat = np.array(products, np.float64, order="C")
    cdef double[:, ::1] out = meat
    if meat.shape != (solution.c.m, solution.c.m):
        raise ValueError("the products and the solution have different columns")
    with Job(1, 1, solution.c.m):
        whiten_products(&solution.c, &out[0, 0])
    return meat


def moving_sums(const double[:, ::1] series not None, Py_ssize_t window):
    """Along each row, the sum of every run of `window` values."""
    if not 0 < window <= series.shape[1] + 1:
        raise ValueError("the window does not fit the series")
    sums = np.empty((series.shape[0], series.shape[1] + 1 - window))
    cdef double[:, ::1] out = sums
    cdef Py_ssize_t j, t
    cdef double total
    with nogil:
        if out.shape[1]:
            for j in range(series.shape[0]):
                total = 0
                for t in range(window):
                    total += series[j, t]
                out[j, 0] = total
                for t in range(1, out.shape[1]):
                    total += series[j, t + window - 1] - series[j, t - 1]
                    out[j, t] = total
    return sums
