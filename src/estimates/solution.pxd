# What a fit computes, in one flat buffer. Vectors have m = ncols + 1 entries, numbered as in tiles.pxd.
#
# The working columns are z = x − shift. With H = ZᵀWZ, `root` is the lower triangular matrix with
# H⁻¹ = rootᵀ·root. A column that is left out (collinear, or the constant of a model with no intercept)
# has zeros in `coef` and in its row and column of `root`, and NaN in `params` and `bse`.
from fastreg.kernels.runtime.work cimport Status


cdef enum Link:
    LOGIT, PROBIT, IDENTITY

cdef struct Statistics:
    double nobs  # rows of positive weight; for binary models, the sum of the counts
    double weight_sum, log_weights
    double digest  # of the data, under `shift`
    double rank
    double precise  # whether residuals need double-double arithmetic
    double inflation  # the largest Hⱼⱼ·(H⁻¹)ⱼⱼ: the digits that a product with H⁻¹ loses
    double centred  # whether the columns span a constant
    double ssr, ess  # least squares: the residual and the explained sum of squares
    double llf, llnull, iterations  # binary models

cdef struct Estimate:
    Py_ssize_t m
    Statistics* stats
    double* params  # on the user's columns
    double* bse  # classical
    double* coef  # on the working columns: the linear predictor is shift[m] + z·(coef + coef_lo)
    double* coef_lo
    double* origin  # root·(1, −shift): the intercept's column of the root for the user's columns
    double* effects  # least squares: root·ZᵀWy, whose squares are the sequential sums of squares
    double* shift  # m + 1 entries
    double* means  # m + 1 entries: the working columns' means, weighted as in H
    double* root  # m × m, row-major
    const double* offset  # m + 1 entries: the size of what each column has lost, which is usually its shift
    const double* input_rounding  # while factorising: as from moments.input_rounding, or NULL

cdef Py_ssize_t estimate_doubles(Py_ssize_t m) noexcept nogil
# Lay an estimate over `estimate_doubles(m)` values, which are left as they are.
cdef void open_estimate(Estimate*, Py_ssize_t m, double* buffer) noexcept nogil
# Set `params` from `coef`, and `bse` as σ times the norms of the root. Returns OK or COLLINEAR.
cdef Status publish(Estimate*, bint intercept, double sigma) noexcept nogil


# R², or McFadden's.
cdef inline double rsquared(const Statistics* stats, bint binary) noexcept nogil:
    return 1 - stats.llf / stats.llnull if binary else stats.ess / (stats.ess + stats.ssr)


cdef inline int require_binary(Link link) except -1:
    if not 0 <= link < IDENTITY:
        raise ValueError("the link must be logit or probit")
    return 0


cdef class Solution:
    cdef Estimate c
    cdef readonly object buffer
    cdef readonly Link link
    cdef readonly bint intercept
    cdef readonly Status status

    cdef object view(self, double* start, Py_ssize_t count, kind=*)
    cdef object labelled(self, double* start, type kind, names)
