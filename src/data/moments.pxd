# The one mergeable state: the weighted cross-products of [1, X − shift, y − shift], in double-double.
from fastreg.kernels.data.tiles cimport Columns, Tile
from fastreg.kernels.runtime.work cimport Status, Work


# Sums that go with the cross-products.
cdef struct Census:
    double positive  # observations of positive weight: a row is as many as its count
    double negative  # not zero if a weight or a count is negative, or a count is not whole
    double log_weights  # Σ log w over those observations
    double digest
    double rough  # rows whose products were summed in float64 only

cdef enum:
    CENSUS = 5  # its size in doubles

# A view of a flat buffer. Zeros are the state of no rows.
cdef struct State:
    Py_ssize_t side  # ncols + 2
    double* shift
    Census* census  # followed by `hi`
    double* hi  # side × side, symmetric
    Census* census_lo  # followed by `lo`
    double* lo

cdef Py_ssize_t state_doubles(Py_ssize_t ncols) noexcept nogil
cdef void open_state(State*, Py_ssize_t ncols, double* buffer) noexcept nogil

# Round numbers near the column means, from a few rows. Zeros for a model with no intercept.
# NONFINITE says that those rows are not all finite; the shift is set all the same.
cdef Status choose_shift(const Columns*, double* shift, Work*) noexcept nogil
# How finely each of the ncols + 2 columns is known, relative to its size. NULL stands for float64's precision.
cdef const double* input_rounding(const Columns*, Work*) noexcept nogil
# Whether a few rows show long numbers that recur. Their rounding errors then add up, and do not cancel.
cdef bint values_recur(const Columns*, Work*) noexcept nogil
# Count a loaded tile's rows.
cdef void take_census(Tile*, Census*) noexcept nogil
# The sums are a census, without its digest, and a square.
cdef void add_moments(Tile*, double* hi, double* lo) noexcept nogil
# Set the state to the design's rows, under the state's shift. INVALID and NONFINITE say that they are unusable.
cdef Status measure(const Columns*, State*, bint precise, Work*) noexcept nogil
# Move each shift to its column's weighted mean, where the rows that chose it were far from that. If any has
# moved, the result is True, and the rows must be measured again.
cdef bint recentre(const Columns*, State*) noexcept nogil
# Choose the shift, and measure in double-double.
cdef Status measure_precisely(const Columns*, State*, Work*) noexcept nogil
# Whether a column with this sum of squares is not finite, or too large or small to work with.
cdef bint unusable_square(double) noexcept nogil
# The first column (0 for the weights) that is not finite, or too large or small to square; else −1.
cdef Py_ssize_t unusable_column(const double* products, Py_ssize_t side) noexcept nogil
# Add `other`. Both are first moved to the shift of the one with more weight.
cdef void merge(State*, State* other) noexcept nogil


cdef class Moments:
    cdef State c
    cdef readonly object buffer
    cdef readonly object rounding  # as from `input_rounding`, with zeros for float64
