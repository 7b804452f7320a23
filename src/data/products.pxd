# The products of a loaded tile Z. Dense and coded columns answer them alike, and vectors and matrices are
# indexed by the design's column numbers. A PRECISE tile computes in double-double; any other ignores `lo`.
from fastreg.kernels.data.tiles cimport Tile


# (hi, lo) = Z·coef, over the constant and the regressors. `coef_lo` may be NULL.
cdef void combine(Tile*, const double* coef, const double* coef_lo, double* hi, double* lo) noexcept nogil
# (hi, lo) += Zᵀv, over the constant and the regressors.
cdef void project(Tile*, const double* v, double* hi, double* lo) noexcept nogil
# (hi, lo) += Zᵀ·diag(weight)·Z, a square of side ncols + 1, or ncols + 2 with the response. Each pair of
# columns is added to one triangle or the other: finish with `symmetrize`. `weight` is NULL for ones; if
# not, it must not be negative, and the tile's values are spent.
cdef void gram(Tile*, const double* weight, bint response, double* hi, double* lo) noexcept nogil
# Fold the upper triangle into the lower one, and mirror it. `lo` may be NULL.
cdef void symmetrize(double* hi, double* lo, Py_ssize_t side) noexcept nogil
# out = zᵀ·a·z for each row z, where `a` is symmetric with side ncols + 1.
cdef void quadratic(Tile*, const double* a, double* out) noexcept nogil
