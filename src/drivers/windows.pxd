# Least squares on every window of a series. Sums are only ever added to, so nothing drifts.
#
# A series is cut into segments. Each window that ends in a segment holds the segment's first row, its pivot.
# So it is a tail of the rows before the pivot plus a head of the segment. The windows that end in one tile
# form a stage.
from libc.stdint cimport int64_t

from fastreg.kernels.data.tiles cimport Columns, Tile


# Which rows each window holds, and what they weigh. Rows are the design's.
cdef struct Windows:
    Py_ssize_t length  # the most rows in a window
    const int64_t* first  # or, if this is not NULL, the first row of the window that ends at each row
    bint skips_gaps  # a row with a missing value is left out, and does not spoil its windows
    double halflife  # 0 for none
    const int64_t* clock  # each row's time in the units of `halflife`, or NULL to count rows

cdef struct Segment:
    const Columns* design
    const Windows* windows
    const double* shift
    Py_ssize_t origin, pivot, stop  # the series' first row, the segment's first row, and its end
    Py_ssize_t step  # the rows of a full tile


cdef inline Py_ssize_t first_row(const Windows* windows, Py_ssize_t origin, Py_ssize_t last) noexcept nogil:
    return windows.first[last] if windows.first != NULL else max(origin, last + 1 - windows.length)


# The rows that join the windows of a stage, one for each. Returns their start and their count.
cdef inline (Py_ssize_t, Py_ssize_t) entering(const Segment* s, Py_ssize_t stage) noexcept nogil:
    cdef Py_ssize_t start = s.pivot + stage * s.step
    return start, min(s.step, s.stop - start)


# Likewise, one tile of the rows before the pivot, which leave the windows as the segment goes on.
cdef inline (Py_ssize_t, Py_ssize_t) leaving(const Segment* s, Py_ssize_t tile) noexcept nogil:
    cdef Py_ssize_t start = first_row(s.windows, s.origin, s.pivot) + tile * s.step
    return start, max(min(s.step, s.pivot - start), 0)


# Which of those tiles holds a row.
cdef inline Py_ssize_t leaving_tile(const Segment* s, Py_ssize_t row) noexcept nogil:
    return (row - first_row(s.windows, s.origin, s.pivot)) // s.step


cdef inline Py_ssize_t leaving_tiles(const Segment* s) noexcept nogil:
    return leaving_tile(s, s.pivot + s.step - 1)


# Load rows. A gap that is skipped becomes a row of zeros, even in the constant's column and in the weights.
cdef void load_rows(const Windows*, Tile*, Py_ssize_t start, Py_ssize_t count) noexcept nogil
# Under a half-life, the weight of each loaded row relative to the pivot's. The windows' estimates do not depend
# on a common factor, so these serve for all of them.
cdef void set_decay(const Segment*, const Tile*, double* decay) noexcept nogil
