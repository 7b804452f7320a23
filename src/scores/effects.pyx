"""The sums over rows that marginal effects and their gradients are made of."""
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.products cimport combine, project
from fastreg.kernels.data.sweep cimport Pass, sweep
from fastreg.kernels.data.tiles cimport (
    EXPAND,
    Block,
    Columns,
    Tile,
    borrow,
    give_back,
    load_product,
    read_codes,
    tile_shape,
)
from fastreg.kernels.estimates.solution cimport Solution
from fastreg.kernels.families.family cimport Family, is_least_squares, means
from fastreg.kernels.linalg.simd cimport Means, leaves
from fastreg.kernels.runtime.work cimport Job

import numpy as np


# Entry e is block e of a second design on the same rows; see fastreg/formula/blocks.py. Its coefficients, and
# the sums that it collects, have a row for each of its scenarios and a column for each code, starting at `offset`.
cdef struct Entry:
    Py_ssize_t first, scenarios, offset

# Entries `start` to `stop` − 1 make one variable's derivative (one scenario) or its discrete changes.
cdef struct Change:
    Py_ssize_t start, stop, scenarios

cdef struct Request:
    Family family
    Py_ssize_t m, nchanges, nsums  # the entries' sums come first in the output
    const double* coef  # m values for the fit, then m for each change
    const Change* changes
    const Entry* entries
    const Columns* imagined
    const double* entry_coef


cdef inline double dot(Tile* tile, const double* a, const double* b) noexcept nogil:
    cdef double total
    leaves.project(a, tile.ld, tile.rows, 1, b, &total, NULL)
    return total


cdef void visit_entries(const Request* request, const Change* change, Py_ssize_t scenario, Tile* tile,
                        double* v, double* sums) noexcept nogil:
    """v += D·β for a scenario's entries D; or, if `sums` is given, sums += Dᵀv."""
    cdef double* value = borrow(tile)
    cdef int64_t* codes = <int64_t*>borrow(tile)
    cdef const double* coef
    cdef const Entry* entry
    cdef const Block* block
    cdef Py_ssize_t e, i, at
    cdef double term
    memset(value + tile.count, 0, (tile.rows - tile.count) * sizeof(double))
    for e in range(change.start, change.stop):
        entry, block = &request.entries[e], &request.imagined.blocks[e]
        if not 0 <= scenario - entry.first < entry.scenarios:
            continue
        at = entry.offset + (scenario - entry.first) * block.width
        coef = request.entry_coef + at
        load_product(tile, block, 0, value)
        if block.codes.data != NULL:
            read_codes(tile, &block.codes, block.ncodes, codes)
        if block.codes.data != NULL and sums != NULL:
            for i in range(tile.count):
                sums[at + codes[i]] += value[i] * v[i]
        elif block.codes.data != NULL:
            for i in range(tile.count):
                v[i] += value[i] * coef[codes[i]]
        elif sums != NULL:
            sums[at] += dot(tile, value, v)
        else:
            term = coef[0]
            for i in range(tile.rows):
                v[i] += value[i] * term
    give_back(tile, value)


cdef Means borrow_means(Tile* tile) noexcept nogil:
    cdef Means at
    at.mean = borrow(tile)
    at.complement, at.slope, at.curvature = borrow(tile), borrow(tile), borrow(tile)
    return at


cdef void predict(Tile* tile, const double* coef, double* eta) noexcept nogil:
    cdef Py_ssize_t i
    combine(tile, coef, NULL, eta, NULL)
    if tile.offset != NULL:
        for i in range(tile.rows):
            eta[i] += tile.offset[i]


cdef void weighted_means(const Family* family, Tile* tile, Means at) noexcept nogil:
    """From η in `at.mean`. The two derivatives are weighted, and a row of no weight is kept finite."""
    cdef const double* weight = tile.weight
    cdef Py_ssize_t i
    for i in range(tile.rows):
        at.mean[i] = 1 if weight[i] == 0 else at.mean[i]
    means(family, at.mean, tile.rows, at)
    for i in range(tile.rows):
        at.slope[i] *= weight[i]
    for i in range(tile.rows):
        at.curvature[i] *= weight[i]


cdef void add_slope(const Request* request, const Change* change, Means fitted, Tile* tile, double* sums,
                    double* out) noexcept nogil:
    """With s = ∂η/∂x: Σ w·μ′·s, then Σ w·μ″·s·z."""
    cdef double* slope = borrow(tile)
    cdef Py_ssize_t i
    memset(slope, 0, tile.rows * sizeof(double))
    visit_entries(request, change, 0, tile, slope, NULL)
    visit_entries(request, change, 0, tile, fitted.slope, sums)
    out[0] += dot(tile, slope, fitted.slope)
    for i in range(tile.rows):
        slope[i] *= fitted.curvature[i]
    project(tile, slope, out + 1, NULL)
    give_back(tile, slope)


cdef void add_contrasts(const Request* request, const Change* change, const double* coef, Means base, Tile* tile,
                        double* sums, double* out) noexcept nogil:
    """For each scenario after the first: Σ w·(μ − μ₀), then Σ w·(μ′ − μ₀′)·z. `base` is scratch."""
    cdef double* rest = borrow(tile)
    cdef Means at, other = borrow_means(tile)
    cdef Py_ssize_t s, i
    cdef double of_means, of_complements
    predict(tile, coef, rest)
    for s in range(change.scenarios):
        at = other if s else base
        memcpy(at.mean, rest, tile.rows * sizeof(double))
        visit_entries(request, change, s, tile, at.mean, NULL)
        weighted_means(&request.family, tile, at)
        visit_entries(request, change, s, tile, at.slope, sums)
        if not s:
            continue
        for i in range(tile.rows):  # The smaller pair keeps the digits of a small difference.
            of_means, of_complements = at.mean[i] - base.mean[i], base.complement[i] - at.complement[i]
            at.mean[i] = of_complements if base.complement[i] < base.mean[i] else of_means
        for i in range(tile.rows):
            at.slope[i] -= base.slope[i]
        out[0] += dot(tile, at.mean, tile.weight)
        project(tile, at.slope, out + 1, NULL)
        out += request.m + 1
    give_back(tile, rest)


