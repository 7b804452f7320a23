"""The sums of many windows at once, and their solutions."""
from libc.math cimport INFINITY, fabs, floor
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.data.tiles cimport EXPAND, is_weighted, open_tile
from fastreg.kernels.drivers.windows cimport entering, leaving, leaving_tile, leaving_tiles, load_rows, set_decay
from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.work cimport doubles, zeros

# Variation below this share of a column's shift may be the rounding of the inputs, so it counts as inflation.
cdef double SHIFT_ROUNDING = 1e-12

# Running sums over the rows of a tile. Forward, lane i of `out` is set to `start` plus the rows up to i.
# Backward, which is when `start` is NULL, the rows from i on are added to it.
cdef struct Scan:
    const double* start
    double* out


cdef void open_lanes(Lanes* lanes, const Columns* design, const Windows* windows, Work* work) noexcept nogil:
    cdef Py_ssize_t m = design.ncols + 1, entries = entry(m + 2, 0)
    cdef Py_ssize_t tallies = MEAT + entry(m, 0) if windows.halflife else DECAY
    lanes.m, lanes.nsums, lanes.shift = m, tallies + entry(m + 1, 0), zeros(work, m + 1)
    open_tile(&lanes.tile, design, lanes.shift, EXPAND, work)
    cdef Py_ssize_t ld = lanes.tile.ld
    lanes.ld, lanes.sums, lanes.swept = ld, zeros(work, (tallies + entries) * ld), doubles(work, entries * ld)
    lanes.products = lanes.sums + tallies * ld
    lanes.tails = doubles(work, lanes.nsums * ld) if windows.first != NULL else NULL
    lanes.inflation, lanes.term_size, lanes.squares = doubles(work, ld), doubles(work, ld), doubles(work, ld)
    lanes.last_decay, lanes.decay = doubles(work, ld), doubles(work, ld)
    lanes.weight, lanes.weighted = doubles(work, ld), doubles(work, ld)
    lanes.totals, lanes.head = doubles(work, lanes.nsums), doubles(work, 2 * lanes.nsums)
    lanes.start, lanes.sweep_scratch = doubles(work, lanes.nsums), doubles(work, 8 * (entries + m + 2))


cdef inline void scan_sum(Lanes* lanes, Scan scan, Py_ssize_t e, const double* a, const double* b) noexcept nogil:
    cdef bint backward = scan.start == NULL
    lanes.totals[e] = leaves.running(a, b, lanes.tile.rows, backward, 0 if backward else scan.start[e],
                                     scan.out + e * lanes.ld)


cdef inline double* multiply(const double* a, const double* b, Py_ssize_t rows, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows):
        out[i] = a[i] * b[i]
    return out


cdef void scan_products(Lanes* lanes, Scan scan, Py_ssize_t first, const double* weight,
                        Py_ssize_t columns) noexcept nogil:
    """The lower triangle of Σ weight·zzᵀ, as the sums from `first` on."""
    cdef const double* z = lanes.tile.z
    cdef const double* left
    cdef Py_ssize_t a, b, ld = lanes.ld
    for a in range(columns):
        left = z + a * ld if weight == z else multiply(weight, z + a * ld, lanes.tile.rows, lanes.weighted)
        for b in range(a + 1):
            scan_sum(lanes, scan, first + entry(a, b), left, z + b * ld)


cdef const double* observations(Lanes* lanes) noexcept nogil:
    """How many observations each loaded row is."""
    cdef const Tile* tile = &lanes.tile
    cdef double* out = lanes.weighted
    cdef Py_ssize_t i
    if not is_weighted(tile.design):
        return tile.z
    for i in range(tile.rows):
        out[i] = -INFINITY if tile.weight_each[i] < 0 else tile.repeats[i] if tile.weight[i] > 0 else 0
    if tile.design.counts.data != NULL:
        for i in range(tile.count):
            if tile.repeats[i] < 0 or tile.repeats[i] > floor(tile.repeats[i]):
                out[i] = -INFINITY
    return out


cdef void scan_rows(Lanes* lanes, const Segment* s, (Py_ssize_t, Py_ssize_t) rows, Scan scan) noexcept nogil:
    """Load `rows`, a start and a count, and scan every sum. Sets the totals."""
    cdef Tile* tile = &lanes.tile
    cdef Py_ssize_t m = lanes.m, products = lanes.nsums - entry(m + 1, 0)
    load_rows(s.windows, tile, rows[0], rows[1])
    scan_sum(lanes, scan, OBSERVATIONS, observations(lanes), tile.z)
    scan_sum(lanes, scan, ROWS_IN_USE, tile.z, tile.z)
    if not s.windows.halflife:
        scan_products(lanes, scan, products, tile.weight, m + 1)
        return
    set_decay(s, tile, lanes.decay)
    scan_sum(lanes, scan, DECAY, multiply(observations(lanes), lanes.decay, tile.rows, lanes.weight), tile.z)
    scan_sum(lanes, scan, DECAY_SQUARED, lanes.weight, lanes.decay)
    scan_products(lanes, scan, products, multiply(tile.weight, lanes.decay, tile.rows, lanes.weight), m + 1)
    scan_products(lanes, scan, MEAT, multiply(lanes.weight, lanes.decay, tile.rows, lanes.weight), m)


