# The meat of the sandwich, whitened: V = rootᵀ·meat·root.
from fastreg.kernels.data.tiles cimport Columns
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.runtime.work cimport Status, Work


cdef enum Errors:
    CLASSICAL, HC0, HC1, HC2, HC3

# Sets an m × m meat, and the estimate's `bse` from it. A leverage of 1 leaves HC2 and HC3 undefined, which
# is TOO_FEW_ROWS.
cdef Status robust_errors(const Columns*, Estimate*, bint expected, Errors, double* meat, Work*) noexcept nogil

# The parts of other sandwiches. Row j of `scores`, which is m × nrows, gets column j of each row's score.
cdef Status row_scores(const Columns*, const Estimate*, double* scores, Work*) noexcept nogil
# Turn a sum of products of those scores into the meat, in place.
cdef void whiten_products(const Estimate*, double* products) noexcept nogil
# Of coefficient j; NaN if it was left out, or if its variance is only rounding.
cdef double standard_error(const Estimate*, const double* meat, Py_ssize_t j) noexcept nogil
