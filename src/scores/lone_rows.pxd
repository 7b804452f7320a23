# Robust errors that cannot be estimated, for callers that have no Python. The rules are those of
# fastreg/inference/variances.py and confinement.py.
from fastreg.kernels.data.tiles cimport Columns
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.runtime.work cimport Status, Work


# Set to NaN each of the estimate's `bse` that rests on rows of leverage 1, or is only rounding.
cdef Status blank_doubtful(const Columns*, Estimate*, bint expected, const double* meat, Work*) noexcept nogil
