# Row-by-row results of a fit.
from fastreg.kernels.data.tiles cimport Tile
from fastreg.kernels.estimates.solution cimport Estimate


# The flags for tiles whose rows are multiplied by this estimate's coefficients.
cdef int tile_flags(const Estimate*) noexcept nogil
# out = z·coef, which is the linear predictor less shift[m]. `out` comes from `borrow_pair`.
cdef void predictor(Tile*, const Estimate*, double* out) noexcept nogil
# out = η of a likelihood, with the offset, likewise.
cdef void linear_predictor(Tile*, const Estimate*, double* out) noexcept nogil
# out = y − fitted for least squares, likewise.
cdef void residual(Tile*, const Estimate*, double* out) noexcept nogil
