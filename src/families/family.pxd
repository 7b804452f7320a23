# The contract between a likelihood and whatever maximises it. It works on plain vectors, so it serves tiles, whole
# columns and coordinate descent alike. `rows` is a multiple of 8; pad with finite values of weight 0.
#
# η is the linear predictor, offset included, and μ its mean. Every derivative is with respect to η, times the
# row's weight, at a dispersion of 1. The formulas, and the table that registers them, are in simd/likelihoods.h.
from fastreg.kernels.linalg.simd cimport Ahead, Distribution, Formulas, Means, Tally


cdef struct Family:
    int index  # in the table of formulas; 0 is least squares
    Distribution distribution
    # Tweedie's power, or the negative binomial's θ: infinite for Poisson's limit, NaN if yet to be estimated.
    double parameter

# Least squares has solvers of its own, whose first step is exact. It is also the family of a zeroed struct.
cdef inline bint is_least_squares(const Family* family) noexcept nogil:
    return family.index == 0

# The table's entry, whose `traits` say what a solver may assume.
cdef const Formulas* formulas(const Family*) noexcept nogil
# `link` is a name, or NULL for the default. The index is −1 if there is no such family.
cdef Family find_family(Distribution distribution, const char* link, double parameter) noexcept nogil
# The same, with the distribution named as fr.glm names it.
cdef Family named_family(const char* name, const char* link, double parameter) noexcept nogil

cdef inline Tally empty_tally() noexcept nogil:
    return Tally(0, 0, 0, 0, 0, 0, 0)

# Sets each row's score and its curvature (the negated second derivative: observed, or else expected), and adds to
# the tally. The log-likelihood is a constant less `tally.deviance`/2, which is not finite where η is impossible.
# An observed curvature may be negative unless the family is CONCAVE. A binomial row with a share y counts as
# weight·y successes and weight·(1 − y) failures. `ahead` may be NULL.
cdef void derivatives(const Family*, const double* eta, const double* y, const double* weight, Py_ssize_t rows,
                      bint expected, double* score, double* curvature, Tally*, Ahead* ahead) noexcept nogil
# μ, 1 − μ and two derivatives of μ, each to its own relative precision. `out.mean` may be `eta`.
cdef void means(const Family*, const double* eta, Py_ssize_t rows, Means out) noexcept nogil

cdef struct Mean:
    double mean, complement, slope, curvature

# The same for one η.
cdef Mean mean_at(const Family*, double eta) noexcept nogil

# y − μ, from whichever of μ and 1 − μ is the smaller, so that a small residual keeps its digits.
cdef inline double response_residual(double y, double mean, double complement) noexcept nogil:
    return (y - 1) + complement if complement < mean < 2 else y - mean

# The η of a mean; for probit, only close enough for a start.
cdef double link_at(const Family*, double mean) noexcept nogil
# The variance of a response with this mean, at a dispersion of 1.
cdef double variance(const Family*, double mean, double complement) noexcept nogil
# Whether the dispersion is estimated, by Pearson's χ² over the residual degrees of freedom; if not it is 1.
cdef bint has_dispersion(const Family*) noexcept nogil

# Separation. Whether the likelihood can keep rising as some rows' η goes to infinity.
cdef bint can_separate(const Family*) noexcept nogil
# Which way that is for a row with this response: 1, −1, or 0 if its likelihood has a maximum.
cdef double open_side(const Family*, double y) noexcept nogil
# A row is tallied as `far` if the information that holds its η in place is below this.
cdef double far_floor(const Family*) noexcept nogil

# Binomial only. For one trial of each row, its score and curvature were it a success, and were it a failure.
cdef struct Outcomes:
    double* success
    double* success_curvature
    double* failure
    double* failure_curvature

cdef void outcomes(const Family*, const double* eta, Py_ssize_t rows, bint expected, Outcomes out) noexcept nogil
# Binomial only, for Firth's penalty: the derivative of one trial's expected information.
cdef void information_slopes(const Family*, const double* eta, Py_ssize_t rows, double* out) noexcept nogil
