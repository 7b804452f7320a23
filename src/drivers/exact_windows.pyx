from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.data.moments cimport input_rounding, open_state, state_doubles
from fastreg.kernels.data.tiles cimport EXPAND, PRECISE, open_tile
from fastreg.kernels.drivers.fitting cimport open_fit
from fastreg.kernels.drivers.windows cimport first_row, leaving, leaving_tile, leaving_tiles, load_rows, set_decay
from fastreg.kernels.estimates.cholesky cimport unwhiten
from fastreg.kernels.linalg.dd cimport DD, add, dd, multiply
from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.work cimport NO_MEMORY, doubles, zeros
from fastreg.kernels.solvers.ols cimport solve_state


cdef void load_exactly(Exact* exact, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    load_rows(exact.segment.windows, &exact.tile, start, count)
    if exact.segment.windows.halflife:
        set_decay(exact.segment, &exact.tile, exact.decay)


cdef void add_row(Exact* exact, Py_ssize_t i, double* sums) noexcept nogil:
    """Add a row of the loaded tile."""
    cdef Tile* tile = &exact.tile
    cdef Py_ssize_t j, part, q = tile.dense + 1, state_size = state_doubles(q - 2)
    cdef double* row = exact.row
    cdef double weight = tile.weight[i]
    cdef State state
    cdef DD factor
    for j in range(q):
        row[j], row[q + j] = tile.z[j * tile.ld + i], tile.low[j * tile.ld + i]
    for part in range(exact.size // state_size):
        open_state(&state, q - 2, sums + part * state_size)
        if exact.segment.windows.halflife:
            weight *= exact.decay[i]
        if weight > 0:
            state.census.positive += tile.repeats[i]
        for j in range(q):
            factor = multiply(dd(row[j], row[q + j]), dd(weight, 0))
            leaves.dd_axpy(state.hi + j * q, state.lo + j * q, factor.hi, factor.lo, row, row + q, q)


cdef bint begin(Exact* exact, Py_ssize_t last, Work* work) noexcept nogil:
    """Take memory, and sum the leaving tiles that come after the start of the first window wanted."""
    cdef const Segment* s = exact.segment
    cdef Py_ssize_t t, i, start, count, ncols = s.design.ncols, tiles = leaving_tiles(s)
    cdef Py_ssize_t size = state_doubles(ncols) * (2 if s.windows.halflife else 1)
    exact.size, exact.reached, exact.tails_tile = size, s.pivot, -1
    exact.head, exact.later = zeros(work, size), zeros(work, (tiles + 1) * size)
    exact.tails, exact.window = doubles(work, (leaving(s, 0)[1] + 1) * size), doubles(work, size)
    exact.row, exact.decay = doubles(work, 4 * (ncols + 2)), doubles(work, s.step)
    open_fit(&exact.fit, ncols + 1, work)
    exact.fit.input_rounding = input_rounding(s.design, work)
    open_tile(&exact.tile, s.design, s.shift, PRECISE | EXPAND, work)
    if work.failed:
        return False
    for t in range(tiles - 1, leaving_tile(s, first_row(s.windows, s.origin, last)), -1):
        memcpy(exact.later + t * size, exact.later + (t + 1) * size, size * sizeof(double))
        start, count = leaving(s, t)
        load_exactly(exact, start, count)
        for i in range(count):
            add_row(exact, i, exact.later + t * size)
    exact.tile.start = exact.tile.count = 0
    return True


cdef double* tail_from(Exact* exact, Py_ssize_t first) noexcept nogil:
    """The sums of the rows from this one up to the pivot."""
    cdef Py_ssize_t i, start, count, size = exact.size, tile = leaving_tile(exact.segment, first)
    start, count = leaving(exact.segment, tile)
    if tile != exact.tails_tile:
        memcpy(exact.tails + count * size, exact.later + (tile + 1) * size, size * sizeof(double))
        load_exactly(exact, start, count)
        for i in range(count - 1, -1, -1):
            memcpy(exact.tails + i * size, exact.tails + (i + 1) * size, size * sizeof(double))
            add_row(exact, i, exact.tails + i * size)
        exact.tails_tile = tile
    return exact.tails + (first - start) * size


cdef void extend_head(Exact* exact, Py_ssize_t last) noexcept nogil:
    cdef const Segment* s = exact.segment
    while exact.reached <= last:
        if exact.reached >= exact.tile.start + exact.tile.count:
            load_exactly(exact, exact.reached, min(s.step, s.stop - exact.reached))
        add_row(exact, exact.reached - exact.tile.start, exact.head)
        exact.reached += 1


cdef void add_sums(Exact* exact, double* sums, double* others) noexcept nogil:
    cdef Py_ssize_t part, ncols = exact.segment.design.ncols, state_size = state_doubles(ncols)
    cdef State state, other
    for part in range(exact.size // state_size):
        open_state(&state, ncols, sums + part * state_size)
        open_state(&other, ncols, others + part * state_size)
        state.census.positive += other.census.positive
        leaves.dd_add(state.hi, state.lo, other.hi, other.lo, state.side * state.side)


cdef Status solve_exactly(Exact* exact, Py_ssize_t last, Work* work) noexcept nogil:
    cdef const Segment* s = exact.segment
    cdef Py_ssize_t first = first_row(s.windows, s.origin, last)
    if work.failed or (exact.head == NULL and not begin(exact, last, work)):
        return NO_MEMORY
    extend_head(exact, last)
    memcpy(exact.window, exact.head, exact.size * sizeof(double))
    if first < s.pivot:
        add_sums(exact, exact.window, tail_from(exact, first))
    open_state(&exact.state, s.design.ncols, exact.window)
    memcpy(exact.state.shift, s.shift, exact.state.side * sizeof(double))
    return solve_state(&exact.state, s.design.intercept, &exact.fit, work)


cdef void set_sandwich_errors(Exact* exact, double scale) noexcept nogil:
    cdef Estimate* fit = &exact.fit
    cdef Py_ssize_t a, j, m = fit.m, q = m + 1
    # Each is a vector's high parts and then its low parts.
    cdef double* bread = exact.row
    cdef double* product = exact.row + 2 * q
    cdef State meat
    cdef DD variance
    open_state(&meat, m - 1, exact.window + exact.size // 2)
    for j in range(m):
        if fit.root[j * m + j] == 0:
            continue
        for a in range(m):
            product[a] = fit.root[a * m + j] if j else fit.origin[a]
        memset(bread, 0, 2 * q * sizeof(double))
        unwhiten(fit, product, bread, bread + q)
        memset(product, 0, 2 * q * sizeof(double))
        for a in range(m):
            leaves.dd_axpy(product, product + q, bread[a], bread[q + a], meat.hi + a * q, meat.lo + a * q, m)
        variance = dd(0, 0)
        for a in range(m):
            variance = add(variance, multiply(dd(bread[a], bread[q + a]), dd(product[a], product[q + a])))
        fit.bse[j] = sqrt(scale * variance.hi)
