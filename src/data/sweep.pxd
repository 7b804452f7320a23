# One pass over a design's rows. The rows are cut into parts by the design's shape alone, and the parts'
# sums are added in order, in double-double, so that no result depends on the number of threads.
from fastreg.kernels.data.tiles cimport Columns, Tile
from fastreg.kernels.runtime.work cimport Status, Work


# Adds a loaded tile's share to `hi`, and to `lo` if the tile is PRECISE. It may also write rows of output.
ctypedef void (*Visit)(const void* args, Tile*, double* hi, double* lo) noexcept nogil

cdef struct Pass:
    Visit visit
    const void* args
    const double* shift  # for the tiles, or NULL
    int flags  # for the tiles
    Py_ssize_t size  # how many sums
    double cycles  # roughly what the visit costs for each row

# Sets `size` sums. `lo` may be NULL unless the pass is PRECISE. Returns OK, NO_MEMORY or INTERRUPTED.
cdef Status sweep(const Columns*, const Pass*, double* hi, double* lo, Work*) noexcept nogil
# `cycles` for a visit that forms the Gram matrix.
cdef double gram_cycles(const Columns*, int flags) noexcept nogil
# A whole number whose sum over the tiles identifies the data. Take it before the tile's values are spent.
cdef double digest(Tile*) noexcept nogil
