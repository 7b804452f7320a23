"""The arrays that batches and rolling windows fill."""
cimport cython
cimport numpy as cnp
from libc.math cimport NAN

from fastreg.kernels.estimates.solution cimport rsquared

import numpy as np

cnp.import_array()


cdef void record(const Rows* out, Py_ssize_t row, Status status, const Estimate* fit, bint binary,
                 double nobs) noexcept nogil:
    cdef Py_ssize_t j, k = out.k
    out.status[row] = status
    for j in range(k):
        out.params[row * k + j] = fit.params[fit.m - k + j] if fit != NULL else NAN
        out.bse[row * k + j] = fit.bse[fit.m - k + j] if fit != NULL else NAN
    if fit == NULL:
        out.nobs[row], out.rank[row], out.loss[row], out.rsquared[row] = nobs, NAN, NAN, NAN
        return
    out.nobs[row], out.rank[row] = fit.stats.nobs, fit.stats.rank
    out.loss[row] = -fit.stats.llf if binary else fit.stats.ssr
    out.rsquared[row] = rsquared(fit.stats, binary)


cdef double* start(array):
    return <double*>cnp.PyArray_DATA(array)


@cython.final
cdef class Results:
    """Room for `count` fits of `k` coefficients. See results.pxd for the meaning of the arrays."""

    def __cinit__(self, Py_ssize_t count, Py_ssize_t k):
        self.params, self.bse, self.status = np.empty((count, k)), np.empty((count, k)), np.empty(count, np.int8)
        self.nobs, self.rank = np.empty(count), np.empty(count)
        self.loss, self.rsquared = np.empty(count), np.empty(count)
        self.c.count, self.c.k, self.c.status = count, k, <int8_t*>cnp.PyArray_DATA(self.status)
        self.c.params, self.c.bse, self.c.nobs = start(self.params), start(self.bse), start(self.nobs)
        self.c.rank, self.c.loss, self.c.rsquared = start(self.rank), start(self.loss), start(self.rsquared)

    def put(self, positions, Results other not None):
        """Replace some of the fits with all of another's."""
        for name in "params", "bse", "status", "nobs", "rank", "loss", "rsquared":
            getattr(self, name)[positions] = getattr(other, name)
