from libc.math cimport INFINITY, fabs, hypot, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.linalg.blas cimport dot, invert_factor, root_square
from fastreg.kernels.linalg.dd cimport add, dd, divide, multiply, negate, square_root
from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.work cimport INTERRUPTED, NO_MEMORY, OK, Mark, doubles, interrupted, release

cdef double UNIT = 2.0 ** -53


cdef double factor_fast(const double* gram, Py_ssize_t ld, const char* skip, Estimate* fit, double* inverse,
                        double* reach) noexcept nogil:
    cdef Py_ssize_t i, j, m = fit.m
    cdef double* root = fit.root
    cdef double* row
    cdef double total, lost, variance, worst = 0
    for i in range(m):
        memcpy(root + i * m, gram + i * ld, m * sizeof(double))
    for i in range(m):
        if skip[i]:
            for j in range(m):
                root[i * m + j] = root[j * m + i] = i == j
    if not invert_factor(root, m):
        return INFINITY
    for i in range(m):
        if skip[i]:
            root[i * m + i] = 0
        total, lost = root[i * m], 0
        for j in range(1, i + 1):
            total -= root[i * m + j] * fit.shift[j]
            lost += fabs(root[i * m + j] * fit.offset[j])
        fit.origin[i] = total
        # What is left of this column may be no more than the rounding of large inputs.
        if (16 * UNIT * lost) ** 2 * gram[0] > 1:
            return INFINITY
    root_square(root, m, inverse)

    # Row 0 becomes the user's intercept: (1, −shift)ᵀ·H⁻¹.
    fit.stats.inflation = inverse[0] * gram[0]
    for i in range(1, m):
        fit.stats.inflation = max(fit.stats.inflation, inverse[i * m + i] * gram[i * ld + i])
        if fit.shift[i] != 0:
            for j in range(m):
                inverse[j] -= fit.shift[i] * inverse[i * m + j]
    for i in range(m):
        row, total, variance = inverse + i * m, 0, inverse[i * m + i] if i else 0
        for j in range(m):
            total += row[j] * (row[j] * gram[j * ld + j])
            if i == 0:
                variance += fit.origin[j] * fit.origin[j]
        reach[i] = sqrt(total)
        if not skip[i] and not total / variance <= worst:
            worst = total / variance if total < INFINITY else INFINITY
    return gram_rounding() * worst


# Gaussian elimination on [H | I], one row at a time. Row i ends as the coefficients that remove the earlier
# columns from column i (left of the diagonal), what is left of its square (on it), and of its products.
cdef struct Elimination:
    Py_ssize_t side
    char* skip
    double* hi
    double* lo
    DD* reciprocal  # of each pivot
    double* norm  # of each working column
    double* raw_norm  # and of the user's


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
    cdef double size = e.norm[i], raw_size = e.raw_norm[i]
    cdef Py_ssize_t j
    for j in range(i):
        size += fabs(row[j]) * e.norm[j]
        raw_size += fabs(row[j]) * e.raw_norm[j]
    return not (row[i] > 0 and sqrt(row[i]) > UNIT * (8 * size + 2 * raw_size * of_inputs))


cdef DD along_row(const Elimination* e, Py_ssize_t i, const double* hi, const double* lo) noexcept nogil:
    """The product of a vector with row i of the unit triangular root."""
    cdef DD total = dd(hi[i], lo[i] if lo != NULL else 0)
    cdef Py_ssize_t j
    for j in range(i):
        if hi[j] != 0:
            total = add(total, multiply(dd(e.hi[i * e.side + j], e.lo[i * e.side + j]),
                                        dd(hi[j], lo[j] if lo != NULL else 0)))
    return total


cdef Status factor_precisely(const double* hi, const double* lo, Py_ssize_t ld, char* skip, Estimate* fit,
                             DD* ssr, double* unexplained, Work* work) noexcept nogil:
    cdef Py_ssize_t i, j, m = fit.m, q = ld
    cdef Mark mark = work.top
    cdef Elimination e
    cdef DD scale, part, left = dd(hi[0], lo[0])
    e.hi = doubles(work, 2 * q * q + 6 * q)
    if work.failed:
        return NO_MEMORY
    e.side, e.skip, e.lo = q, skip, e.hi + q * q
    e.norm = e.lo + q * q
    e.raw_norm, e.reciprocal = e.norm + q, <DD*>(e.norm + 4 * q)
    cdef double* intercept = e.norm + 2 * q
    cdef double* variance = e.norm + 3 * q
    memcpy(e.hi, hi, q * q * sizeof(double))
    memcpy(e.lo, lo, q * q * sizeof(double))
    for j in range(q):
        e.norm[j] = sqrt(hi[j * q + j])
        e.raw_norm[j] = hypot(e.norm[j], fit.offset[j] * e.norm[0]) if j else 0
        intercept[j], variance[j] = -fit.shift[j] if j else 1, 0
    for i in range(m):
        if not skip[i]:
            eliminate(&e, i)
            skip[i] = only_rounding(&e, i, True)
            e.reciprocal[i] = divide(dd(1, 0), dd(e.hi[i * q + i], e.lo[i * q + i]))
        if i > 100 and interrupted(work, 0):
            release(work, mark)
            return INTERRUPTED

    memset(fit.root, 0, m * m * sizeof(double))
    for i in range(m):
        fit.origin[i] = fit.effects[i] = 0
        if skip[i]:
            continue
        scale = square_root(e.reciprocal[i])
        for j in range(i + 1):
            fit.root[i * m + j] = e.hi[i * q + j] * scale.hi if j < i else scale.hi
            variance[j] += fit.root[i * m + j] * fit.root[i * m + j]
        fit.origin[i] = along_row(&e, i, intercept, NULL).hi * scale.hi
        if q > m:
            fit.effects[i] = e.hi[i * q + m] * scale.hi
        if unexplained != NULL:
            part = multiply(along_row(&e, i, hi, lo), scale)
            left = add(left, negate(multiply(part, part)))
    fit.stats.inflation = 0
    for j in range(m):
        fit.stats.inflation = max(fit.stats.inflation, variance[j] * hi[j * q + j])
    if unexplained != NULL:
        unexplained[0] = left.hi / hi[0]
    if q > m:
        eliminate(&e, m)
        for j in range(m):
            fit.coef[j], fit.coef_lo[j] = 0 - e.hi[m * q + j], 0 - e.lo[m * q + j]
        if ssr != NULL:
            ssr[0] = dd(0, 0) if only_rounding(&e, m, False) else dd(e.hi[q * q - 1], e.lo[q * q - 1])
    release(work, mark)
    return OK


cdef void whiten(const Estimate* fit, const double* g, const double* g_lo, double* out) noexcept nogil:
    cdef Py_ssize_t i, j, m = fit.m
    cdef DD total
    for i in range(m):
        if g_lo == NULL:
            out[i] = dot(fit.root + i * m, g, i + 1)
            continue
        total = dd(0, 0)
        for j in range(i + 1):
            total = add(total, multiply(dd(fit.root[i * m + j], 0), dd(g[j], g_lo[j])))
        out[i] = total.hi


cdef void unwhiten(const Estimate* fit, const double* v, double* hi, double* lo) noexcept nogil:
    cdef Py_ssize_t i, j, m = fit.m
    for i in range(m):
        if lo != NULL:
            leaves.dd_axpy(hi, lo, v[i], 0, fit.root + i * m, NULL, i + 1)
        else:
            for j in range(i + 1):
                hi[j] += v[i] * fit.root[i * m + j]
