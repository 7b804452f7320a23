from libc.math cimport INFINITY, fabs, hypot, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.linalg.blas cimport add_root_transposed, dot, root_times
from fastreg.kernels.linalg.blocked cimport invert_in_blocks, measure_root_square
from fastreg.kernels.linalg.dd cimport add, dd, divide, multiply, negate, square_root
from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.work cimport (
    INTERRUPTED,
    NO_MEMORY,
    OK,
    Mark,
    doubles,
    interrupted,
    release,
    take,
    zeros,
)

# The most that rounding to float64 changes a number, relative to its size.
cdef double UNIT = 2.0 ** -53
# A column is collinear if the earlier ones leave no more of it than these multiples of two kinds of rounding:
# that of the double-double elimination, and that of the inputs, which may each have been rounded twice.
cdef double ARITHMETIC_MARGIN = 8, INPUT_MARGIN = 2
# Within this multiple of the inputs' rounding, float64 leaves that decision to double-double.
cdef double DOUBTFUL_MARGIN = 16
# From this column on, eliminating one takes long enough to look for Ctrl-C.
cdef Py_ssize_t SLOW_COLUMN = 100


cdef inline double rounding(const Estimate* fit, Py_ssize_t j) noexcept nogil:
    """How finely column j was given, relative to its size."""
    return UNIT if fit.input_rounding == NULL else max(fit.input_rounding[j], UNIT)


cdef bint find_root(const double* gram, Py_ssize_t ld, const char* skip, Estimate* fit, double* scratch,
                    Work* work) noexcept nogil:
    """False if the matrix is not positive definite."""
    cdef Py_ssize_t i, j, m = fit.m
    cdef double* root = fit.root
    for i in range(m):
        memcpy(root + i * m, gram + i * ld, m * sizeof(double))
    for i in range(m):
        if skip[i]:  # A row and column of the identity keep it apart from the others.
            for j in range(m):
                root[i * m + j] = root[j * m + i] = i == j
    if not invert_in_blocks(root, m, scratch, work):
        return False
    for i in range(m):
        if skip[i]:
            root[i * m + i] = 0
    return True


cdef bint find_origin(Estimate* fit, double weight_sum) noexcept nogil:
    """False if what is left of some column may be no more than the rounding of large inputs."""
    cdef Py_ssize_t i, j, m = fit.m
    cdef const double* row
    cdef double total, noise
    for i in range(m):
        row = fit.root + i * m
        total, noise = row[0], 0
        for j in range(1, i + 1):
            total -= row[j] * fit.shift[j]
            noise += fabs(row[j] * fit.offset[j]) * rounding(fit, j)
        fit.origin[i] = total
        # Each row of the root combines the columns into one of norm 1.
        if (DOUBTFUL_MARGIN * noise) ** 2 * weight_sum > 1:
            return False
    return True


cdef double total_inflation(const double* gram, Py_ssize_t ld, const double* variance,
                            Estimate* fit) noexcept nogil:
    """Sets `inflation`. By Cauchy–Schwarz, no reach²/variance exceeds the total over the columns."""
    cdef Py_ssize_t j
    cdef double own, total = 0
    fit.stats.inflation = 0
    for j in range(fit.m):
        own = variance[j] * gram[j * ld + j]
        fit.stats.inflation, total = max(fit.stats.inflation, own), total + own
    return total


cdef const double* add_variances(const Estimate* fit, double* variance) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef const double* row
    for i in range(fit.m):
        row = fit.root + i * fit.m
        for j in range(i + 1):
            variance[j] += row[j] * row[j]
    return variance


cdef double weigh_inverse(const double* gram, Py_ssize_t ld, const char* skip, Estimate* fit, double* scratch,
                          double* reach, double* vectors, Work* work) noexcept nogil:
    """Sets `inflation` and `reach`, and returns the largest reach²/variance. There are three `vectors` of zeros."""
    cdef Py_ssize_t j, m = fit.m
    cdef double* column_square = vectors
    cdef double* variance = vectors + m
    cdef double* intercept_row = vectors + 2 * m
    cdef double ratio, worst = 0
    for j in range(m):
        column_square[j] = gram[j * ld + j]
    measure_root_square(fit.root, m, column_square, variance, reach, scratch, work)
    # Row 0 becomes that of the user's intercept: (1, −shift)ᵀ·H⁻¹.
    add_root_transposed(fit.root, m, fit.origin, intercept_row)
    total_inflation(gram, ld, variance, fit)
    reach[0] = 0
    for j in range(m):
        reach[0] += intercept_row[j] * (intercept_row[j] * column_square[j])
    variance[0] = dot(fit.origin, fit.origin, m)
    for j in range(m):
        if not skip[j]:
            ratio = reach[j] / variance[j]
            worst = max(worst, ratio if ratio < INFINITY else INFINITY)
        reach[j] = sqrt(reach[j])
    return worst


