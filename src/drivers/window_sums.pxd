# The windows of a stage in float64. Each quantity is a vector whose lane i belongs to the stage's window i.
from fastreg.kernels.data.tiles cimport Columns, Tile
from fastreg.kernels.drivers.windows cimport Segment, Windows
from fastreg.kernels.runtime.work cimport Work


# The sums before the products. The last three are kept only under a half-life, where d is a row's decay.
cdef enum:
    OBSERVATIONS  # −∞ if a weight or a count is invalid
    ROWS_IN_USE
    DECAY  # Σd
    DECAY_SQUARED  # Σd²
    MEAT  # the lower triangle of Σ w·d²·zzᵀ starts here

cdef struct Lanes:
    Py_ssize_t m, ld, nsums
    Tile tile
    double* shift
    double* sums  # `nsums` vectors, ending with those of `products` that are sums
    # Vector `entry(a, b)` is Σ w·d·zₐ·z_b. After the response comes a row (1, −shift), which the sweep operator
    # turns into the intercept and its variance.
    double* products
    double* swept  # laid out likewise: the coefficients, the RSS, and the negated variances over σ²
    double* inflation  # the sum of the variance inflation factors
    double* term_size  # the squared size of the terms that cancel in the residuals
    double* squares  # the sum of all the columns' squares
    double* last_decay  # of each window's last row

    # What the stages of a segment share.
    double* head  # the sums of the stages so far, in double-double: high parts, then low parts
    double* later  # row t has the sums of the leaving tiles after t
    double* tails  # for windows of varying length: laid out as `sums`, from each row of one leaving tile on
    Py_ssize_t tails_tile

    # Scratch.
    double* start
    double* totals
    double* decay
    double* weight
    double* weighted
    double* sweep_scratch


cdef inline Py_ssize_t entry(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return a * (a + 1) // 2 + b


# Check `work.failed` after these two. The second takes memory that the caller releases after the segment.
cdef void open_lanes(Lanes*, const Columns*, const Windows*, Work*) noexcept nogil
cdef void begin_segment(Lanes*, const Segment*, Work*) noexcept nogil
# Set the sums. Stages must come in order.
cdef void sum_stage(Lanes*, const Segment*, Py_ssize_t stage) noexcept nogil
# Set `swept`, and the three vectors after it. `skip` masks the columns to leave out.
cdef void solve_stage(Lanes*, const Segment*, const char* skip, Py_ssize_t count) noexcept nogil
