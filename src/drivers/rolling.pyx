"""Rolling and expanding least squares. The windows of a stage are solved together, one in each lane."""
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.moments cimport choose_shift, unusable_square
from fastreg.kernels.data.tiles cimport EXPAND, Columns, Tile, load, open_tile, read
from fastreg.kernels.drivers.exact_windows cimport Exact, solve_exactly
from fastreg.kernels.drivers.results cimport Results, Rows, record
from fastreg.kernels.drivers.windows cimport Segment, entering, leaving, leaving_stages
from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.work cimport (
    COLLINEAR,
    INVALID,
    NO_MEMORY,
    NONFINITE,
    OK,
    TOO_FEW_ROWS,
    Job,
    Mark,
    Status,
    Work,
    close_private,
    doubles,
    interrupted,
    open_private,
    release,
    run,
    zeros,
)

import numpy as np

cdef Py_ssize_t TASK_ROWS = 2048
# Float64 may lose this factor of precision in the variances, and the root of the second in the coefficients.
cdef double VARIANCE_LOSS = 1e5, COEFFICIENT_LOSS = 1e12

cdef struct Plan:
    const Columns* design
    const int64_t* offsets  # of each series, and the end of the last
    Py_ssize_t nseries, window, min_rows
    double light  # a weight too small for its row to serve as a shift
    const char* skip
    bint scatter  # write each window at its input row, not at its row of the design
    const Rows* out
    Work* work

# Lane i of vector `entry(a, b)` is a product of columns a and b over window i. After the design's columns
# comes (1, −shift), which the sweep turns into the intercept. One more vector counts the rows.
cdef struct Lanes:
    Py_ssize_t m, ld, nsums  # the products of the design's columns, and the count
    Tile tile
    double* sums
    double* counts
    double* swept
    double* scratch
    double* totals
    double* head  # high parts, then low parts
    double* shift


