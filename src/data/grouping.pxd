from fastreg.kernels.data.tiles cimport Tile, Values


# Adds v·z for each loaded row to row codes[i] of a table with a column for each of the design's, and for
# the response if asked.
cdef void add_by_code(Tile*, const Values* codes, Py_ssize_t ncodes, const double* v, bint response,
                      double* table) noexcept nogil
