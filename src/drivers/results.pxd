# The results of many fits, one row for each.
from libc.stdint cimport int8_t

from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.runtime.work cimport Status


cdef struct Rows:
    Py_ssize_t count, k  # k counts the intercept, and is 0 if only the statistics are wanted
    double* params
    double* bse
    int8_t* status
    double* nobs
    double* rank
    double* loss  # the residual sum of squares; for binary models, the negated log-likelihood
    double* rsquared  # for binary models, McFadden's

# Write a row. `fit` is NULL if there is no estimate, and then `nobs` is used.
cdef void record(const Rows*, Py_ssize_t row, Status, const Estimate* fit, bint binary, double nobs) noexcept nogil


cdef class Results:
    cdef Rows c
    cdef readonly object params, bse, status, nobs, rank, loss, rsquared
