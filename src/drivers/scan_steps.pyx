"""Likelihood scans from the fit without the candidate: verdicts that need no fit, and cheap Newton steps.

A candidate hardly changes the covariates' block of the Hessian, which is the identity on the null fit's whitened
columns Z. So a step needs only the candidate's own row of it, and several candidates share each tile. The steps
also refine r, the candidate's residual from Z under the current curvatures W. Its variance is then 1/rᵀWr, whose
error is quadratic in that of r, so no Hessian is ever formed. Where the steps do not settle, they give a start.
"""
cimport cython
from libc.math cimport INFINITY, NAN, fabs, isfinite, sqrt
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.data.candidates cimport (
    LEAST_SHARE,
    MOST_CANCELLATION,
    STRIPE_LD,
    STRIPE_ROWS,
    STRIPE_WORDS,
    Stripe,
    open_stripe,
    read_stripe,
    seek,
    stripe_rows,
    typical_value,
)
from fastreg.kernels.data.moments cimport unusable_square
from fastreg.kernels.estimates.cholesky cimport unwhiten
from fastreg.kernels.estimates.solution cimport Solution
from fastreg.kernels.families.family cimport derivatives, empty_tally
from fastreg.kernels.linalg.blas cimport dot
from fastreg.kernels.linalg.simd cimport Matrix, Tally, leaves
from fastreg.kernels.runtime.platform cimport lowest_bit
from fastreg.kernels.runtime.work cimport COLLINEAR, OK, SEPARATED, doubles, take, zeros
from fastreg.kernels.scores.corrections cimport residual_factor
from fastreg.kernels.scores.meat cimport CLASSICAL, HC0, HC1

import numpy as np

cdef int MOST_STEPS = 12
# The error that settled steps may leave: in standard errors for the coefficient, and relative for its variance.
cdef double TOLERANCE = 1e-9
# Near a maximum the last step is short, and hardly changes rᵀWr. Under separation it cuts that by 63%.
cdef double LAST_STEP = 1e-6, LAST_CHANGE = 1e-2
# A start that is more standard errors than this from the maximum is of no use.
cdef double TOO_FAR = 1
# While the missing rows' leverages sum to less than this, the others keep the covariates' rank.
cdef double MOST_LEVERAGE = 0.5
# A robust variance cannot be estimated if much of it lies in one row. Under this share of rᵀWr, it does not.
cdef double MOST_IN_A_ROW = 0.1

cdef struct Lost:
    double rows, weight, leverage

# What a pass sums for one candidate. [Z, g]ᵀscore and [Z, g]ᵀWr follow it.
cdef struct Sums:
    Lost lost
    double meat, lumps  # Σ (score·r)² and Σ (W·r²)²

cdef enum:
    HEAD = 5  # the size of Sums in doubles

cdef struct Pass:
    Stripe stripe
    double* tile  # η, the whitened columns, and the candidate in hand
    double* no_shift
    double* weight
    double* eta
    double* score
    double* curvature
    double* residual
    double* products
    double* sums  # `sum_count` for each candidate


cdef inline double value_in(const Columns* design, const double* values, Py_ssize_t i) noexcept nogil:
    return values[design.rows[i] if design.rows != NULL else i]


cdef Status judge_alone(const Null* null, const Columns* design, const double* values) noexcept nogil:
    # η can move along g − c if c is at least every g whose η may not rise, and at most every g whose η may not
    # fall; and along c − g if the opposite holds. A few rows rule out both for most candidates.
    cdef double capped_low = INFINITY, capped_high = -INFINITY, floored_low = INFINITY, floored_high = -INFINITY
    cdef double value, side
    cdef Py_ssize_t i
    if not null.fit.stats.centred or design.nrows <= design.ncols + 1:
        return OK
    for i in range(design.nrows):
        value, side = value_in(design, values, i), value_in(design, null.sides, i)
        if side <= 0:
            capped_low, capped_high = min(capped_low, value), max(capped_high, value)
        if side >= 0:
            floored_low, floored_high = min(floored_low, value), max(floored_high, value)
        if not isfinite(value) or (capped_high > floored_low and floored_high > capped_low):
            return OK
    return COLLINEAR if min(capped_low, floored_low) == max(capped_high, floored_high) else SEPARATED


cdef inline Py_ssize_t sum_count(const Null* null) noexcept nogil:
    return HEAD + 2 * (null.fit.m + 1)


cdef inline double mean_weight(const Null* null) noexcept nogil:
    return null.weight_sum / null.fit.stats.nobs


