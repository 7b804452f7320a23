"""Each cluster's cross-products of the whitened columns and the residuals.

The rows may come in any order. Each waits in its cluster's queue, until there are enough for the Gram leaf.
"""
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.prefetching cimport look_ahead
from fastreg.kernels.data.tiles cimport (
    EXPAND,
    Columns,
    Tile,
    Values,
    borrow,
    borrow_pair,
    give_back,
    is_weighted,
    load,
    open_tile,
    read_codes,
)
from fastreg.kernels.estimates.residuals cimport residual, tile_flags
from fastreg.kernels.estimates.solution cimport Estimate, Solution
from fastreg.kernels.linalg.blas cimport add_transpose, apply_root
from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.work cimport Job, Work, doubles, interrupted, run, take

import numpy as np

# A queue holds from 8 to this many rows: as many as let all the queues stay in a cache of QUEUED_VALUES.
cdef Py_ssize_t DEEPEST = 128, QUEUED_VALUES = 1 << 16
# The rows are cut by their number alone into parts with sums of their own, so that no bit depends on the threads.
# A part has at least so many rows, and so many for each cluster.
cdef Py_ssize_t MOST_PARTS = 16, PART_ROWS = 4096, PART_ROWS_EACH = 256, MOST_SUMS = 1 << 24

# The queues are laid out as tiles: the columns, the residuals, and then any weights and their ratios to the mean.
cdef struct Queues:
    double* values
    Py_ssize_t* lengths

cdef struct Plan:
    const Estimate* fit
    const Columns* design
    Values codes
    Py_ssize_t ncodes, nparts, powers
    Py_ssize_t side, width, depth, ld  # of a queue; `side` leaves out the weights
    double* sums  # nparts × ncodes × powers × side × side
    Tile* tiles  # one for each worker, as are the queues
    Queues* queues
    Work* work


cdef void empty_queue(const Plan* plan, const Tile* tile, double* queue, Py_ssize_t length,
                      double* sums) noexcept nogil:
    cdef Py_ssize_t j, power, rows = (length + 7) & ~7, side = plan.side
    if rows > length:
        for j in range(plan.width):
            memset(queue + j * plan.ld + length, 0, (rows - length) * sizeof(double))
    for power in range(plan.powers):
        if plan.width > side:
            leaves.scale_by_root(queue, plan.ld, rows, side, queue + (side + (power > 0)) * plan.ld, NULL)
        leaves.gram(queue, plan.ld, rows, side, tile.place, sums + power * side * side, side, NULL)


cdef void queue_rows(const Plan* plan, Tile* tile, Queues queues, double* sums) noexcept nogil:
    cdef double* residuals = borrow_pair(tile)
    cdef double* weight = borrow(tile)
    cdef double* ratio = borrow(tile)
    cdef int64_t* codes = <int64_t*>borrow(tile)
    cdef double mean = plan.fit.stats.weight_sum / plan.fit.stats.nobs
    cdef Py_ssize_t i, j, g, side = plan.side, ld = plan.ld, tile_ld = tile.ld
    cdef const double* row
    cdef double* place
    if plan.powers == 1:
        memcpy(weight, tile.weight, tile.rows * sizeof(double))
    else:
        for i in range(tile.rows):
            ratio[i] = tile.weight_each[i] / mean
            weight[i] = tile.repeats[i] * mean if ratio[i] > 0 else 0
    read_codes(tile, &plan.codes, plan.ncodes, codes)
    residual(tile, plan.fit, residuals)
    memcpy(tile.y, residuals, tile.rows * sizeof(double))
    apply_root(tile.z, tile.ld, tile.rows, tile.dense, plan.fit.root)
    for i in range(tile.count):
        g, row = codes[i], tile.z + i
        place = queues.values + g * plan.width * ld + queues.lengths[g]
        for j in range(side):
            place[j * ld] = row[j * tile_ld]
        if plan.width > side:
            place[side * ld] = weight[i]
        if plan.width > side + 1:
            place[(side + 1) * ld] = ratio[i]
        queues.lengths[g] += 1
        if queues.lengths[g] == plan.depth:
            empty_queue(plan, tile, place + 1 - plan.depth, plan.depth, sums + g * plan.powers * side * side)
            queues.lengths[g] = 0
    give_back(tile, residuals)


