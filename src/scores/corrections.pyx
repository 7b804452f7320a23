"""The conventions of robust covariances."""
from libc.math cimport NAN, pow


cpdef double residual_factor(double nobs, double df_resid) noexcept nogil:
    return nobs / df_resid if df_resid > 0 else NAN


cpdef double cluster_factor(double clusters, double nobs, double parameters) noexcept nogil:
    return clusters / (clusters - 1) * ((nobs - 1) / (nobs - parameters)) if nobs > parameters else NAN


cpdef Py_ssize_t usual_lags(double periods) noexcept nogil:
    return <Py_ssize_t>(4 * pow(periods / 100, 2.0 / 9))
