# One whole fit, as batches and the C API make it.
from fastreg.kernels.data.tiles cimport Columns
from fastreg.kernels.drivers.results cimport Rows
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.families.arrays cimport Likelihood
from fastreg.kernels.runtime.work cimport Status, Work
from fastreg.kernels.scores.meat cimport Errors
from fastreg.kernels.solvers.irls cimport Model


cdef struct Method:
    Model model  # its family may be least squares
    Errors errors

# An estimate and, after it, room for an m × m meat. Check `work.failed` afterwards.
cdef double* open_fit(Estimate*, Py_ssize_t m, Work*) noexcept nogil
# The estimate is set if the status is OK or COLLINEAR, and so is the meat unless the errors are classical.
cdef Status fit_design(const Columns*, const Method*, Estimate*, double* meat, Work*) noexcept nogil
# The second half of that: turn the status and the classical errors of an estimate into the method's.
cdef Status add_errors(Status, const Columns*, const Method*, Estimate*, double* meat, Work*) noexcept nogil
# Write the outcome of either in a row of the results.
cdef void record_fit(const Rows*, Py_ssize_t row, Status, const Columns*, const Method*,
                     const Estimate*) noexcept nogil
cdef Method checked_method(Likelihood family, bint expected, bint firth, int errors) except *
