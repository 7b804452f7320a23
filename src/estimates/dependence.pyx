from libc.math cimport fabs, hypot, sqrt
from libc.string cimport memcpy, memset

from fastreg.kernels.estimates.cholesky cimport unwhiten, whiten
from fastreg.kernels.linalg.dd cimport DD, add, dd, multiply, negate
from fastreg.kernels.linalg.simd cimport leaves

# A weight is real if it is this many times what the noise in the dependence could make it.
cdef double MARGIN = 8
cdef double UNIT = 2.0 ** -53
# Each term of a new row's combination may be rounded by this share, as it was computed and as it is summed.
cdef double TERM_ROUNDING = 1e-13


cdef double regress_column(const State* state, const Estimate* fit, Py_ssize_t j, double* coef,
                           double* scratch) noexcept nogil:
    """Column j on the working columns, with one step of refinement. Returns the norm of what is left.

    `coef` gets m high parts and then m low parts.
    """
    cdef Py_ssize_t i, step, m = fit.m, q = state.side
    cdef double* residual = scratch  # of the normal equations, likewise in two parts
    cdef double* whitened = scratch + 2 * m
    cdef DD left = dd(state.hi[j * q + j], state.lo[j * q + j]), both
    memset(coef, 0, 2 * m * sizeof(double))
    for step in range(3):
        memcpy(residual, state.hi + j * q, m * sizeof(double))
        memcpy(residual + m, state.lo + j * q, m * sizeof(double))
        for i in range(m):
            if coef[i] != 0:
                leaves.dd_axpy(residual, residual + m, -coef[i], -coef[m + i], state.hi + i * q,
                               state.lo + i * q, m)
        if step < 2:
            whiten(fit, residual, residual + m, whitened)
            unwhiten(fit, whitened, coef, coef + m)
    for i in range(m):
        both = add(dd(state.hi[j * q + i], state.lo[j * q + i]), dd(residual[i], residual[m + i]))
        left = add(left, negate(multiply(dd(coef[i], coef[m + i]), both)))
    return sqrt(max(left.hi, 0))


cdef inline double input_norm(const State* state, const Estimate* fit, Py_ssize_t j) noexcept nogil:
    return hypot(sqrt(state.hi[j * state.side + j]), fit.offset[j] * sqrt(state.hi[0]))


cdef Py_ssize_t express_column(const State* state, const Estimate* fit, Py_ssize_t j, double* weights,
                               double* slack, double* scratch) noexcept nogil:
    cdef Py_ssize_t i, t, m = fit.m, count = 0
    cdef double* coef = scratch
    cdef double entry, variance, error, size = input_norm(state, fit, j)
    memset(weights, 0, m * sizeof(double))
    memset(slack, 0, m * sizeof(double))
    slack[j] = TERM_ROUNDING
    if size == 0:
        return 0
    cdef double noise = regress_column(state, fit, j, coef, scratch + 2 * m)
    cdef DD constant = add(dd(coef[0], coef[m]), dd(fit.shift[j], 0))
    for i in range(m):
        weights[i] = coef[i]
        size += fabs(coef[i]) * input_norm(state, fit, i)
        constant = add(constant, multiply(dd(coef[i], coef[m + i]), dd(-fit.shift[i], 0)))
    weights[0] = constant.hi
    # Noise of that norm in column j moves weight i by at most noise·√(H⁻¹)ᵢᵢ.
    noise += 4 * UNIT * size
    for i in range(m):
        variance = 0
        for t in range(i, m):
            entry = fit.root[t * m + i] if i else fit.origin[t]
            variance += entry * entry
        error = MARGIN * noise * sqrt(variance)
        if fit.root[i * m + i] == 0 or fabs(weights[i]) <= error:
            weights[i] = 0
        else:
            slack[i], count = error + TERM_ROUNDING * fabs(weights[i]), count + 1
    return count
