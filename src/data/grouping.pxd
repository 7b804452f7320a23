from fastreg.kernels.data.tiles cimport Tile, Values


# Adds v·z for each loaded row to row codes[i] of a table with a column for each of the design's, and for
# the response if asked.
cdef void add_by_code(Tile*, const Values* codes, Py_ssize_t ncodes, const double* v, bint response,
                      double* table) noexcept nogil

# Roughly what that costs for each row: to find its place in a table of this width, and to add it there.
cdef inline double scatter_cycles(Py_ssize_t width) noexcept nogil:
    return 20 + 3 * width
