# What the likelihood fit without a candidate says about the fit with it.
from fastreg.kernels.data.candidates cimport Panel
from fastreg.kernels.data.tiles cimport Columns
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.runtime.work cimport Status, Work


# Its vectors have a value for each input row, which is zero if the row is not in use, and are padded with zeros
# to whole stripes.
cdef struct Null:
    const Estimate* fit
    const double* used  # 1
    const double* y
    const double* weight
    const double* sides  # as `open_side` gives them
    const double* leverage
    double weight_sum
    int errors  # as in meat.pxd; above HC1, or for None, the steps give only starts
    # Row-major: η, then the whitened columns Z·rootᵀ. NULL if the fit gives no start.
    const double* basis

# A point near the maximum for one candidate g. Its predictor is coef·[η, Z·rootᵀ, g − shift], with coef[0] = 1.
cdef struct Start:
    double* coef
    double* residual  # r = residual·[Z·rootᵀ, g − shift]
    double shift
    double decrement  # the length of the last step in standard errors, or NaN if the steps went astray
    double information  # rᵀWr
    bint moving
    double bse, nobs  # NaN unless the point is the maximum, and needs no whole fit

# For a candidate's values and the design that ends with them: COLLINEAR if they are constant, SEPARATED if they
# separate the responses by themselves, and otherwise OK.
cdef Status judge_alone(const Null*, const Columns*, const double* values) noexcept nogil
# Starts for `count` adjacent candidates, in the work's memory; or NULL. None depends on its neighbours.
cdef Start* find_starts(const Null*, const Panel*, Py_ssize_t first, Py_ssize_t count, Work*) noexcept nogil
# Set the estimate's `shift` and `coef`. False if the start is of no use.
cdef bint adopt_start(const Null*, const Start*, Estimate*) noexcept nogil


cdef class NullFit:
    cdef Null c
    cdef Py_ssize_t nrows
    cdef tuple owners
