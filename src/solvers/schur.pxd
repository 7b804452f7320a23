from libc.stdint cimport int32_t

from fastreg.kernels.linalg.simd cimport Layout


# The columns of B that one level's rows have.
cdef struct Support:
    int32_t* visit  # for each column, 1 + the last level that had it. It starts as zeros.
    int32_t* columns  # with room for one more than B has
    Py_ssize_t count

cdef void find_support(const Layout*, Py_ssize_t level, Support*) noexcept nogil
# out += BᵀWq, for the level's orthogonal column r.
cdef void add_level_sums(const Layout*, Py_ssize_t level, Py_ssize_t r, double* out) noexcept nogil
