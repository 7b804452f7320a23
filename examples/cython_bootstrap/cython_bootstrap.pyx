# cython: boundscheck=False, wraparound=False
"""A pairs bootstrap whose loop holds no GIL and makes no Python object."""
from libc.stdint cimport int64_t
from libc.string cimport memcpy
from scipy.linalg.cython_lapack cimport dgels

from fastreg cimport capi

import numpy as np

capi.import_api()


def bootstrap(const double[:, ::1] X, const double[::1] y, const int64_t[:, ::1] draws, bint lapack=False):
    """The coefficients and standard errors for each row of `draws`, which holds row numbers.

    For comparison, `lapack` takes the coefficients from dgels, which gives no standard errors.
    """
    cdef int n = draws.shape[1], k = X.shape[1] + 1, one = 1, info, size = 64 * k
    if len(y) != len(X) or n < k or not 0 <= np.min(draws) <= np.max(draws) < len(y):
        raise ValueError("the draws must be row numbers of X and y, at least one for each coefficient")
    cdef double[:, :, ::1] out = np.full((2, draws.shape[0], k), np.nan)
    cdef double[:, ::1] columns = np.empty((k + 1, n))  # ones, the regressors, the response
    cdef double[::1] work = np.empty(capi.workspace_size(k - 1) // sizeof(double))
    cdef capi.Data data = capi.Data(n, k - 1, &columns[1, 0], 1, n, &columns[k, 0], 1, NULL, 0)
    cdef capi.Result result
    cdef Py_ssize_t draw, i, j
    result.cov = NULL
    with nogil:
        for draw in range(draws.shape[0]):
            for i in range(n):
                columns[0, i], columns[k, i] = 1, y[draws[draw, i]]
                for j in range(1, k):
                    columns[j, i] = X[draws[draw, i], j - 1]
            if lapack:
                dgels("N", &n, &k, &one, &columns[0, 0], &n, &columns[k, 0], &n, &work[0], &size, &info)
                memcpy(&out[0, draw, 0], &columns[k, 0], k * sizeof(double))
            else:
                # A draw that cannot be fitted gets NaN, so the status needs no check here.
                result.params, result.bse = &out[0, draw, 0], &out[1, draw, 0]
                capi.ols(&data, NULL, &result, &work[0], work.shape[0] * sizeof(double))
    return np.asarray(out[0]), np.asarray(out[1])
