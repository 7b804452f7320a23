from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

from fastreg.kernels.data.tiles cimport Block, read
from fastreg.kernels.runtime.work cimport Mark, doubles, release, take

# 2⁶⁴ over the golden ratio, which spreads consecutive keys evenly over a hash table.
cdef uint64_t SPREAD = 0x9E3779B97F4A7C15ULL
# A table starts with 2⁷ slots, and grows when it is a quarter full.
cdef Py_ssize_t FIRST_BITS = 7, SPARENESS_BITS = 2

cdef struct Slot:
    int64_t key, code


cdef double* read_column(const Columns* design, const Values* values, Work* work) noexcept nogil:
    cdef double* column = doubles(work, design.nrows + 8)
    if column != NULL:
        read(design, values, 0, design.nrows, 0, column, NULL)
    return column


cdef void keep_rows(Columns* design, const double* wanted, Work* work) noexcept nogil:
    cdef int64_t* rows = <int64_t*>take(work, (design.nrows + 1) * sizeof(int64_t))
    cdef Py_ssize_t i, count = 0
    if work.failed:
        return
    for i in range(design.nrows):
        rows[count] = data_row(design, i)
        count += wanted[i] != 0
    if count < design.nrows:
        design.rows, design.first, design.nrows = rows, 0, count


cdef inline Slot* find_slot(Slot* table, Py_ssize_t bits, int64_t key) noexcept nogil:
    """The key's slot among 2^bits, or the empty one where it belongs."""
    cdef uint64_t at = (<uint64_t>key * SPREAD) >> (64 - bits)
    while table[at].code >= 0 and table[at].key != key:
        at = (at + 1) & ((<uint64_t>1 << bits) - 1)
    return table + at


cdef Slot* larger_table(const Slot* old, Py_ssize_t old_size, Py_ssize_t bits, Work* work) noexcept nogil:
    cdef Slot* table = <Slot*>take(work, sizeof(Slot) << bits)
    cdef Py_ssize_t i
    if table != NULL:
        memset(table, -1, sizeof(Slot) << bits)
        for i in range(old_size):
            if old[i].code >= 0:
                find_slot(table, bits, old[i].key)[0] = old[i]
    return table


cdef Codes renumber(int64_t* keys, Py_ssize_t nrows, Work* work) noexcept nogil:
    """In place. A hash table costs time by the rows, however many labels the whole data has."""
    cdef Mark mark = work.top
    cdef Py_ssize_t i, count = 0, bits = FIRST_BITS
    cdef Slot* table = larger_table(NULL, 0, bits, work)
    cdef Slot* slot
    for i in range(nrows):
        if work.failed:
            break
        slot = find_slot(table, bits, keys[i])
        if slot.code < 0:
            slot[0], count = Slot(keys[i], count), count + 1
        keys[i] = slot.code
        if count << SPARENESS_BITS > <Py_ssize_t>1 << bits:
            table, bits = larger_table(table, <Py_ssize_t>1 << bits, bits + 2, work), bits + 2
    release(work, mark)
    return Codes(keys, count)


cdef Codes own_codes(const Columns* design, const Values* labels, Work* work) noexcept nogil:
    cdef const double* values = read_column(design, labels, work)
    cdef int64_t* keys = <int64_t*>take(work, design.nrows * sizeof(int64_t))
    cdef Py_ssize_t i
    for i in range(0 if work.failed else design.nrows):
        keys[i] = <int64_t>values[i]
    return renumber(keys, design.nrows, work)


cdef Codes crossed(Codes a, Codes b, Py_ssize_t nrows, Work* work) noexcept nogil:
    cdef int64_t* keys = <int64_t*>take(work, nrows * sizeof(int64_t))
    cdef Py_ssize_t i
    for i in range(0 if work.failed else nrows):
        keys[i] = a.codes[i] * b.count + b.codes[i]
    return renumber(keys, nrows, work)


cdef const char* columns_in_use(const Columns* design, const Block* block, Work* work) noexcept nogil:
    """A flag for the base levels of a coded block, and then one for each of its columns."""
    cdef char* flags = <char*>take(work, block.width + 1)
    cdef Mark mark = work.top
    cdef const double* codes = read_column(design, &block.codes, work)
    cdef Py_ssize_t i
    if work.failed:
        return NULL
    memset(flags, 0, block.width + 1)
    for i in range(design.nrows):
        if 0 <= codes[i] < block.ncodes:
            flags[1 + block.columns[<Py_ssize_t>codes[i]]] = True
    release(work, mark)
    return flags


cdef void narrow_block(const Columns* design, Block* block, Py_ssize_t first, Py_ssize_t* place,
                       Work* work) noexcept nogil:
    """Set `place` for a coded block that starts at column `first`."""
    cdef const char* in_use = columns_in_use(design, block, work)
    cdef int32_t* moved = <int32_t*>take(work, block.width * sizeof(int32_t))
    cdef int32_t* columns = <int32_t*>take(work, block.ncodes * sizeof(int32_t))
    cdef Py_ssize_t j, width = 0
    if work.failed:
        return
    place[0] = first
    for j in range(block.width):
        moved[j] = <int32_t>width if in_use[1 + j] else -1
        if in_use[1 + j]:
            place[width], width = first + j, width + 1
    for j in range(block.ncodes):
        columns[j] = moved[block.columns[j]] if block.columns[j] >= 0 else -1
    # A column of zeros stays if no other does, so that a missing value in the block is still seen.
    block.columns, block.width = columns, max(width, 1)


cdef const Py_ssize_t* keep_own_columns(Columns* design, Work* work) noexcept nogil:
    cdef Py_ssize_t b, j, old = 1, new = 1
    cdef bint coded = False
    for b in range(design.nblocks):
        coded |= design.blocks[b].codes.data != NULL
    if not coded:
        return NULL
    cdef Block* blocks = <Block*>take(work, design.nblocks * sizeof(Block))
    cdef Py_ssize_t* place = <Py_ssize_t*>take(work, (design.ncols + 1) * sizeof(Py_ssize_t))
    if work.failed:
        return NULL
    memcpy(blocks, design.blocks, design.nblocks * sizeof(Block))
    place[0] = 0
    for b in range(design.nblocks):
        if blocks[b].codes.data != NULL:
            narrow_block(design, &blocks[b], old, place + new, work)
        else:
            for j in range(blocks[b].width):
                place[new + j] = old + j
        old, new = old + design.blocks[b].width, new + blocks[b].width
    if new == old or work.failed:
        return NULL
    design.blocks, design.ncols = blocks, new - 1
    return place


cdef Py_ssize_t blocks_without_base(const Columns* design, Work* work) noexcept nogil:
    cdef Py_ssize_t b, count = 0
    cdef const char* in_use
    for b in range(design.nblocks):
        if design.blocks[b].codes.data != NULL:
            in_use = columns_in_use(design, &design.blocks[b], work)
            count += in_use != NULL and not in_use[0]
    return count