cdef void sum_part(void* context, Py_ssize_t part, Py_ssize_t worker) noexcept nogil:
    cdef const Plan* plan = <const Plan*>context
    cdef Tile tile = plan.tiles[worker]
    cdef Queues queues = plan.queues[worker]
    cdef Py_ssize_t g, square = plan.side * plan.side, step = tile.capacity
    cdef Py_ssize_t start = part * plan.design.nrows // plan.nparts
    cdef Py_ssize_t end = (part + 1) * plan.design.nrows // plan.nparts
    cdef double* sums = plan.sums + part * plan.ncodes * plan.powers * square
    memset(queues.lengths, 0, plan.ncodes * sizeof(Py_ssize_t))
    while start < end and not (start // step % 64 == 0 and interrupted(plan.work, worker)):
        look_ahead(&tile, start + step, min(step, end - start - step))
        load(&tile, start, min(step, end - start))
        queue_rows(plan, &tile, queues, sums)
        start += step
    for g in range(plan.ncodes):
        if queues.lengths[g]:
            empty_queue(plan, &tile, queues.values + g * plan.width * plan.ld, queues.lengths[g], sums)
        for _ in range(plan.powers):
            add_transpose(sums, plan.side)
            sums += square


cdef void sum_parts(Plan* plan, Work* work) noexcept nogil:
    cdef Py_ssize_t worker, threads = min(work.threads, plan.nparts)
    plan.work = work
    plan.tiles = <Tile*>take(work, threads * sizeof(Tile))
    plan.queues = <Queues*>take(work, threads * sizeof(Queues))
    for worker in range(threads):
        if not work.failed:
            open_tile(&plan.tiles[worker], plan.design, plan.fit.shift, tile_flags(plan.fit) | EXPAND, work)
            plan.queues[worker].values = doubles(work, plan.ncodes * plan.width * plan.ld)
            plan.queues[worker].lengths = <Py_ssize_t*>take(work, plan.ncodes * sizeof(Py_ssize_t))
    if not work.failed:
        run(work, threads, sum_part, plan, plan.nparts, False)


def by_cluster(Design design not None, Solution solution not None, bint all_powers, codes, Py_ssize_t ncodes,
               threads=None):
    """Σ count·w̄·(w/w̄)ᵖ·z·[z, e]ᵀ for whitened columns z and the mean weight w̄.

    It is indexed by the code and by p. That power is 1 alone; or with `all_powers`, 0, 1 and 2.
    """
    if design.c.ncols + 1 != solution.c.m or ncodes < 1:
        raise ValueError("the design and the solution have different columns, or there are no codes")
    cdef Plan plan
    plan.fit, plan.design, plan.codes, plan.ncodes = &solution.c, &design.c, design.describe(codes), ncodes
    plan.powers, plan.side = 3 if all_powers else 1, solution.c.m + 1
    plan.width = plan.side + (2 if all_powers else is_weighted(&design.c))
    # Emptying a queue touches a whole square of sums, so a wide design needs deep queues whatever the cache.
    plan.depth = min(max(QUEUED_VALUES // (ncodes * plan.width), plan.side, 8), DEEPEST) & ~7
    plan.ld = plan.depth | 8  # An odd number of cache lines keeps the columns in different sets.
    most = min(design.c.nrows // max(PART_ROWS, PART_ROWS_EACH * ncodes),
               MOST_SUMS // (ncodes * plan.powers * plan.side * plan.side), MOST_PARTS)
    plan.nparts = max(most & ~1, 1)
    parts = np.zeros((plan.nparts, ncodes, plan.powers, plan.side, plan.side))
    cdef double[::1] sums = parts.reshape(-1)
    plan.sums = &sums[0]
    cdef Job job = Job(threads, design.c.nrows, plan.side)
    with job, nogil:
        sum_parts(&plan, &job.work)
    return parts[:, :, :, :plan.side - 1].sum(axis=0)
