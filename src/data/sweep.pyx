from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastreg.kernels.data.prefetching cimport look_ahead
from fastreg.kernels.data.products cimport hash_values
from fastreg.kernels.data.tiles cimport (
    PRECISE,
    UNLOADED,
    give_back,
    load,
    open_tile,
    tile_rows,
    tile_shape,
)
from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.work cimport NO_MEMORY, OK, Mark, doubles, release, run, take

# Sizes of work, in processor cycles.
cdef double SMALLEST_PART = 2.5e4, USUAL_PART = 4e5, WORTH_WAKING = 6e5
# A part should take this many cycles for each of its sums, so that adding them up costs little.
cdef double SMALLEST_PER_SUM = 20, USUAL_PER_SUM = 200
# What loading costs for each row, besides a cycle for each column.
cdef double LOAD_CYCLES = 4
# The costs of a Gram matrix: dense products, scattered ones, and the factor for double-double.
cdef double PRODUCTS_PER_CYCLE = 8, SCATTER_CYCLES = 2, PRECISE_COST = 8
# Rounding grows with the rows that a part adds up in plain float64.
cdef double USUAL_ROWS = 32768
# The parts of one round keep their sums side by side, in at most this many doubles, and parts for each thread.
cdef Py_ssize_t ROUND_DOUBLES = 1 << 19, ROUND_PARTS = 256
# The threads share the adding of those, this many at a time.
cdef Py_ssize_t SLICE = 1 << 14
# Data this small is likely to be in a cache already, so prefetching it only costs.
cdef Py_ssize_t CACHED_VALUES = 1 << 18

cdef struct Round:
    const Pass* task
    Tile* tiles  # one for each worker
    Py_ssize_t ntiles, nparts, first, count  # this round has `count` parts from the first on
    double* sums
    Py_ssize_t stride
    double* hi
    double* lo


cdef double gram_cycles(const Columns* design, int flags) noexcept nogil:
    cdef Py_ssize_t dense, slots
    dense, slots = tile_shape(design, flags)
    cdef double cycles = dense * dense / (2 * PRODUCTS_PER_CYCLE) + SCATTER_CYCLES * slots * (dense + slots)
    return cycles * (PRECISE_COST if flags & PRECISE else 1)


cdef double digest(Tile* tile) noexcept nogil:
    cdef uint64_t value = hash_values(tile)
    # Mix the bits, as splitmix64 does, with the tile's position.
    value = (value ^ (value >> 29)) * (2 * <uint64_t>tile.start + 1) * <uint64_t>0xBF58476D1CE4E5B9ULL
    # 28 bits, so that the sum over 2²⁵ tiles is still exact.
    return <double>(value >> 36)


cdef void visit_tiles(const Pass* task, Tile* tile, Py_ssize_t first, Py_ssize_t last, double* hi,
                      double* lo) noexcept nogil:
    cdef Py_ssize_t t, start, nrows = tile.design.nrows, step = tile.capacity * tile.design.every
    cdef bint distant = nrows * tile.dense > CACHED_VALUES
    for t in range(first, last):
        start = t * step
        if distant:
            look_ahead(tile, start + step, min(tile.capacity, nrows - start - step))
        tile.start, tile.count = start, min(tile.capacity, nrows - start)
        if not tile.flags & UNLOADED:
            load(tile, start, tile.count)
        task.visit(task.args, tile, hi, lo)
        give_back(tile, tile.lendable)


