from libc.stdint cimport int64_t
from libc.string cimport memset

from fastreg.kernels.data.tiles cimport TILE_ROWS, Block, borrow, give_back, locate_entries
from fastreg.kernels.linalg.simd cimport Entries, Matrix, leaves


cdef double[TILE_ROWS] zero_vector
cdef const double* NO_SHIFT = zero_vector

# The two products differ only in the leaves that they call.
cdef enum Product:
    COMBINE, PROJECT, PROJECT_SQUARES


cdef void dense_product(Tile* tile, Product product, const double* given, double* out) noexcept nogil:
    """One call for each run of columns that are neighbours in the design."""
    cdef Py_ssize_t end, start = 0, ld = tile.ld
    cdef double* z
    while start < tile.dense:
        end, z = start + 1, tile.z + start * ld
        while end < tile.dense and tile.place[end] == tile.place[end - 1] + 1:
            end += 1
        if product == COMBINE:
            leaves.combine_lanes(z, ld, tile.rows, end - start, given + tile.place[start] * LANES, out, &tile.ahead)
        else:
            leaves.project_lanes(z, ld, tile.rows, end - start, given, out + tile.place[start] * LANES, &tile.ahead)
        start = end


cdef inline void entries_product(const Entries* entries, Py_ssize_t column, Product product, const double* given,
                                 double* out) noexcept nogil:
    if product == COMBINE:
        leaves.combine_entries(entries, given + column * LANES, out)
    else:
        leaves.project_entries(entries, product == PROJECT_SQUARES, given, out + column * LANES)


cdef void sparse_product(Tile* tile, Product product, const double* given, double* out) noexcept nogil:
    """Over the slots and the sparse blocks."""
    cdef int64_t* first = <int64_t*>borrow(tile)
    cdef int64_t* last = <int64_t*>borrow(tile)
    cdef Entries entries = Entries(first, last, NULL, NULL, tile.count)
    cdef const Block* block
    cdef Py_ssize_t b, i, slot, column = 1
    for i in range(tile.count if tile.slots else 0):
        first[i], last[i] = i, i + 1
    for slot in range(tile.slots):
        entries.index, entries.value = tile.index + slot * tile.ld, tile.value + slot * tile.ld
        entries_product(&entries, 0, product, given, out)
    for b in range(tile.design.nblocks):
        block = &tile.design.blocks[b]
        if block.sparse.starts != NULL:
            locate_entries(tile, block, first, last)
            entries.index, entries.value = block.sparse.index, block.sparse.value
            entries_product(&entries, column, product, given, out)
        column += block.width
    give_back(tile, first)


cdef void combine_lanes(Tile* tile, const double* coef, double* out) noexcept nogil:
    memset(out, 0, tile.rows * LANES * sizeof(double))
    dense_product(tile, COMBINE, coef, out)
    sparse_product(tile, COMBINE, coef, out)


cdef void project_lanes(Tile* tile, const double* v, bint squared, double* out) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double* z
    for j in range(tile.dense if squared else 0):
        z = tile.z + j * tile.ld
        for i in range(tile.rows):
            z[i] *= z[i]
    dense_product(tile, PROJECT, v, out)
    sparse_product(tile, PROJECT_SQUARES if squared else PROJECT, v, out)


cdef void split_lanes(Tile* tile, const double* interleaved, double* vectors) noexcept nogil:
    cdef Py_ssize_t stride = LANES * sizeof(double)
    cdef Matrix x = Matrix(<const char*>interleaved, stride, NULL, False, tile.rows, LANES, NO_SHIFT)
    leaves.pack_rows(&x, vectors, tile.ld, &tile.ahead)


cdef void join_lanes(Tile* tile, const double* vectors, double* interleaved) noexcept nogil:
    cdef Py_ssize_t stride = tile.ld * sizeof(double)
    cdef Matrix x = Matrix(<const char*>vectors, stride, NULL, False, LANES, tile.rows, NO_SHIFT)
    leaves.pack_rows(&x, interleaved, LANES, &tile.ahead)
