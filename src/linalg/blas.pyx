from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport daxpy, dgemv, drot, dsyrk, dtrmm, dtrmv, dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dlauum, dpotrf, dtrtri

from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.work cimport uses_library


cdef bint invert_factor(double* a, Py_ssize_t m) noexcept nogil:
    cdef int n = <int>m, info = 0
    cdef Py_ssize_t i
    if uses_library(m):
        dpotrf("U", &n, a, &n, &info)
        if info == 0:
            dtrtri("U", "N", &n, a, &n, &info)
        for i in range(m):
            memset(a + i * m + i + 1, 0, (m - i - 1) * sizeof(double))
        return info == 0
    return leaves.invert_factor(a, m)


cdef void root_square(const double* w, Py_ssize_t m, double* out) noexcept nogil:
    cdef int n = <int>m, info = 0
    if not uses_library(m):
        leaves.root_square(w, m, out)
        return
    memcpy(out, w, m * m * sizeof(double))
    dlauum("U", &n, out, &n, &info)
    add_transpose(out, m)


cdef void rank_update(const double* z, Py_ssize_t ld, Py_ssize_t rows, Py_ssize_t cols, double* out,
                      Py_ssize_t ldo) noexcept nogil:
    cdef int n = <int>cols, k = <int>rows, lda = <int>ld, ldc = <int>ldo
    cdef double one = 1
    dsyrk("U", "T", &n, &k, &one, <double*>z, &lda, &one, out, &ldc)


cdef void apply_root(double* z, Py_ssize_t ld, Py_ssize_t rows, Py_ssize_t m, const double* w) noexcept nogil:
    cdef int height = <int>rows, n = <int>m, ldb = <int>ld
    cdef double one = 1
    cdef Py_ssize_t j
    if uses_library(m):
        dtrmm("R", "U", "N", "N", &height, &n, &one, <double*>w, &n, z, &ldb)
        return
    for j in range(m - 1, -1, -1):
        leaves.combine(z, ld, rows, j + 1, w + j * m, z + j * ld, NULL)


cdef void root_times(const double* w, Py_ssize_t m, const double* v, double* out) noexcept nogil:
    cdef int n = <int>m, step = 1
    cdef Py_ssize_t i
    if uses_library(m):
        memcpy(out, v, m * sizeof(double))
        dtrmv("U", "T", "N", &n, <double*>w, &n, out, &step)
        return
    for i in range(m):
        out[i] = dot(w + i * m, v, i + 1)


cdef void add_root_transposed(const double* w, Py_ssize_t m, const double* v, double* out) noexcept nogil:
    cdef int n = <int>m, step = 1
    cdef double total, one = 1
    cdef Py_ssize_t i, j
    if uses_library(m):
        dgemv("N", &n, &n, &one, <double*>w, &n, <double*>v, &step, &one, out, &step)
        return
    for j in range(m):
        total = out[j]
        for i in range(j, m):
            total += v[i] * w[i * m + j]
        out[j] = total


cdef void multiply(const double* w, Py_ssize_t m, bint transposed, double* v, Py_ssize_t stride) noexcept nogil:
    """v = w·v or wᵀ·v, in the order that lets it work in place."""
    cdef Py_ssize_t j, t
    cdef double total
    if transposed:
        for j in range(m):
            total = 0
            for t in range(j, m):
                total += w[t * m + j] * v[t * stride]
            v[j * stride] = total
    else:
        for j in range(m - 1, -1, -1):
            total = 0
            for t in range(j + 1):
                total += w[j * m + t] * v[t * stride]
            v[j * stride] = total


cdef void sandwich(const double* w, Py_ssize_t m, double* a, bint whiten) noexcept nogil:
    cdef int n = <int>m
    cdef double one = 1
    cdef Py_ssize_t i
    if uses_library(m):
        dtrmm("L", "U", "T" if whiten else "N", "N", &n, &n, &one, <double*>w, &n, a, &n)
        dtrmm("R", "U", "N" if whiten else "T", "N", &n, &n, &one, <double*>w, &n, a, &n)
        return
    for i in range(m):
        multiply(w, m, not whiten, a + i * m, 1)
    for i in range(m):
        multiply(w, m, not whiten, a + i, m)


cdef void whiten_square(const double* w, Py_ssize_t m, double* a) noexcept nogil:
    sandwich(w, m, a, True)


cdef void root_sandwich(const double* w, Py_ssize_t m, double* a) noexcept nogil:
    sandwich(w, m, a, False)


cdef void add_multiple(double* y, double a, const double* x, Py_ssize_t n) noexcept nogil:
    cdef int count = <int>n, step = 1
    daxpy(&count, &a, <double*>x, &step, y, &step)


cdef void rotate(double* x, double* y, double c, double s, Py_ssize_t n) noexcept nogil:
    cdef int count = <int>n, step = 1
    drot(&count, x, &step, y, &step, &c, &s)


cdef bint extend_factor(double* a, Py_ssize_t ld, Py_ssize_t known, Py_ssize_t m) noexcept nogil:
    cdef int old = <int>known, new = <int>(m - known), lda = <int>ld, info = 0
    cdef double one = 1, minus_one = -1
    cdef double* corner = a + known * ld + known
    if old and new:
        dtrsm("R", "L", "T", "N", &new, &old, &one, a, &lda, a + known, &lda)
        dsyrk("L", "N", &new, &old, &minus_one, a + known, &lda, &one, corner, &lda)
    if new:
        dpotrf("L", &new, corner, &lda, &info)
    return info == 0


cdef void solve_factored(const double* r, Py_ssize_t ld, Py_ssize_t m, double* v) noexcept nogil:
    cdef int n = <int>m, lda = <int>ld, step = 1
    dtrsv("L", "N", "N", &n, <double*>r, &lda, v, &step)
    dtrsv("L", "T", "N", &n, <double*>r, &lda, v, &step)
