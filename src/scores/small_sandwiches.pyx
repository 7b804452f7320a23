from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.data.moments cimport State, choose_shift, measure, open_state, state_doubles
from fastreg.kernels.data.subsets cimport crossed, keep_rows
from fastreg.kernels.data.sweep cimport Pass, sweep
from fastreg.kernels.data.tiles cimport EXPAND, Tile, borrow
from fastreg.kernels.linalg.blas cimport apply_root, dot
from fastreg.kernels.runtime.work cimport NO_MEMORY, OK, Mark, doubles, release, zeros
from fastreg.kernels.scores.corrections cimport residual_factor
from fastreg.kernels.scores.meat cimport row_scores, standard_error, whiten_products

# A pivot below this share of the matrix's scale is next to zero.
cdef double SINGULAR = 1e-8
# The share of the squares from which the single fit examines a cluster.
cdef double DOMINANT = 0.6

cdef struct Whitening:
    const Estimate* fit
    double* out  # m values for each row


cdef bint has_small_pivot(double* matrix, Py_ssize_t ld, const Estimate* fit, bint constant,
                          const double* scales) noexcept nogil:
    """Gaussian elimination, in place, on the columns that the fit kept and, if asked, on the constant."""
    cdef Py_ssize_t i, j, t, m = fit.m
    cdef double factor
    for j in range(m):
        if fit.root[j * m + j] == 0 and not (j == 0 and constant):
            continue
        if not matrix[j * ld + j] > SINGULAR * scales[j]:
            return True
        for i in range(j + 1, m):
            factor = matrix[j * ld + i] / matrix[j * ld + j]
            for t in range(i, m):
                matrix[i * ld + t] -= factor * matrix[j * ld + t]
    return False


cdef bint is_singular(const Estimate* fit, const double* meat, Work* work) noexcept nogil:
    cdef Py_ssize_t j, m = fit.m
    cdef double* matrix = doubles(work, m * m)
    cdef double* scales = doubles(work, m)
    cdef double trace = 0
    if work.failed:
        return True
    memcpy(matrix, meat, m * m * sizeof(double))
    for j in range(m):
        trace += meat[j * m + j]
    for j in range(m):
        scales[j] = trace
    return has_small_pivot(matrix, m, fit, False, scales)


cdef bint has_full_rank(const Columns* design, const Estimate* fit, Work* work) noexcept nogil:
    cdef Py_ssize_t j
    cdef double* buffer = doubles(work, state_doubles(design.ncols))
    cdef double* squares = doubles(work, fit.m)
    cdef State state
    if work.failed or not design.nrows:
        return False
    open_state(&state, design.ncols, buffer)
    if choose_shift(design, state.shift, work) != OK or measure(design, &state, False, work) != OK:
        return False
    for j in range(fit.m):
        squares[j] = state.hi[j * state.side + j]
    return not has_small_pivot(state.hi, state.side, fit, design.intercept, squares)


cdef bint has_full_rank_twice(const Columns* design, const Estimate* fit, const int64_t* clusters,
                              Work* work) noexcept nogil:
    cdef double* wanted = doubles(work, design.nrows)
    cdef Columns half
    cdef Py_ssize_t i, parity
    for parity in range(2):
        for i in range(0 if work.failed else design.nrows):
            wanted[i] = (i if clusters == NULL else clusters[i]) & 1 == parity
        half = design[0]
        half.intercept, half.centres = design.intercept or design.centres != NULL, NULL
        keep_rows(&half, wanted, work)
        if not has_full_rank(&half, fit, work):
            return False
    return True


cdef void write_whitened(const void* args, Tile* tile, double* hi, double* lo) noexcept nogil:
    """Rows of an orthonormal basis for the weighted columns."""
    cdef const Whitening* whitening = <const Whitening*>args
    cdef Py_ssize_t i, j, m = whitening.fit.m
    cdef double* scale = borrow(tile)
    for i in range(tile.count):  # first, because the weights may be a column of z
        scale[i] = sqrt(tile.weight[i])
    apply_root(tile.z, tile.ld, tile.rows, tile.dense, whitening.fit.root)
    for i in range(tile.count):
        for j in range(m):
            whitening.out[(tile.start + i) * m + j] = scale[i] * tile.z[j * tile.ld + i]


