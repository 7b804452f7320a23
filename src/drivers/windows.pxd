# Least squares on every window of a series. Sums are only ever added to, so nothing drifts.
#
# A series is cut into segments of `window` rows. Each window that ends in a segment holds the segment's
# first row, which is the shift; and it is a tail of the segment before plus a head of this one. The windows
# that end in one tile form a stage.
from fastreg.kernels.data.tiles cimport Columns


cdef struct Segment:
    const Columns* design
    const double* shift
    Py_ssize_t origin, pivot, stop  # the design's rows: the series' first, the segment's first and its end
    Py_ssize_t window, step  # `step` is the rows of a full stage


# The rows that join the windows of a stage, one for each. Returns their start and their count.
cdef inline (Py_ssize_t, Py_ssize_t) entering(const Segment* s, Py_ssize_t stage) noexcept nogil:
    cdef Py_ssize_t start = s.pivot + stage * s.step
    return start, min(s.step, s.stop - start)


# Likewise, the first row of each of those windows, as far as it lies in the segment before.
cdef inline (Py_ssize_t, Py_ssize_t) leaving(const Segment* s, Py_ssize_t stage) noexcept nogil:
    cdef Py_ssize_t start = s.pivot - s.window + 1 + stage * s.step
    return start, max(min(s.step, s.pivot - start), 0) if s.pivot > s.origin else 0


cdef inline Py_ssize_t leaving_stages(const Segment* s) noexcept nogil:
    return (s.window - 2 + s.step) // s.step if s.pivot > s.origin else 0
