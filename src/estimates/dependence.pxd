# Why a column was left out of a fit: it is a combination of the columns that were kept.
from fastreg.kernels.data.moments cimport State
from fastreg.kernels.estimates.solution cimport Estimate


# Sets m weights, such that the user's column j is Σ weights[i]·(the user's column i), and returns how many are not
# zero. Those that rounding explains are zero. `fit` is solved from `state`. `scratch` has room for 5·m values.
# A row g obeys the same dependence if |g[j] − weights·g| <= slack·|g|.
cdef Py_ssize_t express_column(const State* state, const Estimate* fit, Py_ssize_t j, double* weights,
                               double* slack, double* scratch) noexcept nogil