cdef bint dominates(const Whitening* whitened, Py_ssize_t nrows, Codes way, Py_ssize_t cluster,
                    Work* work) noexcept nogil:
    """Whether DOMINANT·I − QᵀQ, for the cluster's rows Q of the basis, fails to be positive definite."""
    cdef Py_ssize_t i, a, b, m = whitened.fit.m
    cdef double* matrix = zeros(work, m * m)
    cdef double* scales = doubles(work, m)
    cdef const double* row
    if work.failed:
        return True
    for a in range(m):
        matrix[a * m + a] = scales[a] = DOMINANT
    for i in range(nrows):
        row = whitened.out + i * m
        for a in range(m if way.codes[i] == cluster else 0):
            for b in range(a, m):
                matrix[a * m + b] -= row[a] * row[b]
    return has_small_pivot(matrix, m, whitened.fit, False, scales)


cdef bint has_dominant_cluster(const Columns* design, const Estimate* fit, Codes way, Work* work) noexcept nogil:
    cdef Py_ssize_t i, j, cluster, m = fit.m
    cdef Whitening whitened = Whitening(fit, doubles(work, m * design.nrows))
    cdef double* leverages = zeros(work, way.count)
    cdef double unused[2]
    cdef Pass task = Pass(write_whitened, &whitened, fit.shift, EXPAND, 0, 20 + m * m)
    if work.failed or sweep(design, &task, unused, unused + 1, work) != OK:
        return True
    for i in range(design.nrows):
        for j in range(m):
            leverages[way.codes[i]] += whitened.out[i * m + j] * whitened.out[i * m + j]
    cdef Mark mark = work.top
    for cluster in range(way.count):
        if leverages[cluster] > DOMINANT and dominates(&whitened, design.nrows, way, cluster, work):
            return True
        release(work, mark)
    return False


cdef void set_products(const Estimate* fit, const double* sums, Py_ssize_t count, double* meat) noexcept nogil:
    """The whitened cross-products of m columns, each of `count` sums of scores."""
    cdef Py_ssize_t a, b, m = fit.m
    for a in range(m):
        for b in range(a + 1):
            meat[a * m + b] = meat[b * m + a] = dot(sums + a * count, sums + b * count, count)
    whiten_products(fit, meat)


cdef void set_errors(Estimate* fit, double factor, double* meat) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(fit.m * fit.m):
        meat[j] *= factor
    for j in range(fit.m):
        fit.bse[j] = standard_error(fit, meat, j)


cdef void one_way(const Estimate* fit, const double* scores, Py_ssize_t nrows, Codes way, double* meat,
                  Work* work) noexcept nogil:
    cdef double* sums = zeros(work, fit.m * way.count)
    cdef Py_ssize_t i, j
    if work.failed:
        return
    for i in range(nrows):
        for j in range(fit.m):
            sums[j * way.count + way.codes[i]] += scores[j * nrows + i]
    set_products(fit, sums, way.count, meat)


cdef Status clustered_errors(const Columns* design, Estimate* fit, const Codes* ways, Py_ssize_t nways,
                             double factor, double* meat, Work* work) noexcept nogil:
    cdef Py_ssize_t j, way, subset, size, m = fit.m, nrows = design.nrows
    cdef double* scores = doubles(work, m * nrows)
    cdef double* term = doubles(work, m * m)
    cdef Status status = NO_MEMORY if work.failed else row_scores(design, fit, scores, work)
    cdef Mark mark = work.top
    cdef Codes joint
    if status != OK:
        return status
    memset(meat, 0, m * m * sizeof(double))
    for subset in range(1, 1 << nways):  # a bit for each way
        size = 0
        for way in range(nways):
            if subset >> way & 1:
                joint, size = crossed(joint, ways[way], nrows, work) if size else ways[way], size + 1
        one_way(fit, scores, nrows, joint, term, work)
        if work.failed:
            return NO_MEMORY
        for j in range(m * m):
            meat[j] += term[j] if size % 2 else -term[j]
        release(work, mark)
    set_errors(fit, factor, meat)
    return OK


cdef Status serial_errors(const Columns* design, Estimate* fit, Py_ssize_t lags, double* meat,
                          Work* work) noexcept nogil:
    cdef Py_ssize_t j, t, m = fit.m, nrows = design.nrows, count = nrows + lags
    cdef double* scores = doubles(work, m * nrows)
    cdef double* sums = doubles(work, m * count)  # of the scores from row t − lags to row t
    cdef Status status = NO_MEMORY if work.failed else row_scores(design, fit, scores, work)
    cdef const double* column
    cdef double total
    if status != OK:
        return status
    for j in range(m):
        column, total = scores + j * nrows, 0
        for t in range(count):
            total += (column[t] if t < nrows else 0) - (column[t - lags - 1] if t > lags else 0)
            sums[j * count + t] = total
    set_products(fit, sums, count, meat)
    set_errors(fit, residual_factor(fit.stats.nobs, fit.stats.nobs - fit.stats.rank) / (lags + 1), meat)
    return OK