cdef bint factor_fast(const double* gram, Py_ssize_t ld, const char* skip, double tolerance, Estimate* fit,
                      double* scratch, double* reach, Work* work) noexcept nogil:
    cdef Mark mark = work.top
    cdef double* vectors = zeros(work, 4 * fit.m)
    cdef double worst = INFINITY, allowed = tolerance / gram_rounding()
    if vectors != NULL and find_root(gram, ld, skip, fit, scratch, work) and find_origin(fit, gram[0]):
        if reach == NULL:  # A bound usually settles it, in m² steps and not m³.
            reach = vectors + 3 * fit.m
            worst = total_inflation(gram, ld, add_variances(fit, reach), fit)
        if not worst <= allowed:
            worst = weigh_inverse(gram, ld, skip, fit, scratch, reach, vectors, work)
    release(work, mark)
    return worst <= allowed


# Gaussian elimination on [H | I], one row at a time. Row i ends as the coefficients that remove the earlier
# columns from column i (left of the diagonal), what is left of its square (on it), and of its products.
cdef struct Elimination:
    Py_ssize_t side
    char* skip
    double* hi
    double* lo
    DD* reciprocal  # of each pivot
    double* norm  # of each working column
    double* input_noise  # the norm of the rounding in each of the user's columns
    double* origin  # (1, −shift)
    double* variance  # the diagonal of H⁻¹


