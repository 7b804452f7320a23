# Sparse symmetric matrices that are positive semi-definite, and their factors.
from libc.stdint cimport int32_t, int64_t

from fastreg.kernels.linalg.fours cimport Lanes


# Row i has values[t] in columns[t], for t from starts[i] to starts[i + 1]. Both triangles are held.
cdef class Sparse:
    cdef readonly Py_ssize_t size
    cdef readonly const int64_t[::1] starts
    cdef const int32_t[::1] columns
    cdef const double[::1] values
    cdef readonly const double[::1] diagonal

    cdef void multiply(self, const Lanes* x, Lanes* out) noexcept nogil


# L·D·Lᵀ, with the columns in a given order. Only the first `npivots` are eliminated: of the block that they
# leave, D has the diagonal alone, so a partial factor is a preconditioner.
cdef class Factor:
    cdef readonly Py_ssize_t size, npivots
    cdef readonly Py_ssize_t rank  # the entries of D that are more than rounding
    cdef readonly double stiffness  # about trace(scale·(L·D·Lᵀ)⁺), which bounds 1/λ for the least eigenvalue λ
    cdef const int32_t[::1] order
    cdef int64_t[::1] starts  # of the columns of L, whose rows are numbered by place in the order
    cdef int32_t[::1] rows
    cdef double[::1] values, precision  # D⁺

    # x = (L·D·Lᵀ)⁻·x. `scratch` has `size` entries.
    cdef void solve_lanes(self, Lanes* x, Lanes* scratch) noexcept nogil