cdef void open_pass(Pass* p, const Null* null, const Panel* panel, Py_ssize_t first, Py_ssize_t count,
                    Work* work) noexcept nogil:
    cdef Py_ssize_t k = null.fit.m
    open_stripe(&p.stripe, panel, first, count, work)
    p.tile, p.no_shift = zeros(work, (k + 2) * STRIPE_LD), zeros(work, k + 1)
    p.weight, p.eta = doubles(work, STRIPE_LD), doubles(work, STRIPE_LD)
    p.score, p.curvature = doubles(work, STRIPE_LD), doubles(work, STRIPE_LD)
    p.residual = doubles(work, STRIPE_LD)
    p.products, p.sums = doubles(work, 2 * (k + 1)), doubles(work, count * sum_count(null))


cdef void weigh_present(const Null* null, Py_ssize_t at, const uint64_t* present, double* weight,
                        Lost* lost) noexcept nogil:
    """The weights of the tile from row `at` on, with zeros where the candidate is missing."""
    cdef Py_ssize_t word, i
    cdef uint64_t absent
    memcpy(weight, null.weight + at, STRIPE_ROWS * sizeof(double))
    for word in range(STRIPE_WORDS):
        absent = ~present[word]
        while absent:
            i = 64 * word + lowest_bit(absent)
            lost.rows += null.used[at + i]
            lost.weight += weight[i]
            lost.leverage += null.leverage[at + i]
            weight[i] = 0
            absent &= absent - 1


cdef double squared_products(double* a, const double* b, Py_ssize_t rows) noexcept nogil:
    """Σ (a·b)², which overwrites a."""
    cdef Py_ssize_t i
    cdef double total
    for i in range(rows):
        a[i] *= b[i]
    leaves.project(a, rows, rows, 1, a, &total, NULL)
    return total


cdef void add_tile(const Null* null, Pass* p, Py_ssize_t column, const Start* start) noexcept nogil:
    cdef Py_ssize_t i, k = null.fit.m, at = p.stripe.start, rows = (p.stripe.count + 7) & ~7
    cdef double* sums = p.sums + column * sum_count(null)
    cdef double* columns = p.tile + STRIPE_LD  # [Z, g]
    cdef double* weighted = p.curvature
    cdef double* residual = p.residual
    cdef uint64_t present[STRIPE_WORDS]
    cdef double square = 0
    cdef Tally tally = empty_tally()
    read_stripe(&p.stripe, column, 1, &start.shift, null.used + at, columns + k * STRIPE_LD, &square,
                <uint8_t*>present, 0)
    weigh_present(null, at, present, p.weight, &(<Sums*>sums).lost)
    leaves.combine(p.tile, STRIPE_LD, rows, k + 2, start.coef, p.eta, NULL)
    leaves.combine(columns, STRIPE_LD, rows, k + 1, start.residual, residual, NULL)
    derivatives(&null.fit.family, p.eta, null.y + at, p.weight, rows, False, p.score, p.curvature, &tally, NULL)
    for i in range(rows):
        weighted[i] *= residual[i]
    leaves.project(columns, STRIPE_LD, rows, k + 1, p.score, p.products, NULL)
    leaves.project(columns, STRIPE_LD, rows, k + 1, weighted, p.products + k + 1, NULL)
    for i in range(2 * (k + 1)):
        sums[HEAD + i] += p.products[i]
    if null.errors == HC0 or null.errors == HC1:
        (<Sums*>sums).meat += squared_products(p.score, residual, rows)
        (<Sums*>sums).lumps += squared_products(weighted, residual, rows)


