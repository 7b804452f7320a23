"""The one routine that reads a design's rows."""
from libc.math cimport NAN, fabs
from libc.stdint cimport int8_t, int16_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.linalg.simd cimport leaves
from fastreg.kernels.runtime.platform cimport lowest_bit, prefetch
from fastreg.kernels.runtime.work cimport doubles, take, zeros

cdef enum:
    # A coded block wider than this is cheaper to scatter by code than to multiply out.
    DENSE_CODES = 8
    # From this width on, a pass without a Gram matrix is quicker if it leaves C-order rows unpacked.
    WIDE_ROW = 14
    # The weights, the counts, their product, the offset, and the rows to read in place of gaps.
    ROLE_VECTORS = 5
    # Rows that are left unpacked are read twice, so a tile of them holds what stays in the nearest cache.
    IN_PLACE_VALUES = 2048
    FEWEST_IN_PLACE_ROWS = 32
    # Between these widths, half a tile stays mostly in the nearest cache and a whole one does not.
    NARROWEST_HALVED = 16
    WIDEST_HALVED = 72

ctypedef fused number:
    double
    float
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

ctypedef fused level_code:
    double
    int8_t


cdef inline void convert(const number* data, Py_ssize_t stride, const int64_t* index, Py_ssize_t count,
                         double shift, double* out) noexcept nogil:
    cdef Py_ssize_t i, j, fours
    if index != NULL and stride == sizeof(number):
        for i in range(count):
            out[i] = <double>data[index[i]] - shift
    elif index != NULL:
        for i in range(count):
            out[i] = <double>(<const number*>(<const char*>data + index[i] * stride))[0] - shift
    elif stride == sizeof(number):
        for i in range(count):
            out[i] = <double>data[i] - shift
    else:
        # Four at a time, wide values pair up in vectors. Narrow ones vectorise better in the plain loop.
        fours = count & ~3 if sizeof(number) == 8 else 0
        for i in range(0, fours, 4):
            for j in range(4):
                out[i + j] = <double>(<const number*>(<const char*>data + (i + j) * stride))[0] - shift
        for i in range(fours, count):
            out[i] = <double>(<const number*>(<const char*>data + i * stride))[0] - shift


cdef void read(const Columns* design, const Values* values, Py_ssize_t start, Py_ssize_t count, double shift,
               double* out, Ahead* ahead) noexcept nogil:
    cdef const int64_t* index
    cdef const char* data = locate(design, values, start, &index)
    cdef Py_ssize_t stride = values.stride
    if values.kind <= FLOAT32 and index == NULL and stride == item_size(values.kind):
        leaves.pack_column(data, values.kind == FLOAT32, count, shift, out, ahead)
    elif values.kind == FLOAT64:
        convert(<const double*>data, stride, index, count, shift, out)
    elif values.kind == FLOAT32:
        convert(<const float*>data, stride, index, count, shift, out)
    elif values.kind == INT8:
        convert(<const int8_t*>data, stride, index, count, shift, out)
    elif values.kind == INT16:
        convert(<const int16_t*>data, stride, index, count, shift, out)
    elif values.kind == INT32:
        convert(<const int32_t*>data, stride, index, count, shift, out)
    elif values.kind == INT64:
        convert(<const int64_t*>data, stride, index, count, shift, out)
    elif values.kind == UINT8:
        convert(<const uint8_t*>data, stride, index, count, shift, out)
    elif values.kind == UINT16:
        convert(<const uint16_t*>data, stride, index, count, shift, out)
    elif values.kind == UINT32:
        convert(<const uint32_t*>data, stride, index, count, shift, out)
    else:
        convert(<const uint64_t*>data, stride, index, count, shift, out)


cdef inline bint widen_codes(const int32_t* codes, const int64_t* index, Py_ssize_t count, Py_ssize_t ncodes,
                             int64_t* out) noexcept nogil:
    """Returns whether all are in range."""
    cdef Py_ssize_t i
    cdef uint32_t code, signs = 0, last = <uint32_t>(min(ncodes, <Py_ssize_t>1 << 31) - 1)
    if index != NULL:
        for i in range(count):
            code = codes[index[i]]
            out[i], signs = code, signs | code | (last - code)
        return not signs >> 31
    for i in range(count, 2 * count, 16):  # the next tile's
        prefetch(codes + i, 0, 3)
    for i in range(count):
        code = codes[i]
        out[i], signs = code, signs | code | (last - code)
    return not signs >> 31


