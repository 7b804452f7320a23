"""The classes of a response, and what an estimate says of them row by row."""
from libc.math cimport INFINITY, NAN, isfinite
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.data.products cimport combine, term_sizes
from fastreg.kernels.data.sweep cimport Pass, digest, sweep
from fastreg.kernels.data.tiles cimport Columns, borrow, borrow_pair, give_back, load, open_tile
from fastreg.kernels.estimates.residuals cimport predictor, tile_flags
from fastreg.kernels.families.arrays cimport Likelihood
from fastreg.kernels.families.family cimport empty_tally, means
from fastreg.kernels.linalg.simd cimport Means, leaves
from fastreg.kernels.runtime.work cimport (
    INVALID,
    NONFINITE,
    OK,
    Job,
    Status,
    close_private,
    doubles,
    open_private,
    zeros,
)

import numpy as np

cdef enum:
    MOST_CLASSES = 500
    SLOT_BITS = 10  # a hash table that those fill by half
    SLOTS = 1 << SLOT_BITS

MAX_CLASSES = MOST_CLASSES


cdef class ChoiceSolution(Solution):
    """A solution that is laid out as classes.pxd says. Its family holds the link."""

    @staticmethod
    def of(Py_ssize_t ncols, bint intercept, Likelihood family not None, bint ordered, values, buffer=None,
           Status status=OK):
        """For a design of `ncols` regressors, and a response whose classes have these values."""
        cdef const double[::1] own = np.array(values, np.float64)
        cdef Py_ssize_t classes = own.shape[0], first = ordered or not intercept
        if ncols < 0 or classes < 2 or not (ncols or intercept):
            raise ValueError("a model of classes needs two of them, and a column")
        cdef Py_ssize_t count = ncols + classes - 1 if ordered else (ncols + 1 - first) * (classes - 1)
        cdef ChoiceSolution solution = ChoiceSolution.__new__(ChoiceSolution, count, family, False, buffer, status)
        solution.values = own.base
        solution.values.flags.writeable = False
        solution.choice = Choice(ordered, family.link == "probit", classes, &own[0], ncols + 1, first, 0)
        return solution

    def __reduce__(self):
        return restored, (self.choice.columns - 1, self.ordered or not self.choice.first, self.family, self.ordered,
                          self.values, self.buffer, self.status)

    cdef int check(self, Design design) except -1:
        if self.values is None or design.c.ncols + 1 != self.choice.columns:
            raise ValueError("the design and the solution have different columns")
        return 0

    def with_stats(self, **changes):
        """A copy with other values for some statistics."""
        cdef ChoiceSolution other = restored(*self.__reduce__()[1])
        other.c.stats[0] = self.stats | changes
        return other

    @property
    def ordered(self):
        return self.choice.ordered

    @property
    def column_shift(self):
        """That of the design's columns, the constant first."""
        return self.view(<double*>column_shift(&self.choice, &self.c), self.choice.columns)


def restored(*state):
    """For pickle, which cannot name a static method."""
    return ChoiceSolution.of(*state)


cdef bint class_predictors(const Choice* choice, Tile* tile, const double* coef, const double* coef_lo, double* eta,
                           Work* work) noexcept nogil:
    cdef Py_ssize_t k, start, m = choice.columns, first = choice.first
    cdef double* equation = zeros(work, 2 * m)  # over all the tile's columns: the high parts, then the low
    if equation == NULL:
        return False
    cdef double* low = borrow(tile)
    memset(eta, 0, tile.rows * sizeof(double))
    for k in range(1, choice.classes):
        start = place_of(choice, k, first)
        memcpy(equation + first, coef + start, (m - first) * sizeof(double))
        if coef_lo != NULL:
            memcpy(equation + m + first, coef_lo + start, (m - first) * sizeof(double))
        combine(tile, equation, equation + m, eta + k * tile.ld, low)
    give_back(tile, low)
    return True


cdef double* multinomial_terms(const Choice* choice, const Estimate* fit, Tile* tile, Tally* tally,
                               Work* work) noexcept nogil:
    cdef Classes given = classes_in(choice, tile)
    cdef double* terms = doubles(work, 2 * choice.classes * tile.ld)
    if terms == NULL or not class_predictors(choice, tile, fit.coef, fit.coef_lo, terms, work):
        return NULL
    leaves.multinomial(&given, tile.ld, terms, terms + choice.classes * tile.ld, tally)
    return terms


cdef Intervals ordered_terms(const Choice* choice, const Estimate* fit, Tile* tile, Tally* tally) noexcept nogil:
    cdef Classes given = classes_in(choice, tile)
    cdef Intervals terms = Intervals(borrow(tile), borrow(tile), borrow(tile), borrow(tile), borrow(tile),
                                     borrow(tile), borrow(tile))
    cdef double* eta = borrow_pair(tile)
    predictor(tile, fit, eta)
    leaves.class_bounds(&given, fit.coef + choice.columns, fit.coef_lo + choice.columns, INFINITY, eta,
                        terms.upper, terms.lower, terms.coupling)
    leaves.intervals(&given, choice.probit, terms, tally)
    give_back(tile, eta)
    return terms


# Finding the classes

cdef struct Slot:
    double value, weight  # a weight of 0 marks a free slot


cdef inline Slot* slot_of(Slot* table, double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(double))
    cdef Py_ssize_t at = ((bits ^ (bits >> 32)) * <uint64_t>0x9E3779B97F4A7C15ULL) >> (64 - SLOT_BITS)
    while table[at].weight != 0 and table[at].value != value:
        at = (at + 1) % SLOTS
    return table + at