cdef void run_pass(const Null* null, Pass* p, const Start* starts) noexcept nogil:
    cdef Py_ssize_t tile, j, width = null.fit.m + 1
    cdef Matrix basis = Matrix(NULL, width * sizeof(double), NULL, False, STRIPE_ROWS, width, p.no_shift)
    memset(p.sums, 0, p.stripe.width * sum_count(null) * sizeof(double))
    for tile in range(stripe_rows(p.stripe.panel.rows.nrows) // STRIPE_ROWS):
        seek(&p.stripe, tile * STRIPE_ROWS)
        basis.data = <const char*>(null.basis + p.stripe.start * width)
        leaves.pack_rows(&basis, p.tile, STRIPE_LD, NULL)
        for j in range(p.stripe.width):
            if starts[j].moving:
                add_tile(null, p, j, starts + j)


cdef void conclude(const Null* null, const Sums* sums, Start* start) noexcept nogil:
    """The steps have settled. Set the standard error, unless only a whole fit can give it."""
    cdef double nobs = null.fit.stats.nobs - sums.lost.rows, df = nobs - null.fit.m - 1
    cdef double variance = 1 / start.information
    start.moving = False
    if null.errors > HC1 or sums.lost.leverage > MOST_LEVERAGE or df <= 0:
        return
    if null.errors != CLASSICAL:
        if not (sums.meat * MOST_CANCELLATION > start.information * mean_weight(null)
                and sqrt(sums.lumps) < MOST_IN_A_ROW * start.information):
            return
        variance *= sums.meat * variance * (residual_factor(nobs, df) if null.errors == HC1 else 1)
    start.bse, start.nobs = sqrt(variance), nobs


cdef void take_step(const Null* null, const double* sums, Start* start) noexcept nogil:
    """Newton's step on [Z, r], under the Hessian [[share·I, u], [uᵀ, rᵀWr]]: `share` of the weight is present."""
    cdef Py_ssize_t j, k = null.fit.m
    cdef const double* score = sums + HEAD
    cdef const double* u = score + k + 1
    cdef double share = 1 - (<const Sums*>sums).lost.weight / null.weight_sum
    cdef double square = dot(start.residual, u, k + 1), explained = dot(u, u, k) / share
    cdef double information = square - explained
    cdef double slope = (dot(start.residual, score, k + 1) - dot(u, score, k) / share) / information
    cdef double decrement = sqrt((dot(score, score, k) / share + slope * slope * information) / mean_weight(null))
    cdef double offset = start.shift / null.fit.root[0]  # the norm of what the shift took from the candidate
    if not (information > max(square / MOST_CANCELLATION, LEAST_SHARE * offset * offset)
            and not unusable_square(square) and decrement <= start.decrement):
        start.decrement, start.moving = NAN, False
        return
    for j in range(k):
        start.coef[1 + j] += (score[j] - u[j] * slope) / share + start.residual[j] * slope
        start.residual[j] -= u[j] / share
    start.coef[1 + k] += slope
    # The next step, and its change to the information, would shrink at least as this one has.
    cdef double rate = decrement / start.decrement if decrement > TOLERANCE / 1000 else 0
    cdef double change = fabs(start.information / information - 1)
    # A meat's error is of the first order in those of the scores and of r.
    cdef bint refined = null.errors == CLASSICAL or max(decrement, sqrt(explained / information)) <= TOLERANCE
    start.decrement, start.information = decrement, information
    if decrement <= LAST_STEP and change <= LAST_CHANGE and max(decrement, change) * rate <= TOLERANCE and refined:
        conclude(null, <const Sums*>sums, start)


cdef Start* find_starts(const Null* null, const Panel* panel, Py_ssize_t first, Py_ssize_t count,
                        Work* work) noexcept nogil:
    cdef Py_ssize_t j, moving = count, width = null.fit.m + 2
    cdef int _
    cdef Pass p
    if null.basis == NULL:
        return NULL
    cdef Start* starts = <Start*>take(work, count * sizeof(Start))
    cdef double* coef = zeros(work, 2 * count * width)
    open_pass(&p, null, panel, first, count, work)
    if work.failed:
        return NULL
    for j in range(count):
        starts[j] = Start(coef + 2 * j * width, coef + (2 * j + 1) * width,
                          typical_value(panel, first + j, null.used), INFINITY, 0, True, NAN, NAN)
        starts[j].coef[0] = starts[j].residual[null.fit.m] = 1
    for _ in range(MOST_STEPS):
        run_pass(null, &p, starts)
        for j in range(count):
            if starts[j].moving:
                take_step(null, p.sums + j * sum_count(null), starts + j)
                moving -= not starts[j].moving
        if not moving:
            break
    return starts


cdef bint adopt_start(const Null* null, const Start* start, Estimate* fit) noexcept nogil:
    cdef Py_ssize_t j, k = null.fit.m
    for j in range(k):
        fit.shift[j], fit.coef[j], fit.coef_lo[j] = null.fit.shift[j], null.fit.coef[j], 0
    unwhiten(null.fit, start.coef + 1, fit.coef, NULL)
    fit.shift[k], fit.shift[k + 1], fit.coef[k], fit.coef_lo[k] = start.shift, 0, start.coef[1 + k], 0
    return start.decrement < TOO_FAR


@cython.final
cdef class NullFit:
    """The fit without a candidate. The arguments are the struct's fields, before padding; two may be None."""

    def __cinit__(self, Solution solution not None, y, weight, leverage, basis, errors):
        self.nrows, self.c.errors = len(y), HC1 + 1 if errors is None else errors
        padding = (0, stripe_rows(self.nrows) - self.nrows)
        listed = weight > 0, y, weight, solution.family.open_sides(y), leverage
        cdef double[:, ::1] vectors = np.pad(listed, ((0, 0), padding))
        cdef double[:, ::1] columns = None
        self.c.fit, self.c.weight_sum = &solution.c, weight.sum()
        self.c.used, self.c.y = &vectors[0, 0], &vectors[1, 0]
        self.c.weight, self.c.sides, self.c.leverage = &vectors[2, 0], &vectors[3, 0], &vectors[4, 0]
        if basis is not None:
            if basis.shape != (self.nrows, solution.c.m + 1):
                raise ValueError("the basis is not one of this fit")
            columns = np.ascontiguousarray(np.pad(basis, (padding, (0, 0))))
            self.c.basis = &columns[0, 0]
        self.owners = solution, vectors, columns