cdef bint read_codes(Tile* tile, const Values* values, Py_ssize_t ncodes, int64_t* out) noexcept nogil:
    cdef double* codes = tile.scratch
    cdef Py_ssize_t i, count = tile.count
    cdef uint64_t signs = 0
    cdef const int64_t* index
    cdef const int64_t* whole = <const int64_t*>locate(tile.design, values, tile.start, &index)
    cdef bint halves = values.kind == INT32 and values.stride == 4
    if halves and widen_codes(<const int32_t*>whole, index, count, ncodes, out):
        return True
    if not (values.kind == INT64 and values.stride == 8 and index == NULL):
        read(tile.design, values, tile.start, count, 0, codes, &tile.ahead)
        for i in range(count):
            out[i] = <int64_t>codes[i] if 0 <= codes[i] < ncodes else -1
        whole = out
    for i in range(count):
        out[i] = whole[i]
        # The top bit is set if a code is out of range. Unlike a comparison, this vectorises.
        signs |= <uint64_t>out[i] | (<uint64_t>ncodes - 1 - <uint64_t>out[i])
    for i in range(count if signs >> 63 else 0):
        out[i] *= 0 <= out[i] < ncodes
    return not signs >> 63


cdef inline bint scattered(const Block* block, int flags) noexcept nogil:
    """Whether a block goes into slots, and not into dense columns."""
    if flags & EXPAND:
        return False
    return block.sparse.starts != NULL or (block.codes.data != NULL and block.width > DENSE_CODES)


cdef (Py_ssize_t, Py_ssize_t) tile_shape(const Columns* design, int flags) noexcept nogil:
    cdef Py_ssize_t b, dense = 1, slots = 0
    if design.centres != NULL:
        return design.ncols + 1, 0
    for b in range(design.nblocks):
        if scattered(&design.blocks[b], flags):
            slots += max(design.blocks[b].sparse.typical, 1)
        else:
            dense += design.blocks[b].width
    return dense, slots


cdef inline bint float_rows(const Block* block) noexcept nogil:
    """Whether a block is a matrix of floats in C order."""
    return block.nfactors == 1 and block.codes.data == NULL and block.factors.kind <= FLOAT32 and row_major(block)


cdef inline bint in_place(const Columns* design, int flags) noexcept nogil:
    """Whether a tile leaves the regressors where they lie."""
    return (flags == STREAMED and design.centres == NULL and design.nblocks == 1 and float_rows(design.blocks)
            and design.ncols >= WIDE_ROW and not design.finds_gaps and leaves.combine_rows != NULL)


