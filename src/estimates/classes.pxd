# Estimates for a response with several classes, which have more coefficients than the design has columns.
#
# Coefficient 0 is never fitted. A multinomial model then has an equation for each class but the first, over the
# model's own columns; an ordered one has the slopes and then the cut points. Each has the shift of its column.
from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.tiles cimport Tile
from fastreg.kernels.estimates.solution cimport Estimate, Solution
from fastreg.kernels.linalg.simd cimport Classes, Intervals, Tally
from fastreg.kernels.runtime.work cimport Work


cdef struct Choice:
    bint ordered, probit
    Py_ssize_t classes
    const double* values  # the response of each class, rising
    Py_ssize_t columns  # of a tile: the constant and the regressors
    Py_ssize_t first  # the first of those that has coefficients
    double floor  # for a tally's `far`

# Which coefficient a column has, in the equation of class k ≥ 1. An ordered model has the one equation, k = 1.
cdef inline Py_ssize_t place_of(const Choice* choice, Py_ssize_t k, Py_ssize_t column) noexcept nogil:
    return 1 + (k - 1) * (choice.columns - choice.first) + column - choice.first

cdef inline Py_ssize_t equations(const Choice* choice) noexcept nogil:
    return 1 if choice.ordered else choice.classes - 1

# For tiles.
cdef inline const double* column_shift(const Choice* choice, const Estimate* fit) noexcept nogil:
    return fit.shift + 1 - choice.first

# The distance of a cut point, by its place, from the one before.
cdef inline double class_width(const Estimate* fit, Py_ssize_t cut) noexcept nogil:
    return (fit.coef[cut] - fit.coef[cut - 1]) + (fit.coef_lo[cut] - fit.coef_lo[cut - 1])

cdef inline Classes classes_in(const Choice* choice, const Tile* tile) noexcept nogil:
    return Classes(tile.y, tile.weight, choice.values, tile.rows, choice.classes, choice.floor)

# Column k of `eta` = the tile times the equation of class k, and 0 for the first. `coef_lo` may be NULL.
# False if there is no memory.
cdef bint class_predictors(const Choice*, Tile*, const double* coef, const double* coef_lo, double* eta,
                           Work*) noexcept nogil
# A multinomial model's probabilities, with a column for each class, followed by as many columns of scores.
# They are taken from `work`, and are NULL if that fails.
cdef double* multinomial_terms(const Choice*, const Estimate*, Tile*, Tally*, Work*) noexcept nogil
# An ordered model's derivatives, in borrowed vectors.
cdef Intervals ordered_terms(const Choice*, const Estimate*, Tile*, Tally*) noexcept nogil


cdef class ChoiceSolution(Solution):
    cdef Choice choice
    cdef readonly object values

    # Refuse a design with other columns.
    cdef int check(self, Design design) except -1
