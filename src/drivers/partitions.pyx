"""The least sum of squares of a series that is cut into regimes, by Bai and Perron's dynamic programme.

A row of `series` holds the regressors and the response, times the root of the weight. Each segment's sum of
squares comes from the one that is a row shorter, by Givens rotations without square roots (Gentleman, 1973), and
is used at once. So no table of the segments is kept.
"""
from libc.math cimport INFINITY

from fastreg.kernels.runtime.work cimport OK, Job, Work, doubles, interrupted, run

import numpy as np

cdef enum:
    # Segments with this many adjacent ends grow side by side, which fills the vector units and hides the divisions.
    ENDS = 16
    ROWS_BETWEEN_LOOKS = 4096  # for Ctrl-C

cdef struct Lanes:
    double of[ENDS]

# XᵀWX = Rᵀ·diag(pivots)·R for a unit upper triangle R, which has the response as a last column.
cdef struct Factors:
    Py_ssize_t k
    Lanes* pivots
    Lanes* triangle  # by rows, without the diagonal
    Lanes* row  # what the rotations have left of the new row
    Lanes ssr

cdef struct Programme:
    const double* series
    const unsigned char* cuttable  # whether a regime may end before each row
    Py_ssize_t nrows, k, shortest, levels
    double ridge
    double* best  # levels × (nrows + 1): the least sum of squares of the first rows, with 0, 1, … breaks
    Py_ssize_t first, last  # the ends that are being worked on
    double* scratch
    Py_ssize_t stride  # of each worker's scratch
    Work* work


cdef inline Py_ssize_t factor_lanes(Py_ssize_t k) noexcept nogil:
    return 2 * k + 1 + k * (k + 1) // 2


cdef void open_factors(Factors* factors, Py_ssize_t k, double ridge, Lanes* memory) noexcept nogil:
    """The pivots start at `ridge`, so that a column which is only rounding in a segment explains nothing there."""
    cdef Py_ssize_t j, lane
    factors.k, factors.pivots, factors.row, factors.triangle = k, memory, memory + k, memory + 2 * k + 1
    for lane in range(ENDS):
        factors.ssr.of[lane] = 0
        for j in range(factor_lanes(k)):
            memory[j].of[lane] = ridge if j < k else 0


cdef inline void add_row(Factors* factors, const double* values, Py_ssize_t first_lane) noexcept nogil:
    """Add a row to the segments from `first_lane` on."""
    cdef Lanes weight, cosine, sine, leading, pivot, entry, old
    cdef Lanes* triangle = factors.triangle
    cdef Py_ssize_t j, t, lane, k = factors.k
    cdef double grown, inverse, value
    for j in range(k + 1):
        value = values[j]
        for lane in range(ENDS):
            factors.row[j].of[lane] = value
    for lane in range(ENDS):
        weight.of[lane] = 1
    for lane in range(first_lane):
        weight.of[lane] = 0
    for j in range(k):
        leading, pivot = factors.row[j], factors.pivots[j]
        for lane in range(ENDS):
            value = weight.of[lane] * leading.of[lane]
            grown = pivot.of[lane] + value * leading.of[lane]
            inverse = 1 / grown
            cosine.of[lane], sine.of[lane] = pivot.of[lane] * inverse, value * inverse
            factors.pivots[j].of[lane] = grown
            weight.of[lane] *= cosine.of[lane]
        for t in range(j + 1, k + 1):
            entry, old = factors.row[t], triangle[0]
            for lane in range(ENDS):
                factors.row[t].of[lane] = entry.of[lane] - leading.of[lane] * old.of[lane]
            for lane in range(ENDS):
                triangle.of[lane] = cosine.of[lane] * old.of[lane] + sine.of[lane] * entry.of[lane]
            triangle += 1
    entry = factors.row[k]
    for lane in range(ENDS):
        factors.ssr.of[lane] += weight.of[lane] * entry.of[lane] * entry.of[lane]


cdef inline void try_start(const Programme* plan, Py_ssize_t start, Lanes ssr, Lanes* least) noexcept nogil:
    """Let the last regime start at this row."""
    cdef Py_ssize_t breaks, lane
    cdef double before, total
    for breaks in range(1, plan.levels):
        before = plan.best[(breaks - 1) * (plan.nrows + 1) + start]
        if before == INFINITY:
            return
        for lane in range(ENDS):
            total = before + ssr.of[lane]
            least[breaks].of[lane] = total if total < least[breaks].of[lane] else least[breaks].of[lane]