cdef Py_ssize_t tile_rows(const Columns* design, int flags) noexcept nogil:
    # A subsample is a choice of tiles, so all its passes must cut them alike.
    if design.every == 1 and in_place(design, flags):
        return max((IN_PLACE_VALUES // design.ncols) & ~7, <Py_ssize_t>FEWEST_IN_PLACE_ROWS)
    return TILE_ROWS // 2 if NARROWEST_HALVED <= tile_shape(design, 0)[0] <= WIDEST_HALVED else TILE_ROWS


cdef inline void place_roles(Tile* tile, double* vectors) noexcept nogil:
    cdef const Columns* design = tile.design
    cdef bint has_weights = design.weights.data != NULL, has_counts = design.counts.data != NULL
    tile.weight_each = vectors if has_weights else tile.z
    tile.repeats = vectors + tile.ld if has_counts else tile.z
    if has_weights and has_counts:
        tile.weight = vectors + 2 * tile.ld
    else:
        tile.weight = tile.repeats if has_counts else tile.weight_each
    tile.offset = vectors + 3 * tile.ld if design.offset.data != NULL else NULL


cdef void open_tile(Tile* tile, const Columns* design, const double* shift, int flags,
                    Work* work) noexcept nogil:
    cdef Py_ssize_t b, j, end, column = 1, at = 1, width = design.ncols + 2, ranges = width + ROLE_VECTORS
    flags |= EXPAND if design.centres != NULL else 0
    tile.design, tile.flags = design, flags
    tile.dense, tile.slots = tile_shape(design, flags)
    tile.capacity = min(tile_rows(design, flags), (design.nrows + 7) & ~7)
    # An odd number of cache lines keeps the columns in different cache sets.
    tile.ld = tile.capacity | 8
    cdef Py_ssize_t ld = tile.ld, size = (tile.dense + 1) * ld
    for b in range(design.nblocks):
        ranges += design.blocks[b].nfactors + 1
        if not flags & (EXPAND | ENTRIES):
            tile.slots += design.blocks[b].sparse.longest - design.blocks[b].sparse.typical
    tile.shift = shift if shift != NULL else zeros(work, width)
    cdef Py_ssize_t vectors = ROLE_VECTORS + WORK_VECTORS + tile.slots
    tile.z = doubles(work, size + vectors * ld + 2 * (ld + width))
    tile.low = doubles(work, size) if flags & PRECISE else NULL
    tile.centre = doubles(work, size) if design.centres != NULL else NULL
    tile.index = <int32_t*>take(work, tile.slots * ld * sizeof(int32_t)) if tile.slots else NULL
    tile.place = <Py_ssize_t*>take(work, (width + 2 * ranges) * sizeof(Py_ssize_t))
    if work.failed:
        return
    tile.rows_in_place.data, tile.pace, tile.defers, tile.ngaps = NULL, 0, False, 0
    tile.y = tile.z + tile.dense * ld
    place_roles(tile, tile.z + size)
    tile.free = tile.lendable = tile.z + size + ROLE_VECTORS * ld
    tile.value = tile.lendable + WORK_VECTORS * ld
    tile.scratch = tile.value + tile.slots * ld
    tile.ranges, tile.ahead.step, tile.ahead.turns = <uintptr_t*>(tile.place + width), 0, 0
    cdef Py_ssize_t* place = tile.place
    place[0], place[tile.dense] = 0, width - 1
    for b in range(design.nblocks):
        end = column + design.blocks[b].width
        if not scattered(&design.blocks[b], flags):
            for j in range(column, end):
                place[at], at = j, at + 1
        column = end


cdef inline void fill(double* out, Py_ssize_t count, double value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = value


cdef void load_matrix(Tile* tile, const Block* block, const double* shift, double* out) noexcept nogil:
    cdef Values values = block.factors[0]
    cdef Matrix x = Matrix(NULL, values.stride, NULL, values.kind == FLOAT32, tile.count, block.width, shift)
    cdef Py_ssize_t j
    if float_rows(block):
        x.data = locate(tile.design, &values, tile.start, &x.index)
        if in_place(tile.design, tile.flags):
            tile.rows_in_place = x
        else:
            leaves.pack_rows(&x, out, tile.ld, &tile.ahead)
        return
    for j in range(block.width):
        read(tile.design, &values, tile.start, tile.count, shift[j], out + j * tile.ld, &tile.ahead)
        values.data += values.column_stride


cdef void load_product(Tile* tile, const Block* block, double shift, double* out) noexcept nogil:
    cdef double* factor = tile.scratch
    cdef Py_ssize_t f, i
    cdef double subtract
    if block.nfactors == 0:
        fill(out, tile.count, 1 - shift)
        return
    read(tile.design, block.factors, tile.start, tile.count, 0, out, &tile.ahead)
    for f in range(1, block.nfactors):
        read(tile.design, block.factors + f, tile.start, tile.count, 0, factor, &tile.ahead)
        subtract = shift if f == block.nfactors - 1 else 0
        for i in range(tile.count):
            out[i] = out[i] * factor[i] - subtract


cdef inline void place_codes(const level_code* codes, Py_ssize_t count, const Block* block, Py_ssize_t column,
                             int32_t* index, double* value) noexcept nogil:
    """A row with no entry gets 0·value, so that a missing factor still makes it NaN."""
    cdef const int32_t* columns = block.columns
    cdef Py_ssize_t i, offset, ncodes = block.ncodes
    cdef double kept[2]
    kept[0], kept[1] = 0, 1  # A branch would be mispredicted, and a conversion is slow.
    for i in range(count):
        if 0 <= codes[i] < ncodes:
            offset = columns[<Py_ssize_t>codes[i]]
            index[i] = <int32_t>(column + max(offset, 0))
            value[i] *= kept[<Py_ssize_t>(offset >= 0)]
        else:
            index[i], value[i] = <int32_t>column, NAN


cdef void load_coded(Tile* tile, const Block* block, Py_ssize_t column, int32_t* index,
                     double* value) noexcept nogil:
    cdef const int64_t* chosen
    cdef const char* codes = locate(tile.design, &block.codes, tile.start, &chosen)
    load_product(tile, block, 0, value)
    if block.codes.kind == INT8 and block.codes.stride == 1 and chosen == NULL:  # as a factor's usually are
        place_codes(<const int8_t*>codes, tile.count, block, column, index, value)
    else:
        read(tile.design, &block.codes, tile.start, tile.count, 0, tile.scratch, &tile.ahead)
        place_codes(<const double*>tile.scratch, tile.count, block, column, index, value)


cdef void load_indicators(Tile* tile, const Block* block, double* out) noexcept nogil:
    """A coded block, written out as dense columns."""
    cdef double* value = borrow(tile)
    cdef int32_t* index = <int32_t*>borrow(tile)
    cdef Py_ssize_t i
    load_coded(tile, block, 0, index, value)
    memset(out, 0, block.width * tile.ld * sizeof(double))
    for i in range(tile.count):
        out[index[i] * tile.ld + i] = value[i]
    give_back(tile, value)


cdef void locate_entries(const Tile* tile, const Block* block, int64_t* first, int64_t* last) noexcept nogil:
    cdef Py_ssize_t i, row, start = tile.design.first + tile.start
    for i in range(tile.count):
        row = start + i if tile.design.rows == NULL else tile.design.rows[start + i]
        first[i], last[i] = block.sparse.starts[row], block.sparse.starts[row + 1]


cdef Py_ssize_t load_sparse(Tile* tile, const Block* block, Py_ssize_t column, Py_ssize_t slot,
                            double* dense) noexcept nogil:
    """Into the slots from `slot` on, padded with zeros, or else into `dense` columns. Returns the slots taken."""
    cdef int64_t* first = <int64_t*>borrow(tile)
    cdef int64_t* last = <int64_t*>borrow(tile)
    cdef Py_ssize_t i, entry, at, ld = tile.ld, taken = 1
    locate_entries(tile, block, first, last)
    if dense != NULL:
        fill(dense, block.width * ld, 0)
        for i in range(tile.count):
            for entry in range(first[i], last[i]):
                dense[block.sparse.index[entry] * ld + i] = block.sparse.value[entry]
    else:
        for i in range(tile.count):
            taken = max(taken, last[i] - first[i])
        for at in range(slot * ld, (slot + taken) * ld):
            tile.index[at], tile.value[at] = <int32_t>column, 0
        for i in range(tile.count):
            for entry in range(first[i], last[i]):
                at = (slot + entry - first[i]) * ld + i
                tile.index[at] = <int32_t>column + block.sparse.index[entry]
                tile.value[at] = block.sparse.value[entry]
    give_back(tile, first)
    return taken


cdef inline void load_role(Tile* tile, const Values* values, double* out) noexcept nogil:
    if values.data != NULL:
        read(tile.design, values, tile.start, tile.count, 0, out, &tile.ahead)
        fill(out + tile.count, tile.rows - tile.count, 0)


cdef inline void load_roles(Tile* tile) noexcept nogil:
    cdef const Columns* design = tile.design
    cdef Py_ssize_t i
    load_role(tile, &design.weights, tile.weight_each)
    load_role(tile, &design.counts, tile.repeats)
    load_role(tile, &design.offset, tile.offset)
    if design.weights.data != NULL and design.counts.data != NULL:
        for i in range(tile.rows):
            tile.weight[i] = tile.repeats[i] * tile.weight_each[i]


cdef void load(Tile* tile, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    cdef const Columns* design = tile.design
    cdef const Block* block
    cdef Py_ssize_t b, j, ld = tile.ld, column = 1, slot = 0, rows = (count + 7) & ~7
    cdef double* out = tile.z + ld
    cdef const double* shift = tile.shift
    tile.start, tile.count, tile.rows = start, count, rows
    if tile.flags & PRECISE:
        shift = tile.scratch + 2 * ld
        fill(<double*>shift, design.ncols + 2, 0)
    fill(tile.z, count, 1)
    for b in range(design.nblocks):
        block = &design.blocks[b]
        if block.sparse.starts != NULL and not tile.flags & EXPAND:
            slot += 0 if tile.flags & ENTRIES else load_sparse(tile, block, column, slot, NULL)
        elif scattered(block, tile.flags):
            load_coded(tile, block, column, tile.index + slot * ld, tile.value + slot * ld)
            fill(tile.value + slot * ld + count, rows - count, 0)
            slot += 1
        else:
            if block.codes.data != NULL:
                load_indicators(tile, block, out)
            elif block.sparse.starts != NULL:
                load_sparse(tile, block, 0, 0, out)
            elif block.nfactors == 1:
                load_matrix(tile, block, shift + column, out)
            else:
                load_product(tile, block, shift[column], out)
            out += block.width * ld
        column += block.width
    tile.slots = slot
    if design.response.data != NULL:
        read(design, &design.response, start, count, shift[column], tile.y, &tile.ahead)
    else:
        fill(tile.y, count, 0)
    load_roles(tile)
    if rows > count:
        for j in range(tile.dense + 1):
            fill(tile.z + j * ld + count, rows - count, 0)
    if design.centres != NULL:
        subtract_centres(tile)
    elif tile.flags & PRECISE:
        subtract_exactly(tile)
    if design.kept != NULL:
        leave_out_gaps(tile)


cdef inline void mark_role(Tile* tile, const Values* values, const double* loaded, uint8_t* kept) noexcept nogil:
    if values.data != NULL:
        leaves.mark_gaps(loaded, tile.ld, tile.rows, 1, kept, &tile.ahead)


cdef void read_kept(Tile* tile, uint8_t* kept) noexcept nogil:
    """The bits of the loaded rows. A tile of consecutive rows starts at a whole byte."""
    cdef const Columns* design = tile.design
    cdef Py_ssize_t i, row, start = design.first + tile.start
    memset(kept, 0xFF, TILE_ROWS >> 3)
    if design.finds_gaps:
        leaves.mark_gaps(tile.z + tile.ld, tile.ld, tile.rows, tile.dense, kept, &tile.ahead)
        if tile.slots:
            leaves.mark_gaps(tile.value, tile.ld, tile.rows, tile.slots, kept, &tile.ahead)
        mark_role(tile, &design.weights, tile.weight_each, kept)
        mark_role(tile, &design.counts, tile.repeats, kept)
        mark_role(tile, &design.offset, tile.offset, kept)
        if design.rows == NULL:
            memcpy(design.kept + (start >> 3), kept, tile.rows >> 3)
    elif design.rows == NULL:
        memcpy(kept, design.kept + (start >> 3), tile.rows >> 3)
    else:
        for i in range(tile.count):
            row = design.rows[start + i]
            kept[i >> 3] ^= (~design.kept[row >> 3] >> (row & 7) & 1) << (i & 7)


cdef inline void blank(double* columns, Py_ssize_t ld, Py_ssize_t cols, const int32_t* gaps,
                       Py_ssize_t ngaps) noexcept nogil:
    cdef Py_ssize_t g, j
    for g in range(ngaps):
        for j in range(cols):
            columns[j * ld + gaps[g]] = 0


cdef bint redirect_gaps(Tile* tile, const int32_t* gaps) noexcept nogil:
    """Rows that stay in place cannot be blanked, so a kept one is read for each gap. False if none is kept."""
    cdef int64_t* index = <int64_t*>(tile.lendable - tile.ld)
    cdef const int64_t* chosen = tile.rows_in_place.index
    cdef Py_ssize_t i, stand_in = 0
    while stand_in < tile.ngaps and gaps[stand_in] == stand_in:
        stand_in += 1
    if stand_in == tile.count:
        return False
    for i in range(tile.count):
        index[i] = i if chosen == NULL else chosen[i]
    for i in range(tile.ngaps):
        index[gaps[i]] = index[stand_in]
    tile.rows_in_place.index = index
    return True


cdef void leave_out_gaps(Tile* tile) noexcept nogil:
    cdef uint64_t kept[TILE_ROWS >> 6]
    cdef int32_t gaps[TILE_ROWS]
    cdef Py_ssize_t i, s, ld = tile.ld, ngaps = 0
    cdef uint64_t clear
    read_kept(tile, <uint8_t*>kept)
    for i in range((tile.rows + 63) >> 6):
        clear = ~kept[i]
        while clear:
            gaps[ngaps] = <int32_t>(64 * i + lowest_bit(clear))
            ngaps += gaps[ngaps] < tile.count
            clear &= clear - 1
    tile.ngaps = ngaps
    if not ngaps:
        return
    if tile.rows_in_place.data != NULL and redirect_gaps(tile, gaps):
        blank(tile.z, tile.dense * ld, 2, gaps, ngaps)  # the constant and the response
    else:
        tile.rows_in_place.data = NULL
        blank(tile.z, ld, tile.dense + 1, gaps, ngaps)
    if is_weighted(tile.design) or tile.offset != NULL:
        blank(tile.y + ld, ld, ROLE_VECTORS - 1, gaps, ngaps)
    if tile.flags & PRECISE:
        blank(tile.low, ld, tile.dense + 1, gaps, ngaps)
    for s in range(tile.slots):
        for i in range(ngaps):
            tile.index[s * ld + gaps[i]], tile.value[s * ld + gaps[i]] = 0, 0


cdef Matrix locate_centres(Tile* tile, const Layer* layer, int64_t* level) noexcept nogil:
    """The rows of a layer's table that the tile's rows have. `level` receives their codes."""
    if not read_codes(tile, &layer.codes, layer.nlevels, level):
        tile.y[0] = NAN
    return Matrix(<const char*>layer.table, tile.dense * sizeof(double), level, False, tile.count, tile.dense,
                  tile.shift)


cdef void subtract_dummies(Tile* tile, const Layer* layer) noexcept nogil:
    cdef int64_t* level = <int64_t*>borrow(tile)
    cdef Matrix rows = locate_centres(tile, layer, level)
    cdef Py_ssize_t j
    leaves.subtract_rows(&rows, tile.z + tile.ld, tile.ld, &tile.ahead)
    for j in range(1, tile.dense + 1 if tile.rows > tile.count else 0):
        fill(tile.z + j * tile.ld + tile.count, tile.rows - tile.count, 0)
    give_back(tile, level)


cdef void load_layer(Tile* tile, const Layer* layer) noexcept nogil:
    """Set `tile.centre`, but for the constant's column and the rows after the last."""
    cdef int64_t* level = <int64_t*>borrow(tile)
    cdef double* values = <double*>level
    cdef Py_ssize_t i, j, ld = tile.ld
    cdef Matrix rows = locate_centres(tile, layer, level)
    leaves.pack_rows(&rows, tile.centre + ld, ld, &tile.ahead)
    if layer.values.data != NULL:
        read(tile.design, &layer.values, tile.start, tile.count, 0, values, &tile.ahead)
        for j in range(1, tile.dense + 1):
            for i in range(tile.count):
                tile.centre[j * ld + i] *= values[i]
    give_back(tile, level)


cdef void subtract_centres(Tile* tile) noexcept nogil:
    cdef Py_ssize_t i, j, layer, ld = tile.ld, count = tile.count
    cdef double* z
    cdef double* centre
    cdef double* lost = borrow(tile)
    if tile.flags & PRECISE:
        fill(tile.low, (tile.dense + 1) * ld, 0)
    for layer in range(tile.design.nlayers):
        if not tile.flags & PRECISE and tile.design.centres[layer].values.data == NULL:
            subtract_dummies(tile, tile.design.centres + layer)
            continue
        load_layer(tile, tile.design.centres + layer)
        for j in range(1, tile.dense + 1):
            z, centre = tile.z + j * ld, tile.centre + j * ld
            if tile.flags & PRECISE:
                # The high parts stay those of a plain tile, so that both have one hash.
                leaves.dd_subtract(z, lost, centre, count)
                for i in range(count):
                    tile.low[j * ld + i] += lost[i]
            else:
                for i in range(count):
                    z[i] -= centre[i]
    # Products leave out low·low, so a low part must be small. Where it is not, the value is only rounding.
    for j in range(1, tile.dense + 1 if tile.flags & PRECISE else 0):
        for i in range(j * ld, j * ld + count):
            tile.low[i] *= 4 * fabs(tile.low[i]) < fabs(tile.z[i])
    give_back(tile, lost)


cdef void subtract_exactly(Tile* tile) noexcept nogil:
    cdef Py_ssize_t j
    fill(tile.scratch + tile.count, tile.rows - tile.count, 0)
    for j in range(tile.dense + 1):
        fill(tile.scratch, tile.count, tile.shift[tile.place[j]])
        leaves.dd_subtract(tile.z + j * tile.ld, tile.low + j * tile.ld, tile.scratch, tile.rows)
