# Where a climb begins when nothing is known.
from fastreg.kernels.runtime.work cimport Status, Work
from fastreg.kernels.solvers.newton cimport Search


# Set the coefficients to a point where the likelihood is finite, if one can be found. `constant` holds the
# coefficients that come closest to η = 1, or is NULL if there is an intercept. `bold` allows a hook that
# usually saves a pass; the caller clears it after the climb.
cdef Status choose_start(Search*, const double* constant, bint bold, Work*) noexcept nogil
# The binomial deviance of a constant alone, with no offset.
cdef double binomial_null_deviance(double successes, double trials) noexcept nogil
