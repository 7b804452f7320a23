"""Asking for a design's rows ahead of the tile that will read them."""
from libc.stdint cimport int64_t, uintptr_t

from fastreg.kernels.data.tiles cimport Block, Values, locate, row_major
from fastreg.kernels.linalg.simd cimport Ahead
from fastreg.kernels.runtime.platform cimport prefetch

cdef enum:
    CACHE_LINE = 64  # bytes
    # Chosen rows are prefetched as one stretch of the data, if that is at most so many times their number.
    LONGEST_STRETCH = 3
    # To prefetch more values than this at once would only queue them up.
    MOST_FETCHED = 2048


cdef inline Py_ssize_t add_range(uintptr_t** end, const Values* values, Py_ssize_t column, Py_ssize_t width,
                                 Py_ssize_t row, Py_ssize_t count) noexcept nogil:
    """Add the range of `width` adjacent columns, unless it is mostly gaps. Returns its bytes."""
    if values.data == NULL or not 0 < values.stride <= CACHE_LINE // 2 * width:
        return 0
    end[0][0] = <uintptr_t>(values.data + column * values.column_stride + row * values.stride)
    end[0][1] = end[0][0] + count * values.stride
    end[0] += 2
    return count * values.stride


cdef void look_ahead(Tile* tile, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    cdef const Columns* design = tile.design
    cdef const Block* block
    cdef Ahead* ahead = &tile.ahead
    cdef uintptr_t* end = tile.ranges
    cdef Py_ssize_t b, f, j, row = design.first + start, size = 0, span = count
    ahead.step = tile.pace = 0
    if count > 0 and design.rows != NULL:
        row, span = design.rows[row], design.rows[row + count - 1] + 1 - design.rows[row]
    if not 0 < count <= span <= LONGEST_STRETCH * count:
        return
    for b in range(design.nblocks):
        block = &design.blocks[b]
        size += add_range(&end, &block.codes, 0, 1, row, span)
        for f in range(block.nfactors):
            if block.codes.data == NULL and row_major(block):
                size += add_range(&end, block.factors, 0, block.width, row, span)
                continue
            for j in range(1 if block.codes.data != NULL else block.width):
                size += add_range(&end, block.factors + f, j, 1, row, span)
    size += add_range(&end, &design.response, 0, 1, row, span)
    size += add_range(&end, &design.weights, 0, 1, row, span)
    size += add_range(&end, &design.counts, 0, 1, row, span)
    size += add_range(&end, &design.offset, 0, 1, row, span)
    if size:
        # The pace that would have spread the last tile's fetches over all its work.
        ahead.at, ahead.end, ahead.ranges, ahead.last = tile.ranges[0], tile.ranges[1], tile.ranges + 2, end
        tile.pace = min(size // ahead.turns + 1, <Py_ssize_t>CACHE_LINE) if ahead.turns else CACHE_LINE
        ahead.step, ahead.turns = 0 if tile.defers else tile.pace, 0


cdef void fetch_from_here(Tile* tile) noexcept nogil:
    tile.ahead.step, tile.ahead.turns, tile.defers = tile.pace, 0, True


cdef inline void fetch_values(const Columns* design, const Values* values, Py_ssize_t offset, Py_ssize_t start,
                              Py_ssize_t count) noexcept nogil:
    cdef const int64_t* rows
    cdef Py_ssize_t i = 0, step = 1
    if values.data == NULL:
        return
    cdef const char* data = locate(design, values, start, &rows) + offset
    if rows == NULL and 0 < values.stride < CACHE_LINE:
        step = CACHE_LINE // values.stride
    while i < count:
        prefetch(data + (rows[i] if rows != NULL else i) * values.stride, 0, 2)
        i += step


cdef void fetch_rows(const Columns* design, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    cdef const Block* block
    cdef Py_ssize_t b, f, offset, last
    if count * design.ncols > MOST_FETCHED:
        return
    for b in range(design.nblocks):
        block = &design.blocks[b]
        for f in range(block.nfactors):
            offset, last = 0, (block.width - 1) * block.factors[f].column_stride
            while offset < last and (design.rows != NULL or last >= CACHE_LINE):
                fetch_values(design, block.factors + f, offset, start, count)
                offset += max(block.factors[f].column_stride, <Py_ssize_t>CACHE_LINE)
            fetch_values(design, block.factors + f, last, start, count)
    fetch_values(design, &design.response, 0, start, count)
    fetch_values(design, &design.weights, 0, start, count)
    fetch_values(design, &design.counts, 0, start, count)
    fetch_values(design, &design.offset, 0, start, count)
