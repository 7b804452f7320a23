"""The sums over rows that marginal effects and their gradients are made of."""
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.products cimport combine, project
from fastreg.kernels.data.sweep cimport Pass, sweep
from fastreg.kernels.data.tiles cimport Block, Columns, Tile, load_product, read_codes, tile_shape
from fastreg.kernels.estimates.solution cimport IDENTITY, Link, Solution
from fastreg.kernels.linalg.simd cimport leaves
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
    Link link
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
    """v += D·β for a scenario's entries D; or, if `sums` is given, sums += Dᵀv. Uses the last two spare vectors."""
    cdef double* value = tile.spare + 6 * tile.ld
    cdef int64_t* codes = <int64_t*>(value + tile.ld)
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


cdef void add_slope(const Request* request, const Change* change, Tile* tile, double* sums,
                    double* out) noexcept nogil:
    """With s = ∂η/∂x: Σ w·F′·s, then Σ w·F″·s·z. The first two spare vectors hold w·F′ and w·F″."""
    cdef double* density = tile.spare
    cdef double* bend = density + tile.ld
    cdef double* slope = bend + tile.ld
    cdef Py_ssize_t i
    for i in range(tile.rows):
        slope[i] = 0
    visit_entries(request, change, 0, tile, slope, NULL)
    visit_entries(request, change, 0, tile, density, sums)
    out[0] += dot(tile, slope, density)
    for i in range(tile.rows):
        slope[i] *= bend[i]
    project(tile, slope, out + 1, NULL)


cdef void add_contrasts(const Request* request, const Change* change, const double* coef, Tile* tile,
                        double* sums, double* out) noexcept nogil:
    """For each scenario after the first: Σ w·(F − F₀), then Σ w·(F′ − F₀′)·z."""
    cdef Py_ssize_t s, i, ld = tile.ld
    cdef double* rest = tile.spare
    cdef double* sign = rest + ld
    cdef double* base_mean = rest + 2 * ld
    cdef double* base_density = rest + 3 * ld
    cdef double* mean
    cdef double* density
    combine(tile, coef, NULL, rest, NULL)
    for s in range(change.scenarios):
        mean = rest + 4 * ld if s else base_mean
        density = mean + ld
        memcpy(mean, rest, tile.rows * sizeof(double))
        visit_entries(request, change, s, tile, mean, NULL)
        # F(a) − F(b) = F(−b) − F(−a): the nearer tail keeps the digits of a small difference.
        if not s:
            for i in range(tile.rows):
                sign[i] = -1.0 if mean[i] > 0 else 1.0
        for i in range(tile.rows):
            mean[i] *= sign[i]
        leaves.mean[<int>request.link](mean, tile.rows, mean, density, rest + 6 * ld)
        for i in range(tile.rows):
            density[i] *= tile.weight[i]
        visit_entries(request, change, s, tile, density, sums)
        if s:
            for i in range(tile.rows):
                mean[i] = (mean[i] - base_mean[i]) * sign[i]
            for i in range(tile.rows):
                density[i] -= base_density[i]
            out[0] += dot(tile, mean, tile.weight)
            project(tile, density, out + 1, NULL)
            out += request.m + 1


cdef void add_effects(const void* args, Tile* tile, double* sums, double* lo) noexcept nogil:
    cdef const Request* request = <const Request*>args
    cdef const Change* change
    cdef Py_ssize_t c, i, m = request.m
    cdef double* density = tile.spare
    cdef double* bend = density + tile.ld
    cdef double* eta = bend + tile.ld
    cdef double* out = sums + request.nsums + 1
    sums[request.nsums] += dot(tile, tile.z, tile.weight)
    combine(tile, request.coef, NULL, eta, NULL)
    leaves.mean[<int>request.link](eta, tile.rows, eta, density, bend)
    for i in range(tile.rows):
        density[i] *= tile.weight[i]
        bend[i] *= tile.weight[i]
    out[0] += dot(tile, tile.z, density)
    project(tile, bend, out + 1, NULL)
    out += m + 1
    for c in range(request.nchanges):
        change = &request.changes[c]
        if change.scenarios == 1:
            add_slope(request, change, tile, sums, out)
        else:
            add_contrasts(request, change, request.coef + (c + 1) * m, tile, sums, out)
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
    """Weighted means over the rows of a binary model: the entries' sums, and a row for each effect.

    A row is the effect, then the part of its gradient that comes through the design's own columns. The
    first row is for a slope of 1. Derivatives must come before discrete changes, and a discrete change's
    row of `coef` leaves out the columns that its entries replace.
    """
    cdef Py_ssize_t c, m = design.c.ncols + 1, effects = 1, nsums = entry_coef.shape[0]
    if (solution.link == IDENTITY or solution.c.m != m or imagined.c.nrows != design.c.nrows
            or imagined.length != design.length or imagined.c.nblocks != len(entries)
            or len(coef) != len(changes) + 1 or coef.shape[1] != m):
        raise ValueError("the designs, the solution and the changes do not belong together")
    for c in range(changes.shape[0]):
        effects += max(changes[c, 2] - 1, 1)
    cdef Request request = Request(solution.link, m, changes.shape[0], nsums, &coef[0, 0], NULL, NULL,
                                   &imagined.c, NULL)
    if len(changes):
        request.changes = <const Change*>&changes[0, 0]
    if len(entries):
        request.entries, request.entry_coef = <const Entry*>&entries[0, 0], &entry_coef[0]
    dense, slots = tile_shape(&design.c, 0)
    cdef double cycles = effects * (10 + dense / 4.0 + 3 * slots) + 3 * len(entries)
    cdef Pass task = Pass(add_effects, &request, solution.c.shift, 0, nsums + 1 + effects * (m + 1), cycles)
    means = total(&design.c, task, threads)
    means /= means[nsums]
    return means[:nsums], means[nsums + 1:].reshape(effects, m + 1)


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
    cdef double* other = tile.spare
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
    cdef Pass task = Pass(count_other_values, NULL, NULL, 0, design.c.ncols + 1, 2)
    # The first rows usually rule out every column, which saves the pass.
    head.nrows = min(head.nrows, 256)
    counts = total(&head, task, 1)[1:]
    if head.nrows < design.c.nrows and not counts.all():
        counts = total(&design.c, task, threads)[1:]
    return [j for j, count in enumerate(counts.tolist()) if not count]