cdef inline Py_ssize_t entry(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return a * (a + 1) // 2 + b


cdef void open_lanes(Lanes* lanes, const Columns* design, Work* work) noexcept nogil:
    cdef Py_ssize_t m = design.ncols + 1, entries = entry(m + 2, 0)
    lanes.m, lanes.nsums, lanes.shift = m, entry(m + 1, 0) + 1, zeros(work, m + 1)
    open_tile(&lanes.tile, design, lanes.shift, EXPAND, work)
    lanes.ld = lanes.tile.ld
    lanes.sums, lanes.swept = zeros(work, entries * lanes.ld), doubles(work, entries * lanes.ld)
    lanes.counts, lanes.scratch = zeros(work, lanes.ld), doubles(work, 8 * (entries + m + 2))
    lanes.totals, lanes.head = doubles(work, lanes.nsums), doubles(work, 2 * lanes.nsums)


cdef void scan(Lanes* lanes, Py_ssize_t start, Py_ssize_t count, const double* tail) noexcept nogil:
    """Forward, from the head plus `tail`; or backward, onto the sums, if that is NULL. Sets the totals."""
    cdef Tile* tile = &lanes.tile
    cdef Py_ssize_t a, b, i, e = 0, ld = lanes.ld
    cdef bint backward = tail == NULL, weighted = tile.weight != tile.z
    cdef const double* left
    load(tile, start, count)
    for a in range(lanes.m + 1):
        left = tile.spare if weighted else tile.z + a * ld
        if weighted:
            for i in range(tile.rows):
                tile.spare[i] = tile.weight[i] * tile.z[a * ld + i]
        for b in range(a + 1):
            lanes.totals[e] = leaves.running(left, tile.z + b * ld, tile.rows, backward,
                                             0 if backward else lanes.head[e] + tail[e], lanes.sums + e * ld)
            e += 1
    if weighted:
        for i in range(tile.rows):
            tile.spare[i] = -INFINITY if tile.weight[i] < 0 else tile.weight[i] > 0
    lanes.totals[e] = leaves.running(tile.spare if weighted else tile.z, tile.z, tile.rows, backward,
                                     0 if backward else lanes.head[e] + tail[e], lanes.counts)


cdef void solve_lanes(Lanes* lanes, const char* skip, Py_ssize_t rows) noexcept nogil:
    """Sweeps, then sets three spare vectors: the sum of the variance inflations, the squared size of the
    terms that cancel in the residuals, and the sum of the columns' squares."""
    cdef Py_ssize_t i, j, m = lanes.m, ld = lanes.ld
    cdef double* inflation = lanes.tile.spare
    cdef double* size = inflation + ld
    cdef double* squares = size + ld
    cdef const double* square
    cdef const double* variance
    cdef const double* coef
    cdef double lost
    leaves.sweep_rows(lanes.sums, ld, rows, m + 2, m, skip, lanes.swept, lanes.scratch)
    square = lanes.sums + entry(m, m) * ld
    for i in range(rows):
        inflation[i] = 0
        size[i] = squares[i] = square[i]
    for j in range(m):
        square, variance = lanes.sums + entry(j, j) * ld, lanes.swept + entry(j, j) * ld
        # Variation within the rounding of a large shift counts as inflation too.
        coef, lost = lanes.swept + entry(m, j) * ld, (1e-12 * lanes.shift[j]) ** 2
        for i in range(rows):
            squares[i] += square[i]
        if not skip[j]:
            for i in range(rows):
                inflation[i] += fabs(variance[i] * (square[i] + lost * lanes.sums[i]))
            for i in range(rows):
                size[i] += coef[i] * coef[i] * square[i]


cdef inline void write_window(const Lanes* lanes, Py_ssize_t i, Py_ssize_t rank, bint intercept, const Rows* out,
                              Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t j, m = lanes.m, ld = lanes.ld, k = out.k
    cdef const double* swept = lanes.swept + i
    cdef const double* products = lanes.sums + entry(m, 0) * ld + i
    cdef double ssr = swept[entry(m, m) * ld], scale = ssr / (lanes.counts[i] - rank)
    out.status[row], out.loss[row] = OK, ssr
    if not k:
        return
    cdef double* params = out.params + row * k - (m - k)
    cdef double* bse = out.bse + row * k - (m - k)
    out.nobs[row], out.rank[row] = lanes.counts[i], rank
    out.rsquared[row] = 1 - ssr / (products[m * ld] - intercept * products[0] * products[0] / lanes.sums[i])
    for j in range(1, m):
        params[j], bse[j] = swept[entry(m, j) * ld], sqrt(-scale * swept[entry(j, j) * ld])
    if intercept:
        params[0], bse[0] = -swept[entry(m + 1, m) * ld], sqrt(-scale * swept[entry(m + 1, m + 1) * ld])


cdef void write_stage(const Plan* plan, Lanes* lanes, Exact* exact, Py_ssize_t stage, Work* work) noexcept nogil:
    cdef const Segment* s = exact.segment
    cdef const Columns* design = s.design
    cdef Py_ssize_t i, row, start, count, rank = 0, m = lanes.m, ld = lanes.ld
    cdef const double* inflation = lanes.tile.spare
    cdef const double* size = inflation + ld
    cdef const double* squares = size + ld
    cdef const double* ssr = lanes.swept + entry(m, m) * ld
    cdef double nobs
    cdef Status status
    for i in range(m):
        rank += not plan.skip[i]
    start, count = entering(s, stage)
    for i in range(count):
        row, nobs = design.rows[start + i] if plan.scatter else start + i, lanes.counts[i]
        if min(start + i + 1 - s.origin, s.window) < plan.min_rows:
            status = TOO_FEW_ROWS
        elif nobs < 0:
            status = INVALID
        elif squares[i] != 0 and unusable_square(squares[i]):
            status = NONFINITE
        elif nobs < rank:
            status = TOO_FEW_ROWS
        elif (inflation[i] < VARIANCE_LOSS and size[i] < VARIANCE_LOSS * ssr[i]
              and inflation[i] * size[i] * nobs < COEFFICIENT_LOSS * ssr[i]
              # R² depends on whether the columns span a constant.
              and (design.intercept or not plan.out.k or lanes.swept[i] > 1e-8 * lanes.sums[i])):
            write_window(lanes, i, rank, design.intercept, plan.out, row)
            continue
        else:
            status = solve_exactly(exact, stage, i, work)
        record(plan.out, row, status, &exact.fit if status <= COLLINEAR else NULL, False,
               nobs if nobs >= 0 else NAN)


cdef void fit_segment(const Plan* plan, Lanes* lanes, const Segment* s, Py_ssize_t anchor, Py_ssize_t worker,
                      Work* work) noexcept nogil:
    cdef Mark mark = work.top
    cdef Py_ssize_t t, j, i, start, count, m = lanes.m, nsums = lanes.nsums, stages = leaving_stages(s)
    cdef Columns pivot = s.design[0]
    cdef Exact exact
    cdef double* constant
    # Row t holds the sums of the rows that leave after stage t.
    cdef double* tails = zeros(work, max(stages, 1) * nsums)
    pivot.first, pivot.nrows, exact.segment, exact.head = anchor, 1, s, NULL
    if work.failed or choose_shift(&pivot, lanes.shift, work) == NO_MEMORY:
        return
    for t in range(stages - 1, 0, -1):
        start, count = leaving(s, t)
        scan(lanes, start, count, NULL)
        for j in range(nsums):
            tails[(t - 1) * nsums + j] = tails[t * nsums + j] + lanes.totals[j]
    for j in range(m + 1):
        constant = lanes.sums + entry(m + 1, j) * lanes.ld
        for i in range(min(s.step, s.stop - s.pivot)):
            constant[i] = -lanes.shift[j] if j else 1
    memset(lanes.head, 0, 2 * nsums * sizeof(double))
    for t in range((s.stop - s.pivot + s.step - 1) // s.step):
        start, count = entering(s, t)
        scan(lanes, start, count, tails + min(t, max(stages - 1, 0)) * nsums)
        leaves.dd_add(lanes.head, lanes.head + nsums, lanes.totals, NULL, nsums)
        i = lanes.tile.rows
        start, count = leaving(s, t)
        if count:
            scan(lanes, start, count, NULL)
        solve_lanes(lanes, plan.skip, i)
        write_stage(plan, lanes, &exact, t, work)
        if interrupted(plan.work, worker):
            break
    release(work, mark)


cdef Py_ssize_t find_anchor(const Plan* plan, Py_ssize_t row, Py_ssize_t last) noexcept nogil:
    """The first row on the way to `last` that is not light, or else the heaviest. A light row may hold anything."""
    cdef double weight[8]
    cdef double most = 0
    cdef Py_ssize_t best = row
    while plan.design.weights.data != NULL:
        read(plan.design, &plan.design.weights, row, 1, 0, weight, NULL)
        if weight[0] > most:
            best, most = row, weight[0]
        if most > plan.light or row == last:
            break
        row += 1 if last > row else -1
    return best


cdef void fit_anchored(const Plan* plan, Lanes* lanes, Segment* s, Py_ssize_t worker, Work* work) noexcept nogil:
    """If the pivot is light, the shift is a later row for the windows that hold it, and an earlier for the rest."""
    cdef Py_ssize_t later = find_anchor(plan, s.pivot, s.stop - 1)
    cdef Py_ssize_t earlier = find_anchor(plan, s.pivot, max(s.origin, s.pivot - s.window + 1))
    if later > s.pivot:
        fit_segment(plan, lanes, s, later, worker, work)
        s.stop = later
    fit_segment(plan, lanes, s, earlier, worker, work)


cdef void run_task(void* context, Py_ssize_t item, Py_ssize_t worker) noexcept nogil:
    """The segments that start in a range of rows."""
    cdef const Plan* plan = <const Plan*>context
    cdef Py_ssize_t low = item * TASK_ROWS, high = min(low + TASK_ROWS, plan.design.nrows)
    cdef Py_ssize_t middle, series = 0, past = plan.nseries
    cdef Segment s
    cdef Lanes lanes
    cdef Work work
    cdef void* buffer = open_private(&work)
    while past - series > 1:
        middle = (series + past) // 2
        series, past = (middle, past) if plan.offsets[middle] <= low else (series, middle)
    lanes.m = 0
    while series < plan.nseries and plan.offsets[series] < high:
        s.origin, past = plan.offsets[series], plan.offsets[series + 1]
        s.pivot = s.origin + max(low - s.origin + plan.window - 1, 0) // plan.window * plan.window
        while s.pivot < min(high, past) and not (work.failed or plan.work.stopped):
            if not lanes.m:
                open_lanes(&lanes, plan.design, &work)
            s.design, s.shift, s.window, s.step = plan.design, lanes.shift, plan.window, lanes.tile.capacity
            s.stop = min(s.pivot + s.window, past)
            fit_anchored(plan, &lanes, &s, worker, &work)
            s.pivot += s.window
        series += 1
    if work.failed:
        plan.work.failed = True
    close_private(&work, buffer)


def fit(Design design not None, offsets, Py_ssize_t window, Py_ssize_t min_rows, double heaviest,
        threads=None, skip=None):
    """Fit the window that ends at each row, within each run of rows that `offsets` marks.

    `heaviest` is the largest weight. The results are in the order of the input rows, all of which the design
    must use. But given `skip`, a mask of the columns to leave out, they are in the design's order and hold
    only `status` and `loss`.
    """
    cdef const int64_t[::1] starts = design.runs(offsets)
    cdef Py_ssize_t m = design.c.ncols + 1, nrows = design.c.nrows
    cdef const char[::1] mask = np.append(not design.c.intercept, np.zeros(m - 1) if skip is None else skip
                                          ).astype(np.int8)
    if window < 1 or mask.shape[0] != m or (skip is None and nrows != design.length):
        raise ValueError("the window, the mask or the rows do not fit the design")
    cdef Results results = Results(nrows, m - 1 + design.c.intercept if skip is None else 0)
    cdef Job job = Job(threads, 10 * nrows, m + 1)
    cdef Plan plan = Plan(&design.c, &starts[0], starts.shape[0] - 1, min(window, max(nrows, 1)), min_rows,
                          1e-9 * heaviest, &mask[0], design.c.rows != NULL and skip is None, &results.c, &job.work)
    with job, nogil:
        run(&job.work, job.work.threads, run_task, &plan, (nrows + TASK_ROWS - 1) // TASK_ROWS, False)
    return results
