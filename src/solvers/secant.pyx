from libc.string cimport memcpy, memset

from fastreg.kernels.estimates.cholesky cimport unwhiten, whiten
from fastreg.kernels.linalg.blas cimport dot

# A step along which the score fell by less than this share says too little about the curvature.
cdef double LEAST_FALL = 1e-3


cdef void remember(Secants* secants, Py_ssize_t m, const double* step, const double* score_before,
                   const double* score_after) noexcept nogil:
    cdef double* pair = secants.pairs + secants.count % PAIRS * 2 * m
    cdef double before = dot(step, score_before, m)
    cdef Py_ssize_t j
    if before - dot(step, score_after, m) > LEAST_FALL * before > 0:
        for j in range(m):
            pair[j], pair[m + j] = step[j], score_before[j] - score_after[j]
        secants.count += 1


cdef void corrected_step(const Secants* secants, const Estimate* fit, const double* score, double* step,
                         double* scratch) noexcept nogil:
    cdef Py_ssize_t t, j, m = fit.m, oldest = max(0, secants.count - PAIRS)
    cdef double share[PAIRS]
    cdef double amount
    cdef const double* pair
    memcpy(step, score, m * sizeof(double))
    for t in range(secants.count - 1, oldest - 1, -1):
        pair = secants.pairs + t % PAIRS * 2 * m
        amount = share[t % PAIRS] = dot(pair, step, m) / dot(pair, pair + m, m)
        for j in range(m):
            step[j] -= amount * pair[m + j]
    # The latest pair also says how far the information is off in scale.
    pair = secants.pairs + (secants.count - 1) % PAIRS * 2 * m
    whiten(fit, pair + m, NULL, scratch)
    amount = dot(pair, pair + m, m) / dot(scratch, scratch, m)
    whiten(fit, step, NULL, scratch)
    for j in range(m):
        scratch[j] *= amount
    memset(step, 0, m * sizeof(double))
    unwhiten(fit, scratch, step, NULL)
    for t in range(oldest, secants.count):
        pair = secants.pairs + t % PAIRS * 2 * m
        amount = share[t % PAIRS] - dot(pair + m, step, m) / dot(pair, pair + m, m)
        for j in range(m):
            step[j] += amount * pair[j]
