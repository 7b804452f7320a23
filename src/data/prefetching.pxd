from fastreg.kernels.data.tiles cimport Columns, Tile


# Have the leaves prefetch these rows while they load and work on the ones before.
cdef void look_ahead(Tile*, Py_ssize_t start, Py_ssize_t count) noexcept nogil
# In each tile, put that off until this point, where arithmetic leaves the caches idle.
cdef void fetch_from_here(Tile*) noexcept nogil
# Start fetching a few rows that will be wanted soon.
cdef void fetch_rows(const Columns*, Py_ssize_t start, Py_ssize_t count) noexcept nogil