cdef Status tabulate(Tile* tile, Slot* table, Py_ssize_t* found) noexcept nogil:
    """Stops at one class more than the limit."""
    cdef Py_ssize_t i, start = 0, nrows = tile.design.nrows
    cdef double value, weight
    cdef Slot* slot
    while start < nrows:
        load(tile, start, min(tile.capacity, nrows - start))
        for i in range(tile.count):
            value, weight = tile.y[i] + 0.0, tile.weight[i]  # −0 + 0 is 0
            if not (isfinite(value) and 0 <= weight < INFINITY):
                return INVALID if weight < 0 else NONFINITE
            slot = slot_of(table, value)
            found[0] += slot.weight == 0 and weight > 0
            slot.value, slot.weight = value, slot.weight + weight
            if found[0] > MOST_CLASSES:
                return OK
        start += tile.count
    return OK


def find_classes(Design design not None):
    """The response's distinct values in the rows of positive weight, rising, over the weight of each.

    None if a response or a weight is unusable. At most MAX_CLASSES + 1 are looked for.
    """
    cdef Columns response = design.c
    cdef Tile tile
    cdef Slot* table
    cdef Status status = OK
    cdef Py_ssize_t at, found = 0
    cdef Job job = Job(1, 1, 1)
    response.nblocks = response.ncols = 0
    with job:
        table = <Slot*>zeros(&job.work, 2 * SLOTS)
        open_tile(&tile, &response, NULL, 0, &job.work)
        if job.work.failed:
            raise MemoryError
        with nogil:
            status = tabulate(&tile, table, &found)
        classes = [(table[at].value, table[at].weight) for at in range(SLOTS) if table[at].weight != 0]
    return None if status != OK else np.array(sorted(classes)).reshape(-1, 2).T.copy()


# Predictions

cdef struct Request:
    const Choice* choice
    const Estimate* fit
    bint linear, check
    double* out  # row-major, with a column for each class


cdef void ordered_probabilities(const Request* request, Tile* tile, double* columns) noexcept nogil:
    """Each is a difference of F, or of 1 − F where that is the smaller pair and so keeps more digits."""
    cdef const double* cuts = request.fit.coef + request.choice.columns
    cdef Py_ssize_t i, k, last = request.choice.classes - 1
    cdef double* eta = borrow_pair(tile)
    cdef double* bound = borrow(tile)
    cdef Means under = Means(borrow(tile), borrow(tile), borrow(tile), borrow(tile))
    cdef Means over = Means(borrow(tile), borrow(tile), under.slope, under.curvature)
    predictor(tile, request.fit, eta)
    for i in range(tile.rows):
        under.mean[i], under.complement[i] = 0, 1
    for k in range(last):
        for i in range(tile.rows):
            bound[i] = cuts[k] - eta[i] + 0 * eta[i]
        means(&request.fit.family, bound, tile.rows, over)
        for i in range(tile.rows):
            columns[k * tile.ld + i] = (under.complement[i] - over.complement[i] if under.mean[i] > 0.5
                                        else over.mean[i] - under.mean[i])
        under, over = over, under
    memcpy(columns + last * tile.ld, under.complement, tile.rows * sizeof(double))


cdef double* class_columns(const Request* request, Tile* tile, Work* work) noexcept nogil:
    cdef const Choice* choice = request.choice
    cdef Tally ignored = empty_tally()
    if not (choice.ordered or request.linear):
        return multinomial_terms(choice, request.fit, tile, &ignored, work)
    cdef double* columns = doubles(work, choice.classes * tile.ld)
    if columns == NULL:
        return NULL
    if not choice.ordered:
        if not class_predictors(choice, tile, request.fit.coef, request.fit.coef_lo, columns, work):
            return NULL
    elif request.linear:
        predictor(tile, request.fit, columns)
    else:
        ordered_probabilities(request, tile, columns)
    return columns


cdef void write_rows(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    """The sums are the digest, and the tiles that found no memory."""
    cdef const Request* request = <const Request*>args
    cdef Py_ssize_t i, k, width = 1 if request.linear and request.choice.ordered else request.choice.classes
    cdef Work work
    if request.check:
        hi[0] += digest(tile)
    if request.out == NULL:
        return
    cdef void* memory = open_private(&work)
    cdef double* columns = class_columns(request, tile, &work)
    cdef double* sizes = borrow(tile)
    hi[1] += columns == NULL
    term_sizes(tile, request.fit.coef + 1 - request.choice.first, sizes)  # not finite if an input is not
    for i in range(tile.count if columns != NULL else 0):
        for k in range(width):
            request.out[(tile.start + i) * width + k] = columns[k * tile.ld + i] if isfinite(sizes[i]) else NAN
    close_private(&work, memory)


def rowwise(Design design not None, ChoiceSolution solution not None, what, bint check=False, threads=None):
    """Each row's "mean", which is the probability of each class, or its "linear" predictors; and the data's
    digest, if asked to check. None asks for that alone."""
    solution.check(design)
    cdef bint linear = what == "linear"
    cdef Py_ssize_t width = 1 if linear and solution.ordered else solution.choice.classes
    values = np.empty((design.c.nrows if what else 0, width))
    cdef double[:, ::1] out = values
    cdef Request request = Request(&solution.choice, &solution.c, linear, check, NULL)
    if out.shape[0]:
        request.out = &out[0, 0]
    cdef Pass task = Pass(write_rows, &request, column_shift(&solution.choice, &solution.c),
                          tile_flags(&solution.c), 2, 10 * solution.choice.classes + solution.c.m / 4.0)
    cdef double totals[4]
    cdef Job job = Job(threads, design.c.nrows, design.c.ncols + 2, uses_blas=False)
    with job, nogil:
        sweep(&design.c, &task, totals, totals + 2, &job.work)
        job.work.failed |= totals[1] != 0
    return values, totals[0]