cdef void settle_ends(void* context, Py_ssize_t item, Py_ssize_t worker) noexcept nogil:
    """Grow the last regime backwards from some adjacent ends, and keep the best start for each."""
    cdef const Programme* plan = <const Programme*>context
    cdef Py_ssize_t first = plan.first + item * ENDS, count = min(<Py_ssize_t>ENDS, plan.last - first)
    cdef Py_ssize_t start, lane, breaks, wanted = 0
    cdef Lanes* least = <Lanes*>(plan.scratch + worker * plan.stride)
    cdef Factors factors
    cdef Lanes ssr
    for lane in range(count):
        wanted += plan.cuttable[first + lane]
    if not wanted:
        return
    open_factors(&factors, plan.k, plan.ridge, least + plan.levels)
    for breaks in range(plan.levels):
        for lane in range(ENDS):
            least[breaks].of[lane] = INFINITY
    for start in range(first + count - 2, plan.shortest - 1, -1):
        add_row(&factors, plan.series + start * (plan.k + 1), max(start + 1 - first, 0))
        if start + plan.shortest < first + count:
            ssr = factors.ssr
            for lane in range(start + plan.shortest - first):  # These are still too short.
                ssr.of[lane] = INFINITY
            try_start(plan, start, ssr, least)
        if start % ROWS_BETWEEN_LOOKS == 0 and interrupted(plan.work, worker):
            return
    for breaks in range(1, plan.levels):
        for lane in range(count):
            if plan.cuttable[first + lane]:
                plan.best[breaks * (plan.nrows + 1) + first + lane] = least[breaks].of[lane]


def running_ssr(const double[:, :] series not None, double ridge):
    """The residual sum of squares of the first 0, 1, 2, … rows."""
    cdef Py_ssize_t i, k = series.shape[1] - 1
    if k < 1 or series.strides[1] != sizeof(double):
        raise ValueError("a row must hold regressors and a response, side by side")
    sums = np.zeros(series.shape[0] + 1)
    cdef double[::1] out = sums, memory = np.empty(factor_lanes(k) * ENDS)
    cdef Factors factors
    with nogil:
        open_factors(&factors, k, ridge, <Lanes*>&memory[0])
        for i in range(series.shape[0]):
            add_row(&factors, &series[i, 0], 0)
            out[i + 1] = factors.ssr.of[0]
    return sums


def least_ssr(const double[:, ::1] series not None, const unsigned char[::1] cuttable not None,
              Py_ssize_t shortest, Py_ssize_t levels, double ridge, threads=None):
    """For 0 to levels − 1 breaks, the least sum of squares of the first j rows, where another regime can follow.

    Elsewhere it is infinite. `cuttable` has a value for each j from 0 to the number of rows.
    """
    cdef Py_ssize_t n = series.shape[0], k = series.shape[1] - 1, stop = n - shortest + 1
    if not (0 < shortest <= n and levels > 0 and cuttable.shape[0] == n + 1):
        raise ValueError("the regimes do not fit the series")
    table = np.full((levels, n + 1), np.inf)
    table[0, shortest:stop] = np.where(cuttable, running_ssr(series, ridge), np.inf)[shortest:stop]
    cdef double[:, ::1] best = table
    cdef Job job = Job(threads, n * n, k + 2)
    cdef Programme plan = Programme(&series[0, 0], &cuttable[0], n, k, shortest, levels, ridge, &best[0, 0],
                                    2 * shortest, 0, NULL, (levels + factor_lanes(k) + 1) * ENDS, &job.work)
    with job, nogil:
        plan.scratch = doubles(&job.work, job.work.threads * plan.stride)
        # Ends that are less than a regime apart do not depend on each other.
        while levels > 1 and plan.first < stop and not job.work.failed:
            plan.last = min(plan.first + shortest, stop)
            if run(&job.work, job.work.threads, settle_ends, &plan, (plan.last - plan.first + ENDS - 1) // ENDS,
                   False) != OK:
                break
            plan.first = plan.last
    return table
