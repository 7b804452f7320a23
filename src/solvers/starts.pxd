# Where a climb begins when nothing is known.
from fastreg.kernels.runtime.work cimport Status, Work
from fastreg.kernels.solvers.newton cimport Search


# Set the coefficients to a point where the likelihood is finite, if one can be found. `constant` holds the
# coefficients that come closest to η = 1, or is NULL if there is an intercept. `bold` allows a hook that
# usually saves a pass; the caller clears it after the climb.
cdef Status choose_start(Search*, const double* constant, bint bold, Work*) noexcept nogil
# The binomial deviance of a constant alone, with no offset.
cdef double binomial_null_deviance(double successes, double trials) noexcept nogil
# A large fit starts from the fit to one tile in so many, for m coefficients. It is 0 if the rows are too few.
cdef Py_ssize_t subsample_spacing(Py_ssize_t rows, Py_ssize_t m) noexcept nogil
# Let the Hessian that such a subsample has left stand in for that of all the rows.
cdef void scale_up_hessian(Search*, Py_ssize_t rows, Py_ssize_t spacing) noexcept nogil
