# The columns that a scan tries one at a time, read where they lie.
from libc.stdint cimport uint8_t, uint64_t

from fastreg.kernels.data.designs cimport Design
from fastreg.kernels.data.tiles cimport Columns, Values
from fastreg.kernels.runtime.work cimport Work


cdef enum:
    # A stripe is read this many rows at a time, into columns that are an odd number of cache lines apart.
    STRIPE_ROWS = 256
    STRIPE_LD = 264
    STRIPE_WORDS = 4  # of 64 bits, one for each row
    # `read_stripe` reads at most this many columns.
    STRIPE_GROUP = 8

# Past either of these a shortcut gives way to a whole fit. Sums are good to about 1e-15, so losing a factor of the
# first leaves ten digits. If the covariates leave less than the second of a candidate's raw squares, that may be
# nothing but the rounding of its inputs.
cdef double MOST_CANCELLATION, LEAST_SHARE

cdef struct Panel:
    const Columns* rows  # a design of no columns, for `tiles.read`
    Values values
    Values mask  # absent, or non-zero where a value is missing
    Py_ssize_t count
    double code  # the value that stands for a missing one, or NaN

# Adjacent columns, of which rows `start` to `start + count − 1` are at hand.
cdef struct Stripe:
    const Panel* panel
    Py_ssize_t first, width, start, count
    # If they are bytes, row `start` of column j is at bytes + j·step. Otherwise `bytes` is NULL.
    const char* bytes
    Py_ssize_t step
    char* transposed

# The rows, rounded up to whole stripes.
cdef inline Py_ssize_t stripe_rows(Py_ssize_t nrows) noexcept nogil:
    return (nrows + STRIPE_ROWS - 1) // STRIPE_ROWS * STRIPE_ROWS

# The median of a column's first three values in rows whose `scale` is not zero. Shifted by it, a constant is 0.
cdef double typical_value(const Panel*, Py_ssize_t column, const double* scale) noexcept nogil
# Rows of one column, with NaN for the missing values. `out` has room for a multiple of 8.
cdef void read_candidate(const Panel*, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count,
                         double* out) noexcept nogil
# Check `work.failed` afterwards.
cdef void open_stripe(Stripe*, const Panel*, Py_ssize_t first, Py_ssize_t width, Work*) noexcept nogil
# Move to the STRIPE_ROWS rows from `start` on, or to those that there are.
cdef void seek(Stripe*, Py_ssize_t start) noexcept nogil
# Read `width` of the stripe's columns from `column` on, as the leaf `sift` does. Each column has its own
# shift, its own sum of squares to add to, and its own run of `present`, which lie `pitch` bytes apart.
# `scale` has STRIPE_ROWS values, and is zero past the last row.
cdef void read_stripe(const Stripe*, Py_ssize_t column, Py_ssize_t width, const double* shift, const double* scale,
                      double* out, double* squares, uint8_t* present, Py_ssize_t pitch) noexcept nogil


cdef class Candidates:
    cdef Panel c
    cdef Design owner
