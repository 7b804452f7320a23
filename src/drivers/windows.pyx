"""The rows of windows: where each starts, which are gaps, and how they decay."""
from libc.math cimport exp2, isnan
from libc.stdint cimport uint64_t

from fastreg.kernels.data.tiles cimport borrow, give_back, load

import numpy as np


cdef bint is_gap(const Tile* tile, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(1, tile.dense + 1):
        if isnan(tile.z[j * tile.ld + i]):
            return True
    return isnan(tile.weight_each[i]) or isnan(tile.repeats[i])


cdef void clear_row(Tile* tile, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t j
    tile.weight[i] = tile.weight_each[i] = tile.repeats[i] = 0
    for j in range(tile.dense + 1):
        tile.z[j * tile.ld + i] = 0
        if tile.low != NULL:
            tile.low[j * tile.ld + i] = 0


cdef void load_rows(const Windows* windows, Tile* tile, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    load(tile, start, count)
    if not windows.skips_gaps:
        return
    cdef double* total = borrow(tile)  # NaN if any value in the row is
    cdef const double* column
    cdef Py_ssize_t i, j
    for i in range(tile.rows):
        total[i] = tile.weight[i] + tile.y[i]
    for j in range(1, tile.dense):
        column = tile.z + j * tile.ld
        for i in range(tile.rows):
            total[i] += column[i]
    for i in range(count):
        if isnan(total[i]) and is_gap(tile, i):
            clear_row(tile, i)
    give_back(tile, total)


cdef inline uint64_t elapsed(int64_t earlier, int64_t later) noexcept nogil:
    """Unsigned, because dates that are centuries apart overflow a signed count of nanoseconds."""
    return <uint64_t>later - <uint64_t>earlier


cdef void set_decay(const Segment* s, const Tile* tile, double* decay) noexcept nogil:
    cdef const int64_t* clock = s.windows.clock
    cdef Py_ssize_t i, row
    cdef double since_pivot
    for i in range(tile.count):
        row = tile.start + i
        if clock == NULL:
            since_pivot = row - s.pivot
        elif row < s.pivot:
            since_pivot = -<double>elapsed(clock[row], clock[s.pivot])
        else:
            since_pivot = <double>elapsed(clock[s.pivot], clock[row])
        decay[i] = exp2(since_pivot / s.windows.halflife)
    for i in range(tile.count, tile.rows):
        decay[i] = 0


def first_rows(const int64_t[::1] times not None, const int64_t[::1] offsets not None, uint64_t span,
               Py_ssize_t length):
    """The first row of each window that holds at most `length` rows, all less than `span` before its last.

    The times rise within each run of rows that `offsets` marks.
    """
    if offsets.shape[0] < 1 or np.min(offsets) < 0 or np.max(offsets) > times.shape[0]:
        raise ValueError("the offsets do not fit the times")
    firsts = np.empty(times.shape[0], np.int64)
    cdef int64_t[::1] out = firsts
    cdef Py_ssize_t series, row, first
    with nogil:
        for series in range(offsets.shape[0] - 1):
            first = offsets[series]
            for row in range(offsets[series], offsets[series + 1]):
                while first < row and (row - first >= length or elapsed(times[first], times[row]) >= span):
                    first += 1
                out[row] = first
    return firsts
