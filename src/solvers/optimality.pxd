from libc.math cimport copysign


# The penalty on m coefficients is λ·Σ (lassoⱼ·|βⱼ| + ridgeⱼ·βⱼ²/2).
cdef struct Shares:
    Py_ssize_t m
    const double* lasso
    const double* ridge
    const double* tolerance  # for each coefficient's optimality condition


# Of the objective's subgradients in coordinate j, the one nearest to zero.
cdef inline double subgradient(const Shares* shares, Py_ssize_t j, double coef, double gradient,
                               double strength) noexcept nogil:
    cdef double threshold = strength * shares.lasso[j]
    if coef == 0:
        return gradient - min(max(gradient, -threshold), threshold)
    return gradient + strength * shares.ridge[j] * coef + copysign(threshold, coef)


cdef class Penalty:
    cdef Shares c
    cdef object table

# The largest such subgradient, in tolerances. NaN if any is.
cdef double worst_breach(const Shares*, const double* coef, const double* gradient, double strength) noexcept nogil
# The values of an array, which must be a plain vector of this size.
cdef const double* vector(values, Py_ssize_t size) except NULL