cdef void begin_segment(Lanes* lanes, const Segment* s, Work* work) noexcept nogil:
    cdef Py_ssize_t t, e, i, j, m = lanes.m, nsums = lanes.nsums, tiles = leaving_tiles(s)
    cdef double* constant
    lanes.later, lanes.tails_tile = zeros(work, max(tiles, 1) * nsums), -1
    if work.failed:
        return
    for t in range(tiles - 1, 0, -1):
        scan_rows(lanes, s, leaving(s, t), Scan(NULL, lanes.sums))
        for e in range(nsums):
            lanes.later[(t - 1) * nsums + e] = lanes.later[t * nsums + e] + lanes.totals[e]
    for j in range(m + 1):
        constant = lanes.products + entry(m + 1, j) * lanes.ld
        for i in range(min(s.step, s.stop - s.pivot)):
            constant[i] = -lanes.shift[j] if j else 1
    memset(lanes.head, 0, 2 * nsums * sizeof(double))


cdef void sum_tails(Lanes* lanes, const Segment* s, Py_ssize_t tile) noexcept nogil:
    cdef Py_ssize_t e, i
    cdef double later
    for e in range(lanes.nsums):
        later = lanes.later[tile * lanes.nsums + e]
        for i in range(lanes.ld):
            lanes.tails[e * lanes.ld + i] = later
    scan_rows(lanes, s, leaving(s, tile), Scan(NULL, lanes.tails))
    lanes.tails_tile = tile


cdef void gather_tails(Lanes* lanes, const Segment* s, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    """Add its tail to each window of a stage, taking together those that start in the same leaving tile."""
    cdef const int64_t* first = s.windows.first + start
    cdef Py_ssize_t e, i, tile, tile_start, tile_count, low, high = 0
    cdef const double* tails
    cdef double* sums
    while high < count and first[high] < s.pivot:
        tile, low = leaving_tile(s, first[high]), high
        tile_start, tile_count = leaving(s, tile)
        while high < count and first[high] < tile_start + tile_count:
            high += 1
        if tile != lanes.tails_tile:
            sum_tails(lanes, s, tile)
        for e in range(lanes.nsums):
            sums, tails = lanes.sums + e * lanes.ld, lanes.tails + e * lanes.ld
            for i in range(low, high):
                sums[i] += tails[first[i] - tile_start]


cdef void sum_stage(Lanes* lanes, const Segment* s, Py_ssize_t stage) noexcept nogil:
    cdef Py_ssize_t e, start, count, nsums = lanes.nsums
    # With a fixed length, window i of the stage starts at row i of the leaving tile with the same number.
    cdef bint in_step = s.windows.first == NULL and stage < leaving_tiles(s)
    for e in range(nsums):
        lanes.start[e] = lanes.head[e] + (lanes.later[stage * nsums + e] if in_step else 0)
    start, count = entering(s, stage)
    scan_rows(lanes, s, (start, count), Scan(lanes.start, lanes.sums))
    leaves.dd_add(lanes.head, lanes.head + nsums, lanes.totals, NULL, nsums)
    if s.windows.halflife:
        memcpy(lanes.last_decay, lanes.decay, count * sizeof(double))
    if in_step:
        scan_rows(lanes, s, leaving(s, stage), Scan(NULL, lanes.sums))
    elif s.windows.first != NULL:
        gather_tails(lanes, s, start, count)


cdef inline double* swept_entry(const Lanes* lanes, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return lanes.swept + entry(max(a, b), min(a, b)) * lanes.ld


cdef void apply_sandwich(Lanes* lanes, Py_ssize_t j, Py_ssize_t first, Py_ssize_t rows) noexcept nogil:
    """Replace variance j with hᵀ·meat·h, where h is row j of the inverse, from column `first` on."""
    cdef double* variance = lanes.weight
    cdef double* half_product = lanes.weighted  # of h with the meat's lower triangle
    cdef const double* meat
    cdef const double* h
    cdef Py_ssize_t a, b, i
    memset(variance, 0, rows * sizeof(double))
    for a in range(first, lanes.m):
        meat, h = lanes.sums + (MEAT + entry(a, a)) * lanes.ld, swept_entry(lanes, j, a)
        for i in range(rows):
            half_product[i] = 0.5 * meat[i] * h[i]
        for b in range(first, a):
            meat, h = lanes.sums + (MEAT + entry(a, b)) * lanes.ld, swept_entry(lanes, j, b)
            for i in range(rows):
                half_product[i] += meat[i] * h[i]
        h = swept_entry(lanes, j, a)
        for i in range(rows):
            variance[i] -= 2 * half_product[i] * h[i]
    memcpy(swept_entry(lanes, j, j), variance, rows * sizeof(double))


cdef void solve_stage(Lanes* lanes, const Segment* s, const char* skip, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j, m = lanes.m, ld = lanes.ld, rows = (count + 7) & ~7
    cdef const double* weight_sum = lanes.products
    cdef const double* square = lanes.products + entry(m, m) * ld
    cdef const double* variance
    cdef const double* coef
    cdef double* inflation = lanes.inflation
    cdef double* term_size = lanes.term_size
    cdef double* squares = lanes.squares
    cdef double rounding
    leaves.sweep_rows(lanes.products, ld, rows, m + 2, m, skip, lanes.swept, lanes.sweep_scratch)
    for i in range(rows):
        inflation[i] = 0
        term_size[i] = squares[i] = square[i]
    for j in range(m):
        square, variance = lanes.products + entry(j, j) * ld, lanes.swept + entry(j, j) * ld
        coef, rounding = lanes.swept + entry(m, j) * ld, (SHIFT_ROUNDING * lanes.shift[j]) ** 2
        for i in range(rows):
            squares[i] += square[i]
        if not skip[j]:
            for i in range(rows):
                inflation[i] += fabs(variance[i] * (square[i] + rounding * weight_sum[i]))
            for i in range(rows):
                term_size[i] += coef[i] * coef[i] * square[i]
    if s.windows.halflife:
        for j in range(1, m):
            apply_sandwich(lanes, j, skip[0], rows)
        if not skip[0]:
            apply_sandwich(lanes, m + 1, 0, rows)