cdef inline Py_ssize_t first_tile(const Round* plan, Py_ssize_t part) noexcept nogil:
    """The longer parts come first, so that those of one round end together."""
    return part * (plan.ntiles // plan.nparts) + min(part, plan.ntiles % plan.nparts)


cdef void visit_part(void* context, Py_ssize_t item, Py_ssize_t worker) noexcept nogil:
    cdef Round* plan = <Round*>context
    cdef Py_ssize_t part = plan.first + item
    cdef double* hi = plan.sums + item * plan.stride
    cdef Tile tile = plan.tiles[worker]  # on this thread's stack, so that no cache line is shared
    memset(hi, 0, plan.stride * sizeof(double))
    visit_tiles(plan.task, &tile, first_tile(plan, part), first_tile(plan, part + 1), hi,
                hi + plan.task.size if plan.task.flags & PRECISE else NULL)


cdef void add_slice(void* context, Py_ssize_t item, Py_ssize_t worker) noexcept nogil:
    """Add a slice of the round's sums to the totals."""
    cdef const Round* plan = <const Round*>context
    cdef Py_ssize_t i, j, size = plan.task.size, start = item * SLICE, count = min(SLICE, size - start)
    cdef double* hi = plan.hi + start
    cdef const double* sums
    if plan.first == 0:
        clear(plan.hi, plan.lo, start, count)
    for i in range(plan.count):
        sums = plan.sums + i * plan.stride + start
        if plan.lo != NULL:
            leaves.dd_add(hi, plan.lo + start, sums, sums + size if plan.task.flags & PRECISE else NULL, count)
        else:
            for j in range(count):
                hi[j] += sums[j]


cdef inline void clear(double* hi, double* lo, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    if count:
        memset(hi + start, 0, count * sizeof(double))
    if lo != NULL:
        memset(lo + start, 0, count * sizeof(double))


cdef Py_ssize_t count_parts(double rows, double cycles, Py_ssize_t size) noexcept nogil:
    """Enough parts to share out evenly, each worth far more than adding its sums."""
    cdef double parts = rows * cycles / max(min(USUAL_PART, USUAL_ROWS * cycles), USUAL_PER_SUM * size)
    cdef double most = rows * cycles / max(SMALLEST_PART, SMALLEST_PER_SUM * size)
    if parts >= 8:  # A multiple of 4 divides evenly among the usual numbers of cores.
        return <Py_ssize_t>parts & ~3
    return 8 if most >= 8 else 4 if most >= 4 else 2 if most >= 2 else 1


cdef Status sweep_whole(const Columns* design, const Pass* task, Py_ssize_t ntiles, double* hi, double* lo,
                        Work* work) noexcept nogil:
    """As one part, straight into the totals."""
    cdef Mark mark = work.top
    cdef Tile tile
    open_tile(&tile, design, task.shift, task.flags, work)
    if not work.failed:
        clear(hi, lo, 0, task.size)
        visit_tiles(task, &tile, 0, ntiles, hi, lo)
    release(work, mark)
    return NO_MEMORY if work.failed else OK


cdef Status sweep(const Columns* design, const Pass* task, double* hi, double* lo, Work* work) noexcept nogil:
    cdef Py_ssize_t step = tile_rows(design, task.flags) * design.every
    if 0 < design.nrows <= step:  # Planning would be a large share of the work.
        return sweep_whole(design, task, 1, hi, lo, work)
    cdef Round plan
    cdef Mark mark = work.top
    cdef Status status = OK
    cdef bint precise = task.flags & PRECISE
    cdef Py_ssize_t i, size = task.size
    cdef double rows = <double>design.nrows / design.every
    cdef double cycles = task.cycles + LOAD_CYCLES + tile_shape(design, task.flags)[0]
    plan.task, plan.first, plan.hi, plan.lo = task, 0, hi, lo
    plan.ntiles = (design.nrows + step - 1) // step
    plan.nparts = max(1, min(count_parts(rows, cycles, size), plan.ntiles))
    if plan.nparts == 1:
        return sweep_whole(design, task, plan.ntiles, hi, lo, work)
    plan.stride = (size * (1 + precise) + 15) & ~7  # whole cache lines, and a gap between parts
    cdef Py_ssize_t threads = min(work.threads, plan.nparts)
    cdef Py_ssize_t each = max(1, min(ROUND_DOUBLES // plan.stride // threads, ROUND_PARTS))
    cdef Py_ssize_t together = min(threads * each, plan.nparts) if threads > 1 else 1

    plan.tiles = <Tile*>take(work, threads * sizeof(Tile))
    plan.sums = doubles(work, together * plan.stride)
    if not work.failed:
        for i in range(threads):
            open_tile(&plan.tiles[i], design, task.shift, task.flags, work)
    if work.failed:
        release(work, mark)
        return NO_MEMORY
    while status == OK and plan.first < plan.nparts:
        plan.count = min(together, plan.nparts - plan.first)
        status = run(work, threads, visit_part, &plan, plan.count, rows * cycles < WORTH_WAKING)
        if status == OK:
            status = run(work, threads, add_slice, &plan, (size + SLICE - 1) // SLICE, True)
        plan.first += plan.count
    release(work, mark)
    return status