cdef void add_effects(const void* args, Tile* tile, double* sums, double* lo) noexcept nogil:
    cdef const Request* request = <const Request*>args
    cdef const Change* change
    cdef Py_ssize_t c, m = request.m
    cdef Means fitted = borrow_means(tile)
    cdef double* out = sums + request.nsums + 1
    sums[request.nsums] += dot(tile, tile.z, tile.weight)
    predict(tile, request.coef, fitted.mean)
    weighted_means(&request.family, tile, fitted)
    out[0] += dot(tile, tile.z, fitted.slope)
    project(tile, fitted.curvature, out + 1, NULL)
    out += m + 1
    for c in range(request.nchanges):
        change = &request.changes[c]
        if change.scenarios == 1:
            add_slope(request, change, fitted, tile, sums, out)
        else:
            add_contrasts(request, change, request.coef + (c + 1) * m, fitted, tile, sums, out)
        out += (m + 1) * max(change.scenarios - 1, 1)


cdef object total(const Columns* columns, Pass task, threads):
    sums = np.empty(task.size)
    cdef double[::1] out = sums
    cdef Job job = Job(threads, columns.nrows, columns.ncols + 2 + <Py_ssize_t>task.cycles, uses_blas=False)
    with job, nogil:
        sweep(columns, &task, &out[0], NULL, &job.work)
    return sums


def average_effects(Design design not None, Solution solution not None, const double[:, ::1] coef not None,
                    const Py_ssize_t[:, ::1] changes not None, Design imagined not None,
                    const Py_ssize_t[:, ::1] entries not None, const double[::1] entry_coef not None,
                    threads=None):
    """Weighted means over the rows of a likelihood: the entries' sums, and a row for each effect.

    A row is the effect, then the part of its gradient that comes through the design's own columns. The
    first row is for a slope of 1. Derivatives must come before discrete changes, and a discrete change's
    row of `coef` leaves out the columns that its entries replace.
    """
    cdef Py_ssize_t c, m = design.c.ncols + 1, effects = 1, nsums = entry_coef.shape[0]
    if (is_least_squares(&solution.c.family) or solution.c.m != m or imagined.c.nrows != design.c.nrows
            or imagined.length != design.length or imagined.c.nblocks != len(entries)
            or len(coef) != len(changes) + 1 or coef.shape[1] != m):
        raise ValueError("the designs, the solution and the changes do not belong together")
    for c in range(changes.shape[0]):
        effects += max(changes[c, 2] - 1, 1)
    cdef Request request
    request.family, request.m, request.nchanges, request.nsums = solution.c.family, m, changes.shape[0], nsums
    request.coef, request.imagined = &coef[0, 0], &imagined.c
    if len(changes):
        request.changes = <const Change*>&changes[0, 0]
    if len(entries):
        request.entries, request.entry_coef = <const Entry*>&entries[0, 0], &entry_coef[0]
    dense, slots = tile_shape(&design.c, 0)
    cdef double cycles = effects * (10 + dense / 4.0 + 3 * slots) + 3 * len(entries)
    cdef Pass task = Pass(add_effects, &request, solution.c.shift, 0, nsums + 1 + effects * (m + 1), cycles)
    averages = total(&design.c, task, threads)
    averages /= averages[nsums]
    return averages[:nsums], averages[nsums + 1:].reshape(effects, m + 1)


cdef void add_columns(const void* args, Tile* tile, double* sums, double* lo) noexcept nogil:
    project(tile, tile.weight, sums, NULL)


def column_means(Design design not None, const double[::1] shift=None, threads=None):
    """The weighted mean of the constant and of each column, less its shift."""
    if shift is not None and shift.shape[0] != design.c.ncols + 2:
        raise ValueError("the design and the shift have different columns")
    cdef Pass task = Pass(add_columns, NULL, NULL, 0, design.c.ncols + 1, 2)
    if shift is not None:
        task.shift = &shift[0]
    sums = total(&design.c, task, threads)
    return sums / sums[0]


cdef void count_other_values(const void* args, Tile* tile, double* counts, double* lo) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef const double* x
    cdef double* other = borrow(tile)
    for j in range(1, tile.dense):
        x = tile.z + j * tile.ld
        if counts[tile.place[j]] == 0:
            for i in range(tile.rows):
                other[i] = 1.0 if x[i] * (1 - x[i]) != 0 else 0.0
            counts[tile.place[j]] = dot(tile, other, tile.weight)


def indicators(Design design not None, threads=None):
    """The positions among the regressors, none of them coded, of those that hold only 0 and 1 in the
    rows of positive weight."""
    cdef Columns head = design.c
    cdef Pass task = Pass(count_other_values, NULL, NULL, EXPAND, design.c.ncols + 1, 2)
    # The first rows usually rule out every column, which saves the pass.
    head.nrows = min(head.nrows, 256)
    counts = total(&head, task, 1)[1:]
    if head.nrows < design.c.nrows and not counts.all():
        counts = total(&design.c, task, threads)[1:]
    return [j for j, count in enumerate(counts.tolist()) if not count]
