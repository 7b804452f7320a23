# From a symmetric Gram matrix with leading dimension `ld` to an estimate's `root`, `origin` and `inflation`.
# `skip[j]` leaves column j out. The estimate's `shift` must be set.
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.linalg.dd cimport DD
from fastreg.kernels.runtime.work cimport Status, Work


# The rounding to expect in a float64 Gram entry, relative to the norms of its two columns.
cdef inline double gram_rounding() noexcept nogil:
    return 2.0 ** -52

# In float64. Sets reach[j] = ‖row j of H⁻¹, each entry times its column's norm‖, on the user's columns, which
# is how far independent errors in the normal equations move coefficient j. False if the matrix is not positive
# definite, or the variances may have a relative error above `tolerance`. `scratch` is m × m; `reach` may be NULL.
cdef bint factor_fast(const double* gram, Py_ssize_t ld, const char* skip, double tolerance, Estimate*,
                      double* scratch, double* reach, Work*) noexcept nogil

# In double-double, adding collinear columns to `skip`. If ld = m + 1, the last column is a response: then
# `coef` and `effects` are set too, and `ssr` (if not NULL) gets the residual sum of squares, or zero where
# rounding explains it. `unexplained` (if not NULL) gets the share of the constant that the columns leave.
cdef Status factor_precisely(const double* hi, const double* lo, Py_ssize_t ld, char* skip, Estimate*, DD* ssr,
                             double* unexplained, Work*) noexcept nogil

# out = root·g. With `g_lo`, it is summed in double-double.
cdef void whiten(const Estimate*, const double* g, const double* g_lo, double* out) noexcept nogil
# (hi, lo) += rootᵀ·v. With `lo`, it is summed in double-double.
cdef void unwhiten(const Estimate*, const double* v, double* hi, double* lo) noexcept nogil