cdef void eliminate(Elimination* e, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t j, q = e.side
    cdef double* hi = e.hi + i * q
    cdef double* lo = e.lo + i * q
    cdef DD factor
    memset(hi, 0, i * sizeof(double))
    memset(lo, 0, i * sizeof(double))
    for j in range(i):
        if e.skip[j] or e.hi[j * q + i] == 0:
            continue
        factor = negate(multiply(dd(e.hi[j * q + i], e.lo[j * q + i]), e.reciprocal[j]))
        leaves.dd_axpy(hi, lo, factor.hi, factor.lo, e.hi + j * q, e.lo + j * q, j)
        hi[j], lo[j] = factor.hi, factor.lo
        leaves.dd_axpy(hi + i, lo + i, factor.hi, factor.lo, e.hi + j * q + i, e.lo + j * q + i, q - i)


cdef bint only_rounding(const Elimination* e, Py_ssize_t i, bint of_inputs) noexcept nogil:
    """Whether what is left of column i is within the rounding of this arithmetic, and of the inputs."""
    cdef const double* row = e.hi + i * e.side
    cdef double size = e.norm[i], noise = e.input_noise[i]
    cdef Py_ssize_t j
    for j in range(i):
        size += fabs(row[j]) * e.norm[j]
        noise += fabs(row[j]) * e.input_noise[j]
    return not (row[i] > 0 and sqrt(row[i]) > ARITHMETIC_MARGIN * UNIT * size + INPUT_MARGIN * noise * of_inputs)


cdef DD along_row(const Elimination* e, Py_ssize_t i, const double* hi, const double* lo) noexcept nogil:
    """The product of a vector with row i of the unit triangular root."""
    cdef DD total = dd(hi[i], lo[i] if lo != NULL else 0)
    cdef Py_ssize_t j
    for j in range(i):
        if hi[j] != 0:
            total = add(total, multiply(dd(e.hi[i * e.side + j], e.lo[i * e.side + j]),
                                        dd(hi[j], lo[j] if lo != NULL else 0)))
    return total


cdef bint open_elimination(Elimination* e, const double* hi, const double* lo, Py_ssize_t side, char* skip,
                           const Estimate* fit, Work* work) noexcept nogil:
    cdef Py_ssize_t j
    e.side, e.skip = side, skip
    e.hi, e.lo = doubles(work, side * side), doubles(work, side * side)
    e.reciprocal = <DD*>take(work, side * sizeof(DD))
    e.norm, e.input_noise, e.origin = doubles(work, side), doubles(work, side), doubles(work, side)
    e.variance = zeros(work, side)
    if work.failed:
        return False
    memcpy(e.hi, hi, side * side * sizeof(double))
    memcpy(e.lo, lo, side * side * sizeof(double))
    e.norm[0], e.input_noise[0], e.origin[0] = sqrt(hi[0]), 0, 1
    for j in range(1, side):
        e.norm[j] = sqrt(hi[j * side + j])
        e.input_noise[j] = rounding(fit, j) * hypot(e.norm[j], fit.offset[j] * e.norm[0])
        e.origin[j] = -fit.shift[j]
    return True


cdef Status eliminate_regressors(Elimination* e, Py_ssize_t m, Work* work) noexcept nogil:
    cdef Py_ssize_t i, pivot
    for i in range(m):
        if not e.skip[i]:
            eliminate(e, i)
            pivot = i * e.side + i
            e.skip[i] = only_rounding(e, i, True)
            e.reciprocal[i] = divide(dd(1, 0), dd(e.hi[pivot], e.lo[pivot]))
        if i > SLOW_COLUMN and interrupted(work, 0):
            return INTERRUPTED
    return OK


cdef void write_root(const Elimination* e, const double* gram, Estimate* fit) noexcept nogil:
    """Each eliminated row, divided by its norm, is a row of the root."""
    cdef Py_ssize_t i, j, m = fit.m, side = e.side
    cdef double scale
    memset(fit.root, 0, m * m * sizeof(double))
    for i in range(m):
        fit.origin[i] = fit.effects[i] = 0
        if e.skip[i]:
            continue
        scale = square_root(e.reciprocal[i]).hi
        for j in range(i + 1):
            fit.root[i * m + j] = e.hi[i * side + j] * scale if j < i else scale
            e.variance[j] += fit.root[i * m + j] * fit.root[i * m + j]
        fit.origin[i] = along_row(e, i, e.origin, NULL).hi * scale
        if side > m:
            fit.effects[i] = e.hi[i * side + m] * scale
    fit.stats.inflation = 0
    for j in range(m):
        fit.stats.inflation = max(fit.stats.inflation, e.variance[j] * gram[j * side + j])


cdef double unexplained_constant(const Elimination* e, Py_ssize_t m, const double* hi,
                                 const double* lo) noexcept nogil:
    cdef DD projection, left = dd(hi[0], lo[0])
    cdef Py_ssize_t i
    for i in range(m):
        if not e.skip[i]:
            projection = multiply(along_row(e, i, hi, lo), square_root(e.reciprocal[i]))
            left = add(left, negate(multiply(projection, projection)))
    return left.hi / hi[0]


cdef DD eliminate_response(Elimination* e, Estimate* fit) noexcept nogil:
    """Sets the coefficients, and returns the residual sum of squares."""
    cdef Py_ssize_t j, m = fit.m, row = m * e.side
    eliminate(e, m)
    for j in range(m):  # 0 − x is never −0.
        fit.coef[j], fit.coef_lo[j] = 0 - e.hi[row + j], 0 - e.lo[row + j]
    return dd(0, 0) if only_rounding(e, m, False) else dd(e.hi[row + m], e.lo[row + m])


cdef Status factor_precisely(const double* hi, const double* lo, Py_ssize_t ld, char* skip, Estimate* fit,
                             DD* ssr, double* unexplained, Work* work) noexcept nogil:
    cdef Mark mark = work.top
    cdef Elimination e
    cdef DD left
    cdef Status status = NO_MEMORY
    if open_elimination(&e, hi, lo, ld, skip, fit, work):
        status = eliminate_regressors(&e, fit.m, work)
    if status == OK:
        write_root(&e, hi, fit)
        if unexplained != NULL:
            unexplained[0] = unexplained_constant(&e, fit.m, hi, lo)
        if ld > fit.m:
            left = eliminate_response(&e, fit)
            if ssr != NULL:
                ssr[0] = left
    release(work, mark)
    return status


cdef void whiten(const Estimate* fit, const double* g, const double* g_lo, double* out) noexcept nogil:
    cdef Py_ssize_t i, j, m = fit.m
    cdef DD total
    if g_lo == NULL:
        root_times(fit.root, m, g, out)
        return
    for i in range(m):
        total = dd(0, 0)
        for j in range(i + 1):
            total = add(total, multiply(dd(fit.root[i * m + j], 0), dd(g[j], g_lo[j])))
        out[i] = total.hi


cdef void unwhiten(const Estimate* fit, const double* v, double* hi, double* lo) noexcept nogil:
    cdef Py_ssize_t i, m = fit.m
    if lo == NULL:
        add_root_transposed(fit.root, m, v, hi)
        return
    for i in range(m):
        leaves.dd_axpy(hi, lo, v[i], 0, fit.root + i * m, NULL, i + 1)
