# What a fit computes, in one flat buffer. Vectors have m = ncols + 1 entries, numbered as in tiles.pxd.
#
# The working columns are z = x − shift. With H = ZᵀWZ, `root` is the lower triangular matrix with
# H⁻¹ = rootᵀ·root. A column that is left out (collinear, or the constant of a model with no intercept)
# has zeros in `coef` and in its row and column of `root`, and NaN in `params` and `bse`.
from fastreg.kernels.families.family cimport Family
from fastreg.kernels.runtime.work cimport Status


cdef struct Statistics:
    double nobs  # observations of positive weight
    double weight_sum, log_weights
    double digest  # of the data, under `shift`
    double rank
    double precise  # whether residuals need double-double arithmetic
    double inflation  # the largest Hⱼⱼ·(H⁻¹)ⱼⱼ: the digits that a product with H⁻¹ loses
    double centred  # whether the columns span a constant
    double ssr, ess  # least squares: the residual and the explained sum of squares
    double llf, llnull, iterations  # likelihoods, as are the rest; Tweedie's two are NaN
    double deviance, null_deviance, pearson
    double shares  # whether some binomial response is neither 0 nor 1
    double theta_se  # if θ was estimated, and 0 if not

cdef struct Estimate:
    Py_ssize_t m
    Family family
    Statistics* stats
    double* params  # on the user's columns
    double* bse  # classical
    double* coef  # on the working columns: the linear predictor is shift[m] + z·(coef + coef_lo)
    double* coef_lo
    double* origin  # root·(1, −shift): the intercept's column of the root for the user's columns
    # Least squares: root·ZᵀWy, whose squares are the sequential sums of squares. A likelihood: the vector e for
    # which the classical covariance is dispersion·rootᵀ·(I + e·eᵀ)·root, which is zero unless θ was estimated.
    double* effects
    double* shift  # m + 1 entries
    double* means  # m + 1 entries: the working columns' means, weighted as in H
    double* root  # m × m, row-major
    const double* offset  # m + 1 entries: the size of what each column has lost, which is usually its shift
    const double* input_rounding  # while factorising: as from moments.input_rounding, or NULL

cdef Py_ssize_t estimate_doubles(Py_ssize_t m) noexcept nogil
# Lay an estimate over `estimate_doubles(m)` values, which are left as they are. It is of least squares.
cdef void open_estimate(Estimate*, Py_ssize_t m, double* buffer) noexcept nogil
# Set `params` from `coef`, and `bse` as σ times the norms of the root. Returns OK or COLLINEAR.
cdef Status publish(Estimate*, bint intercept, double sigma) noexcept nogil
# Pearson's estimate; or 1, if the family has no dispersion.
cdef double dispersion(const Estimate*) noexcept nogil


# R², or McFadden's.
cdef inline double rsquared(const Statistics* stats, bint likelihood) noexcept nogil:
    return 1 - stats.llf / stats.llnull if likelihood else stats.ess / (stats.ess + stats.ssr)


cdef class Solution:
    cdef Estimate c
    cdef readonly object buffer
    cdef object statistics
    cdef readonly bint intercept
    cdef readonly Status status

    cdef object view(self, double* start, Py_ssize_t count, kind=*)
    cdef object labelled(self, double* start, type kind, names)
