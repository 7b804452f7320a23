from libc.string cimport memcpy

from fastreg.kernels.data.moments cimport State, open_state, state_doubles
from fastreg.kernels.data.tiles cimport EXPAND, PRECISE, load, open_tile
from fastreg.kernels.drivers.fitting cimport open_fit
from fastreg.kernels.drivers.windows cimport entering, leaving, leaving_stages
from fastreg.kernels.linalg.dd cimport DD, dd, multiply
from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.work cimport NO_MEMORY, doubles, zeros
from fastreg.kernels.solvers.ols cimport solve_state


cdef void add_row(Exact* exact, Py_ssize_t i, double* buffer) noexcept nogil:
    """Add a row of the loaded tile to a state."""
    cdef Tile* tile = &exact.tile
    cdef Py_ssize_t j, q = tile.dense + 1
    cdef double* row = exact.row
    cdef State state
    cdef DD factor
    open_state(&state, q - 2, buffer)
    state.census.positive += tile.weight[i] > 0
    for j in range(q):
        row[j], row[q + j] = tile.z[j * tile.ld + i], tile.low[j * tile.ld + i]
    for j in range(q):
        factor = multiply(dd(row[j], row[q + j]), dd(tile.weight[i], 0))
        leaves.dd_axpy(state.hi + j * q, state.lo + j * q, factor.hi, factor.lo, row, row + q, q)


cdef bint begin(Exact* exact, Py_ssize_t stage, Work* work) noexcept nogil:
    cdef const Segment* s = exact.segment
    cdef Py_ssize_t t, i, start, count, ncols = s.design.ncols, size = state_doubles(ncols)
    cdef Py_ssize_t stages = max(leaving_stages(s), stage)
    exact.head, exact.later = zeros(work, size), zeros(work, (leaving_stages(s) + 1) * size)
    exact.tails, exact.sum = doubles(work, (min(s.step, s.window) + 1) * size), doubles(work, size)
    exact.row, exact.reached, exact.stage = doubles(work, 2 * (ncols + 2)), s.pivot, -1
    open_fit(&exact.fit, ncols + 1, work)
    open_tile(&exact.tile, s.design, s.shift, PRECISE | EXPAND, work)
    for t in range(stages - 1, stage if not work.failed else stages, -1):
        memcpy(exact.later + t * size, exact.later + (t + 1) * size, size * sizeof(double))
        start, count = leaving(s, t)
        load(&exact.tile, start, count)
        for i in range(count):
            add_row(exact, i, exact.later + t * size)
    return not work.failed


cdef void enter_stage(Exact* exact, Py_ssize_t stage) noexcept nogil:
    """Set the tails, catch up with the head, and load the entering rows."""
    cdef const Segment* s = exact.segment
    cdef Py_ssize_t i, start, count, size = state_doubles(s.design.ncols)
    start, count = leaving(s, stage)
    if count:
        memcpy(exact.tails + count * size, exact.later + (stage + 1) * size, size * sizeof(double))
        load(&exact.tile, start, count)
    for i in range(count - 1, -1, -1):
        memcpy(exact.tails + i * size, exact.tails + (i + 1) * size, size * sizeof(double))
        add_row(exact, i, exact.tails + i * size)
    start, count = entering(s, stage)
    while exact.reached < start:
        load(&exact.tile, exact.reached, min(s.step, start - exact.reached))
        for i in range(exact.tile.count):
            add_row(exact, i, exact.head)
        exact.reached += exact.tile.count
    load(&exact.tile, start, count)
    exact.stage = stage


cdef Status solve_exactly(Exact* exact, Py_ssize_t stage, Py_ssize_t lane, Work* work) noexcept nogil:
    cdef const Segment* s = exact.segment
    cdef Py_ssize_t ncols = s.design.ncols, size = state_doubles(ncols)
    cdef State state, tail
    if work.failed or (exact.head == NULL and not begin(exact, stage, work)):
        return NO_MEMORY
    if exact.stage != stage:
        enter_stage(exact, stage)
    while exact.reached <= exact.tile.start + lane:
        add_row(exact, exact.reached - exact.tile.start, exact.head)
        exact.reached += 1
    memcpy(exact.sum, exact.head, size * sizeof(double))
    open_state(&state, ncols, exact.sum)
    memcpy(state.shift, s.shift, state.side * sizeof(double))
    if lane < leaving(s, stage)[1]:
        open_state(&tail, ncols, exact.tails + lane * size)
        state.census.positive += tail.census.positive
        leaves.dd_add(state.hi, state.lo, tail.hi, tail.lo, state.side * state.side)
    return solve_state(&state, s.design.intercept, &exact.fit, work)
