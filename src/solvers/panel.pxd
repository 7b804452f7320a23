# The columns of absorbed effects, [A, B], on rows that are sorted by the levels of the largest factor.
#
# A has that factor's dummies and slopes. AᵀWA is block diagonal, so its coefficients α can be eliminated a level
# at a time. B has the columns of all the other factors, whose coefficients γ then solve the reduced system
# S·γ = BᵀW(I − P)z, with S = BᵀW(I − P)B and P the projection on A.
from fastreg.kernels.linalg.fours cimport Lanes
from fastreg.kernels.linalg.simd cimport Entry, Layout
from fastreg.kernels.runtime.work cimport Status, Work


cdef inline double weight_of(const Layout* layout, Py_ssize_t i) noexcept nogil:
    return 1 if layout.weights == NULL else layout.weights[i]


cdef inline double value_of(const Entry* entry, Py_ssize_t i) noexcept nogil:
    return 1 if entry.values == NULL else entry.values[i]


# Orthogonal column r of level g, in its row i.
cdef inline double basis(const Layout* layout, Py_ssize_t g, Py_ssize_t r, Py_ssize_t i) noexcept nogil:
    if r == 0:
        return 1
    cdef const double* row = layout.transforms + (g * layout.width + r) * layout.width
    cdef double total = row[0]
    cdef Py_ssize_t s
    for s in range(1, r + 1):
        total += row[s] * layout.slopes[s][i]
    return total


# Part `item` of `nparts` has the levels from here to the next part's. The parts have about as many rows.
cdef Py_ssize_t first_level(const Layout*, Py_ssize_t item, Py_ssize_t nparts) noexcept nogil


cdef class Panel:
    cdef Layout c
    cdef readonly Py_ssize_t nrows
    cdef readonly object threads
    cdef readonly object squares  # the diagonal of BᵀWB
    cdef readonly object precisions
    cdef readonly double stiffness  # how far a level's slopes can magnify rounding, as a square
    cdef list owners

    # out = S·x
    cdef Status multiply(self, const Lanes* x, Lanes* out, Work*) noexcept nogil
