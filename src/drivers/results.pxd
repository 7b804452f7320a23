# The results of many fits, one row for each.
from libc.stdint cimport int8_t, int32_t

from fastreg.kernels.data.moments cimport State
from fastreg.kernels.estimates.solution cimport Estimate
from fastreg.kernels.runtime.work cimport Status, Work


# In one fit, a column that was left out is a sum of terms weight·partner. Columns are numbered as in `params`.
cdef struct Term:
    int32_t column, partner
    double weight, slack  # as in dependence.pxd

# The terms of one fit follow this in memory.
cdef struct Dependence:
    Dependence* next
    Py_ssize_t row, count

cdef struct Rows:
    Py_ssize_t count, k  # k counts the intercept, and is 0 if only the statistics are wanted
    bint intercept
    double* params
    double* bse
    int8_t* status
    double* nobs
    double* df  # of the residuals
    double* loss  # the residual sum of squares; for binary models, the negated log-likelihood
    double* rsquared  # for binary models, McFadden's
    # Under a robust covariance, whether the errors need the checks of a single fit; and the clusters. Else NULL.
    int8_t* doubtful
    double* clusters
    # For a likelihood, its deviance and the parameter of its family. Else NULL.
    double* deviance
    double* parameter
    Dependence** dependences  # the head of a list that threads add to

# Write a row. `fit` is NULL if there is no estimate, and then `nobs` is used.
cdef void record(const Rows*, Py_ssize_t row, Status, const Estimate* fit, bint binary, double nobs) noexcept nogil
# For a collinear fit, solved from `state`: note how its columns depend on each other. Its column j is the results'
# column place[j], counting the constant in both; `place` is NULL if they are the same.
cdef void record_dependence(const Rows*, Py_ssize_t row, const State* state, const Estimate*,
                            const Py_ssize_t* place, Work*) noexcept nogil


cdef class Results:
    cdef Rows c
    cdef Dependence* dependences
    cdef readonly object params, bse, status, nobs, df, loss, rsquared, doubtful, clusters, deviance, parameter

    cdef void add_likelihood(self) except *
    cdef void add_robust(self, bint clustered) except *
