# The part of a log-likelihood that does not depend on the means: llf = saturated − deviance/(2·dispersion).
from fastreg.kernels.families.family cimport Family


# The sum over rows that `log_likelihood` needs. Only Tweedie's depends on the dispersion, and it is slow. For the
# binomial it is that of shares taken as single observations.
cdef double saturated_sum(const Family*, const double* y, const double* weight, Py_ssize_t rows,
                          double dispersion) noexcept nogil
# As R defines it, with the dispersion at deviance/n. `observations` have positive weight, and `log_weights` is the
# sum of their logarithms. Not for Tweedie's family.
cdef double log_likelihood(const Family*, double saturated, double deviance, double total_weight,
                           double observations, double log_weights) noexcept nogil

# The negative binomial's derivatives with respect to log θ; or, at θ = ∞, with respect to 1/θ.
cdef struct ThetaTerms:
    double score, curvature

# Adds to the terms, and sets each row's negated mixed derivative with η. At most 256 rows, as in family.pxd.
cdef void theta_derivatives(const Family*, const double* eta, const double* y, const double* weight,
                            Py_ssize_t rows, double* mixed, ThetaTerms*) noexcept nogil
