# The calls to BLAS and LAPACK. Square matrices are row-major and lower triangular.
# Narrow problems never reach the library, which takes a global lock on many calls, unless FASTREG_ISA=blas.

# a = L⁻¹, where the full matrix a = L·Lᵀ. False if `a` is not positive definite.
cdef bint invert_factor(double* a, Py_ssize_t m) noexcept nogil
# out = wᵀw, both triangles.
cdef void root_square(const double* w, Py_ssize_t m, double* out) noexcept nogil
# out += zᵀz, for a column-major z.
cdef void rank_update(const double* z, Py_ssize_t ld, Py_ssize_t rows, Py_ssize_t cols, double* out,
                      Py_ssize_t ldo) noexcept nogil
# z = z·wᵀ, for a column-major z whose `rows` is a multiple of 8.
cdef void apply_root(double* z, Py_ssize_t ld, Py_ssize_t rows, Py_ssize_t m, const double* w) noexcept nogil
# out = w·v
cdef void root_times(const double* w, Py_ssize_t m, const double* v, double* out) noexcept nogil
# out += wᵀ·v
cdef void add_root_transposed(const double* w, Py_ssize_t m, const double* v, double* out) noexcept nogil
# a = w·a·wᵀ, for a full matrix `a`.
cdef void whiten_square(const double* w, Py_ssize_t m, double* a) noexcept nogil
# a = wᵀ·a·w, for a full matrix `a`.
cdef void root_sandwich(const double* w, Py_ssize_t m, double* a) noexcept nogil

# These four call the library at any size, so it must be pinned.
# y += a·x
cdef void add_multiple(double* y, double a, const double* x, Py_ssize_t n) noexcept nogil
# (x, y) = (c·x + s·y, c·y − s·x)
cdef void rotate(double* x, double* y, double c, double s, Py_ssize_t n) noexcept nogil
# The upper triangle of `a` holds the Cholesky factor R of its first `known` columns, and the matrix itself in the
# rest. Finish R. False if the matrix is not positive definite.
cdef bint extend_factor(double* a, Py_ssize_t ld, Py_ssize_t known, Py_ssize_t m) noexcept nogil
# v = (RᵀR)⁻¹·v, for such a factor.
cdef void solve_factored(const double* r, Py_ssize_t ld, Py_ssize_t m, double* v) noexcept nogil


cdef inline double dot(const double* a, const double* b, Py_ssize_t m) noexcept nogil:
    cdef double even = 0, odd = a[m - 1] * b[m - 1] if m % 2 else 0
    cdef Py_ssize_t j
    for j in range(0, m - 1, 2):
        even, odd = even + a[j] * b[j], odd + a[j + 1] * b[j + 1]
    return even + odd


# Off the diagonal, a = a + aᵀ. It goes a cache line of rows at a time, since columns are slow to walk.
cdef inline void add_transpose(double* a, Py_ssize_t m) noexcept nogil:
    cdef Py_ssize_t i, j, band
    for band in range(0, m, 8):
        for j in range(min(band + 7, m)):
            for i in range(max(band, j + 1), min(band + 8, m)):
                a[i * m + j] = a[j * m + i] = a[i * m + j] + a[j * m + i]
